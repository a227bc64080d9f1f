//! Finds how many edges lie below each value.

use std::hint::select_unpredictable;

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, i64x8, u8x64};

use crate::kernels::simd::vectorized;
use crate::table::column::BLOCK;

/// Values that are compared with an edge side by side.
pub const STEP: usize = 16;
/// With fewer values or edges, comparing with every edge is faster than a search.
const FEWEST_SEARCHED: usize = 512;
const FEWEST_EDGES_SEARCHED: usize = 12;
/// The edges' range is cut into this many equal cells, so that most values lie in one without an edge.
const CELLS: usize = 4096;
/// Marks a cell that has an edge. No bin has this bit.
const HAS_EDGE: u8 = 128;

/// There are at most `TOP_CODE` edges, in any order. NaN gets the bin `missing`.
pub fn append_bins(edges: &[f64], missing: u8, values: &[f64], encoded: &mut Vec<u8>) {
    if values.len() < FEWEST_SEARCHED || edges.len() < FEWEST_EDGES_SEARCHED {
        count(edges, missing, values, encoded);
    } else {
        search(edges, missing, values, encoded);
    }
}

/// Looks up each value's cell. Where that has edges, a binary search without branches goes on from the first.
fn search(edges: &[f64], missing: u8, values: &[f64], encoded: &mut Vec<u8>) {
    let mut sorted = [f64::INFINITY; 256];
    sorted.iter_mut().zip(edges).for_each(|(slot, edge)| *slot = edge.min(f64::INFINITY));
    sorted[..edges.len()].sort_unstable_by(f64::total_cmp);
    let edges = &sorted[..edges.len()];
    let (low, scale) = (edges[0], CELLS as f64 / (edges[edges.len() - 1] - edges[0]));
    // Any order-keeping map would do. With an infinite range, or none, it is a poor one. NaN shares the first edge's cell.
    let cell = move |value: f64| {
        let place = (value - low) * scale;
        let place = if place > 0.0 { place } else { 0.0 };
        let place = if place < (CELLS - 1) as f64 { place } else { (CELLS - 1) as f64 };
        // Adding 2^52 leaves a float's whole part in its lowest bits.
        (place + 4_503_599_627_370_496.0).to_bits() as usize
    };
    let (mut starts, mut filled, mut n_below, mut fullest) = ([edges.len() as u8; CELLS], 0, 0, 1);
    for together in edges.chunk_by(|&a, &b| cell(a) == cell(b)) {
        let end = cell(together[0]) % CELLS + 1;
        starts[filled..end].fill(n_below);
        starts[end - 1] |= HAS_EDGE;
        (filled, n_below, fullest) = (end, n_below + together.len() as u8, fullest.max(together.len()));
    }

    let (mut cells, mut bins) = ([0u16; BLOCK], [0u8; BLOCK]);
    for values in values.chunks(BLOCK) {
        vectorized!(simd => {
            cells.iter_mut().zip(values).for_each(|(slot, &value)| *slot = cell(value) as u16);
            look_up(&starts, &cells[..values.len()], &mut bins);
            for (bins, values) in bins.as_chunks_mut::<64>().0.iter_mut().zip(values.chunks(64)) {
                let mut open = u8x64::from_slice(simd, bins).simd_ge(HAS_EDGE).to_bitmask() & u64::MAX >> (64 - values.len());
                while open != 0 {
                    let at = open.trailing_zeros() as usize % 64;
                    let (mut below, mut step) = (usize::from(bins[at] & !HAS_EDGE), 1 << fullest.ilog2());
                    while step > 0 {
                        below = select_unpredictable(sorted[(below + step - 1) % 256] < values[at], below + step, below);
                        step /= 2;
                    }
                    bins[at] = if values[at].is_nan() { missing } else { below as u8 };
                    open &= open - 1;
                }
            }
        });
        encoded.extend_from_slice(&bins[..values.len()]);
    }
}

// Vectorised, it would insert bytes one by one.
#[inline(never)]
fn look_up(table: &[u8; CELLS], cells: &[u16], bins: &mut [u8]) {
    bins.iter_mut().zip(cells).for_each(|(bin, &cell)| *bin = table[usize::from(cell) % CELLS]);
}

/// Compares each value with every edge.
fn count(edges: &[f64], missing: u8, values: &[f64], encoded: &mut Vec<u8>) {
    let (whole, rest) = values.as_chunks::<STEP>();
    let mut last = [0.0; STEP];
    last[..rest.len()].copy_from_slice(rest);
    let start = encoded.len();
    encoded.resize(start + values.len().next_multiple_of(STEP), 0);
    vectorized!(simd => for (index, codes) in encoded[start..].as_chunks_mut::<STEP>().0.iter_mut().enumerate() {
        let chunk = whole.get(index).unwrap_or(&last);
        let (mut values, mut counts) = ([f64x8::splat(simd, 0.0); STEP / 8], [i64x8::splat(simd, 0); STEP / 8]);
        for part in 0..STEP / 8 {
            values[part] = f64x8::from_slice(simd, &chunk[8 * part..][..8]);
            counts[part] = values[part].is_nan().to_vector() & i64::from(missing);
        }
        for &edge in edges {
            for part in 0..STEP / 8 {
                counts[part] -= values[part].simd_gt(edge).to_vector();
            }
        }
        for (codes, counts) in codes.chunks_exact_mut(8).zip(counts) {
            codes.iter_mut().zip(counts.to_array()).for_each(|(code, count)| *code = count as u8);
        }
    });
    encoded.truncate(start + values.len());
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::random::{Random, fraction};
    use crate::kernels::simd::at_every_level;

    #[test]
    fn both_ways_count_as_a_naive_loop_does_for_any_edges() {
        let mut random = Random::new(5);
        let odd = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, f64::MAX, f64::MIN, 0.0, -0.0, 5e-324];
        let shapes: [fn(f64) -> f64; 5] =
            [|x| x, |x| libm::exp(60.0 * x), |x| (9.0 * x).floor() * 5e-324, |_| 1.0, |x| (x - 0.5) * f64::MAX * 2.0];
        for shape in shapes {
            let mut values: Vec<f64> = (0..1301).map(|_| shape(fraction(random.bits()))).collect();
            values.extend(odd);
            let with_odd = odd.map(|edge| [&values[..40], &[edge]].concat());
            for edges in [&values[..1], &values[..127], &odd].into_iter().chain(with_odd.iter().map(Vec::as_slice)) {
                let below = |value: &f64| edges.iter().filter(|&edge| edge < value).count() as u8;
                let naive: Vec<u8> = values.iter().map(|value| if value.is_nan() { 9 } else { below(value) }).collect();
                at_every_level(|level| {
                    for way in [count, search] {
                        let mut found = Vec::new();
                        way(edges, 9, &values, &mut found);
                        assert_eq!(found, naive, "{level}");
                    }
                });
            }
        }
    }
}
