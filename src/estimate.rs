//! One group in, one result out.

use crate::bitmap::Count;
use crate::calibration::{Calibration, add_up_to};
use crate::ceiling::leak::is_leaking;
use crate::ceiling::{Posterior, Sampling, has_signal, levels_off};
use crate::curve::Curve;
use crate::error::Result;
use crate::options::{Design, Method, Options};
pub use crate::outcome::{Estimate, Status};
use crate::paper::Paper;
use crate::ranking::{Ranking, Scored};
use crate::rules::{self, Rule};
use crate::table::Group;
use crate::table::draws::Draws;

pub fn estimate(group: &Group, options: &Options) -> Result<Estimate> {
    let Method::Paper(paper) = &options.method else {
        return Ok(by_forest(group, &Draws::new(group, options.seed)?, options).0);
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
        Method::Forest(_) => rules::search::find(group, &Draws::new(group, options.seed)?),
    })
}

/// Each row's chance of being labelled. The rows of a unit share their mean.
pub fn score(group: &Group, options: &Options) -> Result<Vec<f64>> {
    let draws = Draws::new(group, options.seed)?;
    if draws.total.labeled == 0 || draws.total.unlabeled() == 0 {
        return Ok(vec![draws.total.rate(); group.n_rows()]);
    }
    let ranking = Ranking::new(group, &draws, options.max_rows(), options.seed);
    let sample: Count = ranking.sample.labeled.iter().copied().collect();
    let sampling = Sampling::new(sample, draws.independent.into());
    let mut scores = ranking.by_row();
    Calibration::new(&ranking.sample).apply(&mut scores, |odds| sampling.to_population(odds / (1.0 + odds)));
    Ok(scores)
}

/// Each row's chance of being positive, given its label too. It is NaN where there is no estimate.
pub fn posterior(group: &Group, options: &Options) -> Result<Vec<f64>> {
    let draws = Draws::new(group, options.seed)?;
    let (hidden, ranking) = match group.known_prior()? {
        Some(prior) => {
            let [rows, labeled] = [draws.total.rows, draws.total.labeled].map(f64::from);
            let hidden =
                if options.design == Design::Single { prior * rows - labeled } else { prior * (rows - labeled) };
            (Some(hidden.max(0.0)), Some(Ranking::new(group, &draws, options.max_rows(), options.seed)))
        }
        None if group.prior.is_some() => (None, None),
        None => {
            let (estimate, ranking) = by_forest(group, &draws, options);
            (estimate.hidden_positives, ranking)
        }
    };
    let (Some(hidden), Some(ranking)) = (hidden, ranking) else {
        // Without a ranking there is an estimate only if every row is labelled.
        return Ok(vec![if hidden.is_some() { 1.0 } else { f64::NAN }; group.n_rows()]);
    };
    let mut is_known = group.labeled.to_vec();
    let mut is_counted: Vec<bool> = is_known.iter().map(|known| !known).collect();
    if draws.are_units() {
        draws.for_each(|unit| {
            for (nth, entry) in draws.rows(&unit).iter().enumerate() {
                (is_known[entry.row as usize], is_counted[entry.row as usize]) =
                    (unit.labeled, !unit.labeled && nth == 0);
            }
        });
    }
    let (mut chances, share) = (ranking.by_row(), hidden / f64::from(draws.total.unlabeled().max(1)));
    Calibration::new(&ranking.sample).to_chances(&mut chances, &ranking.sample, share);
    add_up_to(&mut chances, &is_counted, hidden);
    chances.iter_mut().zip(is_known).for_each(|(chance, known)| *chance = chance.max(known.into()));
    Ok(chances)
}

fn by_forest<'a>(group: &'a Group, draws: &'a Draws, options: &Options) -> (Estimate, Option<Ranking<'a>>) {
    let totals = group.totals.unwrap_or(draws.total.into());
    let independent = totals.scaled(draws.independent, draws.total);
    let without_estimate =
        |status| (Estimate::new(totals, status, None, options.design).with_limits(None, independent, options), None);
    if let Some(status) = Status::from_counts(totals) {
        return without_estimate(status);
    }
    let ranking = Ranking::new(group, draws, options.max_rows(), options.seed);
    let curve = Curve::new(&ranking.sample.scores, &ranking.sample.labeled);
    if !has_signal(&curve) {
        return without_estimate(Status::NoSignal);
    }

    let sampling = Sampling::new(curve.count, independent);
    let posterior = Posterior::new(&curve, sampling, independent.share());
    let [low, c, high] = [options.tail(), 0.5, 1.0 - options.tail()].map(|level| posterior.quantile(level));
    if is_leaking(&curve, sampling, &posterior, ranking.given_away(), options.design) {
        return without_estimate(Status::PossibleLeak);
    }

    let status = if levels_off(&curve, sampling, c, draws.is_coarse()) { Status::Ok } else { Status::UpperBound };
    let stretch = copies_of_hidden(draws, &ranking.sample, sampling.to_sample(c));
    // The odds against a label are the hidden positives for each label, which copies may change.
    let among_rows = |c: f64| stretch.map_or(c, |stretch| 1.0 / (1.0 + stretch * (1.0 - c) / c)).max(totals.share());
    let estimate = Estimate::new(totals, status, Some(among_rows(c)), options.design);
    (estimate.with_limits(Some([low, high].map(among_rows)), independent, options), Some(ranking))
}

/// How many copies a hidden positive has for each copy of a labelled row, if rows are copied unevenly.
fn copies_of_hidden(draws: &Draws, sample: &Scored, c: f64) -> Option<f64> {
    if !draws.are_uneven_copies() {
        return None;
    }
    let count: Count = sample.labeled.iter().copied().collect();
    let share = f64::from(count.labeled) * ((1.0 - c) / c).max(1e-9) / f64::from(count.unlabeled().max(1));
    let mut chances = sample.scores.clone();
    Calibration::new(sample).to_chances(&mut chances, sample, share);
    let unlabeled = sample.draws.iter().zip(chances).filter(|(draw, _)| !draw.labeled);
    let (rows, units) = unlabeled.fold((0.0, 0.0), |(rows, units), (draw, chance)| {
        (rows + chance * draws.rows(draw).len() as f64, units + chance)
    });
    (units > 0.0).then(|| rows / units * f64::from(draws.independent.labeled) / f64::from(draws.total.labeled))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::options::{ForestOptions, PaperOptions};
    use crate::random::{Random, fraction};
    use crate::simd::at_every_level;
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
            let options = Options { method, design: Design::Single, seed: 0, z: 1.96 };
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
