//! One ranking from the forest's and the user's.

use crate::stats::ranks::{Ranked, rank_key, score_of};

/// A given score is worth as much as trees on this many of the group's own rows, until the labels say otherwise.
const WORTH_OF_A_SCORE: f64 = 3000.0;
/// A lead of this many standard errors in AUC multiplies a ranking's weight by e.
const LEAD_SCALE: f64 = 2.0;
/// The weaker ranking keeps enough weight to break the other's ties.
const LONGEST_LEAD: f64 = 18.0;
/// The most knots of each score's distribution function.
const KNOTS: usize = 1024;

/// A weighted sum of the ranks under two scores, whose scales may have nothing in common.
#[derive(Clone)]
pub struct Blend {
    /// For each score, the rank keys of some quantiles with their weighted mid-ranks from the bottom.
    pub ranks: [Vec<(i64, f64)>; 2],
}

impl Blend {
    /// `scores` are the forest's and the given ones, and must not be empty.
    pub fn learn(scores: [&[f64]; 2], labeled: &[bool]) -> Self {
        let [own, given] = scores.map(|scores| Ranked::new(scores, labeled));
        let lead = (own.auc_z() - given.auc_z()).clamp(-LONGEST_LEAD, LONGEST_LEAD);
        let weights = [labeled.len() as f64 * libm::exp(lead / LEAD_SCALE), WORTH_OF_A_SCORE];
        let knots = |(ranked, weight): (Ranked, f64)| {
            let (mut knots, mut above, mut next) = (Vec::new(), 0, 0);
            for (key, tie) in ranked.ties() {
                let middle = above as f64 + f64::from(tie.rows) / 2.0;
                above += tie.rows as usize;
                if above > next || above == labeled.len() {
                    knots.push((key, weight * (labeled.len() as f64 - middle)));
                    // The top, where c is read, keeps every rank.
                    next = above + (labeled.len() / KNOTS).min(above / 16);
                }
            }
            level_around_zero(knots)
        };
        Self { ranks: [(own, weights[0]), (given, weights[1])].map(knots) }
    }

    pub fn of(&self, scores: [f64; 2]) -> f64 {
        let rank = |(knots, score): (&Vec<(i64, f64)>, f64)| {
            let key = rank_key(score);
            let next = knots.partition_point(|knot| knot.0 < key);
            let (high, low) = (knots[next.saturating_sub(1)], knots[next.min(knots.len() - 1)]);
            low.1 + (high.1 - low.1) * low.0.abs_diff(key) as f64 / low.0.abs_diff(high.0).max(1) as f64
        };
        self.ranks.iter().zip(scores).map(rank).sum()
    }
}

/// Interpolation between rank keys is nearly logarithmic, so 1e-12 lies most of the way from 0 to the next knot. A
/// knot on either side of 0, a thousandth of the way there, keeps a rounding error from changing its rank.
fn level_around_zero(mut knots: Vec<(i64, f64)>) -> Vec<(i64, f64)> {
    const NEAR: f64 = 1e-3;
    if let Ok(zero) = knots.binary_search_by_key(&rank_key(0.0), |knot| knot.0) {
        let rank = knots[zero].1;
        let near = |&(key, next): &(i64, f64)| (rank_key(NEAR * score_of(key)), rank + NEAR * (next - rank));
        let [above, below] = [zero.wrapping_sub(1), zero + 1].map(|next| knots.get(next).map(near));
        knots.splice(zero..=zero, [above, Some(knots[zero]), below].into_iter().flatten());
    }
    knots
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_better_score_leads_on_any_scale_and_the_other_breaks_its_ties() {
        let labeled: Vec<bool> = (0..5000).map(|row| row % 10 == 0).collect();
        let good: Vec<f64> = (0..5000).map(|row| if row % 5 == 0 { 1e-9 } else { 0.0 }).collect();
        let noise: Vec<f64> = (0..5000).map(|row| f64::from(row) * 1e9).collect();
        let blend = Blend::learn([&noise, &good], &labeled);
        assert!(blend.of([noise[0], 1e-9]) > blend.of([noise[4999], 0.0]));
        assert!(noise.iter().map(|&noise| blend.of([noise, 0.0])).is_sorted_by(|a, b| a < b));
    }

    #[test]
    fn a_rounding_error_barely_moves_a_tied_score() {
        let given: Vec<f64> = (0..700).map(|row| f64::from(row % 7 - 3) / 10.0).collect();
        let blend = Blend::learn([&[1.0; 700], &given], &given.iter().map(|&score| score > 0.1).collect::<Vec<_>>());
        let step = blend.of([1.0, 0.1]) - blend.of([1.0, 0.0]);
        for &score in &given[..7] {
            for moved in [score + 1e-12, score - 1e-12, f64::from(score as f32)] {
                assert!((blend.of([1.0, moved]) - blend.of([1.0, score])).abs() < 1e-3 * step, "{moved}");
            }
        }
    }
}
