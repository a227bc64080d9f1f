//! Some rows of a table, from any of its cells. A cell is one stratum of one group.

use super::Observations;
use crate::error::{Error, Result};
use crate::kernels::parallel::{self, PIECE};
use crate::kernels::random::mix;
use crate::kernels::simd::vectorized;
use crate::table::Group;
use crate::table::column::{Column, Source};
use crate::table::values::{Strided, Values};

/// If there are units, all rows of a unit are in one chunk.
#[derive(Clone)]
pub struct Chunk<'a> {
    pub by: Vec<Column<'a>>,
    pub strata: Vec<Column<'a>>,
    /// With every feature, varying or not.
    pub rows: Group<'a>,
    /// The hash of each row's cell.
    pub cells: Vec<u64>,
}

impl<'a> Chunk<'a> {
    pub fn new(by: Vec<Column<'a>>, strata: Vec<Column<'a>>, rows: Group<'a>) -> Self {
        let cells = ids(&[by.as_slice(), &strata].concat(), rows.n_rows());
        Self { by, strata, rows, cells }
    }

    /// One group by itself.
    pub fn of(rows: &Group<'a>) -> Self {
        Self { by: Vec::new(), strata: Vec::new(), rows: rows.clone(), cells: vec![0; rows.n_rows()] }
    }

    pub fn has_several_cells(&self) -> bool {
        self.cells.iter().fold(0, |differences, cell| differences | (cell ^ self.cells[0])) != 0
    }

    /// Runs `job` on some of the rows, in this order.
    pub fn with_rows<R>(&self, rows: &[u32], job: impl FnOnce(&Chunk) -> R) -> R {
        let cells = rows.iter().map(|&row| self.cells[row as usize]).collect();
        self.rows
            .with_rows(rows, |group| job(&Chunk { by: Vec::new(), strata: Vec::new(), rows: group.clone(), cells }))
    }

    /// The hash and the rows of each cell.
    pub fn rows_by_cell(&self) -> Vec<(u64, Vec<u32>)> {
        let mut cells = foldhash::HashMap::<u64, Vec<u32>>::default();
        (0..).zip(&self.cells).for_each(|(row, &cell)| cells.entry(cell).or_default().push(row));
        cells.into_iter().collect()
    }

    /// Runs `job` on the rows as one group.
    ///
    /// One id in two cells may be two patients or one, so they count apart but are held out together.
    pub fn as_one_group<R>(&self, job: impl FnOnce(&Group) -> R) -> R {
        let Some(unit) = self.rows.unit.filter(|_| self.has_several_cells()) else {
            return job(&self.rows);
        };
        let scoped: Vec<u64> =
            self.cells.iter().enumerate().map(|(row, &cell)| mix(unit.identity(row), cell)).collect();
        let values = Values::Numbers(Box::new(Strided { values: &scoped, offset: 0, stride: 1 }));
        let source = Source { name: unit.name().to_owned(), values, valid: None, show: None, is_time: false };
        let scoped = Column { source: &source, first: 0, len: unit.len };
        job(&Group { unit: Some(scoped), family: Some(unit), ..self.rows.clone() })
    }

    /// The units of every cell, if there are units.
    pub fn units(&self, seed: u64) -> Result<Option<Observations>> {
        self.rows.unit.map(|_| self.as_one_group(|group| Observations::new(group, seed))).transpose()
    }

    /// A unit in two strata of a group would count twice, and its label in only one.
    pub fn refuse_units_that_cross_strata(&self) -> Result<()> {
        let (Some(unit), false) = (self.rows.unit, self.strata.is_empty()) else { return Ok(()) };
        let units = ids(&[self.by.as_slice(), &[unit]].concat(), unit.len);
        let mut cell_of_unit = foldhash::HashMap::default();
        if units.iter().zip(&self.cells).all(|(unit, cell)| *cell_of_unit.entry(unit).or_insert(cell) == cell) {
            return Ok(());
        }
        let strata = self.strata.iter().map(|column| column.name().to_owned()).collect();
        Err(Error::UnitCrossesStrata { unit: unit.name().to_owned(), strata })
    }
}

/// A hash of each row that is exact for ids of any size, and the same whichever types store them.
pub fn ids(columns: &[Column], n_rows: usize) -> Vec<u64> {
    let mut ids = vec![0; n_rows];
    parallel::map(n_rows * columns.len(), ids.chunks_mut(PIECE).enumerate(), |(piece, ids)| {
        let mut own = vec![0; ids.len()];
        for column in columns {
            let column = column.slice(piece * PIECE, ids.len());
            column.identities(&mut own);
            // A null and a NaN are both missing, but Polars makes two groups of them.
            let mut is_valid = vec![1; ids.len()];
            column.fill_nulls(&mut is_valid, 0u8);
            vectorized!(_ => for ((id, &own), &is_valid) in ids.iter_mut().zip(&own).zip(&is_valid) {
                *id = mix(mix(own, is_valid.into()), *id);
            });
        }
    });
    ids
}
