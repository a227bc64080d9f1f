//! Whether a ranking tells labelled rows from the rest.

use crate::stats::curve::{Curve, Segment};
use crate::stats::ranks::auc_z;

/// The limit for the mean of the two tests of signal is this, plus `PER_LOG_LABEL` for each unit of ln(labels) up to
/// `ENOUGH_LABELS`: more labels let trees learn more noise. Pure noise passed in about 0.6% of simulated groups.
const SIGNAL: f64 = 3.15;
const PER_LOG_LABEL: f64 = 0.1;
const ENOUGH_LABELS: f64 = 100.0;
/// A cut this sharp is signal alone. A small pure region hardly moves the AUC.
const SHARP_CUT: f64 = 5.0;

/// Whether labelled rows rank above the rest, overall or at some cut, by more than they do in pure noise.
pub fn has_signal(curve: &Curve) -> bool {
    let (auc, cut) = (auc_z(curve.bins.iter().copied()), best_cut_z(curve));
    (auc + cut) / 2.0 > SIGNAL + PER_LOG_LABEL * libm::log(curve.count.labeled.min(ENOUGH_LABELS)) || cut > SHARP_CUT
}

/// The root of the likelihood-ratio statistic for a higher rate above a cut than below it, at the best cut.
fn best_cut_z(curve: &Curve) -> f64 {
    let (all, rate) = (curve.count, curve.count.rate());
    let (mut top, mut best) = (Segment::default(), 0f64);
    for &bin in &curve.bins {
        top += bin;
        let rest = Segment { rows: all.rows - top.rows, labeled: all.labeled - top.labeled };
        // A cut after a bin without labels is worse than the cut before it.
        if bin.labeled > 0.0 && top.rate() > rate {
            best = best.max(top.surprise(rate) + rest.surprise(rate));
        }
    }
    (2.0 * best).sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn curve(bins: &[(f64, f64)]) -> Curve {
        Curve::new(&bins.iter().map(|&(rows, labeled)| Segment { rows, labeled }).collect::<Vec<_>>(), [1.0; 2])
    }

    #[test]
    fn the_best_cut_is_a_g_test() {
        // G is 2 × (30 ln(30 / 20) + 70 ln(70 / 80) + 10 ln(10 / 20) + 90 ln(90 / 80)).
        assert!((best_cut_z(&curve(&[(100.0, 30.0), (100.0, 10.0)])).powi(2) - 12.9715).abs() < 1e-3);
        assert_eq!(best_cut_z(&curve(&[(100.0, 10.0), (100.0, 30.0)])), 0.0);
    }

    #[test]
    fn a_small_pure_region_is_signal() {
        assert!(has_signal(&curve(&[(100.0, 50.0), (4900.0, 700.0), (5000.0, 780.0)])));
        assert!(!has_signal(&curve(&[(100.0, 20.0), (4900.0, 750.0), (5000.0, 730.0)])));
    }
}
