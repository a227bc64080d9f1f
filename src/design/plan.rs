//! Which rows of a table a sample keeps, in whatever order and on whichever machine they pass.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::census::Size;
use super::chunk::Chunk;
use super::order::shared_keys;
use super::rates::sampling_rates;
use super::thinning::{self, ALWAYS, NEVER, Repeats};
use crate::error::Result;
use crate::kernels::parallel::{self, PIECE};
use crate::kernels::random::mix;
use crate::stats::{Count, ratio};
use crate::table::column::Column;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Take {
    Nothing,
    Everything,
    /// These shares of the unlabelled and of the labelled observations, and at least the second of those with a check.
    Shares([f64; 2], f64),
}

impl Take {
    /// What leaves about `max_rows` rows, and as many more checks.
    pub fn at_most(max_rows: usize, size: &Size) -> Self {
        if size.rows <= max_rows as u64 {
            return Self::Everything;
        }
        let most = max_rows as f64 * size.totals.rows as f64 / size.examples as f64;
        Self::Shares(sampling_rates(size.totals, most), ratio(most, size.checked().rows as f64).min(1.0))
    }

    pub fn expected_rows(self, size: &Size) -> u64 {
        match self {
            Self::Nothing => 0,
            Self::Everything => size.rows,
            Self::Shares(rates, _) => {
                let kept = Count::<f64>::from(size.totals).times(rates).rows;
                (kept * size.examples as f64 / size.totals.rows as f64).ceil() as u64
            }
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Plan {
    pub seed: u64,
    pub usual: Take,
    pub by_cell: HashMap<u64, Take>,
    /// Identical rows are thinned within their cell. A table of one cell is sampled alike whatever its keys.
    pub has_several_cells: bool,
}

impl Plan {
    pub fn keeps_all(&self) -> bool {
        self.usual == Take::Everything && self.by_cell.is_empty()
    }

    pub fn take(&self, cell: u64) -> Take {
        if self.by_cell.is_empty() { self.usual } else { self.by_cell.get(&cell).copied().unwrap_or(self.usual) }
    }

    /// Each row's priority and rate, from which `thinning::is_kept` decides.
    pub fn priorities(&self, chunk: &Chunk) -> Result<(Vec<f64>, Vec<f64>)> {
        let rows = &chunk.rows;
        let results = rows.verified.map_or(Vec::new(), |column| column.read(&mut Vec::new()).to_vec());
        let result = |row: usize| results.get(row).copied().filter(|result| !result.is_nan());
        let draw = |row: usize, labeled: bool, is_checked: bool, key: u64| match self.take(chunk.cells[row]) {
            Take::Nothing => (NEVER, 0.0),
            Take::Everything => (ALWAYS, 1.0),
            Take::Shares(rates, of_checks) => {
                let rate = rates[usize::from(labeled)].max(if is_checked { of_checks } else { 0.0 });
                (thinning::priority(key, rate), rate)
            }
        };
        let (Some(ids), Some(units)) = (rows.unit, chunk.units(self.seed)?) else {
            let others = [rows.score, rows.weight, rows.effort, rows.verified, rows.review, rows.cluster];
            let others = others.into_iter().chain([rows.cluster_stratum]).flatten();
            let columns: Vec<Column> = rows.features.iter().copied().chain(others).collect();
            let keys = shared_keys(rows, &columns, self.seed);
            let (mut priorities, mut rates) = (vec![0.0; keys.len()], vec![0.0; keys.len()]);
            let pieces = priorities.chunks_mut(PIECE).zip(rates.chunks_mut(PIECE)).zip((0..).step_by(PIECE));
            parallel::map(keys.len(), pieces, |((priorities, rates), first)| {
                for ((priority, rate), row) in priorities.iter_mut().zip(rates).zip(first..) {
                    let (labeled, cell) =
                        (rows.labeled[row], if self.has_several_cells { chunk.cells[row] } else { 0 });
                    (*priority, *rate) =
                        draw(row, labeled, result(row).is_some(), mix(keys[row] ^ cell, labeled.into()));
                }
            });
            return Ok((priorities, rates));
        };

        let mut priorities = vec![NEVER; rows.n_rows()];
        units.for_each(|unit| {
            let (all, first) = (units.rows(&unit), units.rows(&unit)[0].row as usize);
            let checked = all.iter().filter(|entry| result(entry.row as usize).is_some());
            let (priority, rate) =
                draw(first, unit.labeled, checked.clone().next().is_some(), mix(ids.identity(first), !self.seed));
            if thinning::is_kept(priority, rate, 0) {
                let kept = if self.take(chunk.cells[first]) == Take::Everything { all } else { units.examples(&unit) };
                // A unit keeps its label and its checks even if it isn't judged by those rows.
                for entry in kept.iter().chain(all.iter().find(|entry| entry.labeled)).chain(checked) {
                    priorities[entry.row as usize] = ALWAYS;
                }
            }
        });
        Ok((priorities, vec![1.0; rows.n_rows()]))
    }

    /// The rows that it keeps of a `table` that is all in one chunk, and whether identical ones were thinned.
    pub fn kept_rows(&self, table: &Chunk) -> Result<(Vec<u32>, bool)> {
        if self.keeps_all() {
            return Ok(((0..table.rows.n_rows() as u32).collect(), false));
        }
        let ((priorities, rates), mut repeats) = (self.priorities(table)?, Repeats::default());
        repeats.find(&[&priorities]);
        let is_kept = |row: &u32| repeats.keeps(priorities[*row as usize], rates[*row as usize]);
        Ok(((0..priorities.len() as u32).filter(is_kept).collect(), !repeats.is_empty()))
    }
}
