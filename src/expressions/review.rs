//! Which rows to check: uncertain ones most often (Neyman's allocation), spread over the ranking and the leading features.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::design::Observations;
use crate::design::chunk::Chunk;
use crate::design::records::{Accuracy, Record, Records};
use crate::design::strata::{self, AXES, Candidate};
use crate::error::Result;
use crate::fit::{Fit, Task};
use crate::infer::checks::frame::Expansion;
use crate::infer::interval::cluster_variance;
use crate::kernels::random::mix;
use crate::options::Options;
use crate::stats::{normal, ratio};
use crate::table::Group;

/// On real labels the top of a ranking is seldom pure, so no unlabelled row is taken to be surer than this.
const SUREST: f64 = 0.75;
/// This share of the picks is spread evenly, for the positives that look like no labelled row.
const EVEN_SHARE: f64 = 0.08;
/// How much the leading feature counts in forming strata, where the ranking counts 1.
const FEATURE_PULL: f64 = 0.6;
/// The places along an axis for each standard deviation.
const PLACES: f64 = 4096.0;
const LARGEST_SIZE: f64 = 1e9;

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Review {
    /// The most rows to pick, unless `width` is given.
    pub n: usize,
    /// The width that the interval is to have.
    pub width: Option<f64>,
    /// Whether labelled rows are left out.
    pub trust_labels: bool,
}

impl Default for Review {
    fn default() -> Self {
        Self { n: 200, width: None, trust_labels: false }
    }
}

/// A row or unit, with the working model's chance and what it should get of the picks.
struct Row {
    record: Record,
    chance: f64,
    size: f64,
}

/// Each row's chance of being picked if it was, and otherwise NaN. One row stands for a unit.
pub fn review(group: &Group, options: &Options, review: Review) -> Result<Vec<f64>> {
    let fit = Fit::of_group(&Chunk::of(group), options, Task { plans_checks: true, ..Task::default() })?;
    let mut chances = vec![f64::NAN; group.n_rows()];
    let Some((placer, working)) = fit.placer().and_then(|placer| Some((placer, placer.rules.working.as_ref()?))) else {
        return Ok(chances);
    };
    let observations = Observations::as_declared(group, options.seed)?;
    let scores = placer.ranker.held_out_scores(group, Some(&observations).filter(|found| found.are_units()));
    let bins = placer.ranker.bins(&scores);
    let (predicted, records, mut rows) =
        (placer.rules.predictions(group, &bins, &observations), Records::new(group)?, Vec::new());
    observations.for_each(|observation| {
        let record = records.of_unit(observations.rows(&observation));
        let chance = if record.labeled && review.trust_labels { 1.0 } else { predicted[record.row] };
        rows.extend((record.weight > 0.0).then_some(Row { record, chance, size: 0.0 }));
    });

    let is_earlier_pick = |record: &Record| match record.result {
        Some(_) => options.random_checks || record.chance.is_some(),
        None => placer.rules.has_picks && record.chance.is_some(),
    };
    let is_open = |row: &Row| {
        row.record.result.is_none() && !is_earlier_pick(&row.record) && !(row.record.labeled && review.trust_labels)
    };
    allocate(rows.iter_mut().filter(|row| is_open(row)).collect(), Accuracy(options.check_accuracy));
    let n_earlier = rows.iter().filter(|row| is_earlier_pick(&row.record)).count();
    let n = review
        .width
        .map_or(review.n, |width| needed(&rows, width, group.cluster.is_some(), options).saturating_sub(n_earlier));
    let open = [false, true]
        .map(|labeled| rows.iter().filter(|row| row.record.labeled == labeled && is_open(row)).collect::<Vec<_>>());

    for (labeled, (open, n)) in [false, true].into_iter().zip(open.iter().zip(split(n, &open))) {
        let places = places(open, &bins, placer.rules.n_bins);
        let largest = open.iter().map(|row| row.size).fold(0.0, f64::max);
        let heaviest = open.iter().map(|row| row.record.weight).fold(0.0, f64::max);
        let candidate = |(nth, &&Row { record, size, .. }): (usize, &&Row)| {
            let (score, mut place) = (scores[record.row], [0; AXES]);
            place[0] = (placer.ranker.edges.interpolate(&places, score) * 12f64.sqrt() * PLACES) as i16;
            // A stratum's rows have one chance, so their weights should be alike too.
            place[1] = if record.weight < heaviest { (libm::log(record.weight / heaviest) * PLACES) as i16 } else { 0 };
            let lot = mix(mix(mix(options.seed, n_earlier as u64), score.to_bits()), nth as u64);
            Candidate { row: record.row as u32, size: (size / largest * LARGEST_SIZE).max(1.0) as u32, place, lot }
        };
        let mut candidates: Vec<Candidate> = open.iter().enumerate().map(candidate).collect();
        let numbers: Vec<u32> = candidates.iter().map(|candidate| candidate.row).collect();
        let leading: Vec<_> = working.covariates.iter().filter(|covariate| covariate.importance > 0.0).collect();
        for (axis, covariate) in (2..AXES).zip(&leading) {
            let pull = FEATURE_PULL * PLACES * covariate.importance / leading[0].importance;
            candidates
                .iter_mut()
                .zip(covariate.of(group, &numbers))
                .for_each(|(one, value)| one.place[axis] = (value * pull) as i16);
        }
        let mut picks = Vec::new();
        strata::sample(&mut candidates, n, &mut |row, chance| picks.push((row as usize, chance)));

        let earlier: Vec<&Record> = rows
            .iter()
            .map(|row| &row.record)
            .filter(|record| record.labeled == labeled && is_earlier_pick(record))
            .collect();
        let n_rows = rows
            .iter()
            .filter(|row| {
                row.record.labeled == labeled && (is_earlier_pick(&row.record) || row.record.result.is_none())
            })
            .count();
        let earlier =
            earlier.iter().map(|record| (record.row, record.chance.unwrap_or(earlier.len() as f64 / n_rows as f64)));
        combined(earlier.collect(), picks, n_rows as f64).for_each(|(row, chance)| chances[row] = chance);
    }
    Ok(chances)
}

/// Gives each row a size in proportion to its weight times the standard deviation of its outcome.
fn allocate(mut rows: Vec<&mut Row>, accuracy: Accuracy) {
    let deviation = |row: &Row| {
        let chance = if row.record.labeled { row.chance } else { (row.chance / (1.0 - row.chance)).min(SUREST) };
        (chance * (1.0 - chance) + accuracy.noise(chance)).sqrt()
    };
    let mean = ratio(
        rows.iter().map(|row| row.record.weight * deviation(row)).sum(),
        rows.iter().map(|row| row.record.weight).sum(),
    );
    rows.iter_mut()
        .for_each(|row| row.size = row.record.weight * ((1.0 - EVEN_SHARE) * deviation(row) + EVEN_SHARE * mean));
}

/// The picks of the unlabelled and of the labelled rows. Each class gets one if it can, so that all rows have a chance.
fn split(n: usize, open: &[Vec<&Row>; 2]) -> [usize; 2] {
    let [unlabeled, labeled] = open.each_ref().map(|rows| rows.iter().map(|row| row.size).sum::<f64>());
    let due = ((n as f64 * ratio(labeled, unlabeled + labeled)).round() as usize).max(1).min(n.saturating_sub(1));
    let of_labeled = due.max(n.saturating_sub(open[0].len())).min(open[1].len());
    [n - of_labeled, of_labeled]
}

/// For each bin, the share of the picks that lies below its middle.
fn places(rows: &[&Row], bins: &[u8], n_bins: usize) -> Vec<f64> {
    let mut sizes = vec![0.0; n_bins];
    rows.iter().for_each(|row| sizes[usize::from(bins[row.record.row])] += row.size);
    let (total, mut above) = (sizes.iter().sum(), 0.0);
    let place = |size: &f64| {
        above += size;
        1.0 - ratio(above - size / 2.0, total)
    };
    sizes.iter().map(place).collect()
}

/// How many picks the working model expects an interval of this `width` to need.
///
/// With chances in proportion to the sizes a, n picks have the variance (Σ a)(Σ w² σ² / a) / n - Σ w² σ².
fn needed(rows: &[Row], width: f64, has_clusters: bool, options: &Options) -> usize {
    let weight = |row: &Row| row.record.weight * if row.record.labeled { options.design.counts_labels() } else { 1.0 };
    let sum = |term: &dyn Fn(&Row) -> f64| rows.iter().map(term).sum::<f64>();
    let (total, accuracy) = (sum(&weight), Accuracy(options.check_accuracy));
    let prior = ratio(sum(&|row| weight(row) * row.chance), total);
    let (mut of_rows, mut critical, mut clusters) =
        (sum(&|row| (weight(row) * (row.chance - prior)).powi(2)), options.z(), BTreeMap::new());
    if has_clusters {
        rows.iter()
            .for_each(|row| *clusters.entry(row.record.cluster).or_default() += weight(row) * (row.chance - prior));
        let (variance, freedom) = cluster_variance(&clusters, |_| None);
        (of_rows, critical) = (variance, normal::student(critical, freedom));
    }
    // The rows' own variance, Σ w² σ², is the part that the last term takes away.
    let spread = sum(&|row| {
        ratio(weight(row).powi(2) * (row.chance * (1.0 - row.chance) + accuracy.noise(row.chance)), row.size)
    });
    let allowed = (width * total / 2.0 / critical).powi(2) - of_rows;
    if allowed > 0.0 { (sum(&|row| row.size) * spread / allowed).ceil().max(1.0) as usize } else { usize::MAX }
}

/// One chance for each pick of two waves, the second drawn from what the first left of `n_rows`.
///
/// The first wave estimates any total, and so does the second with the first as known rows. These chances give their
/// weighted mean, as in Des Raj's (1956) estimator. A first wave that missed some rows can only be known rows.
fn combined(first: Vec<(usize, f64)>, second: Vec<(usize, f64)>, n_rows: f64) -> impl Iterator<Item = (usize, f64)> {
    let is_short = Expansion::new(n_rows, first.iter().map(|pick| (1.0, pick.1))).is_short(0.0);
    let likeliest = second.iter().map(|pick| pick.1).fold(0.0, f64::max);
    let share = ratio(first.len() as f64, (first.len() + second.len()) as f64).min(1.0 - likeliest);
    let share = if is_short && !second.is_empty() { 0.0 } else { share };
    let first = first.into_iter().map(move |(row, chance)| (row, chance / (share + (1.0 - share) * chance)));
    first.chain(second.into_iter().map(move |(row, chance)| (row, (chance / (1.0 - share)).min(1.0))))
}
