//! Split counting for the forest: one vector comparison tests a row against a threshold for each of 32 features.

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, i8x32, u8x32, u32x16};

use super::matrix::{Block, LANES};

/// A number for each lane of a block.
pub type PerLane<S> = [f32x16<S>; 2];

/// For each lane, how many of the `blocks` at `rows` have a code above its threshold.
#[inline(always)]
pub fn count_above<S: Simd>(simd: S, blocks: &[Block], rows: &[u32], thresholds: &Block) -> PerLane<S> {
    let thresholds = i8x32::from_slice(simd, bytemuck::cast_slice(thresholds));
    let mut totals = [f32x16::splat(simd, 0.0); 2];
    // A byte counts to 255.
    for rows in rows.chunks(255) {
        let mut counts = i8x32::splat(simd, 0);
        for &row in rows {
            let codes = i8x32::from_slice(simd, bytemuck::cast_slice(&blocks[row as usize]));
            counts -= codes.simd_gt(thresholds).to_vector();
        }
        let counts: u8x32<S> = counts.cast_unsigned();
        let (low, high) = counts.widen();
        let (low, high) = low.combine(high).widen();
        totals[0] += low.cast_signed().to_float::<f32x16<S>>();
        totals[1] += high.cast_signed().to_float::<f32x16<S>>();
    }
    totals
}

/// The best of a block's splits.
#[derive(Clone, Copy, Default)]
pub struct Choice {
    /// Sorts as the reduction in the labels' variance does. It is 0 if no split is allowed.
    pub gain: u32,
    pub lane: usize,
    /// How many unlabelled and labelled rows are above the threshold.
    pub above: [usize; 2],
}

impl Choice {
    /// The fall in the labels' sum of squares, times the node's rows.
    #[inline(always)]
    pub fn scaled_gain(self) -> f32 {
        f32::from_bits(self.gain * LANES as u32)
    }
}

/// `above` and `totals` count unlabelled and then labelled rows. `allowed` has a bit for each lane.
#[inline(always)]
pub fn choose<S: Simd>(simd: S, above: [PerLane<S>; 2], totals: [f32; 2], min_leaf: f32, allowed: u32) -> Choice {
    let mut best = u32x16::splat(simd, 0);
    for (part, (&unlabeled, &labeled)) in above[0].iter().zip(&above[1]).enumerate() {
        let right = unlabeled + labeled;
        let left = f32x16::splat(simd, totals[0] + totals[1]) - right;
        let excess = labeled * totals[0] - unlabeled * totals[1];
        let gain = excess * excess / (left * right);
        let lanes = u32x16::from_fn(simd, |lane| (part * 16 + lane) as u32);
        let is_allowed = ((u32x16::splat(simd, allowed) >> lanes) & 1).simd_eq(1);
        let is_valid = left.simd_ge(min_leaf) & right.simd_ge(min_leaf) & is_allowed;
        // The lane rides in the gain's lowest bits, so that one maximum finds both.
        best = best.max(is_valid.select(gain.to_bits() & !(LANES as u32 - 1) | lanes, u32x16::splat(simd, 0)));
    }
    let best = best.reduce_max();
    let lane = best as usize % LANES;
    let count = |class: usize| above[class][lane / 16].as_array()[lane % 16] as u32 as usize;
    Choice { gain: best / LANES as u32, lane, above: [count(0), count(1)] }
}

/// Copies `rows` to `out` in order, with those whose code in `lane` is above `threshold` from `cut` on.
// Inside the tree's loop it runs out of registers.
#[inline(never)]
pub fn partition(blocks: &[Block], lane: usize, threshold: u8, rows: &[u32], cut: usize, out: &mut [u32]) {
    let mut n_above = 0;
    for (index, &row) in rows.iter().enumerate() {
        let is_above = threshold < blocks[row as usize][lane % LANES];
        out[std::hint::select_unpredictable(is_above, cut + n_above, index - n_above)] = row;
        n_above += usize::from(is_above);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::random::Random;
    use crate::kernels::simd::{at_every_level, vectorized};
    use crate::rank::forest::matrix::Matrix;

    #[test]
    fn every_level_counts_as_a_naive_loop_does() {
        let mut random = Random::new(2);
        let lanes: Vec<Vec<u8>> = (0..40).map(|_| (0..700).map(|_| random.below(128) as u8).collect()).collect();
        let rows: Vec<u32> = (0..700).filter(|row| row % 7 != 0).collect();
        let starts: Vec<u32> = rows.iter().map(|row| row * 2).collect();
        let thresholds: Block = std::array::from_fn(|lane| 4 * lane as u8);
        at_every_level(|level| {
            let matrix = Matrix::from_encoded(&lanes.iter().map(Vec::as_slice).collect::<Vec<_>>());
            for (index, lane) in lanes.iter().enumerate() {
                let (block, at) = (index / LANES, index % LANES);
                let found = vectorized!(simd => count_above(simd, &matrix.blocks[block..], &starts, &thresholds)[at / 16].as_array()[at % 16]);
                let naive = rows.iter().filter(|&&row| lane[row as usize] > thresholds[at]).count();
                assert_eq!(found as usize, naive, "{level}");
            }
        });
    }
}
