//! One randomised tree.

use fearless_simd::Simd;

use super::matrix::{Block, LANES, Matrix, TOP_CODE};
use super::split::{Choice, partition};
use super::splitter::Splitter;
use super::walk::{Planner, ROOTS, Span, Test, Walk};
use crate::kernels::float::ln_1p;
use crate::kernels::random::Random;

/// A vote of 1 as an integer. Integers add up to the same sum in any order.
pub const VOTE_UNIT: f32 = 65536.0;
/// The votes of 64 trees still add up in 32 bits.
pub const TOP_VOTE: f32 = 1000.0 * VOTE_UNIT;
/// The nodes of a tree this deep can still be numbered in 16 bits.
pub const MAX_DEPTH: u32 = 15;
/// How deep a tree grows, up to this many rows and beyond.
const DEPTHS: [u32; 2] = [11, 13];
const MANY_ROWS: usize = 25_000;
/// A leaf has at least one in this many of the rows, within limits, unless a few leaves would then hold all the labels.
const ROWS_PER_LEAF_ROW: usize = 600;
const LABELS_PER_LEAF_ROW: usize = 4;
const MIN_LEAF: [usize; 2] = [2, 40];
/// A parent's rate weighs as this many rows, over the root of the overall rate: rare labels are less sure.
const SHRINKAGE: f32 = 6.0;

#[derive(Clone, Copy)]
pub struct Node {
    /// The right child follows the left one. A leaf is its own left child, and sends no row to the right.
    pub left: u16,
    pub feature: u32,
    pub threshold: u8,
    /// The root of the node's label rate over the tree's. The root keeps one lucky leaf from outvoting many trees.
    pub vote: u32,
    /// How far the split lowers the labels' sum of squares, beyond what the best of as many useless features would.
    pub gain: f32,
}

pub struct Tree {
    pub nodes: Vec<Node>,
}

/// A node that may still be split. Its rows start at `first` in the row list of its depth, the unlabelled ones first.
#[derive(Clone, Copy)]
struct OpenNode {
    node: usize,
    first: usize,
    counts: [usize; 2],
    depth: u32,
    rate: f32,
}

/// Lists that trees reuse.
#[derive(Default)]
pub struct Scratch {
    /// Where each row starts in the matrix. Even and odd depths take turns.
    rows: [Vec<u32>; 2],
    open_nodes: Vec<OpenNode>,
}

/// How far a tree grows, and how much it trusts a small node.
pub struct Limits {
    pub base_rate: f32,
    /// A node's rate is pulled toward its parent's with the weight of this many rows.
    pub pull: f32,
    pub min_leaf: f32,
    pub max_depth: u32,
    /// Sets of thresholds that each node tries.
    pub n_tries: usize,
}

impl Limits {
    pub fn new(n_rows: usize, n_labeled: usize, n_tries: usize) -> Self {
        let base_rate = n_labeled as f32 / n_rows.max(1) as f32;
        Self {
            base_rate,
            pull: SHRINKAGE / base_rate.max(1e-9).sqrt(),
            min_leaf: (n_rows / ROWS_PER_LEAF_ROW).min(n_labeled / LABELS_PER_LEAF_ROW).clamp(MIN_LEAF[0], MIN_LEAF[1])
                as f32,
            max_depth: DEPTHS[usize::from(n_rows > MANY_ROWS)],
            n_tries,
        }
    }

    #[inline(always)]
    fn leaf(&self, index: usize, rate: f32) -> Node {
        let lift = if self.base_rate > 0.0 { rate / self.base_rate } else { 1.0 };
        Node {
            left: index as u16,
            feature: 0,
            threshold: TOP_CODE,
            vote: (lift.sqrt() * VOTE_UNIT).min(TOP_VOTE) as u32,
            gain: 0.0,
        }
    }

    #[inline(always)]
    fn may_split(&self, open: &OpenNode) -> bool {
        let [unlabeled, labeled] = open.counts;
        open.depth < self.max_depth
            && unlabeled > 0
            && labeled > 0
            && (unlabeled + labeled) as f32 >= 2.0 * self.min_leaf
    }
}

impl Tree {
    /// Grows on `rows` of `matrix`, of which the last `n_labeled` are labelled. No threshold passes `top_thresholds`.
    #[inline(always)]
    pub fn grow<S: Simd>(
        simd: S,
        matrix: &Matrix,
        (rows, n_labeled): (&[u32], usize),
        top_thresholds: &[Block],
        limits: Limits,
        random: &mut Random,
        scratch: &mut Scratch,
    ) -> Self {
        let n_rows = rows.len();
        let Scratch { rows: [even, odd], open_nodes } = scratch;
        even.clear();
        even.extend(rows);
        odd.resize(n_rows, 0);
        let mut tree = Self { nodes: Vec::with_capacity(32 + n_rows / 16) };
        tree.nodes.push(limits.leaf(0, limits.base_rate));
        let root =
            OpenNode { node: 0, first: 0, counts: [n_rows - n_labeled, n_labeled], depth: 0, rate: limits.base_rate };
        open_nodes.extend(limits.may_split(&root).then_some(root));
        let mut splitter = Splitter { matrix, top_thresholds, min_leaf: limits.min_leaf, random, favourite: None };
        // The largest of k chi-squares with one degree of freedom is about 2 ln k.
        let by_chance = 2.0 * ln_1p(matrix.n_encoded as f32);

        while let Some(OpenNode { node, first, counts, depth, rate }) = open_nodes.pop() {
            let (rows, next) = if depth % 2 == 0 { (&*even, &mut *odd) } else { (&*odd, &mut *even) };
            let rows = &rows[first..][..counts[0] + counts[1]];
            let (mut choice, mut threshold) = (Choice::default(), 0);
            for _ in 0..limits.n_tries {
                let tried = splitter.best(simd, rows, counts);
                if tried.0.gain > choice.gain {
                    (choice, threshold) = tried;
                }
            }
            if choice.gain == 0 {
                continue;
            }
            let below = [counts[0] - choice.above[0], counts[1] - choice.above[1]];
            let (left, cut, pending) = (tree.nodes.len(), below[0] + below[1], open_nodes.len());
            let [unlabeled, labeled, size] = [counts[0], counts[1], rows.len()].map(|count| count as u32 as f32);
            let gain = ((choice.scaled_gain() - by_chance * unlabeled * labeled / size) / size).max(0.0);
            tree.nodes[node] =
                Node { left: left as u16, feature: choice.lane as u32, threshold, gain, ..tree.nodes[node] };
            for (node, first, counts) in [(left, first, below), (left + 1, first + cut, choice.above)] {
                let rate = (counts[1] as f32 + limits.pull * rate) / ((counts[0] + counts[1]) as f32 + limits.pull);
                tree.nodes.push(limits.leaf(node, rate));
                let open = OpenNode { node, first, counts, depth: depth + 1, rate };
                open_nodes.extend(limits.may_split(&open).then_some(open));
            }
            if open_nodes.len() > pending {
                partition(&matrix.blocks[choice.lane / LANES..], choice.lane, threshold, rows, cut, &mut next[first..]);
            }
        }
        tree
    }

    pub fn add_gains(&self, by_encoded: &mut [f64]) {
        self.nodes.iter().for_each(|node| by_encoded[node.feature as usize] += f64::from(node.gain));
    }

    pub fn n_nodes(&self) -> usize {
        self.nodes.len()
    }

    pub fn lay_out(&self, root: Span, planner: &mut Planner) {
        self.lay_out_node(0, root, planner);
    }

    fn lay_out_node(&self, index: usize, mut span: Span, planner: &mut Planner) {
        let mut node = self.nodes[index];
        while node.threshold < TOP_CODE {
            let [below, above] = planner.split(span, Test { feature: node.feature, threshold: node.threshold });
            self.lay_out_node(node.left.into(), below, planner);
            (node, span) = (self.nodes[usize::from(node.left) + 1], above);
        }
        planner.leaf(span, node.vote);
    }
}

/// Lays out trees that see the same codes, one to a stage.
pub fn plan(trees: &[Tree]) -> Walk {
    let mut planner = Planner::new(trees.iter().map(Tree::n_nodes).sum(), 0);
    trees.iter().for_each(|tree| planner.round(tree.n_nodes(), |planner| tree.lay_out(ROOTS[0], planner)));
    planner.finish()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::simd::{at_every_level, vectorized};
    use crate::rank::forest::strip::{STRIP, Strip};

    #[test]
    fn a_vote_is_the_shrunken_rate_of_the_rows_on_its_path() {
        const ROWS: usize = 30_000;
        const UNLABELED: usize = 18_000;
        let mut random = Random::new(1);
        let mut code = |row: usize| (random.below(100) + if row < UNLABELED { 0 } else { 10 }) as u8;
        let encoded: Vec<Vec<u8>> = (0..3).map(|_| (0..ROWS).map(&mut code).collect()).collect();
        let (matrix, mut scratch) =
            (Matrix::from_encoded(&encoded.iter().map(Vec::as_slice).collect::<Vec<_>>()), Scratch::default());
        let rows: Vec<u32> = (0..ROWS as u32).collect();
        let tops = [[TOP_CODE; LANES]];
        let tree = vectorized!(simd => Tree::grow(simd, &matrix, (&rows, ROWS - UNLABELED), &tops, Limits::new(ROWS, ROWS - UNLABELED, 3), &mut random, &mut scratch));
        assert!(tree.n_nodes() > 256, "{}", tree.n_nodes());
        let mut planner = Planner::new(tree.n_nodes(), 0);
        planner.round(0, |planner| ROOTS.into_iter().for_each(|root| tree.lay_out(root, planner)));
        let (walk, mut found) = (planner.finish(), Vec::new());
        at_every_level(|_| {
            let (mut strip, mut votes) = (Strip::new(3, ROWS), vec![0; ROWS]);
            for (first, votes) in (0..).step_by(STRIP).zip(votes.chunks_mut(STRIP)) {
                strip.load(0, &encoded.iter().map(Vec::as_slice).collect::<Vec<_>>(), first..first + votes.len());
                strip.set_sides(&(0..STRIP as u32).collect::<Vec<_>>(), 0);
                vectorized!(simd => walk.vote(simd, 0, &strip, &mut walk.sets(simd), votes));
            }
            found.push(votes);
        });

        let limits = Limits::new(ROWS, ROWS - UNLABELED, 3);
        for row in (0..ROWS).step_by(197) {
            let (mut place, mut rate, mut members) = (0, limits.base_rate, (0..ROWS).collect::<Vec<_>>());
            while usize::from(tree.nodes[place].left) != place {
                let node = tree.nodes[place];
                let is_above = |row: usize| encoded[node.feature as usize][row] > node.threshold;
                members.retain(|&other| is_above(other) == is_above(row));
                let labeled = members.iter().filter(|&&member| member >= UNLABELED).count();
                rate = (labeled as f32 + limits.pull * rate) / (members.len() as f32 + limits.pull);
                place = usize::from(node.left) + usize::from(is_above(row));
            }
            assert!(members.len() as f32 >= limits.min_leaf);
            let expected = ((rate / limits.base_rate).sqrt() * VOTE_UNIT) as u32;
            assert!(found.iter().all(|votes| votes[row] == expected));
        }
    }
}
