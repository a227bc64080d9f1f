//! Chances as odds.

/// At this factor on its odds a chance is 1, as far as floats can tell.
pub const CERTAIN: f64 = 1e40;

pub fn to_chance(odds: f64) -> f64 {
    odds / (1.0 + odds)
}

pub fn to_odds(chance: f64) -> f64 {
    chance / (1.0 - chance)
}

pub fn logit(chance: f64) -> f64 {
    libm::log(to_odds(chance))
}

pub fn expit(log_odds: f64) -> f64 {
    1.0 / (1.0 + libm::exp(-log_odds))
}

/// The chance whose odds are `factor` times those of `chance`.
#[inline(always)]
pub fn times(chance: f64, factor: f64) -> f64 {
    chance * factor / (chance * factor + (1.0 - chance)).max(f64::MIN_POSITIVE)
}

/// The factor on the odds that makes chances, each with a weight, add up to `total`.
pub fn factor_to_reach(chances: impl Iterator<Item = (f64, f64)> + Clone, total: f64) -> f64 {
    let certain: f64 = chances.clone().filter(|&(chance, _)| chance >= 1.0).map(|(_, weight)| weight).sum();
    let (chances, total) = (chances.filter(|&(chance, weight)| chance < 1.0 && weight > 0.0), total - certain);
    let mut factor = 0.0;
    // The sum is concave in the factor, so Newton's method rises to the root without passing it.
    for _ in 0..200 {
        let (mut sum, mut slope) = (0.0, f64::MIN_POSITIVE);
        for (chance, weight) in chances.clone() {
            let scale = 1.0 / (chance * factor + (1.0 - chance)).max(1e-100);
            sum += weight * chance * factor * scale;
            slope += weight * chance * (1.0 - chance) * scale * scale;
        }
        if total - sum <= 1e-12 * total.abs() || factor == CERTAIN {
            break;
        }
        factor = (factor + (total - sum) / slope).min(CERTAIN);
    }
    factor
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_total_within_reach_is_reached() {
        let chances = [(0.99, 2.0), (0.3, 5.0), (1e-9, 3.0)];
        for total in [0.0, 0.01, 3.48, 9.5, 10.0] {
            let factor = factor_to_reach(chances.into_iter(), total);
            let sum: f64 = chances.iter().map(|&(chance, weight)| weight * expit(logit(chance) + factor.ln())).sum();
            assert!((sum - total).abs() < 1e-9, "{total}");
        }
    }
}
