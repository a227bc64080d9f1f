//! The passes from a table's census to its model.
//!
//! Whoever holds the rows asks `Fit::next_pass` for a pass, makes it, and hands back what it found, until there is none.

pub mod alone;
pub mod labels;
mod learn;

use std::sync::Arc;

use foldhash::HashMap;

use crate::counts::Counts;
use crate::counts::placer::{Placed, Placer};
use crate::counts::tally::Tally;
use crate::design::census::{Census, Size};
use crate::design::chunk::Chunk;
use crate::design::plan::{Plan, Take};
use crate::error::{Error, Result};
use crate::infer::Pool;
use crate::infer::cell::Cell;
use crate::infer::labels::FromLabels;
use crate::infer::set::{ENOUGH_LABELS, Table};
use crate::infer::status::Status;
use crate::kernels::parallel;
use crate::kernels::random::mix;
use crate::model::Model;
use crate::model::scorer::Scorer;
use crate::options::Options;
use alone::{Alone, Examiner};
use learn::Learned;

/// What is asked of a fit beyond its estimates.
#[derive(Clone, Copy, Default)]
pub struct Task {
    pub scores_rows: bool,
    /// Whether the model will score new rows too.
    pub predicts: bool,
    /// It then stops once it has learned from its sample.
    pub plans_checks: bool,
    /// The class prior, if the user knows it.
    pub prior: Option<f64>,
}

pub enum Pass {
    /// Give `add_sample` all the rows that the plan keeps.
    Sample(Plan),
    /// Put all rows through the placer, for `add_placed`.
    Place(Placer),
    /// Put the rows that the plan keeps through the examiner, whole cells at a time, for `add_alone`.
    /// Each of those cells comes with the rows that are expected of it.
    Examine(Plan, Box<Examiner>, Vec<(u64, u64)>),
}

/// The last pass that was handed out or skipped.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Census,
    Sample,
    Probe,
    Place,
    Examine,
}

pub struct Fit {
    options: Options,
    task: Task,
    hashes: Vec<u64>,
    index: HashMap<u64, u32>,
    sizes: Arc<[Size]>,
    total: Size,
    largest_weight: Option<f64>,
    has_strata: bool,
    has_units: bool,
    has_chances_of_unpicked_rows: bool,
    stage: Stage,
    learned: Option<Learned>,
    has_identical_rows: bool,
    tally: Option<Tally>,
    streamed: Option<Counts>,
    alone: Vec<Option<Box<Alone>>>,
}

impl Fit {
    /// `hashes` are those of the census's cells in the order of their keys.
    pub fn new(options: Options, task: Task, census: &Census, hashes: Vec<u64>) -> Result<Self> {
        let total = census.total()?;
        Ok(Self {
            options,
            task,
            index: hashes.iter().copied().zip(0..).collect(),
            sizes: hashes.iter().map(|hash| census.sizes.get(hash).cloned().unwrap_or_default()).collect(),
            alone: vec![None; hashes.len()],
            hashes,
            largest_weight: census.largest_weight,
            has_strata: census.has_strata,
            has_units: census.has_units,
            has_chances_of_unpicked_rows: census.has_chances_of_unpicked_rows(&total),
            total,
            stage: Stage::Census,
            learned: None,
            has_identical_rows: false,
            tally: None,
            streamed: None,
        })
    }

    /// The fit of one group, with all its passes made.
    pub fn of_group(group: &Chunk, options: &Options, task: Task) -> Result<Self> {
        let mut census = Census::default();
        census.add(group)?;
        Self::new(options.clone(), task, &census, vec![0])?.in_memory(group)
    }

    /// Makes all passes over a `table` that is in one chunk.
    pub fn in_memory(mut self, table: &Chunk) -> Result<Self> {
        while let Some(pass) = self.next_pass()? {
            match pass {
                Pass::Sample(plan) => {
                    let (rows, has_identical_rows) = plan.kept_rows(table)?;
                    table.with_rows(&rows, |sample| self.add_sample(sample, has_identical_rows))?;
                }
                Pass::Place(placer) => self.add_placed(&placer.place(table)?)?,
                Pass::Examine(plan, examiner, _) => {
                    self.add_alone(table.with_rows(&plan.kept_rows(table)?.0, |cells| examiner.examine(cells))?)?;
                }
            }
        }
        Ok(self)
    }

    pub fn next_pass(&mut self) -> Result<Option<Pass>> {
        while self.stage != Stage::Examine && !(self.task.plans_checks && self.stage == Stage::Sample) {
            let pass;
            (self.stage, pass) = match self.stage {
                Stage::Census => (Stage::Sample, self.sample()),
                Stage::Sample => (Stage::Probe, self.probe()),
                Stage::Probe => (Stage::Place, self.place()),
                _ => (Stage::Examine, self.examine()?),
            };
            if pass.is_some() {
                return Ok(pass);
            }
        }
        Ok(None)
    }

    fn cell(&self, hash: u64) -> Option<usize> {
        self.index.get(&hash).map(|&cell| cell as usize)
    }

    fn pools(&self) -> bool {
        self.options.is_forest() && (self.options.pool || self.hashes.len() == 1)
    }

    fn has_checks(&self) -> bool {
        self.total.checked().rows > 0
    }

    fn is_whole_in_its_sample(&self) -> bool {
        self.total.rows <= self.options.max_rows() as u64
    }

    fn plan(&self, usual: Take, by_cell: HashMap<u64, Take>) -> Plan {
        Plan { seed: self.options.seed, usual, by_cell, has_several_cells: self.hashes.len() > 1 }
    }

    /// The sample that the shared ranking is learned from.
    fn sample(&self) -> Option<Pass> {
        let is_needed = self.options.is_forest() && (self.pools() || self.task.scores_rows) && self.total.rows > 0;
        is_needed
            .then(|| Pass::Sample(self.plan(Take::at_most(self.options.max_rows(), &self.total), HashMap::default())))
    }

    /// Some whole cells, if the sample was thin and showed rows that may depend on one another.
    fn probe(&self) -> Option<Pass> {
        let (is_suspect, max_rows) =
            (self.has_identical_rows || self.learned.as_ref()?.has_copies, self.options.max_rows());
        if !is_suspect || self.hashes.len() == 1 || self.is_whole_in_its_sample() || self.has_units {
            return None;
        }
        let mut cells: Vec<(u64, &Size)> = self.hashes.iter().copied().zip(self.sizes.iter()).collect();
        cells.sort_unstable_by_key(|&(hash, size)| (size.rows > max_rows as u64, mix(hash, self.options.seed)));
        let mut rows = 0;
        let picked = cells.into_iter().take_while(|(_, size)| {
            rows += size.rows;
            rows == size.rows || rows <= max_rows as u64
        });
        Some(Pass::Sample(
            self.plan(Take::Nothing, picked.map(|(hash, size)| (hash, Take::at_most(max_rows, size))).collect()),
        ))
    }

    pub fn add_sample(&mut self, sample: &Chunk, has_identical_rows: bool) -> Result<()> {
        // Identical rows in different cells would otherwise take each other's places by row order.
        let mut order: Vec<u32> = (0..sample.cells.len() as u32).collect();
        order.sort_by_key(|&row| sample.cells[row as usize]);
        self.has_identical_rows |= has_identical_rows;
        sample.with_rows(&order, |sample| {
            if let Some(learned) = &mut self.learned {
                return learned.repeats.probe(sample, self.options.seed);
            }
            let is_whole =
                |rows: &[u64]| self.cell(rows[0]).is_some_and(|cell| self.sizes[cell].rows == rows.len() as u64);
            if order.is_empty() || (self.is_whole_in_its_sample() && !sample.cells.chunk_by(u64::eq).all(is_whole)) {
                return Err(Error::TableChanged);
            }
            self.learned = Some(sample.as_one_group(|all| self.learn(sample, all))?);
            Ok(())
        })
    }

    /// Every row along the shared ranking, unless the sample has told all that is needed.
    fn place(&mut self) -> Option<Pass> {
        let learned = self.learned.as_ref()?;
        let is_scored = self.is_whole_in_its_sample() && learned.are_scored_alike;
        (learned.counts.is_none() || (self.task.scores_rows && !is_scored)).then(|| {
            self.tally = Some(Tally::new(&self.sizes, learned.placer.rules.clone()));
            Pass::Place(learned.placer.clone())
        })
    }

    pub fn add_placed(&mut self, placed: &Placed) -> Result<()> {
        let index = |hash| self.index.get(&hash).map(|&cell| cell as usize);
        self.tally.as_mut().map_or(Ok(()), |tally| tally.add(placed, index))
    }

    /// The cells that don't pool, or that the shared ranking may not suit. Checks are as good along any ranking.
    fn examine(&mut self) -> Result<Option<Pass>> {
        if let (Some(tally), Some(learned)) = (self.tally.take(), &mut self.learned) {
            self.streamed = Some(tally.finish(learned.layout.clone(), std::mem::take(&mut learned.repeats))?);
        }
        let (n_cells, mut own) = (self.hashes.len(), (0..self.hashes.len()).collect::<Vec<_>>());
        if self.total.rows == 0 || (self.pools() && (n_cells == 1 || self.has_checks())) {
            return Ok(None);
        }
        if let Some(pool) = self.pools().then(|| self.pool(own.clone())).flatten() {
            let doubts = parallel::map(n_cells * 4096, 0..n_cells, |cell| pool.may_not_suit(cell, &self.sizes[cell]));
            own.retain(|&cell| doubts[cell]);
        }
        // A check stands for its own cell's rows, all of them.
        let max_rows = if self.has_checks() { usize::MAX } else { self.options.max_rows() };
        let usual = if own.len() == n_cells { Take::Everything } else { Take::Nothing };
        let takes = || {
            own.iter().map(|&cell| (self.hashes[cell], &self.sizes[cell], Take::at_most(max_rows, &self.sizes[cell])))
        };
        let plan = self.plan(usual, takes().filter(|one| one.2 != usual).map(|(hash, _, take)| (hash, take)).collect());
        let sampled =
            takes().filter(|one| one.2 != Take::Everything).map(|(hash, size, _)| (hash, size.clone())).collect();
        let rows = takes().map(|(hash, size, take)| (hash, take.expected_rows(size))).collect();
        Ok((!own.is_empty())
            .then(|| Pass::Examine(plan, Examiner { options: self.options.clone(), sampled }.into(), rows)))
    }

    pub fn add_alone(&mut self, found: Vec<(u64, Alone)>) -> Result<()> {
        for (hash, alone) in found {
            let cell = self.cell(hash).ok_or(Error::TableChanged)?;
            self.alone[cell] = Some(Box::new(alone));
        }
        Ok(())
    }

    pub fn placer(&self) -> Option<&Placer> {
        self.learned.as_ref().map(|learned| &learned.placer)
    }

    /// What the estimates are made from. There are none without rows or a shared ranking.
    pub fn counts(&self) -> Option<&Counts> {
        self.learned.as_ref()?.counts.as_ref().or(self.streamed.as_ref())
    }

    pub fn pool(&self, members: Vec<usize>) -> Option<Pool<'_>> {
        Some(Pool::new(self.counts()?, members, &self.options))
    }

    /// The table of a pool's cells or, without one, of cells that have no rows.
    pub fn table(&self, pool: Option<&Pool>) -> Table {
        let empty = |size: &Size| Cell::new(size.totals, 0, size.weight(), &FromLabels::exact(Status::NoLabels, None));
        let none = || Table::new(&self.options, self.sizes.iter().map(empty).collect(), 1.0, Status::NoLabels);
        match pool.zip(self.task.prior) {
            Some((pool, prior)) => pool.table_with_prior(prior),
            None => pool.map_or_else(none, Pool::table),
        }
    }

    pub fn finish(mut self) -> Model {
        let (mut alone, all) = (std::mem::take(&mut self.alone), (0..self.hashes.len()).collect::<Vec<_>>());
        let mut pool = self.pool(all.clone());
        if let Some(whole) = pool.as_ref().filter(|_| self.pools()) {
            (0..).zip(&mut alone).for_each(|(cell, own)| _ = own.take_if(|own| !whole.yields_to(cell, own)));
        }
        let members: Vec<usize> = all.into_iter().filter(|&cell| alone[cell].is_none()).collect();
        if !members.is_empty() {
            pool =
                if members.len() < alone.len() { self.pool(members.clone()) } else { pool }.map(Pool::with_population);
        }
        let mut table = match members.is_empty() {
            true => Table::new(&self.options, Vec::new(), 1.0, pool.as_ref().map_or(Status::NoSignal, Pool::status)),
            false => self.table(pool.as_ref()),
        };
        let has_own_shape: Vec<bool> = alone
            .iter()
            .zip(self.sizes.iter())
            .map(|(own, size)| own.is_some() && size.totals.labeled >= ENOUGH_LABELS)
            .collect();
        if members.len() < alone.len() {
            let mut pooled = std::mem::take(&mut table.cells).into_iter();
            table.cells =
                alone.into_iter().filter_map(|own| own.map(|own| own.cell).or_else(|| pooled.next())).collect();
        }
        let mut group = 0;
        for (number, cell) in table.cells.iter_mut().enumerate().skip(1) {
            group += u32::from(!self.has_strata || self.sizes[number].group != self.sizes[number - 1].group);
            cell.group = group;
        }
        table.has_strata = self.has_strata;
        table.overlap = self.learned.as_ref().map_or(1.0, |learned| learned.layout.overlap);

        let scorer = pool.filter(|_| self.task.scores_rows).and_then(|pool| {
            let scored = self.streamed.as_ref().or(self.counts())?;
            Some(Scorer::learn(&table, self.placer()?, scored, &pool, |cell| has_own_shape[cell]))
        });
        Model { table, scorer, version: env!("CARGO_PKG_VERSION").to_owned() }
    }
}
