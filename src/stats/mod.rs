//! General statistics, which know nothing of rankings or tables.

mod count;
pub mod isotonic;
pub mod linear;
pub mod normal;
pub mod odds;
pub mod ranks;
mod sum;

pub use count::{Count, Totals};
pub use sum::ExactSum;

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
pub fn effective_size(mass: f64, squares: f64) -> f64 {
    ratio(mass, squares) * mass
}

/// The limit of Wilson's interval that lies `z` standard errors from `share`.
pub fn wilson(share: f64, trials: f64, z: f64) -> f64 {
    let spread = z * (share * (1.0 - share) / trials + z * z / (4.0 * trials * trials)).sqrt();
    ((share + z * z / (2.0 * trials) + spread) / (1.0 + z * z / trials)).clamp(0.0, 1.0)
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
