//! From a ranking of the sample to a score for every row.

use super::{Blend, Forest, Ranking, finite};
use crate::design::order::row_keys;
use crate::design::{Observation, Observations, folds};
use crate::kernels::parallel::{self, PIECE};
use crate::table::column::Column;

impl Ranking<'_> {
    /// A value for every row of the group, from one for each bin.
    pub fn interpolate(&self, by_bin: &[f64]) -> Vec<f64> {
        let (mut values, edges) = (self.by_row(), &self.edges);
        parallel::map(values.len(), values.chunks_mut(PIECE), |scores| {
            scores.iter_mut().for_each(|score| *score = edges.interpolate(by_bin, *score));
        });
        values
    }

    /// The score of every row of the group, sampled or not. The rows of an observation share one.
    pub fn by_row(&self) -> Vec<f64> {
        let observations = self.observations;
        if self.sample.observations.len() == observations.independent.rows as usize {
            let mut scores = vec![0.0; observations.n_rows()];
            for (observation, &score) in self.sample.observations.iter().zip(&self.sample.scores) {
                observations.rows(observation).iter().for_each(|entry| scores[entry.row as usize] = score);
            }
            return scores;
        }
        self.scoring().of_observations(observations)
    }

    /// The scores of a few observations, which the sample may have left out.
    pub fn scores_of(&self, chosen: &[Observation]) -> Vec<f64> {
        let observations = self.observations;
        let scores = if self.sample.observations.len() == observations.independent.rows as usize {
            self.by_row()
        } else {
            self.scoring().of_some(observations, |visit| chosen.iter().copied().for_each(visit))
        };
        chosen.iter().map(|one| scores[observations.rows(one)[0].row as usize]).collect()
    }

    fn scoring(&self) -> Scoring<'_> {
        Scoring { forest: self.forest.as_ref(), blend: self.blend.as_ref(), features: self.features, given: self.given }
    }
}

/// A learned ranking, and the columns of some rows to score with it.
pub struct Scoring<'a> {
    pub forest: Option<&'a Forest>,
    pub blend: Option<&'a Blend>,
    pub features: &'a [Column<'a>],
    pub given: Option<Column<'a>>,
}

impl Scoring<'_> {
    /// Each row's score from the trees that never saw its observation. The rows of an observation share one.
    pub fn of_observations(&self, observations: &Observations) -> Vec<f64> {
        self.of_some(observations, |visit| observations.for_each(visit))
    }

    /// Only the rows of the observations that `each` visits go down the trees.
    fn of_some(&self, observations: &Observations, each: impl FnOnce(&mut dyn FnMut(Observation))) -> Vec<f64> {
        let mut folds = vec![None; observations.n_rows()];
        each(&mut |observation| {
            for entry in observations.examples(&observation) {
                folds[entry.row as usize] = Some(observation.folds);
            }
        });
        self.scores(&folds, |scores| shared_by_observation(observations, scores))
    }

    /// Each row's score as if it depended on no other.
    pub fn of_rows(&self, n_rows: usize, seed: u64) -> Vec<f64> {
        let keys = row_keys(self.features, n_rows, seed);
        self.scores(&keys.into_iter().map(|key| Some(folds(key))).collect::<Vec<_>>(), |scores| scores)
    }

    fn scores(&self, folds: &[Option<u32>], share: impl Fn(Vec<f64>) -> Vec<f64>) -> Vec<f64> {
        let own = self.forest.map(|forest| share(forest.lifts(self.features, folds)));
        let given = self.given.map(|column| share(column.read(&mut Vec::new()).iter().map(finite).collect()));
        match (own, given, self.blend) {
            (Some(mut own), Some(given), Some(blend)) => {
                parallel::map(given.len(), own.chunks_mut(PIECE).zip(given.chunks(PIECE)), |(own, given)| {
                    own.iter_mut().zip(given).for_each(|(own, &given)| *own = blend.of([*own, given]));
                });
                own
            }
            (own, given, _) => own.or(given).unwrap_or_else(|| vec![1.0; folds.len()]),
        }
    }
}

/// Gives all rows of each observation the mean value of its examples.
fn shared_by_observation(observations: &Observations, mut values: Vec<f64>) -> Vec<f64> {
    if (observations.independent.rows as usize) < values.len() {
        observations.for_each(|observation| {
            let examples = observations.examples(&observation);
            let mean = examples.iter().map(|entry| values[entry.row as usize]).sum::<f64>() / examples.len() as f64;
            observations.rows(&observation).iter().for_each(|entry| values[entry.row as usize] = mean);
        });
    }
    values
}
