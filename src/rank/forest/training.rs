//! Learning a round: cut the rows in two, and grow a tree on each fold.

use super::learner::{FIRST_RATE, Learner, Table};
use super::matrix::{Block, LANES, Matrix, SQUARE, TOP_CODE};
use super::projection::{self, PROJECTION, Projection};
use super::strip::RUN;
use super::summary::Summary;
use super::target_encoding::{LevelCounts, Sides, TargetEncoding};
use super::tree::{self, Limits, Tree};
use crate::kernels::parallel;
use crate::kernels::random::{Random, mix};
use crate::kernels::simd::vectorized;

/// Where classes aren't linear, a score fitted to the same rows lures trees from better splits. So one in this many
/// rounds does without.
const ROUNDS_PER_PLAIN: usize = 4;

/// What all rounds share when they learn.
pub struct Training<'a> {
    table: &'a Table<'a>,
    pub labeled: &'a [bool],
    /// The unlabelled rows, and the labelled ones.
    pub classes: [Vec<u32>; 2],
    rated: Vec<LevelCounts<'a>>,
    pub precisions: Vec<f32>,
    /// The highest threshold of each encoded feature that still leaves a code above it.
    pub top_thresholds: Vec<Block>,
    /// Sets of thresholds that each node tries.
    n_tries: usize,
}

impl<'a> Training<'a> {
    pub fn new(table: &'a Table<'a>, n_levels: &[usize], n_tries: usize, labeled: &'a [bool]) -> Self {
        let learned = table.n_learned();
        let (mut precisions, mut top_thresholds) = (vec![0.0; learned], vec![TOP_CODE; learned]);
        let cells = labeled.len() * table.encoded.len() / 64;
        for feature in parallel::map(cells, &table.encoded, |codes| Summary::new(codes)) {
            precisions.push(feature.precision);
            top_thresholds.push(feature.top.saturating_sub(1));
        }
        precisions.resize(precisions.len().next_multiple_of(LANES), 0.0);
        top_thresholds.resize(precisions.len(), 0);
        let mut classes = [Vec::new(), Vec::new()];
        deal((0..labeled.len() as u32).zip(labeled.iter().copied()), &mut classes);
        let count =
            |(levels, &n_levels): (&&'a [u32], &usize)| LevelCounts::new(n_levels, levels, labeled, table.folds);
        let rated = parallel::map(labeled.len() * n_levels.len(), table.levels.iter().zip(n_levels), count);
        let top_thresholds = top_thresholds.as_chunks().0.to_vec();
        Self { table, labeled, classes, rated, precisions, top_thresholds, n_tries }
    }
}

/// Appends each row to the list that it names, in order and without a branch.
#[inline(always)]
fn deal(rows: impl ExactSizeIterator<Item = (u32, bool)>, [first, second]: &mut [Vec<u32>; 2]) {
    let (mut n_first, mut n_second) = (first.len(), second.len());
    first.resize(n_first + rows.len(), 0);
    second.resize(n_second + rows.len(), 0);
    for (row, is_second) in rows {
        (first[n_first], second[n_second]) = (row, row);
        n_first += usize::from(!is_second);
        n_second += usize::from(is_second);
    }
    first.truncate(n_first);
    second.truncate(n_second);
}

/// One thread's copy of the rows, whose learned features each round fills anew, and the buffers that rounds reuse.
pub struct Grower<'a> {
    training: &'a Training<'a>,
    pub matrix: Matrix,
    /// Each fold's rows, the unlabelled ones first.
    rows: [Vec<u32>; 2],
    learned: Vec<Vec<u8>>,
    parts: Vec<[u32; 2]>,
    trees: tree::Scratch,
    projections: projection::Scratch,
}

impl<'a> Grower<'a> {
    pub fn new(training: &'a Training<'a>) -> Self {
        let learned = vec![vec![0; training.labeled.len().next_multiple_of(RUN)]; training.table.n_learned()];
        let matrix = Matrix::from_encoded(&all_encoded(&learned, training));
        let (rows, parts, trees, projections) = Default::default();
        Self { training, matrix, rows, learned, parts, trees, projections }
    }

    pub fn learn(&mut self, round: usize, seed: u64) -> [Learner; 2] {
        let (training, n_labeled) = (self.training, self.cut(round));
        let mut rates = self.rate(round, n_labeled);
        let has_projection = round % ROUNDS_PER_PLAIN < ROUNDS_PER_PLAIN - 1;
        if !has_projection {
            self.matrix.blocks.chunks_exact_mut(self.matrix.width).for_each(|row| row[0][PROJECTION] = 0);
        }
        [0, 1].map(|fold| {
            let (matrix, rows, n_labeled) = (&mut self.matrix, self.rows[fold].as_slice(), n_labeled[fold]);
            let projection = has_projection.then(|| {
                vectorized!(simd => Projection::learn(simd, matrix, rows, n_labeled, &training.precisions, &mut self.projections))
            });
            let (random, tops) = (&mut Random::new(mix(seed, (2 * round + fold) as u64)), &training.top_thresholds);
            let limits = Limits::new(rows.len(), n_labeled, training.n_tries);
            let tree =
                vectorized!(simd => Tree::grow(simd, matrix, (rows, n_labeled), tops, limits, random, &mut self.trees));
            Learner { rates: std::mem::take(&mut rates[fold]), projection, tree }
        })
    }

    /// Learns the rates of the first round's first fold, and writes their codes.
    pub fn rate_first_fold(&mut self) -> Vec<TargetEncoding> {
        let n_labeled = self.cut(0);
        let [rates, _] = self.rate(0, n_labeled);
        rates
    }

    pub fn encoded(&self) -> Vec<&[u8]> {
        all_encoded(&self.learned, self.training)
    }

    /// Returns the number of labelled rows in each fold.
    fn cut(&mut self, round: usize) -> [usize; 2] {
        let (folds, width) = (self.training.table.folds, self.matrix.width as u32);
        self.rows.iter_mut().for_each(Vec::clear);
        let [unlabeled, all] = self.training.classes.each_ref().map(|class| {
            deal(class.iter().map(|&row| (row * width, folds[row as usize] >> round & 1 == 1)), &mut self.rows);
            self.rows.each_ref().map(Vec::len)
        });
        [0, 1].map(|fold| all[fold] - unlabeled[fold])
    }

    /// Learns each fold's rates of the rated columns, and writes their codes.
    fn rate(&mut self, round: usize, n_labeled: [usize; 2]) -> [Vec<TargetEncoding>; 2] {
        let Training { table, labeled, rated, .. } = self.training;
        if rated.is_empty() {
            return Default::default();
        }
        let mut sides: Vec<u8> = table.folds.iter().map(|folds| (folds >> round & 1) as u8).collect();
        sides.resize(sides.len().next_multiple_of(RUN), 0);
        let base_rates = [0, 1].map(|fold| n_labeled[fold] as f32 / self.rows[fold].len().max(1) as f32);
        let sides = Sides { index: round, folds: table.folds, labeled, sides: &sides, base_rates };
        let encoded = rated.iter().zip(&mut self.learned[FIRST_RATE..]);
        let rates: (Vec<_>, Vec<_>) =
            encoded.map(|(counts, codes)| counts.learn(&sides, codes, &mut self.parts).into()).unzip();
        let mut encoded = all_encoded(&self.learned, self.training);
        encoded.truncate(self.learned.len().next_multiple_of(SQUARE));
        self.matrix.write(&encoded);
        rates.into()
    }
}

fn all_encoded<'a>(own: &'a [Vec<u8>], training: &'a Training) -> Vec<&'a [u8]> {
    own.iter().map(|codes| &codes[..training.labeled.len()]).chain(training.table.encoded.iter().copied()).collect()
}
