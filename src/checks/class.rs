//! The unlabelled rows of a group, or its labelled ones, with their checks. The two classes are estimated apart.

use super::Check;
use crate::evidence::histogram::Histogram;
use crate::stats::{effective_size, ratio};

pub struct Class<'a> {
    /// The weight in each bin.
    pub masses: Vec<f64>,
    pub mass: f64,
    pub rows: f64,
    /// Kish's effective number of rows.
    pub effective_rows: f64,
    /// What sampling for the ranking adds to the variance of a mean over the bins, for a variance of 1 among rows.
    pub thinning: f64,
    /// In the order of their bins.
    pub checks: &'a [Check],
}

impl<'a> Class<'a> {
    /// The bins rest on `sampled` rows of the class.
    pub fn new(histogram: &Histogram, labeled: bool, sampled: f64, checks: &'a [Check]) -> Self {
        let (class, total) = (usize::from(labeled), histogram.total());
        let [rows, mass, squares] = [total.count, total.mass, total.square_mass].map(|sums| sums.classes()[class]);
        Self {
            masses: histogram.bins.iter().map(|bin| bin.mass.classes()[class].max(0.0)).collect(),
            mass,
            rows,
            effective_rows: effective_size(mass, squares).max(1.0),
            thinning: (1.0 / sampled.max(1.0) - 1.0 / rows.max(1.0)).max(0.0),
            checks,
        }
    }

    /// The checks that have a result, each with it as 0 or 1.
    pub fn done(&self) -> impl Iterator<Item = (&'a Check, f64)> + use<'a> {
        self.checks.iter().filter_map(|check| Some((check, f64::from(check.positive?))))
    }

    /// The weight of the positives that checks found.
    pub fn found(&self) -> f64 {
        self.done().map(|(check, positive)| check.weight * positive).sum()
    }

    /// The weight of the rows without a result.
    pub fn unchecked(&self) -> f64 {
        let left = self.mass - self.done().map(|(check, _)| check.weight).sum::<f64>();
        // Less than this is rounding.
        if left > 1e-9 * self.mass { left } else { 0.0 }
    }

    /// Each bin's share of that weight.
    pub fn unchecked_shares(&self) -> Vec<f64> {
        let mut left = self.masses.clone();
        self.done().for_each(|(check, _)| left[check.bin] = (left[check.bin] - check.weight).max(0.0));
        let total: f64 = left.iter().sum();
        left.iter_mut().for_each(|mass| *mass = ratio(*mass, total));
        left
    }
}

/// What is known of the weight of a class's positives.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Positives {
    pub value: Option<f64>,
    pub limits: [f64; 2],
}
