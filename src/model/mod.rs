//! A fitted table: its cells' results, and what it takes to score rows later.

pub mod mixture;
pub mod rows;
pub mod scorer;

use crate::infer::set::Table;
use scorer::Scorer;

pub struct Model {
    pub table: Table,
    /// None unless rows are to be scored.
    pub scorer: Option<Scorer>,
    /// Of the polars-tice that fitted it.
    pub version: String,
}
