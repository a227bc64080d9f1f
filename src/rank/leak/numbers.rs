//! A leak in a column of numbers: a run of its sorted values, or its nulls.

use super::{ALL_BUT_FULL, FEWEST, HINT, Search};
use crate::stats::Count;
use crate::stats::curve::Segment;
use crate::stats::ranks::{Ranked, rank_key};
use crate::table::column::Column;

impl Search<'_> {
    /// Each observation's value. A unit has the mean of those that its rows have.
    pub fn numbers(&self, column: Column) -> Vec<f64> {
        let mut values = Vec::new();
        column.gather(&self.ranking.rows, &mut values);
        self.by_observation(values, |values| {
            let present = values.iter().filter(|value| !value.is_nan());
            present.clone().sum::<f64>() / present.count() as f64
        })
    }

    /// A screen without a sort, for runs too narrow for the trees' bins: hardly an unlabelled row between two label quantiles.
    pub fn has_full_stretch(&self, values: &[f64]) -> bool {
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

    pub fn among_numbers(&self, values: &[f64]) -> bool {
        let present = values.iter().zip(self.labeled()).filter(|(value, _)| !value.is_nan());
        let (numbers, labeled): (Vec<f64>, Vec<bool>) = present.unzip();
        let ties: Vec<(i64, Count)> = Ranked::new(&numbers, &labeled).ties().collect();
        let run = self.best_run(&ties);
        let (above, below) = (&ties[..run.start], &ties[run.end..]);
        let rest: Count = above.iter().chain(below).map(|tie| tie.1).sum();
        let is_inside =
            |value: f64| !value.is_nan() && (ties[run.start].0..=ties[run.end - 1].0).contains(&rank_key(value));
        let run_leaks = !run.is_empty()
            && !is_raised(above.iter().rev(), rest)
            && !is_raised(below.iter(), rest)
            && self.gives_away(|nth| is_inside(values[nth]), libm::log(ties.len() as f64));
        run_leaks || (numbers.len() < values.len() && self.gives_away(|nth| values[nth].is_nan(), 0.0))
    }

    /// The run of ties with the highest gain, by Kadane's algorithm.
    fn best_run(&self, ties: &[(i64, Count)]) -> std::ops::Range<usize> {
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
}

/// Whether the first few of `ties`, for any doubling of `FEWEST`, are labelled more often than the `rest` that they belong to.
fn is_raised<'a>(mut ties: impl Iterator<Item = &'a (i64, Count)>, rest: Count) -> bool {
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
