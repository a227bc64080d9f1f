//! How well each label frequency explains a ranking.

use super::chains::{BLOCKS, CHAINS, ODDS, SHEER, STATES, TOP_BLOCKS};
use crate::kernels::float::{ln_1p, rough_exp};
use crate::stats::curve::{Sampling, Segment};

/// Values of c that are tried at once.
pub const CELLS: usize = 32;
type Cells = [f32; CELLS];
/// The last state also stands for all higher odds. Its likelihood is the best of theirs, times this Occam factor.
const CATCH_ALL: f32 = 0.3;
/// Floors on a block's log-likelihood and on a state's chance, which keep clear of subnormal numbers. Those are slow.
const LEAST_LOG: f32 = -30.0;
const LEAST_CHANCE: f32 = 1e-15;

pub struct Blocks {
    pub blocks: [Segment; BLOCKS],
    pub sampling: Sampling,
    /// What each of the top blocks costs a chain if it is not pure there.
    pub impurity: f32,
}

/// For each c, the likelihood of the blocks under a slide and under a cliff, relative to each block's own rate.
///
/// This is the forward algorithm of a hidden Markov model with binomial counts (Rabiner, 1989).
#[inline(always)]
pub fn likelihoods(counts: &Blocks, centres: &[f64; CELLS]) -> [[f64; 2]; CELLS] {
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
    let (mut sheer, mut likelihoods) = ([SHEER; CELLS], [1f64; CELLS]);
    let mut fits = [[0f32; CELLS]; STATES];
    for (index, block) in blocks.iter().enumerate() {
        let (labeled, unlabeled) = (block.labeled as f32, (block.rows - block.labeled).max(0.0) as f32);
        let own_odds = (unlabeled / labeled).max(1e-20);
        let least_cost = labeled * ln_1p(own_odds) + unlabeled * ln_1p(1.0 / own_odds);
        for (fits, costs) in fits.iter_mut().zip(&costs) {
            for cell in 0..CELLS {
                let log = least_cost - labeled * costs[0][cell] - unlabeled * costs[1][cell];
                fits[cell] = rough_exp(if log > LEAST_LOG { log } else { LEAST_LOG });
            }
        }
        for cell in 0..CELLS {
            fits[STATES - 1][cell] =
                CATCH_ALL * if against[STATES - 1][cell] < own_odds { 1.0 } else { fits[STATES - 1][cell] };
        }

        for cell in 0..CELLS {
            sheer[cell] *= fits[0][cell];
        }
        let mut totals = sheer;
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
        for chances in chances.as_flattened_mut().iter_mut().chain([&mut sheer]) {
            for cell in 0..CELLS {
                chances[cell] = chances[cell] * totals[cell] + LEAST_CHANCE;
            }
        }
    }
    let [slide, cliff] = chances.each_ref().map(|chances| weighted_sum(chances, &[1.0; STATES]));
    std::array::from_fn(|cell| {
        [slide[cell], cliff[cell] + sheer[cell]].map(|share| f64::from(share) * likelihoods[cell])
    })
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

#[cfg(test)]
mod tests {
    use super::*;

    /// The forward algorithm as a textbook has it.
    fn plain(counts: &Blocks, c: f64) -> [f64; 2] {
        let fit = |block: &Segment, state: usize| {
            let log = |rate: f64| block.labeled * rate.ln() + block.unlabeled() * (1.0 - rate).ln();
            let rate = counts.sampling.to_sample(c / (1.0 + f64::from(ODDS[state])));
            let (rate, factor) = if state + 1 < STATES { (rate, 1.0) } else { (rate.min(block.rate()), CATCH_ALL) };
            f64::from(factor) * (log(rate) - log(block.rate())).exp()
        };
        let [slide, cliff] = CHAINS.each_ref().map(|chain| {
            let mut chances = chain.start.map(f64::from);
            for (index, block) in counts.blocks.iter().enumerate() {
                if index > 0 {
                    let step = &chain.steps[index - 1];
                    chances = step.map(|to| to.iter().zip(chances).map(|(&step, from)| f64::from(step) * from).sum());
                }
                for (state, chance) in chances.iter_mut().enumerate() {
                    let impurity = if state > 0 && index < TOP_BLOCKS { counts.impurity } else { 1.0 };
                    *chance *= fit(block, state) * f64::from(impurity);
                }
            }
            chances.iter().sum::<f64>()
        });
        [slide, cliff + f64::from(SHEER) * counts.blocks.iter().map(|block| fit(block, 0)).product::<f64>()]
    }

    #[test]
    fn agrees_with_the_forward_algorithm_in_double_precision() {
        let centres = std::array::from_fn(|cell| 0.3 + cell as f64 / 160.0);
        for (ratio, slope) in [(1.0, 0.0), (1.0, 0.02), (0.3, 0.005), (1.0, 0.4)] {
            let sampling = Sampling(ratio);
            let rate = |block: usize| sampling.to_sample(0.4 / (1.0 + slope * (block * block) as f64));
            let blocks = std::array::from_fn(|block| Segment { rows: 8.0 / rate(block), labeled: 8.0 });
            let counts = Blocks { blocks, sampling, impurity: 0.8 };
            for (found, c) in likelihoods(&counts, &centres).into_iter().zip(centres) {
                let expected = plain(&counts, c);
                // Each of the blocks takes an exponential that is good to three digits.
                let slack = 1e-3 * BLOCKS as f64 * (expected[0] + expected[1]);
                assert!(
                    [0, 1].iter().all(|&kind| (found[kind] - expected[kind]).abs() < slack),
                    "{found:?} {expected:?}"
                );
            }
        }
    }

    #[test]
    fn every_step_is_a_distribution_that_never_goes_down() {
        for step in CHAINS.iter().flat_map(|chain| &chain.steps) {
            for from in 0..STATES {
                assert!((step[from..].iter().map(|to| to[from]).sum::<f32>() - 1.0).abs() < 1e-5);
            }
        }
    }
}
