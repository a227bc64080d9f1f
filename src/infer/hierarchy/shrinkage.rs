//! Undoes the shrinkage that a set of cells has in common.
//!
//! Each cell is pulled toward the table's mean. If a set differs from the table, its cells are all pulled one way, and the
//! bias stays in their sum while their errors average out. So the set gets a mean of its own, by one Newton step.

use serde::{Deserialize, Serialize};

/// A cell's posterior moments of its shift and its c.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Shrinkage {
    pub means: [f64; 2],
    /// The shift's variance, the covariance, and c's variance.
    pub covariances: [f64; 3],
    /// The covariance of each with the hidden positives.
    pub with_hidden: [f64; 2],
}

/// The distribution of shifts and of c across a table's cells, by the law of total variance.
#[derive(Default)]
pub struct Spread {
    means: [f64; 2],
    covariances: [f64; 3],
}

impl Spread {
    pub fn of<'a>(cells: impl Iterator<Item = &'a Shrinkage> + Clone) -> Self {
        let count = cells.clone().count().max(1) as f64;
        let means = [0, 1].map(|at| cells.clone().map(|cell| cell.means[at]).sum::<f64>() / count);
        let covariance = |at: usize| {
            let [a, b] = [at / 2, at.div_ceil(2)];
            let term =
                |cell: &Shrinkage| cell.covariances[at] + (cell.means[a] - means[a]) * (cell.means[b] - means[b]);
            cells.clone().map(term).sum::<f64>() / count
        };
        Self { means, covariances: [0, 1, 2].map(covariance) }
    }

    /// What to add to the hidden positives of `cells`, and the mean squared error of that.
    ///
    /// The set's prior is tilted by exp(δ'θ). A cell's score for δ is E θ less the table's, and the information is the
    /// sum of the scores' outer products (Berndt, Hall, Hall and Hausman 1974). A set is taken to differ from the table as much as one cell may.
    pub fn correction<'a>(&self, cells: impl Iterator<Item = &'a Shrinkage>) -> [f64; 2] {
        let (mut score, mut information, mut slope, mut count) = ([0.0; 2], [0.0; 3], [0.0; 2], 0.0);
        for cell in cells {
            let own = [0, 1].map(|at| cell.means[at] - self.means[at]);
            score = [0, 1].map(|at| score[at] + own[at]);
            information = [0, 1, 2usize].map(|at| information[at] + own[at / 2] * own[at.div_ceil(2)]);
            slope = [0, 1].map(|at| slope[at] + cell.with_hidden[at]);
            count += 1.0;
        }
        let [a, b, d] = [0, 1, 2].map(|at| information[at] + self.covariances[at]);
        let through = |to: [f64; 2]| slope[0] * (d * to[0] - b * to[1]) + slope[1] * (a * to[1] - b * to[0]);
        // One cell's own posterior already allows for all that it may differ by.
        let [step, variance] =
            [score, slope].map(|to| crate::stats::ratio((count - 1.0) * through(to), count * (a * d - b * b)));
        // One step falls short where the set is far from the table, and may leave as much again.
        [step, variance + step * step]
    }
}
