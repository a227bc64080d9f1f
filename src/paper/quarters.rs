//! Which quarter of its column's finite range each value is in.

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, i64x8};

use crate::kernels::simd::vectorized;
use crate::table::column::{BLOCK, Column};

pub const MISSING_QUARTER: u8 = 4;
/// Values that are handled side by side.
const STEP: usize = 32;

pub fn quarters(column: Column) -> Vec<u8> {
    let mut buffer = Vec::new();
    let none = [f64::INFINITY, f64::NEG_INFINITY];
    let [low, high] = column.blocks().fold(none, |ends, block| widened(ends, block.read(&mut buffer)));
    let [min, max] = if low <= high { [low, high] } else { [0.0; 2] };
    let range = if max > min { (max - min).min(f64::MAX) } else { 1.0 };
    let limits = [0.25, 0.5, 0.75].map(|share| least_reaching(share, range));
    let mut codes = vec![0; column.len.next_multiple_of(STEP)];
    for (block, codes) in column.blocks().zip(codes.chunks_mut(BLOCK)) {
        let (whole, last) = in_steps(block.read(&mut buffer));
        vectorized!(simd => for (index, codes) in codes.as_chunks_mut::<STEP>().0.iter_mut().enumerate() {
            let mut counts = [i64x8::splat(simd, 0); STEP / 8];
            for (count, values) in counts.iter_mut().zip(whole.get(index).unwrap_or(&last).as_chunks::<8>().0) {
                let values = f64x8::from_slice(simd, values);
                *count = values.is_nan().to_vector() & i64::from(MISSING_QUARTER);
                for limit in limits {
                    *count -= (values - min).simd_ge(limit).to_vector();
                }
            }
            let (low, high) = counts[0].narrow(counts[1]).relaxed_narrow(counts[2].narrow(counts[3])).split();
            low.relaxed_narrow(high).cast_unsigned().store_slice(codes);
        });
    }
    codes.truncate(column.len);
    codes
}

/// The least distance for which `distance / range >= share`, so that comparing with it rounds as dividing would.
fn least_reaching(share: f64, range: f64) -> f64 {
    let mut distance = share * range;
    while distance / range >= share {
        distance = distance.next_down();
    }
    while distance / range < share {
        distance = distance.next_up();
    }
    distance
}

/// The whole steps, and the rest filled up with NaN.
fn in_steps(values: &[f64]) -> (&[[f64; STEP]], [f64; STEP]) {
    let ((whole, rest), mut last) = (values.as_chunks(), [f64::NAN; STEP]);
    last[..rest.len()].copy_from_slice(rest);
    (whole, last)
}

/// The least and the greatest of `ends` and the finite `values`.
fn widened(ends: [f64; 2], values: &[f64]) -> [f64; 2] {
    let (whole, last) = in_steps(values);
    vectorized!(simd => {
        let (mut low, mut high) = ([f64x8::splat(simd, ends[0]); 2], [f64x8::splat(simd, ends[1]); 2]);
        for index in 0..=whole.len() {
            for (part, values) in whole.get(index).unwrap_or(&last).as_chunks::<8>().0.iter().enumerate() {
                let values = f64x8::from_slice(simd, values);
                // Infinities become NaN, which fails both comparisons.
                let values = values + values * 0.0;
                low[part % 2] = values.simd_lt(low[part % 2]).select(values, low[part % 2]);
                high[part % 2] = values.simd_gt(high[part % 2]).select(values, high[part % 2]);
            }
        }
        [low[0].min(low[1]).reduce_min(), high[0].max(high[1]).reduce_max()]
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::simd::at_every_level;
    use crate::table::column::Source;

    #[test]
    fn every_level_rounds_as_the_papers_division_does() {
        for (min, unit) in [(0.0, 0.1), (-0.7, 1.0 / 3.0), (0.0, 5e-324), (-1e308, 1e305), (3.3, 1e-15)] {
            let exact = (0..=1200).map(|step| min + f64::from(step) * unit);
            let max = min + 1200.0 * unit;
            let mut values: Vec<f64> = exact.flat_map(|x| [x.next_down().max(min), x, x.next_up().min(max)]).collect();
            values.extend([f64::NAN, f64::INFINITY, f64::NEG_INFINITY]);
            let naive = |value: &f64| match (value - min) / (max - min) {
                scaled if scaled.is_nan() => MISSING_QUARTER,
                scaled => (scaled * 4.0).clamp(0.0, 3.0) as u8,
            };
            let source = Source::of_numbers(&values);
            at_every_level(|level| {
                let found = quarters(Column { source: &source, first: 0, len: values.len() });
                assert_eq!(found, values.iter().map(naive).collect::<Vec<_>>(), "{level}");
            });
        }
    }
}
