//! The only code that knows Polars: entry points, inputs and outputs.

mod blocks;
mod chunks;
mod columns;
mod groups;
mod input;
mod memo;
mod model;
mod output;
mod tables;
mod types;
mod units;

use input::Request;
use polars::prelude::*;
use pyo3_polars::PolarsAllocator;
use pyo3_polars::derive::polars_expr;

use crate::{checks, estimate as core, metrics};

#[global_allocator]
static ALLOCATOR: PolarsAllocator = PolarsAllocator::new();

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use super::model::Model;
    #[pymodule_export]
    use super::tables::{Census, Fit, Placer, Plan, Repeats};

    #[pymodule_export]
    #[expect(non_upper_case_globals, reason = "Python's name for it")]
    const __version__: &str = env!("CARGO_PKG_VERSION");
}

/// The output's type is that of an empty result, so the two can't disagree.
fn checked(inputs: &[Field], request: &Request, empty: PolarsResult<Series>) -> PolarsResult<Field> {
    request.check(&inputs[0].dtype)?;
    Ok(Field::new(inputs[0].name.clone(), empty?.dtype().clone()))
}

fn estimate_type(inputs: &[Field], kwargs: Request) -> PolarsResult<Field> {
    // Polars asks for the type while it plans a query.
    memo::forget();
    checked(inputs, &kwargs, output::estimates(&[]))
}

fn rules_type(inputs: &[Field], kwargs: Request) -> PolarsResult<Field> {
    checked(inputs, &kwargs, output::rules(&[]))
}

fn sensitivity_type(inputs: &[Field], kwargs: Request) -> PolarsResult<Field> {
    checked(inputs, &kwargs, output::sensitivities(&[]))
}

fn importance_type(inputs: &[Field], kwargs: Request) -> PolarsResult<Field> {
    checked(inputs, &kwargs, output::importances(&[]))
}

fn per_row_type(inputs: &[Field], kwargs: Request) -> PolarsResult<Field> {
    checked(inputs, &kwargs, output::per_row(Vec::new()))
}

#[polars_expr(output_type_func_with_kwargs = estimate_type)]
fn estimate(inputs: &[Series], kwargs: Request) -> PolarsResult<Series> {
    kwargs.with_groups(&inputs[0], |groups| {
        memo::once(groups.fingerprint(), || output::estimates(&groups.each(core::estimate)?))
    })
}

#[polars_expr(output_type_func_with_kwargs = rules_type)]
fn rules(inputs: &[Series], kwargs: Request) -> PolarsResult<Series> {
    output::rules(&kwargs.each_group(&inputs[0], core::rules)?)
}

#[polars_expr(output_type_func_with_kwargs = per_row_type)]
fn score(inputs: &[Series], kwargs: Request) -> PolarsResult<Series> {
    output::per_row(kwargs.each_group(&inputs[0], core::score)?)
}

#[polars_expr(output_type_func_with_kwargs = per_row_type)]
fn posterior(inputs: &[Series], kwargs: Request) -> PolarsResult<Series> {
    output::per_row(kwargs.each_group(&inputs[0], core::posterior)?)
}

#[polars_expr(output_type_func_with_kwargs = per_row_type)]
fn q_value(inputs: &[Series], kwargs: Request) -> PolarsResult<Series> {
    output::per_row(kwargs.each_group(&inputs[0], core::q_value)?)
}

#[polars_expr(output_type_func_with_kwargs = per_row_type)]
fn review(inputs: &[Series], kwargs: Request) -> PolarsResult<Series> {
    output::per_row(kwargs.each_group(&inputs[0], |group, options| checks::review(group, options, kwargs.n))?)
}

#[polars_expr(output_type_func_with_kwargs = sensitivity_type)]
fn sensitivity(inputs: &[Series], kwargs: Request) -> PolarsResult<Series> {
    output::sensitivities(&kwargs.each_group(&inputs[0], core::sensitivity)?)
}

#[polars_expr(output_type_func_with_kwargs = importance_type)]
fn importance(inputs: &[Series], kwargs: Request) -> PolarsResult<Series> {
    output::importances(&kwargs.each_group(&inputs[0], core::importance)?)
}

const PREDICTION_METRICS: [&str; 4] = ["precision", "recall", "f1", "accuracy"];
const SCORE_METRICS: [&str; 2] = ["roc_auc", "average_precision"];

fn prediction_metrics_type(inputs: &[Field], kwargs: Request) -> PolarsResult<Field> {
    checked(inputs, &kwargs, output::metrics(PREDICTION_METRICS, &[]))
}

fn score_metrics_type(inputs: &[Field], kwargs: Request) -> PolarsResult<Field> {
    checked(inputs, &kwargs, output::metrics(SCORE_METRICS, &[]))
}

#[polars_expr(output_type_func_with_kwargs = prediction_metrics_type)]
fn prediction_metrics(inputs: &[Series], kwargs: Request) -> PolarsResult<Series> {
    output::metrics(PREDICTION_METRICS, &kwargs.each_group(&inputs[0], metrics::of_predictions)?)
}

#[polars_expr(output_type_func_with_kwargs = score_metrics_type)]
fn score_metrics(inputs: &[Series], kwargs: Request) -> PolarsResult<Series> {
    output::metrics(SCORE_METRICS, &kwargs.each_group(&inputs[0], metrics::of_scores)?)
}
