//! Recognises a subset that is all but fully labelled, which no estimate of c should rest on.

use super::FrequencyPosterior;
use super::curve::{Curve, Segment};
use crate::options::Design;
use crate::stats::wilson;

const ALL_BUT_FULL: f64 = 0.97;
/// Fewer labelled rows than this stand together by chance when c is high.
const FEWEST_GIVEN_AWAY: f64 = 25.0;

/// `given_away` is the most labelled rows that one threshold on one feature parts from all unlabelled ones.
pub fn is_leaking(curve: &Curve, posterior: &FrequencyPosterior, given_away: usize, design: Design) -> bool {
    let (labels, sampling) = (curve.count.labeled, curve.sampling);
    let given_away = Segment { rows: given_away as f64, labeled: given_away as f64 };
    let is_many = given_away.labeled * sampling.0.min(1.0) >= FEWEST_GIVEN_AWAY;
    let log_odds = match design {
        Design::Single if posterior.quantile(0.5) > ALL_BUT_FULL || (is_many && given_away.labeled > 0.7 * labels) => {
            return true;
        }
        Design::Single => 9.0,
        // Unlabelled rows that hold no positive make a fully labelled top too, so only a sheer drop counts.
        Design::CaseControl => 40.0,
    };
    let lengths = std::iter::successors(Some(12f64), |length| Some((length * 1.2).round()));
    let tops = lengths.take_while(|&length| length < labels).map(|length| curve.labels(0.0, length));
    let mut subsets = tops.chain(is_many.then_some(given_away)).filter(|subset| subset.labeled * 1.4 <= labels);
    subsets.any(|subset| sampling.to_population(subset.rate()) >= ALL_BUT_FULL && surprise(curve, subset) > log_odds)
}

/// The log of how much better a subset's own rate explains it than that of the rows ranked after as many labels.
fn surprise(curve: &Curve, subset: Segment) -> f64 {
    let end = (subset.labeled + (subset.labeled / 2.0).max(20.0)).min(curve.count.labeled * 0.9);
    let next = curve.labels(subset.labeled, end);
    let usual = wilson(next.rate(), next.rows, 2.0).min(subset.rate());
    let term =
        |count: f64, share: f64| if count > 0.0 { count * libm::log(count / (subset.rows * share)) } else { 0.0 };
    term(subset.labeled, usual) + term(subset.rows - subset.labeled, 1.0 - usual)
}
