//! The posterior of the label frequency c, summed over every curve that falls from it.

use serde::{Deserialize, Serialize};

use super::curve::{Curve, Segment};
use super::likelihood::{Blocks, CELLS, likelihoods};
use super::prior::{BLOCK_ENDS, impurity_weight};
use crate::kernels::simd::vectorized;
use crate::sample::Sampling;
use crate::stats::wilson;

/// Each label also moves its neighbours' scores, so the labels say less than independent ones would.
const INFORMATION_PER_LABEL: f64 = 0.7;
/// The prior of c is this power of it: between uniform in c and uniform in its logarithm.
const PRIOR_POWER: f64 = -0.75;
/// How closely a state can be asked to match a block's fall from the top rate.
const STATE_SLACK: f64 = 0.2;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FrequencyPosterior {
    edges: Vec<f64>,
    /// The chance that c is below each edge.
    cumulative: Vec<f64>,
}

impl FrequencyPosterior {
    pub fn new(curve: &Curve) -> Self {
        let sampling = curve.sampling;
        // c can't be below the labelled share.
        let least = sampling.to_population(curve.count.rate());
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
        let blocks = Blocks { blocks, sampling, impurity: impurity_weight(curve.count.labeled) };
        let mut posterior = Self::on_grid(&blocks, sampling.to_population(lowest).max(least), highest);
        // With many labels, nearly everything falls in a few cells.
        for _ in 0..3 {
            let first = posterior.cumulative.partition_point(|&below| below < 1e-5).saturating_sub(2);
            let last = (posterior.cumulative.partition_point(|&below| below < 1.0 - 1e-4) + 1).min(CELLS);
            if last - first > CELLS / 2 {
                break;
            }
            posterior = Self::on_grid(&blocks, posterior.edges[first], posterior.edges[last]);
        }
        posterior
    }

    /// The c that has this chance of being too high.
    pub fn quantile(&self, level: f64) -> f64 {
        let cell = self.cumulative.partition_point(|&below| below < level).clamp(1, CELLS) - 1;
        let within = (level - self.cumulative[cell]) / (self.cumulative[cell + 1] - self.cumulative[cell]).max(1e-300);
        self.edges[cell] + within.clamp(0.0, 1.0) * (self.edges[cell + 1] - self.edges[cell])
    }

    /// The limits of each cell of the grid, and the chance that c is in it.
    pub fn cells(&self) -> impl Iterator<Item = ([f64; 2], f64)> {
        let cells = self.edges.windows(2).zip(self.cumulative.windows(2));
        cells.map(|(edges, below)| ([edges[0], edges[1]], below[1] - below[0]))
    }

    /// Whether a posterior from a file is safe to use.
    pub fn is_valid(&self) -> bool {
        [&self.edges, &self.cumulative].iter().all(|values| values.len() == CELLS + 1)
    }

    fn on_grid(blocks: &Blocks, low: f64, high: f64) -> Self {
        // Cells widen toward high c, where the posterior has its long tail.
        let span = libm::log(high / low);
        let edges: [f64; CELLS + 1] = std::array::from_fn(|edge| {
            (low * libm::exp(span * (edge * edge) as f64 / (CELLS * CELLS) as f64)).min(high)
        });
        let centres: [f64; CELLS] = std::array::from_fn(|cell| (edges[cell] + edges[cell + 1]) / 2.0);
        let likelihoods = vectorized!(_ => likelihoods(blocks, &centres));
        let mut cumulative = [0.0; CELLS + 1];
        for cell in 0..CELLS {
            let prior = (edges[cell + 1] - edges[cell]).max(1e-18) * libm::pow(centres[cell], PRIOR_POWER);
            cumulative[cell + 1] = cumulative[cell] + prior * likelihoods[cell];
        }
        Self { edges: edges.to_vec(), cumulative: cumulative.map(|below| below / cumulative[CELLS]).to_vec() }
    }
}

/// A block's counts, scaled down to what they are worth.
fn discounted(block: Segment, top: Segment, sampling: Sampling) -> Segment {
    let fall = (1.0 - sampling.to_population(block.rate()) / sampling.to_population(top.rate())).max(0.0);
    let slack = (STATE_SLACK * fall) * (STATE_SLACK * fall) / (1.001 - block.rate()) + 1e-5;
    let weight = INFORMATION_PER_LABEL / (1.0 + block.labeled * slack);
    Segment { rows: block.rows * weight, labeled: block.labeled * weight }
}
