//! How many labels there would be if every row had had the same effort.

use super::histogram::{Bin, Histogram};
use crate::design::Observations;
use crate::design::weights::Factor;
use crate::error::Result;
use crate::options::Design;
use crate::rank::Ranking;
use crate::stats::Count;
use crate::table::Group;

/// A stretch of bins needs this many labels, and the effort of this many typical rows, before its effort is divided by.
const STRETCH: Count<f64> = Count { rows: 10.0, labeled: 5.0 };
/// Added to each effort before it is inverted, as a share of the labelled rows' mean, so that no label counts for too many.
const EFFORT_FLOOR: f64 = 0.05;

/// The sum of the labels' weights, and of their squares, had every row had the labelled rows' mean effort.
///
/// In each stretch of `bins` this is its weight times labels over effort, which also reaches rows that had no effort. That
/// ratio is read from `rated`, which holds the same rows with any weights.
pub fn at_even_effort(bins: &[Bin], rated: &[Bin], design: Design) -> [f64; 2] {
    let total = |sums: fn(&Bin) -> Count<f64>| bins.iter().map(sums).sum::<Count<f64>>();
    let (count, effort) = (total(|bin| bin.count), total(|bin| bin.effort));
    let (per_effort, mut left) = (count.over(effort)[1], count.labeled);
    let (mut stretch, mut rates, mut sums) = (Bin::default(), Bin::default(), [0.0; 2]);
    for (&bin, &rated) in bins.iter().zip(rated).filter(|(bin, _)| bin.count.rows > 0.0) {
        if left <= 0.0 {
            break;
        }
        stretch += bin;
        rates += rated;
        left -= bin.count.labeled;
        let is_enough =
            stretch.count.labeled >= STRETCH.labeled && design.described(stretch.effort) * per_effort >= STRETCH.rows;
        if is_enough || left < 0.5 {
            let effort = design.described(rates.mass_effort) * per_effort;
            let (factor, labels) =
                if effort > 0.0 { (design.described(stretch.mass) / effort, rates) } else { (1.0, stretch) };
            sums = [sums[0] + factor * labels.mass.labeled, sums[1] + factor * factor * labels.square_mass.labeled];
            (stretch, rates) = Default::default();
        }
    }
    sums
}

/// Scales `mass_effort` to the positives' own effort, which differs from their bins' if, say, the ill visit more often.
///
/// Weighting each row by one over its effort, as Horvitz and Thompson do, gives label rates that are right either way, but
/// noisier. The correction is shrunk by its noise, which is added to the labels' design effect.
pub fn calibrate(
    histogram: &mut Histogram,
    group: &Group,
    observations: &Observations,
    ranking: &Ranking,
    design: Design,
) -> Result<()> {
    let (weights, efforts) = (Factor::weights(group)?, Factor::efforts(group)?);
    if !efforts.varies() {
        return Ok(());
    }
    let total = histogram.total();
    let typical = total.effort.over(total.count)[1];
    let (mut inverse, mut drawn) = (vec![Bin::default(); histogram.bins.len()], Bin::default());
    for (observation, &score) in ranking.sample.observations.iter().zip(&ranking.sample.scores) {
        let (weight, effort) = (weights.sum(observations, observation), efforts.of(observations, observation));
        drawn += Bin::of(observation.labeled, weight, effort);
        inverse[ranking.edges.bin(score)] +=
            Bin::of(observation.labeled, weight / (effort / typical + EFFORT_FLOOR), effort);
    }
    inverse.iter_mut().for_each(|bin| *bin = bin.scaled(total.mass.over(drawn.mass), [1.0; 2]));
    let [plain, right] = [&histogram.bins, &inverse].map(|rated| at_even_effort(&histogram.bins, rated, design));
    if plain[0] <= 0.0 || right[0] <= 0.0 {
        return Ok(());
    }
    // As in Hausman's test, the variance of the difference is the difference of the variances.
    let [of_plain, of_right] = [plain, right].map(|[sum, squares]| squares / sum / sum);
    let (log, variance) = (libm::log(plain[0] / right[0]), (of_right - of_plain).max(0.0));
    let trust = log * log / (log * log + variance).max(f64::MIN_POSITIVE);
    for bin in &mut histogram.bins {
        bin.mass_effort = bin.mass_effort.times([libm::exp(trust * log); 2]);
        bin.square_mass = bin.square_mass.times([1.0, 1.0 + variance / of_plain]);
    }
    Ok(())
}
