//! The checks' working model of who is positive: a logistic regression on the ranking and the leading features.
//!
//! Estimates are right whatever it says, and a poor one costs only precision.

use serde::{Deserialize, Serialize};

use super::Ranker;
use crate::design::records::{Accuracy, Record};
use crate::kernels::parallel::{self, PIECE};
use crate::stats::curve::Curve;
use crate::stats::isotonic::label_rates;
use crate::stats::logistic::{Case, Logistic, Prior};
use crate::stats::odds::to_odds;
use crate::stats::{Count, mean, median, ratio};
use crate::table::Group;
use crate::table::column::Column;
use crate::table::values::Values;

/// Labelling favours the obvious cases, so before any check c is taken to be this share of the rate among the top labels.
const TYPICAL_FREQUENCY: f64 = 0.65;
/// A leak or a given score can label the top in full, which says nothing of c.
const HIGHEST_RATE: f64 = 0.8;
/// Rows that look nothing like the labelled ones are still given this share of the mean odds, and those of a few labels.
const FLOOR: f64 = 0.02;
const STRAY_LABELS: f64 = 3.0;
/// Before any check, the log odds that a typical label is true, and how they rise with those of an unlabelled row.
const TRUE_LABEL: [f64; 2] = [2.0, 0.4];
/// The prior's standard deviations: of the intercept, and of the ranking's slope and the leading covariate's.
const INTERCEPT_SPREAD: f64 = 2.0;
const SLOPE_SPREAD: f64 = 0.5;
const MOST_COVARIATES: usize = 16;
/// Enough rows to find a covariate's centre and spread.
const SCALE_ROWS: usize = 256;
/// No row lies more than this many standard deviations out, so that none rules the regression.
const FURTHEST: f64 = 3.0;

#[derive(Serialize, Deserialize)]
pub struct WorkingModel {
    /// For each bin, the log odds of a positive that the labels suggest.
    guesses: Vec<f64>,
    /// Their means among the unlabelled and the labelled rows, which have a regression each.
    centres: [f64; 2],
    pub covariates: Vec<Covariate>,
    fits: Vec<Logistic>,
}

/// A feature that the ranking leans on. Rows of equal score still differ in it, and so may their classes.
#[derive(Serialize, Deserialize)]
pub struct Covariate {
    /// Its place in `candidates`.
    column: usize,
    /// Its share of the forest's gain.
    pub importance: f64,
    median: f64,
    /// One over the median distance from it, and over the standard deviation after `squashed`.
    scales: [f64; 2],
}

/// The features, and then the effort and the weight, which may both go with the class.
fn candidates<'a>(group: &Group<'a>) -> impl Iterator<Item = Column<'a>> {
    group.features.iter().copied().chain(group.effort).chain(group.weight)
}

impl WorkingModel {
    /// `curve` is the sample's, and `rows` are some of it in a random order. `checks` come with their bins.
    pub fn fit(
        group: &Group,
        ranker: &Ranker,
        curve: &Curve,
        rows: &[u32],
        checks: &[(Record, u8)],
        accuracy: Accuracy,
    ) -> Self {
        let leading = ranker.leading_features().into_iter().take(MOST_COVARIATES);
        let others = (group.features.len()..candidates(group).count()).map(|column| (column, 0.0));
        let rows = &rows[..rows.len().min(SCALE_ROWS)];
        let covariates = others.chain(leading).filter_map(|(column, share)| Covariate::new(group, column, share, rows));
        let guesses = guesses(curve);
        let centre = |class: usize| {
            mean(&curve.bins.iter().map(|bin| bin.classes()[class]).collect::<Vec<_>>(), guesses.iter().copied())
        };
        let mut model =
            Self { centres: [0, 1].map(centre), guesses, covariates: covariates.collect(), fits: Vec::new() };

        for (labeled, [intercept, slope]) in [(false, [model.centres[0], 1.0]), (true, TRUE_LABEL)] {
            let prior = |mean: f64, spread: f64| Prior { mean, precision: 1.0 / (spread * spread) };
            // Less important features are less likely to matter.
            let of_covariate = |rank: usize| prior(0.0, SLOPE_SPREAD / libm::cbrt((1 + rank) as f64));
            let first = [prior(intercept, INTERCEPT_SPREAD), prior(slope, SLOPE_SPREAD)];
            let priors: Vec<Prior> = first.into_iter().chain((0..model.covariates.len()).map(of_covariate)).collect();
            let own = || checks.iter().filter(|(record, _)| record.labeled == labeled);
            let rows: Vec<u32> = own().map(|(record, _)| record.row as u32).collect();
            let terms = model.terms(group, &rows, own().map(|&(_, bin)| (bin, labeled)));
            let outcomes = own().map(|(record, _)| accuracy.outcome(record.result == Some(true)));
            let case = |(terms, outcome)| Case { terms, outcome, weight: 1.0 };
            let cases: Vec<Case> = terms.chunks(priors.len()).zip(outcomes).map(case).collect();
            model.fits.push(Logistic::fit(&cases, &priors));
        }
        model
    }

    /// The terms of `rows`, one row after another. `places` are their bins and labels.
    fn terms(&self, group: &Group, rows: &[u32], places: impl Iterator<Item = (u8, bool)>) -> Vec<f64> {
        let width = 2 + self.covariates.len();
        let mut terms = vec![1.0; rows.len() * width];
        for (terms, (bin, labeled)) in terms.chunks_mut(width).zip(places) {
            terms[1] = self.guesses[usize::from(bin)] - self.centres[usize::from(labeled)];
        }
        for (at, covariate) in (2..).zip(&self.covariates) {
            terms.chunks_mut(width).zip(covariate.of(group, rows)).for_each(|(terms, value)| terms[at] = value);
        }
        terms
    }

    /// Each row's chance of being positive.
    pub fn chances(&self, group: &Group, bins: &[u8], labeled: &[bool]) -> Vec<f64> {
        let pieces = bins.chunks(PIECE).zip(labeled.chunks(PIECE)).zip((0..).step_by(PIECE));
        let chances = parallel::map(bins.len(), pieces, |((bins, labeled), first): (_, u32)| {
            let rows: Vec<u32> = (first..).take(bins.len()).collect();
            let terms = self.terms(group, &rows, bins.iter().copied().zip(labeled.iter().copied()));
            let rows = terms.chunks(2 + self.covariates.len()).zip(labeled);
            rows.map(|(terms, &labeled)| self.fits[usize::from(labeled)].chance(terms)).collect::<Vec<_>>()
        });
        chances.concat()
    }

    /// The share of a check's residual that the fit has taken up.
    pub fn leverage(&self, group: &Group, record: &Record, bin: u8) -> f64 {
        let terms = self.terms(group, &[record.row as u32], [(bin, record.labeled)].into_iter());
        let fit = &self.fits[usize::from(record.labeled)];
        let chance = fit.chance(&terms);
        chance * (1.0 - chance) * fit.information.quadratic(&terms)
    }
}

/// The odds that an unlabelled row is positive are those of a label, over those of c.
fn guesses(curve: &Curve) -> Vec<f64> {
    let (rates, mut labels) = (label_rates(curve), 0.0);
    let top_quarter = curve.bins.iter().position(|bin| {
        labels += bin.labeled;
        labels >= curve.count.labeled / 4.0
    });
    let c = TYPICAL_FREQUENCY * rates[top_quarter.unwrap_or(0)].min(HIGHEST_RATE);
    let Count { labeled, .. } = curve.count;
    let floor = curve.sampling.0 * ratio(FLOOR * labeled + STRAY_LABELS.min(labeled), curve.count.unlabeled());
    rates.iter().map(|rate| libm::log((to_odds(rate.min(0.99)) + floor) / to_odds(c))).collect()
}

impl Covariate {
    /// None for text, and for a column that hardly varies.
    fn new(group: &Group, column: usize, importance: f64, rows: &[u32]) -> Option<Self> {
        let source = candidates(group).nth(column).filter(|source| !matches!(source.values(), Values::Text(_)))?;
        let mut values = source.gather(rows, &mut Vec::new()).to_vec();
        values.retain(|value| value.is_finite());
        let centre = median(&mut values);
        let mut distances: Vec<f64> = values.iter().map(|value| (value - centre).abs()).filter(|&d| d > 0.0).collect();
        let mut covariate = Self { column, importance, median: centre, scales: [1.0 / median(&mut distances), 1.0] };
        let squares: f64 = values.iter().map(|&value| covariate.squashed(value) * covariate.squashed(value)).sum();
        covariate.scales[1] = (values.len() as f64 / squares).sqrt();
        covariate.scales.iter().all(|scale| scale.is_normal()).then_some(covariate)
    }

    /// From -1 to 1, much as a rank would be. A missing value is in the middle.
    fn squashed(&self, value: f64) -> f64 {
        let distance = ((value - self.median) * self.scales[0]).clamp(-1e9, 1e9);
        if distance.is_nan() { 0.0 } else { distance / (2.0 + distance.abs()) }
    }

    /// The values of `rows`, with a standard deviation of about 1.
    pub fn of(&self, group: &Group, rows: &[u32]) -> Vec<f64> {
        let mut values = Vec::new();
        candidates(group).nth(self.column).into_iter().for_each(|column| _ = column.gather(rows, &mut values));
        values.into_iter().map(|value| (self.squashed(value) * self.scales[1]).clamp(-FURTHEST, FURTHEST)).collect()
    }
}
