//! The share of positives in new rows, if they are some mix of the fitted positives and negatives.

use crate::infer::cell::Estimate;
use crate::infer::status::Status;
use crate::options::Design;
use crate::stats::{Count, odds, ratio, wilson};

/// Bins are merged into stretches that hold this share of the positives and of the negatives, added together.
const STRETCH: f64 = 0.17;
/// New rows are no mix if they miss the best one by this many standard errors, and by this total variation distance.
const MISFIT_ERRORS: f64 = 3.5;
const MISFIT_DISTANCE: f64 = 0.03;
/// A purity of 1 has no odds to move.
const PUREST: f64 = 1.0 - 1e-12;

pub struct Mixture {
    pub stretch_of_bin: Vec<u8>,
    /// The shares of the negatives and of the positives that lie in each stretch.
    pub shares: Vec<[f64; 2]>,
    /// The effective number of rows that they rest on.
    pub fitted: Count<f64>,
    /// The share of positives among those, with its limits.
    pub prior: [f64; 3],
    pub status: Status,
}

/// Each is an estimate with its limits.
#[derive(Clone, Copy, Debug)]
pub struct Mix {
    pub prior: [f64; 3],
    /// The prior over the fitted rows'.
    pub ratio: [f64; 3],
    pub is_a_mix: bool,
}

impl Mixture {
    /// `weights` and `purity` are each bin's rows, and their share of positives.
    pub fn new(
        weights: &[Count<f64>],
        purity: &[f64],
        estimate: &Estimate,
        fitted: Count<f64>,
        design: Design,
    ) -> Option<Self> {
        let weight: Count<f64> = weights.iter().copied().sum();
        let of_all = |prior: Option<f64>| Some(1.0 - (1.0 - prior?) * design.described(weight) / weight.rows);
        let prior = [of_all(estimate.class_prior)?, of_all(estimate.lower)?, of_all(estimate.upper)?];
        let bins = || purity.iter().map(|p| p.min(PUREST)).zip(weights.iter().map(|bin| bin.rows));
        let factor = odds::factor_to_reach(bins(), prior[0] * weight.rows);
        let by_class =
            || bins().map(|(p, weight)| [1.0 - odds::times(p, factor), odds::times(p, factor)].map(|p| p * weight));
        let sizes = by_class().fold([f64::MIN_POSITIVE; 2], |sums, bin| [sums[0] + bin[0], sums[1] + bin[1]]);
        let (mut shares, mut stretch_of_bin, mut left) = (vec![[0.0; 2]], Vec::new(), 2.0);
        for bin in by_class() {
            let bin = [bin[0] / sizes[0], bin[1] / sizes[1]];
            if shares[shares.len() - 1].iter().sum::<f64>() >= STRETCH && left >= STRETCH / 2.0 {
                shares.push([0.0; 2]);
            }
            let last = shares.len() - 1;
            shares[last] = [shares[last][0] + bin[0], shares[last][1] + bin[1]];
            left -= bin[0] + bin[1];
            stretch_of_bin.push(last as u8);
        }
        (shares.len() > 1).then_some(Self { stretch_of_bin, shares, fitted, prior, status: estimate.status })
    }

    /// `weights` are the new rows' weights by bin, and `trials` is their effective number.
    pub fn share(&self, weights: &[f64], trials: f64, z: f64) -> Option<Mix> {
        let (mut seen, total) = (vec![0.0; self.shares.len()], weights.iter().sum::<f64>());
        weights.iter().zip(&self.stretch_of_bin).for_each(|(weight, &at)| seen[usize::from(at)] += weight / total);
        let [fitted, lowest, highest] = self.prior;

        // Generalised least squares. The fitted shares are noisy too: they come from the labels and from all rows.
        let stretches = || self.shares.iter().zip(&seen);
        let variance = |prior: f64, [negative, positive]: [f64; 2]| {
            let of_rows = (1.0 - prior) / (1.0 - fitted).max(1e-3);
            let (expected, before) =
                (negative + prior * (positive - negative), negative + fitted * (positive - negative));
            (expected + 0.5 / trials) / trials
                + (1.0 - of_rows).powi(2) * (positive + 1.0 / self.fitted.labeled.max(1.0))
                    / self.fitted.labeled.max(1.0)
                + of_rows * of_rows * before / self.fitted.rows
        };
        let (mut prior, mut information) = (0.5, 0.0);
        for _ in 0..6 {
            let terms = stretches().map(|(&shares @ [negative, positive], seen)| {
                let weight = (positive - negative) / variance(prior, shares);
                [weight * (seen - negative), weight * (positive - negative)]
            });
            let sums = terms.fold([0.0, f64::MIN_POSITIVE], |sums, term| [sums[0] + term[0], sums[1] + term[1]]);
            (prior, information) = ((sums[0] / sums[1]).clamp(0.0, 1.0), sums[1]);
        }
        if total <= 0.0 || prior.is_nan() {
            return None;
        }

        let residuals =
            || stretches().map(|(&shares @ [no, yes], seen)| (seen - no - prior * (yes - no), variance(prior, shares)));
        let chi_square: f64 = residuals().map(|(residual, variance)| residual * residual / variance).sum();
        // Wilson and Hilferty's cube root makes chi-square nearly normal.
        let freedom = (self.shares.len() as f64 - 1.0).max(1.0);
        let errors = (libm::cbrt(chi_square / freedom) - 1.0 + 2.0 / (9.0 * freedom)) / (2.0 / (9.0 * freedom)).sqrt();
        if errors > MISFIT_ERRORS
            && residuals().map(|(residual, _)| residual.abs()).sum::<f64>() / 2.0 > MISFIT_DISTANCE
        {
            return Some(Mix { prior: [prior, 0.0, 1.0], ratio: [prior / fitted, 0.0, 1.0 / lowest], is_a_mix: false });
        }

        // With another fitted prior, the fitted negatives would hold other positives. With uneven labelling, the fitted
        // positives would also be only the likeliest ones.
        let per_negative = (1.0 - prior) / (1.0 - fitted).max(1e-3);
        let half_width = |of_fit: f64, z: f64| {
            let of_rows = wilson(prior, trials, z) - prior;
            (of_fit * of_fit + (z * z / information).max(of_rows * of_rows)).sqrt()
        };
        let lower = prior - half_width((fitted - lowest) * per_negative, -z);
        let upper = prior + half_width((highest - fitted) * per_negative.max(prior / fitted.max(1e-9)), z);

        // The new rows are the fitted ones with a share λ of positives mixed in, whatever the fitted prior π. So the ratio is
        // 1 + λ (1 - π) / π, and π says how far it lies from 1, but not on which side.
        let mixed_in = |new: f64| ratio(new.clamp(0.0, 1.0) - fitted, 1.0 - fitted);
        let at = |new: f64, fitted: f64| (1.0 + mixed_in(new) * (1.0 - fitted) / fitted.max(1e-300)).max(0.0);
        // Uneven labelling hides as large a share of the new positives as of the fitted ones, so it has no part in this.
        let ends = [lowest, highest.min(fitted * fitted / lowest.max(1e-300))];
        let [down, up] = [(-z, f64::min as fn(f64, f64) -> f64), (z, f64::max)].map(|(z, further)| {
            let new = prior + z.signum() * half_width(0.0, z);
            let of_prior = further(at(new, ends[0]), at(new, ends[1])) - at(new, fitted);
            let is_outward = (at(new, fitted) - 1.0) * z > 0.0;
            let of_rows = at(new, fitted) - at(prior, fitted);
            if is_outward { z.signum() * libm::hypot(of_rows, of_prior) } else { of_rows + of_prior }
        });
        let ratio = [0.0, down, up].map(|step| (at(prior, fitted) + step).max(0.0));
        Some(Mix { prior: [prior, lower.max(0.0), upper.min(1.0)], ratio, is_a_mix: true })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const POSITIVES: [f64; 4] = [0.5, 0.3, 0.15, 0.05];
    const NEGATIVES: [f64; 4] = [0.0, 0.1, 0.3, 0.6];

    fn mixed(prior: f64) -> Vec<f64> {
        POSITIVES.iter().zip(NEGATIVES).map(|(yes, no)| prior * yes + (1.0 - prior) * no).collect()
    }

    #[test]
    fn any_mix_is_recovered_and_other_rows_are_no_mix() {
        let count = |(rows, yes): (&f64, f64)| Count { rows: 1e5 * rows, labeled: 1e5 * 0.15 * yes };
        let all: Vec<Count<f64>> = mixed(0.3).iter().zip(POSITIVES).map(count).collect();
        let purity: Vec<f64> = mixed(0.3).iter().zip(POSITIVES).map(|(rows, yes)| 0.3 * yes / rows).collect();
        let estimate = Estimate::unknown(Count::default(), 0, Status::Ok);
        let estimate = Estimate { class_prior: Some(0.3), lower: Some(0.29), upper: Some(0.31), ..estimate };
        let mixture = Mixture::new(&all, &purity, &estimate, all.iter().copied().sum(), Design::Single).unwrap();
        for truth in [0.0, 0.02, 0.5, 1.0] {
            let Mix { prior: [prior, lower, upper], ratio, is_a_mix } =
                mixture.share(&mixed(truth), 1e4, 1.96).unwrap();
            assert!((prior - truth).abs() < 1e-9 && upper - lower < 0.08 && is_a_mix, "{truth}");
            assert!((ratio[0] - truth / 0.3).abs() < 1e-9 && (ratio[1] > 1.0) == (truth > 0.3));
        }
        assert!(!mixture.share(&[0.1, 0.7, 0.1, 0.1], 1e4, 1.96).unwrap().is_a_mix);
    }
}
