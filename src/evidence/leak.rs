//! Recognises a column that gives labels away, which no estimate of c should rest on.
//!
//! Some of its values are all but fully labelled, far more than the best-ranked other rows, and the values next to them are
//! ordinary. Where obvious cases are all labelled, the values next to them are labelled often too.

use super::curve::{Curve, Segment};
use crate::kernels::float::ordered;
use crate::options::Design;
use crate::rank::Ranking;
use crate::sample::{Observations, Sampling};
use crate::stats::{Count, wilson};
use crate::table::Group;
use crate::table::column::Column;
use crate::table::values::{MISSING, Values};

const ALL_BUT_FULL: f64 = 0.97;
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
    ranking: &Ranking,
    curve: &Curve,
    design: Design,
) -> bool {
    let search = Search { observations, ranking, all: ranking.sample.labeled.iter().copied().collect(), curve, design };
    let is_suspect = has_full_top(curve);
    let features = ranking.leading_features(SEARCHED[usize::from(!is_suspect)]).into_iter();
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
        curve.sampling.to_population(top.rate()) >= NEARLY_FULL && {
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
    ranking: &'a Ranking<'a>,
    all: Count,
    curve: &'a Curve,
    design: Design,
}

impl Search<'_> {
    fn labeled(&self) -> &[bool] {
        &self.ranking.sample.labeled
    }

    /// Each observation's value. A unit has the mean of those that its rows have.
    fn numbers(&self, column: Column) -> Vec<f64> {
        let mut values = Vec::new();
        column.gather(&self.ranking.rows, &mut values);
        self.by_observation(values, |values| {
            let present = values.iter().filter(|value| !value.is_nan());
            present.clone().sum::<f64>() / present.count() as f64
        })
    }

    /// Each observation's level, with one key for all rare ones. A unit has the rarest of its rows'.
    fn levels(&self, column: Column) -> Vec<u64> {
        let keys = column.gather_keys(&self.ranking.rows, &mut Vec::new()).to_vec();
        let mut sizes = foldhash::HashMap::<u64, usize>::default();
        keys.iter().for_each(|&key| *sizes.entry(key).or_default() += 1);
        let rarest = |keys: &[u64]| keys.iter().copied().min_by_key(|key| (sizes[key], *key)).unwrap_or(MISSING);
        let pooled = |key: u64| if sizes[&key] < FEWEST / 2 { !MISSING } else { key };
        self.by_observation(keys, rarest).into_iter().map(pooled).collect()
    }

    fn by_observation<T>(&self, values: Vec<T>, summary: impl Fn(&[T]) -> T) -> Vec<T> {
        if !self.observations.are_units() {
            return values;
        }
        let mut rest = values.as_slice();
        let of_unit = |unit| summary(rest.split_off(..self.observations.examples(unit).len()).unwrap_or_default());
        self.ranking.sample.observations.iter().map(of_unit).collect()
    }

    /// A screen without a sort, for runs too narrow for the trees' bins: hardly an unlabelled row between two label quantiles.
    fn has_full_stretch(&self, values: &[f64]) -> bool {
        const STRETCHES: usize = 4;
        const PROBES: usize = 16 * STRETCHES;
        let pairs = || values.iter().zip(self.labeled());
        let mut probes: Vec<f64> = pairs().filter(|pair| *pair.1).map(|pair| *pair.0).take(PROBES).collect();
        probes.sort_unstable_by(f64::total_cmp);
        let width = probes.len() / (probes.len() / FEWEST).clamp(1, STRETCHES);
        let labels = f64::from(self.all.labeled) * width as f64 / probes.len() as f64;
        let allowed = (labels * self.curve.sampling.0 * (1.0 - ALL_BUT_FULL)) as usize;
        probes.chunks_exact(width.max(1)).any(|stretch| {
            let range = stretch[0]..=stretch[stretch.len() - 1];
            let mut others = pairs().filter(|&(value, labeled)| !labeled & range.contains(value));
            !stretch[stretch.len() - 1].is_nan() && others.nth(allowed).is_none()
        })
    }

    fn among_numbers(&self, values: &[f64]) -> bool {
        let key = |value: f64| ordered(value) as u64 ^ 1 << 63;
        let present = values.iter().zip(self.labeled()).filter(|(value, _)| !value.is_nan());
        let ties = tally(present.map(|(&value, &labeled)| (key(value), labeled)));
        let run = self.best_run(&ties);
        let count = |ties: &[(u64, Count)]| ties.iter().map(|tie| tie.1).sum::<Count>();
        let (below, above) = (&ties[..run.start], &ties[run.end..]);
        let rest = count(below) + count(above);
        let is_inside = |value: f64| !value.is_nan() && (ties[run.start].0..=ties[run.end - 1].0).contains(&key(value));
        let run_leaks = !run.is_empty()
            && !is_raised(below.iter().rev(), rest)
            && !is_raised(above.iter(), rest)
            && self.gives_away(|nth| is_inside(values[nth]), libm::log(ties.len() as f64));
        run_leaks || self.gives_away(|nth| values[nth].is_nan(), 0.0)
    }

    /// Tries the 1, 2, 4, ... nearly full levels with the most labels.
    fn among_levels(&self, keys: &[u64]) -> bool {
        let mut levels = tally(keys.iter().copied().zip(self.labeled().iter().copied()));
        let n_levels = levels.len() as f64;
        levels.retain(|level| self.gain(level.1) > 0.0);
        levels.sort_unstable_by_key(|&(key, count)| (!count.labeled, key));
        let doubled = |&size: &usize| (size < levels.len()).then(|| (2 * size).min(levels.len()));
        std::iter::successors((!levels.is_empty()).then_some(1), doubled).any(|size| {
            let set: foldhash::HashSet<u64> = levels[..size].iter().map(|level| level.0).collect();
            // A bound on the logarithm of the number of such sets.
            let choices = size as f64 * (1.0 + libm::log(n_levels / size as f64));
            self.gives_away(|nth| set.contains(&keys[nth]), choices)
        })
    }

    /// Positive where the population's label rate is above `NEARLY_FULL`.
    fn gain(&self, count: Count) -> f64 {
        let Sampling(kept) = self.curve.sampling;
        f64::from(count.labeled) * kept * (1.0 - NEARLY_FULL) - f64::from(count.unlabeled()) * NEARLY_FULL
    }

    /// The run of ties with the highest gain, by Kadane's algorithm.
    fn best_run(&self, ties: &[(u64, Count)]) -> std::ops::Range<usize> {
        let (mut best, mut run, mut sum, mut start) = (0.0, 0..0, 0.0, 0);
        for (index, tie) in ties.iter().enumerate() {
            sum += self.gain(tie.1);
            if sum <= 0.0 {
                (sum, start) = (0.0, index + 1);
            } else if sum > best {
                (best, run) = (sum, start..index + 1);
            }
        }
        run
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
        let best = Curve::new(&others, [1.0; 2]).rows(0.0, compared_with(set.rows));
        let usual = wilson(best.rate(), best.rows.max(1.0), 1.0);
        usual < set.rate() && set.surprise(usual) > SURPRISE + choices
    }
}

/// Each distinct key with its counts, in order.
fn tally(pairs: impl Iterator<Item = (u64, bool)>) -> Vec<(u64, Count)> {
    let mut pairs: Vec<(u64, bool)> = pairs.collect();
    pairs.sort_unstable_by_key(|pair| pair.0);
    pairs.chunk_by(|a, b| a.0 == b.0).map(|tie| (tie[0].0, tie.iter().map(|pair| pair.1).collect())).collect()
}

/// Whether the first few of `ties`, for any doubling of `FEWEST`, are labelled more often than the `rest` that they belong to.
fn is_raised<'a>(mut ties: impl Iterator<Item = &'a (u64, Count)>, rest: Count) -> bool {
    let (mut near, mut due) = (Count::default(), FEWEST as u32);
    ties.any(|tie| {
        near += tie.1;
        let is_due = near.rows >= due;
        due = if is_due { near.rows.saturating_mul(2) } else { due };
        let far = Count { rows: rest.rows - near.rows, labeled: rest.labeled - near.labeled };
        let surprise = |count: Count| Segment::from(count).surprise(rest.rate());
        is_due && near.rate() > rest.rate() && surprise(near) + surprise(far) > HINT
    })
}
