//! Tables as they pass between Python and the classes of `tables` and `model`.

use polars::prelude::*;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3_polars::PySeries;
use pyo3_polars::derive::polars_expr;

use crate::design::chunk::{Chunk, ids};
use crate::error::{Error, Result};
use crate::polars::columns::unfold;
use crate::polars::sources;
use crate::table::column::Column;
use crate::table::role::Role;
use crate::table::{labels, numerals};

pyo3::import_exception!(polars.exceptions, ComputeError);

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        if error.is_in_a_column() {
            ComputeError::new_err(error.to_string())
        } else {
            PyValueError::new_err(error.to_string())
        }
    }
}

pub fn python_error(error: PolarsError) -> PyErr {
    ComputeError::new_err(error.to_string())
}

/// Runs `job` on a struct of columns that are named for their roles, while other Python threads go on.
pub fn with_chunk<R: Send>(py: Python, rows: &PySeries, job: impl FnOnce(&Chunk) -> Result<R> + Send) -> PyResult<R> {
    py.detach(|| Ok(on_chunk(&rows.0, job).map_err(python_error)??))
}

fn on_chunk<R: Send>(rows: &Series, job: impl FnOnce(&Chunk) -> Result<R> + Send) -> PolarsResult<Result<R>> {
    let rows = rows.struct_()?;
    let inputs = rows
        .struct_fields()
        .iter()
        .zip(rows.fields_as_series())
        .map(|(field, series)| Ok((Role::split(&field.name)?, series)));
    sources::with_chunk(inputs.collect::<Result<_>>()?, rows.len(), job)
}

pub fn values<T: PolarsNumericType>(series: &Series) -> PyResult<Vec<T::Native>> {
    let chunks = series.unpack::<T>().map_err(python_error)?.data_views();
    Ok(chunks.collect::<Vec<_>>().concat())
}

pub fn bools(name: &str, values: impl Iterator<Item = bool>) -> Series {
    BooleanChunked::from_bitmap(name.into(), values.collect()).into_series()
}

fn hash_type(inputs: &[Field]) -> PolarsResult<Field> {
    Ok(Field::new(inputs[0].name.clone(), DataType::UInt64))
}

/// The hash of a struct of keys, which is the same in every version of Polars.
#[polars_expr(output_type_func = hash_type)]
fn key_hash(inputs: &[Series]) -> PolarsResult<Series> {
    let of_unit = |chunk: &Chunk| chunk.rows.unit.map(|unit| ids(&[unit], unit.len));
    let hashes = on_chunk(&inputs[0], |chunk| Ok(of_unit(chunk).unwrap_or_else(|| chunk.cells.clone())))??;
    Ok(Series::from_vec(inputs[0].name().clone(), hashes))
}

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct LabelOptions {
    /// Polars may drop an input's own name.
    name: String,
}

fn is_labeled_type(inputs: &[Field]) -> PolarsResult<Field> {
    Ok(Field::new(inputs[0].name.clone(), DataType::Boolean))
}

#[polars_expr(output_type_func = is_labeled_type)]
fn is_labeled(inputs: &[Series], kwargs: LabelOptions) -> PolarsResult<Series> {
    Ok(bools(inputs[0].name(), read_labels(&kwargs.name, &inputs[0])?.into_iter()))
}

pub fn read_labels(name: &str, series: &Series) -> PolarsResult<Vec<bool>> {
    Role::Label.width(name, series.dtype())?;
    let leaves = unfold(name, series)?;
    Ok(labels::read(Column { source: &leaves[0].source()?, first: 0, len: series.len() })?)
}

fn spelled_type(inputs: &[Field]) -> PolarsResult<Field> {
    Ok(Field::new(inputs[0].name.clone(), DataType::Float64))
}

/// The numbers that the forest reads in a column of text.
#[polars_expr(output_type_func = spelled_type)]
fn spelled(inputs: &[Series]) -> PolarsResult<Series> {
    let numbers = inputs[0].str()?.iter().map(|text| text.map(numerals::parse).filter(|number| !number.is_nan()));
    Ok(Float64Chunked::from_iter_options(inputs[0].name().clone(), numbers).into_series())
}

/// For values that travel between processes of one version.
pub fn to_bytes(value: &impl serde::Serialize) -> Vec<u8> {
    rmp_serde::to_vec(value).expect("a vector has room for any value")
}

pub fn from_bytes<T: serde::de::DeserializeOwned>(bytes: &[u8]) -> PyResult<T> {
    rmp_serde::from_slice(bytes).map_err(|_| PyValueError::new_err("all processes must run one version of polars-tice"))
}
