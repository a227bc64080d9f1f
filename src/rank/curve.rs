//! The label rate along a ranking.

use crate::kernels::float::ordered;
use crate::stats::Count;

/// Rows and labels in a stretch of the ranking. They are fractions where it ends inside a tie.
pub type Segment = Count<f64>;

pub struct Curve {
    /// How many rows from the top hold 0, 1, 2, ... labels. Labels among tied scores are spread evenly.
    reach: Vec<f64>,
    pub count: Count,
    /// How many standard errors the area under the ROC curve lies above one half.
    pub signal: f64,
}

impl Curve {
    pub fn new(scores: &[f64], labeled: &[bool]) -> Self {
        // The label replaces the score's last bit, so that plain integers can be sorted.
        let key = |(&score, &labeled): (&f64, &bool)| !ordered(score) & !1 | i64::from(labeled);
        let mut keys: Vec<i64> = scores.iter().zip(labeled).map(key).collect();
        keys.sort_unstable();
        let mut reach = Vec::with_capacity(keys.len() / 4);
        reach.push(0.0);
        let (mut above, mut rank_sum) = (0.0, 0.0);
        for tie in keys.chunk_by(|a, b| a >> 1 == b >> 1) {
            let (rows, labels) = (tie.len() as f64, tie.iter().filter(|&key| key & 1 == 1).count());
            reach.extend((1..=labels).map(|nth| above + rows * nth as f64 / labels as f64));
            rank_sum += labels as f64 * (above + rows / 2.0);
            above += rows;
        }
        let count = Count { rows: keys.len() as u32, labeled: reach.len() as u32 - 1 };
        let (labels, others) = (f64::from(count.labeled), f64::from(count.unlabeled()));
        let signal = (labels * above / 2.0 - rank_sum) / (labels * others * (above + 1.0) / 12.0).sqrt().max(1e-9);
        Self { reach, count, signal }
    }

    fn rows_holding(&self, labels: f64) -> f64 {
        let whole = (labels as usize).min(self.reach.len() - 2);
        self.reach[whole] + (labels - whole as f64) * (self.reach[whole + 1] - self.reach[whole])
    }

    /// The segment from label number `from` to label number `to`.
    pub fn labels(&self, from: f64, to: f64) -> Segment {
        Segment { rows: self.rows_holding(to) - self.rows_holding(from), labeled: to - from }
    }

    /// The segment between two shares of all labels.
    pub fn shares(&self, from: f64, to: f64) -> Segment {
        let labels = f64::from(self.count.labeled);
        self.labels(from * labels, to * labels)
    }

    /// The last `rows` rows.
    pub fn bottom(&self, rows: f64) -> Segment {
        let above = self.reach.partition_point(|&reach| reach <= f64::from(self.count.rows) - rows);
        Segment { rows, labeled: (self.reach.len() - above.max(1)) as f64 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ties_spread_their_labels_evenly() {
        let curve = Curve::new(&[2.0, 1.0, 1.0, 1.0, 1.0, 0.0], &[true, true, true, false, false, false]);
        assert_eq!(curve.reach, [0.0, 1.0, 3.0, 5.0]);
        assert_eq!(curve.bottom(2.0).labeled, 1.0);
        // Mann and Whitney's U is 7 of 9, and its standard deviation is the root of 3 * 3 * 7 / 12.
        assert!((curve.signal - 2.5 / 5.25f64.sqrt()).abs() < 1e-12);
    }
}
