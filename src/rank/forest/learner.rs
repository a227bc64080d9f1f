//! What is learned from one fold of the rows.
//!
//! Rows pass the learners in stages of `N`. For held-out scores a stage is a round's two learners, and each row takes
//! the one that never saw it. For new rows each learner is a stage of its own.

use std::ops::Range;

use fearless_simd::Simd;

use super::coding::Coded;
use super::projection::{PROJECTION, Projection};
use super::strip::Strip;
use super::target_encoding::TargetEncoding;
use super::tree::Tree;
use super::walk::{Planner, ROOTS, Walk};

/// Learned features, which each learner codes for itself, come first: the projection, then a rate for each rated column.
pub const FIRST_RATE: usize = PROJECTION + 1;

/// Coded rows, with the random bits that pick their folds.
pub struct Table<'a> {
    /// The encoded features after the learned ones.
    pub encoded: Vec<&'a [u8]>,
    pub levels: Vec<&'a [u32]>,
    pub n_rows: usize,
    /// Empty for new rows.
    pub folds: &'a [u32],
}

impl<'a> Table<'a> {
    pub fn new(columns: &'a [Coded], n_rows: usize, folds: &'a [u32]) -> Self {
        Self {
            encoded: columns.iter().flat_map(|coded| coded.encoded.chunks(n_rows)).collect(),
            levels: columns.iter().map(|coded| coded.levels.as_slice()).filter(|levels| !levels.is_empty()).collect(),
            n_rows,
            folds,
        }
    }

    pub fn n_encoded(&self) -> usize {
        self.n_learned() + self.encoded.len()
    }

    pub fn n_learned(&self) -> usize {
        FIRST_RATE + self.levels.len()
    }
}

pub struct Learner {
    pub rates: Vec<TargetEncoding>,
    pub projection: Option<Projection>,
    pub tree: Tree,
}

pub fn plan<const N: usize>(stages: &[[Learner; N]], learned: usize) -> Walk {
    let n_nodes = |learners: &[Learner]| learners.iter().map(|learner| learner.tree.n_nodes()).sum::<usize>();
    let mut planner = Planner::new(n_nodes(stages.as_flattened()), learned);
    for stage in stages {
        planner.round(n_nodes(stage), |planner| {
            stage.iter().zip(ROOTS).for_each(|(learner, root)| learner.tree.lay_out(root, planner));
        });
    }
    planner.finish()
}

impl Learner {
    /// Fills each row's learned features from its side's learner. The strip holds `rows` of `table`.
    #[inline(always)]
    pub fn fill<S: Simd, const N: usize>(
        simd: S,
        stage: &[Self; N],
        table: &Table,
        rows: Range<usize>,
        strip: &mut Strip,
    ) {
        for (index, levels) in table.levels.iter().enumerate() {
            let (codes, sides) = strip.codes_mut(FIRST_RATE + index);
            let rates = stage.each_ref().map(|learner| &learner.rates[index]);
            TargetEncoding::fill(simd, rates, &levels[rows.clone()], sides, codes);
        }
        match &stage[0].projection {
            Some(first) => {
                let projections = stage.each_ref().map(|learner| learner.projection.as_ref().unwrap_or(first));
                Projection::fill(simd, projections, strip);
            }
            None => strip.codes_mut(PROJECTION).0.fill(0),
        }
    }

    /// Adds each split's gain to its encoded feature, and the projection's to those that it is made of.
    pub fn add_gains(&self, precisions: &[f32], gains: &mut [f64]) {
        self.tree.add_gains(gains);
        let projected = std::mem::take(&mut gains[PROJECTION]);
        if let Some(projection) = &self.projection {
            gains.iter_mut().zip(projection.shares(precisions)).for_each(|(gain, share)| *gain += share * projected);
        }
    }
}
