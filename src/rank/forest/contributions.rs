//! Why a row scores as it does. Each split on its paths through the boosted trees changes the log odds, and the change
//! goes to the split's feature (Saabas 2014; Palczewska et al. 2014).

use super::boosting::Booster;
use super::learner::Table;
use super::matrix::TOP_CODE;
use super::strip::{STRIP, Strip};
use super::tree::{self, Node, Tree, VOTE_UNIT};
use super::walk::Walk;
use crate::kernels::simd::vectorized;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Contribution {
    pub feature: u32,
    /// The change in the log odds of a label.
    pub value: f32,
}

/// The boosted trees, laid out to give each row's leaves and what the way to each one adds.
pub struct Paths {
    /// Its votes are the leaves' numbers.
    walk: Walk,
    /// For each tree, equally many terms for each node: a feature, and its part of the vote in half units.
    terms: Vec<Vec<(u32, i32)>>,
}

impl Paths {
    /// `features` has the two features that share each encoded feature's changes.
    pub fn new(trees: &[Tree], features: &[Option<[usize; 2]>]) -> Self {
        let numbered =
            |tree: &Tree| Tree { nodes: (0..).zip(&tree.nodes).map(|(vote, &node)| Node { vote, ..node }).collect() };
        let walk = tree::plan(&trees.iter().map(numbered).collect::<Vec<_>>());
        Self { walk, terms: trees.iter().map(|tree| terms(tree, features)).collect() }
    }
}

fn terms(Tree { nodes }: &Tree, features: &[Option<[usize; 2]>]) -> Vec<(u32, i32)> {
    let mut paths: Vec<Vec<(u32, i32)>> = vec![Vec::new(); nodes.len()];
    for (parent, node) in nodes.iter().enumerate().filter(|(_, node)| node.threshold < TOP_CODE) {
        for child in [0, 1].map(|side| usize::from(node.left) + side) {
            let (mut path, change) = (paths[parent].clone(), nodes[child].vote as i32 - node.vote as i32);
            for feature in features[node.feature as usize].into_iter().flatten().map(|feature| feature as u32) {
                match path.iter_mut().find(|term| term.0 == feature) {
                    Some(term) => term.1 += change,
                    None => path.push((feature, change)),
                }
            }
            paths[child] = path;
        }
    }
    // A loop of one length has no branch to mispredict.
    let longest = paths.iter().map(Vec::len).max().unwrap_or(0);
    paths.iter_mut().for_each(|path| path.resize(longest, (0, 0)));
    paths.concat()
}

/// Fills `largest` with equally many contributions for each row of `table`, the largest first.
pub fn fill(booster: &Booster, paths: &Paths, table: &Table, n_features: usize, largest: &mut [Contribution]) {
    let n_kept = largest.len() / table.n_rows;
    vectorized!(simd => {
        let (mut strip, mut sets) = (Strip::new(table.n_encoded(), table.n_rows), paths.walk.sets(simd));
        for (largest, first) in largest.chunks_mut(n_kept * STRIP).zip((0..).step_by(STRIP)) {
            let n_rows = largest.len() / n_kept;
            let mut sums = vec![0; n_rows * n_features];
            booster.load(table, first, &mut strip);
            for (index, (tree, terms)) in booster.trees.iter().zip(&paths.terms).enumerate() {
                let leaves = &mut [0; STRIP][..n_rows];
                paths.walk.vote(simd, index, &strip, &mut sets, leaves);
                add_terms(terms, terms.len() / tree.n_nodes(), leaves, &mut sums);
            }
            for (sums, largest) in sums.chunks(n_features).zip(largest.chunks_mut(n_kept)) {
                largest.fill(Contribution { feature: 0, value: f32::NEG_INFINITY });
                for (feature, &sum) in (0..).zip(sums) {
                    keep_largest(largest, Contribution { feature, value: sum as f32 / (2.0 * VOTE_UNIT) });
                }
            }
        }
    });
}

#[inline(never)]
fn add_terms(terms: &[(u32, i32)], per_node: usize, leaves: &[u32], sums: &mut [i32]) {
    for (sums, &leaf) in sums.chunks_exact_mut(sums.len() / leaves.len()).zip(leaves) {
        for &(feature, change) in &terms[leaf as usize * per_node..][..per_node] {
            sums[feature as usize] += change;
        }
    }
}

/// Puts `new` in its place among `largest`, which are in order, and drops the smallest.
pub fn keep_largest(largest: &mut [Contribution], mut new: Contribution) {
    let first = largest.iter().rposition(|old| old.value >= new.value).map_or(0, |last| last + 1);
    largest[first..].iter_mut().for_each(|old| std::mem::swap(old, &mut new));
}
