//! Results as Polars columns, with one row for each group.

use polars::prelude::*;
use polars_arrow::offset::Offsets;

use crate::estimate::Estimate;
use crate::rules::Rule;

pub fn estimates(found: &[Estimate]) -> PolarsResult<Series> {
    let number = |name: &str, field: fn(&Estimate) -> Option<f64>| {
        Series::new(name.into(), found.iter().map(field).collect::<Vec<_>>())
    };
    let count = |name: &str, field: fn(&Estimate) -> u64| {
        Series::from_vec(name.into(), found.iter().map(|one| field(one) as i64).collect::<Vec<_>>())
    };
    structs(&[
        number("class_prior", |one| one.class_prior),
        number("lower", |one| one.lower),
        number("upper", |one| one.upper),
        number("label_frequency", |one| one.label_frequency),
        number("unlabeled_prior", |one| one.unlabeled_prior),
        number("hidden_positives", |one| one.hidden_positives),
        count("n_rows", |one| one.totals.rows),
        count("n_labeled", |one| one.totals.labeled),
        Series::new("status".into(), found.iter().map(|one| one.status.name()).collect::<Vec<_>>()),
    ])
}

pub fn rules(found: &[Vec<Rule>]) -> PolarsResult<Series> {
    let all = || found.iter().flatten();
    let items = structs(&[
        Series::new("rule".into(), all().map(|rule| rule.text.as_str()).collect::<Vec<_>>()),
        Series::from_vec("n_rows".into(), all().map(|rule| i64::from(rule.held_out.rows)).collect::<Vec<_>>()),
        Series::from_vec("n_labeled".into(), all().map(|rule| i64::from(rule.held_out.labeled)).collect::<Vec<_>>()),
        Series::from_vec("rate".into(), all().map(|rule| rule.held_out.rate()).collect::<Vec<_>>()),
    ])?;
    lists(&items, found)
}

pub fn metrics<const N: usize>(names: [&str; N], found: &[[Option<f64>; N]]) -> PolarsResult<Series> {
    let field = |index: usize| Series::new(names[index].into(), found.iter().map(|one| one[index]).collect::<Vec<_>>());
    structs(&std::array::from_fn::<_, N, _>(field))
}

/// A NaN stands for null.
pub fn per_row(found: &[Vec<f64>]) -> PolarsResult<Series> {
    let values = found.concat();
    let has_nulls = values.iter().any(|value| value.is_nan());
    let valid = has_nulls.then(|| values.iter().map(|value| !value.is_nan()).collect());
    lists(&Float64Chunked::from_vec_validity(PlSmallStr::EMPTY, values, valid).into_series(), found)
}

fn structs(fields: &[Series]) -> PolarsResult<Series> {
    Ok(StructChunked::from_series(PlSmallStr::EMPTY, fields[0].len(), fields.iter())?.into_series())
}

fn lists<T>(items: &Series, groups: &[Vec<T>]) -> PolarsResult<Series> {
    let offsets = Offsets::<i64>::try_from_lengths(groups.iter().map(Vec::len))?;
    let items = items.rechunk().chunks()[0].clone();
    let array =
        LargeListArray::new(LargeListArray::default_datatype(items.dtype().clone()), offsets.into(), items, None);
    Series::from_arrow(PlSmallStr::EMPTY, array.boxed())
}
