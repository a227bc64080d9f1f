//! What `estimate_groups` needs to count and sample rows while they stream past.

use polars::prelude::*;
use pyo3::prelude::*;
use pyo3_polars::PySeries;
use pyo3_polars::error::PyPolarsErr;

use super::columns::{Leaf, unfold};
use super::types::Role;
use crate::kernels::random::mix;
use crate::sample::thinning::Thinner;
use crate::sample::{self, order};
use crate::stats::Totals;
use crate::table::column::Column;
use crate::table::labels;

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KeyOptions {
    seed: u64,
    /// Whether integers too large for a float must be told apart, which is slower.
    ids: bool,
}

/// A hash of each row of a struct, which depends on its values and not on the types that store them.
pub fn row_keys(rows: &Series, options: &KeyOptions) -> PolarsResult<Series> {
    let mut leaves = Vec::new();
    for field in rows.struct_()?.fields_as_series() {
        let (role, name) = Role::split(field.name())?;
        role.width(name, field.dtype())?;
        leaves.extend(unfold(name, &field)?);
    }
    let sources = leaves.iter().map(Leaf::source).collect::<PolarsResult<Vec<_>>>()?;
    let columns: Vec<Column> = sources.iter().map(|source| Column { source, first: 0, len: rows.len() }).collect();
    let id = |row| columns.iter().fold(options.seed, |key, column| mix(column.identity(row), key));
    let keys = if options.ids {
        (0..rows.len()).map(id).collect()
    } else {
        order::row_keys(&columns, rows.len(), options.seed)
    };
    Ok(Series::from_vec(rows.name().clone(), keys))
}

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LabelOptions {
    /// Polars may drop an input's own name.
    name: String,
}

pub fn labels(series: &Series, options: &LabelOptions) -> PolarsResult<Series> {
    Role::Label.width(&options.name, series.dtype())?;
    let leaves = unfold(&options.name, series)?;
    let labeled = labels::read(Column { source: &leaves[0].source()?, first: 0, len: series.len() })?;
    Ok(bools(series.name(), labeled))
}

fn bools(name: &str, values: Vec<bool>) -> Series {
    BooleanChunked::from_bitmap(name.into(), values.into_iter().collect()).into_series()
}

/// The shares of a group's unlabelled and labelled rows to keep, so that `most` are left.
#[pyfunction]
pub fn sampling_rates(rows: u64, labeled: u64, most: f64) -> [f64; 2] {
    sample::sampling_rates(Totals { rows, labeled }, most)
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
        let mut count = || {
            self.0.count(keys.0.rechunk().u64()?.cont_slice()?);
            Ok(())
        };
        Ok(py.detach(&mut count).map_err(PyPolarsErr::Polars)?)
    }

    fn keep(&mut self, py: Python, keys: PySeries, rates: PySeries) -> PyResult<PySeries> {
        let mut keep = || {
            let kept = self.0.keep(keys.0.rechunk().u64()?.cont_slice()?, rates.0.rechunk().f64()?.cont_slice()?);
            Ok(PySeries(bools("keep", kept)))
        };
        Ok(py.detach(&mut keep).map_err(PyPolarsErr::Polars)?)
    }
}
