//! A working model of who is positive: the labels' guess, corrected by the checks. A poor one costs only precision.

use std::array::from_fn;

use libm::{exp, log};

use super::{COVARIATES, Check};
use crate::evidence::Profile;
use crate::evidence::histogram::Histogram;
use crate::options::Design;
use crate::stats::linear::{Gram, dot};
use crate::stats::odds::{to_chance, to_odds};
use crate::stats::{mean, ratio};

/// Labelling favours the obvious cases, so the guess takes c to be this share of the rate among the top labels.
const TYPICAL_FREQUENCY: f64 = 0.65;
/// A leak or a given score can label the top in full, which says nothing of c.
const HIGHEST_RATE: f64 = 0.8;
/// Rows that look nothing like the labelled ones are still given this share of the mean odds.
const FLOOR: f64 = 0.02;
/// And the odds of this many labels, since a few can gather at the top by chance.
const STRAY_LABELS: f64 = 3.0;
/// The guess for labelled rows: the odds that a label is true.
const ODDS_OF_A_TRUE_LABEL: f64 = 9.0;

/// A logistic regression's terms: the intercept, the guess's log odds, a group's hint, the guess's odds, and hats
/// spaced along the ranking. The odds let the curve rise steeply to a pure top, and are cut off above it.
const TERMS: usize = 9;
const HATS: usize = TERMS - 4;
const HIGHEST_ODDS: f64 = 2.5;
/// The normal priors of their coefficients.
const PRIOR_MEANS: [f64; TERMS] = [0.0, 1.0, 0.5, 0.3, 0.0, 0.0, 0.0, 0.0, 0.0];
const PRIOR_SPREADS: [f64; TERMS] = [2.0, 0.5, 0.5, 1.0, 0.8, 0.8, 0.8, 0.8, 0.8];
/// The prior spread of a standardised covariate's coefficient.
const COVARIATE_SPREAD: f64 = 0.45;

/// Each bin's odds of a positive before any check, in proportion to its odds of a label.
pub fn guess(histogram: &Histogram, labeled: bool, design: Design) -> Vec<f64> {
    if labeled {
        return vec![ODDS_OF_A_TRUE_LABEL; histogram.bins.len()];
    }
    let profile = Profile::new(histogram, design);
    let (rates, count) = (profile.rates(), profile.total.count);
    let mut labels = 0.0;
    let top_quarter = histogram.bins.iter().position(|bin| {
        labels += bin.count.labeled;
        labels >= count.labeled / 4.0
    });
    let c = TYPICAL_FREQUENCY * rates[top_quarter.unwrap_or(0)].min(HIGHEST_RATE);
    let floor = ratio(FLOOR * count.labeled + STRAY_LABELS.min(count.labeled), count.unlabeled());
    rates.iter().map(|rate| (to_odds(rate.min(0.99)) + floor) / to_odds(c)).collect()
}

/// A check of the sample, under the model.
#[derive(Clone, Copy)]
pub struct Draw<'a> {
    pub check: &'a Check,
    /// The log odds ratio by which its group looks more positive than all do.
    pub hint: f64,
    pub chance: f64,
    /// What the covariates add to `chance`, by a fit that left this check out.
    pub adjustment: f64,
    pub leverage: f64,
}

impl<'a> Draw<'a> {
    pub fn new(check: &'a Check, hint: f64) -> Self {
        Self { check, hint, chance: 0.0, adjustment: 0.0, leverage: 0.0 }
    }

    pub fn outcome(&self) -> f64 {
        f64::from(self.check.positive == Some(true))
    }

    pub fn miss(&self) -> f64 {
        self.outcome() - self.chance - self.adjustment
    }
}

pub struct Calibration {
    /// By bin, for a group without a hint.
    pub odds: Vec<f64>,
    hint_slope: f64,
    /// The share of the variance that the covariates leave.
    pub unexplained: f64,
}

impl Calibration {
    /// Finds the posterior mode by Newton's method, and fills in `draws`, which must be in the order of group and bin.
    pub fn fit(guess: &[f64], masses: &[f64], draws: &mut [Draw]) -> Self {
        let (centre, by_bin) = terms(guess, masses);
        let terms_of = |draw: &Draw| from_fn(|term| if term == 2 { draw.hint } else { by_bin[draw.check.bin][term] });
        let is_same = |a: &Draw, b: &Draw| (a.check.group, a.check.bin) == (b.check.group, b.check.bin);
        let count = |cell: &[Draw]| (terms_of(&cell[0]), cell.len() as f64, cell.iter().map(Draw::outcome).sum());
        let cells: Vec<([f64; TERMS], f64, f64)> = draws.chunk_by(is_same).map(count).collect();
        let odds = |x: &[f64; TERMS], slopes: &[f64; TERMS]| exp((centre + dot(x, slopes)).clamp(-25.0, 25.0));

        let (mut slopes, mut steps) = (PRIOR_MEANS, 0);
        let penalties = PRIOR_SPREADS.map(|spread| 1.0 / (spread * spread));
        let curvature = loop {
            let mut gram = Gram::new(penalties);
            let mut gradient: [f64; TERMS] = from_fn(|term| penalties[term] * (PRIOR_MEANS[term] - slopes[term]));
            for (x, checks, positives) in &cells {
                let chance = to_chance(odds(x, &slopes));
                gram.add(x, checks * chance * (1.0 - chance));
                gradient.iter_mut().zip(x).for_each(|(sum, x)| *sum += x * (positives - checks * chance));
            }
            let curvature = gram.factor();
            let step = curvature.solve(gradient);
            // A full step from a poor guess can overshoot, so no log odds move by more than 2.
            let longest = cells.iter().map(|cell| dot(&cell.0, &step).abs()).fold(0.0, f64::max);
            slopes = from_fn(|term| slopes[term] + step[term] / (longest / 2.0).max(1.0));
            steps += 1;
            if longest < 0.05 || steps == 40 {
                break curvature;
            }
        };

        for (draws, (x, ..)) in draws.chunk_by_mut(is_same).zip(&cells) {
            let chance = to_chance(odds(x, &slopes));
            let leverage = chance * (1.0 - chance) * curvature.leverage(*x);
            draws.iter_mut().for_each(|draw| (draw.chance, draw.leverage) = (chance, leverage));
        }
        let odds = by_bin.iter().map(|x| odds(x, &slopes)).collect();
        Self { odds, hint_slope: slopes[2], unexplained: adjust(draws) }
    }

    /// What a group's hint multiplies the odds by.
    pub fn factor(&self, hint: f64) -> f64 {
        exp((self.hint_slope * hint).clamp(-10.0, 10.0))
    }
}

/// The mean of the guess's log odds, and each bin's terms.
fn terms(guess: &[f64], masses: &[f64]) -> (f64, Vec<[f64; TERMS]>) {
    let logs: Vec<f64> = guess.iter().map(|&odds| log(odds)).collect();
    let (centre, total, mut above) = (mean(masses, logs.iter().copied()), masses.iter().sum(), 0.0);
    let typical = mean(masses, guess.iter().map(|odds| odds.min(HIGHEST_ODDS)));
    let of_bin = |((log, odds), mass): ((&f64, &f64), &f64)| {
        let place = ratio(above + mass / 2.0, total) * (HATS - 1) as f64;
        above += mass;
        from_fn(|term| match term {
            0 => 1.0,
            1 => log - centre,
            2 => 0.0,
            3 => odds.min(HIGHEST_ODDS) - typical,
            hat => (1.0 - (place - (hat - 4) as f64).abs()).max(0.0),
        })
    };
    (centre, logs.iter().zip(guess).zip(masses).map(of_bin).collect())
}

/// Regresses the misses on the covariates, and returns the share of their squares that is left.
///
/// Covariates have a mean of 0 in each bin, so the adjustments add up to 0 over all rows and can't bias the estimate.
fn adjust(draws: &mut [Draw]) -> f64 {
    if draws.iter().all(|draw| draw.check.covariates == [0.0; COVARIATES]) {
        return 1.0;
    }
    let (mut gram, mut gradient) = (Gram::new([1.0 / (COVARIATE_SPREAD * COVARIATE_SPREAD); COVARIATES]), [0.0; _]);
    let of = |draw: &Draw| (draw.check.covariates.map(f64::from), draw.chance * (1.0 - draw.chance), draw.miss());
    for (x, weight, miss) in draws.iter().map(of) {
        gram.add(&x, weight);
        gradient.iter_mut().zip(x).for_each(|(sum, x)| *sum += x * miss);
    }
    let curvature = gram.factor();
    let (slopes, mut before, mut after) = (curvature.solve(gradient), 0.0, 0.0);
    for draw in draws {
        let (x, weight, miss) = of(draw);
        let left_out = (miss - weight * dot(&x, &slopes)) / (1.0 - weight * curvature.leverage(x));
        draw.adjustment = miss - left_out;
        (before, after) = (before + miss * miss, after + left_out * left_out);
    }
    ratio(after, before).min(1.0)
}
