//! Sends 512 rows down a round's trees at once, as sets of bits.
//!
//! With the leaves numbered from left to right, each split makes one set: the rows whose leaf is right of it. A row's
//! leaf is then the number of those sets that it is in.

use fearless_simd::prelude::*;
use fearless_simd::u8x64;

use super::strip::{RUN, RUNS, Run, Strip};

/// Bit `r` of byte `i` stands for row `i` of run `r`.
type Set<S> = u8x64<S>;

/// The sets that a walk starts with.
const ALL: u32 = 0;
const NONE: u32 = 1;
const SECOND_SIDE: u32 = 2;
const N_GIVEN: usize = 3;

/// Whether a row's code in an encoded feature is above a threshold.
#[derive(Clone, Copy, PartialEq)]
pub struct Test {
    pub feature: u32,
    pub threshold: u8,
}

/// A node's rows are those in the first set and not in the second.
pub type Span = [u32; 2];
pub const ROOTS: [Span; 2] = [[ALL, SECOND_SIDE], [SECOND_SIDE, NONE]];

#[derive(Default)]
struct Stage {
    /// The tests from `first_test` on are those that no earlier round made.
    first_test: usize,
    end_test: usize,
    splits: Vec<(u32, Span)>,
    /// For each leaf, the set of the rows in it or right of it, and its vote.
    starts: Vec<u32>,
    votes: Vec<u32>,
}

/// The trees of all rounds, laid out for walking.
pub struct Walk {
    tests: Vec<Test>,
    rounds: Vec<Stage>,
}

/// Lays out a walk. Large forests repeat most of their tests, and each is made once.
pub struct Planner {
    walk: Walk,
    round: Stage,
    /// Encoded features below this one change with each round.
    learned: usize,
    /// The latest test with each hash.
    latest: Vec<u32>,
}

impl Planner {
    pub fn new(n_nodes: usize, learned: usize) -> Self {
        let walk = Walk { tests: Vec::with_capacity(n_nodes / 2), rounds: Vec::new() };
        Self { walk, round: Stage::default(), learned, latest: vec![0; n_nodes.next_power_of_two()] }
    }

    /// Returns the spans of the children. The left one must be laid out first.
    #[inline(always)]
    pub fn split(&mut self, span: Span, test: Test) -> [Span; 2] {
        let slot = (test.feature as usize * 129 + usize::from(test.threshold)) & (self.latest.len() - 1);
        let (tests, latest) = (&mut self.walk.tests, &mut self.latest[slot]);
        let is_stale = (test.feature as usize) < self.learned && (*latest as usize) < self.round.first_test;
        if is_stale || tests.get(*latest as usize) != Some(&test) {
            *latest = tests.len() as u32;
            tests.push(test);
        }
        let right = (N_GIVEN + self.round.splits.len()) as u32;
        self.round.splits.push((*latest, span));
        [[span[0], right], [right, span[1]]]
    }

    #[inline(always)]
    pub fn leaf(&mut self, span: Span, vote: u32) {
        self.round.starts.push(span[0]);
        self.round.votes.push(vote);
    }

    /// `lay_out` must lay out a tree from the first of `ROOTS`, and from the second if any row is on that side. They have `n_nodes` together.
    pub fn round(&mut self, n_nodes: usize, lay_out: impl FnOnce(&mut Self)) {
        self.round = Stage {
            first_test: self.walk.tests.len(),
            end_test: 0,
            splits: Vec::with_capacity(n_nodes / 2),
            starts: Vec::with_capacity(n_nodes / 2 + 1),
            votes: Vec::with_capacity(n_nodes / 2 + 1),
        };
        lay_out(self);
        self.round.end_test = self.walk.tests.len();
        self.walk.rounds.push(std::mem::take(&mut self.round));
    }

    pub fn finish(self) -> Walk {
        self.walk
    }
}

/// The rows that pass each test, and that are right of each split.
pub struct Sets<S: Simd> {
    passed: Vec<Set<S>>,
    right: Vec<Set<S>>,
}

impl Walk {
    #[inline(always)]
    pub fn sets<S: Simd>(&self, simd: S) -> Sets<S> {
        let n_splits = self.rounds.iter().map(|round| round.splits.len()).max().unwrap_or(0);
        let mut right = vec![Set::splat(simd, 0); N_GIVEN + n_splits];
        right[ALL as usize] = Set::splat(simd, u8::MAX);
        Sets { passed: vec![Set::splat(simd, 0); self.tests.len()], right }
    }

    /// Adds each row's vote in a round. A strip must go through the rounds in order, with the same `sets`.
    #[inline(always)]
    pub fn vote<S: Simd>(&self, simd: S, round: usize, strip: &Strip, sets: &mut Sets<S>, votes: &mut [u32]) {
        let (round, passed, right) = (&self.rounds[round], sets.passed.as_mut_slice(), sets.right.as_mut_slice());
        let new = round.first_test..round.end_test;
        for (passed, test) in passed[new.clone()].iter_mut().zip(&self.tests[new]) {
            *passed = above(simd, strip.codes(test.feature as usize), test.threshold);
        }
        right[SECOND_SIDE as usize] = above(simd, strip.sides(), 0);
        for (index, &(test, [from, beyond])) in round.splits.iter().enumerate() {
            right[N_GIVEN + index] = right[beyond as usize] | (right[from as usize] & passed[test as usize]);
        }

        // Bit b of a leaf's number flips at every multiple of 2^b.
        let mut numbers = [[Set::splat(simd, 0); 2]; RUNS];
        let mut flips = Set::splat(simd, 0);
        for bit in (0..round.starts.len().next_power_of_two().ilog2() as usize).rev() {
            let mut leaf = 1 << bit;
            while let Some(&start) = round.starts.get(leaf) {
                flips ^= right[start as usize];
                leaf += 2 << bit;
            }
            for (run, number) in numbers.iter_mut().enumerate().take(strip.sides().len()) {
                let byte = &mut number[bit / 8];
                *byte = *byte + *byte + (flips & (1 << run)).min(Set::splat(simd, 1));
            }
        }
        for (votes, [low, high]) in votes.chunks_mut(RUN).zip(&numbers) {
            for ((vote, &low), &high) in votes.iter_mut().zip(low.as_array()).zip(high.as_array()) {
                *vote += round.votes[usize::from(low) | usize::from(high) << 8];
            }
        }
    }
}

#[inline(always)]
fn above<S: Simd>(simd: S, runs: &[Run], threshold: u8) -> Set<S> {
    let threshold = Set::splat(simd, threshold).cast_signed();
    let mut set = Set::splat(simd, 0).cast_signed();
    for run in runs.iter().rev() {
        set = set + set - Set::from_slice(simd, &run.0).cast_signed().simd_gt(threshold).to_vector();
    }
    set.cast_unsigned()
}
