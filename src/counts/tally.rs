//! Counts that are added up as the rows stream past.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::placer::{Placed, Rules, Sums};
use super::repeats::Repeats;
use super::{Check, Counts, Entry, Layout, Source};
use crate::design::census::Size;
use crate::design::records::Cluster;
use crate::error::{Error, Result};
use crate::kernels::parallel::{self, PIECE};

/// Where a cell's slots are.
#[derive(Clone, Copy)]
struct Shelf {
    first: usize,
    /// Observations that are still to come.
    left: u64,
    /// Where its counts start, if it has a slot for each code. A small cell has one for each observation instead.
    counts: Option<u32>,
}

/// A number of observations, and their sums.
type Slot = (u64, Sums);

pub struct Tally {
    rules: Arc<Rules>,
    shelves: Vec<Shelf>,
    codes: Vec<u16>,
    counts: Vec<u64>,
    sums: Vec<Sums>,
    /// In place of those three, if there are clusters.
    clustered: Vec<BTreeMap<(Cluster, u16), Slot>>,
    checks: Vec<Check>,
}

impl Tally {
    pub fn new(sizes: &[Size], rules: Arc<Rules>) -> Self {
        let (n_codes, mut n_slots, mut n_large) = (if rules.has_clusters { 0 } else { rules.n_codes() }, 0, 0);
        let shelve = |size: &Size| {
            let is_large = size.totals.rows > n_codes as u64;
            let shelf = Shelf { first: n_slots, left: size.totals.rows, counts: is_large.then_some(n_large) };
            n_slots += size.totals.rows.min(n_codes as u64) as usize;
            n_large += u32::from(is_large);
            shelf
        };
        Self {
            shelves: sizes.iter().map(shelve).collect(),
            codes: vec![0; n_slots],
            counts: vec![0; n_large as usize * n_codes],
            sums: vec![[0; 3]; if rules.scale.is_some() { n_slots } else { 0 }],
            clustered: vec![BTreeMap::new(); if rules.has_clusters { sizes.len() } else { 0 }],
            checks: Vec::new(),
            rules,
        }
    }

    /// `index` gives the number of the cell that has a hash.
    pub fn add(&mut self, placed: &Placed, index: impl Fn(u64) -> Option<usize> + Sync) -> Result<()> {
        // Looking all cells up first lets their cache misses overlap.
        let look_up = |cells: &[u64]| cells.iter().map(|&cell| Some(index(cell)? as u32)).collect::<Option<Vec<_>>>();
        let cells: Option<Vec<_>> =
            parallel::map(placed.cells.len(), placed.cells.chunks(PIECE), look_up).into_iter().collect();
        let (cells, n_codes) = (cells.ok_or(Error::TableChanged)?.concat(), self.rules.n_codes());
        for (nth, (cell, &code)) in cells.into_iter().zip(&placed.codes).enumerate() {
            let count = placed.counts.get(nth).map_or(1, |&count| count as u64);
            let (shelf, sums) = (&mut self.shelves[cell as usize], placed.sums.get(nth));
            shelf.left = shelf.left.checked_sub(count).ok_or(Error::TableChanged)?;
            if let Some(&check) = placed.checks.get(nth).and_then(Option::as_deref) {
                self.checks.extend(std::iter::repeat_n(Check { cell, ..check }, count as usize));
            }
            if let Some(&cluster) = placed.clusters.get(nth) {
                let slot = self.clustered[cell as usize].entry((cluster, code)).or_default();
                *slot = merged(*slot, (count, sums.copied().unwrap_or_default()));
                continue;
            }
            let slot = match shelf.counts {
                Some(large) => {
                    self.counts[large as usize * n_codes + usize::from(code)] += count;
                    shelf.first + usize::from(code)
                }
                None => {
                    let slot = shelf.first + shelf.left as usize;
                    self.codes[slot..][..count as usize].fill(code);
                    slot
                }
            };
            if let Some(&sums) = sums {
                self.sums[slot] = merged((0, self.sums[slot]), (0, sums)).1;
            }
        }
        Ok(())
    }

    pub fn finish(mut self, layout: Arc<Layout>, repeats: Repeats) -> Result<Counts> {
        if self.shelves.iter().any(|shelf| shelf.left > 0) {
            return Err(Error::TableChanged);
        }
        let (checks, has_copies) = (std::mem::take(&mut self.checks), repeats.has_copies());
        Ok(Counts::new(layout, Source::Stream(self.into(), repeats), checks, has_copies))
    }

    /// One for each place that has rows, in the order of the places.
    pub(super) fn entries(&self, cell: usize) -> Vec<Entry> {
        let entry = |cluster: Cluster, code: u16, (count, sums): Slot| {
            let in_units = |[largest, steps]: [f64; 2]| {
                [0, 1, 2].map(|at| sums[at] as f64 / steps * largest * if at == 1 { largest } else { 1.0 })
            };
            let [weight, square_weight, predicted] =
                self.rules.scale.map_or([count as f64, count as f64, 0.0], in_units);
            Entry { place: self.rules.decode(code, cluster), weight, square_weight, predicted }
        };
        if let Some(slots) = self.clustered.get(cell) {
            return slots.iter().map(|(&(cluster, code), &slot)| entry(cluster, code, slot)).collect();
        }
        let Shelf { first, counts, .. } = self.shelves[cell];
        let end = self.shelves.get(cell + 1).map_or(self.codes.len(), |next| next.first);
        let slot = |at: usize| {
            let of_large = |large: u32| ((at - first) as u16, self.counts[large as usize * (end - first) + at - first]);
            let (code, count) = counts.map_or((self.codes[at], 1), of_large);
            (code, (count, self.sums.get(at).copied().unwrap_or_default()))
        };
        let mut slots: Vec<(u16, Slot)> = (first..end).map(slot).filter(|(_, (count, _))| *count > 0).collect();
        slots.sort_unstable_by_key(|slot| slot.0);
        let alike = slots.chunk_by(|a, b| a.0 == b.0);
        alike.map(|same| entry(0, same[0].0, same.iter().map(|slot| slot.1).fold(Slot::default(), merged))).collect()
    }
}

#[inline(always)]
fn merged(a: Slot, b: Slot) -> Slot {
    (a.0 + b.0, [0, 1, 2].map(|at| a.1[at].saturating_add(b.1[at])))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::random::Random;
    use crate::stats::Count;

    #[test]
    fn small_large_and_clustered_cells_count_as_a_plain_loop_does() {
        for has_clusters in [false, true] {
            let mut random = Random::new(0);
            let cells: Vec<u64> = (0..500).map(|row| [0, 1, 2, 2, 1].get(row).copied().unwrap_or(1)).collect();
            let codes: Vec<u16> = cells.iter().map(|_| random.below(8) as u16).collect();
            let clusters = cells.iter().filter(|_| has_clusters).map(|_| random.below(3) as u64).collect();
            let sizes = [1, 497, 2].map(|rows| {
                let mut size = Size::default();
                size.totals = Count { rows, labeled: 0 };
                size
            });
            let (levels, working, scale) = Default::default();
            let rules = Rules { n_bins: 4, levels, working, scale, has_clusters, has_checks: false, has_picks: false };
            let (mut tally, mut missing) = (Tally::new(&sizes, rules.into()), [[0.0; 8]; 3]);
            cells.iter().zip(&codes).for_each(|(&cell, &code)| missing[cell as usize][usize::from(code)] += 1.0);
            let placed = Placed { cells, codes, clusters, ..Placed::default() };
            assert_eq!(tally.add(&placed, |cell| Some(cell as usize)), Ok(()));
            for (cell, missing) in missing.iter_mut().enumerate() {
                for Entry { place, weight, .. } in tally.entries(cell) {
                    missing[usize::from(2 * place.bin + u8::from(place.labeled))] -= weight;
                }
            }
            assert_eq!(missing, [[0.0; 8]; 3]);
            assert_eq!(tally.add(&placed, |cell| Some(cell as usize)), Err(Error::TableChanged));
        }
    }
}
