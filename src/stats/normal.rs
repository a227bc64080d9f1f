//! The standard normal distribution.

use crate::kernels::random::{Random, fraction};

/// The chance of a value above `z`.
pub fn tail(z: f64) -> f64 {
    libm::erfc(z / std::f64::consts::SQRT_2) / 2.0
}

/// By Box and Muller's transform.
pub fn draw(random: &mut Random) -> f64 {
    let [radius, angle] = [random.bits(), random.bits()].map(fraction);
    (-2.0 * libm::log(1.0 - radius)).sqrt() * libm::cos(std::f64::consts::TAU * angle)
}
