//! One cell's result, with its doubt split by how it adds up.

use serde::{Deserialize, Serialize};

use crate::design::Observations;
use crate::error::Result;
use crate::estimate::{estimate, examine};
use crate::evidence::histogram::{Bin, Histogram};
use crate::evidence::{Evidence, Finding};
use crate::options::{Method, Options};
use crate::report::{Estimate, Status};
use crate::stats::Count;
use crate::stats::ranks::auc_z;
use crate::table::Group;

/// Fits to the same features err alike, so at least this part of a fit's reach is shared with other cells.
pub const LEAST_SHARED: f64 = 0.5;
/// However much is shared, a cell's own rows are still a sample.
const MOST_SHARED: f64 = 0.9;

/// How far an interval reaches down and up from the prior.
pub type Reach = [f64; 2];

/// The reach is `hypot(own, shared) + bound`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Doubt {
    /// Chance that is independent from cell to cell.
    pub own: Reach,
    /// Chance that moves all cells the same way, such as the doubt about the shared c.
    pub shared: Reach,
    /// What no number of rows removes: uneven labelling upward, and overlap downward.
    pub bound: Reach,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cell {
    pub estimate: Estimate,
    /// The survey weights of its rows and labels.
    pub mass: Count<f64>,
    pub doubt: Doubt,
}

/// A cell judged by its own rows.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Alone {
    pub estimate: Estimate,
    pub mass: Count<f64>,
    /// The reach that is a matter of chance.
    pub chance: Reach,
    /// How well the ranking parts labelled rows from the rest, in standard errors.
    pub signal: f64,
}

impl Alone {
    /// `report` gives the estimate under any options.
    pub fn new(histogram: &Histogram, options: &Options, report: impl Fn(&Options) -> Estimate) -> Self {
        let estimate = report(options);
        let is_bounded = options.max_bias > 1.0 && estimate.class_prior.is_some();
        let if_random = if is_bounded { report(&Options { max_bias: 1.0, ..options.clone() }) } else { estimate };
        let [down, up] = reach(&if_random);
        let counts = histogram.bins.iter().map(|bin| bin.count);
        Self {
            estimate,
            mass: histogram.bins.iter().map(|bin| bin.mass).sum(),
            chance: [if estimate.status == Status::NoPlateau { down.min(up) } else { down }, up],
            signal: auc_z(counts),
        }
    }

    pub fn from_evidence(evidence: &Evidence, options: &Options) -> Self {
        Self::new(&evidence.histogram, options, |options| Estimate::from_evidence(evidence, options))
    }

    pub fn of_group(group: &Group, options: &Options) -> Result<Self> {
        if matches!(options.method, Method::Forest(_)) && group.verified.is_none() {
            let evidence = examine(group, &Observations::new(group, options.seed)?, options)?.1;
            return Ok(Self::from_evidence(&evidence, options));
        }
        let histogram = match options.method {
            Method::Forest(_) => Histogram::unranked(group, &Observations::new(group, options.seed)?)?,
            Method::Paper(_) => Histogram { bins: vec![Bin::plain(group.count().into())] },
        };
        let found = estimate(group, options)?;
        Ok(Self::new(&histogram, options, |_| found))
    }

    /// The result of a cell that learns from no other.
    pub fn into_cell(self) -> Cell {
        Cell::new(self.estimate, self.mass, self.chance, self.chance.map(|reach| LEAST_SHARED * reach))
    }
}

impl Cell {
    /// Of the estimate's reach, `chance` is a matter of chance, and `shared` of that is shared.
    pub fn new(estimate: Estimate, mass: Count<f64>, chance: Reach, shared: Reach) -> Self {
        let (mut doubt, reach) = (Doubt::default(), reach(&estimate));
        for side in 0..2 {
            let chance = chance[side].min(reach[side]);
            let shared = shared[side].min(MOST_SHARED * chance);
            doubt.own[side] = (chance * chance - shared * shared).sqrt();
            (doubt.shared[side], doubt.bound[side]) = (shared, reach[side] - chance);
        }
        Self { estimate, mass, doubt }
    }
}

/// Zero without a prior or without limits.
pub fn reach(estimate: &Estimate) -> Reach {
    [estimate.lower, estimate.upper].map(|limit| limit.zip(estimate.class_prior).map_or(0.0, |(a, b)| (a - b).abs()))
}

/// Less data must not earn more confidence, so a cell takes on the faults that the whole table shows.
pub fn inherit(cell: &mut Evidence, whole: &Finding) {
    match (&mut cell.finding, whole) {
        (Finding::Ceiling(own), Finding::Ceiling(whole)) => own.has_plateau &= whole.has_plateau,
        (Finding::Unranked, _) => {}
        (finding, Finding::Leak | Finding::NoSignal) => *finding = whole.clone(),
        _ => {}
    }
}
