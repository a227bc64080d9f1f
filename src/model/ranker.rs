//! A ranking that scores any rows, with no labels and no sample at hand.

use serde::{Deserialize, Serialize};

use crate::design::Observations;
use crate::kernels::parallel::{self, PIECE};
use crate::rank::forest::Forest;
use crate::rank::rows::Scoring;
use crate::rank::{Blend, Edges, Ranking};
use crate::table::Group;
use crate::table::column::Column;

#[derive(Serialize, Deserialize)]
pub struct Ranker {
    pub seed: u64,
    /// Whether each feature varied. The others are not read.
    is_used: Vec<bool>,
    forest: Option<Forest>,
    blend: Option<Blend>,
    pub edges: Edges,
}

impl Ranker {
    /// `ranking` was learned from `varying`, which is `all` less its constant features.
    pub fn new(ranking: Ranking, all: &Group, varying: &Group, seed: u64) -> Self {
        let mut used = varying.features.iter().peekable();
        let is_used = |column: &Column| used.next_if(|next| std::ptr::eq(next.source, column.source)).is_some();
        let Ranking { forest, blend, edges, .. } = ranking;
        Self { seed, is_used: all.features.iter().map(is_used).collect(), forest, blend, edges }
    }

    pub fn is_valid(&self) -> bool {
        let n_used = self.is_used.iter().filter(|&&is_used| is_used).count();
        self.forest.as_ref().is_none_or(|forest| forest.is_valid(n_used))
            && self.blend.as_ref().is_none_or(Blend::is_valid)
            && self.edges.is_valid()
    }

    pub fn n_features(&self) -> usize {
        self.is_used.len()
    }

    pub fn importances(&self) -> Vec<f64> {
        let mut shares = self.forest.iter().flat_map(Forest::importances);
        self.is_used.iter().map(|&is_used| is_used.then(|| shares.next()).flatten().unwrap_or(0.0)).collect()
    }

    /// Each row's score from the trees that would not have seen it. The rows of a unit share their mean.
    pub fn scores(&self, rows: &Group, units: Option<&Observations>) -> Vec<f64> {
        let used = rows.features.iter().zip(&self.is_used).filter_map(|(&column, &is_used)| is_used.then_some(column));
        let features: Vec<Column> = used.collect();
        let scoring = Scoring {
            forest: self.forest.as_ref(),
            blend: self.blend.as_ref(),
            features: &features,
            given: rows.score,
        };
        units.map_or_else(|| scoring.of_rows(rows.n_rows(), self.seed), |units| scoring.of_observations(units))
    }

    pub fn bins(&self, scores: &[f64]) -> Vec<u8> {
        let mut bins = vec![0; scores.len()];
        let pieces = scores.chunks(PIECE).zip(bins.chunks_mut(PIECE));
        parallel::map(scores.len(), pieces, |(scores, bins)| self.edges.bins(scores, bins));
        bins
    }
}
