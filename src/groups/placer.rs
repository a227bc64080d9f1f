//! Puts rows in the bins of the shared ranking, on any machine.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Chunk;
use super::verify::KeyedCheck;
use crate::checks::{self, Check};
use crate::design::Observations;
use crate::design::order::row_keys;
use crate::design::weights::Factor;
use crate::error::Result;
use crate::model::Ranker;

/// Weights and efforts are whole multiples of the largest over this, so that they add up alike in any order.
pub const STEPS: f64 = (1u64 << 31) as f64;

/// Weight, its square, effort, and weight times effort.
pub type Sums = [i64; 4];

/// Observations in their bins. Those with the same cell and code may be merged by adding them up.
#[derive(Default)]
pub struct Placed {
    pub cells: Vec<u64>,
    /// Twice the bin, and one more if the observation is labelled.
    pub codes: Vec<u8>,
    /// Empty if each is 1.
    pub counts: Vec<i64>,
    /// Empty unless there are weights or efforts.
    pub sums: Vec<Sums>,
    /// Empty unless there is a column of checks.
    pub checks: Vec<Option<Box<KeyedCheck>>>,
}

/// What any machine needs to put rows in their bins.
#[derive(Clone, Serialize, Deserialize)]
pub struct Placer {
    pub ranker: Arc<Ranker>,
    /// The table's largest weight and effort, if either is given.
    pub largest: Option<[f64; 2]>,
}

#[inline(always)]
fn code(bin: u8, labeled: bool) -> u8 {
    2 * bin + u8::from(labeled)
}

impl Placer {
    pub fn place(&self, chunk: &Chunk) -> Result<Placed> {
        let (weights, efforts) = (Factor::weights(&chunk.rows)?, Factor::efforts(&chunk.rows)?);
        let units = chunk.units(self.ranker.seed)?;
        let bins = self.ranker.bins(&self.ranker.scores(&chunk.rows, units.as_ref()));
        let (mut placed, mut checks) = (Placed::default(), self.checks(chunk, units.as_ref(), &bins)?);
        let mut push = |row: usize, labeled: bool, factors: [f64; 2]| {
            placed.cells.push(chunk.cells[row]);
            placed.checks.extend(checks.get_mut(row).map(Option::take));
            placed.codes.push(code(bins[row], labeled));
            if let Some(largest) = self.largest {
                let [weight, effort] = [0, 1].map(|which| factors[which] / largest[which]);
                placed
                    .sums
                    .push([weight, weight * weight, effort, weight * effort].map(|x| (x * STEPS).round() as i64));
            }
        };
        match &units {
            Some(units) => units.for_each(|unit| {
                let factors = [&weights, &efforts].map(|factor| factor.of(units, &unit));
                push(units.rows(&unit)[0].row as usize, unit.labeled, factors);
            }),
            None if self.largest.is_none() => {
                let codes = bins.iter().zip(chunk.rows.labeled).map(|(&bin, &labeled)| code(bin, labeled)).collect();
                return Ok(Placed { cells: chunk.cells.clone(), codes, checks, ..Placed::default() });
            }
            None => chunk.rows.labeled.iter().enumerate().for_each(|(row, &labeled)| {
                push(row, labeled, [weights.of_row(row), efforts.of_row(row)]);
            }),
        }
        Ok(placed)
    }

    /// Each row's check, if there is a column of them. A unit's is in its first row.
    fn checks(&self, chunk: &Chunk, units: Option<&Observations>, bins: &[u8]) -> Result<Vec<Option<Box<KeyedCheck>>>> {
        let rows = &chunk.rows;
        if rows.verified.is_none() {
            return Ok(Vec::new());
        }
        let found = match units {
            Some(units) => {
                let in_first_row = |one: checks::Found| (units.rows(&one.observation)[0].row as usize, one.check);
                checks::read(rows, units)?.into_iter().map(in_first_row).collect()
            }
            None => checks::of_rows(rows)?,
        };
        let (keys, mut by_row) = (row_keys(rows.described_by(), rows.n_rows(), 0), vec![None; rows.n_rows()]);
        for (row, check) in found {
            by_row[row] = Some(Box::new(KeyedCheck(Check { bin: bins[row].into(), ..check }, keys[row])));
        }
        Ok(by_row)
    }
}
