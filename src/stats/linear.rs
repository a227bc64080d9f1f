//! The normal equations of a small ridge regression.

use std::array::from_fn;

pub fn dot<const N: usize>(a: &[f64; N], b: &[f64; N]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// The lower triangle of X'WX plus a diagonal penalty.
pub struct Gram<const N: usize>([[f64; N]; N]);

/// L, where LL' is a `Gram`.
pub struct Cholesky<const N: usize>([[f64; N]; N]);

impl<const N: usize> Gram<N> {
    /// Penalties must be above 0, which makes the matrix positive definite.
    pub fn new(penalties: [f64; N]) -> Self {
        Self(from_fn(|row| from_fn(|column| if row == column { penalties[row] } else { 0.0 })))
    }

    #[inline(always)]
    pub fn add(&mut self, x: &[f64; N], weight: f64) {
        for (row, value) in self.0.iter_mut().zip(x) {
            row.iter_mut().zip(x).for_each(|(cell, other)| *cell += weight * value * other);
        }
    }

    pub fn factor(self) -> Cholesky<N> {
        let mut lower = self.0;
        for row in 0..N {
            for column in 0..=row {
                let rest = lower[row][column] - (0..column).map(|k| lower[row][k] * lower[column][k]).sum::<f64>();
                lower[row][column] = if row == column { rest.sqrt() } else { rest / lower[column][column] };
            }
        }
        Cholesky(lower)
    }
}

impl<const N: usize> Cholesky<N> {
    fn forward(&self, mut x: [f64; N]) -> [f64; N] {
        for row in 0..N {
            x[row] = (x[row] - (0..row).map(|k| self.0[row][k] * x[k]).sum::<f64>()) / self.0[row][row];
        }
        x
    }

    pub fn solve(&self, target: [f64; N]) -> [f64; N] {
        let mut x = self.forward(target);
        for row in (0..N).rev() {
            x[row] = (x[row] - (row + 1..N).map(|k| self.0[k][row] * x[k]).sum::<f64>()) / self.0[row][row];
        }
        x
    }

    /// x' (LL')⁻¹ x, which is a row's leverage over its weight.
    pub fn leverage(&self, x: [f64; N]) -> f64 {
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
        let mut gram = Gram::new([0.5; 3]);
        rows.iter().for_each(|row| gram.add(row, 2.0));
        let factor = gram.factor();
        let x = factor.solve(target);
        for k in 0..3 {
            let product = 0.5 * x[k] + rows.iter().map(|row| 2.0 * row[k] * dot(row, &x)).sum::<f64>();
            assert!((product - target[k]).abs() < 1e-12);
        }
        assert!((factor.leverage(target) - dot(&target, &x)).abs() < 1e-12);
    }
}
