//! Small-area estimation: how far each group is from the common calibration, when it has few checks of its own.

use libm::{exp, log};

use crate::stats::ratio;

/// The spreads between groups that are tried, in log odds: this many, from the least up by a constant factor.
const SPREADS: i32 = 22;
const LEAST_SPREAD: f64 = 0.12;
const SPREAD_STEP: f64 = 1.15;
/// The scale of the spread's half-normal prior, which rules while few groups have checks.
const TYPICAL_SPREAD: f64 = 1.0;
/// Shifts have the tails of Student's t with this many degrees of freedom, so that an odd group is shrunk less.
const FREEDOM: f64 = 4.0;
/// The linear approximation of a shift would leave a check no variance of its own at the widest spreads.
const LEAST_DISPERSION: f64 = 0.3;

/// The score and the Fisher information of a shift in one group's log odds.
#[derive(Clone, Copy, Default)]
pub struct Shift {
    score: f64,
    information: f64,
    /// The sum of the squares of the checks' information.
    squares: f64,
}

impl Shift {
    pub fn add(&mut self, outcome: f64, chance: f64) {
        let information = chance * (1.0 - chance);
        self.score += outcome - chance;
        self.information += information;
        self.squares += information * information;
    }

    /// The score's variance within its group, over the information.
    ///
    /// A check varies by p (1 - p) in all, of which the shifts take their part. So single checks say nothing of the spread.
    fn dispersion(self, variance: f64) -> f64 {
        (1.0 - variance * ratio(self.squares, self.information)).max(LEAST_DISPERSION)
    }
}

/// What is expected of one group's shift.
#[derive(Clone, Copy, Default)]
pub struct Prediction {
    pub shift: f64,
    pub variance: f64,
    /// The share of it that comes from the other groups.
    pub borrowed: f64,
}

/// The distribution that the groups' shifts are drawn from (Fay and Herriot 1979).
pub struct Shifts {
    mean: f64,
    variance: f64,
    /// The standard error of the mean.
    pub error: f64,
}

impl Shifts {
    /// The variance is its posterior mean under the restricted likelihood.
    pub fn learn(shifts: &[Shift]) -> Self {
        let variances =
            (0..SPREADS).map(|step| LEAST_SPREAD * LEAST_SPREAD * libm::pow(SPREAD_STEP, f64::from(2 * step)));
        let weigh = |variance: f64| {
            let prior = log(variance) - variance / (TYPICAL_SPREAD * TYPICAL_SPREAD);
            (variance, (prior - Self::with_variance(shifts, variance).1) / 2.0)
        };
        let grid: Vec<(f64, f64)> = variances.map(weigh).collect();
        let best = grid.iter().map(|point| point.1).fold(f64::MIN, f64::max);
        let add =
            |(sum, total), &(variance, fit): &(f64, f64)| (sum + variance * exp(fit - best), total + exp(fit - best));
        let (sum, total) = grid.iter().fold((0.0, 0.0), add);
        Self::with_variance(shifts, sum / total).0
    }

    /// With the deviance, up to a constant.
    fn with_variance(shifts: &[Shift], variance: f64) -> (Self, f64) {
        let (mut score, mut information, mut deviance) = (0.0, f64::MIN_POSITIVE, 0.0);
        for shift in shifts {
            let inflation = shift.dispersion(variance) + variance * shift.information;
            score += shift.score / inflation;
            information += shift.information / inflation;
            deviance += log(inflation) + ratio(shift.score * shift.score, shift.information * inflation);
        }
        let learned = Self { mean: score / information, variance, error: (1.0 / information).sqrt() };
        (learned, deviance + log(information) - score * score / information)
    }

    /// The normal model's posterior, whose prior variance a few EM steps fit to the group.
    pub fn predict(&self, shift: Shift) -> Prediction {
        let dispersion = shift.dispersion(self.variance);
        let given = |variance: f64| {
            let borrowed = dispersion / (dispersion + variance * shift.information);
            let shift = borrowed * (self.mean + variance * shift.score / dispersion);
            Prediction { shift, variance: borrowed * variance, borrowed }
        };
        (0..3).fold(given(self.variance), |last, _| {
            let square = (last.shift - self.mean) * (last.shift - self.mean) + last.variance;
            given(((FREEDOM * self.variance + square) / (FREEDOM + 1.0)).max(self.variance))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::random::{Random, fraction};

    #[test]
    fn finds_the_mean_and_spread_and_shrinks_as_the_normal_model_says() {
        let mut random = Random::new(0);
        let mut normal = || (0..12).map(|_| fraction(random.bits())).sum::<f64>() - 6.0;
        let draw = |_| Shift { score: 4.0 * (0.3 + 0.7 * normal()) + 2.0 * normal(), information: 4.0, squares: 0.0 };
        let shifts = Shifts::learn(&(0..2000).map(draw).collect::<Vec<_>>());
        assert!((shifts.mean - 0.3).abs() < 0.1 && (shifts.variance.sqrt() - 0.7).abs() < 0.1);
        assert!((shifts.error - ((shifts.variance + 0.25) / 2000.0).sqrt()).abs() < 1e-9);
        let own = shifts.variance / (shifts.variance + 0.25);
        let [near, far] = [0.8, 4.0].map(|x| shifts.predict(Shift { score: 4.0 * x, information: 4.0, squares: 0.0 }));
        assert!((near.shift - (own * 0.8 + (1.0 - own) * shifts.mean)).abs() < 1e-12);
        assert!((near.borrowed + own - 1.0).abs() < 1e-12 && far.borrowed < near.borrowed / 2.0);
    }
}
