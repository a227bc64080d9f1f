//! Sets of rows as bits, and the kernel that counts their intersections.

pub mod matrix;

use std::borrow::Cow;

use fearless_simd::prelude::*;
use fearless_simd::u8x64;
pub use matrix::{BitMatrix, Word};

use crate::kernels::simd::vectorized;

/// A bitmap in Arrow's layout, which may start inside a byte.
#[derive(Clone)]
pub struct Bits<'a> {
    bytes: Cow<'a, [u8]>,
    offset: usize,
}

impl<'a> Bits<'a> {
    pub fn new(bytes: &'a [u8], offset: usize) -> Self {
        Self { bytes: Cow::Borrowed(bytes), offset }
    }

    pub fn from_fn(len: usize, bit: impl Fn(usize) -> bool) -> Self {
        let byte = |first: usize| (first..len.min(first + 8)).map(|row| u8::from(bit(row)) << (row % 8)).sum();
        Self { bytes: (0..len).step_by(8).map(byte).collect(), offset: 0 }
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> bool {
        let at = self.offset + row;
        self.bytes[at / 8] >> (at % 8) & 1 == 1
    }

    /// The 64 bits from `row` on. Those past the end of the column are arbitrary.
    #[inline(always)]
    pub fn word(&self, row: usize) -> u64 {
        let at = self.offset + row;
        let rest = &self.bytes[at / 8..];
        let wide = rest.first_chunk().copied().unwrap_or_else(|| {
            let mut padded = [0; 16];
            padded[..rest.len()].copy_from_slice(rest);
            padded
        });
        (u128::from_le_bytes(wide) >> (at % 8)) as u64
    }

    /// Sets `out[i]` to `value` wherever the bit at `first + i` equals `bit`.
    #[inline(always)]
    pub fn fill_where<T: Copy>(&self, bit: bool, first: usize, out: &mut [T], value: T) {
        for (index, chunk) in out.chunks_mut(64).enumerate() {
            let word = self.word(first + index * 64) ^ if bit { 0 } else { u64::MAX };
            for (lane, slot) in chunk.iter_mut().enumerate() {
                *slot = if word >> lane & 1 == 1 { value } else { *slot };
            }
        }
    }

    /// One byte, 0 or 1, for each of `len` rows.
    pub fn unpack(&self, first: usize, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len.next_multiple_of(64)];
        vectorized!(simd => for (index, chunk) in bytes.chunks_exact_mut(64).enumerate() {
            let set = fearless_simd::mask8x64::from_bitmask(simd, self.word(first + index * 64));
            set.select(u8x64::splat(simd, 1), u8x64::splat(simd, 0)).store_slice(chunk);
        });
        bytes.truncate(len);
        bytes
    }
}

/// Appends the bitmap of the rows whose code is `wanted`.
pub fn pack_equal(codes: &[u8], wanted: u8, words: &mut Vec<u64>) {
    let (whole, rest) = codes.as_chunks::<64>();
    let mut last = [!wanted; 64];
    last[..rest.len()].copy_from_slice(rest);
    let first = words.len();
    words.resize(first + codes.len().div_ceil(64), 0);
    vectorized!(simd => for (index, word) in words[first..].iter_mut().enumerate() {
        *word = u8x64::from_slice(simd, whole.get(index).unwrap_or(&last)).simd_eq(wanted).to_bitmask();
    });
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::random::Random;
    use crate::kernels::simd::at_every_level;

    #[test]
    fn packing_and_unpacking_agree_with_single_bits_at_any_offset() {
        let mut random = Random::new(0);
        let bytes: Vec<u8> = (0..40).map(|_| random.bits() as u8).collect();
        at_every_level(|level| {
            for (offset, first, len) in [(0, 0, 320), (3, 0, 317), (5, 70, 129), (7, 312, 1), (1, 9, 0)] {
                let bits = Bits::new(&bytes, offset);
                let naive: Vec<u8> = (first..first + len).map(|row| u8::from(bits.get(row))).collect();
                assert_eq!(bits.unpack(first, len), naive, "{level}");
                let mut words = Vec::new();
                pack_equal(&naive, 1, &mut words);
                for row in 0..words.len() * 64 {
                    assert_eq!((words[row / 64] >> (row % 64) & 1) as u8, *naive.get(row).unwrap_or(&0), "{level}");
                }
            }
        });
    }
}
