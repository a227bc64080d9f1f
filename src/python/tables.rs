//! The passes over a whole table, as Python classes. Those that other machines need can be pickled.

use polars::prelude::*;
use polars_core::runtime::THREAD_POOL;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3_polars::PySeries;

use super::chunks::{bools, from_bytes, python_error, read_labels, to_bytes, values, with_chunk};
use super::options::from_pickle;
use crate::counts::placer::{self, Placed, Rules};
use crate::design::census;
use crate::design::chunk::Chunk;
use crate::design::plan::{self, Take};
use crate::design::thinning::{self, is_kept};
use crate::fit::{self, Pass, Task, alone};
use crate::format::model::RankerRecord;
use crate::polars::on_pool;
use crate::polars::output::structs;
use crate::rank::Ranker;

const SUMS: [&str; 3] = ["weight", "square_weight", "predicted"];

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
        self.0.keeps_all()
    }

    /// Whether it keeps only some rows of a cell.
    #[getter]
    fn thins(&self) -> bool {
        self.0.by_cell.values().chain([&self.0.usual]).any(|take| matches!(take, Take::Shares(..)))
    }

    /// Whether each row is kept, and its priority.
    fn sample(&self, py: Python, rows: PySeries, mut earlier: Earlier) -> PyResult<(PySeries, PySeries)> {
        let (priorities, rates) = with_chunk(py, &rows, |chunk| self.0.priorities(chunk))?;
        let drawn = priorities.iter().zip(&rates);
        let kept = match &mut earlier {
            Earlier::Counted(repeats) => bools("kept", drawn.map(|(&t, &rate)| repeats.0.keeps(t, rate))),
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
        let (ranker, rules): (RankerRecord, Rules) = from_bytes(state)?;
        Ok(Self(placer::Placer { ranker: Ranker::try_from(ranker)?.into(), rules: rules.into() }))
    }

    fn __getnewargs__(&self) -> (Vec<u8>,) {
        (to_bytes(&(RankerRecord::from(&*self.0.ranker), &*self.0.rules)),)
    }

    /// A struct of `cell`, `code`, any `cluster`, any `check` and any sums.
    ///
    /// Rows that differ only in the sums may be added up, with a `count`.
    fn place(&self, py: Python, rows: PySeries) -> PyResult<PySeries> {
        let (Placed { cells, codes, clusters, sums, checks, .. }, rules) =
            (with_chunk(py, &rows, |chunk| self.0.place(chunk))?, &self.0.rules);
        let mut fields = vec![Series::from_vec("cell".into(), cells), Series::from_vec("code".into(), codes)];
        fields.extend(rules.has_clusters.then(|| Series::from_vec("cluster".into(), clusters)));
        let sum = |at: usize| Series::from_vec(SUMS[at].into(), sums.iter().map(|sums| sums[at]).collect::<Vec<_>>());
        fields.extend((0..SUMS.len()).filter(|_| rules.scale.is_some()).map(sum));
        let checks = checks.iter().map(|check| check.as_ref().map(to_bytes));
        fields.extend(rules.has_checks.then(|| BinaryChunked::from_iter_options("check".into(), checks).into_series()));
        structs(&fields).map(PySeries).map_err(python_error)
    }
}

#[pyclass(frozen, module = "polars_tice._native")]
pub struct Examiner(alone::Examiner);

#[pymethods]
impl Examiner {
    #[new]
    fn new(state: &[u8]) -> PyResult<Self> {
        from_bytes(state).map(Self)
    }

    fn __getnewargs__(&self) -> (Vec<u8>,) {
        (to_bytes(&self.0),)
    }

    /// What `Fit.add_alone` takes.
    fn examine(&self, py: Python, rows: PySeries) -> PyResult<Vec<u8>> {
        with_chunk(py, &rows, |chunk| self.0.examine(chunk)).map(|found| to_bytes(&found))
    }
}

/// What `Fit.next_pass` asks for. Cells to examine come as a struct of `cell` and its expected `rows`.
#[derive(IntoPyObject)]
enum Wanted {
    Sample(Plan),
    Place(Placer),
    Examine((Plan, Examiner, PySeries)),
}

/// A model for each of the `labels` of a whole table.
#[pyfunction]
pub fn fit_labels(
    py: Python,
    options: &[u8],
    rows: PySeries,
    labels: Vec<PySeries>,
    cells: PySeries,
) -> PyResult<Vec<super::model::Model>> {
    let (options, hashes) = (from_pickle(options)?, values::<UInt64Type>(&cells.0)?);
    let labels = labels.iter().map(|label| read_labels(label.0.name(), &label.0).map_err(python_error));
    let labels = labels.collect::<PyResult<Vec<_>>>()?;
    let fit = |table: &Chunk| THREAD_POOL.install(|| fit::labels::fit_each(table, &labels, &options, &hashes));
    Ok(with_chunk(py, &rows, fit)?.into_iter().map(super::model::Model::new).collect())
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
    #[new]
    fn new(options: &[u8], scores_rows: bool, census: &Census, cells: PySeries) -> PyResult<Self> {
        let task = Task { scores_rows, predicts: scores_rows, ..Task::default() };
        Ok(Self(Some(fit::Fit::new(from_pickle(options)?, task, &census.0, values::<UInt64Type>(&cells.0)?)?)))
    }

    fn next_pass(&mut self, py: Python) -> PyResult<Option<Wanted>> {
        let fit = self.open()?;
        Ok(match py.detach(|| THREAD_POOL.install(|| fit.next_pass()))? {
            None => None,
            Some(Pass::Sample(plan)) => Some(Wanted::Sample(Plan(plan))),
            Some(Pass::Place(placer)) => Some(Wanted::Place(Placer(placer))),
            Some(Pass::Examine(plan, examiner, cells)) => {
                let (cells, rows): (Vec<u64>, Vec<u64>) = cells.into_iter().unzip();
                let cells = structs(&[Series::from_vec("cell".into(), cells), Series::from_vec("rows".into(), rows)]);
                Some(Wanted::Examine((Plan(plan), Examiner(*examiner), PySeries(cells.map_err(python_error)?))))
            }
        })
    }

    fn add_sample(&mut self, py: Python, sample: PySeries, has_identical_rows: bool) -> PyResult<()> {
        let fit = self.open()?;
        with_chunk(py, &sample, |chunk| fit.add_sample(chunk, has_identical_rows))
    }

    fn add_placed(&mut self, py: Python, placed: PySeries) -> PyResult<()> {
        let (fit, placed) = (self.open()?, placed.0.struct_().map_err(python_error)?);
        let field = |name| placed.field_by_name(name).map_err(python_error);
        let whole = |name| field(name).map_or(Ok(Vec::new()), |series| values::<Int64Type>(&series));
        let sums = SUMS.into_iter().map(whole).collect::<PyResult<Vec<_>>>()?;
        let checks = field("check").map_or(Ok(Vec::new()), |checks| {
            checks.binary().map_err(python_error)?.iter().map(|bytes| bytes.map(from_bytes).transpose()).collect()
        });
        let placed = Placed {
            cells: values::<UInt64Type>(&field("cell")?)?,
            codes: values::<UInt16Type>(&field("code")?)?,
            clusters: field("cluster").map_or(Ok(Vec::new()), |series| values::<UInt64Type>(&series))?,
            counts: whole("count")?,
            checks: checks?,
            sums: (0..sums[0].len()).map(|row| std::array::from_fn(|at| sums[at][row])).collect(),
        };
        Ok(py.detach(|| on_pool(placed.cells.len(), || fit.add_placed(&placed)))?)
    }

    fn add_alone(&mut self, found: &[u8]) -> PyResult<()> {
        Ok(self.open()?.add_alone(from_bytes(found)?)?)
    }

    fn finish(&mut self, py: Python) -> PyResult<super::model::Model> {
        let fit = self.0.take().ok_or_else(|| PyValueError::new_err("the fit is finished"))?;
        Ok(super::model::Model::new(py.detach(|| THREAD_POOL.install(|| fit.finish()))))
    }
}
