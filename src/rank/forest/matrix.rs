//! Coded rows, laid out so that one vector holds 32 features of a row.

use fearless_simd::prelude::*;
use fearless_simd::u8x16;

use crate::kernels::parallel;
use crate::kernels::simd::vectorized;

pub const LANES: usize = 32;
/// Codes stay below 128, since AVX2 compares only signed bytes.
pub type Block = [u8; LANES];
pub const TOP_CODE: u8 = 127;

#[derive(Default)]
pub struct Matrix {
    pub blocks: Vec<Block>,
    /// Blocks in a row.
    pub width: usize,
    /// Lanes in use.
    pub n_lanes: usize,
}

impl Matrix {
    /// Takes each lane's codes for all rows.
    pub fn from_lanes(lanes: Vec<&[u8]>) -> Self {
        const PIECE: usize = 256;
        let (n_lanes, n_rows) = (lanes.len(), lanes[0].len());
        let blank = vec![0; n_rows];
        let mut lanes: Vec<&[u8]> = lanes;
        lanes.resize(n_lanes.next_multiple_of(LANES), &blank);
        let width = lanes.len() / LANES;
        let mut blocks = bytemuck::zeroed_vec::<Block>(n_rows * width);
        parallel::map(n_rows * n_lanes / 16, blocks.chunks_mut(PIECE * width).enumerate(), |(piece, blocks)| {
            vectorized!(simd => transpose(simd, &lanes, n_lanes, piece * PIECE, blocks.as_flattened_mut()));
        });
        Self { blocks, width, n_lanes }
    }

    #[inline(always)]
    pub fn n_rows(&self) -> usize {
        self.blocks.len() / self.width
    }

    #[inline(always)]
    pub fn row(&self, row: u32) -> &[Block] {
        &self.blocks[row as usize * self.width..][..self.width]
    }

    /// Becomes a copy of some rows of `other`.
    #[inline(always)]
    pub fn copy_rows(&mut self, other: &Matrix, rows: &[u32]) {
        (self.width, self.n_lanes) = (other.width, other.n_lanes);
        self.blocks.clear();
        self.blocks.reserve(rows.len() * other.width);
        if other.width == 1 {
            self.blocks.extend(rows.iter().map(|&row| other.blocks[row as usize]));
        } else {
            rows.iter().for_each(|&row| self.blocks.extend_from_slice(other.row(row)));
        }
    }

    // Inside a round it runs out of registers.
    #[inline(never)]
    pub fn set_lane(&mut self, lane: usize, codes: impl Iterator<Item = u8>) {
        let rows = self.blocks.chunks_exact_mut(self.width).zip(codes);
        let (block, lane) = (lane / LANES, lane % LANES);
        rows.for_each(|(row, code)| row[block][lane] = code);
    }
}

/// Writes the rows from `first` on, in squares of 16 rows by 16 lanes.
#[inline(always)]
fn transpose<S: Simd>(simd: S, lanes: &[&[u8]], n_lanes: usize, first: usize, out: &mut [u8]) {
    let stride = lanes.len();
    for (group, sixteen) in lanes.chunks_exact(16).take(n_lanes.div_ceil(16)).enumerate() {
        for (step, rows) in out.chunks_mut(16 * stride).enumerate() {
            let start = first + 16 * step;
            if rows.len() < 16 * stride {
                for (row, codes) in rows.chunks_exact_mut(stride).enumerate() {
                    codes[group * 16..].iter_mut().zip(sixteen).for_each(|(code, lane)| *code = lane[start + row]);
                }
                continue;
            }
            let mut square = [u8x16::splat(simd, 0); 16];
            for (vector, lane) in square.iter_mut().zip(sixteen) {
                *vector = u8x16::from_slice(simd, &lane[start..start + 16]);
            }
            for _ in 0..4 {
                let before = square;
                for pair in 0..8 {
                    (square[2 * pair], square[2 * pair + 1]) = before[pair].interleave(before[pair + 8]);
                }
            }
            for (row, vector) in square.iter().enumerate() {
                vector.store_slice(&mut rows[row * stride + group * 16..][..16]);
            }
        }
    }
}
