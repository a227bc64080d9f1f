//! The posterior of the label frequency c, summed over every curve that falls from it.

use super::Sampling;
use super::prior::{BLOCK_ENDS, BLOCKS, ODDS, RUNGS, WALKS};
use crate::bitmap::wilson;
use crate::curve::{Curve, Stretch};
use crate::float::{ln_1p, rough_exp};
use crate::simd::vectorized;

/// Values of c that are tried at once.
const CELLS: usize = 32;
type Cells = [f32; CELLS];

/// Each label also moves its neighbours' scores, so the labels say less than independent ones would.
const INFORMATION_PER_LABEL: f64 = 0.7;
/// The prior of c is this power of it: between uniform in c and uniform in its logarithm.
const PRIOR_POWER: f64 = -0.75;
/// How closely a rung can be asked to match a block's fall from the top rate.
const RUNG_SLACK: f64 = 0.2;

pub struct Posterior {
    edges: [f64; CELLS + 1],
    /// The chance that c is below each edge.
    cumulative: [f64; CELLS + 1],
}

impl Posterior {
    /// `least` is the labelled share, which c can't be below.
    pub fn new(curve: &Curve, sampling: Sampling, least: f64) -> Self {
        let top = curve.shares(0.0, 0.5);
        let blocks = std::array::from_fn(|block| {
            discounted(curve.shares(BLOCK_ENDS[block], BLOCK_ENDS[block + 1]), top, sampling)
        });
        let lowest = wilson(top.rate(), top.rows * INFORMATION_PER_LABEL, -4.5);
        // Far above every rate that was seen, c would only say that no row is likely to be positive.
        let seen = |&end: &f64| {
            let top = curve.shares(0.0, end);
            wilson(top.rate(), top.rows, 3.0)
        };
        let highest =
            (2.0 * sampling.to_population(BLOCK_ENDS[1..].iter().map(seen).fold(0.0, f64::max)).max(least)).min(1.0);
        let mut posterior = Self::on_grid(&blocks, sampling, sampling.to_population(lowest).max(least), highest);
        // With many labels, nearly everything falls in a few cells.
        for _ in 0..3 {
            let first = posterior.cumulative.partition_point(|&below| below < 1e-5).saturating_sub(2);
            let last = (posterior.cumulative.partition_point(|&below| below < 1.0 - 1e-4) + 1).min(CELLS);
            if last - first > CELLS / 2 {
                break;
            }
            posterior = Self::on_grid(&blocks, sampling, posterior.edges[first], posterior.edges[last]);
        }
        posterior
    }

    /// The c that has this chance of being too high.
    pub fn quantile(&self, level: f64) -> f64 {
        let cell = self.cumulative.partition_point(|&below| below < level).clamp(1, CELLS) - 1;
        let within = (level - self.cumulative[cell]) / (self.cumulative[cell + 1] - self.cumulative[cell]).max(1e-300);
        self.edges[cell] + within.clamp(0.0, 1.0) * (self.edges[cell + 1] - self.edges[cell])
    }

    fn on_grid(blocks: &[Stretch; BLOCKS], sampling: Sampling, low: f64, high: f64) -> Self {
        // Cells widen toward high c, where the posterior has its long tail.
        let span = libm::log(high / low);
        let edges: [f64; CELLS + 1] = std::array::from_fn(|edge| {
            (low * libm::exp(span * (edge * edge) as f64 / (CELLS * CELLS) as f64)).min(high)
        });
        let centres: [f64; CELLS] = std::array::from_fn(|cell| (edges[cell] + edges[cell + 1]) / 2.0);
        let likelihoods = vectorized!(_ => likelihoods(blocks, sampling, &centres));
        let mut cumulative = [0.0; CELLS + 1];
        for cell in 0..CELLS {
            let prior = (edges[cell + 1] - edges[cell]).max(1e-18) * libm::pow(centres[cell], PRIOR_POWER);
            cumulative[cell + 1] = cumulative[cell] + prior * likelihoods[cell];
        }
        Self { edges, cumulative: cumulative.map(|below| below / cumulative[CELLS]) }
    }
}

/// A block's counts, scaled down to what they are worth.
fn discounted(block: Stretch, top: Stretch, sampling: Sampling) -> Stretch {
    let fall = (1.0 - sampling.to_population(block.rate()) / sampling.to_population(top.rate())).max(0.0);
    let slack = (RUNG_SLACK * fall) * (RUNG_SLACK * fall) / (1.001 - block.rate()) + 1e-5;
    let weight = INFORMATION_PER_LABEL / (1.0 + block.labeled * slack);
    Stretch { rows: block.rows * weight, labeled: block.labeled * weight }
}

/// For each c, the chance of the blocks' counts: the forward algorithm of a hidden Markov model, for each kind of walk.
#[inline(always)]
fn likelihoods(blocks: &[Stretch; BLOCKS], sampling: Sampling, centres: &[f64; CELLS]) -> [f64; CELLS] {
    // The odds that a row on each rung is unlabelled, and what a labelled and an unlabelled row cost in log-likelihood.
    let (mut against, mut costs) = ([[0f32; CELLS]; RUNGS], [[[0f32; CELLS]; 2]; RUNGS]);
    let (mut pure, mut slope) = ([0f32; CELLS], [0f32; CELLS]);
    for cell in 0..CELLS {
        slope[cell] = (sampling.0 / centres[cell]) as f32;
        pure[cell] = (sampling.0 * (1.0 - centres[cell]) / centres[cell]).max(1e-20) as f32;
    }
    for ((against, costs), odds) in against.iter_mut().zip(&mut costs).zip(&*ODDS) {
        for cell in 0..CELLS {
            against[cell] = pure[cell] + slope[cell] * odds;
            costs[0][cell] = ln_1p(against[cell]);
            costs[1][cell] = ln_1p(1.0 / against[cell]);
        }
    }

    let walks = &*WALKS;
    let mut chances = [[[0f32; CELLS]; RUNGS]; 2];
    let mut likelihoods = [1f64; CELLS];
    let mut fits = [[0f32; CELLS]; RUNGS];
    for (index, block) in blocks.iter().enumerate() {
        let (labeled, unlabeled) = (block.labeled as f32, (block.rows - block.labeled).max(0.0) as f32);
        let own_odds = (unlabeled / labeled).max(1e-20);
        let least_cost = labeled * ln_1p(own_odds) + unlabeled * ln_1p(1.0 / own_odds);
        for (fits, costs) in fits.iter_mut().zip(&costs) {
            for cell in 0..CELLS {
                let log = least_cost - labeled * costs[0][cell] - unlabeled * costs[1][cell];
                // The floor keeps clear of subnormal numbers, which are slow.
                fits[cell] = rough_exp(if log > -30.0 { log } else { -30.0 });
            }
        }
        // The top rung stands for all higher odds too, and pays for fitting any of them.
        for cell in 0..CELLS {
            fits[RUNGS - 1][cell] = 0.3 * if against[RUNGS - 1][cell] < own_odds { 1.0 } else { fits[RUNGS - 1][cell] };
        }

        let mut totals = [0f32; CELLS];
        for (chances, walk) in chances.iter_mut().zip(walks) {
            // A walk never goes down, so the higher rungs can be overwritten first.
            for to in (0..RUNGS).rev() {
                let reached = match index.checked_sub(1) {
                    None => [walk.start[to]; CELLS],
                    Some(step) => weighted_sum(&chances[..=to], &walk.steps[step][to]),
                };
                for cell in 0..CELLS {
                    chances[to][cell] = reached[cell] * fits[to][cell];
                    totals[cell] += chances[to][cell];
                }
            }
        }
        for cell in 0..CELLS {
            likelihoods[cell] *= f64::from(totals[cell]);
            totals[cell] = 1.0 / totals[cell];
        }
        for chances in chances.as_flattened_mut() {
            for cell in 0..CELLS {
                chances[cell] = chances[cell] * totals[cell] + 1e-15;
            }
        }
    }
    likelihoods
}

#[inline(always)]
fn weighted_sum(rows: &[Cells], weights: &[f32]) -> Cells {
    let mut sum = [0.0; CELLS];
    for (row, weight) in rows.iter().zip(weights) {
        for cell in 0..CELLS {
            sum[cell] += row[cell] * weight;
        }
    }
    sum
}
