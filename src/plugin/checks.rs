//! The entry point that picks rows to check.

use polars::prelude::*;
use pyo3_polars::derive::polars_expr;
use serde::Deserialize;

use super::input::Request;
use super::{checked, output};
use crate::checks;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Budget {
    request: Request,
    n: usize,
}

fn review_type(inputs: &[Field], kwargs: Budget) -> PolarsResult<Field> {
    checked(inputs, &kwargs.request, output::per_row(Vec::new()))
}

#[polars_expr(output_type_func_with_kwargs = review_type)]
fn review(inputs: &[Series], kwargs: Budget) -> PolarsResult<Series> {
    output::per_row(kwargs.request.each_group(&inputs[0], |group, options| checks::review(group, options, kwargs.n))?)
}
