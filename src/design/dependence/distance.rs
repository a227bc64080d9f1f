//! A distance between rows that needs no tuning to the table, and the nearest rows by it.
//!
//! A column adds w [a ≠ b], and if it is ordered also w min(|a - b| / m, 1), where m is its median difference. The cost
//! is bounded, as in record linkage (Fellegi and Sunter 1969), so that a few columns that differ between
//! near-duplicates, such as a date, don't hide the many that agree.

use super::PAIRS;
use crate::kernels::parallel;
use crate::kernels::random::mix;
use crate::kernels::simd::vectorized;
use crate::stats::median;
use crate::table::column::Column;
use crate::table::values::{MISSING, Values};

/// Rows whose distances are summed side by side.
const STEP: usize = 64;
/// The weight w of a column without an order or without ties.
const FULL_WEIGHT: f32 = 1024.0;
/// An ordered column that tells fewer bits than this weighs less in proportion.
const FULL_BITS: f32 = 6.0;
/// The screen passes a table if some row's nearest neighbour is within this share of the mean distance,
const SOME_WITHIN: f64 = 0.25;
/// or if the median row's is within max(1 / 2, 1 - this / √columns), as chance distances crowd around their mean.
const MOST_WITHIN: f64 = 2.0;

/// One column in 16 bits.
pub struct Axis {
    /// The values, scaled so that the median difference is `weight`. An outlier wraps around to somewhere harmless.
    /// There are none if the column has no order.
    places: Vec<[i16; STEP]>,
    hashes: Vec<[i16; STEP]>,
    weight: u16,
    /// Minus the binary logarithm of the chance that two rows have the same value.
    pub bits: f32,
}

impl Axis {
    fn new(column: Column, rows: &[u32]) -> Self {
        let mut buffer = Vec::new();
        let keys = column.gather_keys(rows, &mut buffer);
        let pairs = keys.windows(2).take(PAIRS);
        let ties = pairs.clone().filter(|pair| pair[0] == pair[1] && pair[0] != MISSING).count();
        let bits = if ties == 0 { FULL_BITS } else { libm::log2f(pairs.len() as f32 / ties as f32).min(FULL_BITS) };
        // A number's key is its bits.
        let values: &[f64] =
            if matches!(column.values(), Values::Numbers(_)) { bytemuck::cast_slice(keys) } else { &[] };
        let differences = values.windows(2).take(PAIRS).map(|pair| (pair[0] - pair[1]).abs());
        let mut gaps: Vec<f64> = differences.filter(|gap| gap.is_normal()).collect();
        // A number with one step between its values is a flag.
        let is_ordered = gaps.iter().any(|&gap| gap != gaps[0]);
        let weight = if is_ordered { FULL_WEIGHT * bits / FULL_BITS } else { FULL_WEIGHT } as u16;

        let mut hashes = vec![[0; STEP]; rows.len().div_ceil(STEP)];
        let mut places = if is_ordered { hashes.clone() } else { Vec::new() };
        let scale = f64::from(weight) / median(&mut gaps);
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
        Self { places, hashes, weight, bits }
    }

    fn is_ordered(&self) -> bool {
        !self.places.is_empty()
    }

    /// The mean cost of the differences in an ordered column.
    pub fn mean_gap(&self, pairs: &[[u32; 2]]) -> f64 {
        let place = |row: u32| self.places.as_flattened()[row as usize];
        pairs.iter().map(|&[a, b]| f64::from(self.gap(place(a), place(b)))).sum::<f64>() / pairs.len() as f64
    }

    /// Adds the cost of each row of the `step`th step against the row `probe`.
    #[inline(always)]
    fn add_costs(&self, probe: usize, step: usize, sums: &mut [u16; STEP]) {
        if let Some(places) = self.places.get(step) {
            let own = self.places.as_flattened()[probe];
            (0..STEP).for_each(|lane| sums[lane] += self.gap(places[lane], own));
        }
        let (hashes, own) = (&self.hashes[step], self.hashes.as_flattened()[probe]);
        (0..STEP).for_each(|lane| sums[lane] += u16::from(hashes[lane] != own) * self.weight);
    }

    #[inline(always)]
    fn gap(&self, a: i16, b: i16) -> u16 {
        a.wrapping_sub(b).unsigned_abs().min(self.weight)
    }
}

pub struct Space {
    axes: Vec<Axis>,
    n_rows: usize,
    /// The distance between rows whose ordered columns all differ by next to nothing. Ratios of distances start from it.
    pub floor: u32,
}

impl Space {
    /// Takes columns in a random order while their costs fit in 16 bits. `rows` must be in a random order too.
    pub fn new(columns: &[Column], rows: &[u32]) -> Self {
        let mut order: Vec<usize> = (0..columns.len()).collect();
        order.sort_unstable_by_key(|&column| mix(column as u64, 0));
        let read = |some: &[usize]| parallel::map(rows.len() * some.len(), some, |&at| Axis::new(columns[at], rows));
        let (mut axes, mut floor, mut most) = (Vec::new(), 0, 0);
        for axis in order.chunks(8).flat_map(read) {
            let of_gap = if axis.is_ordered() { u32::from(axis.weight) } else { 0 };
            most += u32::from(axis.weight) + of_gap;
            if most >= u32::from(u16::MAX) {
                break;
            }
            floor += of_gap;
            axes.push(axis);
        }
        Self { axes, n_rows: rows.len(), floor }
    }

    pub fn ordered_axes(&self) -> impl Iterator<Item = &Axis> {
        self.axes.iter().filter(|axis| axis.is_ordered())
    }

    /// A quick screen, which reads no label: whether the first `n_probes` rows may have near-duplicates.
    pub fn has_close_pairs(&self, n_probes: usize) -> bool {
        let above_floor = |distance: u16| u32::from(distance).saturating_sub(self.floor);
        let mut shares = parallel::map(n_probes * self.n_rows / 16, 0..n_probes, |probe| {
            let distances = self.distances(probe);
            let some = &distances[..self.n_rows.min(PAIRS)];
            let (least, sum) = vectorized!(_ => (
                distances.iter().fold(u16::MAX, |least, &distance| least.min(distance)),
                some.iter().map(|&distance| above_floor(distance)).sum::<u32>() - above_floor(some[probe]),
            ));
            f64::from(above_floor(least)) * (some.len() - 1) as f64 / f64::from(sum.max(1))
        });
        shares.iter().any(|&share| share <= SOME_WITHIN)
            || median(&mut shares) <= (1.0 - MOST_WITHIN / (self.axes.len() as f64).sqrt()).max(0.5)
    }

    /// The distance and index of about the `wanted` rows nearest to `probe`, the nearest first.
    pub fn nearest(&self, probe: usize, wanted: usize) -> Vec<(u32, u32)> {
        let distances = self.distances(probe);
        // A limit from every so many rows spares sorting them all.
        let stride = wanted / 16;
        let mut sample: Vec<u16> = distances.iter().copied().step_by(stride).collect();
        let rank = (wanted / stride).min(sample.len() - 1);
        let limit = (*sample.select_nth_unstable(rank).1).min(u16::MAX - 1);
        let mut found: Vec<u64> = Vec::with_capacity(2 * wanted);
        vectorized!(_ => for (first, chunk) in (0u64..).step_by(STEP).zip(distances.as_chunks::<STEP>().0) {
            let mut within = (0..STEP).fold(0u64, |mask, lane| mask | u64::from(chunk[lane] <= limit) << lane);
            while within != 0 {
                let lane = within.trailing_zeros();
                found.push(u64::from(chunk[lane as usize]) << 32 | (first + u64::from(lane)));
                within &= within - 1;
            }
        });
        found.sort_unstable();
        found.iter().take(2 * wanted).map(|&packed| ((packed >> 32) as u32, packed as u32)).collect()
    }

    /// Each row's distance from `probe`. The probe itself and padding are furthest.
    fn distances(&self, probe: usize) -> Vec<u16> {
        let mut steps = Vec::with_capacity(self.n_rows.div_ceil(STEP));
        vectorized!(_ => for step in 0..self.n_rows.div_ceil(STEP) {
            let mut sums = [0u16; STEP];
            for axis in &self.axes {
                axis.add_costs(probe, step, &mut sums);
            }
            steps.push(sums);
        });
        let mut distances = steps.into_flattened();
        distances[self.n_rows..].fill(u16::MAX);
        distances[probe] = u16::MAX;
        distances
    }
}
