//! What is kept of a cell: all that it takes to estimate any set of cells.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::chances::CellChances;
use super::checks::frame::Frame;
use super::checks::{Sampled, draws, results};
use super::hierarchy::shrinkage::Shrinkage;
use super::labels::{Errors, FromLabels};
use super::status::Status;
use crate::counts::{CellCounts, Check, Entry};
use crate::design::records::{Accuracy, Cluster};
use crate::stats::{Count, Totals, ratio};

/// A number for unlabelled and for labelled rows, and within each for negatives and for positives.
pub type Outcomes = [[f64; 2]; 2];

/// What is reported for a group.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    pub class_prior: Option<f64>,
    pub lower: Option<f64>,
    pub upper: Option<f64>,
    pub label_frequency: Option<f64>,
    pub unlabeled_prior: Option<f64>,
    pub hidden_positives: Option<f64>,
    pub labeled_share: Option<f64>,
    pub totals: Totals,
    /// The rows less those that repeat others.
    pub n_independent: u64,
    /// Format 1 didn't keep it.
    pub n_checked: Option<u64>,
    pub status: Status,
}

impl Estimate {
    pub fn unknown(totals: Totals, n_independent: u64, status: Status) -> Self {
        Self {
            class_prior: None,
            lower: None,
            upper: None,
            label_frequency: None,
            unlabeled_prior: None,
            hidden_positives: None,
            labeled_share: None,
            totals,
            n_independent,
            n_checked: Some(0),
            status,
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Cell {
    /// The cell by itself.
    pub estimate: Estimate,
    /// The number of the group that it is a stratum of. A group's cells follow one another.
    pub group: u32,
    pub weight: Count<f64>,
    /// What the labels alone say.
    pub label_status: Status,
    /// The weights of its unlabelled and its labelled positives, before the checks' residuals correct them.
    pub hidden: Option<f64>,
    pub true_labels: f64,
    /// Of the hidden positives that rest on the labels.
    pub errors: Errors,
    /// The sums of the squared weights. Without them, `errors` holds the rows' sampling error too.
    pub squares: Option<Outcomes>,
    pub shrinkage: Option<Shrinkage>,
    pub sampled: Option<Box<[Sampled; 2]>>,
    /// The clusters that it has rows in, and each one's weights, corrected by its checks' residuals.
    pub clusters: Vec<Cluster>,
    pub cluster_weights: Vec<Outcomes>,
}

impl Cell {
    /// Its `estimate` has only the counts so far.
    pub fn new(totals: Totals, independent: u64, weight: Count<f64>, labels: &FromLabels) -> Self {
        Self {
            estimate: Estimate::unknown(totals, independent, labels.status),
            group: 0,
            weight,
            label_status: labels.status,
            hidden: labels.hidden,
            true_labels: weight.labeled,
            errors: labels.errors,
            squares: None,
            shrinkage: labels.shrinkage,
            sampled: None,
            clusters: Vec::new(),
            cluster_weights: Vec::new(),
        }
    }

    pub fn by_cluster(&self) -> impl Iterator<Item = (Cluster, &Outcomes)> {
        self.clusters.iter().copied().zip(&self.cluster_weights)
    }

    /// The cell of rows that each weigh `squares` over their weight, and whose class doesn't go with that.
    pub fn with_squares(mut self, squares: Count<f64>) -> Self {
        let share = ratio(self.hidden.unwrap_or(0.0), self.weight.unlabeled());
        self.squares = Some([[1.0 - share, share].map(|share| share * squares.unlabeled()), [0.0, squares.labeled]]);
        self
    }

    /// Adds what single rows say: their checks, their clusters and their weights. `chances` are the labels'.
    pub fn with_rows(
        mut self,
        counts: &CellCounts,
        chances: &CellChances,
        frames: [Frame; 2],
        accuracy: Accuracy,
    ) -> Self {
        let split = counts.checks.partition_point(|check| !check.place.labeled);
        let checks: [&[Check]; 2] = counts.checks.split_at(split).into();
        let (mut sampled, mut squares, mut clusters) = ([Sampled::default(); 2], Outcomes::default(), BTreeMap::new());
        let has_clusters = counts.entries.iter().any(|entry| entry.place.cluster != 0);
        let mut add = |cluster: Cluster, class: usize, weight: f64, positives: f64| {
            if has_clusters {
                let sums = &mut clusters.entry(cluster).or_insert_with(Outcomes::default)[class];
                *sums = [sums[0] + weight - positives, sums[1] + positives];
            }
        };
        let mut by_labels = [0.0; 2];
        for (class, frame) in frames.iter().enumerate() {
            // Rows that had a chance of a check rest on the working model, and the others on their labels.
            let expected =
                |place, predicted: f64| frame.covered * predicted + (1.0 - frame.covered) * chances.of(place);
            let (mut predicted, mut square, mut positive_square) = (0.0, 0.0, 0.0);
            for &Entry { place, weight, square_weight, predicted: own } in
                counts.entries.iter().filter(|entry| usize::from(entry.place.labeled) == class)
            {
                let chance = expected(place, ratio(own, weight));
                (predicted, square, positive_square) =
                    (predicted + own, square + square_weight, positive_square + square_weight * chance);
                add(place.cluster, class, weight, weight * chance);
                // With a given label frequency, hidden positives are counted where the labels are.
                if self.label_status == Status::Given {
                    let hidden = ratio(self.hidden.unwrap_or(0.0), self.weight.labeled);
                    let moved = if place.labeled { hidden } else { -chances.of(place) };
                    add(place.cluster, 0, 0.0, (1.0 - frames[0].covered) * weight * moved);
                }
            }
            sampled[class] = Sampled::new(checks[class], frame, self.weight.classes()[class], predicted, accuracy);

            let (mut unchecked_square, mut found_square) = (square, 0.0);
            by_labels[class] = if class == 0 { self.hidden.unwrap_or(0.0) } else { self.weight.labeled };
            for (check, outcome, known) in results(checks[class], frame, accuracy) {
                (unchecked_square, found_square) =
                    (unchecked_square - known * known, found_square + known * known * outcome);
                by_labels[class] -= known * chances.of(check.place);
                add(check.place.cluster, class, 0.0, known * (outcome - expected(check.place, check.predicted)));
            }
            for draw in draws(checks[class], frame, accuracy) {
                add(draw.check.place.cluster, class, 0.0, draw.expansion * draw.residual);
            }
            let positive =
                (found_square + unchecked_square.max(0.0) * ratio(positive_square, square)).clamp(0.0, square);
            squares[class] = [square - positive, positive];
            by_labels[class] = ((1.0 - frame.covered) * by_labels[class]).clamp(0.0, sampled[class].uncovered);
        }
        self.squares = Some(squares);
        (self.clusters, self.cluster_weights) = clusters.into_iter().unzip();
        if frames[0].covered > 0.0 || frames[1].covered > 0.0 || !counts.checks.is_empty() {
            self.rest_on_checks(sampled, by_labels);
        }
        self
    }

    /// `by_labels` are the positives that the labels expect among the rows that no check covers.
    fn rest_on_checks(&mut self, sampled: [Sampled; 2], by_labels: [f64; 2]) {
        let [hidden, true_labels] =
            [0, 1].map(|class| sampled[class].found + sampled[class].predicted + by_labels[class]);
        let Sampled { uncovered, frame, predicted, found, .. } = sampled[0];
        let resting = ratio(uncovered, self.weight.unlabeled());
        self.errors = self.errors.times(resting);
        self.shrinkage = self.shrinkage.filter(|_| !sampled[0].is_sampled());
        match self.hidden {
            // Rows that were checked on a hunch are more often positive than their labels say, and the rest then less often.
            Some(before) => {
                let change = by_labels[0] + ratio(uncovered, uncovered + frame) * (found - before);
                self.errors.bound[usize::from(change < 0.0)] += change.abs();
                self.hidden = Some(hidden);
            }
            None if sampled[0].is_sampled() => {
                let guess = uncovered * ratio(predicted, frame);
                (self.hidden, self.errors.bound) = (Some(hidden + guess), [guess, uncovered - guess]);
            }
            None => {}
        }
        self.true_labels = true_labels;
        self.sampled = Some(Box::new(sampled));
    }
}
