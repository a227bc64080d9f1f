//! Gradient boosting of the labels' log odds (Friedman 2001), which sharpens the forest's ranking of new rows.
//!
//! Each tree grows on rows drawn in proportion to |label - chance|. Among those, a label's log odds are what the model
//! so far has missed (local case-control sampling; Fithian and Hastie 2014). So the forest's own grower, which only
//! counts labels, fits the residuals.

use std::sync::OnceLock;

use super::contributions::Paths;
use super::knots::Knots;
use super::learner::{FIRST_RATE, Table};
use super::strip::{STRIP, Strip};
use super::target_encoding::TargetEncoding;
use super::training::{Grower, Training};
use super::tree::{self, Limits, Tree, VOTE_UNIT};
use super::walk::Walk;
use crate::kernels::float::rough_exp;
use crate::kernels::random::Random;
use crate::kernels::simd::vectorized;
use crate::stats::ranks::Ranked;

/// There is one tree for each label, up to this many, since few labels are soon overfitted.
const MOST_TREES: usize = 128;
const LEARNING_RATE: f32 = 0.1;
const DEPTH: u32 = 5;
/// Sets of thresholds that each node tries.
const TRIES: usize = 3;
/// A residual of 1 is drawn this many times, unless a tree would get more than so many rows.
const DRAWS: f32 = 2.0;
const MOST_DRAWN: f32 = 3000.0;
/// In sums of residuals: the weight of a parent's step in its child's, and the smallest leaf.
const SHRINKAGE: f32 = 20.0;
const MIN_LEAF: f32 = 4.0;
/// A vote is a step in the log odds plus this, since votes have no sign.
const VOTE_OFFSET: f32 = 1.0;

pub struct Booster {
    pub rates: Vec<TargetEncoding>,
    pub trees: Vec<Tree>,
    /// From `joint` to the held-out lift of the same rank, on which chances are calibrated (quantile mapping).
    pub calibration: Knots,
    pub walk: OnceLock<Walk>,
    pub paths: OnceLock<Paths>,
}

/// The sum of the boosted log odds and the forest's log lift, but for a constant.
fn joint(votes: u32, lift: f64) -> f64 {
    f64::from(votes) / f64::from(VOTE_UNIT) + libm::log(lift)
}

impl Booster {
    /// All rows of `training` must be in the first fold of the first round. `lifts` are the forest's held-out ones.
    pub fn grow(training: &Training, lifts: &[f64], seed: u64) -> Self {
        let (labeled, mut grower) = (training.labeled, Grower::new(training));
        let (n_rows, n_labeled, rates) = (labeled.len(), training.classes[1].len(), grower.rate_first_fold());
        let (matrix, encoded) = (&grower.matrix, grower.encoded());
        let strip = |first: usize| {
            let mut strip = Strip::new(encoded.len(), n_rows - first);
            strip.load(0, &encoded, first..n_rows.min(first + STRIP));
            strip
        };
        let strips: Vec<Strip> = (0..n_rows).step_by(STRIP).map(strip).collect();

        let (mut votes, mut residuals, mut drawn) = (vec![0; n_rows], vec![0; n_rows], Vec::new());
        let (mut random, mut scratch) = (Random::new(seed), tree::Scratch::default());
        let log_odds = libm::logf(n_labeled as f32 / (n_rows - n_labeled) as f32);
        let next_tree = |index: usize| {
            let total = fill_residuals(&votes, log_odds - VOTE_OFFSET * index as f32, labeled, &mut residuals);
            let draws = DRAWS.min(MOST_DRAWN / total);
            let n_drawn_labeled = draw(&training.classes, &residuals, draws, &mut random, &mut drawn);
            drawn.iter_mut().for_each(|row| *row *= matrix.width as u32);
            let base_rate = n_drawn_labeled as f32 / drawn.len().max(1) as f32;
            let limits = Limits {
                base_rate,
                pull: SHRINKAGE * draws,
                min_leaf: (MIN_LEAF * draws).max(1.0),
                max_depth: DEPTH,
                n_tries: TRIES,
            };
            let (rows, tops) = ((drawn.as_slice(), n_drawn_labeled), &training.top_thresholds);
            let mut tree = vectorized!(simd => Tree::grow(simd, matrix, rows, tops, limits, &mut random, &mut scratch));
            for node in &mut tree.nodes {
                // Newton's step from even odds is 4 (rate - 1/2).
                let root = node.vote as f32 / VOTE_UNIT;
                node.vote = ((VOTE_OFFSET + LEARNING_RATE * (4.0 * root * root * base_rate - 2.0)) * VOTE_UNIT) as u32;
            }
            let walk = tree::plan(std::slice::from_ref(&tree));
            vectorized!(simd => {
                let mut sets = walk.sets(simd);
                for (strip, votes) in strips.iter().zip(votes.chunks_mut(STRIP)) {
                    walk.vote(simd, 0, strip, &mut sets, votes);
                }
            });
            tree
        };
        let trees = (0..n_labeled.min(MOST_TREES)).map(next_tree).collect();

        let scores: Vec<f64> = votes.iter().zip(lifts).map(|(&votes, &lift)| joint(votes, lift)).collect();
        let [scores, lifts] = [&scores, lifts].map(|scores| Ranked::new(scores, labeled));
        let calibration = Knots::new(&scores, n_rows, |above| lifts.score(above as usize));
        Self { rates, trees, calibration, walk: OnceLock::new(), paths: OnceLock::new() }
    }

    /// Replaces the forest's `lifts` of the rows of `table`.
    pub fn sharpen(&self, table: &Table, lifts: &mut [f64]) {
        let walk = self.walk.get_or_init(|| tree::plan(&self.trees));
        vectorized!(simd => {
            let (mut strip, mut sets) = (Strip::new(table.n_encoded(), lifts.len()), walk.sets(simd));
            for (lifts, first) in lifts.chunks_mut(STRIP).zip((0..).step_by(STRIP)) {
                let votes = &mut [0; STRIP][..lifts.len()];
                self.load(table, first, &mut strip);
                for index in 0..self.trees.len() {
                    walk.vote(simd, index, &strip, &mut sets, votes);
                }
                lifts.iter_mut().zip(votes).for_each(|(lift, votes)| *lift = self.calibration.at(joint(*votes, *lift)));
            }
        });
    }

    /// Fills `strip` with the rows of `table` from `first` on.
    pub fn load(&self, table: &Table, first: usize, strip: &mut Strip) {
        let rows = first..table.n_rows.min(first + STRIP);
        strip.load(table.n_learned(), &table.encoded, rows.clone());
        for ((rates, levels), feature) in self.rates.iter().zip(&table.levels).zip(FIRST_RATE..) {
            let (codes, sides) = strip.codes_mut(feature);
            vectorized!(simd => TargetEncoding::fill(simd, [rates], &levels[rows.clone()], sides, codes));
        }
    }
}

/// Residuals are kept as whole multiples of one over this, so that their sum has the same bits in any order.
const RESIDUAL_UNIT: f32 = 16_777_216.0;

/// Writes each row's |label - chance|, and returns their sum. `intercept` is the log odds without votes.
fn fill_residuals(votes: &[u32], intercept: f32, labeled: &[bool], residuals: &mut [i32]) -> f32 {
    vectorized!(_ => {
        for ((residual, &votes), &labeled) in residuals.iter_mut().zip(votes).zip(labeled) {
            let log_odds = intercept + votes as i32 as f32 / VOTE_UNIT;
            let margin = if labeled { log_odds } else { -log_odds };
            *residual = (RESIDUAL_UNIT / (1.0 + rough_exp(margin.clamp(-80.0, 80.0)))) as i32;
        }
        residuals.iter().map(|&residual| i64::from(residual)).sum::<i64>() as f32 / RESIDUAL_UNIT
    })
}

/// Systematic resampling, with so many `draws` for a residual of 1. Returns how many of the drawn rows are labelled.
fn draw(classes: &[Vec<u32>; 2], residuals: &[i32], draws: f32, random: &mut Random, drawn: &mut Vec<u32>) -> usize {
    let interval = (RESIDUAL_UNIT / draws) as i64;
    let mut due = random.below(interval as usize) as i64;
    drawn.clear();
    let [n_unlabeled, n_drawn] = classes.each_ref().map(|rows| {
        for &row in rows {
            due -= i64::from(residuals[row as usize]);
            while due < 0 {
                due += interval;
                drawn.push(row);
            }
        }
        drawn.len()
    });
    n_drawn - n_unlabeled
}
