//! The passes over a whole table, as Python classes. Those that other machines need can be pickled.

use polars::prelude::*;
use polars_core::runtime::THREAD_POOL;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3_polars::PySeries;

use super::chunks::{bools, from_bytes, python_error, to_bytes, values, with_chunk};
use super::input::on_pool;
use super::output::structs;
use crate::design::thinning::{self, is_kept};
use crate::groups::census;
use crate::groups::fit::{self, Task};
use crate::groups::placer::{self, Placed};
use crate::groups::plan::{self, Take};

const SUMS: [&str; 4] = ["mass", "square_mass", "effort", "mass_effort"];

#[pyclass(module = "polars_tice._native")]
pub struct Census(census::Census);

#[pymethods]
impl Census {
    #[new]
    #[pyo3(signature = (state = None))]
    fn new(state: Option<&[u8]>) -> PyResult<Self> {
        Ok(Self(state.map(from_bytes).transpose()?.unwrap_or_default()))
    }

    fn __getnewargs__(&self) -> (Vec<u8>,) {
        (to_bytes(&self.0),)
    }

    fn add(&mut self, py: Python, rows: PySeries) -> PyResult<PySeries> {
        Ok(PySeries(Series::from_vec(PlSmallStr::EMPTY, with_chunk(py, &rows, |chunk| self.0.add(chunk))?)))
    }

    fn merge(&mut self, other: &Self) {
        self.0.merge(&other.0);
    }
}

#[pyclass]
#[derive(Default)]
pub struct Repeats(thinning::Repeats);

#[pymethods]
impl Repeats {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn find(&mut self, py: Python, priorities: PySeries) -> PyResult<()> {
        let priorities: Vec<&[f64]> = priorities.0.f64().map_err(python_error)?.data_views().collect();
        py.detach(|| THREAD_POOL.install(|| self.0.find(&priorities)));
        Ok(())
    }

    fn __bool__(&self) -> bool {
        !self.0.is_empty()
    }
}

/// How many identical rows came before each row, or what knows that.
#[derive(FromPyObject)]
enum Earlier<'py> {
    Counted(PyRefMut<'py, Repeats>),
    Given(PySeries),
}

#[pyclass(frozen, module = "polars_tice._native")]
pub struct Plan(plan::Plan);

#[pymethods]
impl Plan {
    #[new]
    fn new(state: &[u8]) -> PyResult<Self> {
        from_bytes(state).map(Self)
    }

    fn __getnewargs__(&self) -> (Vec<u8>,) {
        (to_bytes(&self.0),)
    }

    #[getter]
    fn keeps_all(&self) -> bool {
        self.0.usual == Take::Everything && self.0.by_cell.is_empty()
    }

    /// Whether each row is kept, and its priority.
    fn sample(&self, py: Python, rows: PySeries, mut earlier: Earlier) -> PyResult<(PySeries, PySeries)> {
        let (priorities, rates) = with_chunk(py, &rows, |chunk| self.0.priorities(chunk))?;
        let drawn = priorities.iter().zip(&rates);
        let kept = match &mut earlier {
            Earlier::Counted(repeats) if repeats.0.is_empty() => {
                bools("kept", drawn.map(|(&t, &rate)| is_kept(t, rate, 0)))
            }
            Earlier::Counted(repeats) => bools("kept", drawn.map(|(&t, &rate)| is_kept(t, rate, repeats.0.earlier(t)))),
            Earlier::Given(counts) => {
                let counts = values::<UInt64Type>(&counts.0)?;
                bools("kept", drawn.zip(counts).map(|((&t, &rate), earlier)| is_kept(t, rate, earlier)))
            }
        };
        Ok((PySeries(kept), PySeries(Series::from_vec("priority".into(), priorities))))
    }
}

#[pyclass(frozen, module = "polars_tice._native")]
pub struct Placer(placer::Placer);

#[pymethods]
impl Placer {
    #[new]
    fn new(state: &[u8]) -> PyResult<Self> {
        from_bytes(state).map(Self)
    }

    fn __getnewargs__(&self) -> (Vec<u8>,) {
        (to_bytes(&self.0),)
    }

    /// A struct of `cell`, `code`, any `check` and any sums. Rows that differ only in sums may be added up, with a `count`.
    fn place(&self, py: Python, rows: PySeries) -> PyResult<PySeries> {
        let Placed { cells, codes, sums, checks, .. } = with_chunk(py, &rows, |chunk| self.0.place(chunk))?;
        let mut fields = vec![Series::from_vec("cell".into(), cells), Series::from_vec("code".into(), codes)];
        let sum = |at: usize| Series::from_vec(SUMS[at].into(), sums.iter().map(|sums| sums[at]).collect::<Vec<_>>());
        fields.extend((0..SUMS.len()).filter(|_| self.0.largest.is_some()).map(sum));
        if rows
            .0
            .struct_()
            .is_ok_and(|rows| rows.struct_fields().iter().any(|field| field.name.starts_with("verified:")))
        {
            let checks = checks.iter().map(|check| check.as_ref().map(to_bytes));
            fields.push(BinaryChunked::from_iter_options("check".into(), checks).into_series());
        }
        structs(&fields).map(PySeries).map_err(python_error)
    }
}

#[pyclass]
pub struct Fit(Option<fit::Fit>);

impl Fit {
    fn open(&mut self) -> PyResult<&mut fit::Fit> {
        self.0.as_mut().ok_or_else(|| PyValueError::new_err("the fit is finished"))
    }
}

#[pymethods]
impl Fit {
    /// `request` is a pickle of the options and the task.
    #[new]
    fn new(request: &[u8], census: &Census, cells: PySeries) -> PyResult<Self> {
        let (options, task): (_, Task) = pyo3_polars::derive::_parse_kwargs(request).map_err(python_error)?;
        Ok(Self(Some(fit::Fit::new(options, task, &census.0, values::<UInt64Type>(&cells.0)?))))
    }

    fn shared_plan(&mut self) -> PyResult<Option<Plan>> {
        Ok(self.open()?.shared_plan().map(Plan))
    }

    fn learn(&mut self, py: Python, sample: PySeries) -> PyResult<Option<Placer>> {
        let fit = self.open()?;
        with_chunk(py, &sample, |chunk| fit.learn(chunk))?;
        Ok(fit.placer().cloned().map(Placer))
    }

    fn probe_plan(&mut self, has_identical_rows: bool) -> PyResult<Option<Plan>> {
        Ok(self.open()?.probe_plan(has_identical_rows).map(Plan))
    }

    fn probe(&mut self, py: Python, cells: PySeries) -> PyResult<()> {
        let fit = self.open()?;
        with_chunk(py, &cells, |chunk| fit.probe(chunk))
    }

    fn add(&mut self, py: Python, placed: PySeries) -> PyResult<()> {
        let (fit, placed) = (self.open()?, placed.0.struct_().map_err(python_error)?);
        let field = |name| placed.field_by_name(name).map_err(python_error);
        let whole = |name| field(name).map_or(Ok(Vec::new()), |series| values::<Int64Type>(&series));
        let sums = SUMS.into_iter().map(whole).collect::<PyResult<Vec<_>>>()?;
        let placed = Placed {
            cells: values::<UInt64Type>(&field("cell")?)?,
            codes: values::<UInt8Type>(&field("code")?)?,
            counts: whole("count")?,
            checks: match field("check") {
                Ok(checks) => checks
                    .binary()
                    .map_err(python_error)?
                    .iter()
                    .map(|bytes| bytes.map(from_bytes).transpose())
                    .collect::<PyResult<_>>()?,
                Err(_) => Vec::new(),
            },
            sums: (0..sums[0].len()).map(|row| std::array::from_fn(|at| sums[at][row])).collect(),
        };
        Ok(py.detach(|| on_pool(placed.cells.len(), || fit.add(&placed)))?)
    }

    /// The cells to examine alone, as a struct of `cell`, `kept` rows and, if sampled, true counts. Then their plan.
    fn own_plan(&mut self, py: Python) -> PyResult<(PySeries, Plan)> {
        let fit = self.open()?;
        let (cells, plan) = py.detach(|| THREAD_POOL.install(|| fit.own_plan()));
        let column = |name: &str, of: &dyn Fn(u64, &census::Size) -> Option<u64>| {
            Series::new(name.into(), cells.iter().map(|(hash, size)| of(*hash, size)).collect::<Vec<_>>())
        };
        let if_sampled = |hash, count| (plan.take(hash) != Take::Everything).then_some(count);
        let table = structs(&[
            column("cell", &|hash, _| Some(hash)),
            column("kept", &|hash, size| Some(plan.take(hash).expected_rows(size))),
            column("rows:", &|hash, size| if_sampled(hash, size.totals.rows)),
            column("labels:", &|hash, size| if_sampled(hash, size.totals.labeled)),
        ]);
        Ok((PySeries(table.map_err(python_error)?), Plan(plan)))
    }

    fn add_alone(&mut self, cells: PySeries, found: PySeries) -> PyResult<()> {
        let (fit, found) = (self.open()?, found.0.binary().map_err(python_error)?);
        for (cell, bytes) in values::<UInt64Type>(&cells.0)?.into_iter().zip(found.iter().flatten()) {
            fit.add_alone(cell, from_bytes(bytes)?)?;
        }
        Ok(())
    }

    fn finish(&mut self, py: Python) -> PyResult<super::model::Model> {
        let fit = self.0.take().ok_or_else(|| PyValueError::new_err("the fit is finished"))?;
        Ok(super::model::Model::new(py.detach(|| THREAD_POOL.install(|| fit.finish()))?))
    }
}
