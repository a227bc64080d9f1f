//! Results as Polars columns, with one row for each group.

use polars::prelude::*;
use polars_arrow::offset::Offsets;

use crate::estimate::Importance;
use crate::report::Estimate;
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
        count("n_independent", |one| one.n_independent),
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
    lists(&items, found.iter().map(Vec::len))
}

pub fn sensitivities(found: &[Vec<(f64, Estimate)>]) -> PolarsResult<Series> {
    let all = || found.iter().flatten();
    let items = structs(&[
        Series::from_vec("max_bias".into(), all().map(|(max_bias, _)| *max_bias).collect::<Vec<_>>()),
        Series::new("lower".into(), all().map(|(_, estimate)| estimate.lower).collect::<Vec<_>>()),
        Series::new("upper".into(), all().map(|(_, estimate)| estimate.upper).collect::<Vec<_>>()),
    ])?;
    lists(&items, found.iter().map(Vec::len))
}

pub fn importances(found: &[Vec<Importance>]) -> PolarsResult<Series> {
    let all = || found.iter().flatten();
    let items = structs(&[
        Series::new("feature".into(), all().map(|one| one.feature.as_str()).collect::<Vec<_>>()),
        Series::from_vec("importance".into(), all().map(|one| one.share).collect::<Vec<_>>()),
        Series::new("class_prior_without".into(), all().map(|one| one.class_prior_without).collect::<Vec<_>>()),
    ])?;
    lists(&items, found.iter().map(Vec::len))
}

pub fn metrics<const N: usize>(names: [&str; N], found: &[[Option<f64>; N]]) -> PolarsResult<Series> {
    let field = |index: usize| Series::new(names[index].into(), found.iter().map(|one| one[index]).collect::<Vec<_>>());
    structs(&std::array::from_fn::<_, N, _>(field))
}

/// NaN stands for null.
pub fn per_row(mut found: Vec<Vec<f64>>) -> PolarsResult<Series> {
    let lengths: Vec<usize> = found.iter().map(Vec::len).collect();
    let has_nulls = found.iter().any(|group| group.iter().fold(false, |seen, value| seen | value.is_nan()));
    let values = if found.len() == 1 { found.remove(0) } else { found.concat() };
    let valid = has_nulls.then(|| values.iter().map(|value| !value.is_nan()).collect());
    lists(&Float64Chunked::from_vec_validity(PlSmallStr::EMPTY, values, valid).into_series(), lengths.into_iter())
}

pub fn structs(fields: &[Series]) -> PolarsResult<Series> {
    Ok(StructChunked::from_series(PlSmallStr::EMPTY, fields[0].len(), fields.iter())?.into_series())
}

pub fn lists(items: &Series, lengths: impl Iterator<Item = usize>) -> PolarsResult<Series> {
    let offsets = Offsets::<i64>::try_from_lengths(lengths)?;
    let items = items.rechunk().chunks()[0].clone();
    let array =
        LargeListArray::new(LargeListArray::default_datatype(items.dtype().clone()), offsets.into(), items, None);
    Series::from_arrow(PlSmallStr::EMPTY, array.boxed())
}
