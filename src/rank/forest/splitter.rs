//! The search for one node's split.

use fearless_simd::prelude::*;
use fearless_simd::u8x32;

use super::matrix::{Block, LANES, Matrix};
use super::split::{Choice, choose, count_above};
use crate::kernels::random::Random;

/// With fewer encoded features than this, leaving some out would end branches early.
const FEW_ENCODED: usize = 8;
/// Below the root of a wide table, a node tries the first block, the root's best, two more and one in this many.
const BLOCKS_PER_TRIED: usize = 16;

/// Picks each node's split among random thresholds.
pub struct Splitter<'a> {
    pub matrix: &'a Matrix,
    pub top_thresholds: &'a [Block],
    pub min_leaf: f32,
    pub random: &'a mut Random,
    /// The block after the first that split the root best, once that is known.
    pub favourite: Option<usize>,
}

impl Splitter<'_> {
    /// Tries three in four features. The thresholds are a random row's own codes, so they fall where the rows are.
    #[inline(always)]
    pub fn best<S: Simd>(&mut self, simd: S, rows: &[u32], counts: [usize; 2]) -> (Choice, u8) {
        let Self { matrix, top_thresholds, min_leaf, .. } = *self;
        let (unlabeled, labeled) = rows.split_at(counts[0]);
        // A labelled row's own code would always cut right beside a label, which flatters the split.
        let pivot = &matrix.blocks[unlabeled[self.random.below(unlabeled.len())] as usize..];
        let totals = [counts[0] as u32 as f32, counts[1] as u32 as f32];
        let (mut best, mut runner_up) = ((Choice::default(), 0), (0, 0));
        for (block, (pivot, top_thresholds)) in pivot.iter().zip(top_thresholds).enumerate() {
            let is_optional = block > 0 && self.favourite.is_some_and(|favourite| favourite != block);
            if is_optional && self.random.below(matrix.width) > 1 + matrix.width / BLOCKS_PER_TRIED {
                continue;
            }
            let thresholds = u8x32::from_slice(simd, pivot).min(u8x32::from_slice(simd, top_thresholds)).to_array();
            let blocks = &matrix.blocks[block..];
            let above =
                [count_above(simd, blocks, unlabeled, &thresholds), count_above(simd, blocks, labeled, &thresholds)];
            let bits = self.random.bits();
            let allowed = if matrix.n_encoded < FEW_ENCODED { u32::MAX } else { (bits | bits >> 32) as u32 };
            let choice = choose(simd, above, totals, min_leaf, allowed);
            if choice.gain > best.0.gain {
                best = (Choice { lane: block * LANES + choice.lane, ..choice }, thresholds[choice.lane]);
            }
            if block > 0 {
                runner_up = runner_up.max((choice.gain, block));
            }
        }
        self.favourite.get_or_insert(runner_up.1);
        best
    }
}
