//! Stage 3, what the counts along a ranking say about the label frequency c, and how far to trust it.

pub mod blocks;
mod curve;
mod effort;
mod frequency;
pub mod histogram;
mod leak;
mod likelihood;
mod prior;
mod profile;
mod shape;

use serde::{Deserialize, Serialize};

pub use frequency::FrequencyPosterior;
pub use profile::Profile;

use crate::design::Observations;
use crate::error::Result;
use crate::options::Design;
use crate::rank::Ranking;
use crate::report::Status;
use crate::stats::{Count, Totals};
use crate::table::Group;
use curve::Curve;
use histogram::Histogram;

/// All that a report needs of a group. Its size doesn't grow with the rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    pub histogram: Histogram,
    pub totals: Totals,
    /// `totals` less the rows that repeat others.
    pub independent: Totals,
    pub finding: Finding,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Finding {
    /// The counts leave nothing to rank.
    Unranked,
    NoSignal,
    Leak,
    Ceiling(Ceiling),
}

/// The level that the label rate starts from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ceiling {
    pub posterior: FrequencyPosterior,
    pub has_plateau: bool,
}

impl Ceiling {
    /// The estimate of the label frequency.
    pub fn c(&self) -> f64 {
        self.posterior.quantile(0.5)
    }
}

impl Evidence {
    pub fn new(group: &Group, observations: &Observations, ranking: Option<&Ranking>, design: Design) -> Result<Self> {
        let totals = group.totals.unwrap_or(observations.total.into());
        let independent = totals.scaled(observations.independent, observations.total);
        let Some(ranking) = ranking else {
            let histogram = Histogram::unranked(group, observations)?;
            return Ok(Self { histogram, totals, independent, finding: Finding::Unranked });
        };
        let mut histogram = Histogram::new(group, observations, ranking, &ranking.edges)?;
        effort::calibrate(&mut histogram, group, observations, ranking, design)?;
        let curve = curve_of(&histogram, ranking.sample.count().into(), design);
        let finding = match Finding::new(&curve, observations.is_coarse()) {
            Finding::Ceiling(_) if leak::is_leaking(group, observations, ranking, &curve, design) => Finding::Leak,
            finding => finding,
        };
        Ok(Self { histogram, totals, independent, finding })
    }

    /// From bins that rest on `independent` observations. Only columns can show a leak, so this finds none.
    ///
    /// `is_coarse` says that few rows differ at all.
    pub fn from_histogram(histogram: Histogram, independent: Totals, is_coarse: bool, design: Design) -> Self {
        let totals = histogram.total().count.rounded();
        let finding = match Status::from_counts(totals) {
            Some(_) => Finding::Unranked,
            None => Finding::new(&curve_of(&histogram, independent.into(), design), is_coarse),
        };
        Self { histogram, totals, independent, finding }
    }

    pub fn ceiling(&self) -> Option<&Ceiling> {
        if let Finding::Ceiling(ceiling) = &self.finding { Some(ceiling) } else { None }
    }
}

impl Finding {
    fn new(curve: &Curve, is_coarse: bool) -> Self {
        if !shape::has_signal(curve) {
            return Self::NoSignal;
        }
        let posterior = FrequencyPosterior::new(curve);
        Self::Ceiling(Ceiling { has_plateau: shape::levels_off(curve, &posterior, is_coarse), posterior })
    }
}

/// Whether `Evidence::from_histogram` would find a ceiling, which is far quicker to tell than to fit.
pub fn has_signal(histogram: &Histogram, independent: Totals, design: Design) -> bool {
    shape::has_signal(&curve_of(histogram, independent.into(), design))
}

fn curve_of(histogram: &Histogram, observed: Count<f64>, design: Design) -> Curve {
    let profile = Profile::new(histogram, design);
    Curve::new(&profile.trials, observed.over(profile.total.count))
}
