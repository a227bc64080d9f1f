//! The forest and the blend of format 1. Postcard writes fields by position, so no type or order here may change.

use serde::Deserialize;

use super::forest::{
    BinsRecord, BlendRecord, CrossRecord, FeatureRecord, ForestRecord, KnotsRecord, LearnerRecord, LinearRecord,
    TreeRecord,
};

#[derive(Deserialize)]
pub struct ForestV1 {
    codings: Vec<Coding>,
    /// The two features, and their sizes.
    crosses: Vec<([u32; 2], [u8; 2])>,
    /// Padded with zeros, as a projection's weights are.
    precisions: Vec<f32>,
    rounds: Vec<[Learner; 2]>,
    stacking: [f64; 3],
    _unused: u64,
}

#[derive(Deserialize)]
enum Coding {
    Number(Binning),
    Flag,
    Text { common: Vec<u64>, index: Vec<u64>, spelled: Option<Binning> },
}

#[derive(Deserialize)]
struct Binning {
    edges: Vec<f64>,
    middle: u8,
    has_missing: bool,
}

#[derive(Deserialize)]
struct Learner {
    rates: Vec<Vec<u8>>,
    /// The weights, mean and scale.
    projection: Option<(Vec<i16>, i32, f32)>,
    /// Each node's left child, encoded feature, threshold, vote and gain.
    nodes: Vec<(u16, u32, u8, u32, f32)>,
    _depth: u32,
}

/// The forest's knots, and the given score's.
#[derive(Deserialize)]
pub struct BlendV1([Vec<(i64, f64)>; 2]);

impl From<ForestV1> for ForestRecord {
    fn from(ForestV1 { codings, crosses, mut precisions, rounds, stacking, .. }: ForestV1) -> Self {
        let n_encoded = 1 + crosses.len() + codings.iter().map(Coding::n_encoded).sum::<usize>();
        precisions.truncate(n_encoded);
        let [tree_weight, linear_weight, linear_mean] = stacking;
        Self {
            features: codings.into_iter().map(Coding::record).collect(),
            crosses: crosses.into_iter().map(|(features, sizes)| CrossRecord { features, sizes }).collect(),
            precisions,
            learners: rounds.into_iter().flatten().map(|learner| learner.record(n_encoded)).collect(),
            tree_weight,
            linear_weight,
            linear_mean,
            booster: None,
        }
    }
}

impl Coding {
    fn n_encoded(&self) -> usize {
        let of_bins = |binning: &Binning| 1 + usize::from(binning.has_missing);
        match self {
            Self::Number(binning) => of_bins(binning),
            Self::Flag => 1,
            Self::Text { common, index, spelled } => {
                common.len() + usize::from(!index.is_empty()) + spelled.as_ref().map_or(0, of_bins)
            }
        }
    }

    fn record(self) -> FeatureRecord {
        let bins = |Binning { edges, middle, has_missing }| BinsRecord {
            edges,
            missing_code: middle,
            has_missing_indicator: has_missing,
        };
        match self {
            Self::Number(binning) => FeatureRecord::Number(bins(binning)),
            Self::Flag => FeatureRecord::Flag,
            Self::Text { common, index, spelled } => {
                FeatureRecord::Text { indicators: common, levels: index, bins: spelled.map(bins) }
            }
        }
    }
}

impl Learner {
    fn record(self, n_encoded: usize) -> LearnerRecord {
        let (left_children, encoded_features, thresholds, votes, gains) = self.nodes.into_iter().collect();
        let linear = self.projection.map(|(mut weights, mean, scale)| {
            weights.truncate(n_encoded);
            LinearRecord { weights, mean, scale }
        });
        let tree = TreeRecord { left_children, encoded_features, thresholds, votes, gains };
        LearnerRecord { target_codes: self.rates, linear, tree }
    }
}

impl From<BlendV1> for BlendRecord {
    fn from(BlendV1(ranks): BlendV1) -> Self {
        let [forest, given] = ranks.map(|knots| {
            let (keys, values) = knots.into_iter().unzip();
            KnotsRecord { keys, values }
        });
        Self { forest, given, weights: [0.0; 2] }
    }
}
