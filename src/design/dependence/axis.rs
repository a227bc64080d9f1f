//! What one column adds to the distance between two rows.
//!
//! It is roughly the logarithm of the difference, as in record linkage (Fellegi and Sunter 1969). So a few columns that
//! differ between twins, such as a date, don't hide the many that agree.

use crate::kernels::simd::vectorized;
use crate::stats::median;
use crate::table::column::Column;
use crate::table::values::{MISSING, Values};

/// Rows whose distances are summed side by side.
pub const STEP: usize = 64;
/// Pairs of unrelated rows that show how a column varies.
const PAIRS: usize = 128;
/// What a column without ties is taken to tell.
const FULL_BITS: f32 = 6.0;
/// The median difference of such a column, in places. The cost of a difference levels off at about as much.
const UNIT: f32 = 1024.0;
/// The cost of any difference in a column without ties, where equal values are no accident, or in one without an order.
const MISMATCH: u16 = 1000;
/// In a narrow table a mismatch without an order costs more, so that the next neighbours share the probe's categories.
const NARROW_MISMATCH: u16 = 2500;

/// One column in 16 bits.
pub struct Axis {
    /// Each value's place, if the column is ordered. They wrap around, so an outlier lands somewhere harmless.
    places: Vec<[i16; STEP]>,
    /// They tell equal values from those that only share a place. There are none if a mismatch costs nothing.
    hashes: Vec<[i16; STEP]>,
    unit: u16,
    mismatch: u16,
    /// Minus the binary logarithm of the chance that two rows agree.
    pub bits: f32,
    /// The same for the values that it has. Gaps don't make a measurement coarse.
    pub fineness: f32,
}

impl Axis {
    /// `rows` must be in a random order.
    pub fn new(column: Column, rows: &[u32], is_narrow: bool) -> Self {
        let mut buffer = Vec::new();
        let keys = column.gather_keys(rows, &mut buffer);
        let bits_but = |skipped: Option<u64>| {
            let ties = keys.windows(2).take(PAIRS).filter(|pair| pair[0] == pair[1] && Some(pair[0]) != skipped);
            match ties.count() {
                0 => FULL_BITS,
                n_ties => libm::log2f((rows.len() - 1).min(PAIRS) as f32 / n_ties as f32).min(FULL_BITS),
            }
        };
        let (bits, fineness) = (bits_but(None), bits_but(Some(MISSING)));
        // A number's key is its bits.
        let values: &[f64] =
            if matches!(column.values(), Values::Numbers(_)) { bytemuck::cast_slice(keys) } else { &[] };
        let differences = values.windows(2).take(PAIRS).map(|pair| (pair[0] - pair[1]).abs());
        let mut gaps: Vec<f64> = differences.filter(|gap| gap.is_normal()).collect();
        // A number with one step between its values is a flag.
        let unit = if gaps.iter().any(|&gap| gap != gaps[0]) { (UNIT * bits / FULL_BITS) as u16 } else { 0 };
        let mismatch = match unit {
            0 if is_narrow => NARROW_MISMATCH,
            _ if unit == 0 || bits == FULL_BITS => MISMATCH,
            // Only its gaps tie, and a gap that two rows share says little.
            _ if fineness == FULL_BITS => 0,
            // An age or a height stays exactly as it is from visit to visit.
            _ => unit,
        };

        let blank = |is_needed: bool| vec![[0; STEP]; if is_needed { rows.len().div_ceil(STEP) } else { 0 }];
        let (mut places, mut hashes) = (blank(unit > 0), blank(mismatch > 0));
        let scale = f64::from(unit) / median(&mut gaps);
        // A missing value stands in the middle.
        let middle = median(&mut values.iter().copied().filter(|value| value.is_finite()).take(9).collect::<Vec<_>>());
        vectorized!(_ => {
            for (place, &value) in places.as_flattened_mut().iter_mut().zip(values) {
                // Adding 1.5 * 2^52 leaves a float's whole part in its lowest bits.
                let whole = ((value - middle) * scale + 6_755_399_441_055_744.0).to_bits() as i16;
                *place = if value.is_nan() { 0 } else { whole };
            }
            for (hash, &key) in hashes.as_flattened_mut().iter_mut().zip(keys) {
                *hash = (((key >> 32) as u32 ^ (key as u32).rotate_left(7)).wrapping_mul(0x9e37_79b9) >> 16) as i16;
            }
        });
        Self { places, hashes, unit, mismatch, bits, fineness }
    }

    pub fn is_ordered(&self) -> bool {
        self.unit > 0
    }

    /// The cost of two measurements that differ by next to nothing.
    pub fn jitter(&self) -> u16 {
        if self.is_ordered() { self.mismatch } else { 0 }
    }

    /// The mean cost of two unrelated rows among the first `n_rows`.
    pub fn usual_cost(&self, n_rows: usize) -> f32 {
        let of_pair = |row: usize| {
            let pair =
                |codes: &[[i16; STEP]]| codes.as_flattened().get(row - 1..=row).map_or((0, 0), |two| (two[0], two[1]));
            let (places, hashes) = (pair(&self.places), pair(&self.hashes));
            u32::from(self.of_gap(places.0, places.1) + self.of_mismatch(hashes.0, hashes.1))
        };
        (1..n_rows).take(PAIRS).map(of_pair).sum::<u32>() as f32 / (n_rows - 1).clamp(1, PAIRS) as f32
    }

    /// The mean cost of the differences in an ordered column.
    pub fn mean_gap(&self, pairs: &[[u32; 2]]) -> f64 {
        let place = |row: u32| self.places.as_flattened()[row as usize];
        pairs.iter().map(|&[a, b]| f64::from(self.of_gap(place(a), place(b)))).sum::<f64>() / pairs.len() as f64
    }

    /// Adds the cost of each row of the `step`th step against the row `probe`.
    #[inline(always)]
    pub fn add_costs(&self, probe: usize, step: usize, sums: &mut [u16; STEP]) {
        if let Some(places) = self.places.get(step) {
            let own = self.places.as_flattened()[probe];
            (0..STEP).for_each(|lane| sums[lane] = sums[lane].saturating_add(self.of_gap(places[lane], own)));
        }
        if let Some(hashes) = self.hashes.get(step) {
            let own = self.hashes.as_flattened()[probe];
            (0..STEP).for_each(|lane| sums[lane] = sums[lane].saturating_add(self.of_mismatch(hashes[lane], own)));
        }
    }

    /// Steep up to the median difference, shallow up to four times it, and level beyond.
    #[inline(always)]
    fn of_gap(&self, a: i16, b: i16) -> u16 {
        let gap = a.wrapping_sub(b).unsigned_abs();
        gap.min(self.unit) + gap.min(4 * self.unit) / 8
    }

    #[inline(always)]
    fn of_mismatch(&self, a: i16, b: i16) -> u16 {
        // With `if`, the field is read only in a branch, and the loop over lanes may stay scalar.
        u16::from(a != b) * self.mismatch
    }
}
