//! What a reviewer asks: what if labelling isn't random, and what drives it?

use super::{estimate, examine_with_checks};
use crate::design::Observations;
use crate::error::Result;
use crate::options::Options;
use crate::rank::Ranking;
use crate::report::{Estimate, Status};
use crate::table::Group;

const BIASES: [f64; 6] = [1.0, 1.5, 2.0, 3.0, 5.0, 10.0];
const MOST_FEATURES: usize = 10;

pub struct Importance {
    pub feature: String,
    /// The feature's share of the splits' gain.
    pub share: f64,
    pub class_prior_without: Option<f64>,
}

/// The estimate at each of several values of `max_bias`, from one fit.
pub fn sensitivity(group: &Group, options: &Options) -> Result<Vec<(f64, Estimate)>> {
    let (_, evidence, checks) = examine_with_checks(group, &Observations::new(group, options.seed)?, options)?;
    let at = |max_bias| (max_bias, checks.estimate(&evidence, &Options { max_bias, ..options.clone() }));
    Ok(BIASES.map(at).to_vec())
}

/// The features that the ranking leans on most, each with the estimate of a new fit without it.
pub fn importance(group: &Group, options: &Options) -> Result<Vec<Importance>> {
    let observations = Observations::new(group, options.seed)?;
    if Status::from_counts(observations.total.into()).is_some() {
        return Ok(Vec::new());
    }
    let leading = Ranking::new(group, &observations, options.max_rows(), options.seed)?.leading_features(MOST_FEATURES);
    let without = |(feature, share): (usize, f64)| {
        let mut rest = group.clone();
        let feature = rest.features.remove(feature).name().to_owned();
        Ok(Importance { feature, share, class_prior_without: estimate(&rest, options)?.class_prior })
    };
    leading.into_iter().map(without).collect()
}
