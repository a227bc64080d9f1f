//! The steps from a table's census to its model. Whoever moves the rows calls them in this order.

use foldhash::HashMap;

use super::Chunk;
use super::cell::{Alone, Cell, inherit};
use super::census::{Census, Size};
use super::placer::{Placed, Placer};
use super::plan::{Plan, Take};
use super::pool::{Members, Pool};
use super::shared::Shared;
use super::sum::Sums;
use super::tally::Tally;
use super::verify::Verified;
use crate::error::{Error, Result};
use crate::evidence::histogram::{Bin, Histogram};
use crate::evidence::{Ceiling, Evidence, Finding};
use crate::kernels::parallel;
use crate::model::{Fitted, Model, Scorer};
use crate::options::Options;
use crate::report::{Estimate, Status};
use crate::stats::Totals;

/// With this many labels, a cell can learn a ranking and a curve of its own.
pub const ENOUGH_LABELS: u64 = 100;
/// A cell differs from the rest if its own ranking has this much more signal than the shared one.
const DIFFERS: f64 = 1.1;
/// A label frequency above this may be a leak in that cell alone, which only its columns can show.
const SUSPECT_C: f64 = 0.9;
/// With this many labels, a cell's own chances by bin are better than the shared ones, shifted.
const LABELS_FOR_CHANCES: u64 = 1000;

/// What a table has, and what is asked of it.
#[derive(Clone, Copy, serde::Deserialize)]
pub struct Task {
    pub pools: bool,
    /// Whether rows will be scored later.
    pub scores_rows: bool,
    pub has_factors: bool,
    pub has_checks: bool,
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
        let needs_own = |cell: usize| match (&self.shared, &self.tallied) {
            _ if !self.task.pools => true,
            (Some(_), None) => self.hashes.len() > 1,
            _ if self.hashes.len() == 1 || self.sizes[cell].totals.labeled < ENOUGH_LABELS => false,
            (Some(shared), _) => {
                let evidence = self.evidence(cell);
                let is_clear = |ceiling: &Ceiling| ceiling.has_plateau && ceiling.posterior.quantile(0.5) < SUSPECT_C;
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

    /// The result of a cell that keeps its own answer.
    fn apart(&self, cell: usize) -> Option<Cell> {
        let alone = self.alone[cell].as_deref()?;
        let is_pooled =
            self.task.pools && self.shared.as_ref().is_some_and(|shared| shared.evidence.ceiling().is_some());
        let differs = || {
            let shared = Alone::from_evidence(&self.evidence(cell), &self.options);
            alone.estimate.status == Status::PossibleLeak
                || (alone.estimate.class_prior.is_some() && alone.signal > DIFFERS * shared.signal)
        };
        (!is_pooled || differs()).then(|| alone.into_cell())
    }

    /// Step 5.
    pub fn finish(mut self) -> Result<Model> {
        if self.tallied.as_ref().is_some_and(|(_, tally)| !tally.is_complete()) {
            return Err(Error::TableChanged);
        }
        let checks = self.tallied.as_mut().map_or(Vec::new(), |(_, tally)| std::mem::take(&mut tally.checks));
        let n_cells = self.hashes.len();
        let apart = |cell| self.apart(cell).map(Box::new);
        let mut apart = parallel::map(n_cells * 64, 0..n_cells, apart);
        if let (Some(shared), [only @ None]) = (&self.shared, apart.as_mut_slice()) {
            *only = Some(Box::new(Alone::from_evidence(&shared.evidence, &self.options).into_cell()));
        }
        let (is_coarse, overlap) =
            self.shared.as_ref().map_or((false, 1.0), |shared| (shared.is_coarse, shared.overlap));
        let members = |wanted: &dyn Fn(usize) -> bool| {
            (0..n_cells).filter(|&cell| wanted(cell)).map(|cell| (cell, self.sizes[cell].totals)).collect()
        };
        let histogram = &|cell| self.held_out(cell);
        let pooled = Members { cells: members(&|cell| apart[cell].is_none()), histogram, is_coarse, overlap };
        let sample = self.shared.as_ref().map(|shared| &shared.evidence);
        let pool =
            sample.filter(|_| !pooled.cells.is_empty()).and_then(|sample| Pool::learn(&pooled, sample, &self.options));

        let result = |cell: usize| match (&apart[cell], &pool) {
            (Some(found), _) => **found,
            (None, Some(pool)) => pool.cell(cell, self.sizes[cell].totals),
            (None, None) => {
                let mut evidence = self.evidence(cell);
                let fault = sample.map(|sample| &sample.finding).filter(|&finding| *finding == Finding::Leak);
                inherit(&mut evidence, fault.unwrap_or(&Finding::NoSignal));
                Alone::from_evidence(&evidence, &self.options).into_cell()
            }
        };
        let mut cells = parallel::map(n_cells * 4096, 0..n_cells, result);
        let whole = pool.as_ref().map(|pool| &pool.whole).or(sample);
        let mut status = whole.map_or(Status::Ok, |whole| Estimate::from_evidence(whole, &self.options).status);

        let streamed = |cell| self.streamed(cell);
        let verified = (self.task.pools && !checks.is_empty()).then(|| {
            let has_copies = sample.is_some_and(|sample| sample.independent != sample.totals);
            Verified::apply(&mut cells, checks, has_copies, streamed, &self.options)
        });
        if cells.iter().any(|cell| cell.estimate.status == Status::Verified) {
            status = Status::Verified;
        }

        let scorer = whole.filter(|_| self.task.scores_rows && self.tallied.is_some()).map(|whole| {
            let all = &Members { cells: members(&|_| true), histogram, is_coarse, overlap }.sum(|_, _| 1.0).0;
            let own = &|cell: usize| {
                let fewest = if apart[cell].is_some() { ENOUGH_LABELS } else { LABELS_FOR_CHANCES };
                (self.sizes[cell].totals.labeled >= fewest).then(|| {
                    let mut evidence = self.evidence(cell);
                    inherit(&mut evidence, &whole.finding);
                    evidence
                })
            };
            let sums = &Sums { cells: &cells, options: &self.options, overlap, whole: status };
            Scorer::learn(&Fitted { sums, whole, all, own, streamed: &streamed, verified: verified.as_ref() })
        });
        let ranker = self.tallied.take().map(|(placer, _)| placer.ranker);
        Ok(Model { options: self.options, cells, overlap, status, rows: ranker.zip(scorer) })
    }
}
