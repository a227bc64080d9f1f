//! The records of a model in format 2. The run-time types may change freely, and these may only gain fields with defaults.

use serde::{Deserialize, Serialize};

use super::forest::{BlendRecord, ForestRecord};
use crate::design::weights::EffortLevels;
use crate::error::{Error, Result};
use crate::infer::cell::{Cell, Estimate};
use crate::infer::chances::Shape;
use crate::infer::checks::Sampled;
use crate::infer::exposure::Exposure;
use crate::infer::hierarchy::shrinkage::Shrinkage;
use crate::infer::labels::Errors;
use crate::infer::set::Table;
use crate::infer::status::Status;
use crate::model::Model;
use crate::model::mixture::Mixture;
use crate::model::scorer::{Departure, Scorer};
use crate::options::{Design, Forest, Method, Options, Paper};
use crate::rank::{Edges, Ranker};
use crate::stats::Count;

/// Converts a field between a run-time type and its record.
trait Field<Record> {
    fn to_record(&self) -> Record;
    fn from_record(record: Record) -> Self;
}

macro_rules! saved_as_they_are {
    ($($type:ty),*) => {$(
        impl Field<$type> for $type {
            fn to_record(&self) -> Self { self.clone() }
            fn from_record(record: Self) -> Self { record }
        }
    )*};
}
saved_as_they_are!(bool, u8, u32, u64, usize, f64);

impl<Record, T: Field<Record>> Field<Option<Record>> for Option<T> {
    fn to_record(&self) -> Option<Record> {
        self.as_ref().map(T::to_record)
    }
    fn from_record(record: Option<Record>) -> Self {
        record.map(T::from_record)
    }
}

impl<Record, T: Field<Record>> Field<Vec<Record>> for Vec<T> {
    fn to_record(&self) -> Vec<Record> {
        self.iter().map(T::to_record).collect()
    }
    fn from_record(record: Vec<Record>) -> Self {
        record.into_iter().map(T::from_record).collect()
    }
}

impl<Record, T: Field<Record>, const N: usize> Field<[Record; N]> for [T; N] {
    fn to_record(&self) -> [Record; N] {
        self.each_ref().map(T::to_record)
    }
    fn from_record(record: [Record; N]) -> Self {
        record.map(T::from_record)
    }
}

impl<Record, T: Field<Record>> Field<Box<Record>> for Box<T> {
    fn to_record(&self) -> Box<Record> {
        T::to_record(self).into()
    }
    fn from_record(record: Box<Record>) -> Self {
        T::from_record(*record).into()
    }
}

/// Declares the record of a type that has the same fields today, or the same variants.
macro_rules! record {
    ($(#[$doc:meta])* struct $record:ident of $type:ty { $($field:ident: $kind:ty),* $(,)? }) => {
        $(#[$doc])*
        #[derive(Serialize, Deserialize)]
        pub struct $record { $(pub $field: $kind),* }

        impl Field<$record> for $type {
            fn to_record(&self) -> $record { $record { $($field: self.$field.to_record()),* } }
            fn from_record(record: $record) -> Self { Self { $($field: Field::from_record(record.$field)),* } }
        }
    };
    (enum $record:ident of $type:ty { $($variant:ident $(($name:ident: $kind:ty))?),* $(,)? }) => {
        #[derive(Clone, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        pub enum $record { $($variant $(($kind))?),* }

        impl Field<$record> for $type {
            fn to_record(&self) -> $record { match self { $(Self::$variant $(($name))? => $record::$variant $(($name.to_record()))?),* } }
            fn from_record(record: $record) -> Self {
                match record { $($record::$variant $(($name))? => Self::$variant $((Field::from_record($name)))?),* }
            }
        }
    };
}

record!(struct OptionsRecord of Options {
    method: MethodRecord,
    design: DesignRecord,
    seed: u64,
    confidence: f64,
    max_bias: f64,
    label_frequency: Option<[f64; 2]>,
    random_checks: bool,
    check_accuracy: [f64; 2],
    pool: bool,
});
record!(enum MethodRecord of Method { Forest(forest: ForestOptionsRecord), Paper(paper: PaperRecord) });
record!(enum DesignRecord of Design { Single, CaseControl });
record!(#[derive(Clone)] struct ForestOptionsRecord of Forest { max_rows: usize });
record!(#[derive(Clone)] struct PaperRecord of Paper {
    k: f64,
    delta: Option<f64>,
    iterations: usize,
    max_splits: usize,
    min_rows: usize,
    most_promising: bool,
    folds: Option<usize>,
});
record!(enum StatusRecord of Status {
    NoLabels, AllLabeled, TooFewLabels, NoSignal, PossibleLeak, IncompleteStrata, Borrowed, UpperBound, NoPlateau, Given,
    PartlyVerified, Verified, Ok,
});
record!(struct TotalsRecord of Count<u64> { rows: u64, labeled: u64 });
record!(struct WeightRecord of Count<f64> { rows: f64, labeled: f64 });

record!(struct TableRecord of Table {
    options: OptionsRecord,
    cells: Vec<CellRecord>,
    overlap: f64,
    status: StatusRecord,
    has_strata: bool,
});
record!(struct CellRecord of Cell {
    estimate: EstimateRecord,
    group: u32,
    weight: WeightRecord,
    label_status: StatusRecord,
    hidden: Option<f64>,
    true_labels: f64,
    errors: ErrorsRecord,
    squares: Option<[[f64; 2]; 2]>,
    shrinkage: Option<ShrinkageRecord>,
    sampled: Option<Box<[SampledRecord; 2]>>,
    clusters: Vec<u64>,
    cluster_weights: Vec<[[f64; 2]; 2]>,
});
record!(struct EstimateRecord of Estimate {
    class_prior: Option<f64>,
    lower: Option<f64>,
    upper: Option<f64>,
    label_frequency: Option<f64>,
    unlabeled_prior: Option<f64>,
    hidden_positives: Option<f64>,
    labeled_share: Option<f64>,
    totals: TotalsRecord,
    n_independent: u64,
    n_checked: Option<u64>,
    status: StatusRecord,
});
record!(struct ErrorsRecord of Errors { own: [f64; 2], common: [f64; 2], bound: [f64; 2] });
record!(struct ShrinkageRecord of Shrinkage { means: [f64; 2], covariances: [f64; 3], with_hidden: [f64; 2] });
record!(struct SampledRecord of Sampled {
    n_checked: u64,
    known: f64,
    found: f64,
    frame: f64,
    predicted: f64,
    uncovered: f64,
    expansion: f64,
    residual: f64,
    variance: f64,
    cubes: f64,
    noise: f64,
    picked: f64,
    answered: f64,
});

record!(struct LevelsRecord of EffortLevels { cuts: Vec<f64>, means: Vec<f64> });
record!(struct DepartureRecord of Departure { own: Option<Box<ShapeRecord>>, factors: [f64; 3], frequency: f64 });
record!(struct MixtureRecord of Mixture {
    stretch_of_bin: Vec<u8>,
    shares: Vec<[f64; 2]>,
    fitted: WeightRecord,
    prior: [f64; 3],
    status: StatusRecord,
});

/// Each bin's chance of being positive.
#[derive(Serialize, Deserialize)]
pub struct ShapeRecord {
    pub unlabeled: Vec<f64>,
    pub labeled: Vec<f64>,
    pub new: Vec<f64>,
}

impl Field<ShapeRecord> for Shape {
    fn to_record(&self) -> ShapeRecord {
        let [unlabeled, labeled, new] = self.0.clone();
        ShapeRecord { unlabeled, labeled, new }
    }
    fn from_record(ShapeRecord { unlabeled, labeled, new }: ShapeRecord) -> Self {
        Self([unlabeled, labeled, new])
    }
}

#[derive(Serialize, Deserialize)]
pub struct ModelRecord {
    pub version: String,
    pub table: TableRecord,
    pub scorer: Option<ScorerRecord>,
}

#[derive(Serialize, Deserialize)]
pub struct ScorerRecord {
    pub ranker: RankerRecord,
    pub levels: LevelsRecord,
    pub exposures: Vec<f64>,
    pub typical: Option<ShapeRecord>,
    pub cells: Vec<Option<DepartureRecord>>,
    pub mixture: Option<MixtureRecord>,
}

#[derive(Serialize, Deserialize)]
pub struct RankerRecord {
    pub seed: u64,
    pub is_used: Vec<bool>,
    pub forest: Option<ForestRecord>,
    pub blend: Option<BlendRecord>,
    /// The rank keys between the bins, and the highest score, each bin's median and the lowest score.
    pub cuts: Vec<i64>,
    pub knots: Vec<f64>,
}

impl From<&Ranker> for RankerRecord {
    fn from(ranker: &Ranker) -> Self {
        let Edges { cuts, knots } = ranker.edges.clone();
        let (forest, blend) = (ranker.forest.as_ref().map(Into::into), ranker.blend.as_ref().map(Into::into));
        Self { seed: ranker.seed, is_used: ranker.is_used.clone(), forest, blend, cuts, knots }
    }
}

impl TryFrom<RankerRecord> for Ranker {
    type Error = Error;

    fn try_from(RankerRecord { seed, is_used, forest, blend, cuts, knots }: RankerRecord) -> Result<Self> {
        let (edges, n_used) = (Edges { cuts, knots }, is_used.iter().filter(|&&is_used| is_used).count());
        require(edges.is_valid() && forest.as_ref().is_none_or(|forest| forest.features.len() == n_used))?;
        let (forest, blend) = (forest.map(TryInto::try_into).transpose()?, blend.map(TryInto::try_into).transpose()?);
        Ok(Self { seed, is_used, forest, blend, edges })
    }
}

impl From<&Model> for ModelRecord {
    fn from(Model { table, scorer, version }: &Model) -> Self {
        let scorer = scorer.as_ref().map(|scorer| ScorerRecord {
            ranker: scorer.ranker.as_ref().into(),
            levels: scorer.levels.to_record(),
            exposures: scorer.exposure.0.clone(),
            typical: scorer.typical.to_record(),
            cells: scorer.cells.to_record(),
            mixture: scorer.mixture.to_record(),
        });
        Self { version: version.clone(), table: table.to_record(), scorer }
    }
}

impl TryFrom<ModelRecord> for Model {
    type Error = Error;

    fn try_from(ModelRecord { version, table, scorer }: ModelRecord) -> Result<Self> {
        let table = Table::from_record(table);
        // Any sum of counts must fit Polars' integers.
        let n_rows = table.cells.iter().try_fold(0, |sum: i64, Cell { estimate, sampled, .. }| {
            let checked = sampled
                .iter()
                .flat_map(|classes| classes.iter().map(|class| class.n_checked))
                .chain(estimate.n_checked);
            let most = checked.chain([estimate.totals.rows, estimate.n_independent]).max()?;
            sum.checked_add_unsigned(most).filter(|_| estimate.totals.labeled <= estimate.totals.rows)
        });
        require(
            n_rows.is_some()
                && table
                    .options
                    .check(&[crate::table::role::Role::Verified][..usize::from(table.options.is_forest())])
                    .is_ok(),
        )?;
        let scorer = scorer.map(|record| {
            let scorer = Scorer {
                ranker: Ranker::try_from(record.ranker)?.into(),
                levels: Field::from_record(record.levels),
                exposure: Exposure(record.exposures),
                typical: Field::from_record(record.typical),
                cells: Field::from_record(record.cells),
                mixture: Field::from_record(record.mixture),
            };
            let n_bins = scorer.ranker.edges.n_bins();
            let mut shapes =
                scorer.cells.iter().flatten().filter_map(|cell| cell.own.as_deref()).chain(&scorer.typical);
            require(
                scorer.cells.len() == table.cells.len()
                    && shapes.all(|shape| shape.0.iter().all(|by_bin| by_bin.len() == n_bins)),
            )?;
            require(scorer.mixture.as_ref().is_none_or(|Mixture { stretch_of_bin, shares, .. }| {
                stretch_of_bin.len() == n_bins && stretch_of_bin.iter().all(|&at| usize::from(at) < shares.len())
            }))?;
            Ok(scorer)
        });
        Ok(Self { scorer: scorer.transpose()?, table, version })
    }
}

fn require(holds: bool) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::DamagedModel) }
}
