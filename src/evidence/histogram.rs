//! Sums by stretch of a ranking. They add up across chunks of rows, machines and groups.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use crate::design::weights::Factor;
use crate::design::{Observation, Observations};
use crate::error::Result;
use crate::options::Design;
use crate::rank::{Edges, Ranking};
use crate::stats::{Count, Totals, effective_size};
use crate::table::Group;

/// Enough observations to measure the spread of the weights.
const UNRANKED_ROWS: usize = 1 << 14;

/// Sums over some observations. A sample's are scaled up to the group that it stands for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Bin {
    pub count: Count<f64>,
    /// Of the survey weights, which are 1 unless they are given.
    pub mass: Count<f64>,
    /// Of their squares.
    pub square_mass: Count<f64>,
    /// Of the efforts, which are 1 unless they are given.
    pub effort: Count<f64>,
    /// Of weight times effort.
    pub mass_effort: Count<f64>,
}

impl Bin {
    #[inline(always)]
    pub fn of(labeled: bool, weight: f64, effort: f64) -> Self {
        let by_label = |value: f64| Count { rows: value, labeled: if labeled { value } else { 0.0 } };
        Self {
            count: by_label(1.0),
            mass: by_label(weight),
            square_mass: by_label(weight * weight),
            effort: by_label(effort),
            mass_effort: by_label(weight * effort),
        }
    }

    /// Observations without weights or efforts.
    pub fn plain(count: Count<f64>) -> Self {
        Self { count, mass: count, square_mass: count, effort: count, mass_effort: count }
    }

    /// The labels, and the rows at an effort of 1 / `per_effort` that would do as much as these.
    #[inline(always)]
    pub fn trials(&self, per_effort: f64, design: Design) -> Count<f64> {
        // Case-control labels are not among the rows that were searched for them.
        let more = design.described(self.effort) * per_effort - design.described(self.count);
        Count { rows: self.count.rows + more, labeled: self.count.labeled }
    }

    /// Kish's effective number of the rows that the prior describes, of which `independent` repeat no other.
    pub fn effective_size(&self, independent: Totals, design: Design) -> f64 {
        let [count, mass, squares] = [self.count, self.mass, self.square_mass].map(|sums| design.described(sums));
        (effective_size(mass, squares) * design.described(independent.into()) / count).max(1.0)
    }

    /// Each class with `count` times the rows, whose weights are `weight` times as large.
    pub fn scaled(self, count: [f64; 2], weight: [f64; 2]) -> Self {
        Self {
            count: self.count.times(count),
            mass: self.mass.times(count).times(weight),
            square_mass: self.square_mass.times(count).times(weight).times(weight),
            effort: self.effort.times(count),
            mass_effort: self.mass_effort.times(count).times(weight),
        }
    }
}

impl AddAssign for Bin {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        self.count += other.count;
        self.mass += other.mass;
        self.square_mass += other.square_mass;
        self.effort += other.effort;
        self.mass_effort += other.mass_effort;
    }
}

/// A group's bins, from the most positive-looking down. Some may be empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Histogram {
    pub bins: Vec<Bin>,
}

impl AddAssign<&Self> for Histogram {
    fn add_assign(&mut self, other: &Self) {
        self.bins.resize(self.bins.len().max(other.bins.len()), Bin::default());
        self.bins.iter_mut().zip(&other.bins).for_each(|(sum, &bin)| *sum += bin);
    }
}

impl Histogram {
    /// The bins of a ranking's sample, scaled to the group's exact totals.
    pub fn new(group: &Group, observations: &Observations, ranking: &Ranking, edges: &Edges) -> Result<Self> {
        let sample = &ranking.sample;
        let bins = sample.scores.iter().map(|&score| edges.bin(score));
        Self::of_sample(group, observations, sample.observations.iter().zip(bins), edges.n_bins())
    }

    /// The bin that holds the last of the best `share` of the rows.
    pub fn bin_at(&self, share: f64) -> usize {
        let rows = || self.bins.iter().map(|bin| bin.count.rows);
        let mut left = share * rows().sum::<f64>();
        let is_passed = |rows: &f64| {
            left -= rows;
            left > 0.0
        };
        rows().take_while(is_passed).count()
    }

    /// The whole group in one bin.
    pub fn unranked(group: &Group, observations: &Observations) -> Result<Self> {
        let all = observations.sample(UNRANKED_ROWS);
        Self::of_sample(group, observations, all.iter().map(|observation| (observation, 0)), 1)
    }

    fn of_sample<'a>(
        group: &Group,
        observations: &Observations,
        sample: impl Iterator<Item = (&'a Observation, usize)>,
        n_bins: usize,
    ) -> Result<Self> {
        let (weights, efforts) = (Factor::weights(group)?, Factor::efforts(group)?);
        let bins = if weights.is_given() || efforts.is_given() || observations.independent != observations.total {
            let mut bins = vec![Bin::default(); n_bins];
            for (observation, bin) in sample {
                let weight = weights.sum(observations, observation);
                bins[bin] += Bin::of(observation.labeled, weight, efforts.of(observations, observation));
            }
            bins
        } else {
            let mut counts = vec![Count::default(); n_bins];
            sample.for_each(|(observation, bin)| counts[bin] += Count::of_row(observation.labeled));
            counts.into_iter().map(|count: Count| Bin::plain(count.into())).collect()
        };
        let mut histogram = Self { bins };

        let (drawn, present) = (histogram.total(), Count::<f64>::from(observations.total));
        let mean_weight = weights.total(observations, group.labeled).over(present);
        let count = group.totals.map_or(present, Into::into).over(drawn.count);
        let weight = drawn.count.times(mean_weight).over(drawn.mass);
        if [count, weight] != [[1.0; 2]; 2] {
            histogram.bins.iter_mut().for_each(|bin| *bin = bin.scaled(count, weight));
        }
        Ok(histogram)
    }

    pub fn total(&self) -> Bin {
        let mut total = Bin::default();
        self.bins.iter().for_each(|&bin| total += bin);
        total
    }
}
