//! Which rows of a table a sample keeps, in whatever order and on whichever machine they pass.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::Chunk;
use super::census::Size;
use crate::design::order::row_keys;
use crate::design::sampling_rates;
use crate::design::thinning::{self, ALWAYS, NEVER};
use crate::error::Result;
use crate::kernels::parallel::{self, PIECE};
use crate::kernels::random::mix;
use crate::stats::Count;
use crate::table::column::Column;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Take {
    Nothing,
    Everything,
    /// These shares of the unlabelled and of the labelled observations.
    Shares([f64; 2]),
}

impl Take {
    /// What leaves about `max_rows` rows.
    pub fn at_most(max_rows: usize, size: Size) -> Self {
        if size.rows <= max_rows as u64 {
            return Self::Everything;
        }
        Self::Shares(sampling_rates(size.totals, max_rows as f64 * size.totals.rows as f64 / size.examples as f64))
    }

    pub fn expected_rows(self, size: &Size) -> u64 {
        match self {
            Self::Nothing => 0,
            Self::Everything => size.rows,
            Self::Shares(rates) => {
                let kept = Count::<f64>::from(size.totals).times(rates).rows;
                (kept * size.examples as f64 / size.totals.rows as f64).ceil() as u64
            }
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub seed: u64,
    pub usual: Take,
    pub by_cell: HashMap<u64, Take>,
}

impl Plan {
    /// Each row's priority and rate, from which `thinning::is_kept` decides.
    pub fn priorities(&self, chunk: &Chunk) -> Result<(Vec<f64>, Vec<f64>)> {
        let rows = &chunk.rows;
        let take = |row: usize| if self.by_cell.is_empty() { self.usual } else { self.take(chunk.cells[row]) };
        let draw = |row: usize, labeled: bool, key: u64| match take(row) {
            Take::Nothing => (NEVER, 0.0),
            Take::Everything => (ALWAYS, 1.0),
            Take::Shares(rates) => (thinning::priority(key, rates[usize::from(labeled)]), rates[usize::from(labeled)]),
        };
        let (Some(ids), Some(units)) = (rows.unit, chunk.units(self.seed)?) else {
            let others = [rows.score, rows.weight, rows.effort, rows.verified, rows.review];
            let columns: Vec<Column> = rows.features.iter().copied().chain(others.into_iter().flatten()).collect();
            let keys = row_keys(&columns, rows.n_rows(), self.seed);
            let (mut priorities, mut rates) = (vec![0.0; keys.len()], vec![0.0; keys.len()]);
            let pieces = priorities.chunks_mut(PIECE).zip(rates.chunks_mut(PIECE)).zip((0..).step_by(PIECE));
            parallel::map(keys.len(), pieces, |((priorities, rates), first)| {
                for ((priority, rate), row) in priorities.iter_mut().zip(rates).zip(first..) {
                    let labeled = rows.labeled[row];
                    (*priority, *rate) = draw(row, labeled, mix(keys[row] ^ chunk.cells[row], labeled.into()));
                }
            });
            return Ok((priorities, rates));
        };

        let mut priorities = vec![NEVER; rows.n_rows()];
        units.for_each(|unit| {
            let (all, first) = (units.rows(&unit), units.rows(&unit)[0].row as usize);
            let (priority, rate) = draw(first, unit.labeled, mix(ids.identity(first), !self.seed));
            if thinning::is_kept(priority, rate, 0) {
                let kept = if take(first) == Take::Everything { all } else { units.examples(&unit) };
                // A unit stays labelled even if it isn't judged by its labelled rows.
                for entry in kept.iter().chain(all.iter().find(|entry| entry.labeled)) {
                    priorities[entry.row as usize] = ALWAYS;
                }
            }
        });
        Ok((priorities, vec![1.0; rows.n_rows()]))
    }

    pub fn take(&self, cell: u64) -> Take {
        self.by_cell.get(&cell).copied().unwrap_or(self.usual)
    }
}
