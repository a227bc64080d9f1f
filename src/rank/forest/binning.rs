//! Numbers as the bins between quantiles, which are found without the labels.

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use super::bins::{STEP, append_bins};
use super::matrix::TOP_CODE;
use crate::kernels::float::{from_ordered, ordered};
use crate::kernels::simd::vectorized;

/// More quantiles would cost more than they gain, until there are this many rows.
const QUANTILES: [usize; 2] = [32, 63];
const MANY_ROWS: usize = 50_000;
/// The quantiles come from this many values, and from one in this many more.
const FEWEST_SORTED: usize = 256;
const VALUES_PER_SORTED: usize = 64;
/// One in this many rows is in each tail. Rare positives lie there, so from all the rows it is halved again and again,
/// while that leaves this many.
const ROWS_PER_TAIL: usize = 32;
const FEWEST_IN_TAIL: usize = 12;
/// How far an edge lies from one value to the next, so that no rounding error takes either across it. This is 1 / √5:
/// exactly half would put the edge between 1 and 3 on a 2 that was not seen.
const ABOUT_HALF: f64 = 0.447_213_595_499_958;

/// A value's code is the number of edges below it. Missing values take the median's code, and a flag of their own.
#[derive(Clone)]
pub struct Binning {
    pub edges: Vec<f64>,
    pub middle: u8,
    pub has_missing: bool,
}

impl Binning {
    /// Appends the codes of `values` too. They must be in a random order, since only the first ones set the quantiles.
    pub fn learn(values: &[f64], encoded: &mut Vec<u8>) -> Self {
        let has_missing = values.iter().fold(false, |any, value| any | value.is_nan());
        if values.len() <= TOP_CODE.into() {
            return Self::of_ranks(values, has_missing, encoded);
        }
        let binning = Self::of_quantiles(values, has_missing);
        binning.code(values, encoded);
        binning
    }

    /// An edge above every value. The codes are then ranks, which put the values in order without a sort.
    fn of_ranks(values: &[f64], has_missing: bool, encoded: &mut Vec<u8>) -> Self {
        let edges: Vec<f64> = values.iter().copied().filter(|value| !value.is_nan()).collect();
        let (mut binning, start) = (Self { middle: (edges.len() / 2) as u8, edges, has_missing }, encoded.len());
        binning.code(values, encoded);
        let (mut sorted, mut n_tied) = ([0.0; 256], [0; 256]);
        for (&value, &rank) in values.iter().zip(&encoded[start..]).filter(|(value, _)| !value.is_nan()) {
            sorted[usize::from(rank + n_tied[usize::from(rank)])] = value;
            n_tied[usize::from(rank)] += 1;
        }
        let edges = &mut binning.edges;
        edges.truncate(n_tied[..edges.len()].iter().rposition(|&count| count > 0).unwrap_or(0));
        for (edge, (&low, &high)) in edges.iter_mut().zip(sorted.iter().zip(&sorted[1..])) {
            *edge = between(low, high);
        }
        // Tied values share the edge above the last of them.
        for rank in (1..edges.len()).rev().filter(|&rank| n_tied[rank] == 0) {
            edges[rank - 1] = edges[rank];
        }
        binning
    }

    fn of_quantiles(values: &[f64], has_missing: bool) -> Self {
        let known = values.iter().filter(|value| !value.is_nan());
        let first = known.take(FEWEST_SORTED + values.len() / VALUES_PER_SORTED);
        let mut sorted: Vec<i64> = first.map(|&value| ordered(value)).collect();
        sorted.sort_unstable();
        let Some(&median) = sorted.get(sorted.len() / 2) else {
            return Self { edges: Vec::new(), middle: 0, has_missing };
        };
        let mut edges = quantiles(&sorted, values, QUANTILES[usize::from(values.len() > MANY_ROWS)]);
        if values.len() >= 8 * FEWEST_IN_TAIL * ROWS_PER_TAIL {
            let depth = sorted.len() / ROWS_PER_TAIL;
            let limits = [sorted[depth], sorted[sorted.len() - 1 - depth]];
            // A few distinct values keep an edge each.
            if edges.len() > FEWEST_IN_TAIL {
                edges.retain(|edge| (limits[0]..=limits[1]).contains(edge));
            }
            edges.extend(tail_edges(values, limits.map(from_ordered)));
            edges.sort_unstable();
            edges.dedup();
            edges.truncate(TOP_CODE.into());
        }
        let middle = edges.partition_point(|&edge| edge < median) as u8;
        Self { edges: edges.into_iter().map(from_ordered).collect(), middle, has_missing }
    }

    pub fn n_encoded(&self) -> usize {
        1 + usize::from(self.has_missing)
    }

    pub fn n_bins(&self) -> usize {
        self.edges.len() + 1
    }

    /// Appends the values' codes and, if any value was missing when it was learned, their flags.
    pub fn code(&self, values: &[f64], encoded: &mut Vec<u8>) {
        encoded.reserve(values.len() * self.n_encoded() + STEP);
        append_bins(&self.edges, self.middle, values, encoded);
        if self.has_missing {
            encoded.extend(values.iter().map(|value| u8::from(value.is_nan())));
        }
    }
}

/// An edge that `high` is above and `low` is not.
fn between(low: f64, high: f64) -> f64 {
    let edge = low + ABOUT_HALF * (high.min(f64::MAX) - low);
    if edge < high { edge } else { low }
}

/// An edge above each of `most` quantiles of `sorted`, a sample of `values`. They lie closer toward the ends.
fn quantiles(sorted: &[i64], values: &[f64], most: usize) -> Vec<i64> {
    let mut ranks: Vec<usize> =
        (0..sorted.len() - 1).filter(|&rank| sorted[rank] < sorted[rank + 1]).take(most).collect();
    if ranks.len() == most {
        ranks.iter_mut().zip(1..).for_each(|(rank, nth)| {
            let even = f64::from(nth) / (most + 1) as f64;
            *rank = ((even * even * (3.0 - 2.0 * even) * sorted.len() as f64) as usize).min(sorted.len() - 2);
        });
    } else {
        ranks.push(sorted.len() - 1);
    }
    // A rare value that the sample lacks is still told from a common minimum or maximum.
    let ends = [sorted[0], sorted[sorted.len() - 1]];
    let is_common =
        [sorted.get(ranks[0].max(1)).is_none_or(|&low| low == ends[0]), sorted[ranks[ranks.len() - 1]] == ends[1]];
    let [below, above] = if is_common == [false; 2] { [None; 2] } else { nearest_beyond(values, ends) };
    let gaps = ranks.iter().filter_map(|&rank| {
        let next = sorted[rank..].iter().copied().find(|&next| next > sorted[rank]);
        Some([sorted[rank], next.or(above)?])
    });
    let lowest = below.filter(|_| is_common[0]).map(|below| [below, ends[0]]);
    let edge = |[low, high]: [i64; 2]| ordered(between(from_ordered(low), from_ordered(high)));
    let mut edges: Vec<i64> = lowest.into_iter().chain(gaps).map(edge).collect();
    edges.dedup();
    edges
}

/// The highest of `values` below the first of `ends`, and the lowest above the second.
fn nearest_beyond(values: &[f64], ends: [i64; 2]) -> [Option<i64>; 2] {
    let ([low, high], mut nearest) = (ends.map(from_ordered), [None::<i64>; 2]);
    for_each_beyond(values, [low, high], |value| match value < low {
        true => nearest[0] = nearest[0].max(Some(ordered(value))),
        false => nearest[1] = Some(nearest[1].unwrap_or(i64::MAX).min(ordered(value))),
    });
    nearest
}

/// Visits the values outside `limits`, which should be few.
#[inline(always)]
fn for_each_beyond(values: &[f64], limits: [f64; 2], mut visit: impl FnMut(f64)) {
    let (chunks, rest) = values.as_chunks::<8>();
    vectorized!(simd => for chunk in chunks {
        let vector = f64x8::from_slice(simd, chunk);
        let mut outer = (vector.simd_lt(limits[0]) | vector.simd_gt(limits[1])).to_bitmask();
        while outer != 0 {
            visit(chunk[outer.trailing_zeros() as usize % 8]);
            outer &= outer - 1;
        }
    });
    rest.iter().copied().filter(|&value| value < limits[0] || value > limits[1]).for_each(visit);
}

/// Edges among the values beyond `limits`: one for each halving of the rank, in the widest gap there.
fn tail_edges(values: &[f64], limits: [f64; 2]) -> Vec<i64> {
    // The outermost value of each tail sorts first.
    let mut tails = [Vec::new(), Vec::new()];
    for_each_beyond(values, limits, |value| {
        let is_high = value > limits[1];
        tails[usize::from(is_high)].push(ordered(if is_high { -value } else { value }));
    });
    let mut edges = Vec::new();
    for (mut tail, (sign, limit)) in tails.into_iter().zip([1.0, -1.0].into_iter().zip(limits)) {
        tail.push(ordered(sign * limit));
        tail.sort_unstable();
        let mut end = tail.len();
        while end > 1 {
            let start = if end >= 2 * FEWEST_IN_TAIL || end < tail.len() { end / 2 } else { 0 };
            let ends = |rank: usize| [tail[rank - 1], tail[rank]].map(|value| sign * from_ordered(value));
            // Gaps narrow as one over the rank where nothing is special.
            let width = |&rank: &usize| ordered((ends(rank)[0] - ends(rank)[1]).abs().max(0.0) * rank as f64);
            let [outer, inner] = ends((start.max(1)..end).max_by_key(width).unwrap_or(1));
            edges.extend((outer != inner).then(|| ordered(between(outer.min(inner), outer.max(inner)))));
            end = if start >= FEWEST_IN_TAIL { start } else { 0 };
        }
    }
    edges
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::random::{Random, fraction};
    use crate::kernels::simd::at_every_level;

    #[test]
    fn a_code_counts_the_edges_below_and_the_tails_are_fine() {
        let mut random = Random::new(0);
        let mut draw = |row: usize| {
            if row.is_multiple_of(97) { f64::NAN } else { libm::tan(3.1 * (fraction(random.bits()) - 0.5)) }
        };
        let values: Vec<f64> = (0..40_001).map(&mut draw).collect();
        at_every_level(|level| {
            let mut encoded = Vec::new();
            let binning = Binning::learn(&values, &mut encoded);
            let below = |value: &f64| binning.edges.iter().filter(|&edge| edge < value).count() as u8;
            let codes = values.iter().map(|value| if value.is_nan() { binning.middle } else { below(value) });
            let expected: Vec<u8> = codes.chain(values.iter().map(|value| value.is_nan().into())).collect();
            assert!(binning.edges.len() <= TOP_CODE.into() && encoded == expected, "{level}");
            for outermost in [0, binning.edges.len() as u8] {
                let count = encoded[..values.len()].iter().filter(|&&code| code == outermost).count();
                assert!((1..=2 * FEWEST_IN_TAIL).contains(&count), "{count}");
            }
        });
    }

    #[test]
    fn a_rounding_error_takes_no_value_across_an_edge() {
        let mut random = Random::new(1);
        for (n_rows, n_distinct) in [(1, 1), (40, 7), (127, 500), (600, 2), (600, 400), (6000, 7), (60_000, 900)] {
            let mut values: Vec<f64> = (0..n_rows).map(|_| random.below(n_distinct) as f64 / 10.0).collect();
            // The last rows are not sorted.
            values.iter_mut().rev().zip([-0.1, f64::NAN, 99.0]).for_each(|(value, rare)| *value = rare);
            let mut learned = Vec::new();
            let binning = Binning::learn(&values, &mut learned);
            assert!(binning.edges.is_sorted(), "edges in the rows' order would spell out a small table");
            for shift in [|x| x, |x| x + 1e-12, |x| x - 1e-12, |x| f64::from(x as f32)] {
                let mut codes = Vec::new();
                binning.code(&values.iter().copied().map(shift).collect::<Vec<_>>(), &mut codes);
                assert_eq!(codes, learned, "{n_rows} rows");
            }
            if n_distinct < 10 {
                let order = |a: usize, b: usize| values[a].partial_cmp(&values[b]);
                let is_kept = |a, b| order(a, b).is_none_or(|order| order == learned[a].cmp(&learned[b]));
                assert!((0..n_rows).all(|a| (0..n_rows).rev().take(40).all(|b| is_kept(a, b))), "{n_rows} rows");
            }
        }
    }
}
