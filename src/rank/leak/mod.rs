//! Recognises a column that gives labels away, which no estimate of c should rest on.
//!
//! Some of its values are all but fully labelled, far more than the best-ranked other rows, and the values next to them are
//! ordinary. Where obvious cases are all labelled, the values next to them are labelled often too.

mod levels;
mod numbers;

use super::{Ranker, Ranking};
use crate::design::Observations;
use crate::options::Design;
use crate::stats::curve::{Curve, Sampling, Segment};
use crate::stats::{Count, wilson};
use crate::table::Group;
use crate::table::values::Values;

const ALL_BUT_FULL: f64 = 0.97;
/// The top of the ranking may hold a leak and a few other rows.
const FULL_TOP: f64 = 0.95;
/// A run of values grows while it adds rows with this label rate.
const NEARLY_FULL: f64 = 0.9;
/// The log-likelihood ratio that a leak must reach, beyond the logarithm of the number of sets that it was picked from.
const SURPRISE: f64 = 6.0;
/// The ratio at which a run's neighbours count as raised, and a full top as worth a look: about 3 standard errors.
const HINT: f64 = 5.0;
/// The fewest rows that a rate is compared on. A level with fewer than half as many is pooled with other rare ones.
const FEWEST: usize = 10;
/// How many of the most important features are searched if the top of the ranking is full, and how many otherwise.
const SEARCHED: [usize; 2] = [10, 2];
/// Unlabelled case-control rows may hold no positive, so there a set with more of the labels than this is no leak.
const MOST_OF_THE_CASES: f64 = 0.7;

pub fn is_leaking(
    group: &Group,
    observations: &Observations,
    (ranking, ranker): (&Ranking, &Ranker),
    curve: &Curve,
    design: Design,
) -> bool {
    let is_suspect = has_full_top(curve);
    if !is_suspect && curve.count.labeled < FEWEST as f64 {
        return false;
    }
    let search = Search { observations, ranking, all: ranking.sample.count(), curve, design };
    let features = ranker.leading_features().into_iter().take(SEARCHED[usize::from(!is_suspect)]);
    let mut columns = features.map(|(feature, _)| group.features[feature]).chain(group.score.filter(|_| is_suspect));
    columns.any(|column| match column.values() {
        Values::Text(_) => is_suspect && search.among_levels(&search.levels(column)),
        _ => {
            let values = search.numbers(column);
            (is_suspect || search.has_full_stretch(&values)) && search.among_numbers(&values)
        }
    })
}

/// Whether some top of the ranking is nearly full, and the rows after it are not.
fn has_full_top(curve: &Curve) -> bool {
    let mut top = Segment::default();
    curve.bins.iter().any(|&bin| {
        top += bin;
        curve.sampling.to_population(top.rate()) >= FULL_TOP && {
            let next = curve.rows(top.rows, top.rows + compared_with(top.rows));
            top.rate() > next.rate() && top.surprise(wilson(next.rate(), next.rows.max(1.0), 1.0)) > HINT
        }
    })
}

/// How many of the best-ranked other rows a set is compared with.
fn compared_with(rows: f64) -> f64 {
    (rows / 2.0).max(3.0 * FEWEST as f64)
}

struct Search<'a> {
    observations: &'a Observations,
    ranking: &'a Ranking,
    all: Count,
    curve: &'a Curve,
    design: Design,
}

impl Search<'_> {
    fn labeled(&self) -> &[bool] {
        &self.ranking.sample.labeled
    }

    fn by_observation<T>(&self, values: Vec<T>, summary: impl Fn(&[T]) -> T) -> Vec<T> {
        if !self.observations.are_units() {
            return values;
        }
        let mut rest = values.as_slice();
        let of_unit = |unit| summary(rest.split_off(..self.observations.examples(unit).len()).unwrap_or_default());
        self.ranking.sample.observations.iter().map(of_unit).collect()
    }

    /// Positive where the population's label rate is above `NEARLY_FULL`.
    fn gain(&self, count: Count) -> f64 {
        let Sampling(kept) = self.curve.sampling;
        f64::from(count.labeled) * kept * (1.0 - NEARLY_FULL) - f64::from(count.unlabeled()) * NEARLY_FULL
    }

    /// Whether a set is all but fully labelled beyond chance. `choices` is the log of how many sets it was picked from.
    fn gives_away(&self, is_inside: impl Fn(usize) -> bool, choices: f64) -> bool {
        let sample = &self.ranking.sample;
        let members = || (0..sample.labeled.len()).map(|nth| (is_inside(nth), sample.scores[nth], sample.labeled[nth]));
        let set: Segment = members().filter(|member| member.0).map(|member| member.2).collect::<Count>().into();
        let is_everything =
            self.design == Design::CaseControl && set.labeled > MOST_OF_THE_CASES * f64::from(self.all.labeled);
        if is_everything || self.curve.sampling.to_population(set.rate()) < ALL_BUT_FULL {
            return false;
        }
        let mut others = vec![Segment::default(); self.ranking.edges.n_bins()];
        for (_, score, labeled) in members().filter(|member| !member.0) {
            others[self.ranking.edges.bin(score)] += Count::of_row(labeled).into();
        }
        // If few positives are left, only the rows that hold them say how often a positive is labelled.
        let others = Curve::new(&others, [1.0; 2]);
        let holding = if others.count.labeled > 0.0 { others.shares(0.0, 0.5).rows } else { f64::INFINITY };
        let best = others.rows(0.0, compared_with(set.rows).min(holding));
        let usual = wilson(best.rate(), best.rows.max(1.0), 1.0);
        usual < set.rate() && set.surprise(usual) > SURPRISE + choices
    }
}
