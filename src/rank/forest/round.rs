//! One round: what was learned from each half of the rows, which votes on the other.

use std::ops::Range;

use fearless_simd::Simd;
use serde::{Deserialize, Serialize};

use super::coding::Coded;
use super::projection::{PROJECTION_LANE, Projection};
use super::strip::Strip;
use super::target_encoding::TargetEncoding;
use super::tree::Tree;
use super::walk::{Planner, ROOTS, Walk};

/// The lanes that each half fills for itself come first: the projection, then a rate for each rated text column.
pub const FIRST_RATE_LANE: usize = PROJECTION_LANE + 1;

/// Coded rows, with the random bits that pick their folds.
pub struct Table<'a> {
    /// The lanes after those that each half fills.
    pub lanes: Vec<&'a [u8]>,
    pub levels: Vec<&'a [u32]>,
    pub folds: &'a [u32],
}

impl<'a> Table<'a> {
    pub fn new(columns: &'a [Coded], folds: &'a [u32]) -> Self {
        Self {
            lanes: columns.iter().flat_map(|coded| coded.lanes.chunks(folds.len())).collect(),
            levels: columns.iter().map(|coded| coded.levels.as_slice()).filter(|levels| !levels.is_empty()).collect(),
            folds,
        }
    }

    pub fn n_own_lanes(&self) -> usize {
        FIRST_RATE_LANE + self.levels.len()
    }
}

/// What is learned from one half.
#[derive(Serialize, Deserialize)]
pub struct Learner {
    pub rates: Vec<TargetEncoding>,
    pub projection: Option<Projection>,
    pub tree: Tree,
}

#[derive(Serialize, Deserialize)]
pub struct Round(pub [Learner; 2]);

/// Lays out the trees so that each half's votes on the other.
pub fn plan(rounds: &[Round], own_lanes: usize) -> Walk {
    let n_nodes = |round: &Round| round.0.iter().map(|learner| learner.tree.n_nodes()).sum::<usize>();
    let mut planner = Planner::new(rounds.iter().map(n_nodes).sum(), own_lanes);
    for round in rounds {
        planner.round(n_nodes(round), |planner| {
            round.0.iter().rev().zip(ROOTS).for_each(|(learner, root)| learner.tree.lay_out(root, planner));
        });
    }
    planner.finish()
}

impl Round {
    /// Fills each row's own lanes from what the other half learned. The strip holds `rows` of `table`.
    #[inline(always)]
    pub fn fill<S: Simd>(&self, simd: S, table: &Table, rows: Range<usize>, strip: &mut Strip) {
        let [second, first] = &self.0;
        for (index, levels) in table.levels.iter().enumerate() {
            let (codes, sides) = strip.lane_mut(FIRST_RATE_LANE + index);
            TargetEncoding::fill(
                simd,
                [&first.rates[index], &second.rates[index]],
                &levels[rows.clone()],
                sides,
                codes,
            );
        }
        match (&first.projection, &second.projection) {
            (Some(first), Some(second)) => Projection::fill(simd, [first, second], strip),
            _ => strip.lane_mut(PROJECTION_LANE).0.fill(0),
        }
    }

    pub fn is_valid(&self, n_lanes: usize, n_levels: &[usize]) -> bool {
        self.0.iter().all(|Learner { rates, projection, tree }| {
            rates.len() == n_levels.len()
                && rates.iter().zip(n_levels).all(|(rates, &n_levels)| rates.is_valid(n_levels))
                && projection.as_ref().is_none_or(|projection| projection.is_valid(n_lanes))
                && tree.is_valid(n_lanes)
        })
    }

    /// Adds each split's gain to its lane, and that of the projection to the lanes that it is made of.
    pub fn add_gains(&self, precisions: &[f32], gains: &mut [f64]) {
        for Learner { projection, tree, .. } in &self.0 {
            tree.add_gains(gains);
            let projected = std::mem::take(&mut gains[PROJECTION_LANE]);
            if let Some(projection) = projection {
                gains
                    .iter_mut()
                    .zip(projection.shares(precisions))
                    .for_each(|(gain, share)| *gain += share * projected);
            }
        }
    }
}
