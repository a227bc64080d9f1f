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
const LEAST_REACH: f64 = 0.7;
/// The bound multiplies noisy label rates. Its standard error is this × prior × (1 - prior / bound), which levels off because a
/// long slope is mostly the ranking's blur, and that already makes the bound too high.
const BOUND_ERROR: f64 = 0.27;
/// The fit never quite reaches a c of 1, so this many hidden rows may be none.
const UNSURE_ROWS: f64 = 2.0;

/// The lower limit that the labels alone set.
pub fn least(total: &Bin, independent: Totals, options: &Options) -> f64 {
    if options.design == Design::CaseControl || total.mass.labeled <= 0.0 {
        return 0.0;
    }
    let trials = total.effective_size(independent, options.design);
    wilson(total.mass.rate(), trials, -options.z).min(total.mass.rate())
}

pub fn bound_error(prior: f64, bound: f64) -> f64 {
    BOUND_ERROR * prior * (1.0 - prior / bound.max(f64::MIN_POSITIVE))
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
    // Uneven effort makes the rows say as much as fewer would.
    let trials = trials * (profile.trials.iter().map(|bin| bin.rows).sum::<f64>() / profile.total.count.rows).min(1.0);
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
        let error = bound_error(prior, bound);
        // Overlap makes c too low and so the bound too high, which leaves no room for a c that is lower still.
        let of_fit = if ceiling.has_plateau || max_bias == 1.0 { REACH_UP * (far - bound) } else { 0.0 };
        bound + reach(bound, of_fit, error * error, options.z)
    };
    [if ceiling.has_plateau { lower.max(least) } else { least }, upper(options.max_bias).max(upper(1.0))]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::evidence::Evidence;
    use crate::evidence::histogram::Histogram;
    use crate::options::{ForestOptions, Method};
    use crate::report::Estimate;

    /// The limits for 100 equal bins, whose label rates are given for 10 at a time.
    fn limits_of(rates: &[f64], rows: f64, max_bias: f64) -> [f64; 2] {
        let bin = |bin: usize| Bin::plain(Count { rows, labeled: rows * rates.get(bin / 10).unwrap_or(&0.0) });
        let histogram = Histogram { bins: (0..100).map(bin).collect() };
        let totals = histogram.total().count.rounded();
        let method = Method::Forest(ForestOptions { max_rows: 1000 });
        let options = Options { method, design: Design::Single, seed: 0, z: 1.96, max_bias };
        let found =
            Estimate::from_evidence(&Evidence::from_histogram(histogram, totals, false, options.design), &options);
        [found.lower.unwrap(), found.upper.unwrap()]
    }

    #[test]
    fn a_cliff_costs_nothing_and_leaves_little_more_than_the_binomial_error() {
        let [random, biased] = [1.0, 10.0].map(|max_bias| limits_of(&[0.5; 3], 200.0, max_bias));
        let wilson = [-1.96, 1.96].map(|z| wilson(0.3, 20_000.0, z));
        assert!(random[0] < wilson[0] && wilson[1] < random[1] && random[1] - random[0] < 0.025, "{random:?}");
        assert!(biased[0] == random[0] && biased[1] - random[1] < 0.001, "{biased:?}");
    }

    #[test]
    fn the_upper_limit_grows_with_the_bias_and_holds_the_worst_case() {
        // A fifth of the rows are positive at c = 0.6, and as many more could be at 0.2.
        let biases = [1.0, 1.01, 1.5, 2.0, 3.0, 10.0, 1e6, f64::INFINITY];
        let uppers = biases.map(|max_bias| limits_of(&[0.6, 0.6, 0.2, 0.2], 200.0, max_bias)[1]);
        assert!(uppers.is_sorted() && uppers[0] < 0.3 && (0.4..0.45).contains(&uppers[4]), "{uppers:?}");
        assert_eq!(uppers[7], 1.0);
    }
}
