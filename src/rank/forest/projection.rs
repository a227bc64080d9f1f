//! A linear score that a tree may split on. With few labels it sees what many weak features say together.

use fearless_simd::prelude::*;
use fearless_simd::{i16x32, i32x16, u8x32, u16x32};
use serde::{Deserialize, Serialize};

use super::matrix::{Block, LANES, Matrix, TOP_CODE};

/// The lane that holds the score.
pub const PROJECTION_LANE: usize = 0;
/// A lane's gap counts half when the fourth power of its z is this.
const DOUBT: f32 = 4.0;
/// Weights are as fine as 16 bits allow, while their sum times `TOP_CODE` still fits in 32.
const TOP_WEIGHT: f32 = 30_000.0;
const TOP_SUM_OF_WEIGHTS: f32 = 8e6;
/// The codes span five mean distances to either side of the middle one.
const CODES_PER_DISTANCE: f32 = 13.0;
const MIDDLE_CODE: f32 = 64.0;

/// Each lane's sum over `rows`, which are `width` blocks each.
#[inline(always)]
fn lane_sums<S: Simd>(simd: S, rows: &[Block], width: usize, sums: &mut Vec<u32>) {
    sums.clear();
    sums.resize(width * LANES, 0);
    for rows in rows.chunks(width * 64) {
        for (block, sums) in sums.chunks_exact_mut(LANES).enumerate() {
            let mut short = u16x32::splat(simd, 0);
            for row in rows.chunks_exact(width) {
                let (low, high) = u8x32::from_slice(simd, &row[block]).widen();
                short += low.combine(high);
            }
            sums.iter_mut().zip(short.as_array()).for_each(|(sum, &part)| *sum += u32::from(part));
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Projection {
    weights: Vec<i16>,
    mean: i32,
    scale: f32,
}

#[derive(Default)]
pub struct Scratch {
    sums: [Vec<u32>; 2],
    weights: Vec<f32>,
    /// After `fill`, each row's code is in its lowest byte.
    pub scores: Vec<i32>,
}

impl Projection {
    /// Weighs each lane by how far the last `n_labeled` rows lie from the others, and fills in their scores.
    #[inline(always)]
    pub fn learn<S: Simd>(
        simd: S,
        matrix: &mut Matrix,
        n_labeled: usize,
        precisions: &[f32],
        scratch: &mut Scratch,
    ) -> Self {
        let counts = [matrix.n_rows() - n_labeled, n_labeled];
        let (unlabeled, labeled) = matrix.blocks.split_at(counts[0] * matrix.width);
        lane_sums(simd, unlabeled, matrix.width, &mut scratch.sums[0]);
        lane_sums(simd, labeled, matrix.width, &mut scratch.sums[1]);
        let shares = [1.0 / counts[0].max(1) as f32, 1.0 / counts[1].max(1) as f32];
        let doubt = DOUBT * (shares[0] + shares[1]) * (shares[0] + shares[1]);
        scratch.weights.resize(precisions.len(), 0.0);
        let lanes = scratch.sums[0].iter().zip(&scratch.sums[1]).zip(precisions);
        for (weight, ((&unlabeled, &labeled), precision)) in scratch.weights.iter_mut().zip(lanes) {
            let gap = labeled as i32 as f32 * shares[1] - unlabeled as i32 as f32 * shares[0];
            // A gap that chance could have made counts for little.
            let evidence = (gap * gap * precision) * (gap * gap * precision);
            *weight = gap * precision * evidence / (evidence + doubt);
        }
        let largest =
            f32::from_bits(scratch.weights.iter().fold(0, |largest, weight| largest.max(weight.abs().to_bits())));
        let unit = (TOP_SUM_OF_WEIGHTS / precisions.len() as f32).min(TOP_WEIGHT) / largest.max(1e-30);
        let weights = scratch.weights.iter().map(|weight| (weight * unit) as i16).collect();

        let mut projection = Self { weights, mean: 0, scale: 0.0 };
        projection.score(simd, matrix, &mut scratch.scores);
        let n_rows = scratch.scores.len().max(1) as i64;
        let mean = scratch.scores.iter().map(|&score| i64::from(score)).sum::<i64>() / n_rows;
        let distance: i64 = scratch.scores.iter().map(|&score| (i64::from(score) - mean).abs()).sum();
        (projection.mean, projection.scale) =
            (mean as i32, CODES_PER_DISTANCE * n_rows as f32 / distance.max(1) as f32);
        projection.write(matrix, &mut scratch.scores);
        projection
    }

    /// Whether there is a weight for each lane, and a row's sum fits in 32 bits.
    pub fn is_valid(&self, n_lanes: usize) -> bool {
        let reach: i64 = self.weights.iter().map(|&weight| i64::from(weight).abs() * i64::from(TOP_CODE)).sum();
        self.weights.len() == n_lanes.next_multiple_of(LANES) && reach <= i32::MAX.into() && self.scale.is_finite()
    }

    /// Each lane's share of the score's variance, were the lanes independent.
    pub fn shares(&self, precisions: &[f32]) -> impl Iterator<Item = f64> {
        let variances = self.weights.iter().zip(precisions).map(|(&weight, &precision)| {
            if precision > 0.0 { f64::from(weight) * f64::from(weight) / f64::from(precision) } else { 0.0 }
        });
        let total = variances.clone().sum::<f64>().max(f64::MIN_POSITIVE);
        variances.map(move |variance| variance / total)
    }

    #[inline(always)]
    pub fn fill<S: Simd>(&self, simd: S, matrix: &mut Matrix, scratch: &mut Scratch) {
        self.score(simd, matrix, &mut scratch.scores);
        self.write(matrix, &mut scratch.scores);
    }

    #[inline(always)]
    fn score<S: Simd>(&self, simd: S, matrix: &Matrix, scores: &mut Vec<i32>) {
        scores.resize(matrix.n_rows(), 0);
        for (score, row) in scores.iter_mut().zip(matrix.blocks.chunks_exact(matrix.width)) {
            let mut sum = i32x16::splat(simd, 0);
            for (block, weights) in row.iter().zip(self.weights.as_chunks::<LANES>().0) {
                let (low, high) = u8x32::from_slice(simd, block).widen();
                sum += simd
                    .pairwise_dot_product_i16x32(low.combine(high).cast_signed(), i16x32::from_slice(simd, weights));
            }
            *score = sum.reduce_sum();
        }
    }

    #[inline(always)]
    fn write(&self, matrix: &mut Matrix, scores: &mut [i32]) {
        for score in scores.iter_mut() {
            // Adding 2^23 leaves a float's whole part in its lowest bits, which vectorises where a cast would not.
            let code = (score.wrapping_sub(self.mean) as f32 * self.scale + MIDDLE_CODE).clamp(0.0, TOP_CODE.into());
            *score = (code + 8_388_608.0).to_bits() as i32;
        }
        matrix.set_lane(PROJECTION_LANE, scores.iter().map(|&code| code as u8));
    }
}
