//! What `plot.ceiling` draws: each group's fitted blocks, its c and its estimate.

use polars::prelude::*;
use pyo3_polars::derive::polars_expr;

use super::input::Request;
use super::{checked, output};
use crate::design::Observations;
use crate::error::Result;
use crate::estimate::{estimate, examine};
use crate::evidence::blocks::{self, Block};
use crate::options::{ForestOptions, Method, Options};
use crate::report::Estimate;
use crate::table::Group;

/// Enough rows for a smooth picture.
const ROWS_FOR_PAPER: usize = 100_000;

struct Fit {
    blocks: Vec<Block>,
    c: Option<f64>,
    estimate: Estimate,
}

fn fit(group: &Group, options: &Options) -> Result<Fit> {
    let observations = Observations::new(group, options.seed)?;
    // Paper has no ranking, so its c is drawn over a forest's.
    let is_paper = matches!(options.method, Method::Paper(_));
    let forest = Options { method: Method::Forest(ForestOptions { max_rows: ROWS_FOR_PAPER }), ..options.clone() };
    let (ranking, evidence) = examine(group, &observations, if is_paper { &forest } else { options })?;
    let blocks = ranking.map_or_else(Vec::new, |ranking| {
        blocks::blocks(&evidence.histogram, ranking.sample.count().into(), options.design, options.z)
    });
    let estimate = if is_paper || group.verified.is_some() {
        estimate(group, options)?
    } else {
        Estimate::from_evidence(&evidence, options)
    };
    let c = if is_paper {
        let labeled = estimate.totals.labeled as f64;
        estimate.hidden_positives.map(|hidden| labeled / (labeled + hidden))
    } else {
        evidence.ceiling().map(|ceiling| ceiling.c())
    };
    Ok(Fit { blocks, c, estimate })
}

fn to_series(found: &[Fit]) -> PolarsResult<Series> {
    let number = |name: &str, field: fn(&Block) -> f64| {
        Series::from_vec(name.into(), found.iter().flat_map(|fit| &fit.blocks).map(field).collect::<Vec<_>>())
    };
    let blocks = output::structs(&[
        number("start", |block| block.start),
        number("end", |block| block.end),
        number("rate", |block| block.rate),
        number("low", |block| block.limits[0]),
        number("high", |block| block.limits[1]),
    ])?;
    let estimates: Vec<Estimate> = found.iter().map(|fit| fit.estimate).collect();
    output::structs(&[
        output::lists(&blocks, found.iter().map(|fit| fit.blocks.len()))?.with_name("blocks".into()),
        Series::new("c".into(), found.iter().map(|fit| fit.c).collect::<Vec<_>>()),
        output::estimates(&estimates)?.with_name("estimate".into()),
    ])
}

fn fitted_blocks_type(inputs: &[Field], kwargs: Request) -> PolarsResult<Field> {
    checked(inputs, &kwargs, to_series(&[]))
}

#[polars_expr(output_type_func_with_kwargs = fitted_blocks_type)]
fn fitted_blocks(inputs: &[Series], kwargs: Request) -> PolarsResult<Series> {
    to_series(&kwargs.each_group(&inputs[0], fit)?)
}
