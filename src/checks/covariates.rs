//! The features that the ranking leans on most. Rows of equal score still differ in them, and so may their classes.

use super::{COVARIATES, Found};
use crate::design::weights::Factor;
use crate::design::{Observation, Observations};
use crate::error::Result;
use crate::rank::Ranking;
use crate::stats;
use crate::table::Group;
use crate::table::column::Column;
use crate::table::values::Values;

/// Enough rows to find a feature's centre and spread.
const SCALE_ROWS: usize = 256;
/// The bins' means are taken over this many rows for each check, which adds little to the checks' own error.
const ROWS_PER_CHECK: usize = 50;
/// No row lies more than this many standard deviations out, so that none rules a regression.
const FURTHEST: f64 = 3.0;

pub struct Covariate<'a> {
    column: Column<'a>,
    /// Its share of the forest's gain.
    pub importance: f64,
    median: f64,
    /// One over the median distance from it, and over the standard deviation after `squashed`.
    scales: [f64; 2],
}

impl<'a> Covariate<'a> {
    pub fn leading(group: &Group<'a>, observations: &Observations, ranking: &Ranking) -> Vec<Self> {
        let rows = first_rows(observations, ranking.sample.observations.iter().take(SCALE_ROWS));
        let leading = ranking.leading_features(usize::MAX).into_iter().map(|(at, share)| (group.features[at], share));
        let ordered = leading.filter(|(column, _)| !matches!(column.values(), Values::Text(_)));
        ordered.filter_map(|(column, share)| Self::new(column, share, &rows)).take(COVARIATES).collect()
    }

    fn new(column: Column<'a>, importance: f64, rows: &[u32]) -> Option<Self> {
        let mut values = column.gather(rows, &mut Vec::new()).to_vec();
        values.retain(|value| value.is_finite());
        let median = stats::median(&mut values);
        let mut distances: Vec<f64> = values.iter().map(|value| (value - median).abs()).filter(|&d| d > 0.0).collect();
        let mut covariate = Self { column, importance, median, scales: [1.0 / stats::median(&mut distances), 1.0] };
        let squares: f64 = values.iter().map(|&value| covariate.squashed(value) * covariate.squashed(value)).sum();
        covariate.scales[1] = (values.len() as f64 / squares).sqrt();
        covariate.scales.iter().all(|scale| scale.is_normal()).then_some(covariate)
    }

    /// From -1 to 1, much as a rank would be. A missing value is in the middle.
    fn squashed(&self, value: f64) -> f64 {
        let distance = ((value - self.median) * self.scales[0]).clamp(-1e9, 1e9);
        if distance.is_nan() { 0.0 } else { distance / (2.0 + distance.abs()) }
    }

    /// The values of `rows`, with a standard deviation of about 1.
    pub fn of(&self, rows: &[u32]) -> Vec<f64> {
        let mut values = Vec::new();
        self.column.gather(rows, &mut values);
        values
            .iter_mut()
            .for_each(|value| *value = (self.squashed(*value) * self.scales[1]).clamp(-FURTHEST, FURTHEST));
        values
    }
}

fn first_rows<'a>(observations: &Observations, chosen: impl Iterator<Item = &'a Observation>) -> Vec<u32> {
    chosen.map(|observation| observations.rows(observation)[0].row).collect()
}

/// Gives the checks of unlabelled rows their covariates. They must have their bins.
pub fn attach(found: &mut [Found], group: &Group, observations: &Observations, ranking: &Ranking) -> Result<()> {
    let (sample, weights, most) = (&ranking.sample, Factor::weights(group)?, ROWS_PER_CHECK * found.len());
    let unlabeled =
        || sample.observations.iter().zip(&sample.scores).filter(|(observation, _)| !observation.labeled).take(most);
    let cells: Vec<(usize, f64)> =
        unlabeled().map(|(one, &score)| (ranking.edges.bin(score), weights.sum(observations, one))).collect();
    let mut masses = vec![0.0; ranking.edges.n_bins()];
    cells.iter().for_each(|&(bin, mass)| masses[bin] += mass);

    let rows = first_rows(observations, unlabeled().map(|(observation, _)| observation));
    let checked = first_rows(observations, found.iter().map(|one| &one.observation));
    for (nth, covariate) in Covariate::leading(group, observations, ranking).iter().enumerate() {
        let mut sums = vec![0.0; masses.len()];
        cells.iter().zip(covariate.of(&rows)).for_each(|(&(bin, mass), value)| sums[bin] += mass * value);
        for (Found { check, .. }, value) in found.iter_mut().zip(covariate.of(&checked)) {
            if !check.labeled && masses[check.bin] > 0.0 {
                check.covariates[nth] = (value - sums[check.bin] / masses[check.bin]) as f32;
            }
        }
    }
    Ok(())
}
