//! Whether levels without an order say far more about the labels than trees would find by themselves.

use crate::stats::Count;

/// Levels are tried on at most this many rows of each class.
const TRIAL_ROWS: usize = 1024;
/// Their chi-square must be this many standard deviations above chance, so that picking by the labels flatters nothing.
const LEAST_Z: f64 = 5.0;
/// What is left must be this many times what the trees' own codes explain.
const LEAST_GAIN: f64 = 2.0;

pub struct Trial {
    /// The unlabelled ones first.
    pub rows: Vec<usize>,
    pub count: Count,
}

impl Trial {
    /// `labeled` must be in a random order.
    pub fn new(labeled: &[bool]) -> Self {
        let of_class = |class| (0..labeled.len()).filter(move |&row| labeled[row] == class).take(TRIAL_ROWS);
        let rows: Vec<usize> = of_class(false).chain(of_class(true)).collect();
        Self { count: rows.iter().map(|&row| labeled[row]).collect(), rows }
    }

    /// `cells` has one of `n_cells` for each of the trial's rows.
    pub fn explained(&self, n_cells: usize, cells: impl Iterator<Item = u32>) -> f64 {
        self.excess_chi_square(n_cells, cells, 0.0).max(0.0)
    }

    /// Above 0 if the cells are worth rating beside codes that have `explained` so much.
    pub fn gain(&self, n_cells: usize, cells: impl Iterator<Item = u32>, explained: f64) -> f64 {
        self.excess_chi_square(n_cells, cells, LEAST_Z) - LEAST_GAIN * explained
    }

    /// Pearson's chi-square of cells against labels, less its mean and `z` standard deviations under independence.
    fn excess_chi_square(&self, n_cells: usize, cells: impl Iterator<Item = u32>, z: f64) -> f64 {
        let mut counts = vec![Count::default(); n_cells];
        (0..).zip(cells).for_each(|(nth, cell)| counts[cell as usize] += Count::of_row(nth >= self.count.unlabeled()));
        let (rate, mut sum, mut freedom) = (self.count.rate(), 0.0, -1.0);
        for count in &counts {
            let excess = f64::from(count.labeled) - rate * f64::from(count.rows);
            sum += excess * excess / f64::from(count.rows.max(1));
            freedom += f64::from(count.rows > 0);
        }
        sum / (rate * (1.0 - rate)).max(f64::MIN_POSITIVE) - freedom - z * (2.0 * freedom).sqrt()
    }
}
