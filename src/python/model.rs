//! The fitted model, as a Python class.

use std::sync::OnceLock;

use foldhash::HashMap;
use polars::prelude::*;
use pyo3::prelude::*;
use pyo3_polars::PySeries;

use super::chunks::{python_error, values, with_chunk};
use super::options::to_pickle;
use crate::error::Error;
use crate::format::{self, Notes};
use crate::infer::quantity::QUANTITIES;
use crate::infer::set::Estimator;
use crate::kernels::parallel;
use crate::model;
use crate::polars::on_pool;
use crate::polars::output::{Fields, chances, estimates, lists, structs};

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
    fn each_set<R: Send>(
        &self,
        sets: &PySeries,
        job: impl for<'a> Fn(&Estimator<'a>, &'a [usize]) -> R + Sync + Send,
    ) -> PyResult<Vec<R>> {
        let lists = sets.0.list().map_err(python_error)?.rechunk();
        let members: Vec<usize> = values::<UInt32Type>(&lists.get_inner())?.into_iter().map(|at| at as usize).collect();
        if members.iter().any(|&member| member >= self.model.table.cells.len()) {
            return Err(Error::DamagedModel.into());
        }
        let (estimator, ends) =
            (Estimator::new(&self.model.table), lists.downcast_as_array().offsets().as_slice().windows(2));
        let of_set = |ends: &[i64]| job(&estimator, &members[ends[0] as usize..ends[1] as usize]);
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
        let (model, Notes { columns, keys }) = format::from_bytes(bytes)?;
        Ok((Self::new(model), columns, keys))
    }

    fn to_bytes(&self, columns: String, keys: Vec<u8>) -> Vec<u8> {
        format::to_bytes(&self.model, Notes { columns, keys })
    }

    /// Tells the model its cells' hashes, in order.
    fn bind(&self, hashes: PySeries) -> PyResult<()> {
        let hashes = values::<UInt64Type>(&hashes.0)?;
        self.index.get_or_init(|| hashes.into_iter().zip(0..self.model.table.cells.len() as u32).collect());
        Ok(())
    }

    /// A pickle of the options, and of the version that fitted it.
    fn info(&self) -> Vec<u8> {
        to_pickle(&(&self.model.table.options, &self.model.version))
    }

    fn totals(&self, sets: PySeries) -> PyResult<PySeries> {
        to_python(estimates(&self.each_set(&sets, |estimator, members| estimator.estimate(members))?))
    }

    /// For each set, a row for each quantity.
    fn summaries(&self, sets: PySeries) -> PyResult<PySeries> {
        let rows = self.each_set(&sets, |estimator, members| {
            let (found, status) = estimator.summary(members);
            std::array::from_fn::<_, { QUANTITIES.len() }, _>(|at| (QUANTITIES[at].1, found[at], status))
        })?;
        let fields = Fields::of(rows.as_flattened()).text("quantity", |row| row.0);
        to_python(
            fields.numbers(["estimate", "lower", "upper"], |row| row.1).text("status", |row| row.2.name()).structs(),
        )
    }

    fn compare(&self, sets: PySeries, of: &str) -> PyResult<PySeries> {
        let refusal = || Error::OptionValue {
            name: "of",
            rule: format!("one of {:?}", QUANTITIES.map(|one| one.1)),
            value: format!("{of:?}"),
        };
        let quantity = QUANTITIES.iter().find(|(_, name)| *name == of).ok_or_else(refusal)?.0;
        let sets = self.each_set(&sets, |_, members| members.to_vec())?;
        let found = [Estimator::new(&self.model.table).compare([&sets[0], &sets[1]], quantity)];
        let fields = Fields::of(&found).numbers(["difference", "lower", "upper"], |one| one.difference);
        let fields = fields.numbers(["ratio", "ratio_lower", "ratio_upper"], |one| one.ratio);
        to_python(fields.text("status", |one| one.status.name()).structs())
    }

    /// For each set, `n` rows of each quantity and of its size.
    fn draws(&self, sets: PySeries, n: usize) -> PyResult<PySeries> {
        let rows = self.each_set(&sets, |estimator, members| {
            let size: f64 = estimator.cells(members).map(|cell| estimator.design().described(cell.weight)).sum();
            estimator.draws(members, n).into_iter().map(|draw| (draw, size)).collect::<Vec<_>>()
        })?;
        let fields = Fields::of(rows.iter().flatten()).numbers(QUANTITIES.map(|one| one.1), |row| row.0);
        to_python(fields.number("size", |row| row.1).structs())
    }

    fn posterior(&self, py: Python, rows: PySeries) -> PyResult<PySeries> {
        with_chunk(py, &rows, |chunk| self.model.posterior(chunk, |hash| self.cell(hash))).map(chances).map(PySeries)
    }

    fn q_value(&self, py: Python, rows: PySeries) -> PyResult<PySeries> {
        with_chunk(py, &rows, |chunk| self.model.q_value(chunk, |hash| self.cell(hash))).map(chances).map(PySeries)
    }

    fn predict(&self, py: Python, rows: PySeries, prior: Option<f64>) -> PyResult<PySeries> {
        with_chunk(py, &rows, |chunk| self.model.predict(chunk, |hash| self.cell(hash), prior))
            .map(chances)
            .map(PySeries)
    }

    fn explain(&self, py: Python, rows: PySeries, n: usize) -> PyResult<PySeries> {
        let (names, largest) = with_chunk(py, &rows, |chunk| self.model.explain(chunk, n))?;
        let lengths = std::iter::repeat_n(n.min(names.len()), rows.0.len());
        let features = IdxCa::from_vec(PlSmallStr::EMPTY, largest.iter().map(|one| one.feature).collect());
        let values =
            Series::from_vec("contribution".into(), largest.iter().map(|one| f64::from(one.value)).collect::<Vec<_>>());
        let items = Series::new("feature".into(), names).take(&features).and_then(|names| structs(&[names, values]));
        to_python(items.and_then(|items| lists(&items, lengths)))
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
        let found = on_pool(bins.len(), || parallel::map(bins.len(), ends, of_group));
        let limited = |values: Option<[f64; 3]>| values.map_or([None; 3], |values| values.map(Some));
        let fields = Fields::of(&found)
            .numbers(["class_prior", "lower", "upper"], |share| limited(share.mix.map(|mix| mix.prior)))
            .numbers(["ratio", "ratio_lower", "ratio_upper"], |share| limited(share.mix.map(|mix| mix.ratio)));
        to_python(fields.count("n_rows", |share| share.n_rows).text("status", |share| share.status).structs())
    }

    /// Each feature's share of the shared forest's gain, with arrays and structs unfolded.
    fn importances(&self) -> Option<Vec<f64>> {
        self.model.scorer.as_ref().map(|scorer| scorer.ranker.importances())
    }
}

fn to_python(series: PolarsResult<Series>) -> PyResult<PySeries> {
    series.map(PySeries).map_err(python_error)
}
