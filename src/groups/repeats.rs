//! Rows of a table that depend on one another. A row can't show that as it streams past, so the sample must.

use foldhash::HashMap;

use super::Chunk;
use crate::design::Observations;
use crate::design::weights::Factor;
use crate::error::Result;
use crate::evidence::histogram::{Bin, Histogram};
use crate::stats::{Count, Totals};

#[derive(Default)]
pub struct Repeats {
    cells: HashMap<u64, Sampled>,
    /// For each bin of a row that is scored alone, the shares of each class that go to each bin when held out.
    ///
    /// Trees recite the labels of a sampled person on the visits that weren't sampled too.
    transitions: Vec<Vec<(usize, [f64; 2])>>,
    /// The share of each class's rows that are independent, in the cells that were probed.
    probed: Option<[f64; 2]>,
}

/// One cell's rows in the sample.
#[derive(Default)]
struct Sampled {
    rows: Count<f64>,
    independent: Count<f64>,
    n_parts: usize,
    /// What a row adds to which bin when it is scored alone, and when it is held out with those like it.
    moves: Vec<[(usize, Bin); 2]>,
}

/// Visits the rows that each observation has in each cell, with its label.
fn for_each_part(chunk: &Chunk, observations: &Observations, mut visit: impl FnMut(&[usize], bool)) {
    let mut rows = Vec::new();
    observations.for_each(|observation| {
        rows.clear();
        rows.extend(observations.rows(&observation).iter().map(|entry| entry.row as usize));
        rows.sort_by_key(|&row| chunk.cells[row]);
        rows.chunk_by(|&a, &b| chunk.cells[a] == chunk.cells[b]).for_each(|part| visit(part, observation.labeled));
    });
}

impl Repeats {
    /// `bins` are each row's when it is scored alone, and when it is held out.
    pub fn find(sample: &Chunk, observations: &Observations, bins: &[Vec<u8>; 2], n_bins: usize) -> Result<Self> {
        let (weights, efforts) = (Factor::weights(&sample.rows)?, Factor::efforts(&sample.rows)?);
        let mut cells = HashMap::<u64, Sampled>::default();
        let mut counts = vec![vec![Count::<f64>::default(); n_bins]; n_bins];
        for_each_part(sample, observations, |copies, _| {
            let cell = cells.entry(sample.cells[copies[0]]).or_default();
            cell.n_parts += 1;
            for &row in copies {
                let alone = Bin::of(sample.rows.labeled[row], weights.of_row(row), efforts.of_row(row));
                // Copies are one observation with the weight of them all.
                let together = alone.scaled([1.0 / copies.len() as f64; 2], [copies.len() as f64; 2]);
                let [from, to] = [bins[0][row], bins[1][row]].map(usize::from);
                cell.rows += alone.count;
                cell.independent += together.count;
                cell.moves.push([(from, alone), (to, together)]);
                counts[from][to] += alone.count;
            }
        });
        let shares = |(from, mut counts): (usize, Vec<Count<f64>>)| {
            // One more row of each class stays, so a bin that the sample missed keeps its own.
            counts[from] += Count::from_classes([1.0; 2]);
            let all: Count<f64> = counts.iter().copied().sum();
            counts.iter().enumerate().filter(|to| to.1.rows > 0.0).map(|(to, count)| (to, count.over(all))).collect()
        };
        Ok(Self { cells, transitions: counts.into_iter().enumerate().map(shares).collect(), probed: None })
    }

    /// The sample's observations, each counted once for every cell that it has rows in.
    pub fn n_parts(&self) -> f64 {
        self.cells.values().map(|cell| cell.n_parts).sum::<usize>() as f64
    }

    /// A thin sample holds few of a row's copies. `cells` are whole, and show how many a row has.
    pub fn probe(&mut self, cells: &Chunk, seed: u64) -> Result<()> {
        let (observations, mut independent) = (Observations::new(&cells.rows.varying(), seed)?, Count::default());
        for_each_part(cells, &observations, |_, labeled| independent += Count::of_row(labeled));
        self.probed = Some(Count::<f64>::from(independent).over(observations.total.into()));
        Ok(())
    }

    /// Moves a cell's streamed rows to where they lie with no twin's label in their scores.
    pub fn hold_out(&self, cell: u64, histogram: &mut Histogram) {
        if self.transitions.is_empty() {
            return;
        }
        let moves = self.cells.get(&cell).map_or(&[][..], |sampled| &sampled.moves);
        let mut unsampled = std::mem::replace(&mut histogram.bins, vec![Bin::default(); self.transitions.len()]);
        for &[(from, alone), (to, together)] in moves {
            unsampled[from] += alone.scaled([-1.0; 2], [1.0; 2]);
            histogram.bins[to] += together;
        }
        for (bin, transitions) in unsampled.iter().zip(&self.transitions).filter(|(bin, _)| bin.count.rows > 0.5) {
            // Rounding leaves crumbs in a class that was emptied.
            let bin = bin.scaled(bin.count.classes().map(|count| f64::from(count > 0.5)), [1.0; 2]);
            transitions.iter().for_each(|&(to, shares)| histogram.bins[to] += bin.scaled(shares, [1.0; 2]));
        }
    }

    pub fn independent(&self, cell: u64, totals: Totals) -> Totals {
        let sampled = self.cells.get(&cell).map_or([1.0; 2], |cell| cell.independent.over(cell.rows));
        let shares = self.probed.map_or(sampled, |probed| [0, 1].map(|class| sampled[class].min(probed[class])));
        let independent = Count::<f64>::from(totals).times(shares).rounded();
        Totals { rows: independent.rows.max(1), ..independent }
    }
}
