//! One group in, one result out.

use crate::bitmap::Count;
use crate::calibration::Calibration;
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
    let mut scores = vec![0.0; group.n_rows()];
    let all = ranking.all();
    for (draw, odds) in all.draws.iter().zip(Calibration::new(&ranking.sample).odds(&all.scores)) {
        let score = sampling.to_population(odds / (1.0 + odds));
        draws.rows(draw).iter().for_each(|entry| scores[entry.row as usize] = score);
    }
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
    let all = ranking.all();
    let chances = Calibration::new(&ranking.sample).chances(&all.scores, &unlabeled_weights(&draws, &all), hidden);
    let mut posteriors = vec![1.0; group.n_rows()];
    for (draw, chance) in all.draws.iter().zip(chances).filter(|(draw, _)| !(draws.are_units() && draw.labeled)) {
        for entry in draws.rows(draw) {
            posteriors[entry.row as usize] = if entry.labeled { 1.0 } else { chance };
        }
    }
    Ok(posteriors)
}

fn unlabeled_weights(draws: &Draws, scored: &Scored) -> Vec<f64> {
    scored.draws.iter().map(|draw| draws.weight(draw).unlabeled().into()).collect()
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
    let is_unlabeled: Vec<f64> = sample.labeled.iter().map(|&labeled| f64::from(!labeled)).collect();
    let hidden = (sample.labeled.len() as f64 - is_unlabeled.iter().sum::<f64>()) * ((1.0 - c) / c).max(1e-9);
    let chances = Calibration::new(sample).chances(&sample.scores, &is_unlabeled, hidden);
    let copies = sample.draws.iter().map(|draw| f64::from(draws.weight(draw).rows));
    let terms = chances.iter().zip(&is_unlabeled).map(|(chance, weight)| chance * weight).zip(copies);
    let (rows, units) =
        terms.fold((0.0, 0.0), |(rows, units), (chance, copies)| (rows + chance * copies, units + chance));
    (units > 0.0).then(|| rows / units * f64::from(draws.independent.labeled) / f64::from(draws.total.labeled))
}
