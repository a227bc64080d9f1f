//! Survey weights and efforts.

use serde::{Deserialize, Serialize};

use super::order::Entry;
use crate::error::Result;
use crate::stats::ExactSum;
use crate::table::Group;
use crate::table::column::Column;

/// Sums of squares of values in this range neither overflow nor vanish.
const RANGE: [f64; 2] = [1e-100, 1e100];
const MOST_LEVELS: usize = 16;

/// A number for each row, which is 1 unless a column gives it.
#[derive(Default)]
pub struct Factor(Option<Vec<f64>>);

impl Factor {
    pub fn weights(group: &Group) -> Result<Self> {
        group.weight.map_or(Ok(Self::default()), |column| Self::read("weight", column))
    }

    pub fn efforts(group: &Group) -> Result<Self> {
        let Some(column) = group.effort else { return Ok(Self::default()) };
        let efforts = Self::read("effort", column)?;
        if group.labeled.iter().enumerate().any(|(row, &labeled)| labeled && efforts.of_row(row) == 0.0) {
            return Err(column.refusal("effort", "0 on a labelled row", "no label can come without effort"));
        }
        Ok(efforts)
    }

    fn read(role: &'static str, column: Column) -> Result<Self> {
        let values = column.read(&mut Vec::new()).to_vec();
        if values.iter().any(|value| value.is_nan()) {
            return Err(column.refusal(role, "a null or NaN", "every row needs a number"));
        }
        let (least, largest) =
            values.iter().fold((0f64, 0f64), |(low, high), &value| (low.min(value), high.max(value)));
        if least < 0.0 || largest == f64::INFINITY {
            let value = if least < 0.0 { least } else { largest };
            return Err(column.refusal(role, value, "it must be finite, and 0 or more"));
        }
        if largest > 0.0 && !(RANGE[0]..=RANGE[1]).contains(&largest) {
            return Err(column.refusal(role, format!("{largest:e}"), "its scale must be from 1e-100 to 1e100"));
        }
        Ok(Self(Some(values)))
    }

    pub fn varies(&self) -> bool {
        self.0.as_ref().is_some_and(|values| values.iter().any(|&value| value != values[0]))
    }

    #[inline(always)]
    pub fn of_row(&self, row: usize) -> f64 {
        self.0.as_ref().map_or(1.0, |values| values[row])
    }

    #[inline(always)]
    pub fn mean(&self, rows: &[Entry]) -> f64 {
        match (&self.0, rows) {
            (None, _) => 1.0,
            (Some(values), [only]) => values[only.row as usize],
            (Some(values), _) => ExactSum::of(rows.iter().map(|entry| values[entry.row as usize])) / rows.len() as f64,
        }
    }
}

/// Effort cut at its quantiles, so that rows can be counted by it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct EffortLevels {
    /// The highest effort of each level but the last.
    pub cuts: Vec<f64>,
    /// Each level's mean. There are none without `effort=`.
    pub means: Vec<f64>,
}

impl EffortLevels {
    pub fn new(mut efforts: Vec<f64>) -> Self {
        efforts.sort_unstable_by(f64::total_cmp);
        let (mut levels, mut rest) = (Self::default(), efforts.as_slice());
        while let Some(&least) = rest.first() {
            // Rows without any effort can have no label, so they stand apart.
            let cut = if least == 0.0 { 0.0 } else { rest[(rest.len() - 1) / (MOST_LEVELS - levels.means.len())] };
            let level;
            (level, rest) = rest.split_at(rest.partition_point(|&effort| effort <= cut));
            levels.means.push(level.iter().sum::<f64>() / level.len() as f64);
            levels.cuts.extend(rest.first().map(|next| if cut == 0.0 { 0.0 } else { cut.midpoint(*next) }));
        }
        levels
    }

    pub fn count(&self) -> usize {
        self.cuts.len() + 1
    }

    #[inline(always)]
    pub fn of(&self, effort: f64) -> u8 {
        self.cuts.partition_point(|&cut| cut < effort) as u8
    }
}
