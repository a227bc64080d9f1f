//! Coded rows, laid out so that one vector holds a feature of 64 rows.

use std::ops::Range;

pub const RUN: usize = 64;
/// One run for each bit of a byte.
pub const RUNS: usize = 8;
pub const STRIP: usize = RUN * RUNS;

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
pub struct Run(pub [u8; RUN]);

/// Up to `STRIP` rows. The last run is filled up with any valid codes.
pub struct Strip {
    /// One encoded feature after another. Their number is made even, since a projection takes them in pairs.
    runs: Vec<Run>,
    n_pairs: usize,
    /// Which of the current stage's learners scores each row.
    sides: Vec<Run>,
}

impl Strip {
    pub fn new(n_encoded: usize, n_rows: usize) -> Self {
        let (n_runs, n_pairs) = (n_rows.div_ceil(RUN).min(RUNS), n_encoded.div_ceil(2));
        Self { runs: bytemuck::zeroed_vec(2 * n_pairs * n_runs), n_pairs, sides: bytemuck::zeroed_vec(n_runs) }
    }

    /// Copies `rows` of each of `encoded`, to the features from `first` on.
    #[inline(always)]
    pub fn load(&mut self, first: usize, encoded: &[&[u8]], rows: Range<usize>) {
        for (feature, codes) in (first..).zip(encoded) {
            self.codes_mut(feature).0[..rows.len()].copy_from_slice(&codes[rows.clone()]);
        }
    }

    /// A row goes to the learner that was grown on the other fold.
    #[inline(always)]
    pub fn set_sides(&mut self, folds: &[u32], round: usize) {
        let sides: &mut [u8] = bytemuck::cast_slice_mut(&mut self.sides);
        sides.iter_mut().zip(folds).for_each(|(side, folds)| *side = (!folds >> round & 1) as u8);
    }

    #[inline(always)]
    pub fn sides(&self) -> &[Run] {
        &self.sides
    }

    #[inline(always)]
    pub fn n_pairs(&self) -> usize {
        self.n_pairs
    }

    #[inline(always)]
    pub fn runs(&self) -> &[Run] {
        &self.runs
    }

    #[inline(always)]
    pub fn codes(&self, feature: usize) -> &[Run] {
        &self.runs[feature * self.sides.len()..][..self.sides.len()]
    }

    /// An encoded feature's codes, and the rows' sides.
    #[inline(always)]
    pub fn codes_mut(&mut self, feature: usize) -> (&mut [u8], &[u8]) {
        let runs = &mut self.runs[feature * self.sides.len()..][..self.sides.len()];
        (bytemuck::cast_slice_mut(runs), bytemuck::cast_slice(&self.sides))
    }
}
