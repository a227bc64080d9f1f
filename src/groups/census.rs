//! The first pass over a table: its cells and their exact counts.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::Chunk;
use crate::design::weights::Factor;
use crate::error::Result;
use crate::stats::{Count, Totals};

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Size {
    /// In units if there are units, and otherwise in rows.
    pub totals: Totals,
    pub rows: u64,
    /// The rows by which the units are judged.
    pub examples: u64,
}

impl std::ops::AddAssign for Size {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        self.totals += other.totals;
        self.rows += other.rows;
        self.examples += other.examples;
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Census {
    pub sizes: HashMap<u64, Size>,
    /// The largest weight and the largest effort.
    pub largest: [f64; 2],
}

impl Census {
    /// Returns a row of each cell that is new.
    pub fn add(&mut self, chunk: &Chunk) -> Result<Vec<u32>> {
        chunk.refuse_units_that_cross_strata()?;
        self.widen([Factor::weights(&chunk.rows)?.largest(), Factor::efforts(&chunk.rows)?.largest()]);
        let mut new = Vec::new();
        let mut count = |row: u32, labeled: bool, rows: usize, examples: usize| {
            let size = self.sizes.entry(chunk.cells[row as usize]).or_insert_with(|| {
                new.push(row);
                Size::default()
            });
            *size += Size { totals: Count::of_row(labeled).into(), rows: rows as u64, examples: examples as u64 };
        };
        match chunk.units(0)? {
            Some(units) => units.for_each(|unit| {
                count(units.rows(&unit)[0].row, unit.labeled, units.rows(&unit).len(), units.examples(&unit).len());
            }),
            None => (0..).zip(chunk.rows.labeled).for_each(|(row, &labeled)| count(row, labeled, 1, 1)),
        }
        Ok(new)
    }

    /// Adds the census of other rows, as from another machine.
    pub fn merge(&mut self, other: &Self) {
        other.sizes.iter().for_each(|(&cell, &size)| *self.sizes.entry(cell).or_default() += size);
        self.widen(other.largest);
    }

    fn widen(&mut self, largest: [f64; 2]) {
        self.largest = [0, 1].map(|which| self.largest[which].max(largest[which]));
    }
}
