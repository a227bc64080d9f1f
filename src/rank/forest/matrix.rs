//! Coded rows, laid out so that one vector holds 32 features of a row.

use fearless_simd::prelude::*;
use fearless_simd::u8x16;

use crate::kernels::parallel;
use crate::kernels::simd::vectorized;

pub const LANES: usize = 32;
/// Codes stay below 128, since AVX2 compares only signed bytes.
pub type Block = [u8; LANES];
pub const TOP_CODE: u8 = 127;
/// Encoded features are written this many at a time.
pub const SQUARE: usize = 16;

#[derive(Clone)]
pub struct Matrix {
    pub blocks: Vec<Block>,
    /// Blocks in a row. Lists of rows hold the index of each one's first block.
    pub width: usize,
    /// Encoded features in use.
    pub n_encoded: usize,
}

impl Matrix {
    /// Takes each encoded feature's codes for all rows.
    pub fn from_encoded(encoded: &[&[u8]]) -> Self {
        let (n_encoded, width) = (encoded.len(), encoded.len().div_ceil(LANES));
        let mut matrix = Self { blocks: bytemuck::zeroed_vec(encoded[0].len() * width), width, n_encoded };
        matrix.write(encoded);
        matrix
    }

    /// Sets the first encoded features, and clears the rest of the last `SQUARE` of them.
    pub fn write(&mut self, encoded: &[&[u8]]) {
        const PIECE: usize = 256;
        let (n_rows, stride) = (self.blocks.len() / self.width, self.width * LANES);
        let blank = vec![0; n_rows];
        let encoded =
            [encoded, &vec![blank.as_slice(); encoded.len().next_multiple_of(SQUARE) - encoded.len()]].concat();
        let pieces = self.blocks.chunks_mut(PIECE * self.width).enumerate();
        parallel::map(n_rows * encoded.len() / 64, pieces, |(piece, blocks)| {
            vectorized!(simd => transpose(simd, &encoded, stride, piece * PIECE, blocks.as_flattened_mut()));
        });
    }
}

/// Writes the rows from `first` on, in squares of as many rows as encoded features.
#[inline(always)]
fn transpose<S: Simd>(simd: S, encoded: &[&[u8]], stride: usize, first: usize, out: &mut [u8]) {
    for (group, some) in encoded.chunks_exact(SQUARE).enumerate() {
        for (step, rows) in out.chunks_mut(SQUARE * stride).enumerate() {
            let start = first + SQUARE * step;
            if rows.len() < SQUARE * stride {
                for (row, codes) in rows.chunks_exact_mut(stride).enumerate() {
                    codes[group * SQUARE..]
                        .iter_mut()
                        .zip(some)
                        .for_each(|(code, feature)| *code = feature[start + row]);
                }
                continue;
            }
            let mut square = [u8x16::splat(simd, 0); SQUARE];
            for (vector, feature) in square.iter_mut().zip(some) {
                *vector = u8x16::from_slice(simd, &feature[start..start + SQUARE]);
            }
            for _ in 0..SQUARE.ilog2() {
                let before = square;
                for pair in 0..SQUARE / 2 {
                    (square[2 * pair], square[2 * pair + 1]) = before[pair].interleave(before[pair + SQUARE / 2]);
                }
            }
            for (row, vector) in square.iter().enumerate() {
                vector.store_slice(&mut rows[row * stride + group * SQUARE..][..SQUARE]);
            }
        }
    }
}
