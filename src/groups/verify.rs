//! Checked rows, shared between all cells.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::cell::Cell;
use crate::checks::{Check, Site, Verification};
use crate::evidence::histogram::Histogram;
use crate::kernels::float::ordered;
use crate::kernels::parallel;
use crate::options::Options;

/// A check, and the hash of its row's features.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct KeyedCheck(pub Check, pub u64);

/// What the checks say about the rows that were not checked.
pub struct Verified {
    /// In the order of their cells.
    checks: Vec<Check>,
    /// For unlabelled and for labelled rows, each bin's chance of being positive, up to a factor on the odds.
    pub chances: [Option<Vec<f64>>; 2],
    /// The share of each cell's labels that are true.
    pub true_labels: Vec<f64>,
}

impl Verified {
    /// Also returns `cells` as they rest on the checks. If the table `has_copies`, a cell's identical rows make one check.
    pub fn new(
        cells: &[Cell],
        mut keyed: Vec<KeyedCheck>,
        has_copies: bool,
        histogram: impl Fn(usize) -> Histogram + Sync,
        options: &Options,
    ) -> (Self, Vec<Cell>) {
        let kind = |KeyedCheck(check, key): &KeyedCheck| (check.group, check.kind(), *key);
        keyed.sort_unstable_by_key(|one| (kind(one), ordered(one.0.weight)));
        let copies = keyed.chunk_by(|a, b| has_copies && kind(a) == kind(b));
        let checks: Vec<Check> = copies.map(|copies| Check::merged(copies.iter().map(|one| one.0))).collect();

        let site = |cell: usize| Site {
            histogram: Cow::Owned(histogram(cell)),
            estimate: cells[cell].estimate,
            sampled: [f64::INFINITY; 2],
        };
        let verification = Verification::new(cells.len(), site, checks.clone(), options);
        let result = |index: usize| {
            let (checked, Cell { mass, doubt, .. }) =
                (verification.estimate(index, &site(index), options), cells[index]);
            let (chance, shared) = match checked.errors {
                Some([_, shared]) => ([1.0; 2], [options.z * shared; 2]),
                None => ([0, 1].map(|side| libm::hypot(doubt.own[side], doubt.shared[side])), doubt.shared),
            };
            (Cell::new(checked.estimate, mass, chance, shared), checked.true_labels)
        };
        let chances = [false, true].map(|labeled| {
            let mut shapes = (0..cells.len()).filter_map(|cell| verification.chances(cell, &site(cell), labeled));
            // A cell that is all positive, or all negative, shows no shape.
            shapes.find(|chances| chances.first() > chances.last())
        });
        let (cells, true_labels) = parallel::map(cells.len() * 1024, 0..cells.len(), result).into_iter().unzip();
        (Self { checks, chances, true_labels }, cells)
    }

    /// A cell's unlabelled or labelled weight by bin without the checked rows, and the positives among those.
    pub fn unchecked(&self, cell: usize, labeled: bool, masses: &mut [f64]) -> f64 {
        let start = |cell| self.checks.partition_point(|check| check.group < cell);
        let mut found = 0.0;
        for check in self.checks[start(cell)..start(cell + 1)].iter().filter(|check| check.labeled == labeled) {
            if let Some(positive) = check.positive {
                masses[check.bin] -= check.weight;
                found += f64::from(positive) * check.weight;
            }
        }
        found
    }
}
