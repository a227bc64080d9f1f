//! The logistic regression of the true class on some columns.
//!
//! Its estimating equations are linear in the outcome, so the corrected outcomes can stand in for the classes. The variance
//! is the sandwich of their linearised values (Binder 1983).

use std::collections::BTreeMap;

use super::corrected::{Corrected, Study};
use crate::design::order::row_keys;
use crate::design::records::Records;
use crate::error::{Error, Result};
use crate::infer::interval::cluster_variance;
use crate::kernels::parallel::{self, PIECE};
use crate::kernels::random::mix;
use crate::kernels::sorting::sorted_by_hash;
use crate::options::Options;
use crate::stats::linear::dot;
use crate::stats::logistic::{Case, Logistic, Prior};
use crate::stats::{ExactSum, normal, ratio};
use crate::table::Group;
use crate::table::column::Column;
use crate::table::levels::Levels;
use crate::table::values::Values;

const MOST_TERMS: usize = 200;
/// A term needs this many checks, and a flag as many with each of its values. The variance of fewer is a guess.
const FEWEST_CHECKS: usize = 10;

pub struct OddsRatio {
    pub term: String,
    /// The odds ratio, its limits and its p-value.
    pub found: Option<[f64; 4]>,
    /// That of the estimate, or why there is no odds ratio.
    pub status: &'static str,
}

/// A column's terms with each row's value, which is NaN if missing. Text is coded against its first level.
fn terms_of(column: Column) -> Result<Vec<(String, Vec<f64>)>> {
    let Values::Text(text) = column.values() else {
        return Ok(vec![(column.name().to_owned(), column.read(&mut Vec::new()).to_vec())]);
    };
    let Levels { levels, codes } = Levels::new(column, &(0..column.len as u32).collect::<Vec<_>>());
    if levels.len() > MOST_TERMS {
        return Err(Error::TooManyTerms { count: levels.len() - 1, limit: MOST_TERMS });
    }
    let named = |(code, row): (u32, usize)| Some((text.rank(column.first + row), column.text(row)?, code));
    let mut order: Vec<_> = (0..).zip(levels.iter().map(|level| level.row as usize)).filter_map(named).collect();
    order.sort_unstable();
    let flag =
        |own: u32, level: u32| if levels[own as usize].is_missing() { f64::NAN } else { f64::from(own == level) };
    let term = |&(_, name, level): &(_, &str, u32)| {
        (format!("{}={name}", column.name()), codes.iter().map(|&own| flag(own, level)).collect())
    };
    Ok(order.iter().skip(1).map(term).collect())
}

pub fn odds_ratios(group: &Group, options: &Options) -> Result<Vec<OddsRatio>> {
    let terms = group.terms.iter().map(|&column| terms_of(column)).collect::<Result<Vec<_>>>()?;
    let (names, mut columns): (Vec<String>, Vec<Vec<f64>>) = terms.into_iter().flatten().unzip();
    if names.len() > MOST_TERMS {
        return Err(Error::TooManyTerms { count: names.len(), limit: MOST_TERMS });
    }
    let study = Study::new(group, options)?;
    if study.units.is_some() {
        Records::new(group)?.for_each(study.units.as_ref(), |record, rows| {
            for column in &mut columns {
                let mut values: Vec<f64> =
                    rows.iter().map(|entry| column[entry.row as usize]).filter(|value| !value.is_nan()).collect();
                values.sort_unstable_by(f64::total_cmp);
                column[record.row] = values.iter().sum::<f64>() / values.len() as f64;
            }
        });
    }
    // Sums of floats depend on their order, so the rows are put in one that depends on their content.
    let keys = row_keys(&group.terms, group.n_rows(), 0);
    let is_complete =
        |row: &&Corrected| row.record.weight > 0.0 && columns.iter().all(|column| column[row.record.row].is_finite());
    let complete: Vec<&Corrected> = study.rows.iter().filter(is_complete).collect();
    let key = |Corrected { record, outcome, variance, .. }: &Corrected| {
        [outcome, variance, &record.weight]
            .iter()
            .fold(mix(keys[record.row], record.cluster), |key, value| mix(key, value.to_bits()))
    };
    let order = sorted_by_hash(complete.len(), |nth| [key(complete[nth]), nth as u64], |keyed| keyed[0]);
    let rows: Vec<&Corrected> = order.iter().map(|keyed| complete[keyed[1] as usize]).collect();

    let repeats = ratio(study.estimate.totals.rows as f64, study.estimate.n_independent as f64);
    let found = regress(&rows, &columns, group.cluster.is_some(), repeats, options.z());
    let status =
        if study.rows.is_empty() && study.estimate.n_checked > Some(0) { Some("rows_without_a_chance") } else { None };
    let result = |(term, found): (String, std::result::Result<[f64; 4], &'static str>)| OddsRatio {
        term,
        found: found.ok(),
        status: status.or(found.err()).unwrap_or(study.estimate.status.name()),
    };
    Ok(names.into_iter().zip(found).map(result).collect())
}

/// Each of `rows` has as many copies as `repeats`.
fn regress(
    rows: &[&Corrected],
    columns: &[Vec<f64>],
    has_clusters: bool,
    repeats: f64,
    z: f64,
) -> Vec<std::result::Result<[f64; 4], &'static str>> {
    // Terms are centred and scaled, so that dates and flags are alike to the solver.
    let width = 1 + columns.len();
    let (mut x, mut scales) = (vec![1.0; rows.len() * width], Vec::new());
    for (at, column) in (1..).zip(columns) {
        let values: Vec<f64> = rows.iter().map(|row| column[row.record.row]).collect();
        let centre = values.iter().map(|value| value / values.len() as f64).sum::<f64>();
        let scale = values.iter().map(|value| (value - centre).abs()).fold(0.0, f64::max);
        let varies = values.iter().any(|&value| value != values[0]);
        x.chunks_mut(width)
            .zip(values)
            .for_each(|(terms, value)| terms[at] = if varies { (value - centre) / scale } else { 0.0 });
        scales.push(scale);
    }
    let total = ExactSum::of(rows.iter().map(|row| row.record.weight));
    let case = |(terms, row): (_, &&Corrected)| Case { terms, outcome: row.outcome, weight: row.record.weight / total };
    let cases: Vec<Case> = x.chunks(width).zip(rows).map(case).collect();
    let fit = Logistic::fit(&cases, &vec![Prior::default(); width]);
    let fitted = parallel::map(cases.len(), cases.chunks(PIECE), |some| {
        some.iter().map(|case| fit.chance(case.terms)).collect::<Vec<_>>()
    })
    .concat();
    let is_census = rows.iter().all(|row| row.record.result.is_some());

    let of_term = |at: usize| {
        let checked =
            || cases.iter().zip(rows).filter(|(_, row)| row.record.result.is_some()).map(|(case, _)| case.terms[at]);
        let [least, most] = [f64::min, f64::max].map(|further| checked().reduce(further).unwrap_or(0.0));
        let fewest = [least, most].map(|end| checked().filter(|&value| value != end).count()).into_iter().min();
        if fit.information.is_aliased(at) && fit.has_converged && !rows.is_empty() {
            return Err("collinear");
        } else if rows.is_empty() || (!is_census && fewest < Some(FEWEST_CHECKS)) {
            return Err("too_few_checks");
        } else if !fit.has_converged {
            return Err("separation");
        }
        let bread = fit.information.solve(&(0..width).map(|term| f64::from(term == at)).collect::<Vec<_>>());
        let (mut variance, mut of_checks, mut clusters) = (0.0, 0.0, BTreeMap::new());
        for ((case, row), fitted) in cases.iter().zip(rows).zip(&fitted) {
            let slope = dot(case.terms, &bread) / total;
            variance += slope * slope * ((row.record.weight * (row.expected - fitted)).powi(2) + row.variance);
            of_checks += slope * slope * row.variance * f64::from(row.record.result.is_some());
            if has_clusters {
                *clusters.entry(row.record.cluster).or_default() += slope * row.record.weight * (row.outcome - fitted);
            }
        }
        let (variance, freedom) = match has_clusters.then(|| cluster_variance(&clusters, |_| None)) {
            Some((between, freedom)) => (between.max(if freedom > 0.0 { of_checks } else { variance }), freedom),
            None => (variance * repeats, (rows.len() as f64 - 1.0).max(1.0)),
        };
        let ([log, error], critical) =
            ([fit.coefficients[at], variance.sqrt()].map(|x| x / scales[at - 1]), normal::student(z, freedom));
        let [odds_ratio, lower, upper] = [0.0, -critical, critical].map(|errors| libm::exp(log + errors * error));
        Ok([odds_ratio, lower, upper, 2.0 * normal::student_tail(log.abs() / error, freedom)])
    };
    parallel::map(rows.len() * width, 1..width, of_term)
}
