//! What one lane's codes look like.

use fearless_simd::prelude::*;
use fearless_simd::{u8x64, u32x16};

use crate::kernels::simd::vectorized;

pub struct LaneSummary {
    pub top: u8,
    /// One over the codes' variance, or 0 if they are all the same.
    pub precision: f32,
    /// How many labelled rows lie beyond every unlabelled one, on the side that has more.
    pub given_away: usize,
}

impl LaneSummary {
    pub fn new(codes: &[u8], labeled: &[bool]) -> Self {
        vectorized!(simd => Self::vectorized(simd, codes, bytemuck::cast_slice(labeled)))
    }

    #[inline(always)]
    fn vectorized<S: Simd>(simd: S, codes: &[u8], labeled: &[u8]) -> Self {
        // Padding is labelled and has code 0, so it adds to no sum and to no range.
        let (codes_whole, labeled_whole) = (codes.as_chunks::<64>().0, labeled.as_chunks::<64>().0);
        let (mut last_codes, mut last_labeled, n_rest) = ([0; 64], [1; 64], codes.len() % 64);
        last_codes[..n_rest].copy_from_slice(&codes[codes.len() - n_rest..]);
        last_labeled[..n_rest].copy_from_slice(&labeled[codes.len() - n_rest..]);

        let (zero, full) = (u8x64::splat(simd, 0), u8x64::splat(simd, u8::MAX));
        let (mut top, mut low, mut high) = (zero, full, zero);
        let (mut sum, mut squares) = (0u64, 0u64);
        for first in (0..=codes_whole.len()).step_by(1024) {
            let (mut part_sum, mut part_squares) = (u32x16::splat(simd, 0), u32x16::splat(simd, 0));
            for index in first..(first + 1024).min(codes_whole.len() + 1) {
                let codes = u8x64::from_slice(simd, codes_whole.get(index).unwrap_or(&last_codes));
                let is_unlabeled =
                    u8x64::from_slice(simd, labeled_whole.get(index).unwrap_or(&last_labeled)).simd_eq(0);
                (top, low) = (top.max(codes), low.min(is_unlabeled.select(codes, full)));
                high = high.max(is_unlabeled.select(codes, zero));
                let (a, b) = codes.widen();
                let (sums, both) = ((a + b).widen(), (a * a + b * b).widen());
                part_sum += sums.0 + sums.1;
                part_squares += both.0 + both.1;
            }
            sum += u64::from(part_sum.reduce_sum());
            squares += u64::from(part_squares.reduce_sum());
        }

        let (low, high) = (low.reduce_min(), high.reduce_max());
        let (mut below, mut above) = (0, 0);
        for index in 0..=codes_whole.len() {
            let codes = u8x64::from_slice(simd, codes_whole.get(index).unwrap_or(&last_codes));
            below += codes.simd_lt(low).to_bitmask().count_ones() as usize;
            above += codes.simd_gt(high).to_bitmask().count_ones() as usize;
        }
        let n = codes.len() as u128;
        let scatter = n * u128::from(squares) - u128::from(sum).pow(2);
        let precision = if scatter == 0 { 0.0 } else { (n * n) as u64 as f64 / scatter as f64 };
        Self {
            top: top.reduce_max(),
            precision: precision as f32,
            given_away: below.saturating_sub(64 - n_rest).max(above),
        }
    }
}
