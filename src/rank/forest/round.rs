//! One round: cut the rows in two, learn from each half, and let it vote on the other.

use std::ops::Range;

use fearless_simd::Simd;
use serde::{Deserialize, Serialize};

use super::coding::Coded;
use super::matrix::{Block, LANES, Matrix, TOP_CODE};
use super::projection::{self, PROJECTION_LANE, Projection};
use super::strip::Strip;
use super::summary::LaneSummary;
use super::target_encoding::TargetEncoding;
use super::tree::{self, Tree};
use super::walk::{Planner, ROOTS, Walk};
use crate::kernels::random::{Random, mix};
use crate::kernels::simd::vectorized;

/// The lanes that each half fills for itself come first: the projection, then a rate for each rated text column.
pub const FIRST_RATE_LANE: usize = PROJECTION_LANE + 1;
/// Where classes aren't linear, a score fitted to the same rows lures trees from better splits. So one in this many
/// rounds does without.
const ROUNDS_PER_PLAIN: usize = 4;

/// Coded rows, with the random bits that pick their halves.
pub struct Table<'a> {
    /// The lanes after those that each half fills.
    pub lanes: Vec<&'a [u8]>,
    pub levels: Vec<&'a [u32]>,
    pub halves: &'a [u32],
}

impl<'a> Table<'a> {
    pub fn new(columns: &'a [Coded], halves: &'a [u32]) -> Self {
        Self {
            lanes: columns.iter().flat_map(|coded| coded.lanes.chunks(halves.len())).collect(),
            levels: columns.iter().map(|coded| coded.levels.as_slice()).filter(|levels| !levels.is_empty()).collect(),
            halves,
        }
    }

    pub fn n_own_lanes(&self) -> usize {
        FIRST_RATE_LANE + self.levels.len()
    }
}

/// What all rounds share when they learn.
pub struct Training<'a> {
    matrix: Matrix,
    labeled: &'a [bool],
    /// The unlabelled rows, then the labelled ones.
    rows: Vec<u32>,
    n_levels: Vec<usize>,
    pub precisions: Vec<f32>,
    /// The highest threshold of each lane that still leaves a code above it.
    top_thresholds: Vec<Block>,
    /// Sets of thresholds that each node tries.
    n_tries: usize,
    pub given_away: usize,
}

impl<'a> Training<'a> {
    pub fn new(table: &Table, n_levels: Vec<usize>, n_tries: usize, labeled: &'a [bool]) -> Self {
        let (own_lanes, blank) = (table.n_own_lanes(), vec![0; labeled.len()]);
        let matrix = Matrix::from_lanes([&vec![blank.as_slice(); own_lanes], &table.lanes[..]].concat());
        let (mut precisions, mut top_thresholds) = (vec![0.0; own_lanes], vec![TOP_CODE; own_lanes]);
        let mut given_away = 0;
        for codes in &table.lanes {
            let lane = LaneSummary::new(codes, labeled);
            precisions.push(lane.precision);
            top_thresholds.push(lane.top.saturating_sub(1));
            given_away = given_away.max(lane.given_away);
        }
        precisions.resize(matrix.width * LANES, 0.0);
        top_thresholds.resize(matrix.width * LANES, 0);
        let mut classes = [Vec::new(), Vec::new()];
        deal(0..labeled.len() as u32, |row| labeled[row as usize], &mut classes);
        Self {
            matrix,
            labeled,
            rows: classes.concat(),
            n_levels,
            n_tries,
            precisions,
            top_thresholds: top_thresholds.as_chunks().0.to_vec(),
            given_away,
        }
    }
}

/// Deals `rows` into two lists, in order and without a branch.
#[inline(always)]
fn deal(
    rows: impl ExactSizeIterator<Item = u32>,
    is_second: impl Fn(u32) -> bool,
    [first, second]: &mut [Vec<u32>; 2],
) {
    first.resize(rows.len(), 0);
    second.resize(rows.len(), 0);
    let (mut n_first, mut n_second) = (0, 0);
    for row in rows {
        (first[n_first], second[n_second]) = (row, row);
        n_first += usize::from(!is_second(row));
        n_second += usize::from(is_second(row));
    }
    first.truncate(n_first);
    second.truncate(n_second);
}

/// What is learned from one half.
#[derive(Serialize, Deserialize)]
struct Learner {
    rates: Vec<TargetEncoding>,
    projection: Option<Projection>,
    tree: Tree,
}

#[derive(Serialize, Deserialize)]
pub struct Round([Learner; 2]);

/// Lays out the trees so that each half's votes on the other.
pub fn plan(rounds: &[Round], own_lanes: usize) -> Walk {
    let n_nodes = |round: &Round| round.0.iter().map(|learner| learner.tree.n_nodes()).sum::<usize>();
    let mut planner = Planner::new(rounds.iter().map(n_nodes).sum(), own_lanes);
    for round in rounds {
        planner.round(n_nodes(round), |planner| {
            round.0.iter().rev().zip(ROOTS).for_each(|(learner, root)| learner.tree.lay_out(root, planner));
        });
    }
    planner.finish()
}

impl Round {
    /// Fills each row's own lanes from what the other half learned. The strip holds `rows` of `table`.
    #[inline(always)]
    pub fn fill<S: Simd>(&self, simd: S, table: &Table, rows: Range<usize>, strip: &mut Strip) {
        let [second, first] = &self.0;
        for (index, levels) in table.levels.iter().enumerate() {
            let (codes, sides) = strip.lane_mut(FIRST_RATE_LANE + index);
            TargetEncoding::fill(
                simd,
                [&first.rates[index], &second.rates[index]],
                &levels[rows.clone()],
                sides,
                codes,
            );
        }
        match (&first.projection, &second.projection) {
            (Some(first), Some(second)) => Projection::fill(simd, [first, second], strip),
            _ => strip.lane_mut(PROJECTION_LANE).0.fill(0),
        }
    }

    pub fn is_valid(&self, n_lanes: usize, n_levels: &[usize]) -> bool {
        self.0.iter().all(|Learner { rates, projection, tree }| {
            rates.len() == n_levels.len()
                && rates.iter().zip(n_levels).all(|(rates, &n_levels)| rates.is_valid(n_levels))
                && projection.as_ref().is_none_or(|projection| projection.is_valid(n_lanes))
                && tree.is_valid(n_lanes)
        })
    }

    /// Adds each split's gain to its lane, and that of the projection to the lanes that it is made of.
    pub fn add_gains(&self, precisions: &[f32], gains: &mut [f64]) {
        for Learner { projection, tree, .. } in &self.0 {
            tree.add_gains(gains);
            let projected = std::mem::take(&mut gains[PROJECTION_LANE]);
            if let Some(projection) = projection {
                gains
                    .iter_mut()
                    .zip(projection.shares(precisions))
                    .for_each(|(gain, share)| *gain += share * projected);
            }
        }
    }
}

/// A table cut in two for one round, and the buffers that rounds reuse.
#[derive(Default)]
pub struct Halves {
    round: usize,
    rows: [Vec<u32>; 2],
    matrices: [Matrix; 2],
    parts: Vec<u8>,
    cells: Vec<u32>,
    trees: tree::Scratch,
    projections: projection::Scratch,
}

impl Halves {
    /// In each half, the unlabelled rows come first.
    pub fn cut(&mut self, table: &Table, training: &Training, round: usize) {
        self.round = round;
        vectorized!(_ => {
            deal(training.rows.iter().copied(), |row| table.halves[row as usize] >> round & 1 == 1, &mut self.rows);
            self.matrices[0].copy_rows(&training.matrix, &self.rows[0]);
            self.matrices[1].copy_rows(&training.matrix, &self.rows[1]);
        });
    }

    pub fn learn(&mut self, table: &Table, training: &Training, seed: u64) -> Round {
        Round([0, 1].map(|half| {
            let (rows, matrix) = (&self.rows[half], &mut self.matrices[half]);
            let n_labeled = rows.len() - rows.partition_point(|&row| !training.labeled[row as usize]);
            let mut rates = Vec::new();
            if !table.levels.is_empty() {
                self.parts.clear();
                self.parts.extend(rows.iter().map(|&row| (table.halves[row as usize] >> (self.round + 1)) as u8));
            }
            for (index, (levels, &n_levels)) in table.levels.iter().zip(&training.n_levels).enumerate() {
                let (learned, codes) = TargetEncoding::learn(n_levels, levels, rows, &self.parts, n_labeled, &mut self.cells);
                matrix.set_lane(FIRST_RATE_LANE + index, codes);
                rates.push(learned);
            }
            let mut random = Random::new(mix(seed, (2 * self.round + half) as u64));
            let projection = (self.round % ROUNDS_PER_PLAIN < ROUNDS_PER_PLAIN - 1).then(|| {
                vectorized!(simd => Projection::learn(simd, matrix, n_labeled, &training.precisions, &mut self.projections))
            });
            let tree = vectorized!(simd => Tree::grow(simd, matrix, n_labeled, &training.top_thresholds, training.n_tries, &mut random, &mut self.trees));
            Learner { rates, projection, tree }
        }))
    }
}
