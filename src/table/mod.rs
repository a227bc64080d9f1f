//! One group's columns, read as numbers, flags or text.

pub mod column;
pub mod labels;
pub mod levels;
pub mod numerals;
pub mod values;

use column::Column;

use crate::error::{Error, Result};
use crate::stats::{Count, Totals};

/// Above any real use, and small enough that a query past it is refused before it takes the machine's memory.
pub const MAX_FEATURES: usize = 100_000;
pub const MAX_ROWS: usize = u32::MAX as usize;

#[derive(Clone, Default)]
pub struct Group<'a> {
    pub labeled: &'a [bool],
    pub features: Vec<Column<'a>>,
    pub score: Option<Column<'a>>,
    pub unit: Option<Column<'a>>,
    /// Ties together units that may be one, such as equal ids at two sites.
    pub family: Option<Column<'a>>,
    pub fold: Option<Column<'a>>,
    pub effort: Option<Column<'a>>,
    pub weight: Option<Column<'a>>,
    /// The true class of the rows that were checked.
    pub verified: Option<Column<'a>>,
    /// Each checked row's chance of being picked.
    pub review: Option<Column<'a>>,
    /// The class prior, if the user knows it.
    pub prior: Option<Column<'a>>,
    pub totals: Option<Totals>,
}

impl<'a> Group<'a> {
    /// The group without its constant features, which must change nothing.
    pub fn varying(&self) -> Self {
        let mut buffer = Vec::new();
        let features = self.features.iter().copied().filter(|column| !column.is_constant(&mut buffer)).collect();
        Self { features, ..self.clone() }
    }

    pub fn n_rows(&self) -> usize {
        self.labeled.len()
    }

    pub fn count(&self) -> Count {
        Count { rows: self.n_rows() as u32, labeled: self.labeled.iter().map(|&labeled| u32::from(labeled)).sum() }
    }

    /// The features or, without any, the score. Copies of a row have equal features but may be scored differently.
    pub fn described_by(&self) -> &[Column<'a>] {
        if self.features.is_empty() { self.score.as_slice() } else { &self.features }
    }

    pub fn known_prior(&self) -> Result<Option<f64>> {
        let Some(column) = self.prior.filter(|column| column.len > 0) else { return Ok(None) };
        let mut buffer = Vec::new();
        let refusal = |values: String| Err(Error::PriorValue { column: column.name().to_owned(), values });
        match column.slice(0, 1).read(&mut buffer)[0] {
            _ if !column.is_constant(&mut Vec::new()) => refusal("several".to_owned()),
            prior if prior.is_nan() => Ok(None),
            prior if (0.0..=1.0).contains(&prior) => Ok(Some(prior)),
            prior => refusal(prior.to_string()),
        }
    }

    /// The size of the job, for deciding whether to share it between cores.
    pub fn cells(&self) -> usize {
        self.n_rows() * self.features.len().max(1)
    }
}
