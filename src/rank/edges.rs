//! Cuts a ranking into a few dozen bins, so that later stages need only counts.

use std::hint::select_unpredictable;

use super::Scored;
use crate::stats::Count;
use crate::stats::ranks::{Ranked, rank_key, score_of};

/// Bins that end at quantiles of the labels. The fit has 14 blocks, whose ends they must follow closely.
const LABEL_BINS: u32 = 40;
/// A bin and a label fit in one byte.
const MOST_BINS: usize = 127;
/// Where labels are scarce, no bin holds much more than this share of the rows, or more than all bins above it.
const WIDEST: f64 = 1.0 / 16.0;

#[derive(Clone, Debug, PartialEq)]
pub struct Edges {
    /// Rank keys that lie halfway between the bins.
    pub cuts: Vec<i64>,
    /// The highest score, each bin's median, and the lowest score.
    pub knots: Vec<f64>,
}

impl Edges {
    /// `sample` must not be empty. Tied scores stay together.
    pub fn new(sample: &Scored) -> Self {
        let ranked = Ranked::new(&sample.scores, &sample.labeled);
        let all = sample.count();
        // A smoothstep puts the finest bins at the top, where c is read, and at the foot of the slope.
        let quantile = |nth: u32| {
            let t = f64::from(nth) / f64::from(LABEL_BINS);
            (t * t * (3.0 - 2.0 * t) * f64::from(all.labeled)).round() as u32
        };
        let widest = (f64::from(all.rows) * WIDEST).ceil() as u32;
        let mut quantiles = (1..=LABEL_BINS).map(quantile);
        let (mut cuts, mut knots) = (Vec::with_capacity(64), vec![ranked.score(0)]);
        let (mut seen, mut start, mut next) = (Count::default(), 0, 1);
        for (key, tie) in ranked.ties() {
            seen += tie;
            let is_wide = seen.rows - start >= widest.min(start.max(widest / 64));
            if seen.labeled >= next || is_wide || seen.rows == all.rows {
                let below = ranked.score(seen.rows.min(all.rows - 1) as usize);
                cuts.push(rank_key(score_of(key).midpoint(below)).min(rank_key(below) - 2).max(key));
                knots.push(ranked.score((start + (seen.rows - start) / 2) as usize));
                start = seen.rows;
            }
            if seen.labeled >= next {
                next = quantiles.find(|&labels| labels > seen.labeled).unwrap_or(u32::MAX);
            }
        }
        cuts.pop();
        knots.push(ranked.score(all.rows as usize - 1));
        Self { cuts, knots }
    }

    pub fn n_bins(&self) -> usize {
        self.cuts.len() + 1
    }

    /// Whether edges from a file are safe to use.
    pub fn is_valid(&self) -> bool {
        self.n_bins() <= MOST_BINS
            && self.cuts.is_sorted()
            && self.knots.len() == self.n_bins() + 2
            && self.knots.iter().all(|knot| knot.is_finite())
    }

    /// 0 for the highest scores.
    #[inline(always)]
    pub fn bin(&self, score: f64) -> usize {
        let key = rank_key(score);
        self.cuts.partition_point(|&cut| cut < key)
    }

    /// `bin` of many scores. Searches run side by side, so that none waits for its own last step.
    pub fn bins(&self, scores: &[f64], bins: &mut [u8]) {
        const SIDE_BY_SIDE: usize = 8;
        let mut cuts = [i64::MAX; MOST_BINS + 1];
        cuts.iter_mut().zip(&self.cuts).for_each(|(slot, &cut)| *slot = cut);
        for (scores, bins) in scores.chunks(SIDE_BY_SIDE).zip(bins.chunks_mut(SIDE_BY_SIDE)) {
            let (mut keys, mut below) = ([0; SIDE_BY_SIDE], [0; SIDE_BY_SIDE]);
            keys.iter_mut().zip(scores).for_each(|(key, &score)| *key = rank_key(score));
            for step in (0..cuts.len().ilog2()).rev().map(|bit| 1 << bit) {
                for (below, key) in below.iter_mut().zip(keys) {
                    *below = select_unpredictable(cuts[*below + step - 1] < key, *below | step, *below);
                }
            }
            bins.iter_mut().zip(below).for_each(|(bin, below)| *bin = below as u8);
        }
    }

    /// A value for `score` from one for each bin, by straight lines between the bins' medians. Falling chances keep the order.
    #[inline(always)]
    pub fn interpolate(&self, by_bin: &[f64], score: f64) -> f64 {
        /// The outermost scores get this much more, or less, than their bins' medians.
        const TILT: f64 = 1e-3;
        let next = self.knots.partition_point(|&knot| knot > score).clamp(1, self.knots.len() - 1);
        let (first, last) = (by_bin[0], by_bin[by_bin.len() - 1]);
        let high = if next > 1 { by_bin[next - 2] } else { first + TILT * first * (1.0 - first) };
        let low = by_bin.get(next - 1).copied().unwrap_or(last * (1.0 - TILT));
        let width = self.knots[next - 1] - self.knots[next];
        let within = if width > 0.0 { ((score - self.knots[next]) / width).clamp(0.0, 1.0) } else { 0.0 };
        low + within * (high - low)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::random::{Random, fraction};

    fn edges(scores: &[f64], labeled: &[bool]) -> Edges {
        Edges::new(&Scored { observations: Vec::new(), labeled: labeled.to_vec(), scores: scores.to_vec() })
    }

    #[test]
    fn ties_share_a_bin_and_its_value() {
        let edges = edges(&[3.0, 3.0, 1.0, 1.0, 1.0, -2.0], &[true, false, true, false, false, false]);
        assert_eq!([9.0, 3.0, 2.0, 1.0, -2.0, -9.0].map(|score| edges.bin(score)), [0, 0, 0, 1, 2, 2]);
        assert_eq!([3.0, 2.0, 1.0].map(|score| edges.interpolate(&[0.75, 0.25, 0.125], score)), [0.75, 0.5, 0.25]);
    }

    #[test]
    fn bins_are_few_and_interpolation_keeps_the_order() {
        let mut random = Random::new(0);
        let scores: Vec<f64> = (0..20_000).map(|row| -f64::from(row)).collect();
        let labeled: Vec<bool> = scores.iter().map(|score| fraction(random.bits()) < 0.5 + score / 8000.0).collect();
        let edges = edges(&scores, &labeled);
        assert!(edges.is_valid() && (48..=64).contains(&edges.n_bins()), "{}", edges.n_bins());
        let mut bins = vec![0; scores.len() - 3];
        edges.bins(&scores[3..], &mut bins);
        assert!(bins.iter().zip(&scores[3..]).all(|(&bin, &score)| usize::from(bin) == edges.bin(score)));
        let by_bin: Vec<f64> = (0..edges.n_bins()).map(|bin| 0.9 / (1 + bin) as f64).collect();
        assert!(scores.iter().map(|&score| edges.interpolate(&by_bin, score)).is_sorted_by(|a, b| a > b));
    }
}
