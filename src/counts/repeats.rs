//! Rows of a streamed table that depend on one another. A row can't show that as it passes, so the sample must.

use foldhash::HashMap;

use super::sample::Sample;
use super::{Entry, Place};
use crate::design::Observations;
use crate::design::chunk::Chunk;
use crate::error::Result;
use crate::rank::Edges;
use crate::stats::{Count, Totals};

#[derive(Default)]
pub struct Repeats {
    cells: HashMap<usize, Copies>,
    /// A thin sample holds few of a row's copies, so some cells are also read whole.
    probed: Copies,
    /// For the bin that a row streams into, the share of each class that goes to each bin when it is held out.
    ///
    /// Trees leak the label of a sampled person into the scores of visits that weren't sampled too.
    transitions: Vec<Vec<(u8, [f64; 2])>>,
}

/// Over the observations of each class: the sums of the powers 0, 1 and 2 of their rows.
#[derive(Clone, Copy, Default)]
struct Copies([Count<f64>; 3]);

impl Copies {
    fn add(&mut self, labeled: bool, rows: usize) {
        let one = Count::<f64>::from(Count::of_row(labeled));
        self.0.iter_mut().zip([1, rows, rows * rows]).for_each(|(sum, power)| *sum += one.times([power as f64; 2]));
    }
}

impl Repeats {
    /// `streamed` has the bin of each row of the sample when it is scored by itself, and `totals` are the table's.
    pub fn find(sample: &Sample, streamed: &[u8], edges: &Edges, totals: Totals) -> Result<Self> {
        let mut cells = HashMap::<usize, Copies>::default();
        let mut moves = vec![vec![Count::<f64>::default(); edges.n_bins()]; edges.n_bins()];
        sample.for_each_part(|cell, part, observation, score| {
            cells.entry(cell).or_default().add(observation.labeled, part.len());
            for record in part {
                moves[usize::from(streamed[record.row])][edges.bin(score)] += Count::of_row(record.labeled).into();
            }
        })?;
        // The trees saw nothing of an independent row outside the sample, so its label has no say in where it goes.
        let (total, independent) = (sample.observations.total, sample.observations.independent);
        let seen = if total == independent { Count::<f64>::from(total).over(totals.into()) } else { [1.0; 2] };
        let shares = |(from, mut counts): (usize, Vec<Count<f64>>)| {
            // One more row of each class stays, so a bin that the sample missed keeps its own.
            counts[from] += Count::from_classes([1.0; 2]);
            let all: Count<f64> = counts.iter().copied().sum();
            let of_class = |count: Count<f64>| {
                [0, 1].map(|class| seen[class] * count.over(all)[class] + (1.0 - seen[class]) * count.rows / all.rows)
            };
            (0..).zip(counts).filter(|to| to.1.rows > 0.0).map(|(to, count)| (to, of_class(count))).collect()
        };
        Ok(Self { cells, transitions: moves.into_iter().enumerate().map(shares).collect(), ..Self::default() })
    }

    /// Counts the copies in some whole cells.
    pub fn probe(&mut self, cells: &Chunk, seed: u64) -> Result<()> {
        let (observations, mut hashes) = (Observations::new(&cells.rows.varying(), seed)?, Vec::new());
        observations.for_each(|observation| {
            hashes.clear();
            hashes.extend(observations.rows(&observation).iter().map(|entry| cells.cells[entry.row as usize]));
            hashes.sort_unstable();
            hashes.chunk_by(|a, b| a == b).for_each(|part| self.probed.add(observation.labeled, part.len()));
        });
        Ok(())
    }

    /// For each class, the ratio of two neighbouring sums of `Copies`: the mean rows of an observation, or of a row's.
    fn mean_copies(&self, cell: usize, power: usize) -> [f64; 2] {
        let seen = [self.cells.get(&cell).copied().unwrap_or_default(), self.probed];
        let [sampled, probed] = seen.map(|Copies(sums)| sums[power + 1].over(sums[power]));
        [0, 1].map(|class| sampled[class].max(probed[class]))
    }

    pub fn has_copies(&self) -> bool {
        self.cells.values().chain([&self.probed]).any(|Copies(sums)| sums[0] != sums[1])
    }

    pub fn independent(&self, cell: usize, totals: Totals) -> Totals {
        let independent = Count::<f64>::from(totals).times(self.mean_copies(cell, 0).map(f64::recip)).rounded();
        Totals { rows: independent.rows.max(1), ..independent }
    }

    /// Moves a cell's entries to where they lie when held out, and gives them the design effect of their copies.
    pub fn held_out(&self, cell: usize, mut entries: Vec<Entry>) -> Vec<Entry> {
        let effects = self.mean_copies(cell, 1);
        entries.iter_mut().for_each(|entry| entry.square_weight *= effects[usize::from(entry.place.labeled)]);
        if self.transitions.is_empty() {
            return entries;
        }
        let moved = entries.into_iter().flat_map(|Entry { place, weight, square_weight, predicted }| {
            self.transitions[usize::from(place.bin)].iter().map(move |&(bin, shares)| {
                let [weight, square_weight, predicted] =
                    [weight, square_weight, predicted].map(|sum| sum * shares[usize::from(place.labeled)]);
                Entry { place: Place { bin, ..place }, weight, square_weight, predicted }
            })
        });
        moved.collect()
    }
}
