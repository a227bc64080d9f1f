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
