//! The standard normal distribution, and Student's.

use std::f64::consts::{PI, SQRT_2, TAU};

use libm::{exp, log};

use crate::kernels::random::{Random, fraction};

/// The chance of a value above `z`.
pub fn tail(z: f64) -> f64 {
    libm::erfc(z / SQRT_2) / 2.0
}

/// The value that has the chance `tail` above it, for a tail of at most a half.
pub fn critical_value(tail: f64) -> f64 {
    // The log of the tail is concave, so from above Newton's method falls to the root without passing it.
    let mut z = (-2.0 * log(2.0 * tail)).sqrt();
    loop {
        let found = self::tail(z);
        let step = log(tail / found) * found * TAU.sqrt() * exp(z * z / 2.0);
        z -= step;
        if step < 1e-8 || step.is_nan() {
            return z;
        }
    }
}

/// Student's critical value for the same tail as the normal `z`, by Gleason's (2000) approximation.
pub fn student(z: f64, freedom: f64) -> f64 {
    if freedom < 2.0 {
        return 1.0 / libm::tan(PI * tail(z));
    }
    (freedom * libm::expm1(z * z * gleason(freedom))).sqrt()
}

/// The chance that Student's t lies above `t`, by the same approximation.
pub fn student_tail(t: f64, freedom: f64) -> f64 {
    if freedom < 2.0 {
        return libm::atan2(1.0, t) / PI;
    }
    tail((libm::log1p(t * t / freedom) / gleason(freedom)).sqrt())
}

fn gleason(freedom: f64) -> f64 {
    (freedom - 1.5 - 0.1 / freedom + 0.5825 / (freedom * freedom)) / ((freedom - 1.0) * (freedom - 1.0))
}

/// By Box and Muller's transform.
pub fn draw(random: &mut Random) -> f64 {
    let [radius, angle] = [random.bits(), random.bits()].map(fraction);
    (-2.0 * log(1.0 - radius)).sqrt() * libm::cos(TAU * angle)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn critical_values_match_the_tables() {
        let z = critical_value(0.025);
        assert!((z - 1.959_963_984_540_054).abs() < 1e-14 && (critical_value(1e-10) - 6.361_340_9).abs() < 1e-7);
        for (freedom, t) in [(1.0, 12.706), (3.0, 3.182), (10.0, 2.228), (100.0, 1.984)] {
            assert!((student(z, freedom) / t - 1.0).abs() < 0.005, "{freedom}");
            assert!((student_tail(student(z, freedom), freedom) - 0.025).abs() < 1e-12);
        }
    }
}
