//! Numbers as the bins between quantiles, which are found without the labels.

use fearless_simd::f64x8;
use fearless_simd::prelude::*;
use serde::{Deserialize, Serialize};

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

/// A value's code is the number of edges below it. Missing values take the median's code, and a flag of their own.
#[derive(Serialize, Deserialize)]
pub struct Binning {
    #[serde(serialize_with = "in_order")]
    edges: Vec<f64>,
    middle: u8,
    has_missing: bool,
}

/// A small table's edges are its values. In the order of its rows, the columns' edges would spell those out.
fn in_order<S: serde::Serializer>(edges: &[f64], serializer: S) -> Result<S::Ok, S::Error> {
    let mut sorted = edges.to_vec();
    sorted.sort_unstable_by(f64::total_cmp);
    sorted.serialize(serializer)
}

impl Binning {
    /// `values` must be in a random order, since only the first ones set the quantiles.
    pub fn learn(values: &[f64]) -> Self {
        let has_missing = values.iter().fold(false, |any, value| any | value.is_nan());
        let known = values.iter().filter(|value| !value.is_nan());
        if values.len() <= TOP_CODE.into() {
            // Every value is an edge, so the codes are ranks and nothing needs sorting.
            let edges: Vec<f64> = known.copied().collect();
            return Self { middle: (edges.len() / 2) as u8, edges, has_missing };
        }
        let first = known.take(FEWEST_SORTED + values.len() / VALUES_PER_SORTED);
        let mut sorted: Vec<i64> = first.map(|&value| ordered(value)).collect();
        sorted.sort_unstable();
        let Some(&median) = sorted.get(sorted.len() / 2) else {
            return Self { edges: Vec::new(), middle: 0, has_missing };
        };
        let mut edges = quantiles(&sorted, QUANTILES[usize::from(values.len() > MANY_ROWS)]);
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

    pub fn n_lanes(&self) -> usize {
        1 + usize::from(self.has_missing)
    }

    pub fn n_bins(&self) -> usize {
        self.edges.len() + 1
    }

    /// Whether no code can pass `TOP_CODE`.
    pub fn is_valid(&self) -> bool {
        self.edges.len() <= TOP_CODE.into() && self.middle <= TOP_CODE
    }

    /// Appends the values' codes and, if any value was missing when it was learned, their flags.
    pub fn code(&self, values: &[f64], lanes: &mut Vec<u8>) {
        lanes.reserve(values.len() * self.n_lanes() + STEP);
        append_bins(&self.edges, self.middle, values, lanes);
        if self.has_missing {
            lanes.extend(values.iter().map(|value| u8::from(value.is_nan())));
        }
    }
}

/// Up to `most` edges, which lie closer toward the ends.
fn quantiles(sorted: &[i64], most: usize) -> Vec<i64> {
    let mut edges = Vec::with_capacity(most + 1);
    if sorted.chunk_by(|a, b| a == b).nth(most).is_none() {
        edges.extend(sorted);
    } else {
        edges.extend((1..=most).map(|nth| {
            let even = nth as f64 / (most + 1) as f64;
            sorted[(even * even * (3.0 - 2.0 * even) * sorted.len() as f64) as usize]
        }));
    }
    edges.dedup();
    // A rare low value that the first rows lack is still told from a common minimum.
    if sorted.get(1) == Some(&edges[0]) && sorted[0] == edges[0] {
        edges.insert(0, ordered(from_ordered(edges[0]).next_down()));
    }
    edges
}

/// Edges among the values beyond `limits`: one for each halving of the rank, in the widest gap there.
fn tail_edges(values: &[f64], limits: [f64; 2]) -> Vec<i64> {
    // The outermost value of each tail sorts first.
    let mut tails = [Vec::new(), Vec::new()];
    vectorized!(simd => for chunk in values.as_chunks::<8>().0 {
        let vector = f64x8::from_slice(simd, chunk);
        let mut outer = (vector.simd_lt(limits[0]) | vector.simd_gt(limits[1])).to_bitmask();
        while outer != 0 {
            let value = chunk[outer.trailing_zeros() as usize % 8];
            let is_high = value > limits[1];
            tails[usize::from(is_high)].push(ordered(if is_high { -value } else { value }));
            outer &= outer - 1;
        }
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
            let middle = outer.midpoint(inner);
            edges.extend((outer != inner).then(|| ordered(if middle.is_finite() { middle } else { outer.min(inner) })));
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
            let (binning, mut lanes) = (Binning::learn(&values), Vec::new());
            binning.code(&values, &mut lanes);
            let below = |value: &f64| binning.edges.iter().filter(|&edge| edge < value).count() as u8;
            let codes = values.iter().map(|value| if value.is_nan() { binning.middle } else { below(value) });
            let expected: Vec<u8> = codes.chain(values.iter().map(|value| value.is_nan().into())).collect();
            assert!(binning.is_valid() && lanes == expected, "{level}");
            for outermost in [0, binning.edges.len() as u8] {
                let count = lanes[..values.len()].iter().filter(|&&code| code == outermost).count();
                assert!((1..=2 * FEWEST_IN_TAIL).contains(&count), "{count}");
            }
        });
    }
}
