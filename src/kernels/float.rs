//! Float arithmetic that vectorises.

#[inline(always)]
fn flip(bits: i64) -> i64 {
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}

/// An integer that sorts as `value` does. Both zeros give the same one.
#[inline(always)]
pub fn ordered(value: f64) -> i64 {
    flip((value + 0.0).to_bits() as i64)
}

#[inline(always)]
pub fn from_ordered(bits: i64) -> f64 {
    f64::from_bits(flip(bits) as u64)
}

/// `ln(1 + x)` for `x >= 0`. The platform's own neither vectorises nor gives the same bits everywhere.
#[inline(always)]
pub fn ln_1p(x: f32) -> f32 {
    let whole = 1.0 + x;
    let exponent = (whole.to_bits() as i32 - std::f32::consts::FRAC_1_SQRT_2.to_bits() as i32) >> 23;
    let mantissa = f32::from_bits((whole.to_bits() as i32 - (exponent << 23)) as u32);
    // A small `x` loses digits in `1 + x`.
    let excess = if exponent == 0 { x } else { mantissa - 1.0 };
    let s = excess / (2.0 + excess);
    let square = s * s;
    let series = 1.0 + square * (1.0 / 3.0 + square * (1.0 / 5.0 + square * (1.0 / 7.0 + square * (1.0 / 9.0))));
    exponent as f32 * std::f32::consts::LN_2 + 2.0 * s * series
}

/// `e^x` to three digits, for `x` from -80 to 80. It exists for the same reasons as `ln_1p`.
#[inline(always)]
pub fn rough_exp(x: f32) -> f32 {
    const ROUNDER: f32 = 12_582_912.0;
    let shifted = x * std::f32::consts::LOG2_E + ROUNDER;
    let rest = x - (shifted - ROUNDER) * std::f32::consts::LN_2;
    let series = 1.0 + rest * (1.0 + rest * (0.5 + rest * (1.0 / 6.0)));
    f32::from_bits(series.to_bits().wrapping_add(shifted.to_bits() << 23))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_vector_functions_agree_with_the_platforms() {
        for step in -300..300 {
            let x = step as f32 / 10.0;
            assert!((rough_exp(x) / x.exp() - 1.0).abs() < 1e-3, "{x}");
            assert!((ln_1p(x.exp()) / x.exp().ln_1p() - 1.0).abs() < 1e-6, "{x}");
        }
    }

    #[test]
    fn order_is_kept_and_undone() {
        let values = [f64::NEG_INFINITY, -2.0, -1e-300, 0.0, 1e-300, 3.0, f64::INFINITY];
        assert!(values.map(ordered).is_sorted_by(|a, b| a < b));
        assert_eq!(values.map(ordered).map(from_ordered), values);
        assert_eq!(ordered(-0.0), ordered(0.0));
    }
}
