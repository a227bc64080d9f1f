//! The estimate for one class of any set of cells, from that set's own checks.

use super::Sampled;
use crate::stats::odds::times;
use crate::stats::{HalfWidths, ratio, wilson_half_widths};

/// With this many checks, a set rests on its own alone. With fewer it leans on the table's in proportion, as in the
/// sample-size-dependent estimator of Drew, Singh and Choudhry (1982).
const ENOUGH_CHECKS: f64 = 30.0;
/// However alike the cells seem, their log odds are taken to differ from the working model's by this standard deviation.
const LEAST_SPREAD: f64 = 0.4;

/// What a set with few checks can borrow from its table.
#[derive(Default)]
pub struct Lender {
    n_checked: u64,
    /// The table's mean residual, and the variance of a cell's around it.
    residual: f64,
    variance: f64,
}

impl Lender {
    /// The variance between cells is found by the method of moments.
    pub fn new<'a>(cells: impl Iterator<Item = &'a Sampled> + Clone) -> Self {
        let table = cells.clone().fold(Sampled::default(), Sampled::plus);
        let (residual, share) = (ratio(table.residual, table.expansion), ratio(table.predicted, table.frame));
        let excess: f64 = cells.map(|cell| cell.n_checked as f64 * excess_square(cell, residual)).sum();
        let between = ratio(excess, table.n_checked as f64).max((LEAST_SPREAD * share * (1.0 - share)).powi(2));
        Self {
            n_checked: table.n_checked,
            residual,
            variance: between + ratio(table.variance, table.expansion.powi(2)),
        }
    }
}

/// The squared distance of a set's mean residual from `usual`, less its sampling variance.
fn excess_square(set: &Sampled, usual: f64) -> f64 {
    ratio((set.residual - usual * set.expansion).powi(2) - set.variance, set.expansion.powi(2))
}

#[derive(Default)]
pub struct Survey {
    pub sampled: Sampled,
    /// What the residuals add to the positives that the working model expects.
    pub correction: f64,
    /// What the set's sum of residuals is multiplied by in that.
    pub scale: f64,
    /// The variance of `correction` that comes from leaning on the table.
    borrowed_variance: f64,
}

impl Survey {
    /// Residuals are scaled to the known size of the frame, as in Hájek's estimator.
    pub fn new(sampled: Sampled, lender: &Lender, borrows: bool) -> Self {
        let (count, frame) = (sampled.n_checked as f64, sampled.frame);
        let lacking = (1.0 - count / ENOUGH_CHECKS).max(0.0) * (1.0 - ratio(count, lender.n_checked as f64));
        let borrowed = if sampled.expansion > 0.0 { lacking * f64::from(borrows) } else { 1.0 };
        let scale = (1.0 - borrowed) * ratio(frame, sampled.expansion);
        let correction = scale * sampled.residual + borrowed * frame * lender.residual;
        Self {
            correction: correction.min(frame - sampled.predicted).max(-sampled.predicted),
            scale,
            borrowed_variance: (borrowed * frame).powi(2)
                * lender.variance.max(excess_square(&sampled, lender.residual)),
            sampled,
        }
    }

    /// The variance of the positives over repeated samples of checks.
    pub fn variance(&self) -> f64 {
        self.scale * self.scale * self.sampled.variance + self.borrowed_variance + self.sampled.noise
    }

    /// The share of positives in the frame.
    pub fn share(&self) -> f64 {
        ratio(self.sampled.predicted + self.correction, self.sampled.frame).clamp(0.0, 1.0)
    }

    pub fn half_widths(&self, z: f64) -> HalfWidths {
        let Sampled { frame, predicted, expansion, cubes, noise, .. } = self.sampled;
        // A lucky sample may hold no surprising result, so the variance is at least that of one.
        let unseen = self.scale * self.scale * ratio(cubes, expansion);
        let variance = ratio((self.variance() - noise).max(unseen), frame * frame);
        // The residuals lie between the model and the results, and so does the share that their variance belongs to.
        let margin = ratio(unseen.sqrt(), frame).clamp(1e-9, 0.5);
        let level = self.share().midpoint(ratio(predicted, frame)).clamp(margin, 1.0 - margin);
        wilson_half_widths(self.share(), level, variance, z).map(|side| libm::hypot(side * frame, z * noise.sqrt()))
    }

    /// How much further than `half_widths` the positives may lie because picks lack a result.
    ///
    /// If one class's chance of a result is at most `max_bias` times the other's, the true odds are within that factor of
    /// the answered ones. At worst, all missing results are of one class.
    pub fn nonresponse(&self, half_widths: HalfWidths, max_bias: f64) -> HalfWidths {
        let Sampled { known, found, frame, picked, answered, .. } = self.sampled;
        let (weight, missing) = (known + frame, ratio(picked - answered, picked));
        let share = ratio(found + self.share() * frame, weight);
        let [lower, upper] =
            [-half_widths[0], half_widths[1]].map(|step| (share + ratio(step, weight)).clamp(0.0, 1.0));
        // The lower limit of the positives is the upper limit of the negatives.
        [1.0 - lower, upper]
            .map(|share| weight * (times(share, max_bias.min(1e30)) - share).min(missing * (1.0 - share)).max(0.0))
    }
}
