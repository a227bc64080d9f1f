//! One group in, a value for each row out.

use super::examine;
use crate::error::Result;
use crate::evidence::histogram::Histogram;
use crate::kernels::parallel;
use crate::kernels::simd::vectorized;
use crate::options::{Design, Options};
use crate::rank::Ranking;
use crate::report::{Estimate, Posterior, label_chances, top_chance};
use crate::sample::Observations;
use crate::sample::weights::Factor;
use crate::table::Group;

const PIECE: usize = 1 << 14;

/// Each row's chance of being labelled. The rows of a unit share their mean.
pub fn score(group: &Group, options: &Options) -> Result<Vec<f64>> {
    let observations = Observations::new(group, options.seed)?;
    if observations.total.labeled == 0 || observations.total.unlabeled() == 0 {
        return Ok(vec![observations.total.rate(); group.n_rows()]);
    }
    let ranking = Ranking::new(group, &observations, options.max_rows(), options.seed)?;
    let histogram = Histogram::new(group, &observations, &ranking, &ranking.edges)?;
    Ok(ranking.interpolate(&label_chances(&histogram, options.design)))
}

/// Each row's chance of being positive, given its label too. It is NaN where there is no estimate.
pub fn posterior(group: &Group, options: &Options) -> Result<Vec<f64>> {
    let observations = Observations::new(group, options.seed)?;
    if observations.total.unlabeled() == 0 && options.design == Design::Single {
        return Ok(vec![1.0; group.n_rows()]);
    }
    let (ranking, histogram, hidden, top) = match group.known_prior()? {
        Some(prior) => {
            let ranking = Ranking::new(group, &observations, options.max_rows(), options.seed)?;
            let histogram = Histogram::new(group, &observations, &ranking, &ranking.edges)?;
            let known = Estimate::new(&histogram.total(), crate::report::Status::Ok, Some(prior), None, options.design);
            (Some(ranking), histogram, known.hidden_positives, 1.0)
        }
        None if group.prior.is_some() => return Ok(vec![f64::NAN; group.n_rows()]),
        None => {
            let (ranking, evidence) = examine(group, &observations, options)?;
            let hidden = Estimate::from_evidence(&evidence, options).hidden_positives;
            let top = evidence.ceiling().map_or(1.0, top_chance);
            (ranking, evidence.histogram, hidden, top)
        }
    };
    let (Some(hidden), Some(ranking)) = (hidden, ranking) else { return Ok(vec![f64::NAN; group.n_rows()]) };

    let weights = Factor::weights(group)?;
    let scale = weights.largest().max(f64::MIN_POSITIVE);
    let mut is_known = group.labeled.to_vec();
    let mut counted: Vec<f64> = is_known
        .iter()
        .enumerate()
        .map(|(row, &known)| if known { 0.0 } else { weights.of_row(row) / scale })
        .collect();
    if observations.are_units() {
        observations.for_each(|unit| {
            let weight = if unit.labeled { 0.0 } else { weights.of(&observations, &unit) / scale };
            for (nth, entry) in observations.rows(&unit).iter().enumerate() {
                let row = entry.row as usize;
                (is_known[row], counted[row]) = (unit.labeled, if nth == 0 { weight } else { 0.0 });
            }
        });
    }
    let mut chances = ranking.interpolate(&Posterior::new(&histogram, hidden, top, options.design).chances);
    // A sample of a group holds its share of the hidden positives.
    let present = weights.total(&observations, group.labeled).over(histogram.total().mass)[0];
    add_up_to(&mut chances, &counted, hidden * present / scale);
    chances.iter_mut().zip(is_known).for_each(|(chance, known)| *chance = chance.max(known.into()));
    Ok(chances)
}

/// Nudges `chances`, keeping their order, until their sum with `weights`, which are from 0 to 1, is `total`.
pub fn add_up_to(chances: &mut [f64], weights: &[f64], total: f64) {
    // Whole numbers add up to the same in any row order.
    const UNIT: f64 = (1u64 << 48) as f64;
    let sums = parallel::map(chances.len(), chances.chunks(PIECE).zip(weights.chunks(PIECE)), |(chances, weights)| {
        let terms = chances
            .iter()
            .zip(weights)
            .map(|(&p, weight)| [1.0, p, p * (1.0 - p)].map(|term| (term * weight * UNIT) as i64));
        terms.fold([0; 3], |sums, terms| [0, 1, 2].map(|which| sums[which] + terms[which]))
    });
    let [count, sum, spread] =
        [0, 1, 2].map(|which| sums.iter().map(|sums| i128::from(sums[which])).sum::<i128>() as f64 / UNIT);
    // Shifting the odds spares sure rows. Only what that can't close is spread evenly.
    let shift = ((total - sum) / spread.max(1e-300)).clamp(-1.0, 1.0);
    let sum = sum + shift * spread;
    let (shrink, lift) =
        if sum > total { (total / sum, 0.0) } else { (1.0, (total - sum) / (count - sum).max(1e-300)) };
    vectorized!(_ => for p in chances {
        let shifted = *p + shift * *p * (1.0 - *p);
        *p = (shifted * shrink + (1.0 - shifted) * lift).clamp(0.0, 1.0);
    });
}
