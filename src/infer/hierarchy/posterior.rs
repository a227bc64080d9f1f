//! One cell's hidden positives, averaged over its shift and its c.

use super::Population;
use super::grid::{GRID, Line};
use super::offset::surest;
use super::shrinkage::Shrinkage;
use crate::infer::profile::{Bin, Profile};
use crate::kernels::float::rough_exp;
use crate::kernels::simd::vectorized;

/// A cell's posterior.
pub struct Borrowed {
    /// Its unlabelled positives, and the variance of that.
    pub hidden: f64,
    pub variance: f64,
    pub shrinkage: Shrinkage,
}

impl Population {
    pub fn borrow(&self, cell: &Profile) -> Borrowed {
        let cs = self.c_logits.map(|c_logit| f64::from(1.0 / (1.0 + rough_exp(-c_logit as f32))));
        vectorized!(_ => self.posterior(cell, &cs))
    }

    #[inline(always)]
    fn posterior(&self, cell: &Profile, cs: &[f64; GRID]) -> Borrowed {
        let likelihood = self.likelihood(cell);
        let (usual, [fit, first, second]) = self.by_shift(&likelihood, &self.shift_priors(&likelihood), cs);
        let prior = self.allow_offset(&likelihood, &usual, &fit, surest(&likelihood)).1;
        let c: Line = std::array::from_fn(|at| first[at] / fit[at]);

        // Given the shift, the hidden positives are close to linear in c.
        let (mut hidden, mut slope, mut noise) = ([0f32; GRID], [0f32; GRID], [0f32; GRID]);
        for (&Bin { weight, exposure, .. }, tables) in cell.bins.iter().zip(&self.bins) {
            if weight.unlabeled() > 0.0 {
                let (rows, effort) =
                    (weight.unlabeled() as f32, (self.positives_effort * exposure / weight.rows) as f32);
                for at in 0..GRID {
                    let (p, caught) = (tables.purity[at], c[at] * effort);
                    let caught = if caught < 0.999 { caught } else { 0.999 };
                    let missed = 1.0 / (1.0 - p * caught);
                    let chance = p * (1.0 - caught) * missed;
                    hidden[at] += rows * chance;
                    slope[at] -= rows * effort * p * (1.0 - p) * missed * missed;
                    noise[at] += rows * chance * (1.0 - chance);
                }
            }
        }
        // The first and second moments of 1, the shift, c and the hidden positives.
        let mut moments = [[0.0; 4]; 4];
        for at in 0..GRID {
            let values = [1.0, self.shifts[at], c[at].into(), hidden[at].into()];
            let (slopes, of_c) =
                ([0.0, 0.0, 1.0, slope[at].into()], f64::from(second[at] / fit[at] - c[at] * c[at]).max(0.0));
            let chance = f64::from(prior[at]) * f64::from(fit[at]);
            for (row, sums) in moments.iter_mut().enumerate() {
                for (column, sum) in sums.iter_mut().enumerate() {
                    *sum += chance * (values[row] * values[column] + slopes[row] * slopes[column] * of_c);
                }
            }
            moments[3][3] += chance * f64::from(noise[at]);
        }
        let mean = |of: usize| moments[0][of] / moments[0][0];
        let covariance = |a: usize, b: usize| moments[a][b] / moments[0][0] - mean(a) * mean(b);
        let shrinkage = Shrinkage {
            means: [mean(1), mean(2)],
            covariances: [covariance(1, 1), covariance(1, 2), covariance(2, 2)],
            with_hidden: [covariance(1, 3), covariance(2, 3)],
        };
        Borrowed { hidden: mean(3), variance: covariance(3, 3).max(0.0), shrinkage }
    }
}

#[cfg(test)]
mod tests {
    use super::super::{HINT_ERRORS, MOST_LABELS};
    use super::*;
    use crate::stats::odds::{expit, logit};

    #[test]
    fn the_posterior_is_that_of_a_plain_sum_over_the_grid() {
        let whole = Profile::of_counts(&[[550.0, 450.0], [800.0, 200.0], [2985.0, 15.0]]);
        let mut population = Population::learn(vec![0.9, 0.4, 0.01], &whole, &[]);
        // The last hint is worthless, which leaves the labels alone.
        population.prior.hint_errors = std::array::from_fn(|at| f32::from(at + 1 == HINT_ERRORS.len()));
        population.prior.offset = 0.0;
        for counts in [[[4.0, 0.0], [3.0, 0.0], [9.0, 0.0]], [[2.0, 9.0], [6.0, 5.0], [30.0, 1.0]]] {
            let temper = 1.0 / (1.0 + counts.iter().map(|bin| bin[1]).sum::<f64>() / MOST_LABELS);
            let (mut total, mut hidden) = (0.0, 0.0);
            for (shift, log_chance) in population.shifts.iter().zip(population.prior.log_shift) {
                for (&c_logit, of_c) in population.c_logits.iter().zip(population.prior.c) {
                    let (c, mut weight, mut own) = (expit(c_logit), f64::from(log_chance.exp() * of_c), 0.0);
                    for ([unlabeled, labeled], &purity) in counts.into_iter().zip(&population.purity) {
                        let p = expit(logit(purity) + shift);
                        weight *= ((c * p).powf(labeled) * (1.0 - c * p).powf(unlabeled)).powf(temper);
                        own += unlabeled * p * (1.0 - c) / (1.0 - c * p);
                    }
                    (total, hidden) = (total + weight, hidden + weight * own);
                }
            }
            let found = population.borrow(&Profile::of_counts(&counts)).hidden;
            assert!((found / (hidden / total) - 1.0).abs() < 0.04, "{found} against {}", hidden / total);
        }
    }
}
