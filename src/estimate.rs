//! One group in, one result out.

use crate::error::Result;
use crate::evidence::Evidence;
use crate::options::{Design, Method, Options};
use crate::paper::Paper;
use crate::rank::Ranking;
use crate::rank::calibration::{Calibration, add_up_to};
use crate::report::{Estimate, Status};
use crate::rules::{self, Rule};
use crate::sample::{Observations, Sampling};
use crate::stats::Count;
use crate::table::Group;

pub fn estimate(group: &Group, options: &Options) -> Result<Estimate> {
    let Method::Paper(paper) = &options.method else {
        let evidence = examine(group, &Observations::new(group, options.seed)?, options).1;
        return Ok(Estimate::from_evidence(&evidence, options));
    };
    let totals = group.count().into();
    Ok(match Status::from_counts(totals) {
        Some(status) => Estimate::new(totals, status, None, options.design),
        None => {
            let c = Paper::new(group, paper, options.seed)?.label_frequency();
            Estimate::new(totals, Status::UpperBound, Some(c), options.design)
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

/// Each row's chance of being labelled. The rows of a unit share their mean.
pub fn score(group: &Group, options: &Options) -> Result<Vec<f64>> {
    let observations = Observations::new(group, options.seed)?;
    if observations.total.labeled == 0 || observations.total.unlabeled() == 0 {
        return Ok(vec![observations.total.rate(); group.n_rows()]);
    }
    let ranking = Ranking::new(group, &observations, options.max_rows(), options.seed);
    let sample: Count = ranking.sample.labeled.iter().copied().collect();
    let sampling = Sampling::new(sample, observations.independent.into());
    let mut scores = ranking.by_row();
    Calibration::new(&ranking.sample).apply(&mut scores, |odds| sampling.to_population(odds / (1.0 + odds)));
    Ok(scores)
}

/// Each row's chance of being positive, given its label too. It is NaN where there is no estimate.
pub fn posterior(group: &Group, options: &Options) -> Result<Vec<f64>> {
    let observations = Observations::new(group, options.seed)?;
    let (hidden, ranking) = match group.known_prior()? {
        Some(prior) => {
            let [rows, labeled] = [observations.total.rows, observations.total.labeled].map(f64::from);
            let hidden =
                if options.design == Design::Single { prior * rows - labeled } else { prior * (rows - labeled) };
            (Some(hidden.max(0.0)), Some(Ranking::new(group, &observations, options.max_rows(), options.seed)))
        }
        None if group.prior.is_some() => (None, None),
        None => {
            let (ranking, evidence) = examine(group, &observations, options);
            (Estimate::from_evidence(&evidence, options).hidden_positives, ranking)
        }
    };
    let (Some(hidden), Some(ranking)) = (hidden, ranking) else {
        // Without a ranking there is an estimate only if every row is labelled.
        return Ok(vec![if hidden.is_some() { 1.0 } else { f64::NAN }; group.n_rows()]);
    };
    let mut is_known = group.labeled.to_vec();
    let mut is_counted: Vec<bool> = is_known.iter().map(|known| !known).collect();
    if observations.are_units() {
        observations.for_each(|unit| {
            for (nth, entry) in observations.rows(&unit).iter().enumerate() {
                (is_known[entry.row as usize], is_counted[entry.row as usize]) =
                    (unit.labeled, !unit.labeled && nth == 0);
            }
        });
    }
    let (mut chances, share) = (ranking.by_row(), hidden / f64::from(observations.total.unlabeled().max(1)));
    Calibration::new(&ranking.sample).to_chances(&mut chances, &ranking.sample, share);
    add_up_to(&mut chances, &is_counted, hidden);
    chances.iter_mut().zip(is_known).for_each(|(chance, known)| *chance = chance.max(known.into()));
    Ok(chances)
}

/// The ranking, unless the counts leave nothing to estimate, and the evidence along it.
pub fn examine<'a>(
    group: &'a Group,
    observations: &'a Observations,
    options: &Options,
) -> (Option<Ranking<'a>>, Evidence) {
    let totals = group.totals.unwrap_or(observations.total.into());
    let rank = || Ranking::new(group, observations, options.max_rows(), options.seed);
    let ranking = Status::from_counts(totals).is_none().then(rank);
    let evidence = Evidence::new(totals, observations, ranking.as_ref(), options.design);
    (ranking, evidence)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::random::{Random, fraction};
    use crate::kernels::simd::at_every_level;
    use crate::options::{ForestOptions, PaperOptions};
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
        let group = Group::new(&labeled, sources.iter().map(|source| Column { source, first: 0, len: ROWS }));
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
