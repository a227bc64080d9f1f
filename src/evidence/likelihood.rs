//! How well each label frequency explains a ranking.

use super::curve::Segment;
use super::prior::{BLOCKS, CHAINS, ODDS, STATES, TOP_BLOCKS};
use crate::kernels::float::{ln_1p, rough_exp};
use crate::sample::Sampling;

/// Values of c that are tried at once.
pub const CELLS: usize = 32;
type Cells = [f32; CELLS];

pub struct Blocks {
    pub blocks: [Segment; BLOCKS],
    pub sampling: Sampling,
    /// What each of the top blocks costs a chain if it is not pure there.
    pub impurity: f32,
}

/// For each c, the chance of the blocks' counts: the forward algorithm of a hidden Markov model, for each kind of chain.
#[inline(always)]
pub fn likelihoods(counts: &Blocks, centres: &[f64; CELLS]) -> [f64; CELLS] {
    let Blocks { blocks, sampling, impurity } = counts;
    // The odds that a row on each state is unlabelled, and what a labelled and an unlabelled row cost in log-likelihood.
    let (mut against, mut costs) = ([[0f32; CELLS]; STATES], [[[0f32; CELLS]; 2]; STATES]);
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

    let chains = &*CHAINS;
    let mut chances = [[[0f32; CELLS]; STATES]; 2];
    let mut likelihoods = [1f64; CELLS];
    let mut fits = [[0f32; CELLS]; STATES];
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
        // The top state stands for all higher odds too, and pays for fitting any of them.
        for cell in 0..CELLS {
            fits[STATES - 1][cell] =
                0.3 * if against[STATES - 1][cell] < own_odds { 1.0 } else { fits[STATES - 1][cell] };
        }

        let mut totals = [0f32; CELLS];
        for (chances, chain) in chances.iter_mut().zip(chains) {
            // A chain never goes down, so the higher states can be overwritten first.
            for to in (0..STATES).rev() {
                let reached = match index.checked_sub(1) {
                    None => [chain.start[to]; CELLS],
                    Some(step) => weighted_sum(&chances[..=to], &chain.steps[step][to]),
                };
                let weight = if to > 0 && index < TOP_BLOCKS { *impurity } else { 1.0 };
                for cell in 0..CELLS {
                    chances[to][cell] = reached[cell] * fits[to][cell] * weight;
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
