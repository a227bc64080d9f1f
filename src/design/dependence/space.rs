//! A distance between rows that needs no tuning to the table, and the nearest rows by it.

use super::Cell;
use super::axis::{Axis, STEP};
use crate::kernels::parallel;
use crate::kernels::random::mix;
use crate::kernels::simd::vectorized;
use crate::table::column::Column;

/// Columns are added until they tell 2^this rows apart, or are this many.
const ENOUGH_BITS: f32 = 180.0;
const MOST_COLUMNS: usize = 64;
/// Columns are read this many at a time, since most tables need few.
const COLUMNS_AT_ONCE: usize = 10;
/// In at most this many columns, chance brings rows close to one another all the time.
const NARROW: usize = 8;
/// Twins are at most the first share of the usual distance apart. That is far enough to happen by chance, so a table gets a
/// closer look only if most labelled rows are within the second of another, or some within the third.
const CLOSE: [f32; 3] = [0.6, 0.5, 0.25];
/// Beyond this many columns, chance distances crowd around the usual one, and the first two shares move up with them.
const WIDE: f32 = 16.0;
/// One in this many rows is kept as a probe's neighbour, within these limits. A cluster must be smaller to be seen.
const ROWS_PER_NEIGHBOUR: usize = 32;
const NEIGHBOURS: [usize; 2] = [32, 512];

pub struct Space {
    axes: Vec<Axis>,
    n_rows: usize,
    /// The furthest that twins can be apart.
    pub reach: u32,
    usual_reach: u32,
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
        shuffled.truncate(MOST_COLUMNS);
        let read = |&column: &usize| Axis::new(columns[column], &rows, columns.len() <= NARROW);
        let (mut axes, mut bits, mut allowance, mut spread, mut visit) = (Vec::new(), 0.0, 0.0, 0.0, 0f32);
        for axis in shuffled.chunks(COLUMNS_AT_ONCE).flat_map(|some| parallel::map(rows.len() * some.len(), some, read))
        {
            // Measurements may all differ a little, and one other column, such as a visit number, by any amount.
            let (usual, jitter) = (axis.usual_cost(rows.len()), f32::from(axis.jitter()));
            (allowance, spread) = (allowance + jitter, spread + usual - jitter);
            visit = visit.max(if jitter == 0.0 { usual } else { 0.0 });
            bits += axis.bits;
            axes.push(axis);
            if bits >= ENOUGH_BITS {
                break;
            }
        }
        let widened = |share: f32| 1.0 - (1.0 - share) * (WIDE / axes.len() as f32).sqrt().min(1.0);
        let shares = [widened(CLOSE[0]), widened(CLOSE[1]), CLOSE[2]];
        let [reach, usual_reach, short_reach] = shares.map(|share| (allowance + visit + share * spread) as u32);
        Self {
            axes,
            n_rows: rows.len(),
            reach,
            usual_reach,
            short_reach,
            jitter: allowance as u32,
            visit: visit as u32,
        }
    }

    pub fn is_narrow(&self) -> bool {
        self.axes.len() <= NARROW
    }

    /// The ordered columns that tell `bits` each. One alone may be a code, whatever its type.
    pub fn scales(&self, bits: f32) -> impl Iterator<Item = &Axis> {
        self.axes.iter().filter(move |axis| axis.is_ordered() && axis.fineness >= bits)
    }

    /// Whether the first `n_probes` rows may have twins.
    pub fn has_close_pairs(&self, n_probes: usize) -> bool {
        let shares = parallel::map_shares(n_probes * self.n_rows / 16, n_probes, |probes| {
            let mut distances = Vec::new();
            probes.map(|probe| u32::from(self.distances(probe, &mut distances))).collect::<Vec<_>>()
        });
        let within = |reach: u32| shares.iter().flatten().filter(|&&least| least <= reach).count();
        within(self.short_reach) > 0 || 4 * within(self.usual_reach) > 3 * n_probes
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
                    axis.add_costs(probe, index, &mut sums);
                }
                *out = sums;
            }
            distances[self.n_rows..].fill(u16::MAX);
            distances[probe] = u16::MAX;
            distances.iter().fold(u16::MAX, |least, &distance| least.min(distance))
        })
    }
}
