//! The saved forest and blend. `reference.rs` says how they score a row.
//!
//! Trees split on encoded features, whose values are codes from 0 to 127. They are numbered in this order: the linear
//! score, a target encoding for each feature that has `levels`, one for each cross, and then each feature's own codes.

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::rank::Blend;
use crate::rank::forest::binning::Binning;
use crate::rank::forest::boosting::Booster;
use crate::rank::forest::coding::Coding;
use crate::rank::forest::crossing::Cross;
use crate::rank::forest::knots::Knots;
use crate::rank::forest::learner::Learner;
use crate::rank::forest::matrix::{LANES, TOP_CODE};
use crate::rank::forest::projection::Projection;
use crate::rank::forest::target_encoding::TargetEncoding;
use crate::rank::forest::tree::{MAX_DEPTH, Node, TOP_VOTE, Tree};
use crate::rank::forest::votes::Stacking;
use crate::rank::forest::{Forest, n_levels};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ForestRecord {
    pub features: Vec<FeatureRecord>,
    pub crosses: Vec<CrossRecord>,
    /// One over the variance of each encoded feature. Only the importances use them.
    pub precisions: Vec<f32>,
    /// Learner `2 r + k` was grown on the rows whose folds have `k` as bit `r`.
    pub learners: Vec<LearnerRecord>,
    pub tree_weight: f64,
    pub linear_weight: f64,
    pub linear_mean: f64,
    #[serde(default)]
    pub booster: Option<BoosterRecord>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FeatureRecord {
    Number(BinsRecord),
    Flag,
    Text {
        /// The keys of the levels that have an indicator each.
        indicators: Vec<u64>,
        /// The keys of the target-encoded levels, which are numbered from 1. Any other level is 0.
        levels: Vec<u64>,
        /// For the number that the text spells.
        bins: Option<BinsRecord>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BinsRecord {
    pub edges: Vec<f64>,
    pub missing_code: u8,
    pub has_missing_indicator: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CrossRecord {
    pub features: [u32; 2],
    /// How many levels or bins of each feature are told apart.
    pub sizes: [u8; 2],
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LearnerRecord {
    /// For each target encoding, the code of each level.
    pub target_codes: Vec<Vec<u8>>,
    pub linear: Option<LinearRecord>,
    pub tree: TreeRecord,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LinearRecord {
    /// One for each encoded feature.
    pub weights: Vec<i16>,
    pub mean: i32,
    pub scale: f32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BoosterRecord {
    pub target_codes: Vec<Vec<u8>>,
    /// Splits have votes too, from which the contributions come.
    pub trees: Vec<TreeRecord>,
    pub calibration: KnotsRecord,
}

/// One entry in each list for each node. The root is the first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TreeRecord {
    /// The right child follows the left one.
    pub left_children: Vec<u16>,
    pub encoded_features: Vec<u32>,
    /// A row goes right if its code is above this. A leaf has 127.
    pub thresholds: Vec<u8>,
    pub votes: Vec<u32>,
    /// Only the importances use them.
    pub gains: Vec<f32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BlendRecord {
    pub forest: KnotsRecord,
    pub given: KnotsRecord,
    /// What the knots' values were multiplied by. Only the contributions use them.
    #[serde(default)]
    pub weights: [f64; 2],
}

/// A piecewise linear function of a score's rank key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KnotsRecord {
    pub keys: Vec<i64>,
    pub values: Vec<f64>,
}

fn require(holds: bool) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::DamagedModel) }
}

fn padded<T: Clone + Default>(mut values: Vec<T>) -> Vec<T> {
    values.resize(values.len().next_multiple_of(LANES), T::default());
    values
}

impl From<&Forest> for ForestRecord {
    fn from(forest: &Forest) -> Self {
        let n_encoded = forest.sources().count();
        let cross = |&Cross { features, sizes }| CrossRecord { features, sizes };
        Self {
            features: forest.codings.iter().map(FeatureRecord::from).collect(),
            crosses: forest.crosses.iter().map(cross).collect(),
            precisions: forest.precisions[..n_encoded].to_vec(),
            learners: forest.learners.iter().map(|learner| LearnerRecord::new(learner, n_encoded)).collect(),
            tree_weight: forest.stacking.per_tree_vote,
            linear_weight: forest.stacking.per_linear_vote,
            linear_mean: forest.stacking.linear_mean,
            booster: forest.booster.as_ref().map(BoosterRecord::new),
        }
    }
}

/// Refuses any record that could make scoring panic, loop or overflow.
impl TryFrom<ForestRecord> for Forest {
    type Error = Error;

    fn try_from(record: ForestRecord) -> Result<Self> {
        let codings = record.features.into_iter().map(Coding::try_from).collect::<Result<Vec<_>>>()?;
        let cross = |CrossRecord { features, sizes }| {
            let has_levels = |coding: &Coding| coding.n_levels().or(coding.n_bins()).is_some();
            require(features.iter().all(|&feature| codings.get(feature as usize).is_some_and(has_levels)))?;
            require(!sizes.contains(&0)).map(|()| Cross { features, sizes })
        };
        let crosses = record.crosses.into_iter().map(cross).collect::<Result<Vec<_>>>()?;
        let (n_encoded, n_levels) = (record.precisions.len(), n_levels(&codings, &crosses));
        let learner = |learner: LearnerRecord| learner.check(n_encoded, &n_levels);
        let learners = record.learners.into_iter().map(learner).collect::<Result<Vec<_>>>()?;
        let (rounds, odd) = learners.as_chunks();
        require(odd.is_empty() && rounds.len() <= u32::BITS as usize)?;
        require(rounds.iter().all(|[first, second]| first.projection.is_some() == second.projection.is_some()))?;
        let weights @ [per_tree_vote, per_linear_vote, linear_mean] =
            [record.tree_weight, record.linear_weight, record.linear_mean];
        require(weights.iter().all(|weight| weight.abs() <= u32::MAX.into()))?;
        let stacking = Stacking { per_tree_vote, per_linear_vote, linear_mean };
        let booster = record.booster.map(|booster| booster.check(n_encoded, &n_levels)).transpose()?;
        let precisions = padded(record.precisions);
        let forest = Self { codings, crosses, precisions, learners, stacking, booster, walks: Default::default() };
        require(!forest.codings.is_empty() && forest.sources().count() == n_encoded).map(|()| forest)
    }
}

impl From<&Coding> for FeatureRecord {
    fn from(coding: &Coding) -> Self {
        let bins = |binning: &Binning| BinsRecord {
            edges: binning.edges.clone(),
            missing_code: binning.middle,
            has_missing_indicator: binning.has_missing,
        };
        match coding {
            Coding::Number(binning) => Self::Number(bins(binning)),
            Coding::Flag => Self::Flag,
            Coding::Text { common, index, spelled } => {
                Self::Text { indicators: common.clone(), levels: index.keys.clone(), bins: spelled.as_ref().map(bins) }
            }
        }
    }
}

impl TryFrom<FeatureRecord> for Coding {
    type Error = Error;

    fn try_from(record: FeatureRecord) -> Result<Self> {
        let binning = |BinsRecord { edges, missing_code, has_missing_indicator }| {
            require(edges.len() <= TOP_CODE.into() && missing_code <= TOP_CODE)?;
            Ok(Binning { edges, middle: missing_code, has_missing: has_missing_indicator })
        };
        Ok(match record {
            FeatureRecord::Number(bins) => Self::Number(binning(bins)?),
            FeatureRecord::Flag => Self::Flag,
            FeatureRecord::Text { indicators, levels, bins } => {
                Self::Text { common: indicators, index: levels.into(), spelled: bins.map(binning).transpose()? }
            }
        })
    }
}

impl LearnerRecord {
    fn new(learner: &Learner, n_encoded: usize) -> Self {
        let linear = |&Projection { ref weights, mean, scale }| LinearRecord {
            weights: weights[..n_encoded].to_vec(),
            mean,
            scale,
        };
        Self {
            target_codes: learner.rates.iter().map(|rates| rates.codes.clone()).collect(),
            linear: learner.projection.as_ref().map(linear),
            tree: TreeRecord::new(&learner.tree),
        }
    }

    fn check(self, n_encoded: usize, n_levels: &[usize]) -> Result<Learner> {
        let projection = |LinearRecord { weights, mean, scale }| {
            let largest: i64 = weights.iter().map(|&weight| i64::from(weight).abs() * i64::from(TOP_CODE)).sum();
            require(weights.len() == n_encoded && weights.first() == Some(&0))?;
            require(largest <= i32::MAX.into() && scale.is_finite())?;
            Ok(Projection { weights: padded(weights), mean, scale })
        };
        Ok(Learner {
            rates: target_encodings(self.target_codes, n_levels)?,
            projection: self.linear.map(projection).transpose()?,
            tree: self.tree.check(n_encoded)?,
        })
    }
}

fn target_encodings(codes: Vec<Vec<u8>>, n_levels: &[usize]) -> Result<Vec<TargetEncoding>> {
    require(codes.iter().map(Vec::len).eq(n_levels.iter().copied()))?;
    require(codes.iter().flatten().all(|&code| code <= TOP_CODE))?;
    Ok(codes.into_iter().map(|codes| TargetEncoding { codes }).collect())
}

impl BoosterRecord {
    fn new(booster: &Booster) -> Self {
        Self {
            target_codes: booster.rates.iter().map(|rates| rates.codes.clone()).collect(),
            trees: booster.trees.iter().map(TreeRecord::new).collect(),
            calibration: KnotsRecord::new(&booster.calibration),
        }
    }

    fn check(self, n_encoded: usize, n_levels: &[usize]) -> Result<Booster> {
        // Contributions add up twice the votes' changes on every path, in 32 bits.
        let top_votes = self.trees.iter().map(|tree| u64::from(tree.votes.iter().copied().max().unwrap_or(0)));
        require(top_votes.sum::<u64>() * 2 * u64::from(MAX_DEPTH) <= i32::MAX as u64)?;
        Ok(Booster {
            rates: target_encodings(self.target_codes, n_levels)?,
            trees: self.trees.into_iter().map(|tree| tree.check(n_encoded)).collect::<Result<_>>()?,
            calibration: self.calibration.check()?,
            walk: Default::default(),
            paths: Default::default(),
        })
    }
}

impl KnotsRecord {
    fn new(knots: &Knots) -> Self {
        let (keys, values) = knots.0.iter().copied().unzip();
        Self { keys, values }
    }

    fn check(self) -> Result<Knots> {
        require(!self.keys.is_empty() && self.keys.len() == self.values.len())?;
        require(self.values.iter().all(|value| value.abs() < f64::MAX / 8.0))?;
        Ok(Knots(self.keys.into_iter().zip(self.values).collect()))
    }
}

impl TreeRecord {
    fn new(Tree { nodes }: &Tree) -> Self {
        Self {
            left_children: nodes.iter().map(|node| node.left).collect(),
            encoded_features: nodes.iter().map(|node| node.feature).collect(),
            thresholds: nodes.iter().map(|node| node.threshold).collect(),
            votes: nodes.iter().map(|node| node.vote).collect(),
            gains: nodes.iter().map(|node| node.gain).collect(),
        }
    }

    fn check(self, n_encoded: usize) -> Result<Tree> {
        let Self { left_children, encoded_features, thresholds, votes, gains } = self;
        let n_nodes = left_children.len();
        require(n_nodes > 0 && [encoded_features.len(), thresholds.len(), votes.len(), gains.len()] == [n_nodes; 4])?;
        let mut depths = vec![0; n_nodes];
        let node = |at: usize| {
            let (left, feature, threshold) = (left_children[at], encoded_features[at], thresholds[at]);
            if threshold < TOP_CODE {
                // Each child comes after its one parent.
                let (children, depth) = (usize::from(left)..usize::from(left) + 2, depths[at] + 1);
                require(children.start > at && depths.get(children.clone()) == Some(&[0, 0]) && depth <= MAX_DEPTH)?;
                depths[children].fill(depth);
            }
            require(
                (feature as usize) < n_encoded && votes[at] <= TOP_VOTE as u32 && (0.0..=f32::MAX).contains(&gains[at]),
            )?;
            Ok(Node { left, feature, threshold, vote: votes[at], gain: gains[at] })
        };
        Ok(Tree { nodes: (0..n_nodes).map(node).collect::<Result<_>>()? })
    }
}

impl From<&Blend> for BlendRecord {
    fn from(blend: &Blend) -> Self {
        let [forest, given] = blend.terms.each_ref().map(KnotsRecord::new);
        Self { forest, given, weights: blend.weights }
    }
}

impl TryFrom<BlendRecord> for Blend {
    type Error = Error;

    fn try_from(record: BlendRecord) -> Result<Self> {
        Ok(Self { terms: [record.forest.check()?, record.given.check()?], weights: record.weights })
    }
}
