//! The normal equations of a small regression.

use serde::{Deserialize, Serialize};

/// A term is aliased if the earlier ones leave less than this share of its sum of squares.
const ALIASED: f64 = 1e-10;

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// The rows of the lower triangle of X'WX.
pub struct Gram(Vec<Vec<f64>>);

/// L, where LL' is a `Gram`. The column of an aliased term is 0.
#[derive(Clone, Serialize, Deserialize)]
pub struct Cholesky(Vec<Vec<f64>>);

impl Gram {
    pub fn diagonal(values: impl Iterator<Item = f64>) -> Self {
        Self(values.enumerate().map(|(row, value)| std::iter::repeat_n(0.0, row).chain([value]).collect()).collect())
    }

    #[inline(always)]
    pub fn add(&mut self, x: &[f64], weight: f64) {
        for (row, value) in self.0.iter_mut().zip(x) {
            row.iter_mut().zip(x).for_each(|(cell, other)| *cell += weight * value * other);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.0.iter_mut().flatten().zip(other.0.iter().flatten()).for_each(|(sum, part)| *sum += part);
    }

    pub fn factor(self) -> Cholesky {
        let mut lower = self.0;
        for row in 0..lower.len() {
            for column in 0..=row {
                let rest = lower[row][column] - dot(&lower[row][..column], &lower[column][..column]);
                lower[row][column] = match column < row {
                    true => super::ratio(rest, lower[column][column]),
                    false if rest > ALIASED * lower[row][row] => rest.sqrt(),
                    false => 0.0,
                };
            }
        }
        Cholesky(lower)
    }
}

impl Cholesky {
    pub fn is_aliased(&self, term: usize) -> bool {
        self.0[term][term] == 0.0
    }

    fn forward(&self, target: &[f64]) -> Vec<f64> {
        let mut x = Vec::with_capacity(target.len());
        for (row, target) in self.0.iter().zip(target) {
            x.push(super::ratio(target - dot(row, &x), row[x.len()]));
        }
        x
    }

    /// Aliased terms get 0.
    pub fn solve(&self, target: &[f64]) -> Vec<f64> {
        let mut x = self.forward(target);
        for row in (0..x.len()).rev() {
            let later: f64 = (row + 1..x.len()).map(|k| self.0[k][row] * x[k]).sum();
            x[row] = super::ratio(x[row] - later, self.0[row][row]);
        }
        x
    }

    /// x' (LL')⁻¹ x.
    pub fn quadratic(&self, x: &[f64]) -> f64 {
        let half = self.forward(x);
        dot(&half, &half)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_solution_satisfies_the_equations() {
        let (rows, target) = ([[1.0, 2.0, -1.0], [0.5, -3.0, 2.0]], [1.0, -2.0, 0.5]);
        let mut gram = Gram::diagonal([0.5; 3].into_iter());
        rows.iter().for_each(|row| gram.add(row, 2.0));
        let factor = gram.factor();
        let x = factor.solve(&target);
        for k in 0..3 {
            let product = 0.5 * x[k] + rows.iter().map(|row| 2.0 * row[k] * dot(row, &x)).sum::<f64>();
            assert!((product - target[k]).abs() < 1e-12);
        }
        assert!((factor.quadratic(&target) - dot(&target, &x)).abs() < 1e-12);
    }

    #[test]
    fn a_sum_of_earlier_terms_is_aliased() {
        let mut gram = Gram::diagonal([0.0; 3].into_iter());
        [[1.0, 0.3, 1.3], [1.0, 2.0, 3.0], [1.0, -1.0, 0.0]].iter().for_each(|row| gram.add(row, 1.0));
        let factor = gram.factor();
        assert_eq!([0, 1, 2].map(|term| factor.is_aliased(term)), [false, false, true]);
    }
}
