//! A forest that doesn't learn where the effort went.

use super::examples;
use super::forest::Forest;
use crate::design::weights::Factor;
use crate::design::{Observation, Observations};
use crate::table::Group;

/// Grows on the labelled observations and on unlabelled ones drawn in proportion to effort, which favours both alike.
///
/// Returns the out-of-fold lifts of all examples of `chosen`, drawn or not.
pub fn grow(
    group: &Group,
    observations: &Observations,
    chosen: &[Observation],
    efforts: &Factor,
    seed: u64,
) -> (Forest, Vec<f64>) {
    let unlabeled = || chosen.iter().filter(|observation| !observation.labeled);
    let total: f64 = unlabeled().map(|observation| efforts.mean(observations.rows(observation))).sum();
    let per_effort = unlabeled().count() as f64 / total;
    // Systematic resampling. An observation's draws share its folds, so none is scored by a tree that saw another.
    let (mut drawn, mut due) = (Vec::with_capacity(chosen.len()), 0.5);
    for observation in chosen {
        let mut draws = 1.0;
        if !observation.labeled && total > 0.0 {
            due += efforts.mean(observations.rows(observation)) * per_effort;
            (draws, due) = (due.floor(), due.fract());
        }
        drawn.extend(std::iter::repeat_n(*observation, draws as usize));
    }
    let forest = Forest::grow(&group.features, &examples(observations, &drawn), seed).0;

    let (all, mut folds) = (examples(observations, chosen), vec![None; group.n_rows()]);
    all.rows.iter().zip(all.folds).for_each(|(&row, own)| folds[row as usize] = Some(own));
    let lifts = forest.lifts(&group.features, &folds);
    (forest, all.rows.iter().map(|&row| lifts[row as usize]).collect())
}
