//! The share of positives in new rows, if they are some mix of the fitted positives and negatives.

use serde::{Deserialize, Serialize};

use crate::evidence::Evidence;
use crate::evidence::histogram::{Bin, Histogram};
use crate::groups::borrow::purity;
use crate::options::{Design, Options};
use crate::report::{Estimate, Status};
use crate::stats::{Count, odds, wilson};

/// Bins are merged into stretches that hold this share of the positives and of the negatives, added together.
const STRETCH: f64 = 0.17;
/// New rows are no mix if they miss the best one by this many standard errors, and by this total variation distance.
const MISFIT_ERRORS: f64 = 3.5;
const MISFIT_DISTANCE: f64 = 0.03;
/// A purity of 1 has no odds to move.
const PUREST: f64 = 1.0 - 1e-12;

#[derive(Serialize, Deserialize)]
pub struct Mixture {
    stretch_of_bin: Vec<u8>,
    /// The shares of the negatives and of the positives that lie in each stretch.
    shares: Vec<[f64; 2]>,
    /// The independent observations that they rest on.
    fitted: Count<f64>,
    /// The share of positives among those, with its limits.
    prior: [f64; 3],
    status: Status,
}

impl Mixture {
    pub fn learn(whole: &Evidence, options: &Options) -> Option<Self> {
        let purity = purity(&whole.histogram, whole.ceiling()?.c(), options.design);
        Self::new(
            &whole.histogram,
            &purity,
            &Estimate::from_evidence(whole, options),
            whole.independent.into(),
            options.design,
        )
    }

    /// `purity` is each bin's share of positives.
    pub fn new(
        all: &Histogram,
        purity: &[f64],
        estimate: &Estimate,
        fitted: Count<f64>,
        design: Design,
    ) -> Option<Self> {
        let Bin { mass, count, square_mass, .. } = all.total();
        let of_all = |prior: Option<f64>| Some(1.0 - (1.0 - prior?) * design.described(mass) / mass.rows);
        let prior = [of_all(estimate.class_prior)?, of_all(estimate.lower)?, of_all(estimate.upper)?];
        // Survey weights that go with the class move every bin's odds, and uneven ones make the rows count as fewer.
        let bins = || purity.iter().map(|p| p.min(PUREST)).zip(all.bins.iter().map(|bin| bin.mass.rows));
        let factor = odds::factor_to_reach(bins(), prior[0] * mass.rows);
        let fitted = fitted.times(mass.over(count)).times(mass.over(square_mass));
        let by_class =
            || bins().map(|(p, mass)| [1.0 - odds::times(p, factor), odds::times(p, factor)].map(|p| p * mass));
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
        Some(Self { stretch_of_bin, shares, fitted, prior, status: estimate.status })
    }

    pub fn is_valid(&self, n_bins: usize) -> bool {
        self.stretch_of_bin.len() == n_bins && self.stretch_of_bin.iter().all(|&at| usize::from(at) < self.shares.len())
    }

    /// `masses` are the new rows' weights by bin, and `trials` is their effective number.
    pub fn share(&self, masses: &[f64], trials: f64, z: f64) -> Option<([f64; 3], &'static str)> {
        let (mut seen, total) = (vec![0.0; self.shares.len()], masses.iter().sum::<f64>());
        masses.iter().zip(&self.stretch_of_bin).for_each(|(mass, &at)| seen[usize::from(at)] += mass / total);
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

        let misses =
            || stretches().map(|(&shares @ [no, yes], seen)| (seen - no - prior * (yes - no), variance(prior, shares)));
        let chi_square: f64 = misses().map(|(miss, variance)| miss * miss / variance).sum();
        // Wilson and Hilferty's cube root makes chi-square nearly normal.
        let freedom = (self.shares.len() as f64 - 1.0).max(1.0);
        let errors = (libm::cbrt(chi_square / freedom) - 1.0 + 2.0 / (9.0 * freedom)) / (2.0 / (9.0 * freedom)).sqrt();
        if errors > MISFIT_ERRORS && misses().map(|(miss, _)| miss.abs()).sum::<f64>() / 2.0 > MISFIT_DISTANCE {
            return Some(([prior, 0.0, 1.0], "not_a_mix"));
        }

        // With another fitted prior, the fitted negatives would hold other positives. With uneven labelling, the fitted
        // positives would also be only the likeliest ones.
        let per_negative = (1.0 - prior) / (1.0 - fitted).max(1e-3);
        let reach = |of_fit: f64, z: f64| {
            let of_rows = wilson(prior, trials, z) - prior;
            (of_fit * of_fit + (z * z / information).max(of_rows * of_rows)).sqrt()
        };
        let lower = prior - reach((fitted - lowest) * per_negative, -z);
        let upper = prior + reach((highest - fitted) * per_negative.max(prior / fitted.max(1e-9)), z);
        Some(([prior, lower.max(0.0), upper.min(1.0)], self.status.name()))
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
        let count = |(rows, yes): (&f64, f64)| Bin::plain(Count { rows: 1e5 * rows, labeled: 1e5 * 0.15 * yes });
        let all = Histogram { bins: mixed(0.3).iter().zip(POSITIVES).map(count).collect() };
        let purity: Vec<f64> = mixed(0.3).iter().zip(POSITIVES).map(|(rows, yes)| 0.3 * yes / rows).collect();
        let estimate = Estimate::new(&all.total(), Status::Ok, Some(0.3), Some([0.29, 0.31]), Design::Single);
        let mixture = Mixture::new(&all, &purity, &estimate, all.total().count, Design::Single).unwrap();
        for truth in [0.0, 0.02, 0.5, 1.0] {
            let ([prior, lower, upper], status) = mixture.share(&mixed(truth), 1e4, 1.96).unwrap();
            assert!((prior - truth).abs() < 1e-9 && upper - lower < 0.08 && status == "ok", "{truth}");
        }
        assert_eq!(mixture.share(&[0.1, 0.7, 0.1, 0.1], 1e4, 1.96).unwrap().1, "not_a_mix");
    }
}
