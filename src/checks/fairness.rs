//! Whether checks lie along the ranking as a random sample would.

use super::Check;
use super::class::Class;
use crate::stats::{mean, ratio};

/// With fewer checks than this, no test could tell a sample from suspects.
pub const FEWEST_CHECKS: usize = 10;
/// A random sample leans this many standard errors, to either end, about once in 3,000 times.
const UNFAIR_LEAN: f64 = 3.6;
/// It leans this far to the top once in 200 times.
const DOUBTFUL_LEAN: f64 = 2.6;
/// Its Kolmogorov-Smirnov statistic is this high once in 5,000 times.
const UNFAIR_GAP: f64 = 2.15;
/// Both are below this in about four samples of five.
const TYPICAL: f64 = 1.4;
/// A bin with this share of its weight checked was gone through row by row.
const EXHAUSTED: f64 = 0.9;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    /// The checks may be a sample, but look more positive than most do.
    Doubtful,
    Fair,
    Unfair,
}

/// How far checks lie from where they are expected. It adds up across groups.
#[derive(Clone, Default)]
pub struct Imbalance {
    checks: usize,
    /// Of a score that rises with the chance of a positive: the checks' excess, and its second and third cumulants.
    trend: [f64; 3],
    /// The checks' excess weight in each bin.
    excess: Vec<f64>,
    /// The variance of a weighted sum over the checks, for a variance of 1 among rows.
    scale: f64,
}

impl Imbalance {
    /// `masses` is where checks are expected. Their variance is `spread` times that of draws with replacement.
    pub fn new<'a>(masses: &[f64], scores: &[f64], checks: impl Iterator<Item = &'a Check>, spread: f64) -> Self {
        let (mut excess, mut powers, mut count) = (vec![0.0; masses.len()], [0.0; 3], 0);
        for check in checks {
            let weight = check.expanded();
            excess[check.bin] += weight;
            powers = [powers[0] + weight, powers[1] + weight * weight, powers[2] + weight * weight * weight];
            count += 1;
        }
        let per_mass = ratio(powers[0], masses.iter().sum());
        excess.iter_mut().zip(masses).for_each(|(excess, mass)| *excess -= mass * per_mass);
        let centre = mean(masses, scores.iter().copied());
        let deviations = || scores.iter().map(|score| score - centre);
        let scale = powers[1] * spread.max(0.0);
        let trend = [
            excess.iter().zip(deviations()).map(|(excess, deviation)| excess * deviation).sum(),
            scale * (mean(masses, deviations().map(|d| d * d)) + 1e-18),
            powers[2] * spread * spread * mean(masses, deviations().map(|d| d * d * d)),
        ];
        Self { checks: count, trend, excess, scale }
    }

    pub fn add(&mut self, other: &Self) {
        self.excess.resize(self.excess.len().max(other.excess.len()), 0.0);
        self.excess.iter_mut().zip(&other.excess).for_each(|(sum, part)| *sum += part);
        self.trend.iter_mut().zip(other.trend).for_each(|(sum, part)| *sum += part);
        self.checks += other.checks;
        self.scale += other.scale;
    }

    /// The trend in standard errors. A long tail is allowed for by the deviance of a Poisson count with the same skew.
    pub fn lean(&self) -> f64 {
        let [excess, variance, third] = self.trend;
        let z = ratio(excess, variance.sqrt());
        let tail = ratio(z * third, variance * variance.sqrt());
        if tail < 1e-3 { z } else { z * (2.0 * ((1.0 + tail) * libm::log1p(tail) - tail)).sqrt() / tail }
    }

    /// The Kolmogorov-Smirnov statistic.
    fn gap(&self) -> f64 {
        let widen = |(sum, gap): (f64, f64), excess: &f64| (sum + excess, gap.max((sum + excess).abs()));
        ratio(self.excess.iter().fold((0.0, 0.0), widen).1, self.scale.sqrt())
    }

    pub fn is_typical(&self) -> bool {
        self.checks >= FEWEST_CHECKS && self.lean().abs() < TYPICAL && self.gap() < TYPICAL
    }

    fn verdict(&self) -> Verdict {
        match self.lean() {
            lean if lean.abs() > UNFAIR_LEAN || self.gap() > UNFAIR_GAP => Verdict::Unfair,
            lean if lean > DOUBTFUL_LEAN => Verdict::Doubtful,
            _ => Verdict::Fair,
        }
    }
}

/// Which of a group's checks are offered as a sample. The others count only as themselves.
#[derive(Clone, Copy)]
pub struct Offer {
    /// Whether `review` made the sample.
    pub is_planned: bool,
    /// The bins above this one were gone through row by row.
    pub first_bin: usize,
}

impl Offer {
    pub fn holds(self, check: &Check) -> bool {
        check.positive.is_some() && check.chance.is_some() == self.is_planned && check.bin >= self.first_bin
    }
}

/// The sample against the rows, and the picks that were checked against all picks.
#[derive(Clone, Default)]
pub struct Screening([Imbalance; 2]);

impl Screening {
    /// If the checks fail as a whole, those below a top that was checked in full get a second chance.
    pub fn of(class: &Class, scores: &[f64], is_planned: bool) -> (Offer, Self) {
        let whole = Offer { is_planned, first_bin: 0 };
        let screening = Self::new(class, scores, whole);
        if is_planned || screening.verdict() != Verdict::Unfair {
            return (whole, screening);
        }
        let mut checked = vec![0.0; class.masses.len()];
        class.done().for_each(|(check, _)| checked[check.bin] += check.weight);
        let exhausted = checked.iter().zip(&class.masses).take_while(|&(&done, mass)| done >= EXHAUSTED * mass).count();
        // The run ends somewhere within the next bin.
        let rest = Offer { is_planned, first_bin: (exhausted + 1).min(checked.len()) };
        let again = Self::new(class, scores, rest);
        if checked[..exhausted].iter().any(|&done| done > 0.0) && again.checks() >= FEWEST_CHECKS {
            (rest, again)
        } else {
            (whole, screening)
        }
    }

    fn new(class: &Class, scores: &[f64], offer: Offer) -> Self {
        let sample = || class.checks.iter().filter(|check| offer.holds(check));
        let count = sample().count() as f64;
        let mut masses = class.masses.clone();
        masses[..offer.first_bin].fill(0.0);
        // Picks stand for rows that a later ranking orders anew, and may leave out rows that were checked before.
        let finite = if offer.is_planned { 1.0 } else { 1.0 - ratio(count, class.rows) };
        let rows = Imbalance::new(&masses, scores, sample(), finite + count * class.thinning);
        if !offer.is_planned {
            return Self([rows, Imbalance::default()]);
        }
        let picks = || class.checks.iter().filter(|check| check.chance.is_some());
        masses.fill(0.0);
        picks().for_each(|check| masses[check.bin] += check.expanded());
        // A few skipped picks of great weight would pass any limit that assumes a normal sum.
        let skipped = picks().count() as f64 - count;
        let spread = if skipped > 0.0 { ((skipped + FEWEST_CHECKS as f64) / (skipped + count)).min(1.0) } else { 0.0 };
        Self([rows, Imbalance::new(&masses, scores, sample(), spread)])
    }

    pub fn add(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(sum, part)| sum.add(part));
    }

    pub fn checks(&self) -> usize {
        self.0[0].checks
    }

    pub fn verdict(&self) -> Verdict {
        self.0[0].verdict().worse(self.0[1].verdict())
    }
}

impl Verdict {
    pub fn worse(self, other: Self) -> Self {
        if self == Self::Fair || other == Self::Unfair { other } else { self }
    }
}
