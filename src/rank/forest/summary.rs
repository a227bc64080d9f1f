//! What one encoded feature's codes look like.

use fearless_simd::prelude::*;
use fearless_simd::{u8x64, u32x16};

use crate::kernels::simd::vectorized;

pub struct Summary {
    pub top: u8,
    /// One over the codes' variance, or 0 if they are all the same.
    pub precision: f32,
}

impl Summary {
    pub fn new(codes: &[u8]) -> Self {
        vectorized!(simd => Self::vectorized(simd, codes))
    }

    #[inline(always)]
    fn vectorized<S: Simd>(simd: S, codes: &[u8]) -> Self {
        let ((whole, rest), mut last) = (codes.as_chunks::<64>(), [0; 64]);
        last[..rest.len()].copy_from_slice(rest);
        let (mut top, mut sum, mut squares) = (u8x64::splat(simd, 0), 0u64, 0u64);
        // So few squares add up in 32 bits.
        for part in whole.chunks(1024).chain([[last].as_slice()]) {
            let (mut part_sum, mut part_squares) = (u32x16::splat(simd, 0), u32x16::splat(simd, 0));
            for codes in part {
                let codes = u8x64::from_slice(simd, codes);
                top = top.max(codes);
                let (a, b) = codes.widen();
                let (sums, both) = ((a + b).widen(), (a * a + b * b).widen());
                part_sum += sums.0 + sums.1;
                part_squares += both.0 + both.1;
            }
            sum += u64::from(part_sum.reduce_sum());
            squares += u64::from(part_squares.reduce_sum());
        }
        let n = codes.len() as u128;
        let scatter = n * u128::from(squares) - u128::from(sum).pow(2);
        let precision = if scatter == 0 { 0.0 } else { (n * n) as u64 as f64 / scatter as f64 };
        Self { top: top.reduce_max(), precision: precision as f32 }
    }
}
