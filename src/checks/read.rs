//! Reads `verified=` and `review=` into checks.

use super::Check;
use crate::design::weights::Factor;
use crate::design::{Observation, Observations};
use crate::error::Result;
use crate::kernels::float::ordered;
use crate::table::Group;
use crate::table::column::{BLOCK, Column};

/// A check whose `group` and `bin` are still 0, with where it was made.
#[derive(Clone, Copy)]
pub struct Found {
    pub check: Check,
    pub observation: Observation,
    pub row: usize,
}

/// The rows of a column that are neither null nor NaN, in order, with their values.
#[derive(Default)]
pub struct Marks(Vec<(usize, f64)>);

impl Marks {
    /// The true classes, as 0 or 1.
    pub fn classes(group: &Group) -> Result<Self> {
        let rule = "a checked row is True or 1 if positive and False or 0 if negative, and the other rows are null";
        Self::read("verified", group.verified, |value| value == 0.0 || value == 1.0, rule)
    }

    fn chances(group: &Group) -> Result<Self> {
        let rule =
            "a picked row's chance is above 0 and at most 1, and the other rows are null, as tice.review leaves them";
        // No table has enough rows for a smaller chance, and the powers of its inverse could overflow.
        Self::read("review", group.review, |value| (1e-15..=1.0).contains(&value), rule)
    }

    fn read(role: &'static str, column: Option<Column>, is_valid: impl Fn(f64) -> bool, rule: &str) -> Result<Self> {
        let Some(column) = column else { return Ok(Self::default()) };
        let (mut marks, mut buffer) = (Vec::new(), Vec::new());
        for (block, first) in column.blocks().zip((0..).step_by(BLOCK)) {
            marks.extend((first..).zip(block.read(&mut buffer).iter().copied()).filter(|mark| !mark.1.is_nan()));
        }
        // The least, so that the message doesn't depend on the order of the rows.
        match marks.iter().map(|mark| mark.1).filter(|&value| !is_valid(value)).reduce(f64::min) {
            Some(value) => Err(column.refusal(role, value, rule)),
            None => Ok(Self(marks)),
        }
    }

    pub fn get(&self, row: usize) -> Option<f64> {
        self.0.binary_search_by_key(&row, |mark| mark.0).ok().map(|index| self.0[index].1)
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, f64)> {
        self.0.iter().copied()
    }
}

/// The rows that were checked or picked, each taken by itself.
pub fn of_rows(group: &Group) -> Result<Vec<(usize, Check)>> {
    let (classes, chances) = (Marks::classes(group)?, Marks::chances(group)?);
    let mut marked: Vec<usize> = classes.iter().chain(chances.iter()).map(|mark| mark.0).collect();
    if marked.is_empty() {
        return Ok(Vec::new());
    }
    marked.sort();
    marked.dedup();
    let weights = Factor::weights(group)?;
    let of_row = |row: usize| Check {
        labeled: group.labeled[row],
        positive: classes.get(row).map(|class| class == 1.0),
        chance: chances.get(row),
        rows: 1.0,
        weight: weights.of_row(row),
        ..Check::default()
    };
    Ok(marked.into_iter().map(|row| (row, of_row(row))).collect())
}

/// All of a group's checks, whether or not its ranking samples their rows.
///
/// A unit is checked if any of its rows is, and positive if any is, as with labels. Copies that agree make one check.
pub fn read(group: &Group, observations: &Observations) -> Result<Vec<Found>> {
    let marked = of_rows(group)?;
    if marked.is_empty() {
        return Ok(Vec::new());
    }
    // The rows are visited at random, and bits stay in the cache.
    let (weights, mut words) = (Factor::weights(group)?, vec![0u64; group.n_rows().div_ceil(64)]);
    marked.iter().for_each(|(row, _)| words[row / 64] |= 1 << (row % 64));
    let is_marked = |row: usize| words[row / 64] >> (row % 64) & 1 == 1;
    let of_row = |row: usize| marked[marked.partition_point(|&(other, _)| other < row)].1;

    let (mut found, mut own) = (Vec::new(), Vec::new());
    observations.for_each(|observation| {
        let rows = observations.rows(&observation).iter().map(|entry| entry.row as usize);
        if !rows.clone().any(is_marked) {
            return;
        }
        own.clear();
        own.extend(rows.filter(|&row| is_marked(row)).map(|row| Found { check: of_row(row), observation, row }));
        if observations.are_units() {
            let check = Check {
                labeled: observation.labeled,
                positive: own.iter().filter_map(|one| one.check.positive).max(),
                chance: own.iter().filter_map(|one| one.check.chance).reduce(f64::max),
                weight: weights.of(observations, &observation),
                ..own[0].check
            };
            return found.push(Found { check, ..own[0] });
        }
        own.sort_unstable_by_key(|one| (one.check.kind(), ordered(one.check.weight)));
        for copies in own.chunk_by(|a, b| a.check.kind() == b.check.kind()) {
            found.push(Found { check: Check::merged(copies.iter().map(|one| one.check)), ..copies[0] });
        }
    });
    Ok(found)
}
