//! From the votes of all rounds to one score for each row.

use super::learner::{Learner, Table};
use super::projection::PROJECTION;
use super::strip::{STRIP, Strip};
use super::tree::VOTE_UNIT;
use super::walk::Walk;
use crate::kernels::parallel;
use crate::kernels::simd::vectorized;
use crate::stats::ranks::Ranked;

/// The rows that one thread takes at a time.
const PIECE: usize = 16 * STRIP;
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
    /// How many of each round's two learners voted on a row.
    pub per_round: f64,
}

impl Votes {
    /// Sends the rows of `table` down `stages`, which `walk` lays out.
    pub fn cast<const N: usize>(table: &Table, stages: &[[Learner; N]], walk: &Walk) -> Self {
        let (n_rows, n_encoded) = (table.n_rows, table.n_encoded());
        let mut votes = Self { trees: vec![0; n_rows], linear: vec![0; n_rows], per_round: (2 / N) as f64 };
        let pieces = votes.trees.chunks_mut(PIECE).zip(votes.linear.chunks_mut(PIECE)).zip((0..).step_by(PIECE));
        parallel::map(n_rows.saturating_sub(PIECE) * n_encoded, pieces, |((trees, linear), first)| {
            vectorized!(simd => {
                let (mut strip, mut sets) = (Strip::new(n_encoded, trees.len()), walk.sets(simd));
                let strips = trees.chunks_mut(STRIP).zip(linear.chunks_mut(STRIP));
                for ((trees, linear), first) in strips.zip((first..).step_by(STRIP)) {
                    let rows = first..first + trees.len();
                    strip.load(table.n_learned(), &table.encoded, rows.clone());
                    for (index, stage) in stages.iter().enumerate() {
                        if N == 2 {
                            strip.set_sides(&table.folds[rows.clone()], index);
                        }
                        Learner::fill(simd, stage, table, rows.clone(), &mut strip);
                        let codes: &[u8] = bytemuck::cast_slice(strip.codes(PROJECTION));
                        linear.iter_mut().zip(codes).for_each(|(sum, &code)| *sum += u32::from(code));
                        walk.vote(simd, index, &strip, &mut sets, trees);
                    }
                }
            });
        });
        votes
    }
}

/// Adds the linear score to the trees' as far as it ranks as well. It orders the top rows with less noise than trees.
pub struct Stacking {
    pub per_tree_vote: f64,
    pub per_linear_vote: f64,
    pub linear_mean: f64,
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

    /// Each row's label rate as a multiple of the overall one, roughly.
    pub fn lifts(&self, votes: &Votes) -> Vec<f64> {
        let each = 1.0 / votes.per_round;
        let lift = |(&trees, &linear): (&u32, &u32)| {
            let [trees, linear] = [trees, linear].map(|sum| f64::from(sum) * each);
            let root = trees * self.per_tree_vote + (linear - self.linear_mean) * self.per_linear_vote;
            // The linear term can take a root below 0, and squaring must not lift it again.
            let root = (root + (root * root + SOFT_FLOOR).sqrt()) / 2.0;
            root * root
        };
        votes.trees.iter().zip(&votes.linear).map(lift).collect()
    }
}
