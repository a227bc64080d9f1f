//! The first pass over a table: its cells and their exact totals.

use std::ops::AddAssign;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::ROWS_PER_UNIT;
use super::chunk::{Chunk, ids};
use super::records::{Record, Records};
use crate::error::{Error, Result};
use crate::stats::{Count, ExactSum, Totals};

/// With fewer labels than this, most may be false by chance.
const FEWEST_DENIED: u64 = 10;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Size {
    /// In units if there are units, and otherwise in rows.
    pub totals: Totals,
    pub rows: u64,
    /// The rows by which the units are judged.
    pub examples: u64,
    /// The hash of the cell's group, if there are strata.
    pub group: u64,
    /// Only a table with weights, checks or a known label frequency pays for these.
    details: Option<Box<Details>>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Details {
    /// Of the unlabelled and of the labelled rows.
    weights: [ExactSum; 2],
    with_weight: Totals,
    checked: Totals,
    with_chance: Totals,
    /// The lowest and the highest value of `label_frequency=`, where 0 is null.
    frequency: Option<[f64; 2]>,
}

impl Size {
    pub fn weight(&self) -> Count<f64> {
        let exact = |details: &Details| Count::from_classes(details.weights.map(ExactSum::value));
        self.details.as_deref().map_or(self.totals.into(), exact)
    }

    /// The rows whose weight is not 0.
    pub fn with_weight(&self) -> Totals {
        self.details.as_ref().map_or(self.totals, |details| details.with_weight)
    }

    pub fn checked(&self) -> Totals {
        self.details.as_ref().map_or(Totals::default(), |details| details.checked)
    }

    pub fn with_chance(&self) -> Totals {
        self.details.as_ref().map_or(Totals::default(), |details| details.with_chance)
    }

    pub fn label_frequency(&self) -> Option<f64> {
        Some(self.details.as_ref()?.frequency?[0]).filter(|&frequency| frequency > 0.0)
    }
}

impl AddAssign<&Self> for Size {
    #[inline(always)]
    fn add_assign(&mut self, other: &Self) {
        self.totals += other.totals;
        self.rows += other.rows;
        self.examples += other.examples;
        self.group = other.group;
        if let Some(more) = &other.details {
            **self.details.get_or_insert_default() += more;
        }
    }
}

impl AddAssign<&Self> for Details {
    fn add_assign(&mut self, other: &Self) {
        self.weights.iter_mut().zip(other.weights).for_each(|(sum, more)| *sum += more);
        self.with_weight += other.with_weight;
        self.checked += other.checked;
        self.with_chance += other.with_chance;
        other.frequency.into_iter().flatten().for_each(|frequency| self.see_frequency(frequency));
    }
}

impl Details {
    fn see_frequency(&mut self, seen: f64) {
        self.frequency = Some(self.frequency.map_or([seen; 2], |[low, high]| [low.min(seen), high.max(seen)]));
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Census {
    pub sizes: HashMap<u64, Size>,
    pub has_strata: bool,
    pub has_units: bool,
    /// None without `weight=`.
    pub largest_weight: Option<f64>,
    /// Over the unlabelled rows that have a chance of a check: the sums of the chances, and of their inverses.
    chances: [ExactSum; 2],
    /// The labelled rows that a check without a chance found negative.
    denied: u64,
    frequency_column: String,
}

impl Census {
    /// The census of one cell that has no checks.
    pub fn of_one(size: Size) -> Self {
        Self { sizes: [(0, size)].into_iter().collect(), ..Self::default() }
    }

    /// Returns a row of each cell that is new.
    pub fn add(&mut self, chunk: &Chunk) -> Result<Vec<u32>> {
        chunk.refuse_units_that_cross_strata()?;
        let (rows, units) = (&chunk.rows, chunk.units(0)?);
        let has_details = [rows.weight, rows.verified, rows.label_frequency].iter().any(Option::is_some);
        let (records, frequencies) = (Records::new(rows)?, self.frequencies(chunk)?);
        let groups = if chunk.strata.is_empty() { Vec::new() } else { ids(&chunk.by, rows.n_rows()) };
        self.has_strata |= !chunk.strata.is_empty();
        self.has_units |= units.is_some();

        let (mut sizes, mut new) = (std::mem::take(&mut self.sizes), Vec::new());
        let mut count = |row: usize, totals: Count, n_rows: usize, examples: usize, record: Option<Record>| {
            let size = sizes.entry(chunk.cells[row]).or_insert_with(|| {
                new.push(row as u32);
                Size::default()
            });
            let (rows, examples, group) = (n_rows as u64, examples as u64, groups.get(row).copied().unwrap_or(0));
            *size += &Size { totals: totals.into(), rows, examples, group, details: None };
            if let Some(record) = record {
                self.add_details(size.details.get_or_insert_default(), record, frequencies.get(row).copied());
            }
        };
        if units.is_none() && !has_details && !chunk.has_several_cells() && rows.n_rows() > 0 {
            count(0, rows.count(), rows.n_rows(), rows.n_rows(), None);
        } else {
            records.for_each(units.as_ref(), |record, own| {
                let (totals, examples) = (Count::of_row(record.labeled), own.len().min(ROWS_PER_UNIT));
                count(record.row, totals, own.len(), examples, has_details.then_some(record));
            });
        }
        self.sizes = sizes;
        self.largest_weight = self.largest_weight.filter(|_| rows.weight.is_some());
        Ok(new)
    }

    fn add_details(&mut self, details: &mut Details, record: Record, frequency: Option<f64>) {
        let one: Totals = Count::of_row(record.labeled).into();
        details.weights[usize::from(record.labeled)].add(record.weight);
        frequency.into_iter().for_each(|frequency| details.see_frequency(frequency));
        self.largest_weight = Some(self.largest_weight.unwrap_or(0.0).max(record.weight));
        if record.weight > 0.0 {
            details.with_weight += one;
        }
        if record.result.is_some() {
            details.checked += one;
        }
        match record.chance {
            None => self.denied += u64::from(record.labeled && record.result == Some(false)),
            Some(chance) => {
                details.with_chance += one;
                if !record.labeled {
                    self.chances.iter_mut().zip([chance, 1.0 / chance]).for_each(|(sum, term)| sum.add(term));
                }
            }
        }
    }

    fn frequencies(&mut self, chunk: &Chunk) -> Result<Vec<f64>> {
        let Some(column) = chunk.rows.label_frequency else { return Ok(Vec::new()) };
        self.frequency_column = column.name().to_owned();
        let values = column.read(&mut Vec::new()).to_vec();
        match values.iter().copied().filter(|&value| value <= 0.0 || value > 1.0).reduce(f64::min) {
            Some(value) => Err(self.frequency_refusal(value.to_string())),
            None => Ok(values.into_iter().map(|value| value.max(0.0)).collect()),
        }
    }

    fn frequency_refusal(&self, values: String) -> Error {
        let (role, range) = ("label_frequency", "above 0 and at most 1");
        Error::GroupValue { role, range, column: self.frequency_column.clone(), values }
    }

    /// Adds the census of other rows, as from another machine.
    pub fn merge(&mut self, other: &Self) {
        other.sizes.iter().for_each(|(&cell, size)| *self.sizes.entry(cell).or_default() += size);
        self.has_strata |= other.has_strata;
        self.has_units |= other.has_units;
        self.largest_weight = self.largest_weight.into_iter().chain(other.largest_weight).reduce(f64::max);
        self.chances.iter_mut().zip(other.chances).for_each(|(sum, more)| *sum += more);
        self.denied += other.denied;
        self.frequency_column = other.frequency_column.clone().max(std::mem::take(&mut self.frequency_column));
    }

    /// The size of the whole table, or what only the whole table shows to be wrong.
    pub fn total(&self) -> Result<Size> {
        let mut total = Size::default();
        for size in self.sizes.values() {
            if size.details.as_ref().and_then(|details| details.frequency).is_some_and(|[low, high]| low != high) {
                return Err(self.frequency_refusal("several".to_owned()));
            }
            total += size;
        }
        let Totals { rows, labeled } = total.totals;
        if total.checked().rows == rows && self.denied >= FEWEST_DENIED && 2 * self.denied > labeled {
            return Err(Error::FilledChecks { denied: self.denied, labeled });
        }
        Ok(total)
    }

    /// Whether `review=` gives the chances of rows that were not picked too.
    ///
    /// Picks stand for the rows without a chance, and have results. Chances on every row would stand for far more rows
    /// than there are, and add up to about the number of results.
    pub fn has_chances_of_unpicked_rows(&self, total: &Size) -> bool {
        let [rows, given, results] = [total.totals, total.with_chance(), total.checked()].map(|n| n.unlabeled() as f64);
        let [expected, stood_for] = self.chances.map(ExactSum::value);
        stood_for - given > 2.0 * (rows - given) && results < expected.midpoint(given)
    }
}
