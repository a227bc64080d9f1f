//! A ranking that doesn't learn where the effort went.

use crate::design::weights::Factor;
use crate::design::{Observation, Observations};

/// The labelled observations, and a background drawn in proportion to effort, which then favours both alike.
///
/// The background is all that was searched. Without the labelled ones, which each count as `searched` unlabelled ones, it
/// would lack positives where the effort was high.
///
/// This is systematic resampling. An observation's draws share its folds, so none is scored by a tree that saw another.
pub fn draw(observations: &Observations, chosen: &[Observation], efforts: &Factor, searched: f64) -> Vec<Observation> {
    let effort = |one: &Observation| efforts.mean(observations.rows(one)) * if one.labeled { searched } else { 1.0 };
    let total: f64 = chosen.iter().map(effort).sum();
    let per_effort = chosen.iter().filter(|observation| !observation.labeled).count() as f64 / total;
    let (mut drawn, mut due) = (Vec::with_capacity(chosen.len()), 0.5);
    for observation in chosen {
        let (mut background, mut draws) = (*observation, f64::from(!observation.labeled));
        if total > 0.0 {
            due += effort(observation) * per_effort;
            (draws, due) = (due.floor(), due.fract());
        }
        background.labeled = false;
        drawn.extend(Some(observation).filter(|one| one.labeled));
        drawn.extend(std::iter::repeat_n(background, draws as usize));
    }
    drawn
}
