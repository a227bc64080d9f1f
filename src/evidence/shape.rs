//! Tests of the shape of the label rate along a ranking.

use super::curve::Curve;
use crate::stats::ranks::auc_z;

/// Whether labelled rows rank above the rest by more than they do in 98 of 100 groups of pure noise.
pub fn has_signal(curve: &Curve) -> bool {
    // Held-out scores vary more by chance than independent ones: with very few labels, and with enough to learn noise.
    let labels = curve.count.labeled;
    auc_z(curve.bins.iter().copied()) >= 2.45 + 2.6 / labels + 0.7 * labels * labels / (labels * labels + 140.0 * 140.0)
}

/// Whether the ranking looks as if its top were purely positive. `is_coarse` says that few rows differ at all.
pub fn levels_off(curve: &Curve, c: f64, is_coarse: bool) -> bool {
    let sampling = curve.sampling;
    // Features that find no clean negatives have hardly found clean positives, and coarse ones always make a plateau.
    let negatives = curve.count.rows - curve.count.labeled / sampling.to_sample(c);
    let bottom = curve.bottom((negatives * 0.4).max(1.0));
    let likely_rate = ((bottom.labeled - bottom.labeled.sqrt() / 2.0) / bottom.rows).clamp(0.0, 1.0);
    let has_clean_negatives = sampling.to_population(likely_rate) <= c / if is_coarse { 50.0 } else { 12.0 };
    let climb = |share: f64| c / sampling.to_population(curve.shares(0.0, share).rate());
    // Overlap also makes c come out low, so a low c is allowed less of a climb.
    has_clean_negatives && climb(0.5) <= (1.1 + 0.35 * c).min(1.25) && climb(0.75) <= 1.25 + c
}
