//! Stage 4, what is reported for a group, and how each number follows from the label frequency.

mod interval;
mod posterior;
mod status;

use serde::{Deserialize, Serialize};

pub use interval::bound_error;
pub use posterior::{Posterior, at_effort, label_chances, top_chance};
pub use status::{FEWEST_LABELS, Status};

use crate::evidence::histogram::Bin;
use crate::evidence::{Evidence, Finding, Profile};
use crate::options::{Design, Options};
use crate::stats::Totals;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    pub class_prior: Option<f64>,
    pub lower: Option<f64>,
    pub upper: Option<f64>,
    pub label_frequency: Option<f64>,
    pub unlabeled_prior: Option<f64>,
    pub hidden_positives: Option<f64>,
    pub totals: Totals,
    /// The rows less those that repeat others.
    pub n_independent: u64,
    pub status: Status,
}

impl Estimate {
    pub fn from_evidence(evidence: &Evidence, options: &Options) -> Self {
        let profile = Profile::new(&evidence.histogram, options.design);
        let total = &profile.total;
        // Labels without weight stand for nobody.
        let counted = if total.mass.labeled > 0.0 { evidence.totals } else { Totals::default() };
        let status = Status::from_counts(counted).unwrap_or(match &evidence.finding {
            Finding::Unranked | Finding::NoSignal => Status::NoSignal,
            Finding::Leak => Status::PossibleLeak,
            Finding::Ceiling(ceiling) if ceiling.has_plateau => Status::Ok,
            Finding::Ceiling(_) => Status::NoPlateau,
        });
        let estimate = match evidence.ceiling().filter(|_| matches!(status, Status::Ok | Status::NoPlateau)) {
            Some(ceiling) => {
                let prior = profile.prior(ceiling.c());
                let limits = interval::limits(&profile, ceiling, evidence.independent, options);
                Self::new(total, status, Some(prior), Some(limits), options.design)
            }
            None => Self::from_labels(total, evidence.independent, status, options),
        };
        Self { totals: evidence.totals, n_independent: evidence.independent.rows, ..estimate }
    }

    /// No estimate, unless every row is labelled, and the limits that the labels alone set.
    pub fn from_labels(total: &Bin, independent: Totals, status: Status, options: &Options) -> Self {
        let limits = [interval::least(total, independent, options), 1.0];
        Self { n_independent: independent.rows, ..Self::new(total, status, None, Some(limits), options.design) }
    }

    /// All fields from a prior, which is moved into the range that the labels allow. The limits are widened to hold it.
    pub fn new(total: &Bin, status: Status, prior: Option<f64>, limits: Option<[f64; 2]>, design: Design) -> Self {
        let (mass, is_single) = (total.mass, design == Design::Single);
        let prior = if status == Status::AllLabeled && is_single { Some(1.0) } else { prior };
        let prior = prior.map(|prior| prior.max(if is_single { mass.rate() } else { 0.0 }).min(1.0));
        let hidden = prior.map(|prior| {
            let hidden = if is_single { prior * mass.rows - mass.labeled } else { prior * mass.unlabeled() };
            hidden.min(mass.unlabeled()).max(0.0)
        });
        let totals = total.count.rounded();
        Self {
            class_prior: prior,
            lower: limits.map(|[lower, _]| lower.min(prior.unwrap_or(1.0)).max(0.0)),
            upper: limits.map(|[_, upper]| upper.max(prior.unwrap_or(0.0)).min(1.0)),
            label_frequency: prior.filter(|&prior| is_single && prior > 0.0).map(|prior| mass.rate() / prior),
            unlabeled_prior: match design {
                Design::Single => hidden.filter(|_| mass.unlabeled() > 0.0).map(|hidden| hidden / mass.unlabeled()),
                Design::CaseControl => prior,
            },
            hidden_positives: hidden,
            totals,
            n_independent: totals.rows,
            status,
        }
    }
}
