//! A seeded order of the rows that depends on their content, and not on where they stand.

use std::array::from_fn;
use std::sync::Arc;

use fearless_simd::prelude::*;
use fearless_simd::u64x4;

use crate::kernels::parallel::{self, PIECE};
use crate::kernels::random::mix;
use crate::kernels::simd::vectorized;
use crate::kernels::sorting::sorted_by_hash;
use crate::table::Group;
use crate::table::column::{BLOCK, Column};
use crate::table::values::{Values, number_key};

/// A row and its place in the order.
#[derive(Clone, Copy, bytemuck::Zeroable)]
pub struct Entry {
    pub key: u64,
    pub row: u32,
    pub labeled: bool,
}

/// One hash of each row's values.
pub fn row_keys(columns: &[Column], n_rows: usize, seed: u64) -> Vec<u64> {
    let mut keys = vec![0u64; n_rows];
    let piece = if n_rows > 64 * BLOCK { 8 * BLOCK } else { BLOCK };
    parallel::map(n_rows * columns.len(), keys.chunks_mut(piece).enumerate(), |(index, keys)| {
        let mut buffer = Vec::new();
        for (position, column) in columns.iter().enumerate() {
            let blocks = column.slice(index * piece, piece).blocks();
            for (block, keys) in blocks.zip(keys.chunks_mut(BLOCK)) {
                add_column(block, mix(seed, position as u64), keys, &mut buffer);
            }
        }
        vectorized!(_ => for key in keys.iter_mut() {
            *key = mix(*key, seed);
        });
    });
    keys
}

/// The `row_keys` of some columns of a group, which all its labels share.
pub fn shared_keys(group: &Group, columns: &[Column], seed: u64) -> Arc<Vec<u64>> {
    group.memo.once(columns, seed, || row_keys(columns, group.n_rows(), seed))
}

fn add_column(column: Column, salt: u64, keys: &mut [u64], buffer: &mut Vec<f64>) {
    if let (Values::Flags(bits), None) = (column.values(), &column.source.valid) {
        // The same sums as below, without expanding each bit to a number first.
        let [unset, set] = [0f64, 1.0].map(|value| mix(value.to_bits(), salt));
        let fours: [[u64; 4]; 16] = from_fn(|bits| from_fn(|bit| if bits >> bit & 1 == 1 { set } else { unset }));
        let (whole, rest) = keys.as_chunks_mut::<64>();
        for (row, key) in (column.first + 64 * whole.len()..).zip(rest) {
            *key = key.wrapping_add([unset, set][usize::from(bits.get(row))]);
        }
        return vectorized!(simd => for (index, keys) in whole.iter_mut().enumerate() {
            let word = bits.word(column.first + index * 64);
            for (nth, keys) in keys.as_chunks_mut::<4>().0.iter_mut().enumerate() {
                let added = u64x4::from_slice(simd, &fours[(word >> (4 * nth)) as usize % 16]);
                (u64x4::from_slice(simd, keys) + added).store_slice(keys);
            }
        });
    }
    if let Values::Numbers(_) = column.values() {
        let values = column.read(buffer);
        return vectorized!(_ => for (key, &value) in keys.iter_mut().zip(values) {
            *key = key.wrapping_add(mix(number_key(value), salt));
        });
    }
    let values = column.keys(buffer);
    vectorized!(_ => for (key, &value) in keys.iter_mut().zip(values) {
        *key = key.wrapping_add(mix(value, salt));
    });
}

/// The rows by key. Identical rows are adjacent, with the labelled ones last.
pub fn sorted_entries(keys: &[u64], labeled: &[bool]) -> Vec<Entry> {
    let entry = |row: usize| Entry { key: keys[row], row: row as u32, labeled: labeled[row] };
    let mut entries = sorted_by_hash(keys.len(), entry, |entry| entry.key);
    for cell in entries.chunk_by_mut(|a, b| a.key == b.key).filter(|cell| cell.len() > 1) {
        cell.sort_unstable_by_key(|entry| (entry.labeled, entry.row));
    }
    entries
}

/// The key of the `occurrence`th of the identical rows that share `key`.
pub fn occurrence_key(key: u64, occurrence: usize) -> u64 {
    if occurrence == 0 { key } else { mix(key, occurrence as u64) }
}

/// The rows in the order of their keys.
pub fn by_key(keys: &[u64]) -> Vec<u32> {
    // Half a key beside the row sorts twice as fast as an `Entry`, and leaves few ties.
    let mut sorted = sorted_by_hash(keys.len(), |row| keys[row] >> 32 << 32 | row as u64, |&packed| packed);
    let mut rest = sorted.as_mut_slice();
    let pieces = std::iter::from_fn(|| {
        let last = *rest.get(PIECE).or(rest.last())?;
        rest.split_off_mut(..rest.partition_point(|packed| packed >> 32 <= last >> 32))
    });
    let rows = parallel::map(keys.len(), pieces, |piece| {
        for tie in piece.chunk_by_mut(|a, b| a >> 32 == b >> 32).filter(|tie| tie.len() > 1) {
            tie.sort_by_key(|&packed| keys[packed as u32 as usize]);
        }
        piece.iter().map(|&packed| packed as u32).collect::<Vec<_>>()
    });
    rows.concat()
}
