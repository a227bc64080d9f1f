//! A distance between rows that needs no tuning to the table.
//!
//! Each column adds roughly the logarithm of the difference, as in record linkage (Fellegi and Sunter 1969). So a few
//! columns that differ between twins, such as a date, don't hide the many that agree.

use super::Cell;
use crate::kernels::random::mix;
use crate::kernels::simd::vectorized;
use crate::table::column::Column;
use crate::table::values::Values;

/// Columns are added until they tell 2^this rows apart, or are this many.
const ENOUGH_BITS: f32 = 60.0;
const MOST_COLUMNS: usize = 64;
/// Pairs of unrelated rows that show how a column varies.
const PAIRS: usize = 128;
/// What a column without ties is taken to tell.
const FULL_BITS: f32 = 6.0;
/// The median difference of such a column, in codes. The cost of a difference levels off at about as much.
const UNIT: f32 = 1024.0;
/// The cost of any difference in a column without ties, where equal values are no accident, or in one without an order.
const MISMATCH: u16 = 1000;
/// In a narrow table a mismatch without an order costs more, so that the next neighbours share the probe's categories.
const NARROW_MISMATCH: u16 = 2500;
/// In at most this many columns, chance brings rows within `CLOSE` of one another all the time.
const NARROW: usize = 8;
/// Twins are at most this share of the usual distance apart. That is far enough to happen by chance, so a table gets a
/// closer look only if it is so for most labelled rows, or if some are half as far apart.
const CLOSE: f32 = 0.5;
/// One in this many rows is kept as a probe's neighbour, within these limits. A cluster must be smaller to be seen.
const ROWS_PER_NEIGHBOUR: usize = 32;
const NEIGHBOURS: [usize; 2] = [32, 512];
/// Rows whose distances are summed side by side.
const STEP: usize = 64;

/// One column as 16-bit codes. They wrap around, so an outlier lands somewhere harmless.
struct Axis {
    codes: Vec<i16>,
    unit: u16,
    mismatch: u16,
    /// Minus the binary logarithm of the chance that two rows agree.
    bits: f32,
}

impl Axis {
    fn new(column: Column, rows: &[u32], buffer: &mut Vec<f64>) -> Self {
        let mut codes = vec![0; rows.len().next_multiple_of(STEP)];
        let (mut unit, mut gaps) = (0.0, Vec::with_capacity(PAIRS));
        let bits = |n_ties: usize| match n_ties {
            0 => FULL_BITS,
            _ => libm::log2f((rows.len() - 1).min(PAIRS) as f32 / n_ties as f32).min(FULL_BITS),
        };
        let n_ties =
            |codes: &[i16]| codes[..rows.len()].windows(2).take(PAIRS).filter(|pair| pair[0] == pair[1]).count();
        if let Values::Numbers(_) = column.values() {
            let values = column.gather(rows, buffer);
            let differences = values.windows(2).take(PAIRS).map(|pair| (pair[0] - pair[1]).abs());
            let n_ties = differences.clone().filter(|&gap| gap == 0.0).count();
            gaps.extend(differences.filter(|gap| gap.is_normal()));
            // A number with one step between its values is a flag.
            if gaps.iter().any(|&gap| gap != gaps[0]) {
                let middle = gaps.len() / 2;
                unit = UNIT * bits(n_ties) / FULL_BITS;
                let scale = f64::from(unit) / *gaps.select_nth_unstable_by(middle, f64::total_cmp).1;
                let origin = values.iter().copied().find(|value| value.is_finite()).unwrap_or(0.0);
                vectorized!(_ => for (code, &value) in codes.iter_mut().zip(values) {
                    // Adding 1.5 * 2^52 leaves a float's whole part in its lowest bits.
                    let whole = ((value - origin) * scale + 6_755_399_441_055_744.0).to_bits() as i16;
                    *code = if value.is_nan() { i16::MIN } else { whole };
                });
            }
        }
        if unit == 0.0 {
            let keys = column.gather_keys(rows, buffer);
            vectorized!(_ => codes.iter_mut().zip(keys).for_each(|(code, &key)| *code = mix(key, 0) as i16));
        }
        let bits = bits(n_ties(&codes));
        Self { codes, unit: unit as u16, mismatch: if unit == 0.0 || unit == UNIT { MISMATCH } else { 0 }, bits }
    }

    /// Steep up to the median difference, shallow up to four times it, and level beyond.
    #[inline(always)]
    fn cost(&self, a: i16, b: i16) -> u16 {
        let gap = a.wrapping_sub(b).unsigned_abs();
        gap.min(self.unit) + gap.min(4 * self.unit) / 8 + if gap == 0 { 0 } else { self.mismatch }
    }
}

pub struct Space {
    axes: Vec<Axis>,
    n_rows: usize,
    /// The furthest that twins can be apart.
    pub reach: u32,
    pub short_reach: u32,
    /// The distance between rows whose measurements all differ, by next to nothing.
    pub jitter: u32,
    /// The distance between rows that differ in only a visit number.
    pub visit: u32,
}

impl Space {
    /// `cells` must be in a random order.
    pub fn new(columns: &[Column], cells: &[Cell]) -> Self {
        let rows: Vec<u32> = cells.iter().map(|cell| cell.row).collect();
        let mut shuffled: Vec<usize> = (0..columns.len()).collect();
        shuffled.sort_unstable_by_key(|&column| mix(column as u64, 0));
        let (mut axes, mut bits, mut buffer) = (Vec::new(), 0.0, Vec::new());
        let (mut allowance, mut spread, mut visit) = (0.0, 0.0, 0f32);
        for column in shuffled.into_iter().take(MOST_COLUMNS) {
            let mut axis = Axis::new(columns[column], &rows, &mut buffer);
            if axis.unit == 0 && columns.len() <= NARROW {
                axis.mismatch = NARROW_MISMATCH;
            }
            let costs =
                axis.codes[..rows.len()].windows(2).take(PAIRS).map(|pair| u32::from(axis.cost(pair[0], pair[1])));
            let usual = costs.sum::<u32>() as f32 / (rows.len() - 1).clamp(1, PAIRS) as f32;
            // Measurements may all differ a little, and one other column, such as a visit number, by any amount.
            let jitter = if f32::from(axis.unit) == UNIT { f32::from(axis.mismatch) } else { 0.0 };
            (allowance, spread) = (allowance + jitter, spread + usual - jitter);
            visit = visit.max(if jitter == 0.0 { usual } else { 0.0 });
            bits += axis.bits;
            axes.push(axis);
            if bits >= ENOUGH_BITS {
                break;
            }
        }
        let [reach, short_reach] = [CLOSE, CLOSE / 2.0].map(|share| (allowance + visit + share * spread) as u32);
        Self { axes, n_rows: rows.len(), reach, short_reach, jitter: allowance as u32, visit: visit as u32 }
    }

    pub fn is_narrow(&self) -> bool {
        self.axes.len() <= NARROW
    }

    /// Whether two ordered columns tell `bits` each. One alone may be a code, whatever its type.
    pub fn has_two_scales(&self, bits: f32) -> bool {
        self.axes.iter().filter(|axis| axis.unit > 0 && axis.bits >= bits).count() >= 2
    }

    /// Whether the first `n_probes` rows may have twins.
    pub fn has_close_pairs(&self, n_probes: usize) -> bool {
        let mut distances = Vec::new();
        let mut n_within = 0;
        (0..n_probes).any(|probe| {
            let least = u32::from(self.distances(probe, &mut distances));
            n_within += usize::from(least <= self.reach);
            least <= self.short_reach || 4 * n_within > 3 * n_probes
        })
    }

    /// The distance and index of the rows nearest to `probe`, the nearest first, and `times` as many as usual.
    pub fn nearest(&self, probe: usize, times: usize) -> Vec<(u32, u32)> {
        let mut distances = Vec::new();
        self.distances(probe, &mut distances);
        let wanted = times * (self.n_rows / ROWS_PER_NEIGHBOUR).clamp(NEIGHBOURS[0], NEIGHBOURS[1]);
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

    /// Fills in each row's distance from `probe`, and returns the least. The probe itself and padding are furthest.
    fn distances(&self, probe: usize, distances: &mut Vec<u16>) -> u16 {
        distances.resize(self.n_rows.next_multiple_of(STEP), 0);
        vectorized!(_ => {
            for (index, out) in distances.as_chunks_mut::<STEP>().0.iter_mut().enumerate() {
                let mut sums = [0u16; STEP];
                for axis in &self.axes {
                    let (codes, own) = (&axis.codes.as_chunks::<STEP>().0[index], axis.codes[probe]);
                    for lane in 0..STEP {
                        sums[lane] = sums[lane].saturating_add(axis.cost(codes[lane], own));
                    }
                }
                *out = sums;
            }
            distances[self.n_rows..].fill(u16::MAX);
            distances[probe] = u16::MAX;
            distances.iter().fold(u16::MAX, |least, &distance| least.min(distance))
        })
    }
}
