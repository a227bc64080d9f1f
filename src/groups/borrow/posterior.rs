//! One cell's hidden positives, averaged over its shift and its c.

use super::Population;
use super::grid::{GRID, Line};
use super::offset::surest;
use crate::evidence::histogram::{Bin, Histogram};
use crate::kernels::float::rough_exp;
use crate::kernels::simd::vectorized;

/// A cell's posterior.
pub struct Borrowed {
    /// The weight of its unlabelled positives, and the variance of that.
    pub hidden: f64,
    pub variance: f64,
    pub c: f64,
    pub shift: f64,
}

impl Population {
    pub fn borrow(&self, cell: &Histogram) -> Borrowed {
        let cs = self.c_logits.map(|c_logit| f64::from(1.0 / (1.0 + rough_exp(-c_logit as f32))));
        vectorized!(_ => self.posterior(cell, &cs))
    }

    #[inline(always)]
    fn posterior(&self, cell: &Histogram, cs: &[f64; GRID]) -> Borrowed {
        let likelihood = self.likelihood(cell);
        let (usual, [fit, first, second]) = self.by_shift(&likelihood, &self.shift_priors(&likelihood), cs);
        let prior = self.allow_offset(&likelihood, &usual, &fit, surest(&likelihood)).1;
        let c: Line = std::array::from_fn(|at| first[at] / fit[at]);

        // Given the shift, the hidden positives are close to linear in c. Weights are scaled to fit in 32 bits.
        let unit = cell.bins.iter().map(|bin| bin.mass.rows).sum::<f64>().max(f64::MIN_POSITIVE);
        let (mut hidden, mut slope, mut luck) = ([0f32; GRID], [0f32; GRID], [0f32; GRID]);
        for (&Bin { count, mass, square_mass, effort, .. }, tables) in cell.bins.iter().zip(&self.bins) {
            if mass.unlabeled() > 0.0 {
                let effort = (effort.over(count)[0] * self.per_effort) as f32;
                let (mass, square) = ((mass.unlabeled() / unit) as f32, (square_mass.unlabeled() / unit / unit) as f32);
                for at in 0..GRID {
                    let (p, caught) = (tables.purity[at], c[at] * effort);
                    let caught = if caught < 0.999 { caught } else { 0.999 };
                    let missed = 1.0 / (1.0 - p * caught);
                    let chance = p * (1.0 - caught) * missed;
                    hidden[at] += mass * chance;
                    slope[at] += mass * effort * p * (1.0 - p) * missed * missed;
                    luck[at] += square * chance * (1.0 - chance);
                }
            }
        }
        let mut sums = [0.0; 5];
        for at in 0..GRID {
            let [hidden, slope, c] = [hidden[at], slope[at], c[at]].map(f64::from);
            let of_c = (f64::from(second[at] / fit[at]) - c * c).max(0.0);
            let square = hidden * hidden + slope * slope * of_c + f64::from(luck[at]);
            let chance = f64::from(prior[at]) * f64::from(fit[at]);
            sums.iter_mut().zip([1.0, hidden, square, c, self.shifts[at]]).for_each(|(sum, x)| *sum += chance * x);
        }
        let [_, hidden, square, c, shift] = sums.map(|sum| sum / sums[0]);
        Borrowed { hidden: hidden * unit, variance: (square - hidden * hidden).max(0.0) * unit * unit, c, shift }
    }
}

#[cfg(test)]
mod tests {
    use super::super::{HINT_ERRORS, MOST_LABELS};
    use super::*;
    use crate::options::Design;
    use crate::stats::Count;
    use crate::stats::odds::{expit, logit};

    fn histogram(counts: [[f64; 2]; 3]) -> Histogram {
        Histogram { bins: counts.map(|classes| Bin::plain(Count::from_classes(classes))).to_vec() }
    }

    #[test]
    fn the_posterior_is_that_of_a_plain_sum_over_the_grid() {
        let whole = histogram([[550.0, 450.0], [800.0, 200.0], [2985.0, 15.0]]);
        let mut population = Population::learn(vec![0.9, 0.4, 0.01], &whole, &[], Design::Single);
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
            let found = population.borrow(&histogram(counts)).hidden;
            assert!((found / (hidden / total) - 1.0).abs() < 0.04, "{found} against {}", hidden / total);
        }
    }
}
