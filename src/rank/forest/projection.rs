//! A linear score that a tree may split on. With few labels it sees what many weak features say together.

use fearless_simd::prelude::*;
use fearless_simd::{f32x8, i16x16, i16x32, i32x8, i32x16, u8x32, u16x32, u32x8};

use super::matrix::{LANES, Matrix, TOP_CODE};
use super::strip::{RUN, Strip};

/// The encoded feature that holds the score.
pub const PROJECTION: usize = 0;
/// A difference of means is shrunk by z⁴ / (z⁴ + this), where z is its two-sample statistic.
const SHRINKAGE: f32 = 4.0;
/// Weights are as fine as 16 bits allow, while their sum times `TOP_CODE` still fits in 32.
const TOP_WEIGHT: f32 = 30_000.0;
const TOP_SUM_OF_WEIGHTS: f32 = 8e6;
/// The codes span five mean distances to either side of the middle one.
const CODES_PER_DISTANCE: f32 = 13.0;
const MIDDLE_CODE: f32 = 64.0;

/// Each encoded feature's sum over `rows`.
#[inline(always)]
fn code_sums<S: Simd>(simd: S, matrix: &Matrix, rows: &[u32], sums: &mut Vec<u32>) {
    sums.clear();
    sums.resize(matrix.width * LANES, 0);
    for rows in rows.chunks(64) {
        for (block, sums) in sums.chunks_exact_mut(LANES).enumerate() {
            let (blocks, mut short) = (&matrix.blocks[block..], u16x32::splat(simd, 0));
            for &row in rows {
                let (low, high) = u8x32::from_slice(simd, &blocks[row as usize]).widen();
                short += low.combine(high);
            }
            sums.iter_mut().zip(short.as_array()).for_each(|(sum, &part)| *sum += u32::from(part));
        }
    }
}

pub struct Projection {
    pub weights: Vec<i16>,
    pub mean: i32,
    pub scale: f32,
}

#[derive(Default)]
pub struct Scratch {
    sums: [Vec<u32>; 2],
    weights: Vec<f32>,
    scores: Vec<i32>,
}

impl Projection {
    /// Weighs each feature by how far the last `n_labeled` of `rows` lie from the others, and fills in their scores.
    #[inline(always)]
    pub fn learn<S: Simd>(
        simd: S,
        matrix: &mut Matrix,
        rows: &[u32],
        n_labeled: usize,
        precisions: &[f32],
        scratch: &mut Scratch,
    ) -> Self {
        let counts = [rows.len() - n_labeled, n_labeled];
        let (unlabeled, labeled) = rows.split_at(counts[0]);
        code_sums(simd, matrix, unlabeled, &mut scratch.sums[0]);
        code_sums(simd, matrix, labeled, &mut scratch.sums[1]);
        let shares = [1.0 / counts[0].max(1) as f32, 1.0 / counts[1].max(1) as f32];
        let shrinkage = SHRINKAGE * (shares[0] + shares[1]) * (shares[0] + shares[1]);
        scratch.weights.resize(precisions.len(), 0.0);
        let encoded = scratch.sums[0].iter().zip(&scratch.sums[1]).zip(precisions);
        for (weight, ((&unlabeled, &labeled), precision)) in scratch.weights.iter_mut().zip(encoded) {
            let gap = labeled as i32 as f32 * shares[1] - unlabeled as i32 as f32 * shares[0];
            // A gap that chance could have made counts for little.
            let evidence = (gap * gap * precision) * (gap * gap * precision);
            *weight = gap * precision * evidence / (evidence + shrinkage);
        }
        let largest =
            f32::from_bits(scratch.weights.iter().fold(0, |largest, weight| largest.max(weight.abs().to_bits())));
        let unit = (TOP_SUM_OF_WEIGHTS / precisions.len() as f32).min(TOP_WEIGHT) / largest.max(1e-30);
        let weights = scratch.weights.iter().map(|weight| (weight * unit) as i16).collect();

        let mut projection = Self { weights, mean: 0, scale: 0.0 };
        projection.score(simd, matrix, rows, &mut scratch.scores);
        let n_rows = scratch.scores.len().max(1) as i64;
        let mean = scratch.scores.iter().map(|&score| i64::from(score)).sum::<i64>() / n_rows;
        let distance: i64 = scratch.scores.iter().map(|&score| (i64::from(score) - mean).abs()).sum();
        (projection.mean, projection.scale) =
            (mean as i32, CODES_PER_DISTANCE * n_rows as f32 / distance.max(1) as f32);
        projection.write(simd, matrix, rows, &mut scratch.scores);
        projection
    }

    /// Each encoded feature's share of the score's variance, were they independent.
    pub fn shares(&self, precisions: &[f32]) -> impl Iterator<Item = f64> {
        let variances = self.weights.iter().zip(precisions).map(|(&weight, &precision)| {
            if precision > 0.0 { f64::from(weight) * f64::from(weight) / f64::from(precision) } else { 0.0 }
        });
        let total = variances.clone().sum::<f64>().max(f64::MIN_POSITIVE);
        variances.map(move |variance| variance / total)
    }

    /// Gives each row of `strip` the code from its side's projection.
    #[inline(always)]
    pub fn fill<S: Simd, const N: usize>(simd: S, by_side: [&Self; N], strip: &mut Strip) {
        const ROWS: usize = RUN / 2;
        let weights = by_side.map(|projection| &projection.weights.as_chunks::<2>().0[..strip.n_pairs()]);
        let n_parts = 2 * strip.sides().len();
        for part in 0..n_parts {
            let parts: &[[u8; ROWS]] = bytemuck::cast_slice(strip.runs());
            // Each word holds four rows, and sum k is for the kth of them.
            let mut sums = [[i32x8::splat(simd, 0); 4]; N];
            for pair in 0..strip.n_pairs() {
                let a: u32x8<S> = u8x32::from_slice(simd, &parts[2 * pair * n_parts + part]).bitcast();
                let b: u32x8<S> = u8x32::from_slice(simd, &parts[(2 * pair + 1) * n_parts + part]).bitcast();
                let (low, high) = ((a & 0xffff) | (b << 16), (a >> 16) | (b & 0xffff_0000));
                let codes = [low, low >> 8, high, high >> 8];
                for (sums, weights) in sums.iter_mut().zip(weights) {
                    let weights: i16x16<S> = u32x8::splat(simd, bytemuck::cast(weights[pair])).bitcast();
                    for (sum, &codes) in sums.iter_mut().zip(&codes) {
                        *sum += weights.pairwise_dot_product((codes & 0x00ff_00ff).bitcast::<i16x16<S>>());
                    }
                }
            }
            let mut words = [u32x8::splat(simd, 0); N];
            for ((word, projection), sums) in words.iter_mut().zip(by_side).zip(&sums) {
                for (row, &sum) in (0..).zip(sums) {
                    *word |= (projection.codes(sum) & 0xff) << (8 * row);
                }
            }
            let (codes, sides) = strip.codes_mut(PROJECTION);
            let is_first = u8x32::from_slice(simd, &sides[part * ROWS..][..ROWS]).simd_eq(0);
            let chosen: u8x32<S> = is_first.select(words[0].bitcast::<u8x32<S>>(), words[N - 1].bitcast());
            chosen.store_slice(&mut codes[part * ROWS..][..ROWS]);
        }
    }

    /// Each score's code, in its lowest byte.
    #[inline(always)]
    fn codes<S: Simd>(&self, scores: i32x8<S>) -> u32x8<S> {
        let codes = (scores - self.mean).to_float::<f32x8<S>>() * self.scale + MIDDLE_CODE;
        // Adding 2^23 leaves a float's whole part in its lowest bits.
        (codes.max(0.0).min(f32::from(TOP_CODE)) + 8_388_608.0).to_bits()
    }

    #[inline(always)]
    fn score<S: Simd>(&self, simd: S, matrix: &Matrix, rows: &[u32], scores: &mut Vec<i32>) {
        scores.resize(rows.len(), 0);
        for (score, &row) in scores.iter_mut().zip(rows) {
            let (row, mut sum) = (&matrix.blocks[row as usize..], i32x16::splat(simd, 0));
            for (block, weights) in row.iter().zip(self.weights.as_chunks::<LANES>().0) {
                let (low, high) = u8x32::from_slice(simd, block).widen();
                sum += simd
                    .pairwise_dot_product_i16x32(low.combine(high).cast_signed(), i16x32::from_slice(simd, weights));
            }
            *score = sum.reduce_sum();
        }
    }

    #[inline(always)]
    fn write<S: Simd>(&self, simd: S, matrix: &mut Matrix, rows: &[u32], scores: &mut Vec<i32>) {
        scores.resize(rows.len().next_multiple_of(8), 0);
        for scores in scores.as_chunks_mut::<8>().0 {
            self.codes(i32x8::from_slice(simd, scores)).cast_signed().store_slice(scores);
        }
        let blocks = matrix.blocks.as_mut_slice();
        rows.iter().zip(&*scores).for_each(|(&row, &code)| blocks[row as usize][PROJECTION] = code as u8);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::random::Random;
    use crate::kernels::simd::{at_every_level, vectorized};

    #[test]
    fn a_strip_gets_the_codes_that_each_side_learned_with() {
        const ROWS: usize = 150;
        let mut random = Random::new(3);
        let encoded: Vec<Vec<u8>> = (0..35).map(|_| (0..ROWS).map(|_| random.below(128) as u8).collect()).collect();
        let encoded: Vec<&[u8]> = encoded.iter().map(Vec::as_slice).collect();
        let folds: Vec<u32> = (0..ROWS).map(|_| random.bits() as u32).collect();
        let precisions: Vec<f32> = (0..64).map(|feature| if (1..35).contains(&feature) { 1e-3 } else { 0.0 }).collect();
        let rows: Vec<u32> = (0..ROWS as u32).map(|row| 2 * row).collect();
        at_every_level(|level| {
            let learned = [20, 70].map(|n_labeled| {
                let (mut matrix, mut scratch) = (Matrix::from_encoded(&encoded), Scratch::default());
                (
                    vectorized!(simd => Projection::learn(simd, &mut matrix, &rows, n_labeled, &precisions, &mut scratch)),
                    matrix,
                )
            });
            let mut strip = Strip::new(encoded.len(), ROWS);
            strip.load(0, &encoded, 0..ROWS);
            strip.set_sides(&folds, 0);
            vectorized!(simd => Projection::fill(simd, [&learned[0].0, &learned[1].0], &mut strip));
            let code = |row: usize| learned[!folds[row] as usize % 2].1.blocks[2 * row][PROJECTION];
            assert_eq!(strip.codes_mut(PROJECTION).0[..ROWS], (0..ROWS).map(code).collect::<Vec<_>>(), "{level}");
        });
    }
}
