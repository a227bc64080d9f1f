//! Reads `verified=` and `review=` into checks.

use super::Check;
use crate::error::{Error, Result};
use crate::kernels::float::ordered;
use crate::sample::weights::Factor;
use crate::sample::{Observation, Observations};
use crate::table::Group;
use crate::table::column::Column;

/// A check whose `group` and `bin` are still 0, with where it was made.
#[derive(Clone, Copy)]
pub struct Found {
    pub check: Check,
    pub observation: Observation,
    pub row: usize,
}

/// Each row's true class as 0 or 1, and NaN where it is unknown.
pub fn classes(column: Column) -> Result<Vec<f64>> {
    let rule = "a checked row is True or 1 if positive and False or 0 if negative, and the other rows are null";
    checked_values("verified", column, |value| value == 0.0 || value == 1.0, rule)
}

fn chances(column: Column) -> Result<Vec<f64>> {
    let rule = "a chance of being picked is above 0 and at most 1, and null on the other rows. Use tice.review(...)";
    // No table has enough rows for a smaller chance, and its inverse would overflow.
    checked_values("review", column, |value| (1e-15..=1.0).contains(&value), rule)
}

fn checked_values(role: &'static str, column: Column, is_valid: impl Fn(f64) -> bool, rule: &str) -> Result<Vec<f64>> {
    let values = column.read(&mut Vec::new()).to_vec();
    // The least, so that the message doesn't depend on the order of the rows.
    match values.iter().copied().filter(|&value| !value.is_nan() && !is_valid(value)).reduce(f64::min) {
        Some(value) => Err(Error::Value {
            role,
            column: column.name().to_owned(),
            value: value.to_string(),
            rule: rule.to_owned(),
        }),
        None => Ok(values),
    }
}

/// The rows that were checked or picked, each taken by itself.
pub fn of_rows(group: &Group) -> Result<Vec<(usize, Check)>> {
    let Some(classes) = group.verified.map(classes).transpose()? else { return Ok(Vec::new()) };
    let chances = group.review.map(chances).transpose()?;
    let chance = |row: usize| chances.as_ref().map(|chances| chances[row]).filter(|chance| !chance.is_nan());
    let weights = Factor::weights(group)?;
    let of_row = |row: usize| Check {
        labeled: group.labeled[row],
        positive: (!classes[row].is_nan()).then_some(classes[row] == 1.0),
        chance: chance(row),
        rows: 1.0,
        weight: weights.of_row(row),
        ..Check::default()
    };
    let marked = (0..classes.len()).filter(|&row| !classes[row].is_nan() || chance(row).is_some());
    Ok(marked.map(|row| (row, of_row(row))).collect())
}

/// All of a group's checks, whether or not its ranking samples their rows.
///
/// A unit is checked if any of its rows is, and positive if any is, as with labels. Copies that agree make one check.
pub fn read(group: &Group, observations: &Observations) -> Result<Vec<Found>> {
    let marked = of_rows(group)?;
    let (weights, mut is_marked) = (Factor::weights(group)?, vec![false; group.n_rows()]);
    marked.iter().for_each(|&(row, _)| is_marked[row] = true);
    let of_row = |row: usize| marked[marked.partition_point(|&(other, _)| other < row)].1;

    let (mut found, mut own) = (Vec::new(), Vec::new());
    observations.for_each(|observation| {
        let rows = observations.rows(&observation).iter().map(|entry| entry.row as usize);
        if !rows.clone().any(|row| is_marked[row]) {
            return;
        }
        own.clear();
        own.extend(rows.filter(|&row| is_marked[row]).map(|row| Found { check: of_row(row), observation, row }));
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
        let kind = |one: &Found| (one.check.labeled, one.check.positive, one.check.chance.map(ordered));
        own.sort_unstable_by_key(|one| (kind(one), ordered(one.check.weight)));
        for copies in own.chunk_by(|a, b| kind(a) == kind(b)) {
            let (rows, weight) = (copies.len() as f64, copies.iter().map(|one| one.check.weight).sum());
            found.push(Found { check: Check { rows, weight, ..copies[0].check }, ..copies[0] });
        }
    });
    Ok(found)
}
