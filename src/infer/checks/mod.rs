//! The design-based estimate from checked rows.
//!
//! Unchecked rows get the working model's chance, and the checks' residuals, weighted by one over their chance of being
//! picked, correct the sum. This is the model-assisted estimator of Särndal, Swensson and Wretman (1992), which is also the
//! augmented inverse-probability estimator of Robins, Rotnitzky and Zhao (1994).

pub mod frame;
pub mod survey;

use serde::{Deserialize, Serialize};

use crate::counts::Check;
use crate::design::records::Accuracy;
use frame::Frame;

/// What the checks say of one class of one cell. All fields are weights that add up across cells, but for `n_checked`.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Sampled {
    /// The results that count as a sample.
    pub n_checked: u64,
    /// The rows that are known for themselves, and the positives among them.
    pub known: f64,
    pub found: f64,
    /// The other rows that had a chance, and the positives that the working model expects among them.
    pub frame: f64,
    pub predicted: f64,
    /// The rows that had none.
    pub uncovered: f64,
    /// Over the sample, with e the unchecked weight that a check stands for: the sums of e, and of e times its residual.
    pub expansion: f64,
    pub residual: f64,
    /// The variance of the last, and the square of e for a typical check, times e.
    pub variance: f64,
    pub cubes: f64,
    /// The variance that wrong results add beyond that.
    pub noise: f64,
    /// The weight that the picks stand for, and those of them that have a result.
    pub picked: f64,
    pub answered: f64,
}

/// A check of the sample.
pub struct Draw<'a> {
    pub check: &'a Check,
    /// The weight of the unchecked rows that it stands for.
    pub expansion: f64,
    pub residual: f64,
    /// What it adds to the variance of the sum of residuals, and to `Sampled::noise`.
    pub variance: f64,
    pub noise: f64,
}

impl Sampled {
    pub fn plus(self, other: &Self) -> Self {
        Self {
            n_checked: self.n_checked + other.n_checked,
            known: self.known + other.known,
            found: self.found + other.found,
            frame: self.frame + other.frame,
            predicted: self.predicted + other.predicted,
            uncovered: self.uncovered + other.uncovered,
            expansion: self.expansion + other.expansion,
            residual: self.residual + other.residual,
            variance: self.variance + other.variance,
            cubes: self.cubes + other.cubes,
            noise: self.noise + other.noise,
            picked: self.picked + other.picked,
            answered: self.answered + other.answered,
        }
    }

    /// The class has this `weight`, of which the working model expects `predicted` to be positive.
    pub fn new(checks: &[Check], frame: &Frame, weight: f64, predicted: f64, accuracy: Accuracy) -> Self {
        let [picked, answered] = response(checks, frame);
        let mut sampled = Self { picked, answered, predicted, ..Self::default() };
        for (check, outcome, known) in results(checks, frame, accuracy) {
            sampled.known += known;
            sampled.found += known * outcome;
            sampled.predicted -= known * check.predicted;
        }
        for draw in draws(checks, frame, accuracy) {
            sampled.n_checked += 1;
            sampled.expansion += draw.expansion;
            sampled.residual += draw.expansion * draw.residual;
            sampled.variance += draw.variance;
            sampled.cubes += draw.expansion * draw.expansion * draw.expansion;
            sampled.noise += draw.noise;
        }
        // Less than this is rounding.
        let unchecked = if weight - sampled.known > 1e-9 * weight { weight - sampled.known } else { 0.0 };
        Self {
            frame: frame.covered * unchecked,
            predicted: frame.covered * sampled.predicted.clamp(0.0, unchecked),
            uncovered: (1.0 - frame.covered) * unchecked,
            ..sampled
        }
    }

    /// Whether the rows rest on the checks, wholly or in part.
    pub fn is_sampled(&self) -> bool {
        self.frame > 0.0 || self.n_checked > 0
    }
}

fn response(checks: &[Check], frame: &Frame) -> [f64; 2] {
    let picks = checks.iter().filter_map(|check| Some((check.weight / frame.chance(check)?, check.result.is_some())));
    picks.fold([0.0; 2], |[all, answered], (weight, has_result)| {
        [all + weight, answered + weight * f64::from(has_result)]
    })
}

/// Each check that has a result, with its outcome and the weight that it is known for.
pub fn results<'a>(
    checks: &'a [Check],
    frame: &Frame,
    accuracy: Accuracy,
) -> impl Iterator<Item = (&'a Check, f64, f64)> {
    checks.iter().filter_map(move |check| {
        let share = if frame.chance(check).is_some() { 1.0 } else { 1.0 - frame.later };
        Some((check, accuracy.outcome(check.result?), share * check.weight))
    })
}

/// Picks with a result stand in for those without.
pub fn draws<'a>(checks: &'a [Check], frame: &Frame, accuracy: Accuracy) -> impl Iterator<Item = Draw<'a>> {
    let [picked, answered] = response(checks, frame);
    checks.iter().filter(|check| check.weight > 0.0).filter_map(move |check| {
        let (stands_for, chance) = (check.weight / frame.chance(check)? * (picked / answered), check.predicted);
        let (expansion, residual) = (stands_for - check.weight, accuracy.outcome(check.result?) - chance);
        // A fit hides part of each residual, as its leverage measures (HC3 of MacKinnon and White 1985).
        let observed = (residual / (1.0 - check.leverage).max(0.5)).powi(2);
        let noise = check.weight * stands_for * accuracy.noise(chance);
        Some(Draw { check, expansion, residual, variance: expansion * stands_for * observed, noise })
    })
}
