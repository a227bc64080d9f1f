//! The estimate and the status of any set of cells.

use std::collections::{BTreeMap, BTreeSet};

use super::cell::{Cell, Estimate, Outcomes};
use super::checks::Sampled;
use super::checks::survey::{Lender, Survey};
use super::hierarchy::shrinkage::Spread;
use super::quantity::Quantity;
use super::status::Status;
use crate::design::records::stratum_of;
use crate::options::{Design, Options};
use crate::stats::{Count, HalfWidths, Totals, ratio, wilson};

/// Cells without an estimate are given the others' prior if together they hold less than this share of the rows.
const NEGLIGIBLE: f64 = 0.01;
/// Borrowed cells with this many labels between them have learned mostly from one another.
pub const ENOUGH_LABELS: u64 = 100;
/// The share of the picks that must have a result for the status `verified`.
const NEARLY_ALL: f64 = 0.95;

/// A table's cells, and what holds for all of them.
#[derive(Clone)]
pub struct Table {
    pub options: Options,
    pub cells: Vec<Cell>,
    /// In how many cells an observation has rows, on average. Their errors are then alike too.
    pub overlap: f64,
    /// That of the labels of the table as a whole.
    pub status: Status,
    pub has_strata: bool,
}

/// A table, with the sums over it that every set needs.
pub struct Estimator<'a> {
    pub table: &'a Table,
    pub z: f64,
    lenders: [Lender; 2],
    spread: Spread,
    /// How many clusters each design stratum has.
    pub n_clusters: BTreeMap<u32, f64>,
}

pub struct Set<'a> {
    pub members: &'a [usize],
    pub weights: Outcomes,
    /// False if too much of it has no estimate. Its hidden positives are then only a point between their limits.
    pub has_estimate: bool,
    /// The range of the hidden positives in the cells without an estimate.
    pub unknown: HalfWidths,
    /// The variance of what undoing the shrinkage adds to them.
    pub shrinkage_variance: f64,
    pub surveys: [Survey; 2],
    pub status: Status,
}

impl<'a> Estimator<'a> {
    pub fn new(table: &'a Table) -> Self {
        let sampled = || table.cells.iter().filter_map(|cell| cell.sampled.as_deref());
        let clusters: BTreeSet<_> = table.cells.iter().flat_map(|cell| &cell.clusters).copied().collect();
        let mut n_clusters = BTreeMap::new();
        clusters.into_iter().for_each(|cluster| *n_clusters.entry(stratum_of(cluster)).or_default() += 1.0);
        Self {
            table,
            z: table.options.z(),
            lenders: [0, 1].map(|class| Lender::new(sampled().map(move |sampled| &sampled[class]))),
            spread: Spread::of(table.cells.iter().filter_map(|cell| cell.shrinkage.as_ref())),
            n_clusters,
        }
    }

    pub fn design(&self) -> Design {
        self.table.options.design
    }

    pub fn cells(&self, members: &'a [usize]) -> impl Iterator<Item = &'a Cell> + Clone + use<'a> {
        let cells = &self.table.cells;
        members.iter().map(|&member| &cells[member])
    }

    /// With `borrows`, a set that has few checks leans on the table's.
    pub fn set(&self, members: &'a [usize], borrows: bool) -> Set<'a> {
        let (cells, design) = (self.cells(members), self.design());
        let weight: Count<f64> = cells.clone().map(|cell| cell.weight).sum();
        let surveys = [0, 1].map(|class| {
            let sampled = cells.clone().filter_map(|cell| cell.sampled.as_deref()).map(|sampled| &sampled[class]);
            Survey::new(
                sampled.fold(Sampled::default(), Sampled::plus),
                &self.lenders[class],
                borrows && self.table.options.pool,
            )
        });
        let [correction, shrinkage_variance] =
            self.spread.correction(cells.clone().filter_map(|cell| cell.shrinkage.as_ref()));

        let labels = |cell: &Cell| design.counts_labels() * cell.true_labels;
        let known = cells.clone().filter_map(|cell| Some([design.described(cell.weight), cell.hidden?, labels(cell)]));
        let [known_weight, mut hidden, known_labels] =
            known.fold([0.0; 3], |sums, more| [0, 1, 2].map(|at| sums[at] + more[at]));
        let (typical, mut unknown) = (ratio(hidden + known_labels, known_weight), [0.0; 2]);
        for cell in cells.clone().filter(|cell| cell.hidden.is_none()) {
            let size = design.described(cell.weight);
            let guess = (typical * size).max(labels(cell));
            hidden += guess - labels(cell);
            unknown[0] += guess - size * cell.estimate.lower.unwrap_or(0.0);
            unknown[1] += size * cell.estimate.upper.unwrap_or(1.0) - guess;
        }
        let positives = [hidden + correction, cells.map(|cell| cell.true_labels).sum()];
        let weights = [0, 1].map(|class| {
            let positives = (positives[class] + surveys[class].correction).min(weight.classes()[class]).max(0.0);
            [weight.classes()[class] - positives, positives]
        });
        let has_estimate = known_weight > (1.0 - NEGLIGIBLE) * design.described(weight);
        let status = self.status(members, has_estimate, surveys.each_ref().map(|survey| &survey.sampled));
        Set {
            members,
            weights,
            has_estimate,
            unknown,
            shrinkage_variance: shrinkage_variance.max(0.0),
            surveys,
            status,
        }
    }

    fn status(&self, members: &'a [usize], has_estimate: bool, [unlabeled, labeled]: [&Sampled; 2]) -> Status {
        let cells = self.cells(members);
        let totals: Totals = cells.clone().map(|cell| cell.estimate.totals).sum();
        let n_checked = unlabeled.n_checked + labeled.n_checked;
        if has_estimate && (unlabeled.is_sampled() || (n_checked > 0 && totals.unlabeled() == 0)) {
            let is_left_out =
                |cell: &Cell| cell.sampled.as_ref().map_or(cell.weight.unlabeled(), |own| own[0].uncovered) > 0.0;
            let is_answered = unlabeled.answered + labeled.answered >= NEARLY_ALL * (unlabeled.picked + labeled.picked);
            return match n_checked {
                0 => Status::Borrowed,
                _ if is_answered && !cells.clone().any(is_left_out) => Status::Verified,
                _ => Status::PartlyVerified,
            };
        }
        if let &[only] = members {
            return self.table.cells[only].label_status;
        }
        let is_whole = members.len() == self.table.cells.len();
        let stands_alone = is_whole || (totals.labeled >= ENOUGH_LABELS && self.table.status != Status::Verified);
        let mut sizes = BTreeMap::<Status, f64>::new();
        for cell in
            cells.filter(|cell| cell.hidden.is_some() == has_estimate && cell.label_status != Status::AllLabeled)
        {
            let status = if cell.label_status == Status::Borrowed && stands_alone {
                self.table.status
            } else {
                cell.label_status
            };
            *sizes.entry(status).or_default() += self.design().described(cell.weight);
        }
        let commonest = sizes.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).map(|(status, _)| status);
        match Status::from_counts(totals) {
            _ if has_estimate && totals.labeled < totals.rows => commonest.unwrap_or(Status::Ok),
            Some(status) => status,
            None if self.table.has_strata => Status::IncompleteStrata,
            None => commonest.unwrap_or(Status::NoLabels),
        }
    }

    /// The cells `members` as one group.
    pub fn estimate(&self, members: &'a [usize]) -> Estimate {
        if let &[only] = members { self.table.cells[only].estimate } else { self.estimate_anew(members) }
    }

    /// As `estimate`, which for one cell only looks up what this gave.
    pub fn estimate_anew(&self, members: &'a [usize]) -> Estimate {
        let (set, cells, design) = (self.set(members, true), self.cells(members), self.design());
        let known = |quantity: Quantity| quantity.value(&set.weights, design).filter(|_| set.has_estimate);
        let limits = self.table.options.is_forest().then(|| match members {
            _ if set.has_estimate || members.len() > 1 => self.limits(&set, Quantity::ClassPrior),
            _ => self.certain_limits(&set),
        });
        let independent: u64 = cells.clone().map(|cell| cell.estimate.n_independent).sum();
        let n_checked = |cell: &Cell| {
            cell.sampled
                .as_ref()
                .map_or(cell.estimate.n_checked, |sampled| Some(sampled[0].n_checked + sampled[1].n_checked))
        };
        let unlabeled = set.weights[0][0] + set.weights[0][1];
        Estimate {
            class_prior: known(Quantity::ClassPrior),
            lower: limits.map(|limits| limits[0]),
            upper: limits.map(|limits| limits[1]),
            label_frequency: known(Quantity::LabelFrequency),
            unlabeled_prior: known(Quantity::HiddenPositives)
                .filter(|_| unlabeled > 0.0)
                .map(|hidden| hidden / unlabeled),
            hidden_positives: known(Quantity::HiddenPositives),
            labeled_share: Quantity::LabeledShare.value(&set.weights, design),
            totals: cells.clone().map(|cell| cell.estimate.totals).sum(),
            n_independent: (independent as f64 / self.overlap_of(members)).round() as u64,
            n_checked: cells.map(n_checked).sum(),
            status: set.status,
        }
    }

    /// In how many of the cells `members`, which are in order, an observation has rows. A group's strata share none.
    pub fn overlap_of(&self, members: &[usize]) -> f64 {
        let n_groups = members.chunk_by(|&a, &b| self.table.cells[a].group == self.table.cells[b].group).count();
        self.table.overlap.min(n_groups.max(1) as f64)
    }

    /// The limits of the class prior that hold whatever the unchecked, unlabelled rows are.
    pub fn certain_limits(&self, set: &Set) -> [f64; 2] {
        let (design, [unlabeled, labeled]) = (self.design(), set.surveys.each_ref().map(|survey| &survey.sampled));
        let [weight, squares] = self.cells(set.members).fold([0.0; 2], |[weight, squares], cell| {
            let own = cell
                .squares
                .map_or(0.0, |own| design.described(Count::from_classes(own.map(|class| class[0] + class[1]))));
            [weight + design.described(cell.weight), squares + own]
        });
        let labels = set.weights[1][1] - set.surveys[1].share() * labeled.frame;
        let seen = [unlabeled.found + design.counts_labels() * labels, weight - (unlabeled.known - unlabeled.found)];
        let mut trials = ratio(weight * weight, squares * self.overlap_of(set.members));
        // At worst, the rows of a cluster are all alike.
        let clusters: BTreeSet<_> = self.cells(set.members).flat_map(|cell| &cell.clusters).collect();
        if !clusters.is_empty() {
            trials = trials.min(clusters.len() as f64);
        }
        let is_exact = unlabeled.noise + labeled.noise == 0.0;
        let limit =
            |side: usize| wilson((seen[side] / weight).clamp(0.0, 1.0), trials.max(1.0), [-self.z, self.z][side]);
        if trials > 0.0 && is_exact {
            [limit(0).min(seen[0] / weight).max(0.0), limit(1).max(seen[1] / weight).min(1.0)]
        } else {
            [0.0, 1.0]
        }
    }
}
