//! A ranking that doesn't learn where the effort went.

use crate::design::weights::Factor;
use crate::design::{Observation, Observations};

/// The labelled observations, and unlabelled ones drawn in proportion to effort, which then favours both alike.
///
/// This is systematic resampling. An observation's draws share its folds, so none is scored by a tree that saw another.
pub fn draw(observations: &Observations, chosen: &[Observation], efforts: &Factor) -> Vec<Observation> {
    let unlabeled = || chosen.iter().filter(|observation| !observation.labeled);
    let total: f64 = unlabeled().map(|observation| efforts.mean(observations.rows(observation))).sum();
    let per_effort = unlabeled().count() as f64 / total;
    let (mut drawn, mut due) = (Vec::with_capacity(chosen.len()), 0.5);
    for observation in chosen {
        let mut draws = 1.0;
        if !observation.labeled && total > 0.0 {
            due += efforts.mean(observations.rows(observation)) * per_effort;
            (draws, due) = (due.floor(), due.fract());
        }
        drawn.extend(std::iter::repeat_n(*observation, draws as usize));
    }
    drawn
}
