//! Labelled scores in order, and how far up the labels lie.

use super::Count;
use crate::kernels::float::{from_ordered, ordered};

/// Scores with their labels, from the highest down.
pub struct Ranked {
    /// The label takes the place of the score's last bit, so that plain integers can be sorted.
    keys: Vec<i64>,
}

/// An integer that rises as `score` falls. Scores with one key are tied.
#[inline(always)]
pub fn rank_key(score: f64) -> i64 {
    !ordered(score) | 1
}

pub fn score_of(key: i64) -> f64 {
    from_ordered(!key)
}

impl Ranked {
    pub fn new(scores: &[f64], labeled: &[bool]) -> Self {
        let key = |(&score, &labeled): (&f64, &bool)| rank_key(score) ^ i64::from(labeled);
        let mut keys: Vec<i64> = scores.iter().zip(labeled).map(key).collect();
        keys.sort_unstable();
        Self { keys }
    }

    /// Each distinct score's key and counts.
    pub fn ties(&self) -> impl Iterator<Item = (i64, Count)> {
        let ties = self.keys.chunk_by(|a, b| a | 1 == b | 1);
        ties.map(|tie| (tie[0] | 1, tie.iter().map(|key| key & 1 == 0).collect()))
    }

    /// The score that has `above` others before it.
    pub fn score(&self, above: usize) -> f64 {
        score_of(self.keys[above] | 1)
    }

    pub fn auc_z(&self) -> f64 {
        auc_z(self.ties().map(|(_, count)| count.into()))
    }
}

/// How many standard errors the area under the ROC curve lies above one half: Mann and Whitney's test, corrected for ties.
pub fn auc_z(ties: impl Iterator<Item = Count<f64>>) -> f64 {
    let (mut all, mut rank_sum, mut cubes) = (Count::<f64>::default(), 0.0, 0.0);
    for tie in ties {
        rank_sum += tie.labeled * (all.rows + tie.rows / 2.0);
        cubes += tie.rows * tie.rows * tie.rows;
        all += tie;
    }
    let spread = (all.rows * all.rows * all.rows - cubes) / (all.rows * (all.rows - 1.0)).max(1.0);
    let variance = all.labeled * all.unlabeled() * spread / 12.0;
    if variance > 1e-9 { (all.labeled * all.rows / 2.0 - rank_sum) / variance.sqrt() } else { 0.0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rank_test_allows_for_ties() {
        let ranked = Ranked::new(&[1.0, 0.0, 1.0, 2.0, 1.0, 1.0], &[true, false, false, true, true, false]);
        let ties: Vec<_> = ranked.ties().map(|(key, count)| (score_of(key), count.rows, count.labeled)).collect();
        assert_eq!(ties, [(2.0, 1, 1), (1.0, 4, 2), (0.0, 1, 0)]);
        // U is 7 of 9, and its variance is 3 * 3 / 12 * (7 - (4^3 - 4) / (6 * 5)).
        assert!((ranked.auc_z() - 2.5 / 3.75f64.sqrt()).abs() < 1e-12);
        assert_eq!(Ranked::new(&[1.0; 3], &[true, false, false]).auc_z(), 0.0);
    }
}
