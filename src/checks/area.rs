//! One group's direct estimate: the model's mean over its unchecked rows, plus the model's mean miss on its sample.

use super::calibration::{Calibration, Draw};
use super::class::Class;
use super::fairness::Offer;
use super::sharing::Shift;
use crate::stats::odds::{to_chance, to_odds};
use crate::stats::{mean, ratio};

/// The variance is this mix of the observed misses' and the model's, so that a lucky sample doesn't claim certainty.
pub const OBSERVED_SHARE: f64 = 0.5;

/// Shares and misses are per unit of unchecked weight.
#[derive(Clone, Copy, Default)]
pub struct Area {
    pub unchecked: f64,
    /// The model's mean of p, and of p (1 - p).
    pub expected: f64,
    pub doubt: f64,
    /// The variance that no model removes: the unchecked rows' own luck, and the sampling for the ranking.
    pub noise: f64,
    pub draws: usize,
    pub shift: Shift,
    /// The Hájek mean of the sample's misses.
    pub miss: f64,
    /// The weight that the sample was drawn from, less its own: the unchecked rows, and those checked after the draw.
    pub frame: f64,
    /// The total miss on the latter. The sample stands for them already, so it mustn't be counted twice.
    pub later_miss: f64,
    /// The same weight as the picks' chances have it. It is more than `frame` if they stand for other groups too.
    pub reach: f64,
    /// A typical draw's share of `miss`.
    pub step: f64,
    /// How fast the variance of `miss` grows with the share: its third cumulant over its second, under the model.
    pub skew: f64,
}

impl Area {
    /// `later` is the share of the checks outside the sample that could have been picked for it.
    pub fn new(class: &Class, offer: Offer, draws: &[Draw], model: &Calibration, factor: f64, later: f64) -> Self {
        let (unchecked, shares) = (class.unchecked(), class.unchecked_shares());
        let chances = || model.odds.iter().map(|odds| to_chance(odds * factor));
        let (expected, doubt) = (mean(&shares, chances()), mean(&shares, chances().map(|p| p * (1.0 - p))));
        let luck = ratio(doubt, class.effective_rows * ratio(unchecked, class.mass));
        let noise = luck + class.thinning * expected * (1.0 - expected);
        let mut area =
            Self { unchecked, expected, doubt, noise, draws: draws.len(), frame: unchecked, ..Self::default() };
        for (check, positive) in class.done().filter(|(check, _)| !offer.holds(check)) {
            area.frame += later * check.weight;
            area.later_miss += later * check.weight * (positive - to_chance(model.odds[check.bin] * factor));
        }
        let mut variance = 0.0;
        for (draw, share) in draws.iter().zip(area.shares(draws)) {
            let part = share * share * draw.chance * (1.0 - draw.chance);
            variance += part;
            area.skew += part * share * (1.0 - 2.0 * draw.chance);
            area.miss += share * draw.miss();
            area.step += share * share * share;
            area.shift.add(draw.outcome(), draw.chance);
        }
        let picks = class.checks.iter().filter(|check| check.chance.is_some()).map(|check| check.expanded());
        let own: f64 = draws.iter().map(|draw| draw.check.weight).sum();
        let reach = if offer.is_planned { picks.sum::<f64>() - own } else { area.frame };
        Self { reach, step: area.step.sqrt(), skew: ratio(area.skew, variance), ..area }
    }

    /// The share of the frame that each draw stands for.
    fn shares(&self, draws: &[Draw]) -> Vec<f64> {
        let checks = || draws.iter().map(|draw| draw.check);
        let [own, expanded]: [f64; 2] = [checks().map(|c| c.weight).sum(), checks().map(|c| c.expanded()).sum()];
        // Where all of a group was checked, its draws may still stand for other groups' rows.
        let (scale, itself) = if self.frame > 0.0 { (ratio(self.frame + own, expanded), 1.0) } else { (1.0, 0.0) };
        let others: Vec<f64> = checks().map(|c| (scale * c.expanded() - itself * c.weight).max(0.0)).collect();
        let total = others.iter().sum();
        others.into_iter().map(|weight| ratio(weight, total)).collect()
    }

    /// How far the unchecked rows' share is from `expected`, by this group's checks alone.
    pub fn direct_miss(&self) -> f64 {
        ratio(self.frame * self.miss - self.later_miss, self.unchecked)
    }

    /// The variance of `miss`, with the model moved to a mean of `level`.
    pub fn miss_variance(&self, draws: &[Draw], level: f64, unexplained: f64) -> f64 {
        let factor = if self.unchecked > 0.0 { to_odds(level) / to_odds(self.expected) } else { 1.0 };
        let term = |(draw, share): (&Draw, f64)| {
            let chance = to_chance(to_odds(draw.chance) * factor);
            // A fit hides part of each miss, as its leverage measures.
            let miss = (draw.outcome() - chance - draw.adjustment) / (1.0 - draw.leverage).max(0.5);
            let modelled = unexplained * chance * (1.0 - chance);
            share * share * (OBSERVED_SHARE * miss * miss + (1.0 - OBSERVED_SHARE) * modelled)
        };
        draws.iter().zip(self.shares(draws)).map(term).sum()
    }
}
