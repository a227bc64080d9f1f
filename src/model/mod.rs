//! A fitted table: its cells' results, and what it takes to score rows later.

pub mod file;
pub mod mixture;
mod ranker;
mod rows;
mod scorer;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use ranker::Ranker;
pub use rows::Share;
pub use scorer::{Fitted, Scorer};

use crate::groups::cell::Cell;
use crate::groups::sum::Sums;
use crate::options::Options;
use crate::report::Status;
use crate::stats::Totals;

/// Its fields, and those of all that it holds, make the format of a saved file.
#[derive(Serialize, Deserialize)]
pub struct Model {
    pub options: Options,
    pub cells: Vec<Cell>,
    pub overlap: f64,
    /// That of the table as a whole.
    pub status: Status,
    /// None if no ranking was learned.
    pub rows: Option<(Arc<Ranker>, Scorer)>,
}

impl Model {
    pub fn sums(&self) -> Sums<'_> {
        Sums { cells: &self.cells, options: &self.options, overlap: self.overlap, whole: self.status }
    }

    /// Whether a model from a file is safe to use.
    fn is_valid(&self) -> bool {
        let fits = |(ranker, scorer): &(Arc<Ranker>, Scorer)| {
            ranker.is_valid() && scorer.is_valid(self.cells.len(), ranker.edges.n_bins())
        };
        // Any sum of counts must fit Polars' integers.
        let n_rows = self.cells.iter().try_fold(0, |sum: i64, Cell { estimate, .. }| {
            let Totals { rows, labeled } = estimate.totals;
            sum.checked_add_unsigned(rows.max(estimate.n_independent)).filter(|_| labeled <= rows)
        });
        n_rows.is_some() && self.rows.as_ref().is_none_or(fits)
    }
}
