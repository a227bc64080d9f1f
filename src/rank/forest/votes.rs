//! From the votes of all rounds to one score for each row.

use serde::{Deserialize, Serialize};

use super::tree::VOTE_UNIT;
use crate::stats::ranks::Ranked;

/// The two kinds of vote are compared on this many rows.
const TRIAL_ROWS: usize = 4096;
/// With few labels, the trial takes enough rows for this many.
const TRIAL_LABELS: usize = 200;
/// The linear score's weight is logistic in its lead over the trees, in standard errors of the AUC, with this slope.
const TRUST_SLOPE: f64 = 3.0;
/// Below about the root of this, a sum of votes bends toward 0 and never passes it.
const SOFT_FLOOR: f64 = 0.01;

/// Each row's sums over the rounds.
pub struct Votes {
    pub trees: Vec<u32>,
    pub linear: Vec<u32>,
}

impl Votes {
    pub fn new(n_rows: usize) -> Self {
        Self { trees: vec![0; n_rows], linear: vec![0; n_rows] }
    }

    pub fn add(&mut self, other: &Self) {
        self.trees.iter_mut().zip(&other.trees).for_each(|(sum, vote)| *sum += vote);
        self.linear.iter_mut().zip(&other.linear).for_each(|(sum, vote)| *sum += vote);
    }
}

/// Adds the linear score to the trees' as far as it ranks as well. It orders the top rows with less noise than trees.
#[derive(Serialize, Deserialize)]
pub struct Stacking {
    per_tree_vote: f64,
    per_linear_vote: f64,
    linear_mean: f64,
}

impl Stacking {
    pub fn learn(votes: &Votes, labeled: &[bool], n_rounds: usize) -> Self {
        let n_labeled = labeled.iter().filter(|&&labeled| labeled).count();
        let n_rows = labeled.len().min(TRIAL_ROWS.max(TRIAL_LABELS * labeled.len() / n_labeled.max(1)));
        let [trees, linear] = [&votes.trees, &votes.linear].map(|votes| {
            let values: Vec<f64> = votes[..n_rows].iter().map(|&vote| vote.into()).collect();
            let mean = values.iter().sum::<f64>() / n_rows as f64;
            let scatter: f64 = values.iter().map(|value| (value - mean) * (value - mean)).sum();
            (Ranked::new(&values, &labeled[..n_rows]).auc_z(), mean, scatter)
        });
        let trust = 1.0 / (1.0 + libm::exp(TRUST_SLOPE * (trees.0 - linear.0)));
        let per_tree_vote = 1.0 / (f64::from(VOTE_UNIT) * n_rounds as f64);
        let per_linear_vote = if linear.2 > 0.0 { trust * per_tree_vote * (trees.2 / linear.2).sqrt() } else { 0.0 };
        Self { per_tree_vote, per_linear_vote, linear_mean: linear.1 }
    }

    /// Whether every lift is finite.
    pub fn is_valid(&self) -> bool {
        [self.per_tree_vote, self.per_linear_vote, self.linear_mean].iter().all(|value| value.abs() <= u32::MAX.into())
    }

    /// Each row's label rate as a multiple of the overall one, roughly.
    pub fn lifts(&self, votes: &Votes) -> Vec<f64> {
        let lift = |(&trees, &linear): (&u32, &u32)| {
            let root =
                f64::from(trees) * self.per_tree_vote + (f64::from(linear) - self.linear_mean) * self.per_linear_vote;
            // The linear term can take a root below 0, and squaring must not lift it again.
            let root = (root + (root * root + SOFT_FLOOR).sqrt()) / 2.0;
            root * root
        };
        votes.trees.iter().zip(&votes.linear).map(lift).collect()
    }
}
