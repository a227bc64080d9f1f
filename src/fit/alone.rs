//! Cells that are fitted alone, each with a ranking of its own.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::{Fit, Task};
use crate::design::census::{Census, Size};
use crate::design::chunk::Chunk;
use crate::error::Result;
use crate::infer::cell::Cell;
use crate::infer::labels::FromLabels;
use crate::infer::posterior::Posterior;
use crate::infer::set::{ENOUGH_LABELS, Table};
use crate::infer::signal::has_signal;
use crate::infer::status::Status;
use crate::infer::{FEWEST_LABELS_FOR_C, Pool};
use crate::kernels::parallel;
use crate::options::{Method, Options};
use crate::paper::Paper;
use crate::stats::Count;
use crate::stats::ranks::auc_z;
use crate::table::Group;

/// A label frequency above this may be a leak in that cell alone, which only its columns can show.
const SUSPECT_C: f64 = 0.9;
const DISPLACED: f64 = 0.02;

/// What any machine needs to fit cells alone.
#[derive(Serialize, Deserialize)]
pub struct Examiner {
    pub options: Options,
    /// The cells of which it gets only a sample.
    pub sampled: HashMap<u64, Size>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Alone {
    pub cell: Cell,
    /// How well its ranking parts labelled rows from the rest, in standard errors.
    signal: f64,
}

impl Examiner {
    /// The result of each cell of a chunk, which must hold all the rows that were kept of it.
    pub fn examine(&self, chunk: &Chunk) -> Result<Vec<(u64, Alone)>> {
        let of_cell = |(hash, rows): (u64, Vec<u32>)| {
            Ok((hash, chunk.rows.with_rows(&rows, |group| alone(group, self.sampled.get(&hash), &self.options))?))
        };
        parallel::map(chunk.rows.cells(), chunk.rows_by_cell(), of_cell).into_iter().collect()
    }
}

/// `size` is that of the cell, if `group` is only a sample of it.
pub fn alone(group: &Group, size: Option<&Size>, options: &Options) -> Result<Alone> {
    if let Method::Paper(paper) = &options.method {
        let (count, weight): (_, Count<f64>) = (group.count().into(), group.count().into());
        let labels = match Status::from_counts(count) {
            Some(status) => FromLabels::refused(status, options.design),
            None => {
                let c = Paper::new(&group.varying(), paper, options.seed)?.label_frequency().clamp(0.0, 1.0);
                FromLabels::exact(
                    Status::UpperBound,
                    Some((weight.labeled / c - weight.labeled).min(weight.unlabeled())),
                )
            }
        };
        let cell = Cell::new(count, count.rows, weight, &labels);
        return Ok(Alone { cell: Table::new(options, vec![cell], 1.0, labels.status).cells.remove(0), signal: 0.0 });
    }
    let chunk = Chunk::of(group);
    let fit = match size {
        None => Fit::of_group(&chunk, options, Task::default())?,
        Some(size) => {
            let task = Task { has_only_a_sample: true, ..Task::default() };
            let mut fit = Fit::new(options.clone(), task, &Census::of_one(size.clone()), vec![0])?;
            fit.next_pass()?;
            fit.add_sample(&chunk, false)?;
            fit
        }
    };
    let pool = fit.pool(vec![0]);
    let signal = pool.as_ref().map_or(0.0, |pool| auc_z(pool.profile.curve().bins.into_iter()));
    Ok(Alone { cell: fit.table(pool.as_ref()).cells.remove(0), signal })
}

impl Pool<'_> {
    /// Whether a ranking of its own might tell a cell more than the shared one does.
    pub(super) fn may_not_suit(&self, cell: usize, size: &Size) -> bool {
        if size.totals.labeled < FEWEST_LABELS_FOR_C || self.given_frequency(cell).is_some() {
            return false;
        }
        let curve = self.profile_of(cell).curve();
        let is_clear = |own: Posterior| own.status() == Status::Ok && own.c() < SUSPECT_C;
        match size.totals.labeled < ENOUGH_LABELS {
            true => !has_signal(&curve) || self.is_displaced(cell),
            false => self.posterior.is_err() || !Posterior::new(&curve, size.totals, false).is_ok_and(is_clear),
        }
    }

    /// Whether a cell keeps the result of its own ranking.
    pub(super) fn yields_to(&self, cell: usize, alone: &Alone) -> bool {
        let is_sharper = || alone.signal > auc_z(self.profile_of(cell).curve().bins.into_iter());
        self.posterior.is_err()
            || alone.cell.label_status == Status::PossibleLeak
            || (alone.cell.hidden.is_some() && (is_sharper() || self.is_displaced(cell)))
    }

    /// Whether a cell has next to no rows in the lower half of the ranking, as when an instrument reads high.
    fn is_displaced(&self, cell: usize) -> bool {
        let (own, half, mut below) = (self.profile_of(cell), self.profile.weight().rows / 2.0, 0.0);
        let lower = self.profile.bins.iter().zip(&own.bins).rev().take_while(|(bin, _)| {
            below += bin.weight.rows;
            below - bin.weight.rows < half
        });
        lower.map(|(_, bin)| bin.weight.rows).sum::<f64>() < DISPLACED * own.weight().rows
    }
}
