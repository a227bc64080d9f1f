//! Stage 4, what is reported for a group, and how each number follows from the label frequency.

mod status;

pub use status::{FEWEST_LABELS, Status};

use crate::evidence::{Evidence, Finding};
use crate::options::{Design, Options};
use crate::stats::Totals;
use crate::stats::wilson;

/// Overlap too slight to see can only make the estimate too high, so the fit's limits are stretched down.
const REACH_DOWN: f64 = 1.1;
const REACH_UP: f64 = 0.8;
/// The standard error that no number of rows removes, as a share of the estimate: the curve's top is extrapolated.
const MODEL_ERROR: f64 = 0.007;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub class_prior: Option<f64>,
    pub lower: Option<f64>,
    pub upper: Option<f64>,
    pub label_frequency: Option<f64>,
    pub unlabeled_prior: Option<f64>,
    pub hidden_positives: Option<f64>,
    pub totals: Totals,
    pub status: Status,
}

impl Estimate {
    pub fn from_evidence(evidence: &Evidence, options: &Options) -> Self {
        let Evidence { totals, independent, ref finding } = *evidence;
        let (status, ceiling) = match finding {
            Finding::Unranked | Finding::NoSignal => (Status::from_counts(totals).unwrap_or(Status::NoSignal), None),
            Finding::Leak => (Status::PossibleLeak, None),
            Finding::Ceiling(ceiling) if ceiling.has_plateau => (Status::Ok, Some(ceiling)),
            Finding::Ceiling(ceiling) => (Status::UpperBound, Some(ceiling)),
        };
        let c_at = |level: f64| {
            let ceiling = ceiling?;
            let c = ceiling.posterior.quantile(level);
            // The odds against a label are the hidden positives for each label, which copies may change.
            let among_rows = ceiling.copies_of_hidden.map_or(c, |copies| 1.0 / (1.0 + copies * (1.0 - c) / c));
            Some(among_rows.max(totals.rate()))
        };
        let c_limits = c_at(options.tail()).zip(c_at(1.0 - options.tail())).map(Into::into);
        Self::new(totals, status, c_at(0.5), options.design).with_limits(c_limits, independent, options)
    }

    /// The estimate for a label frequency `c`, if there is one, without limits.
    pub fn new(totals: Totals, status: Status, c: Option<f64>, design: Design) -> Self {
        let is_single = design == Design::Single;
        let c = if status == Status::AllLabeled && is_single { Some(1.0) } else { c };
        let unlabeled = (totals.rows - totals.labeled) as f64;
        Self {
            class_prior: c.map(|c| prior(totals, c, design)),
            lower: None,
            upper: None,
            label_frequency: c.filter(|_| is_single),
            unlabeled_prior: c.filter(|_| unlabeled > 0.0).map(|c| prior(totals, c, Design::CaseControl)),
            hidden_positives: c.map(|c| prior(totals, c, Design::CaseControl) * unlabeled),
            totals,
            status,
        }
    }

    /// Adds the interval. `c_limits` are the fit's, the lower first, and `independent` counts rows less their copies.
    fn with_limits(self, c_limits: Option<[f64; 2]>, independent: Totals, options: &Options) -> Self {
        let (z, rows, labeled) = (options.z, independent.rows.max(1) as f64, independent.labeled.max(1) as f64);
        let least = match options.design {
            Design::Single => wilson(self.totals.rate(), rows, -z).min(self.totals.rate()),
            Design::CaseControl => 0.0,
        };
        let (Some(value), Some(c_limits)) = (self.class_prior, c_limits) else {
            return Self { lower: Some(least), upper: Some(1.0), ..self };
        };
        // Luck in the number of labels moves c and the labelled share alike, so that part of the fit's spread cancels.
        let (trials, cancelled) = match options.design {
            Design::Single => (rows, value * (value - self.totals.rate()) / labeled),
            Design::CaseControl => {
                ((rows - labeled).max(1.0), value * (value / labeled + 1.0 / (rows - labeled).max(1.0)))
            }
        };
        let reach = |c: f64, z: f64| {
            let fit = (prior(self.totals, c, options.design) - value) * if z > 0.0 { REACH_UP } else { REACH_DOWN };
            let model = z * MODEL_ERROR * value;
            let sampling = wilson(value, trials, z) - value;
            ((fit * fit - z * z * cancelled).max(0.0) + sampling * sampling + model * model).sqrt()
        };
        // The fit never quite reaches a c of 1, so a hidden row or two may be none.
        let slack = if options.design == Design::CaseControl { 2.0 / trials } else { 0.0 };
        let lower = if self.status == Status::Ok { (value - reach(c_limits[1], -z) - slack).max(least) } else { least };
        Self { lower: Some(lower.min(value)), upper: Some((value + reach(c_limits[0], z)).min(1.0)), ..self }
    }
}

/// The share of positives among all rows or, for case-control data, among the unlabelled ones.
fn prior(totals: Totals, c: f64, design: Design) -> f64 {
    let share = totals.rate();
    let overall = if c > share { share / c.min(1.0) } else { 1.0 };
    match design {
        Design::Single => overall,
        Design::CaseControl if share < 1.0 => (overall - share) / (1.0 - share),
        Design::CaseControl => 0.0,
    }
}
