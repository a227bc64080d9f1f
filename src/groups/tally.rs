//! Every cell's histogram along the shared ranking, added up as the rows stream past.

use std::ops::Range;

use super::census::Size;
use super::placer::{Placed, STEPS, Sums};
use super::verify::KeyedCheck;
use crate::checks::Check;
use crate::error::{Error, Result};
use crate::evidence::histogram::{Bin, Histogram};
use crate::kernels::parallel::{self, PIECE};
use crate::stats::Count;

/// Where a cell's slots are.
#[derive(Clone, Copy)]
struct Shelf {
    first: usize,
    /// Observations that are still to come.
    left: u64,
    /// Where its counts start, if it has a slot for each code. A small cell has one for each observation instead.
    counts: Option<u32>,
}

pub struct Tally {
    n_codes: usize,
    largest: Option<[f64; 2]>,
    shelves: Vec<Shelf>,
    codes: Vec<u8>,
    counts: Vec<u64>,
    sums: Vec<Sums>,
    pub checks: Vec<KeyedCheck>,
}

impl Tally {
    /// `largest` is the placer's.
    pub fn new(sizes: &[Size], n_bins: usize, largest: Option<[f64; 2]>) -> Self {
        let n_codes = 2 * n_bins;
        let (mut n_slots, mut n_large) = (0, 0);
        let shelve = |size: &Size| {
            let is_large = size.totals.rows > n_codes as u64;
            let shelf = Shelf { first: n_slots, left: size.totals.rows, counts: is_large.then_some(n_large) };
            n_slots += size.totals.rows.min(n_codes as u64) as usize;
            n_large += u32::from(is_large);
            shelf
        };
        let shelves = sizes.iter().map(shelve).collect();
        let sums = vec![[0; 4]; if largest.is_some() { n_slots } else { 0 }];
        let counts = vec![0; n_large as usize * n_codes];
        Self { n_codes, largest, shelves, codes: vec![0; n_slots], counts, sums, checks: Vec::new() }
    }

    /// `index` gives the number of the cell that has a hash.
    pub fn add(&mut self, placed: &Placed, index: impl Fn(u64) -> Option<usize> + Sync) -> Result<()> {
        // Looking all cells up first lets their cache misses overlap.
        let look_up = |cells: &[u64]| cells.iter().map(|&cell| Some(index(cell)? as u32)).collect::<Option<Vec<_>>>();
        let cells: Option<Vec<_>> =
            parallel::map(placed.cells.len(), placed.cells.chunks(PIECE), look_up).into_iter().collect();
        for (nth, (cell, &code)) in
            cells.ok_or(Error::TableChanged)?.concat().into_iter().zip(&placed.codes).enumerate()
        {
            let cell = cell as usize;
            let (shelf, count) = (&mut self.shelves[cell], placed.counts.get(nth).map_or(1, |&count| count as u64));
            shelf.left = shelf.left.checked_sub(count).ok_or(Error::TableChanged)?;
            let slot = match shelf.counts {
                Some(large) => {
                    self.counts[large as usize * self.n_codes + usize::from(code)] += count;
                    shelf.first + usize::from(code)
                }
                None => {
                    let slot = shelf.first + shelf.left as usize;
                    self.codes[slot..][..count as usize].fill(code);
                    slot
                }
            };
            if let Some(&KeyedCheck(check, key)) = placed.checks.get(nth).and_then(Option::as_deref) {
                self.checks
                    .extend(std::iter::repeat_n(KeyedCheck(Check { group: cell, ..check }, key), count as usize));
            }
            if let Some(sums) = placed.sums.get(nth) {
                add_sums(&mut self.sums[slot], sums);
            }
        }
        Ok(())
    }

    pub fn is_complete(&self) -> bool {
        self.shelves.iter().all(|shelf| shelf.left == 0)
    }

    fn slots(&self, cell: usize) -> Range<usize> {
        self.shelves[cell].first..self.shelves.get(cell + 1).map_or(self.codes.len(), |next| next.first)
    }

    pub fn histogram(&self, cell: usize) -> Histogram {
        let mut counts = [0; 1 << u8::BITS];
        let mut sums = vec![[0; 4]; if self.largest.is_some() { self.n_codes } else { 0 }];
        let large = self.shelves[cell].counts.map(|large| &self.counts[large as usize * self.n_codes..]);
        for (nth, slot) in self.slots(cell).enumerate() {
            let (code, count) = large.map_or((usize::from(self.codes[slot]), 1), |counts| (nth, counts[nth]));
            counts[code] += count;
            if let Some(sums) = sums.get_mut(code) {
                add_sums(sums, &self.sums[slot]);
            }
        }
        let bin = |code: usize| {
            let count = Count::from_classes([counts[code] as f64, counts[code + 1] as f64]);
            let Some([weight, effort]) = self.largest else { return Bin::plain(count) };
            let sum = |which: usize, unit: f64| {
                Count::from_classes([code, code + 1].map(|code| sums[code][which] as f64 / STEPS * unit))
            };
            let (mass, square_mass) = (sum(0, weight), sum(1, weight * weight));
            Bin { count, mass, square_mass, effort: sum(2, effort), mass_effort: sum(3, weight * effort) }
        };
        Histogram { bins: (0..self.n_codes).step_by(2).map(bin).collect() }
    }
}

fn add_sums(sums: &mut Sums, more: &Sums) {
    sums.iter_mut().zip(more).for_each(|(sum, more)| *sum = sum.saturating_add(*more));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::random::Random;

    #[test]
    fn small_and_large_cells_count_as_a_plain_loop_does() {
        let mut random = Random::new(0);
        let cells: Vec<u64> = (0..500).map(|row| [0, 1, 2, 2, 1].get(row).copied().unwrap_or(1)).collect();
        let codes: Vec<u8> = cells.iter().map(|_| random.below(8) as u8).collect();
        let size = |rows| Size { totals: Count { rows, labeled: 0 }, rows, examples: rows };
        let mut tally = Tally::new(&[1, 497, 2].map(size), 4, None);
        let mut expected = [[Bin::default(); 4]; 3];
        for (&cell, &code) in cells.iter().zip(&codes) {
            expected[cell as usize][usize::from(code / 2)] += Bin::of(code % 2 == 1, 1.0, 1.0);
        }
        let placed = Placed { cells, codes, ..Placed::default() };
        assert_eq!(tally.add(&placed, |cell| Some(cell as usize)), Ok(()));
        assert!(tally.is_complete() && (0..3).all(|cell| tally.histogram(cell).bins == expected[cell]));
        assert_eq!(tally.add(&placed, |cell| Some(cell as usize)), Err(Error::TableChanged));
    }
}
