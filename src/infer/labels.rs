//! What the labels say of a cell's hidden positives.

use serde::{Deserialize, Serialize};

use super::hierarchy::Population;
use super::hierarchy::shrinkage::Shrinkage;
use super::posterior::Posterior;
use super::profile::Profile;
use super::signal::has_signal;
use super::status::Status;
use crate::options::{Design, Options};
use crate::stats::{Count, HalfWidths, Totals, effective_size, odds, ratio};

/// The standard error that no number of rows removes, as a share of the positives: the curve's top is extrapolated.
const MODEL_ERROR: f64 = 0.007;
/// A slide may go on rising above the top, so the positives may be fewer, with this standard error as a share of them.
const SLIDE_ERROR: f64 = 0.06;
/// Taking away the variance that cancels leaves at least this share of a half-width, since the posterior is far from normal.
const LEAST_LEFT: f64 = 0.7;
/// The posterior is too long toward low c when it is taken as a confidence limit, so that half-width is scaled by this.
const UPPER_TAIL: f64 = 0.8;
/// The bound multiplies noisy label rates. Its standard error is this × positives × (1 - positives / bound), which levels off
/// because a long slope is mostly the ranking's blur, and that already makes the bound too high.
const BOUND_ERROR: f64 = 0.27;
/// Separate fits to the same features err alike, so this part of a half-width is taken to be common to them.
const COMMON_SHARE: f64 = 0.5;

/// Half-widths for the hidden positives, by how they add up across cells. The rows' sampling error is not among them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Errors {
    /// Random error that is independent from cell to cell.
    pub own: HalfWidths,
    /// Random error that moves all cells the same way, such as that of the table's c.
    pub common: HalfWidths,
    /// What no number of rows removes: uneven labelling upward, and an impure top downward.
    pub bound: HalfWidths,
}

impl Errors {
    pub fn times(self, factor: f64) -> Self {
        let [own, common, bound] = [self.own, self.common, self.bound].map(|sides| sides.map(|side| side * factor));
        Self { own, common, bound }
    }
}

#[derive(Clone, Copy)]
pub struct FromLabels {
    pub status: Status,
    /// The weight of the unlabelled positives.
    pub hidden: Option<f64>,
    pub errors: Errors,
    pub shrinkage: Option<Shrinkage>,
}

impl FromLabels {
    pub fn exact(status: Status, hidden: Option<f64>) -> Self {
        Self { status, hidden, errors: Errors::default(), shrinkage: None }
    }

    /// No estimate, unless every row is labelled.
    pub fn refused(status: Status, design: Design) -> Self {
        Self::exact(status, (status == Status::AllLabeled && design == Design::Single).then_some(0.0))
    }

    /// From a label frequency that is known to lie in a range. Its labels are a binomial count of the positives.
    pub fn given(weight: Count<f64>, squares: Count<f64>, [low, high]: [f64; 2], z: f64) -> Self {
        let hidden = |c: f64| (weight.labeled * (1.0 / c - 1.0)).min(weight.unlabeled());
        let (estimate, row) = (hidden(low.midpoint(high)), ratio(squares.rows, weight.rows));
        // The score interval of a count, whose variance grows with its mean.
        let half_width = |c: f64, sign: f64| {
            let growth = z * z * row * (1.0 - c * c).sqrt() / c / 2.0;
            sign * growth + (z * z * squares.labeled * (1.0 - c) / (c * c) + growth * growth).sqrt()
        };
        let (own, bound) =
            ([half_width(high, -1.0), half_width(low, 1.0)], [estimate - hidden(high), hidden(low) - estimate]);
        Self { errors: Errors { own, common: [0.0; 2], bound }, ..Self::exact(Status::Given, Some(estimate)) }
    }

    /// From the posterior of c along the cell's own `profile`.
    pub fn new(profile: &Profile, posterior: &Posterior, options: &Options, z: f64) -> Self {
        let ([low, c, high], ceiling) = (posterior.limits(options.tail()), posterior.ceiling.summary(options.tail()));
        let (hidden_at, rates, weight) = (profile.hidden(), profile.rates(), profile.weight());
        let most_at = |c: f64| {
            (hidden_at(c) + profile.added_by_bias(rates.iter().copied(), c, options.max_bias)).min(weight.unlabeled())
        };
        let (hidden, most) = (hidden_at(c), most_at(c));
        let positives = hidden + options.design.counts_labels() * weight.labeled;
        // The ceiling's own uncertainty is random error. What the prior on the top's purity adds to it is a bound.
        let [lowest, highest] = [ceiling[0], ceiling[2]].map(|limit| c * limit / ceiling[1]);
        let random = [hidden - hidden_at(highest), most_at(lowest) - most];
        let bound = [hidden - hidden_at(high) - random[0], most - hidden + (most_at(low) - most - random[1]).max(0.0)];

        // Chance in the number of labels moves c and the labelled share alike, so that part of the variance cancels.
        let [unlabeled, labeled] = [0, 1]
            .map(|class| effective_size(weight.classes()[class], profile.square_weight.classes()[class]).max(1.0));
        let cancelled = match options.design {
            Design::Single => positives * hidden / labeled,
            Design::CaseControl => hidden * (hidden / labeled + weight.unlabeled() / unlabeled),
        };
        let of_model = [SLIDE_ERROR * posterior.slide * positives, bound_error(positives, most - hidden)]
            .map(|error| libm::hypot(error, MODEL_ERROR * positives));
        let random = [0, 1].map(|side| {
            let square = (random[side] * [1.0, UPPER_TAIL][side]).powi(2);
            ((square - z * z * cancelled).max(LEAST_LEFT.powi(2) * square) + (z * of_model[side]).powi(2)).sqrt()
        });
        let [own, common] =
            [(1.0 - COMMON_SHARE * COMMON_SHARE).sqrt(), COMMON_SHARE].map(|share| random.map(|side| share * side));
        let errors = Errors { own, common, bound: bound.map(|side| side.max(0.0)) };
        Self { errors, ..Self::exact(posterior.status(), Some(hidden)) }
    }

    /// From the hierarchical model. `table` is the whole table's result without `max_bias`, for each of its positives.
    pub fn borrowed(
        profile: Profile,
        totals: Totals,
        population: &Population,
        table: &Self,
        options: &Options,
        z: f64,
    ) -> Self {
        let (weight, per_weight, counted) = (profile.weight(), profile.rows_per_weight(), Status::from_counts(totals));
        if counted == Some(Status::AllLabeled) || options.design.described(weight) <= 0.0 {
            return Self::refused(counted.filter(|_| weight.rows > 0.0).unwrap_or(Status::NoLabels), options.design);
        }
        let status = if counted.is_none() && has_signal(&profile.curve()) { table.status } else { Status::Borrowed };
        let profile = profile.scaled(per_weight, 1.0);
        let borrowed = population.borrow(&profile);
        let (hidden, [shift, c]) = ((borrowed.hidden / per_weight).min(weight.unlabeled()), borrowed.shrinkage.means);
        let (positives, factor) = (hidden + options.design.counts_labels() * weight.labeled, libm::exp(shift));
        let rates = population.purity.iter().map(|&purity| c * odds::times(purity, factor));
        let added = profile.added_by_bias(rates, c, options.max_bias) / per_weight;

        let (error, Errors { own, common, bound }) =
            (borrowed.variance.sqrt() / per_weight, table.errors.times(positives));
        let errors = Errors {
            own: [z * error, z * libm::hypot(error, bound_error(positives, added))],
            common: [0, 1].map(|side| libm::hypot(own[side], common[side])),
            bound: [bound[0].min(hidden), bound[1] + added],
        };
        let with_hidden = borrowed.shrinkage.with_hidden.map(|covariance| covariance / per_weight);
        Self { status, hidden: Some(hidden), errors, shrinkage: Some(Shrinkage { with_hidden, ..borrowed.shrinkage }) }
    }
}

fn bound_error(positives: f64, added: f64) -> f64 {
    BOUND_ERROR * positives * ratio(added, positives + added)
}
