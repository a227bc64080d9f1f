//! Results as Polars columns, with one row for each group.

use polars::prelude::*;
use polars_arrow::offset::Offsets;

use crate::expressions::Importance;
use crate::expressions::blocks::Fitted;
use crate::expressions::odds_ratios::OddsRatio;
use crate::infer::cell::Estimate;
use crate::rules::Rule;

/// Columns that each hold one field of some items.
pub struct Fields<I> {
    items: I,
    columns: Vec<Series>,
}

impl<'a, T: 'a, I: Iterator<Item = &'a T> + Clone> Fields<I> {
    pub fn of(items: impl IntoIterator<IntoIter = I>) -> Self {
        Self { items: items.into_iter(), columns: Vec::new() }
    }

    pub fn number<V: Into<Option<f64>>>(self, name: &str, field: impl Fn(&T) -> V) -> Self {
        let values: Float64Chunked = self.items.clone().map(|item| field(item).into()).collect();
        self.with(name, values.into_series())
    }

    /// One for each of `names`.
    pub fn numbers<const N: usize>(self, names: [&str; N], field: impl Fn(&T) -> [Option<f64>; N]) -> Self {
        names.into_iter().enumerate().fold(self, |fields, (at, name)| fields.number(name, |item| field(item)[at]))
    }

    pub fn count<V: Into<Option<u64>>>(self, name: &str, field: impl Fn(&T) -> V) -> Self {
        let values: Int64Chunked =
            self.items.clone().map(|item| field(item).into().map(|count| count as i64)).collect();
        self.with(name, values.into_series())
    }

    pub fn text(self, name: &str, field: impl Fn(&'a T) -> &'a str) -> Self {
        let values = StringChunked::from_iter_values(PlSmallStr::EMPTY, self.items.clone().map(field));
        self.with(name, values.into_series())
    }

    pub fn with(mut self, name: &str, column: Series) -> Self {
        self.columns.push(column.with_name(name.into()));
        self
    }

    pub fn structs(self) -> PolarsResult<Series> {
        structs(&self.columns)
    }

    /// A list of structs for each of `groups`, whose items these are.
    fn lists<G>(self, groups: &[Vec<G>]) -> PolarsResult<Series> {
        lists(&self.structs()?, groups.iter().map(Vec::len))
    }
}

pub fn estimates(found: &[Estimate]) -> PolarsResult<Series> {
    Fields::of(found)
        .numbers(["class_prior", "lower", "upper"], |one| [one.class_prior, one.lower, one.upper])
        .number("label_frequency", |one| one.label_frequency)
        .number("unlabeled_prior", |one| one.unlabeled_prior)
        .number("hidden_positives", |one| one.hidden_positives)
        .number("labeled_share", |one| one.labeled_share)
        .count("n_rows", |one| one.totals.rows)
        .count("n_labeled", |one| one.totals.labeled)
        .count("n_independent", |one| one.n_independent)
        .count("n_checked", |one| one.n_checked)
        .text("status", |one| one.status.name())
        .structs()
}

pub fn rules(found: &[Vec<Rule>]) -> PolarsResult<Series> {
    Fields::of(found.iter().flatten())
        .text("rule", |rule| &rule.text)
        .count("n_rows", |rule| u64::from(rule.held_out.rows))
        .count("n_labeled", |rule| u64::from(rule.held_out.labeled))
        .number("rate", |rule| rule.held_out.rate())
        .lists(found)
}

pub fn sensitivities(found: &[Vec<(f64, Estimate)>]) -> PolarsResult<Series> {
    let fields = Fields::of(found.iter().flatten());
    fields
        .numbers(["max_bias", "lower", "upper"], |(max_bias, one)| [Some(*max_bias), one.lower, one.upper])
        .lists(found)
}

pub fn importances(found: &[Vec<Importance>]) -> PolarsResult<Series> {
    Fields::of(found.iter().flatten())
        .text("feature", |one| &one.feature)
        .number("importance", |one| one.share)
        .number("class_prior_without", |one| one.class_prior_without)
        .lists(found)
}

pub fn odds_ratios(found: &[Vec<OddsRatio>]) -> PolarsResult<Series> {
    Fields::of(found.iter().flatten())
        .text("term", |one| &one.term)
        .numbers(["odds_ratio", "lower", "upper", "p_value"], |one| {
            one.found.map_or([None; 4], |found| found.map(Some))
        })
        .text("status", |one| one.status)
        .lists(found)
}

pub fn fitted_blocks(found: &[Fitted]) -> PolarsResult<Series> {
    let blocks = Fields::of(found.iter().flat_map(|fit| &fit.blocks));
    let names = ["start", "end", "rate", "low", "high"];
    let blocks = blocks.numbers(names, |one| [one.start, one.end, one.rate, one.limits[0], one.limits[1]].map(Some));
    Fields::of(found)
        .with("blocks", lists(&blocks.structs()?, found.iter().map(|fit| fit.blocks.len()))?)
        .number("c", |fit| fit.c)
        .with("estimate", estimates(&found.iter().map(|fit| fit.estimate).collect::<Vec<_>>())?)
        .structs()
}

/// NaN stands for null.
pub fn chances(values: Vec<f64>) -> Series {
    let has_nulls = values.iter().fold(false, |seen, value| seen | value.is_nan());
    let valid = has_nulls.then(|| values.iter().map(|value| !value.is_nan()).collect());
    Float64Chunked::from_vec_validity(PlSmallStr::EMPTY, values, valid).into_series()
}

pub fn per_row(mut found: Vec<Vec<f64>>) -> PolarsResult<Series> {
    let lengths: Vec<usize> = found.iter().map(Vec::len).collect();
    lists(&chances(if found.len() == 1 { found.remove(0) } else { found.concat() }), lengths.into_iter())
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
