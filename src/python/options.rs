//! Lets Python read the defaults, and check options as soon as they are given.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::expressions::review::Review;
use crate::options::{self, Options, Paper};
use crate::table::role::Role;

/// Options come as a pickle of a dict, as they do for Polars' plugins.
pub fn from_pickle<T: serde::de::DeserializeOwned>(pickle: &[u8]) -> PyResult<T> {
    serde_pickle::from_slice(pickle, Default::default()).map_err(|error| PyValueError::new_err(error.to_string()))
}

pub fn to_pickle(value: &impl serde::Serialize) -> Vec<u8> {
    serde_pickle::to_vec(value, Default::default()).expect("a vector has room for any value")
}

/// A pickle of the default options, those of `Paper` and those of `review`.
#[pyfunction]
pub fn defaults() -> Vec<u8> {
    to_pickle(&(Options::default(), Paper::default(), Review::default()))
}

/// `tags` are those of the columns that go with the options.
#[pyfunction]
pub fn check_options(pickle: &[u8], tags: Vec<String>) -> PyResult<()> {
    let roles = tags.iter().map(|tag| Ok(Role::split(tag)?.0)).collect::<PyResult<Vec<_>>>()?;
    Ok(from_pickle::<Options>(pickle)?.check(&roles)?)
}

#[pyfunction]
pub fn check_whole_number(name: &str, value: i128) -> PyResult<()> {
    Ok(options::check_whole_number(name, value)?)
}
