//! A function of a score's rank among the fitted rows, which new scores can be put through.

use crate::stats::ranks::{Ranked, rank_key, score_of};

/// Below the top, about this many ranks get a knot.
const KNOTS: usize = 1024;

/// Rank keys with their values, from the highest score down. Straight lines join them.
#[derive(Clone)]
pub struct Knots(pub Vec<(i64, f64)>);

impl Knots {
    /// `value` is given how many of the `n_rows` score higher, counting half of the ties.
    pub fn new(ranked: &Ranked, n_rows: usize, value: impl Fn(f64) -> f64) -> Self {
        let (mut knots, mut above, mut next) = (Vec::new(), 0, 0);
        for (key, tie) in ranked.ties() {
            let middle = above as f64 + f64::from(tie.rows) / 2.0;
            above += tie.rows as usize;
            if above > next || above == n_rows {
                knots.push((key, value(middle)));
                // The top, where c is read, keeps every rank.
                next = above + (n_rows / KNOTS).min(above / 16);
            }
        }
        // Rank keys are nearly logarithms, so 1e-12 lies most of the way from 0 to the next knot. A knot on either
        // side, a thousandth of the way there, keeps a rounding error from changing the rank of 0.
        if let Ok(zero) = knots.binary_search_by_key(&rank_key(0.0), |knot| knot.0) {
            let level = knots[zero].1;
            let near = |&(key, next): &(i64, f64)| (rank_key(score_of(key) / 1e3), level + (next - level) / 1e3);
            let [above, below] = [zero.wrapping_sub(1), zero + 1].map(|next| knots.get(next).map(near));
            knots.splice(zero..=zero, [above, Some(knots[zero]), below].into_iter().flatten());
        }
        Self(knots)
    }

    pub fn at(&self, score: f64) -> f64 {
        let (knots, key) = (&self.0, rank_key(score));
        let next = knots.partition_point(|knot| knot.0 < key);
        let (high, low) = (knots[next.saturating_sub(1)], knots[next.min(knots.len() - 1)]);
        low.1 + (high.1 - low.1) * low.0.abs_diff(key) as f64 / low.0.abs_diff(high.0).max(1) as f64
    }
}
