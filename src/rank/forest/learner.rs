//! What is learned from one fold of the rows.
//!
//! Rows pass the learners in stages of `N`. For held-out scores a stage is a round's two learners, and each row takes
//! the one that never saw it. For new rows each learner is a stage of its own.

use std::ops::Range;

use fearless_simd::Simd;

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
    pub n_rows: usize,
    /// Empty for new rows.
    pub folds: &'a [u32],
}

impl<'a> Table<'a> {
    pub fn new(columns: &'a [Coded], n_rows: usize, folds: &'a [u32]) -> Self {
        Self {
            lanes: columns.iter().flat_map(|coded| coded.lanes.chunks(n_rows)).collect(),
            levels: columns.iter().map(|coded| coded.levels.as_slice()).filter(|levels| !levels.is_empty()).collect(),
            n_rows,
            folds,
        }
    }

    pub fn n_lanes(&self) -> usize {
        self.n_own_lanes() + self.lanes.len()
    }

    pub fn n_own_lanes(&self) -> usize {
        FIRST_RATE_LANE + self.levels.len()
    }
}

pub struct Learner {
    pub rates: Vec<TargetEncoding>,
    pub projection: Option<Projection>,
    pub tree: Tree,
}

pub fn plan<const N: usize>(stages: &[[Learner; N]], own_lanes: usize) -> Walk {
    let n_nodes = |learners: &[Learner]| learners.iter().map(|learner| learner.tree.n_nodes()).sum::<usize>();
    let mut planner = Planner::new(n_nodes(stages.as_flattened()), own_lanes);
    for stage in stages {
        planner.round(n_nodes(stage), |planner| {
            stage.iter().zip(ROOTS).for_each(|(learner, root)| learner.tree.lay_out(root, planner));
        });
    }
    planner.finish()
}

impl Learner {
    /// Fills each row's own lanes from its side's learner. The strip holds `rows` of `table`.
    #[inline(always)]
    pub fn fill<S: Simd, const N: usize>(
        simd: S,
        stage: &[Self; N],
        table: &Table,
        rows: Range<usize>,
        strip: &mut Strip,
    ) {
        for (index, levels) in table.levels.iter().enumerate() {
            let (codes, sides) = strip.lane_mut(FIRST_RATE_LANE + index);
            let rates = stage.each_ref().map(|learner| &learner.rates[index]);
            TargetEncoding::fill(simd, rates, &levels[rows.clone()], sides, codes);
        }
        match &stage[0].projection {
            Some(first) => {
                let projections = stage.each_ref().map(|learner| learner.projection.as_ref().unwrap_or(first));
                Projection::fill(simd, projections, strip);
            }
            None => strip.lane_mut(PROJECTION_LANE).0.fill(0),
        }
    }

    /// Adds each split's gain to its lane, and that of the projection to the lanes that it is made of.
    pub fn add_gains(&self, precisions: &[f32], gains: &mut [f64]) {
        self.tree.add_gains(gains);
        let projected = std::mem::take(&mut gains[PROJECTION_LANE]);
        if let Some(projection) = &self.projection {
            gains.iter_mut().zip(projection.shares(precisions)).for_each(|(gain, share)| *gain += share * projected);
        }
    }
}
