//! Options as the Python layer sends them. Their defaults and range checks live there, once.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Options {
    pub method: Method,
    pub design: Design,
    pub seed: u64,
    /// The interval's half-width in standard errors of a normal distribution.
    pub z: f64,
    /// How many times less likely to be labelled a positive may be than the likeliest ones.
    pub max_bias: f64,
}

impl Options {
    /// The chance that the truth lies beyond one limit of the interval.
    pub fn tail(&self) -> f64 {
        crate::stats::normal::tail(self.z)
    }

    pub fn max_rows(&self) -> usize {
        match &self.method {
            Method::Forest(forest) => forest.max_rows,
            Method::Paper(_) => usize::MAX,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    Forest(ForestOptions),
    Paper(PaperOptions),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Design {
    Single,
    CaseControl,
}

impl Design {
    /// The part of some rows that the prior describes.
    pub fn described(self, sums: crate::stats::Count<f64>) -> f64 {
        if self == Self::Single { sums.rows } else { sums.unlabeled() }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ForestOptions {
    /// The most rows of one group that the trees and the fit use.
    pub max_rows: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PaperOptions {
    pub k: f64,
    pub delta: Option<f64>,
    pub iterations: usize,
    pub max_splits: usize,
    pub min_rows: usize,
    pub most_promising: bool,
    /// `None` when a column holds each row's fold.
    pub folds: Option<usize>,
}
