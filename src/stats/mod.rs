//! General statistics, which know nothing of rankings or tables.

mod count;
pub mod curve;
pub mod distribution;
pub mod isotonic;
pub mod linear;
pub mod logistic;
pub mod normal;
pub mod odds;
pub mod ranks;
mod sum;

pub use count::{Count, Totals};
pub use sum::ExactSum;

/// How far an interval reaches down and up from its estimate.
pub type HalfWidths = [f64; 2];

/// 0 where there is nothing to divide by.
pub fn ratio(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}

/// The mean of `values` with `weights`.
pub fn mean(weights: &[f64], values: impl IntoIterator<Item = f64>) -> f64 {
    ratio(weights.iter().zip(values).map(|(weight, value)| weight * value).sum(), weights.iter().sum())
}

/// The upper of two middle values, or 0 if there are none.
pub fn median(values: &mut [f64]) -> f64 {
    let rank = values.len() / 2;
    if values.is_empty() { 0.0 } else { *values.select_nth_unstable_by(rank, f64::total_cmp).1 }
}

/// Kish's effective number of rows, from the sums of their weights and of the squares of those.
pub fn effective_size(weight: f64, squares: f64) -> f64 {
    ratio(weight, squares) * weight
}

/// The limit of Wilson's interval that lies `z` standard errors from `share`.
pub fn wilson(share: f64, trials: f64, z: f64) -> f64 {
    let spread = z * (share * (1.0 - share) / trials + z * z / (4.0 * trials * trials)).sqrt();
    ((share + z * z / (2.0 * trials) + spread) / (1.0 + z * z / trials)).clamp(0.0, 1.0)
}

/// Wilson's half-widths, for as many trials as would give a share of `level` this variance (Korn and Graubard 1998).
pub fn wilson_half_widths(share: f64, level: f64, variance: f64, z: f64) -> HalfWidths {
    let trials = ratio(level * (1.0 - level), variance);
    if trials > 0.0 { [-z, z].map(|z| (wilson(share, trials, z) - share).abs()) } else { [0.0; 2] }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wilson_limits_match_the_published_example() {
        // Newcombe (1998), 81 of 263.
        let limits = [-1.96, 1.96].map(|z| wilson(81.0 / 263.0, 263.0, z));
        assert!((limits[0] - 0.2553).abs() < 1e-4 && (limits[1] - 0.3662).abs() < 1e-4);
    }
}
