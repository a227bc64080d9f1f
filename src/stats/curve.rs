//! The label rate along a ranking, in the observations that it was measured on.

use super::{Count, Totals};

/// Rows and labels in a stretch of the ranking. They are fractions where it ends inside a bin.
pub type Segment = Count<f64>;

/// The share of unlabelled rows that a sample kept, over the share of labelled ones. It scales the odds of a label.
#[derive(Clone, Copy)]
pub struct Sampling(pub f64);

impl Sampling {
    pub fn new(sample: Count, population: Totals) -> Self {
        let kept = |kept: u32, of: u64| f64::from(kept.max(1)) / of.max(1) as f64;
        Self(kept(sample.unlabeled(), population.rows - population.labeled) / kept(sample.labeled, population.labeled))
    }

    pub fn to_population(self, rate: f64) -> f64 {
        rate * self.0 / (rate * self.0 + (1.0 - rate))
    }

    pub fn to_sample(self, rate: f64) -> f64 {
        Self(1.0 / self.0).to_population(rate)
    }
}

pub struct Curve {
    pub bins: Vec<Segment>,
    /// The counts from the top down to the end of each bin with labels, after a first of none.
    cumulative: Vec<Segment>,
    pub count: Segment,
    pub sampling: Sampling,
}

impl Curve {
    /// `kept` are the shares of the unlabelled and of the labelled rows in `trials` that were observed.
    pub fn new(trials: &[Segment], kept: [f64; 2]) -> Self {
        let bins: Vec<Segment> = trials.iter().map(|trial| trial.times(kept)).collect();
        let (mut count, mut cumulative) = (Segment::default(), Vec::with_capacity(bins.len() + 1));
        cumulative.push(count);
        for &bin in &bins {
            count += bin;
            if bin.labeled > 0.0 {
                cumulative.push(count);
            }
        }
        Self { bins, cumulative, count, sampling: Sampling(kept[0] / kept[1]) }
    }

    /// Labels are taken to lie evenly since the last bin that had any.
    fn rows_holding(&self, labels: f64) -> f64 {
        let next =
            self.cumulative.partition_point(|count| count.labeled < labels).max(1).min(self.cumulative.len() - 1);
        let (from, to) = (self.cumulative[next.saturating_sub(1)], self.cumulative[next]);
        from.rows + (labels - from.labeled) / (to.labeled - from.labeled) * (to.rows - from.rows)
    }

    /// The segment from label number `from` to label number `to`.
    pub fn labels(&self, from: f64, to: f64) -> Segment {
        Segment { rows: (self.rows_holding(to) - self.rows_holding(from)).max(to - from), labeled: to - from }
    }

    /// The segment between two shares of all labels.
    pub fn shares(&self, from: f64, to: f64) -> Segment {
        self.labels(from * self.count.labeled, to * self.count.labeled)
    }

    /// The segment from row number `from` to row number `to`, or to the end.
    pub fn rows(&self, from: f64, to: f64) -> Segment {
        let (mut above, mut segment) = (0.0, Segment::default());
        for bin in self.bins.iter().filter(|bin| bin.rows > 0.0) {
            let shared = to.min(above + bin.rows) - from.max(above);
            segment += bin.times([shared.max(0.0) / bin.rows; 2]);
            above += bin.rows;
        }
        segment
    }

    /// The last `rows` rows.
    pub fn bottom(&self, rows: f64) -> Segment {
        self.rows(self.count.rows - rows, f64::INFINITY)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bin_spreads_its_labels_evenly() {
        let bins = [(1.0, 1.0), (0.0, 0.0), (4.0, 2.0), (3.0, 0.0)].map(|(rows, labeled)| Segment { rows, labeled });
        let curve = Curve::new(&bins, [1.0; 2]);
        assert_eq!([0.5, 1.0, 2.0, 3.0].map(|labels| curve.labels(0.0, labels).rows), [0.5, 1.0, 3.0, 5.0]);
        assert_eq!(curve.bottom(5.0).labeled, 1.0);
    }

    #[test]
    fn sampling_changes_the_counts_and_not_the_populations_rate() {
        let curve = Curve::new(&[Segment { rows: 1000.0, labeled: 100.0 }], [0.1, 0.5]);
        assert_eq!(curve.count, Segment { rows: 140.0, labeled: 50.0 });
        assert!((curve.sampling.to_population(curve.shares(0.0, 0.5).rate()) - 0.1).abs() < 1e-12);
    }
}
