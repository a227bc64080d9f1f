//! Counts from the rows that the ranking was learned on, by their held-out scores.

use std::sync::Arc;

use super::placer::Placer;
use super::{Counts, Entry, Layout, Source, scaled_to};
use crate::design::chunk::Chunk;
use crate::design::records::{Record, Records};
use crate::design::{Observation, Observations};
use crate::error::{Error, Result};
use crate::options::Design;
use crate::rank::Scored;
use crate::stats::{Count, ExactSum};

/// The rows of a sample, with what was learned of them.
pub struct Sample<'a> {
    pub chunk: &'a Chunk<'a>,
    pub observations: &'a Observations,
    pub scored: &'a Scored,
    /// The number of the cell that has a hash.
    pub cell: &'a dyn Fn(u64) -> Option<usize>,
}

impl Sample<'_> {
    /// Visits the records that each observation has in each cell, with the observation and its score.
    pub(super) fn for_each_part(&self, mut visit: impl FnMut(usize, &[Record], &Observation, f64)) -> Result<()> {
        let (records, mut own) = (Records::new(&self.chunk.rows)?, Vec::new());
        let hash = |record: &Record| self.chunk.cells[record.row];
        for (observation, &score) in self.scored.observations.iter().zip(&self.scored.scores) {
            own.clear();
            match self.observations.rows(observation) {
                rows if self.observations.are_units() => own.push(records.of_unit(rows)),
                [only] => own.push(records.of_row(only.row as usize)),
                rows => {
                    own.extend(rows.iter().map(|entry| records.of_row(entry.row as usize)));
                    own.sort_by_key(|record| (hash(record), record.labeled, record.cluster));
                }
            }
            for part in own.chunk_by(|a, b| hash(a) == hash(b)) {
                visit((self.cell)(hash(&part[0])).ok_or(Error::TableChanged)?, part, observation, score);
            }
        }
        Ok(())
    }

    /// `bins` are the rows' own, which only a working model needs.
    pub fn counts(&self, layout: Arc<Layout>, placer: &Placer, bins: &[u8], design: Design) -> Result<Counts> {
        let (rows, rules, mut checks) = (&self.chunk.rows, &placer.rules, Vec::new());
        let predicted = rules.predictions(rows, bins, self.observations);
        let capacity = if layout.sizes.len() == 1 { self.scored.scores.len() } else { 0 };
        let empty = |_| (Vec::with_capacity(capacity), [Count::<u32>::default(); 2]);
        let mut cells: Vec<_> = layout.sizes.iter().map(empty).collect();
        self.for_each_part(|cell, part, observation, score| {
            let (bin, (entries, [seen, independent])) = (placer.ranker.edges.bin(score) as u8, &mut cells[cell]);
            let chance = |record: &Record| predicted.get(record.row).copied().unwrap_or(0.0);
            *independent += Count::of_row(if part.len() == 1 { part[0].labeled } else { observation.labeled });
            for copies in part.chunk_by(|a, b| (a.labeled, a.cluster) == (b.labeled, b.cluster)) {
                let (first, count) = (copies[0], copies.len() as f64);
                *seen += Count { rows: copies.len() as u32, labeled: copies.len() as u32 * u32::from(first.labeled) };
                let [weight, effort, predicted] = match copies {
                    [only] => [only.weight, only.effort, only.weight * chance(only)],
                    _ => [0, 1, 2].map(|at| {
                        ExactSum::of(
                            copies.iter().map(|one| [one.weight, one.effort / count, one.weight * chance(one)][at]),
                        )
                    }),
                };
                // Case-control labels only show what positives look like, and a copy shows no more.
                let share = if first.labeled && design == Design::CaseControl { 1.0 / count } else { 1.0 };
                let (place, weight) = (rules.place(bin, &Record { effort, ..first }), weight * share);
                entries.push(Entry { place, weight, square_weight: weight * weight, predicted: predicted * share });
                for record in copies.iter().filter(|record| rules.is_check(record)) {
                    let check = rules.check(rows, record, place, observation.key, chance(record));
                    checks.push(super::Check { cell: cell as u32, ..check });
                }
            }
        })?;
        let scaled = |((entries, [seen, independent]), size): ((Vec<Entry>, [Count; 2]), _)| {
            (scaled_to(size, entries), size.totals.scaled(independent, seen))
        };
        let cells = cells.into_iter().zip(layout.sizes.iter()).map(scaled).collect();
        Ok(Counts::new(layout, Source::Sample(cells), checks, true))
    }
}
