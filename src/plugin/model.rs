//! The fitted model, as a Python class.

use std::sync::OnceLock;

use foldhash::HashMap;
use polars::prelude::*;
use pyo3::prelude::*;
use pyo3_polars::PySeries;

use super::chunks::{python_error, values, with_chunk};
use super::input::on_pool;
use super::output::{estimates, structs};
use crate::kernels::parallel;
use crate::model::file::{self, Notes};
use crate::model::{self, Share};

#[pyclass(frozen)]
pub struct Model {
    model: model::Model,
    /// The number of the cell with each hash. Some keys hash differently in another Polars, so it is not saved.
    index: OnceLock<HashMap<u64, u32>>,
}

impl Model {
    pub fn new(model: model::Model) -> Self {
        Self { model, index: OnceLock::new() }
    }

    /// Runs `job` on each list of cell numbers.
    fn each_set<R: Send>(&self, sets: &PySeries, job: impl Fn(&[usize]) -> R + Sync + Send) -> PyResult<Vec<R>> {
        let lists = sets.0.list().map_err(python_error)?.rechunk();
        let members: Vec<usize> = values::<UInt32Type>(&lists.get_inner())?.into_iter().map(|at| at as usize).collect();
        if members.iter().any(|&member| member >= self.model.cells.len()) {
            return Err(crate::error::Error::DamagedModel.into());
        }
        let ends = lists.downcast_as_array().offsets().as_slice().windows(2);
        let of_set = |ends: &[i64]| job(&members[ends[0] as usize..ends[1] as usize]);
        Ok(on_pool(members.len(), || parallel::map(members.len(), ends, of_set)))
    }

    fn cell(&self, hash: u64) -> Option<usize> {
        self.index.get()?.get(&hash).map(|&cell| cell as usize)
    }
}

#[pymethods]
impl Model {
    #[staticmethod]
    fn from_bytes(bytes: &[u8]) -> PyResult<(Self, String, Vec<u8>)> {
        let (model, Notes { columns, keys }) = file::from_bytes(bytes)?;
        Ok((Self::new(model), columns, keys))
    }

    fn to_bytes(&self, columns: String, keys: Vec<u8>) -> Vec<u8> {
        file::to_bytes(&self.model, &Notes { columns, keys })
    }

    /// Tells the model its cells' hashes, in order.
    fn bind(&self, hashes: PySeries) -> PyResult<()> {
        let hashes = values::<UInt64Type>(&hashes.0)?;
        self.index.get_or_init(|| hashes.into_iter().zip(0..self.model.cells.len() as u32).collect());
        Ok(())
    }

    fn totals(&self, sets: PySeries) -> PyResult<PySeries> {
        let sums = self.model.sums();
        estimates(&self.each_set(&sets, |members| sums.total(members))?).map(PySeries).map_err(python_error)
    }

    fn difference(&self, sets: PySeries) -> PyResult<[Option<f64>; 3]> {
        let sets = self.each_set(&sets, <[usize]>::to_vec)?;
        Ok(self.model.sums().difference([&sets[0], &sets[1]]))
    }

    fn draws(&self, sets: PySeries, n: usize) -> PyResult<PySeries> {
        let sums = self.model.sums();
        Ok(PySeries(Series::new(
            "class_prior".into(),
            self.each_set(&sets, |members| sums.draws(members, n))?.concat(),
        )))
    }

    fn posterior(&self, py: Python, rows: PySeries) -> PyResult<PySeries> {
        with_chunk(py, &rows, |chunk| self.model.posterior(chunk, |hash| self.cell(hash))).map(chances)
    }

    fn predict(&self, py: Python, rows: PySeries) -> PyResult<PySeries> {
        with_chunk(py, &rows, |chunk| self.model.predict(chunk, |hash| self.cell(hash))).map(chances)
    }

    /// Each row's `bin` and `weight`. A unit has them in one of its rows, and a NaN weight in the others.
    fn bins(&self, py: Python, rows: PySeries) -> PyResult<PySeries> {
        let (bins, weights) = with_chunk(py, &rows, |chunk| self.model.bins(chunk))?;
        let fields = [Series::from_vec("bin".into(), bins), Series::from_vec("weight".into(), weights)];
        structs(&fields).map(PySeries).map_err(python_error)
    }

    /// The share of positives in each list of what `bins` gave.
    fn shares(&self, groups: PySeries) -> PyResult<PySeries> {
        let lists = groups.0.list().map_err(python_error)?.rechunk();
        let rows = lists.get_inner();
        let field = |name| rows.struct_().and_then(|rows| rows.field_by_name(name)).map_err(python_error);
        let (bins, weights) = (values::<UInt8Type>(&field("bin")?)?, values::<Float64Type>(&field("weight")?)?);
        let of_group = |ends: &[i64]| {
            let rows = ends[0] as usize..ends[1] as usize;
            self.model.share(&bins[rows.clone()], &weights[rows])
        };
        let ends = lists.downcast_as_array().offsets().as_slice().windows(2);
        let found: Vec<Share> = on_pool(bins.len(), || parallel::map(bins.len(), ends, of_group));
        let number = |name: &str, at: usize| {
            Series::new(name.into(), found.iter().map(|share| Some(share.prior?[at])).collect::<Vec<_>>())
        };
        let fields = [
            number("class_prior", 0),
            number("lower", 1),
            number("upper", 2),
            Series::from_vec("n_rows".into(), found.iter().map(|share| share.n_rows as i64).collect::<Vec<_>>()),
            Series::new("status".into(), found.iter().map(|share| share.status).collect::<Vec<_>>()),
        ];
        structs(&fields).map(PySeries).map_err(python_error)
    }

    /// Each feature's share of the shared forest's gain, with arrays and structs unfolded.
    fn importances(&self) -> Option<Vec<f64>> {
        self.model.rows.as_ref().map(|(ranker, _)| ranker.importances())
    }
}

/// NaN stands for null.
fn chances(values: Vec<f64>) -> PySeries {
    let valid = values.iter().any(|value| value.is_nan()).then(|| values.iter().map(|value| !value.is_nan()).collect());
    PySeries(Float64Chunked::from_vec_validity(PlSmallStr::EMPTY, values, valid).into_series())
}
