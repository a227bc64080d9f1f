//! The steps from a table's census to its model. Whoever moves the rows calls them in this order.

mod finish;

use foldhash::HashMap;

use super::Chunk;
use super::cell::Alone;
use super::census::{Census, Size};
use super::placer::{Placed, Placer};
use super::plan::{Plan, Take};
use super::pool::FEWEST_LABELS_FOR_C;
use super::shared::Shared;
use super::tally::Tally;
use crate::error::{Error, Result};
use crate::evidence::histogram::{Bin, Histogram};
use crate::evidence::{Ceiling, Evidence};
use crate::kernels::parallel;
use crate::kernels::random::mix;
use crate::options::Options;
use crate::stats::Totals;

/// With this many labels, a cell can learn a ranking and a curve of its own.
pub const ENOUGH_LABELS: u64 = 100;
/// A label frequency above this may be a leak in that cell alone, which only its columns can show.
const SUSPECT_C: f64 = 0.9;
/// A smaller cell is examined alone if less than this share of its rows is in the lower half of the ranking. Either nearly all
/// are positive, or its measurements are offset, and only a ranking of its own can tell which.
const FEW_LOW_ROWS: f64 = 0.1;

/// What a table has, and what is asked of it.
#[derive(Clone, Copy, serde::Deserialize)]
pub struct Task {
    pub pools: bool,
    /// Whether rows will be scored later.
    pub scores_rows: bool,
    pub has_factors: bool,
    pub has_checks: bool,
    pub has_units: bool,
}

pub struct Fit {
    options: Options,
    task: Task,
    hashes: Vec<u64>,
    index: HashMap<u64, u32>,
    sizes: Vec<Size>,
    largest: [f64; 2],
    shared: Option<Shared>,
    tallied: Option<(Placer, Tally)>,
    alone: Vec<Option<Box<Alone>>>,
}

impl Fit {
    /// `hashes` are those of the census's cells, in the order that results should have.
    pub fn new(options: Options, task: Task, census: &Census, hashes: Vec<u64>) -> Self {
        let sizes = hashes.iter().map(|hash| census.sizes.get(hash).copied().unwrap_or_default()).collect();
        let (index, alone) = (hashes.iter().copied().zip(0..).collect(), vec![None; hashes.len()]);
        let largest = census.largest.map(|largest| largest.max(f64::MIN_POSITIVE));
        Self { options, task, hashes, index, sizes, largest, shared: None, tallied: None, alone }
    }

    pub fn size(&self) -> Size {
        let mut size = Size::default();
        self.sizes.iter().for_each(|&cell| size += cell);
        size
    }

    /// Step 1: the sample to learn the shared ranking from, if one is needed.
    pub fn shared_plan(&self) -> Option<Plan> {
        let usual = Take::at_most(self.options.max_rows(), self.size());
        let is_needed = (self.task.pools || self.task.scores_rows) && self.size().rows > 0;
        is_needed.then(|| Plan { seed: self.options.seed, usual, by_cell: HashMap::default() })
    }

    /// Step 2: learn from that sample, whose rows must be in the order of their cells' hashes.
    pub fn learn(&mut self, sample: &Chunk) -> Result<()> {
        let (shared, ranker) = Shared::learn(sample, self.size().totals, &self.options)?;
        let is_needed = self.hashes.len() > 1 || self.task.scores_rows || self.task.has_checks;
        self.tallied = ranker.filter(|_| is_needed).map(|ranker| {
            let placer = Placer { ranker: ranker.into(), largest: self.task.has_factors.then_some(self.largest) };
            let tally = Tally::new(&self.sizes, placer.ranker.edges.n_bins(), placer.largest);
            (placer, tally)
        });
        self.shared = Some(shared);
        Ok(())
    }

    /// Some whole cells to `probe`, if the sample was thin and the table has rows that may depend on one another.
    pub fn probe_plan(&self, has_identical_rows: bool) -> Option<Plan> {
        let (evidence, max_rows, size) = (&self.shared.as_ref()?.evidence, self.options.max_rows(), self.size());
        let is_suspect = has_identical_rows || evidence.independent != evidence.totals;
        if !is_suspect || self.hashes.len() == 1 || size.rows <= max_rows as u64 || self.task.has_units {
            return None;
        }
        let mut cells: Vec<(u64, Size)> = self.hashes.iter().copied().zip(self.sizes.iter().copied()).collect();
        cells.sort_unstable_by_key(|&(hash, size)| (size.rows > max_rows as u64, mix(hash, self.options.seed)));
        let mut rows = 0;
        let picked = cells.into_iter().take_while(|(_, size)| {
            rows += size.rows;
            rows == size.rows || rows <= max_rows as u64
        });
        let by_cell = picked.map(|(hash, size)| (hash, Take::at_most(max_rows, size))).collect();
        Some(Plan { seed: self.options.seed, usual: Take::Nothing, by_cell })
    }

    pub fn probe(&mut self, cells: &Chunk) -> Result<()> {
        self.shared.as_mut().map_or(Ok(()), |shared| shared.repeats.probe(cells, self.options.seed))
    }

    /// Step 3: if there is a placer, put all rows through it and `add` them.
    pub fn placer(&self) -> Option<&Placer> {
        self.tallied.as_ref().map(|(placer, _)| placer)
    }

    pub fn add(&mut self, placed: &Placed) -> Result<()> {
        let index = |hash| self.index.get(&hash).map(|&cell| cell as usize);
        self.tallied.as_mut().map_or(Ok(()), |(_, tally)| tally.add(placed, index))
    }

    /// Step 4: the cells that must be examined alone, by hash and size, and the samples for that.
    pub fn own_plan(&self) -> (Vec<(u64, Size)>, Plan) {
        let middle = self.shared.as_ref().map_or(0, |shared| shared.evidence.histogram.bin_at(0.5));
        let needs_own = |cell: usize| match (&self.shared, &self.tallied) {
            _ if !self.task.pools => true,
            (Some(_), None) => self.hashes.len() > 1,
            _ if self.hashes.len() == 1 || self.sizes[cell].totals.labeled < FEWEST_LABELS_FOR_C => false,
            _ if self.sizes[cell].totals.labeled < ENOUGH_LABELS => {
                self.streamed(cell).bin_at(1.0 - FEW_LOW_ROWS) < middle
            }
            (Some(shared), _) => {
                let evidence = self.evidence(cell);
                let is_clear = |ceiling: &Ceiling| ceiling.has_plateau && ceiling.c() < SUSPECT_C;
                !(shared.evidence.ceiling().is_some() && evidence.ceiling().is_some_and(is_clear))
            }
            (None, _) => true,
        };
        let needed = parallel::map(self.hashes.len() * 4096, 0..self.hashes.len(), needs_own);
        let cells = self.hashes.iter().copied().zip(self.sizes.iter().copied()).zip(needed);
        let cells: Vec<(u64, Size)> = cells.filter_map(|(cell, is_needed)| is_needed.then_some(cell)).collect();
        // A check stands for its own cell's rows, all of them.
        let max_rows = if self.task.has_checks && !self.task.pools { usize::MAX } else { self.options.max_rows() };
        let usual = if cells.len() == self.hashes.len() { Take::Everything } else { Take::Nothing };
        let takes = cells.iter().map(|&(hash, size)| (hash, Take::at_most(max_rows, size)));
        let by_cell = takes.filter(|&(_, take)| take != usual).collect();
        (cells, Plan { seed: self.options.seed, usual, by_cell })
    }

    pub fn add_alone(&mut self, hash: u64, alone: Alone) -> Result<()> {
        let cell = *self.index.get(&hash).ok_or(Error::TableChanged)? as usize;
        self.alone[cell] = Some(Box::new(alone));
        Ok(())
    }

    /// A cell's rows as they score alone.
    fn streamed(&self, cell: usize) -> Histogram {
        let unranked = || Histogram { bins: vec![Bin::plain(self.sizes[cell].totals.into())] };
        self.tallied.as_ref().map_or_else(unranked, |(_, tally)| tally.histogram(cell))
    }

    fn held_out(&self, cell: usize) -> (Histogram, Totals) {
        let (histogram, totals) = (self.streamed(cell), self.sizes[cell].totals);
        match &self.shared {
            Some(shared) => shared.held_out(self.hashes[cell], histogram, totals),
            None => (histogram, totals),
        }
    }

    fn evidence(&self, cell: usize) -> Evidence {
        let (histogram, independent) = self.held_out(cell);
        let is_coarse = self.shared.as_ref().is_some_and(|shared| shared.is_coarse);
        let evidence = Evidence::from_histogram(histogram, independent, is_coarse, self.options.design);
        Evidence { totals: self.sizes[cell].totals, ..evidence }
    }
}
