//! One group in, one result out. An estimate here is the fit of a table of one cell.

pub mod blocks;
pub mod corrected;
pub mod metrics;
pub mod odds_ratios;
pub mod review;

use crate::design::Observations;
use crate::design::chunk::Chunk;
use crate::error::Result;
use crate::fit::alone::alone;
use crate::fit::{Fit, Task};
use crate::infer::Pool;
use crate::infer::cell::Estimate;
use crate::infer::status::Status;
use crate::kernels::parallel::{self, PIECE};
use crate::options::{Method, Options};
use crate::paper::Paper;
use crate::rank::{Ranker, Ranking};
use crate::rules::{self, Rule};
use crate::stats::isotonic::{falling_strictly, label_rates};
use crate::table::Group;

const BIASES: [f64; 6] = [1.0, 1.5, 2.0, 3.0, 5.0, 10.0];
const MOST_FEATURES: usize = 10;

pub struct Importance {
    pub feature: String,
    /// The feature's share of the splits' gain.
    pub share: f64,
    pub class_prior_without: Option<f64>,
}

pub fn estimate(group: &Group, options: &Options) -> Result<Estimate> {
    Ok(alone(group, None, options)?.cell.estimate)
}

/// The estimate at each of several values of `max_bias`, from one table of counts.
pub fn sensitivity(group: &Group, options: &Options) -> Result<Vec<(f64, Estimate)>> {
    let fit = Fit::of_group(&Chunk::of(group), options, Task::default())?;
    let at = |max_bias| {
        let options = Options { max_bias, ..options.clone() };
        let pool = fit.counts().map(|counts| Pool::new(counts, vec![0], &options));
        (max_bias, fit.table(pool.as_ref()).cells[0].estimate)
    };
    Ok(BIASES.map(at).to_vec())
}

/// The features that the ranking leans on most, each with the estimate of a new fit without it.
pub fn importance(group: &Group, options: &Options) -> Result<Vec<Importance>> {
    let fit = Fit::of_group(&Chunk::of(group), options, Task::default())?;
    let without = |(feature, share): (usize, f64)| {
        let mut rest = group.clone();
        let feature = rest.features.remove(feature).name().to_owned();
        Ok(Importance { feature, share, class_prior_without: estimate(&rest, options)?.class_prior })
    };
    fit.placer().iter().flat_map(|placer| placer.ranker.leading_features()).take(MOST_FEATURES).map(without).collect()
}

pub fn rules(group: &Group, options: &Options) -> Result<Vec<Rule>> {
    let group = &group.varying();
    Ok(match &options.method {
        _ if Status::from_counts(group.count().into()).is_some() => Vec::new(),
        Method::Paper(paper) => Paper::new(group, paper, options.seed)?.rules(),
        Method::Forest(_) => rules::search::find(group, &Observations::new(group, options.seed)?),
    })
}

/// Each row's chance of being labelled. The rows of a unit share their mean.
pub fn score(group: &Group, options: &Options) -> Result<Vec<f64>> {
    let group = &group.varying();
    let observations = Observations::new(group, options.seed)?;
    if observations.total.labeled == 0 || observations.total.unlabeled() == 0 {
        return Ok(vec![observations.total.rate(); group.n_rows()]);
    }
    let mut ranking = Ranking::new(group, &observations, options.max_rows(), false, 0.0, options.seed)?;
    let ranker = Ranker::new(&mut ranking, group, &group.features, options.seed);
    let rates = falling_strictly(label_rates(&ranking.curve(observations.total.into())));
    let mut scores = match ranking.sample.scores.len() == observations.independent.rows as usize {
        true => ranking.by_row(&observations),
        false => ranker.held_out_scores(group, Some(&observations)),
    };
    parallel::map(scores.len(), scores.chunks_mut(PIECE), |scores| {
        scores.iter_mut().for_each(|score| *score = ranker.edges.interpolate(&rates, *score));
    });
    Ok(scores)
}

/// Each row's chance of being positive, given its label too. It is NaN where there is no estimate.
pub fn posterior(group: &Group, options: &Options) -> Result<Vec<f64>> {
    let (chunk, prior) = (Chunk::of(group), group.known_prior()?);
    if group.prior.is_some() && prior.is_none() {
        return Ok(vec![f64::NAN; group.n_rows()]);
    }
    let task = Task { scores_rows: true, prior, ..Task::default() };
    Fit::of_group(&chunk, options, task)?.finish().posterior(&chunk, |_| Some(0))
}

pub fn q_value(group: &Group, options: &Options) -> Result<Vec<f64>> {
    let (chunk, task) = (Chunk::of(group), Task { scores_rows: true, ..Task::default() });
    Fit::of_group(&chunk, options, task)?.finish().q_value(&chunk, |_| Some(0))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::random::{Random, fraction};
    use crate::kernels::simd::at_every_level;
    use crate::options::Forest;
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

        for (method, tolerance) in
            [(Method::Forest(Forest { max_rows: 2500 }), 0.03), (Method::Paper(Default::default()), 0.08)]
        {
            let options = Options { method, ..Options::default() };
            let run = || {
                (
                    estimate(&group, &options).unwrap(),
                    rules(&group, &options).unwrap(),
                    posterior(&group, &options).unwrap().into_iter().map(f64::to_bits).collect::<Vec<_>>(),
                )
            };
            let expected = run();
            assert!((expected.0.class_prior.unwrap() - 0.3).abs() < tolerance, "{:?}", expected.0);
            at_every_level(|level| assert!(run() == expected, "{level}"));
        }
    }
}
