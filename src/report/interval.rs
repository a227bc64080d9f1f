//! The interval for the prior: the fit's doubt about c, the rows' sampling error, and the bound on uneven labelling.

use crate::evidence::histogram::Bin;
use crate::evidence::{Ceiling, Profile};
use crate::options::{Design, Options};
use crate::stats::{Count, Totals, wilson};

/// Overlap too slight to see can only make the estimate too high, so the fit's reach is stretched down and cut upward.
const REACH_DOWN: f64 = 1.1;
const REACH_UP: f64 = 0.8;
/// The standard error that no number of rows removes, as a share of the estimate: the curve's top is extrapolated.
const MODEL_ERROR: f64 = 0.007;
/// Taking away the luck that cancels leaves at least this share of the fit's reach, since the posterior is far from normal.
const LEAST_REACH: f64 = 0.5;
/// The standard error of what `max_bias` adds, as a share of it. A bin's mean rate hides how labelling varies within it.
const BOUND_ERROR: f64 = 0.11;
/// The fit never quite reaches a c of 1, so this many hidden rows may be none.
const UNSURE_ROWS: f64 = 2.0;

/// The lower limit that the labels alone set.
pub fn least(total: &Bin, independent: Totals, options: &Options) -> f64 {
    if options.design == Design::CaseControl || total.mass.labeled <= 0.0 {
        return 0.0;
    }
    // Kish's effective number of rows.
    let kish = total.mass.rows / total.square_mass.rows * total.mass.rows;
    let trials = (kish * independent.rows as f64 / total.count.rows).max(1.0);
    wilson(total.mass.rate(), trials, -options.z).min(total.mass.rate())
}

pub fn limits(profile: &Profile, ceiling: &Ceiling, independent: Totals, options: &Options) -> [f64; 2] {
    let [low_c, c, high_c] = [options.tail(), 0.5, 1.0 - options.tail()].map(|level| ceiling.posterior.quantile(level));
    let count = Count::<f64>::from(independent);
    let (labeled, unlabeled) = (count.labeled.max(1.0), count.unlabeled().max(1.0));
    let prior = profile.prior(c);
    // Luck in the number of labels moves c and the labelled share alike, so that part of the fit's variance cancels.
    let (trials, cancelled, slack) = match options.design {
        Design::Single => (labeled + unlabeled, prior * (prior - profile.total.mass.rate()) / labeled, 0.0),
        Design::CaseControl => (unlabeled, prior * (prior / labeled + 1.0 / unlabeled), UNSURE_ROWS / unlabeled),
    };
    // The distance from `from` to the limit that lies `z` standard errors away, with errors added in quadrature.
    let reach = |from: f64, fit: f64, variance: f64, z: f64| {
        let fit = (fit * fit - z * z * cancelled).max(LEAST_REACH * LEAST_REACH * fit * fit);
        let sampling = wilson(from, trials, z) - from;
        let others = variance + (MODEL_ERROR * MODEL_ERROR + profile.added_variance) * from * from;
        (fit + sampling * sampling + z * z * others).sqrt()
    };

    let least = least(&profile.total, independent, options);
    let lower = prior - reach(prior, REACH_DOWN * (prior - profile.prior(high_c)), 0.0, -options.z) - slack;
    let rates = profile.rates();
    let upper = |max_bias: f64| {
        let [bound, far] = [c, low_c].map(|c| profile.highest_prior(&rates, c, max_bias));
        // The labels on the slope count `max_bias` times, and so does their Poisson error.
        let on_slope = profile.share_on_slope(&rates, c, max_bias) * prior * prior / labeled;
        let counting = if on_slope > 0.0 { (max_bias * max_bias - 1.0) * on_slope } else { 0.0 };
        let variance = counting + BOUND_ERROR * BOUND_ERROR * (bound - prior) * (bound - prior);
        bound + reach(bound, REACH_UP * (far - bound), variance, options.z)
    };
    [if ceiling.has_plateau { lower.max(least) } else { least }, upper(options.max_bias).max(upper(1.0))]
}
