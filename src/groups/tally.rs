//! Every cell's histogram along the shared ranking, added up as the rows stream past.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Chunk;
use super::census::Size;
use super::verify::KeyedCheck;
use crate::checks::{self, Check};
use crate::error::{Error, Result};
use crate::evidence::histogram::{Bin, Histogram};
use crate::model::Ranker;
use crate::sample::Observations;
use crate::sample::order::row_keys;
use crate::sample::weights::Factor;
use crate::stats::Count;

/// Weights and efforts are whole multiples of the largest over this, so that they add up alike in any order.
const STEPS: f64 = (1u64 << 31) as f64;

/// Weight, its square, effort, and weight times effort.
pub type Sums = [i64; 4];

/// Observations in their bins. Those with the same cell and code may be merged by adding them up.
#[derive(Default)]
pub struct Placed {
    pub cells: Vec<u64>,
    /// Twice the bin, and one more if the observation is labelled.
    pub codes: Vec<u8>,
    /// Empty if each is 1.
    pub counts: Vec<i64>,
    /// Empty unless there are weights or efforts.
    pub sums: Vec<Sums>,
    /// Empty unless there is a column of checks.
    pub checks: Vec<Option<Box<KeyedCheck>>>,
}

/// What any machine needs to put rows in their bins.
#[derive(Clone, Serialize, Deserialize)]
pub struct Placer {
    pub ranker: Arc<Ranker>,
    /// The table's largest weight and effort, if either is given.
    pub largest: Option<[f64; 2]>,
}

impl Placer {
    pub fn place(&self, chunk: &Chunk) -> Result<Placed> {
        let (weights, efforts) = (Factor::weights(&chunk.rows)?, Factor::efforts(&chunk.rows)?);
        let units = chunk.units(self.ranker.seed)?;
        let bins = self.ranker.bins(&self.ranker.scores(&chunk.rows, units.as_ref()));
        let (mut placed, mut checks) = (Placed::default(), self.checks(chunk, units.as_ref(), &bins)?);
        let mut push = |row: usize, labeled: bool, factors: [f64; 2]| {
            placed.cells.push(chunk.cells[row]);
            placed.checks.extend(checks.get_mut(row).map(Option::take));
            placed.codes.push(2 * bins[row] + u8::from(labeled));
            if let Some(largest) = self.largest {
                let [weight, effort] = [0, 1].map(|which| factors[which] / largest[which]);
                placed
                    .sums
                    .push([weight, weight * weight, effort, weight * effort].map(|x| (x * STEPS).round() as i64));
            }
        };
        match &units {
            Some(units) => units.for_each(|unit| {
                let factors = [&weights, &efforts].map(|factor| factor.of(units, &unit));
                push(units.rows(&unit)[0].row as usize, unit.labeled, factors);
            }),
            None => chunk.rows.labeled.iter().enumerate().for_each(|(row, &labeled)| {
                push(row, labeled, [weights.of_row(row), efforts.of_row(row)]);
            }),
        }
        Ok(placed)
    }

    /// Each row's check, if there is a column of them. A unit's is in its first row.
    fn checks(&self, chunk: &Chunk, units: Option<&Observations>, bins: &[u8]) -> Result<Vec<Option<Box<KeyedCheck>>>> {
        let rows = &chunk.rows;
        if rows.verified.is_none() {
            return Ok(Vec::new());
        }
        let found = match units {
            Some(units) => {
                let in_first_row = |one: checks::Found| (units.rows(&one.observation)[0].row as usize, one.check);
                checks::read(rows, units)?.into_iter().map(in_first_row).collect()
            }
            None => checks::of_rows(rows)?,
        };
        let (keys, mut by_row) = (row_keys(rows.described_by(), rows.n_rows(), 0), vec![None; rows.n_rows()]);
        for (row, check) in found {
            by_row[row] = Some(Box::new(KeyedCheck(Check { bin: bins[row].into(), ..check }, keys[row])));
        }
        Ok(by_row)
    }
}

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
    pub fn new(sizes: &[Size], placer: &Placer) -> Self {
        let n_codes = 2 * placer.ranker.edges.n_bins();
        let (mut n_slots, mut n_large) = (0, 0);
        let shelve = |size: &Size| {
            let is_large = size.totals.rows > n_codes as u64;
            let shelf = Shelf { first: n_slots, left: size.totals.rows, counts: is_large.then_some(n_large) };
            n_slots += size.totals.rows.min(n_codes as u64) as usize;
            n_large += u32::from(is_large);
            shelf
        };
        let shelves = sizes.iter().map(shelve).collect();
        let sums = vec![[0; 4]; if placer.largest.is_some() { n_slots } else { 0 }];
        let counts = vec![0; n_large as usize * n_codes];
        Self { n_codes, largest: placer.largest, shelves, codes: vec![0; n_slots], counts, sums, checks: Vec::new() }
    }

    /// `index` gives the number of the cell that has a hash.
    pub fn add(&mut self, placed: &Placed, index: impl Fn(u64) -> Option<usize>) -> Result<()> {
        // Looking all cells up first lets their cache misses overlap.
        let cells: Option<Vec<usize>> = placed.cells.iter().map(|&cell| index(cell)).collect();
        for (nth, (cell, &code)) in cells.ok_or(Error::TableChanged)?.into_iter().zip(&placed.codes).enumerate() {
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
