//! Format 1, which wrote these fields by position with postcard. It is frozen, and converted when it is loaded.

use serde::Deserialize;

use super::Notes;
use super::forest_v1::{BlendV1, ForestV1};
use super::model::*;
use crate::stats::normal;

#[derive(Deserialize)]
pub struct ModelV1 {
    options: Options,
    cells: Vec<Cell>,
    overlap: f64,
    status: Status,
    rows: Option<(Ranker, Scorer)>,
}

#[derive(Deserialize)]
struct Options {
    method: Method,
    is_case_control: bool,
    seed: u64,
    z: f64,
    max_bias: f64,
}

#[derive(Deserialize)]
enum Method {
    Forest(usize),
    Paper(f64, Option<f64>, usize, usize, usize, bool, Option<usize>),
}

/// The place of a status in the list in `converted`.
#[derive(Clone, Copy, Deserialize)]
struct Status(u32);

#[derive(Deserialize)]
struct Cell {
    /// The prior, its limits, the label frequency, the unlabelled prior and the hidden positives.
    values: [Option<f64>; 6],
    /// The rows, the labelled ones and the independent ones.
    counts: [u64; 3],
    status: Status,
    /// Of the rows and of the labelled ones.
    weight: [f64; 2],
    /// The own, the common and the bounded half-widths of the prior.
    errors: [[f64; 2]; 3],
}

#[derive(Deserialize)]
struct Ranker {
    seed: u64,
    is_used: Vec<bool>,
    forest: Option<ForestV1>,
    blend: Option<BlendV1>,
    cuts: Vec<i64>,
    knots: Vec<f64>,
}

type Shape = [Vec<f64>; 3];
type Departure = (Option<Shape>, [f64; 3]);

#[derive(Deserialize)]
struct Scorer {
    typical: Option<Shape>,
    cells: Vec<Option<Departure>>,
    mixture: Option<Mixture>,
}

#[derive(Deserialize)]
struct Mixture {
    stretch_of_bin: Vec<u8>,
    shares: Vec<[f64; 2]>,
    fitted: [f64; 2],
    prior: [f64; 3],
    status: Status,
}

impl Status {
    fn converted(self) -> StatusRecord {
        use StatusRecord::*;
        let all = [
            NoLabels,
            AllLabeled,
            TooFewLabels,
            NoSignal,
            PossibleLeak,
            IncompleteStrata,
            Borrowed,
            UpperBound,
            NoPlateau,
            Verified,
        ];
        all.into_iter().nth(self.0 as usize).unwrap_or(Ok)
    }
}

impl Cell {
    /// Sums of cells counted all labels as true, and each cell's errors hold its sampling error.
    fn converted(self, number: u32, is_case_control: bool, has_checks: bool) -> CellRecord {
        let Self { values, counts: [rows, labeled, n_independent], status, weight: [weight, labels], errors } = self;
        let [class_prior, lower, upper, label_frequency, unlabeled_prior, hidden_positives] = values;
        let (size, counted) = if is_case_control { (weight - labels, 0.0) } else { (weight, labels) };
        let [own, common, bound] = errors.map(|sides| sides.map(|side| side * size));
        CellRecord {
            estimate: EstimateRecord {
                class_prior,
                lower,
                upper,
                label_frequency,
                unlabeled_prior,
                hidden_positives,
                labeled_share: (weight > 0.0).then(|| labels / weight),
                totals: TotalsRecord { rows, labeled },
                n_independent,
                n_checked: (!has_checks).then_some(0),
                status: status.converted(),
            },
            group: number,
            weight: WeightRecord { rows: weight, labeled: labels },
            label_status: status.converted(),
            hidden: class_prior.map(|prior| prior * size - counted),
            true_labels: labels,
            errors: ErrorsRecord { own, common, bound },
            squares: None,
            shrinkage: None,
            sampled: None,
            clusters: Vec::new(),
            cluster_weights: Vec::new(),
        }
    }
}

impl ModelV1 {
    pub fn converted(self, notes: &Notes) -> ModelRecord {
        let Options { method, is_case_control, seed, z, max_bias } = self.options;
        let options = OptionsRecord {
            method: match method {
                Method::Forest(max_rows) => MethodRecord::Forest(ForestOptionsRecord { max_rows }),
                Method::Paper(k, delta, iterations, max_splits, min_rows, most_promising, folds) => {
                    MethodRecord::Paper(PaperRecord {
                        k,
                        delta,
                        iterations,
                        max_splits,
                        min_rows,
                        most_promising,
                        folds,
                    })
                }
            },
            design: if is_case_control { DesignRecord::CaseControl } else { DesignRecord::Single },
            seed,
            // It held z, and levels are given to fewer digits than that rounds them by.
            confidence: (((1.0 - 2.0 * normal::tail(z)) * 1e14).round() / 1e14).clamp(1e-14, 1.0 - 1e-16),
            max_bias,
            label_frequency: None,
            random_checks: false,
            check_accuracy: [1.0; 2],
            pool: true,
        };
        let has_checks = notes.columns.contains("\"verified:");
        let cells = self
            .cells
            .into_iter()
            .zip(0..)
            .map(|(cell, number)| cell.converted(number, is_case_control, has_checks))
            .collect();
        // The keys are a parquet file, which spells out the names of its columns.
        let has_strata = notes.keys.windows(7).any(|name| name == b"strata:");
        let table = TableRecord { options, cells, overlap: self.overlap, status: self.status.converted(), has_strata };

        let shape = |[unlabeled, labeled, new]: Shape| ShapeRecord { unlabeled, labeled, new };
        let departure =
            |(own, factors): Departure| DepartureRecord { own: own.map(shape).map(Box::new), factors, frequency: 0.0 };
        let scorer = self.rows.map(
            |(Ranker { seed, is_used, forest, blend, cuts, knots }, Scorer { typical, cells, mixture })| ScorerRecord {
                ranker: RankerRecord {
                    seed,
                    is_used,
                    forest: forest.map(Into::into),
                    blend: blend.map(Into::into),
                    cuts,
                    knots,
                },
                levels: LevelsRecord { cuts: Vec::new(), means: Vec::new() },
                exposures: Vec::new(),
                typical: typical.map(shape),
                cells: cells.into_iter().map(|cell| cell.map(departure)).collect(),
                mixture: mixture.map(|Mixture { stretch_of_bin, shares, fitted: [rows, labeled], prior, status }| {
                    MixtureRecord {
                        stretch_of_bin,
                        shares,
                        fitted: WeightRecord { rows, labeled },
                        prior,
                        status: status.converted(),
                    }
                }),
            },
        );
        ModelRecord { version: "0.2.0".to_owned(), table, scorer }
    }
}
