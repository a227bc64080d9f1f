//! One group in, a value for each row out.

use super::examine_with_checks;
use crate::checks::Known;
use crate::design::Observations;
use crate::design::weights::Factor;
use crate::error::Result;
use crate::evidence::Profile;
use crate::evidence::histogram::Histogram;
use crate::kernels::parallel::{self, PIECE};
use crate::kernels::simd::vectorized;
use crate::options::{Design, Options};
use crate::rank::Ranking;
use crate::report::{Estimate, Posterior, Status, at_effort, label_chances, top_chance};
use crate::stats::ranks::{Ranked, rank_key, score_of};
use crate::table::Group;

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
    let mut chances =
        chances(group, &observations, options)?.map_or_else(|| vec![f64::NAN; group.n_rows()], |found| found.0);
    Known::new(group, Some(&observations))?.overwrite(&mut chances);
    Ok(chances)
}

/// For each unlabelled row, the expected share of negatives among those that rank as high. It is NaN without a plateau.
pub fn q_value(group: &Group, options: &Options) -> Result<Vec<f64>> {
    let observations = Observations::new(group, options.seed)?;
    let Some((chances, Status::Ok | Status::Verified)) = chances(group, &observations, options)? else {
        return Ok(vec![f64::NAN; group.n_rows()]);
    };
    let Unlabeled { is_member, weights } = Unlabeled::new(group, &observations, &Factor::default());
    let listed: Vec<f64> =
        chances.iter().zip(weights).filter(|(_, weight)| *weight > 0.0).map(|pair| *pair.0).collect();
    let (mut keys, mut q_values, mut rows, mut negatives) = (Vec::new(), Vec::new(), 0.0, 0.0);
    for (key, tie) in Ranked::new(&listed, &vec![false; listed.len()]).ties() {
        rows += f64::from(tie.rows);
        negatives += f64::from(tie.rows) * (1.0 - score_of(key));
        keys.push(key);
        q_values.push((negatives / rows).clamp(0.0, 1.0));
    }
    let pieces = parallel::map(chances.len(), chances.chunks(PIECE).zip(is_member.chunks(PIECE)), |(chances, are)| {
        let of_row = |chance: f64| q_values[keys.partition_point(|&key| key < rank_key(chance))];
        chances.iter().zip(are).map(|(&chance, &is)| if is { of_row(chance) } else { f64::NAN }).collect::<Vec<_>>()
    });
    Ok(pieces.concat())
}

/// The posterior of each row and the status that it rests on, if there is an estimate.
fn chances(group: &Group, observations: &Observations, options: &Options) -> Result<Option<(Vec<f64>, Status)>> {
    let (weights, efforts, design) = (Factor::weights(group)?, Factor::efforts(group)?, options.design);
    let known = Known::new(group, Some(observations))?;
    let is_all_positive = observations.total.unlabeled() == 0 && design == Design::Single && known.is_empty();
    if group.n_rows() == 0 || (is_all_positive && weights.largest() > 0.0) {
        return Ok(Some((vec![1.0; group.n_rows()], Status::AllLabeled)));
    }
    let (ranking, histogram, estimate, top, [calibrated, of_labeled]) = match group.known_prior()? {
        Some(prior) => {
            let ranking = Ranking::new(group, observations, options.max_rows(), options.seed)?;
            let histogram = Histogram::new(group, observations, &ranking, &ranking.edges)?;
            let estimate = Estimate::new(&histogram.total(), Status::Ok, Some(prior), None, design);
            (Some(ranking), histogram, estimate, 1.0, [None, None])
        }
        None if group.prior.is_some() => return Ok(None),
        None => {
            let (ranking, evidence, checks) = examine_with_checks(group, observations, options)?;
            let estimate = checks.estimate(&evidence, options);
            let calibrated = checks.chances(&evidence, estimate);
            let top = evidence.ceiling().map_or(1.0, top_chance);
            (ranking, evidence.histogram, estimate, top, calibrated)
        }
    };
    let (Some(hidden), Some(ranking)) = (estimate.hidden_positives, ranking) else { return Ok(None) };

    let posterior =
        calibrated.map_or_else(|| Posterior::new(&histogram, hidden, top, design), |chances| Posterior { chances });
    let (mut chances, profile) = (ranking.interpolate(&posterior.chances), Profile::new(&histogram, design));
    if efforts.varies() && design == Design::Single {
        let (c, top) = (profile.frequency(hidden), posterior.chances[0].max(top));
        observations.for_each(|observation| {
            let effort = efforts.of(observations, &observation) * profile.per_effort;
            for entry in observations.rows(&observation) {
                chances[entry.row as usize] = at_effort(chances[entry.row as usize], top, c, effort);
            }
        });
    }
    let mut unlabeled = Unlabeled::new(group, observations, &weights);
    let found = known.take(&mut unlabeled.weights);
    // A sample of a group holds its share of the hidden positives.
    let present = weights.total(observations, group.labeled).over(profile.total.mass)[0];
    let total = hidden * present / weights.largest().max(f64::MIN_POSITIVE);
    add_up_to(&mut chances, &unlabeled.weights, (total - found).max(0.0));
    let of_labeled = of_labeled.map(|by_bin| ranking.interpolate(&by_bin));
    for (row, chance) in chances.iter_mut().enumerate().filter(|(row, _)| !unlabeled.is_member[*row]) {
        *chance = of_labeled.as_ref().map_or(1.0, |chances| chances[row]);
    }
    known.overwrite(&mut chances);
    Ok(Some((chances, estimate.status)))
}

/// The rows without a label or, if there are units, the rows of units without one.
struct Unlabeled {
    is_member: Vec<bool>,
    /// As shares of the largest. A unit's is on one of its rows.
    weights: Vec<f64>,
}

impl Unlabeled {
    fn new(group: &Group, observations: &Observations, factor: &Factor) -> Self {
        let scale = 1.0 / factor.largest().max(f64::MIN_POSITIVE);
        let mut is_member: Vec<bool> = group.labeled.iter().map(|labeled| !labeled).collect();
        let weight = |(row, &is_member): (usize, &bool)| f64::from(is_member) * factor.of_row(row) * scale;
        let mut weights: Vec<f64> = is_member.iter().enumerate().map(weight).collect();
        if observations.are_units() {
            observations.for_each(|unit| {
                let weight = f64::from(!unit.labeled) * factor.of(observations, &unit) * scale;
                for (nth, entry) in observations.rows(&unit).iter().enumerate() {
                    let row = entry.row as usize;
                    (is_member[row], weights[row]) = (!unit.labeled, if nth == 0 { weight } else { 0.0 });
                }
            });
        }
        Self { is_member, weights }
    }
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
