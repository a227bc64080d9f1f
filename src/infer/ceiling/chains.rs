//! What label-rate curves look like before the data is seen.
//!
//! The label rate is c / (1 + g), where g, the odds that a row is negative, only grows down a ranking. g is the latent state
//! of a Markov chain with one step for each block of labels. The numbers were chosen on the data in `docs/benchmarks.md`.

use std::sync::LazyLock;

use libm::{exp, log};

/// The shares of all labels at which blocks end: fine at the top, where c is read, and at the foot, where a cliff shows.
pub const BLOCK_ENDS: [f64; BLOCKS + 1] =
    [0.0, 0.004, 0.015, 0.05, 0.12, 0.22, 0.35, 0.5, 0.63, 0.74, 0.83, 0.9, 0.95, 0.98, 1.0];
pub const BLOCKS: usize = 14;
/// The first state is pure. The others' odds are evenly spaced in their logarithm, over this range.
pub const STATES: usize = 24;
const ODDS_RANGE: [f64; 2] = [0.004, 40.0];
/// An impure chain starts on the odds g with a chance in proportion to g^-this × e^-g.
const START_POWER: f64 = 0.8;

/// A number that changes by a constant factor from the first label to the last.
#[derive(Clone, Copy)]
struct Trend {
    first: f64,
    last: f64,
}

impl Trend {
    fn at(self, share: f64) -> f64 {
        self.first * exp(share * log(self.last / self.first))
    }
}

/// One kind of curve.
struct Kind {
    weight: f64,
    /// The chance that the top of the ranking is pure.
    pure: f64,
    /// The mean step in the log odds, for each unit of the logit of the share of labels.
    drift: Trend,
    /// The drift grows with this power of the odds.
    feedback: f64,
    /// How often the chain leaps to any higher state, for each unit of the share of labels.
    leaps: Trend,
}

/// Classes that shade into each other: the rate slides all the way.
const SLIDE: Kind = Kind {
    weight: 0.6,
    pure: 0.1,
    drift: Trend { first: 0.3, last: 5.0 },
    feedback: -0.15,
    leaps: Trend { first: 0.04, last: 0.08 },
};
/// Classes that lie apart: the rate stays level and then falls off a cliff.
const CLIFF: Kind = Kind {
    weight: 0.4,
    pure: 0.96,
    drift: Trend { first: 0.055, last: 5.5 },
    feedback: 0.2,
    leaps: Trend { first: 0.07, last: 27.0 },
};
/// The weight of a third kind, which is pure down to the last label. Without it, few labels always suggest a slope.
pub const SHEER: f32 = 0.35;

pub struct Chain {
    pub start: [f32; STATES],
    /// `steps[block][to][from]`, for each block after the first.
    pub steps: Vec<[[f32; STATES]; STATES]>,
}

pub static CHAINS: LazyLock<[Chain; 2]> = LazyLock::new(|| [SLIDE, CLIFF].map(|kind| kind.chain()));
/// The odds of a negative on each state.
pub static ODDS: LazyLock<[f32; STATES]> =
    LazyLock::new(|| std::array::from_fn(|state| if state == 0 { 0.0 } else { exp(log_odds(state)) as f32 }));

/// The prior density of c, up to a factor: between uniform in c and uniform in its logarithm.
pub fn density(c: f64) -> f64 {
    const POWER: f64 = -0.6;
    libm::pow(c, POWER)
}

/// How far the rows after the last label bear out a cliff. As positives, they would have had `missing` labels.
pub fn cliff_weight(missing: f64) -> f64 {
    /// The weight is a half at about this many, and never quite 0, since one false label can lie anywhere.
    const HALF: f64 = 19.0;
    const STRAY: f64 = 0.5;
    (missing + STRAY) / (missing + HALF)
}

/// The blocks that `impurity_weight` applies to.
pub const TOP_BLOCKS: usize = 4;

/// Very many labels make a sharper ranking than the chains expect, so each impure top block loses up to `LOSS` of its chance.
pub fn impurity_weight(labels: f64) -> f32 {
    const MANY_LABELS: f64 = 8000.0;
    const LOSS: f64 = 0.55;
    (1.0 - LOSS * labels * labels / (labels * labels + MANY_LABELS * MANY_LABELS)) as f32
}

fn log_odds(state: usize) -> f64 {
    log(ODDS_RANGE[0]) + log(ODDS_RANGE[1] / ODDS_RANGE[0]) * state as f64 / (STATES - 1) as f64
}

/// Chances in proportion to `weight`, for the states from `lowest` up.
fn chances(lowest: usize, weight: impl Fn(usize) -> f64) -> [f64; STATES] {
    let total: f64 = (lowest..STATES).map(&weight).sum();
    std::array::from_fn(|state| if state < lowest { 0.0 } else { weight(state) / total })
}

impl Kind {
    fn chain(&self) -> Chain {
        let mut start = chances(1, |state| exp(-START_POWER * log_odds(state) - exp(log_odds(state))))
            .map(|chance| chance * (1.0 - self.pure));
        start[0] = self.pure;
        let middle = |block: usize| (BLOCK_ENDS[block] + BLOCK_ENDS[block + 1]) / 2.0;
        let steps = (1..BLOCKS).map(|block| self.step(middle(block - 1), middle(block))).collect();
        Chain { start: start.map(|chance| (chance * self.weight) as f32), steps }
    }

    fn step(&self, before: f64, share: f64) -> [[f32; STATES]; STATES] {
        let distance = log(share / (1.0 - share)) - log(before / (1.0 - before));
        let leap = 1.0 - exp(-self.leaps.at(share) * (share - before));
        let mut step = [[0.0; STATES]; STATES];
        for from in 0..STATES {
            let mean = self.drift.at(share) * exp(self.feedback * log_odds(from)) * distance;
            let drifted = chances(from, |to| exp((log_odds(from) - log_odds(to)) / mean));
            for (to, row) in step.iter_mut().enumerate().skip(from) {
                row[from] = ((1.0 - leap) * drifted[to] + leap / (STATES - from) as f64) as f32;
            }
        }
        step
    }
}
