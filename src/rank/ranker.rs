//! A ranking that scores any rows, with no labels and no sample at hand.

use super::forest::Forest;
use super::forest::contributions::Contribution;
use super::{Blend, Edges, Ranking, finite};
use crate::design::order::row_keys;
use crate::design::{Observations, folds};
use crate::kernels::parallel::{self, PIECE};
use crate::table::Group;
use crate::table::column::Column;

pub struct Ranker {
    pub seed: u64,
    /// Whether the forest reads each feature.
    pub is_used: Vec<bool>,
    pub forest: Option<Forest>,
    pub blend: Option<Blend>,
    pub edges: Edges,
}

impl Ranker {
    /// `ranking` was learned from `used`, which are some of the features of `all`.
    pub fn new(ranking: &mut Ranking, all: &Group, used: &[Column], seed: u64) -> Self {
        let mut used = used.iter().peekable();
        let is_used = |column: &Column| used.next_if(|next| std::ptr::eq(next.source, column.source)).is_some();
        let (forest, blend, edges) = (ranking.forest.take(), ranking.blend.take(), ranking.edges.clone());
        Self { seed, is_used: all.features.iter().map(is_used).collect(), forest, blend, edges }
    }

    /// Each feature's share of the splits' gain.
    pub fn importances(&self) -> Vec<f64> {
        let mut shares = self.forest.iter().flat_map(Forest::importances);
        self.is_used.iter().map(|&is_used| is_used.then(|| shares.next()).flatten().unwrap_or(0.0)).collect()
    }

    /// The used features with their importances, the most important first.
    pub fn leading_features(&self) -> Vec<(usize, f64)> {
        let mut shares: Vec<_> = self.importances().into_iter().enumerate().filter(|one| self.is_used[one.0]).collect();
        shares.sort_by(|a, b| b.1.total_cmp(&a.1));
        shares
    }

    /// Each fitted row's score, from the trees that were not grown on it or on its observation.
    pub fn held_out_scores(&self, rows: &Group, observations: Option<&Observations>) -> Vec<f64> {
        self.scores(rows, observations, |forest, features| {
            let Some(observations) = observations else {
                let keys = row_keys(features, rows.n_rows(), self.seed).into_iter();
                return forest.lifts(features, &keys.map(|key| Some(folds(key))).collect::<Vec<_>>());
            };
            let mut folds = vec![None; rows.n_rows()];
            observations.for_each(|one| {
                observations.examples(&one).iter().for_each(|entry| folds[entry.row as usize] = Some(one.folds));
            });
            forest.lifts(features, &folds)
        })
    }

    /// Each new row's score, from all the trees.
    pub fn scores_of_new(&self, rows: &Group, units: Option<&Observations>) -> Vec<f64> {
        self.scores(rows, units, Forest::sharpened)
    }

    /// The names of the used features and of any score, and each row's `n` largest contributions.
    pub fn explain(&self, rows: &Group, n: usize) -> Option<(Vec<String>, Vec<Contribution>)> {
        let features = self.used(rows);
        let names: Vec<String> = features.iter().chain(&rows.score).map(|column| column.name().to_owned()).collect();
        let n = n.min(names.len());
        let mut largest = self.forest.as_ref()?.contributions(&features, n)?;
        if let (Some(blend), Some(score)) = (&self.blend, rows.score) {
            for (largest, given) in largest.chunks_mut(n).zip(score.read(&mut Vec::new())) {
                blend.add_contribution(finite(given), features.len() as u32, largest);
            }
        }
        Some((names, largest))
    }

    fn used<'a>(&self, rows: &Group<'a>) -> Vec<Column<'a>> {
        rows.features.iter().zip(&self.is_used).filter_map(|(&column, &is_used)| is_used.then_some(column)).collect()
    }

    /// The rows of an observation share one score.
    fn scores(
        &self,
        rows: &Group,
        observations: Option<&Observations>,
        lifts: impl Fn(&Forest, &[Column]) -> Vec<f64>,
    ) -> Vec<f64> {
        let (features, share) = (self.used(rows), |scores| shared_by_observation(observations, scores));
        let own = self.forest.as_ref().map(|forest| share(lifts(forest, &features)));
        let given = rows.score.map(|column| share(column.read(&mut Vec::new()).iter().map(finite).collect()));
        match (own, given, &self.blend) {
            (Some(mut own), Some(given), Some(blend)) => {
                parallel::map(given.len(), own.chunks_mut(PIECE).zip(given.chunks(PIECE)), |(own, given)| {
                    own.iter_mut().zip(given).for_each(|(own, &given)| *own = blend.of([*own, given]));
                });
                own
            }
            (own, given, _) => own.or(given).unwrap_or_else(|| vec![1.0; rows.n_rows()]),
        }
    }

    pub fn bins(&self, scores: &[f64]) -> Vec<u8> {
        let mut bins = vec![0; scores.len()];
        let pieces = scores.chunks(PIECE).zip(bins.chunks_mut(PIECE));
        parallel::map(scores.len(), pieces, |(scores, bins)| self.edges.bins(scores, bins));
        bins
    }
}

/// Gives all rows of each observation the mean value of its examples.
fn shared_by_observation(observations: Option<&Observations>, mut values: Vec<f64>) -> Vec<f64> {
    if let Some(observations) = observations.filter(|found| (found.independent.rows as usize) < values.len()) {
        observations.for_each(|observation| {
            let examples = observations.examples(&observation);
            let mean = examples.iter().map(|entry| values[entry.row as usize]).sum::<f64>() / examples.len() as f64;
            observations.rows(&observation).iter().for_each(|entry| values[entry.row as usize] = mean);
        });
    }
    values
}
