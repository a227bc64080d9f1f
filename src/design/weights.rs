//! Survey weights and efforts: checked, and for each observation.

use super::{Observation, Observations};
use crate::error::Result;
use crate::stats::{Count, ExactSum};
use crate::table::Group;
use crate::table::column::Column;

/// Sums of squares of values in this range neither overflow nor vanish.
const RANGE: [f64; 2] = [1e-100, 1e100];

/// A number for each row, which is 1 unless a column gives it.
#[derive(Default)]
pub struct Factor {
    values: Option<Vec<f64>>,
    largest: f64,
}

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
        Ok(Self { values: Some(values), largest })
    }

    pub fn is_given(&self) -> bool {
        self.values.is_some()
    }

    pub fn varies(&self) -> bool {
        self.values.as_ref().is_some_and(|values| values.iter().any(|&value| value != self.largest))
    }

    /// No row's number is above this.
    pub fn largest(&self) -> f64 {
        if self.is_given() { self.largest } else { 1.0 }
    }

    #[inline(always)]
    pub fn of_row(&self, row: usize) -> f64 {
        self.values.as_ref().map_or(1.0, |values| values[row])
    }

    /// The mean over an observation's rows.
    #[inline(always)]
    pub fn of(&self, observations: &Observations, observation: &Observation) -> f64 {
        let Some(values) = &self.values else { return 1.0 };
        match observations.rows(observation) {
            [only] => values[only.row as usize],
            rows => ExactSum::of(self.largest, rows.iter().map(|entry| values[entry.row as usize])) / rows.len() as f64,
        }
    }

    /// What an observation adds to `total`: copies have the weight of them all.
    #[inline(always)]
    pub fn sum(&self, observations: &Observations, observation: &Observation) -> f64 {
        self.of(observations, observation) * f64::from(observations.weight(observation).rows)
    }

    /// The sum over all rows, or over all units if there are units.
    pub fn total(&self, observations: &Observations, labeled: &[bool]) -> Count<f64> {
        let Some(values) = &self.values else { return observations.total.into() };
        let mut sums = [ExactSum::new(self.largest); 2];
        if observations.are_units() {
            observations.for_each(|unit| sums[usize::from(unit.labeled)].add(self.of(observations, &unit)));
        } else {
            values.iter().zip(labeled).for_each(|(&value, &labeled)| sums[usize::from(labeled)].add(value));
        }
        Count::from_classes(sums.map(ExactSum::value))
    }
}
