//! Sums by stretch of a ranking. They add up across chunks of rows, machines and groups.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use crate::stats::Count;

/// Sums over some observations. A sample's are scaled up to the group that it stands for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Bin {
    pub count: Count<f64>,
    /// Of the survey weights, which are 1 unless they are given.
    pub mass: Count<f64>,
    /// Of their squares.
    pub square_mass: Count<f64>,
    /// Of the efforts, which are 1 unless they are given.
    pub effort: f64,
    pub square_effort: f64,
    /// Of weight times effort.
    pub mass_effort: f64,
}

impl Bin {
    #[inline(always)]
    pub fn of(labeled: bool, weight: f64, effort: f64) -> Self {
        let by_label = |value: f64| Count { rows: value, labeled: if labeled { value } else { 0.0 } };
        Self {
            count: by_label(1.0),
            mass: by_label(weight),
            square_mass: by_label(weight * weight),
            effort,
            square_effort: effort * effort,
            mass_effort: weight * effort,
        }
    }

    /// Observations without weights or efforts.
    pub fn plain(count: Count<f64>) -> Self {
        let rows = count.rows;
        Self { count, mass: count, square_mass: count, effort: rows, square_effort: rows, mass_effort: rows }
    }
}

impl AddAssign for Bin {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        self.count += other.count;
        self.mass += other.mass;
        self.square_mass += other.square_mass;
        self.effort += other.effort;
        self.square_effort += other.square_effort;
        self.mass_effort += other.mass_effort;
    }
}

/// A group's bins, from the most positive-looking down. Some may be empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Histogram {
    pub bins: Vec<Bin>,
}

impl Histogram {
    pub fn total(&self) -> Bin {
        let mut total = Bin::default();
        self.bins.iter().for_each(|&bin| total += bin);
        total
    }
}
