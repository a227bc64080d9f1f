//! The standard normal distribution.

/// The chance of a value above `z`.
pub fn tail(z: f64) -> f64 {
    libm::erfc(z / std::f64::consts::SQRT_2) / 2.0
}
