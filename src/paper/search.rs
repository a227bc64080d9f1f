//! One fold's best-first search for highly labelled subsets.

use std::collections::BinaryHeap;
use std::ops::Range;

use super::bins::Bins;
use crate::kernels::bitmap::Word;
use crate::kernels::float::ordered;
use crate::kernels::simd::vectorized;
use crate::options::Paper as PaperOptions;
use crate::stats::Count;

const ROOT: usize = 0;
/// The paper's default for delta falls with the estimate rows at this rate, down to a floor.
const DELTA_FALL: f64 = 0.004;
const LEAST_DELTA: f64 = 0.025;

/// A node's tree rows and estimate rows.
#[derive(Default)]
struct Rows {
    tree: Vec<Word>,
    estimate: Vec<Word>,
}

pub struct Node {
    parent: usize,
    bin: usize,
    pub tree: Count,
    estimate: Count,
    first_tree_row: u32,
    /// Kept only once a child is split. Most nodes never get that far.
    rows: Option<Rows>,
    /// The children by the best feature, spent or not. They don't depend on c, so later iterations reuse them.
    favourite: Option<Range<usize>>,
}

/// The one-sided Chebyshev bound on a subset's label rate.
#[derive(Clone, Copy)]
struct Bound {
    c: f64,
    delta: f64,
}

impl Bound {
    fn of(self, count: Count, min_rows: usize) -> f64 {
        if (count.rows as usize) < min_rows.max(1) {
            return 0.0;
        }
        count.rate() - (self.c * (1.0 - self.c) * (1.0 - self.delta) / (self.delta * f64::from(count.rows))).sqrt()
    }

    /// How many labelled rows a subset needs before its bound can pass `best`.
    fn need(self, best: f64) -> f64 {
        if best >= 1.0 {
            return f64::INFINITY;
        }
        self.c * (1.0 - self.c) * (1.0 - self.delta) / (self.delta * ((1.0 - best) * (1.0 - best)))
    }
}

pub struct Search<'a> {
    bins: &'a Bins,
    options: &'a PaperOptions,
    pub nodes: Vec<Node>,
    pub tree_rows: Range<usize>,
    tree_counts: Vec<Count>,
    estimate_counts: Vec<Count>,
    scores: Vec<f64>,
    buffers: Rows,
}

impl<'a> Search<'a> {
    pub fn new(bins: &'a Bins, options: &'a PaperOptions, tree_rows: Range<usize>, n_rows: usize) -> Self {
        let rows = Rows {
            tree: Word::span(tree_rows.clone()).collect(),
            estimate: Word::span(0..tree_rows.start).chain(Word::span(tree_rows.end..n_rows)).collect(),
        };
        let (tree, estimate) = (bins.matrix.total(&rows.tree), bins.matrix.total(&rows.estimate));
        let mut nodes = Vec::with_capacity(16);
        nodes.push(Node { parent: ROOT, bin: 0, tree, estimate, first_tree_row: 0, rows: Some(rows), favourite: None });
        Self {
            bins,
            options,
            nodes,
            tree_rows,
            tree_counts: Vec::new(),
            estimate_counts: Vec::new(),
            scores: Vec::new(),
            buffers: Rows::default(),
        }
    }

    /// The fold's label frequency, given the current estimate `c`.
    pub fn run(&mut self, c: f64) -> f64 {
        let PaperOptions { delta, max_splits, min_rows, most_promising, .. } = *self.options;
        let root = &self.nodes[ROOT];
        let delta =
            delta.unwrap_or_else(|| (1.0 / (1.0 + DELTA_FALL * f64::from(root.estimate.rows))).max(LEAST_DELTA));
        let bound = Bound { c, delta };
        let mut best = if (root.estimate.rows as usize) < min_rows { 0.0 } else { root.estimate.rate() };
        let mut need = 1.0;
        let mut promising = (bound.of(root.tree, 1).max(0.0), ROOT);
        let mut queue = BinaryHeap::from([(0, 0, 0, ROOT)]);

        for _ in 0..max_splits {
            let Some((.., parent)) = queue.pop() else { break };
            let children = self.split(parent, need);
            if self.nodes[children.clone()].iter().filter(|child| child.estimate.rows > 0).count() <= 1 {
                continue;
            }
            for id in children.clone() {
                let child = &self.nodes[id];
                if !most_promising {
                    best = best.max(bound.of(child.estimate, min_rows));
                } else if bound.of(child.tree, 1) > promising.0 {
                    promising = (bound.of(child.tree, 1), id);
                }
            }
            need = bound.need(best);
            // The authors' program compares the parent's labels, not the child's.
            let parent_labels = self.nodes[parent].tree.labeled;
            for id in children {
                let Node { tree, estimate, first_tree_row, .. } = self.nodes[id];
                let is_pure = parent_labels == 0 || parent_labels == tree.rows;
                if f64::from(estimate.labeled) > need && tree.rows as usize > min_rows && !is_pure {
                    queue.push((ordered(bound.of(tree, 0)), tree.labeled, first_tree_row, id));
                }
            }
        }

        self.nodes[1..].iter_mut().for_each(|node| node.rows = None);
        if most_promising && promising.0 > 0.0 {
            best = best.max(bound.of(self.nodes[promising.1].estimate, min_rows));
        }
        best
    }

    /// The bins that lead to a node, from the node up.
    pub fn path(&self, id: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(id), |&id| Some(self.nodes[id].parent))
            .take_while(|&id| id != ROOT)
            .map(|id| self.nodes[id].bin)
    }

    /// The children by the best feature that is not spent, or none.
    ///
    /// `need` only grows after the root, so a feature that is spent at a node is spent below it too, and nodes needn't
    /// remember which were. Usually the best feature is not spent, and the others are never counted on estimate rows.
    fn split(&mut self, id: usize, need: f64) -> Range<usize> {
        let is_enough = |count: &Count| f64::from(count.labeled) >= need;
        let will_do = |nodes: &[Node]| nodes.is_empty() || nodes.iter().any(|child| is_enough(&child.estimate));
        match self.nodes[id].favourite.clone() {
            _ if !is_enough(&self.nodes[id].estimate) => return 0..0,
            Some(favourite) if will_do(&self.nodes[favourite.clone()]) => return favourite,
            _ => {}
        }

        let Node { parent, bin, .. } = self.nodes[id];
        self.keep_rows(parent);
        let (matrix, mut buffers) = (&self.bins.matrix, std::mem::take(&mut self.buffers));
        let above = self.nodes[parent].rows.take().expect("they were just kept");
        let (tree, estimate) = match id {
            ROOT => (&above.tree[..], &above.estimate[..]),
            _ => (
                matrix.narrow(&above.tree, bin, &mut buffers.tree),
                matrix.narrow(&above.estimate, bin, &mut buffers.estimate),
            ),
        };
        self.score_bins(id, tree);
        let mut children = self.nodes[id].favourite.clone().unwrap_or_else(|| self.split_on_best(id, tree, estimate));
        self.nodes[id].favourite = Some(children.clone());
        if !will_do(&self.nodes[children.clone()]) {
            self.bins.count(estimate, self.nodes[id].estimate, &mut self.estimate_counts);
            for feature in self.bins.features() {
                if !self.estimate_counts[feature.clone()].iter().any(is_enough) {
                    self.scores[feature].fill(0.0);
                }
            }
            children = self.split_on_best(id, tree, estimate);
        }
        (self.nodes[parent].rows, self.buffers) = (Some(above), buffers);
        children
    }

    /// Works out and keeps the rows of a node, and of those above it.
    fn keep_rows(&mut self, id: usize) {
        let is_unknown = |id: &usize| self.nodes[*id].rows.is_none();
        let unknown: Vec<usize> =
            std::iter::successors(Some(id), |&id| Some(self.nodes[id].parent)).take_while(is_unknown).collect();
        for id in unknown.into_iter().rev() {
            let Node { parent, bin, .. } = self.nodes[id];
            let above = self.nodes[parent].rows.as_ref().expect("parents come first");
            let narrow = |rows| self.bins.matrix.narrow(rows, bin, &mut self.buffers.estimate).to_vec();
            let [tree, estimate] = [&above.tree[..], &above.estimate[..]].map(narrow);
            self.nodes[id].rows = Some(Rows { tree, estimate });
        }
    }

    /// Max-bepp of every bin on a node's tree rows, and 0 for features that were used on the way to it.
    fn score_bins(&mut self, id: usize, tree: &[Word]) {
        self.bins.count(tree, self.nodes[id].tree, &mut self.tree_counts);
        let (mut scores, counts, k) = (std::mem::take(&mut self.scores), &self.tree_counts, self.options.k);
        scores.resize(counts.len(), 0.0);
        vectorized!(_ => for (score, count) in scores.iter_mut().zip(counts) {
            *score = f64::from(count.labeled) / (f64::from(count.rows.max(1)) + k);
        });
        self.path(id).for_each(|bin| scores[self.bins.feature(bin)].fill(0.0));
        self.scores = scores;
    }

    fn split_on_best(&mut self, id: usize, tree: &[Word], estimate: &[Word]) -> Range<usize> {
        // Scores are never negative, so their bits sort as they do.
        let scores: &[i64] = bytemuck::cast_slice(&self.scores);
        let highest = vectorized!(_ => scores.iter().fold(0, |highest, &score| highest.max(score)));
        let Some(winner) = scores.iter().position(|&score| score == highest && score > 0) else { return 0..0 };
        let (feature, first) = (self.bins.feature(winner), self.nodes.len());
        self.bins.matrix.count_parts(estimate, self.nodes[id].estimate, feature.clone(), &mut self.estimate_counts);
        self.nodes.extend(feature.zip(&self.estimate_counts).map(|(bin, &estimate)| Node {
            parent: id,
            bin,
            tree: self.tree_counts[bin],
            estimate,
            first_tree_row: self.bins.matrix.first_row(tree, bin).unwrap_or(0),
            rows: None,
            favourite: None,
        }));
        first..self.nodes.len()
    }
}
