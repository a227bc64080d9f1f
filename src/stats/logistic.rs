//! Weighted logistic regression with independent normal priors, by Newton's method.

use serde::{Deserialize, Serialize};

use super::linear::{Cholesky, Gram, dot};
use super::odds::expit;
use crate::kernels::parallel::{self, PIECE};

/// Where the classes are separated, the log odds grow by about 1 in each step without end.
const MOST_STEPS: usize = 25;
/// A full step from a poor start can overshoot, so no row's log odds move by more than this.
const LONGEST_STEP: f64 = 5.0;
/// Convergence is quadratic, so after a step this short the error is about its square.
const LAST_STEP: f64 = 1e-4;

/// One observation. Its outcome may lie outside 0 to 1, since only the mean is modelled.
#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub terms: &'a [f64],
    pub outcome: f64,
    pub weight: f64,
}

/// A precision of 0 is no prior, and then the mean is only where the search starts.
#[derive(Clone, Copy, Default)]
pub struct Prior {
    pub mean: f64,
    pub precision: f64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Logistic {
    pub coefficients: Vec<f64>,
    pub information: Cholesky,
    pub has_converged: bool,
}

impl Logistic {
    pub fn fit(cases: &[Case], priors: &[Prior]) -> Self {
        let (mut coefficients, mut n_steps) = (priors.iter().map(|prior| prior.mean).collect::<Vec<_>>(), 0);
        loop {
            let mut gram = Gram::diagonal(priors.iter().map(|prior| prior.precision));
            let mut score: Vec<f64> =
                priors.iter().zip(&coefficients).map(|(prior, now)| prior.precision * (prior.mean - now)).collect();
            for (part, more) in parallel::map(cases.len(), cases.chunks(PIECE), |some| sums(some, &coefficients)) {
                gram.merge(&part);
                score.iter_mut().zip(more).for_each(|(sum, more)| *sum += more);
            }
            let information = gram.factor();
            let step = information.solve(&score);
            let longest = cases.iter().map(|case| dot(case.terms, &step).abs()).fold(0.0, f64::max);
            let damping = (longest / LONGEST_STEP).max(1.0);
            coefficients.iter_mut().zip(step).for_each(|(coefficient, step)| *coefficient += step / damping);
            n_steps += 1;
            if longest < LAST_STEP || n_steps == MOST_STEPS {
                return Self { coefficients, information, has_converged: longest < LAST_STEP };
            }
        }
    }

    #[inline(always)]
    pub fn chance(&self, terms: &[f64]) -> f64 {
        expit(dot(terms, &self.coefficients))
    }
}

/// The information and the score.
fn sums(cases: &[Case], coefficients: &[f64]) -> (Gram, Vec<f64>) {
    let mut score = vec![0.0; coefficients.len()];
    let mut gram = Gram::diagonal(score.iter().copied());
    for &Case { terms, outcome, weight } in cases {
        let chance = expit(dot(terms, coefficients));
        gram.add(terms, weight * chance * (1.0 - chance));
        score.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term * weight * (outcome - chance));
    }
    (gram, score)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn two_by_two(counts: [f64; 4]) -> Logistic {
        let terms = [[1.0, 0.0], [1.0, 1.0]];
        let case = |at: usize| Case { terms: &terms[at / 2], outcome: (at % 2) as f64, weight: counts[at] };
        Logistic::fit(&[0, 1, 2, 3].map(case), &[Prior::default(); 2])
    }

    #[test]
    fn a_flag_gets_the_cross_ratio_and_woolfs_variance() {
        let fit = two_by_two([80.0, 20.0, 30.0, 45.0]);
        assert!(fit.has_converged && (fit.coefficients[1] - libm::log(6.0)).abs() < 1e-8);
        let woolf = 1.0 / 80.0 + 1.0 / 20.0 + 1.0 / 30.0 + 1.0 / 45.0;
        assert!((fit.information.quadratic(&[0.0, 1.0]) - woolf).abs() < 1e-5);
        assert!(!two_by_two([80.0, 20.0, 30.0, 0.0]).has_converged);
    }
}
