//! The bindings for Python: the plugin's expressions, and the classes behind whole tables and models.

mod chunks;
mod input;
mod memo;
mod model;
mod options;
mod tables;

use input::Request;
use polars::prelude::*;
use pyo3_polars::PolarsAllocator;
use pyo3_polars::derive::polars_expr;

use crate::expressions::{self, metrics};
use crate::options::Options;
use crate::polars::output::{self, Fields};
use crate::table::Group;

#[global_allocator]
static ALLOCATOR: PolarsAllocator = PolarsAllocator::new();

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use super::model::Model;
    #[pymodule_export]
    use super::options::{check_options, check_whole_number, defaults};
    #[pymodule_export]
    use super::tables::{Census, Examiner, Fit, Placer, Plan, Repeats, fit_labels};

    #[pymodule_export]
    #[expect(non_upper_case_globals, reason = "Python's name for it")]
    const __version__: &str = env!("CARGO_PKG_VERSION");
}

/// The output's type is that of an empty result, so the two can't disagree.
fn checked(inputs: &[Field], request: &Request, empty: PolarsResult<Series>) -> PolarsResult<Field> {
    request.check(inputs)?;
    Ok(Field::new(inputs[0].name.clone(), empty?.dtype().clone()))
}

/// Declares an expression that runs a job on each group, and the function that gives Polars its type.
macro_rules! for_each_group {
    ($name:ident, $type:ident, $job:expr, $output:expr) => {
        fn $type(inputs: &[Field], kwargs: Request) -> PolarsResult<Field> {
            let output = $output;
            checked(inputs, &kwargs, output(Vec::new()))
        }

        #[polars_expr(output_type_func_with_kwargs = $type)]
        fn $name(inputs: &[Series], kwargs: Request) -> PolarsResult<Series> {
            let output = $output;
            output(kwargs.with_groups(inputs, |groups| groups.each($job))?)
        }
    };
}

fn estimate_type(inputs: &[Field], kwargs: Request) -> PolarsResult<Field> {
    // Polars asks for the type while it plans a query.
    memo::forget();
    checked(inputs, &kwargs, output::estimates(&[]))
}

#[polars_expr(output_type_func_with_kwargs = estimate_type)]
fn estimate(inputs: &[Series], kwargs: Request) -> PolarsResult<Series> {
    kwargs.with_groups(inputs, |groups| {
        memo::once(groups.fingerprint(), || output::estimates(&groups.each(expressions::estimate)?))
    })
}

#[polars_expr(output_type_func_with_kwargs = score_type)]
fn review(inputs: &[Series], kwargs: Request) -> PolarsResult<Series> {
    let job = |group: &Group, options: &Options| expressions::review::review(group, options, kwargs.review);
    output::per_row(kwargs.with_groups(inputs, |groups| groups.each(job))?)
}

for_each_group!(score, score_type, expressions::score, output::per_row);
for_each_group!(posterior, posterior_type, expressions::posterior, output::per_row);
for_each_group!(q_value, q_value_type, expressions::q_value, output::per_row);
for_each_group!(corrected, corrected_type, expressions::corrected::corrected, output::per_row);
for_each_group!(rules, rules_type, expressions::rules, |found: Vec<_>| output::rules(&found));
for_each_group!(sensitivity, sensitivity_type, expressions::sensitivity, |found: Vec<_>| output::sensitivities(&found));
for_each_group!(importance, importance_type, expressions::importance, |found: Vec<_>| output::importances(&found));
for_each_group!(odds_ratios, odds_type, expressions::odds_ratios::odds_ratios, |found: Vec<_>| output::odds_ratios(
    &found
));
for_each_group!(fitted_blocks, blocks_type, expressions::blocks::fitted_blocks, |found: Vec<_>| output::fitted_blocks(
    &found
));
for_each_group!(prediction_metrics, predictions_type, metrics::of_predictions, |found: Vec<_>| {
    Fields::of(&found).numbers(["precision", "recall", "f1", "accuracy"], |one| *one).structs()
});
for_each_group!(score_metrics, scores_type, metrics::of_scores, |found: Vec<_>| {
    Fields::of(&found).numbers(["roc_auc", "average_precision"], |one| *one).structs()
});
