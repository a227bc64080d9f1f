//! One group in, one result out.

mod robustness;
mod rows;

pub use robustness::{Importance, importance, sensitivity};
pub use rows::{add_up_to, posterior, q_value, score};

use crate::checks::GroupChecks;
use crate::design::Observations;
use crate::error::Result;
use crate::evidence::histogram::{Bin, Histogram};
use crate::evidence::{Evidence, Profile};
use crate::options::{Method, Options};
use crate::paper::Paper;
use crate::rank::Ranking;
use crate::report::{Estimate, Status};
use crate::rules::{self, Rule};
use crate::table::Group;

pub fn estimate(group: &Group, options: &Options) -> Result<Estimate> {
    let Method::Paper(paper) = &options.method else {
        let (_, evidence, checks) = examine_with_checks(group, &Observations::new(group, options.seed)?, options)?;
        return Ok(checks.estimate(&evidence, options));
    };
    let total = Bin::plain(group.count().into());
    Ok(match Status::from_counts(group.count().into()) {
        Some(status) => Estimate::new(&total, status, None, None, options.design),
        None => {
            let c = Paper::new(group, paper, options.seed)?.label_frequency();
            let prior = Profile::new(&Histogram { bins: vec![total] }, options.design).prior(c.max(0.0));
            Estimate::new(&total, Status::UpperBound, Some(prior), None, options.design)
        }
    })
}

pub fn rules(group: &Group, options: &Options) -> Result<Vec<Rule>> {
    if Status::from_counts(group.count().into()).is_some() {
        return Ok(Vec::new());
    }
    Ok(match &options.method {
        Method::Paper(paper) => Paper::new(group, paper, options.seed)?.rules(),
        Method::Forest(_) => rules::search::find(group, &Observations::new(group, options.seed)?),
    })
}

/// The ranking, unless the counts leave nothing to estimate, and the evidence along it.
pub fn examine<'a>(
    group: &'a Group,
    observations: &'a Observations,
    options: &Options,
) -> Result<(Option<Ranking<'a>>, Evidence)> {
    let totals = group.totals.unwrap_or(observations.total.into());
    let rank = || Ranking::new(group, observations, options.max_rows(), options.seed);
    let ranking = Status::from_counts(totals).is_none().then(rank).transpose()?;
    let evidence = Evidence::new(group, observations, ranking.as_ref(), options.design)?;
    Ok((ranking, evidence))
}

/// The ranking, the evidence along it, and the checks.
fn examine_with_checks<'a>(
    group: &'a Group,
    observations: &'a Observations,
    options: &Options,
) -> Result<(Option<Ranking<'a>>, Evidence, GroupChecks)> {
    let (mut ranking, mut evidence) = examine(group, observations, options)?;
    let checks = GroupChecks::new(group, observations, &mut ranking, &mut evidence, options)?;
    Ok((ranking, evidence, checks))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::random::{Random, fraction};
    use crate::kernels::simd::at_every_level;
    use crate::options::{Design, ForestOptions, PaperOptions};
    use crate::table::column::{Column, Source};
    use crate::table::values::{Strided, Values};

    #[test]
    fn both_methods_find_the_prior_with_the_same_bits_at_every_level() {
        const ROWS: usize = 3000;
        const WIDTH: usize = 40;
        let mut random = Random::new(0);
        let is_positive = |row: usize| row % 10 < 3;
        let labeled: Vec<bool> = (0..ROWS).map(|row| is_positive(row) && random.below(2) == 0).collect();
        let shift = |cell: usize| if is_positive(cell / WIDTH) && cell % WIDTH < 3 { 0.8 } else { 0.0 };
        let values: Vec<f64> = (0..ROWS * WIDTH).map(|cell| fraction(random.bits()) + shift(cell)).collect();
        let source = |offset: usize| {
            let values = Values::Numbers(Box::new(Strided { values: &values, offset, stride: WIDTH }));
            Source { name: offset.to_string(), values, valid: None, show: None, is_time: false }
        };
        let sources: Vec<Source> = (0..WIDTH).map(source).collect();
        let features = sources.iter().map(|source| Column { source, first: 0, len: ROWS }).collect();
        let group = Group { labeled: &labeled, features, ..Group::default() };
        let paper = PaperOptions {
            k: 5.0,
            delta: None,
            iterations: 2,
            max_splits: 500,
            min_rows: 10,
            most_promising: false,
            folds: Some(5),
        };

        for (method, tolerance) in
            [(Method::Forest(ForestOptions { max_rows: 2500 }), 0.03), (Method::Paper(paper), 0.08)]
        {
            let options = Options { method, design: Design::Single, seed: 0, z: 1.96, max_bias: 3.0 };
            let run = || {
                (
                    estimate(&group, &options).unwrap(),
                    rules(&group, &options).unwrap(),
                    posterior(&group, &options).unwrap(),
                )
            };
            let expected = run();
            assert!((expected.0.class_prior.unwrap() - 0.3).abs() < tolerance, "{:?}", expected.0);
            at_every_level(|level| assert!(run() == expected, "{level}"));
        }
    }
}
