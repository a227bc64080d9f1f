//! Stage 3, what the counts along a ranking say about the label frequency c, and how far to trust it.

pub mod histogram;
mod leak;
mod likelihood;
mod posterior;
mod prior;
mod shape;

pub use posterior::FrequencyPosterior;

use crate::options::Design;
use crate::rank::calibration::Calibration;
use crate::rank::curve::Curve;
use crate::rank::{Ranking, Scored};
use crate::sample::{Observations, Sampling};
use crate::stats::{Count, Totals};

/// All that a report needs of a group. Its size doesn't grow with the rows.
pub struct Evidence {
    pub totals: Totals,
    /// `totals` less the rows that repeat others.
    pub independent: Totals,
    pub finding: Finding,
}

pub enum Finding {
    /// The counts leave nothing to rank.
    Unranked,
    NoSignal,
    Leak,
    Ceiling(Box<Ceiling>),
}

/// The level that the label rate starts from.
pub struct Ceiling {
    pub posterior: FrequencyPosterior,
    pub has_plateau: bool,
    /// How many copies a hidden positive has for each copy of a labelled row, if rows are copied unevenly.
    pub copies_of_hidden: Option<f64>,
}

impl Evidence {
    /// `totals` are the group's true counts, of which `observations` may be a sample.
    pub fn new(totals: Totals, observations: &Observations, ranking: Option<&Ranking>, design: Design) -> Self {
        let independent = totals.scaled(observations.independent, observations.total);
        let find = |ranking| Finding::new(observations, ranking, independent, design);
        Self { totals, independent, finding: ranking.map_or(Finding::Unranked, find) }
    }
}

impl Finding {
    fn new(observations: &Observations, ranking: &Ranking, independent: Totals, design: Design) -> Self {
        let curve = Curve::new(&ranking.sample.scores, &ranking.sample.labeled);
        if !shape::has_signal(&curve) {
            return Self::NoSignal;
        }
        let sampling = Sampling::new(curve.count, independent);
        let posterior = FrequencyPosterior::new(&curve, sampling, independent.rate());
        if leak::is_leaking(&curve, sampling, &posterior, ranking.given_away(), design) {
            return Self::Leak;
        }
        let c = posterior.quantile(0.5);
        Self::Ceiling(Box::new(Ceiling {
            posterior,
            has_plateau: shape::levels_off(&curve, sampling, c, observations.is_coarse()),
            copies_of_hidden: copies_of_hidden(observations, &ranking.sample, sampling.to_sample(c)),
        }))
    }
}

fn copies_of_hidden(observations: &Observations, sample: &Scored, c: f64) -> Option<f64> {
    if !observations.are_uneven_copies() {
        return None;
    }
    let count: Count = sample.labeled.iter().copied().collect();
    let share = f64::from(count.labeled) * ((1.0 - c) / c).max(1e-9) / f64::from(count.unlabeled().max(1));
    let mut chances = sample.scores.clone();
    Calibration::new(sample).to_chances(&mut chances, sample, share);
    let unlabeled = sample.observations.iter().zip(chances).filter(|(observation, _)| !observation.labeled);
    let (rows, units) = unlabeled.fold((0.0, 0.0), |(rows, units), (observation, chance)| {
        (rows + chance * observations.rows(observation).len() as f64, units + chance)
    });
    (units > 0.0)
        .then(|| rows / units * f64::from(observations.independent.labeled) / f64::from(observations.total.labeled))
}
