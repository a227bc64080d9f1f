//! The ceiling: the level that the label rate falls from. Its posterior is summed over every curve that does so.
//!
//! In this module it is called c, which it is if the top can be pure.

mod chains;
mod likelihood;

use crate::kernels::simd::vectorized;
use crate::stats::curve::{Curve, Sampling, Segment};
use crate::stats::distribution::Distribution;
use crate::stats::wilson;
pub use chains::BLOCK_ENDS;
use chains::{cliff_weight, density, impurity_weight};
use likelihood::{Blocks, CELLS, likelihoods};

/// Each label also moves its neighbours' scores, so the labels say less than independent ones would.
const INFORMATION_PER_LABEL: f64 = 0.7;
/// The states are coarse, so a block's rate gets an error of this share of its fall from the top rate.
const STATE_SLACK: f64 = 0.2;
/// The squared relative error of a block's rate that no number of labels removes.
const LEAST_SLACK: f64 = 1e-5;
/// The grid starts this many standard errors below the rate of the top half of the labels.
const GRID_BELOW: f64 = 4.5;
/// It ends at this multiple of the highest rate seen, plus `GRID_ABOVE` standard errors. A higher c would only say that no
/// row is likely to be positive.
const GRID_REACH: f64 = 2.0;
const GRID_ABOVE: f64 = 3.0;
/// A grid that is too coarse is drawn again, up to `ZOOMS` times, without tails that have these chances.
const TAILS: [f64; 2] = [1e-5, 1e-4];
const ZOOMS: usize = 3;

pub struct Ceiling {
    pub level: Distribution,
    /// The chance that the curve is a slide, and not a plateau with a cliff.
    pub slide: f64,
}

impl Ceiling {
    pub fn new(curve: &Curve) -> Self {
        let (sampling, top) = (curve.sampling, curve.shares(0.0, 0.5));
        let blocks = std::array::from_fn(|block| {
            discounted(curve.shares(BLOCK_ENDS[block], BLOCK_ENDS[block + 1]), top, sampling)
        });
        let blocks = Blocks { blocks, sampling, impurity: impurity_weight(curve.count.labeled) };
        let tail = (curve.count.rows - curve.shares(0.0, 1.0).rows).max(0.0);

        // c can't be below the labelled share.
        let least = sampling.to_population(curve.count.rate());
        let lowest = sampling.to_population(wilson(top.rate(), top.rows * INFORMATION_PER_LABEL, -GRID_BELOW));
        let tops = BLOCK_ENDS[1..].iter().map(|&end| curve.shares(0.0, end));
        let seen = sampling.to_population(tops.map(|top| wilson(top.rate(), top.rows, GRID_ABOVE)).fold(0.0, f64::max));
        let mut posterior = Self::on_grid(&blocks, tail, lowest.max(least), (GRID_REACH * seen.max(least)).min(1.0));
        // With many labels, nearly everything falls in a few cells.
        for _ in 0..ZOOMS {
            let first = posterior.level.cumulative.partition_point(|&below| below < TAILS[0]).saturating_sub(2);
            let last = (posterior.level.cumulative.partition_point(|&below| below < 1.0 - TAILS[1]) + 1).min(CELLS);
            if last - first > CELLS / 2 {
                break;
            }
            posterior = Self::on_grid(&blocks, tail, posterior.level.edges[first], posterior.level.edges[last]);
        }
        posterior
    }

    /// `tail` is the number of rows after the last label.
    fn on_grid(blocks: &Blocks, tail: f64, low: f64, high: f64) -> Self {
        // Cells widen toward high c, where the posterior has its long tail.
        let span = libm::log(high / low);
        let edge = |edge: usize| (low * libm::exp(span * (edge * edge) as f64 / (CELLS * CELLS) as f64)).min(high);
        let edges: Vec<f64> = (0..=CELLS).map(edge).collect();
        let centres: [f64; CELLS] = std::array::from_fn(|cell| (edges[cell] + edges[cell + 1]) / 2.0);
        let likelihoods = vectorized!(_ => likelihoods(blocks, &centres));
        let (mut cumulative, mut slides) = (vec![0.0; CELLS + 1], 0.0);
        for (cell, [slide, cliff]) in likelihoods.into_iter().enumerate() {
            let prior = (edges[cell + 1] - edges[cell]).max(1e-18) * density(centres[cell]);
            let cliff = cliff * cliff_weight(tail * blocks.sampling.to_sample(centres[cell]));
            cumulative[cell + 1] = cumulative[cell] + prior * (slide + cliff);
            slides += prior * slide;
        }
        let total = cumulative[CELLS];
        cumulative.iter_mut().for_each(|below| *below /= total);
        Self { level: Distribution { edges, cumulative }, slide: slides / total }
    }
}

/// A block's counts, scaled down until their binomial variance holds the model's errors too.
fn discounted(block: Segment, top: Segment, sampling: Sampling) -> Segment {
    let fall = (1.0 - sampling.to_population(block.rate()) / sampling.to_population(top.rate())).max(0.0);
    let slack = (STATE_SLACK * fall) * (STATE_SLACK * fall) / (1.001 - block.rate()) + LEAST_SLACK;
    block.times([INFORMATION_PER_LABEL / (1.0 + block.labeled * slack); 2])
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 20,000 rows whose label rate is `rate` of their place from 0 to 1.
    fn posterior(rate: impl Fn(f64) -> f64, kept: [f64; 2]) -> Ceiling {
        let bins: Vec<Segment> =
            (0..200).map(|bin| Segment { rows: 100.0, labeled: 100.0 * rate(f64::from(bin) / 200.0) }).collect();
        Ceiling::new(&Curve::new(&bins, kept))
    }

    #[test]
    fn a_plateau_gives_its_level_however_it_was_sampled() {
        for kept in [[1.0, 1.0], [0.1, 0.5]] {
            let found = posterior(|place| if place < 0.3 { 0.4 } else { 0.0 }, kept);
            assert!((found.level.quantile(0.5) - 0.4).abs() < 0.005 && found.slide < 0.1);
            assert!(found.level.quantile(0.025) < 0.4 && 0.4 < found.level.quantile(0.975));
            assert!((found.level.cells().map(|cell| cell.1).sum::<f64>() - 1.0).abs() < 1e-12);
        }
    }

    #[test]
    fn a_slope_is_a_slide_from_about_its_top() {
        let found = posterior(|place| 0.5 * (-5.0 * place).exp(), [1.0; 2]);
        assert!((found.level.quantile(0.5) - 0.5).abs() < 0.05 && found.slide > 0.99);
    }
}
