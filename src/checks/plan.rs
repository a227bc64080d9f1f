//! Which rows to check: doubtful ones most often (Neyman's allocation), spread over the ranking and the leading features.

use super::calibration::guess;
use super::covariates::Covariate;
use super::read::Marks;
use super::strata::{self, AXES, Candidate};
use crate::design::Observations;
use crate::design::weights::Factor;
use crate::error::Result;
use crate::evidence::histogram::Histogram;
use crate::kernels::random::mix;
use crate::options::Options;
use crate::rank::Ranking;
use crate::stats::{mean, ratio};
use crate::table::Group;

/// On real labels the top of a ranking is seldom pure, so no row is taken to be surer than this.
const SUREST: f64 = 0.75;
/// This share of the picks is spread evenly, for the positives that look like no labelled row.
const EVEN_SHARE: f64 = 0.08;
/// How much the leading feature counts in forming strata, where the ranking counts 1.
const FEATURE_PULL: f64 = 0.6;
/// The places along an axis for each standard deviation.
const PLACES: f64 = 4096.0;
const LARGEST_SIZE: f64 = 1e9;

/// Each row's chance of being picked if it was, and otherwise NaN. One row stands for a unit.
pub fn review(group: &Group, options: &Options, n: usize) -> Result<Vec<f64>> {
    let observations = Observations::new(group, options.seed)?;
    let rows = eligible(group, &observations)?;
    let mut chances = vec![f64::NAN; group.n_rows()];
    if !rows.is_empty() {
        let mut candidates = candidates(group, &observations, &rows, options)?;
        strata::sample(&mut candidates, n, &mut |row, chance| chances[row as usize] = chance);
    }
    Ok(chances)
}

/// The rows without a label or a check, with their weights, in an order that depends only on their content.
fn eligible(group: &Group, observations: &Observations) -> Result<Vec<(u32, f64)>> {
    let (classes, weights) = (Marks::classes(group)?, Factor::weights(group)?);
    let is_open = |row: u32| !group.labeled[row as usize] && classes.get(row as usize).is_none();
    let mut open = Vec::new();
    observations.for_each(|observation| {
        let rows = observations.rows(&observation).iter().map(|entry| entry.row);
        if !observations.are_units() {
            open.extend(rows.filter(|&row| is_open(row)).map(|row| (row, weights.of_row(row as usize))));
        } else if rows.clone().all(is_open) {
            open.extend(rows.take(1).map(|row| (row, weights.of(observations, &observation))));
        }
    });
    open.retain(|&(_, weight)| weight > 0.0);
    Ok(open)
}

fn candidates(
    group: &Group,
    observations: &Observations,
    open: &[(u32, f64)],
    options: &Options,
) -> Result<Vec<Candidate>> {
    let ranking = Ranking::new(group, observations, options.max_rows(), options.seed)?;
    let histogram = Histogram::new(group, observations, &ranking, &ranking.edges)?;
    let (doubts, places) = allocation(&histogram, options);
    let (scores, heaviest) = (ranking.by_row(), open.iter().map(|row| row.1).fold(0.0, f64::max));
    let candidate = |(nth, &(row, weight)): (usize, &(u32, f64))| {
        let (score, weight) = (scores[row as usize], weight / heaviest);
        let mut place = [0; AXES];
        place[0] = (ranking.edges.interpolate(&places, score) * 12f64.sqrt() * PLACES) as i16;
        // A stratum's rows have one chance, so their weights should be alike too.
        place[1] = if weight < 1.0 { (libm::log(weight) * PLACES) as i16 } else { 0 };
        let size = (doubts[ranking.edges.bin(score)] * weight * LARGEST_SIZE).max(1.0) as u32;
        Candidate { row, size, place, lot: mix(mix(options.seed, score.to_bits()), nth as u64) }
    };
    let mut candidates: Vec<Candidate> = open.iter().enumerate().map(candidate).collect();

    let rows: Vec<u32> = open.iter().map(|row| row.0).collect();
    let covariates = Covariate::leading(group, observations, &ranking);
    for (axis, covariate) in (2..AXES).zip(&covariates) {
        let pull = FEATURE_PULL * PLACES * (covariate.importance + 1e-9) / (covariates[0].importance + 1e-9);
        candidates.iter_mut().zip(covariate.of(&rows)).for_each(|(one, value)| one.place[axis] = (value * pull) as i16);
    }
    Ok(candidates)
}

/// For each bin, its rows' share of the picks up to a factor, and the share of all picks that lies below its middle.
fn allocation(histogram: &Histogram, options: &Options) -> (Vec<f64>, Vec<f64>) {
    let masses: Vec<f64> = histogram.bins.iter().map(|bin| bin.mass.unlabeled().max(0.0)).collect();
    let chances = guess(histogram, false, options.design).into_iter().map(|odds| odds.min(SUREST));
    let mut doubts: Vec<f64> = chances.map(|chance| (chance * (1.0 - chance)).sqrt()).collect();
    let mean = mean(&masses, doubts.iter().copied());
    doubts.iter_mut().for_each(|doubt| *doubt += EVEN_SHARE * (mean - *doubt));
    let (total, mut above) = (mean * masses.iter().sum::<f64>(), 0.0);
    let place = |(mass, doubt): (&f64, &f64)| {
        above += mass * doubt;
        1.0 - ratio(above - mass * doubt / 2.0, total)
    };
    let places = masses.iter().zip(&doubts).map(place).collect();
    (doubts, places)
}
