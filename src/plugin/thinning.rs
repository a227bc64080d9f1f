//! What `estimate_groups` needs to sample rows while they stream past.

use polars::prelude::*;
use pyo3::prelude::*;
use pyo3_polars::PySeries;
use pyo3_polars::error::PyPolarsErr;

use super::columns::{Leaf, unfold};
use super::types::Role;
use crate::table::column::Column;
use crate::table::order;
use crate::table::thinning::Thinner;

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Seed {
    seed: u64,
}

/// A hash of each row of a struct, which depends on its values and not on the types that store them.
pub fn row_keys(rows: &Series, options: &Seed) -> PolarsResult<Series> {
    Role::Feature.width(rows.name(), rows.dtype())?;
    let leaves = unfold("", rows)?;
    let sources = leaves.iter().map(Leaf::source).collect::<PolarsResult<Vec<_>>>()?;
    let columns: Vec<Column> = sources.iter().map(|source| Column { source, first: 0, len: rows.len() }).collect();
    Ok(Series::from_vec(rows.name().clone(), order::row_keys(&columns, rows.len(), options.seed)))
}

#[pyclass]
pub struct RowThinner(Thinner);

#[pymethods]
impl RowThinner {
    #[new]
    fn new(n_rows: usize) -> Self {
        Self(Thinner::new(n_rows))
    }

    fn count(&mut self, py: Python, keys: PySeries) -> PyResult<()> {
        let mut count = || Ok(self.0.count(keys.0.rechunk().u64()?.cont_slice()?));
        Ok(py.detach(&mut count).map_err(PyPolarsErr::Polars)?)
    }

    fn keep(&mut self, py: Python, keys: PySeries, rates: PySeries) -> PyResult<PySeries> {
        let mut keep = || {
            let kept = self.0.keep(keys.0.rechunk().u64()?.cont_slice()?, rates.0.rechunk().f64()?.cont_slice()?);
            Ok(PySeries(Series::new(PlSmallStr::EMPTY, kept)))
        };
        Ok(py.detach(&mut keep).map_err(PyPolarsErr::Polars)?)
    }
}
