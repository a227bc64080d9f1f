//! A histogram at even effort, and the positives that it holds for a given label frequency.

use super::effort::at_even_effort;
use super::histogram::{Bin, Histogram};
use crate::options::Design;
use crate::stats::Count;
use crate::stats::isotonic::falling_rates;

/// A step of the isotonic fit has this many labels, or this share of the rows. Smaller steps would follow single labels.
const STEP_LABELS: f64 = 5.0;
const STEP_SHARE: f64 = 0.05;
/// Rows without any label among them are still not certain to be negative: the group is given this much of one.
const UNSEEN_LABELS: f64 = 0.1;
/// Hidden positives are taken to weigh what labelled ones do, unless they differ by this many standard errors.
const WEIGHTS_DIFFER: f64 = 3.0;

pub struct Profile<'a> {
    bins: &'a [Bin],
    design: Design,
    pub total: Bin,
    /// Each bin's labels, and the rows at the labelled rows' mean effort that would do as much as its own.
    pub trials: Vec<Count<f64>>,
    /// One over that effort.
    pub per_effort: f64,
    /// The weight of the labels, had every row had that effort.
    even_labels: f64,
    /// The mean weight of a hidden positive over that of a labelled one.
    hidden_weight: f64,
    /// What uneven weights and efforts add to the variance of the logarithm of the prior.
    pub added_variance: f64,
}

impl<'a> Profile<'a> {
    pub fn new(histogram: &'a Histogram, design: Design) -> Self {
        let (bins, total) = (histogram.bins.as_slice(), histogram.total());
        let per_effort = total.count.over(total.effort)[1];
        let trials = bins.iter().map(|bin| bin.trials(per_effort, design));

        let [even_labels, squares] = at_even_effort(bins, bins, design);

        // The squared coefficient of variation is Kish's design effect less 1.
        let Count { rows, labeled } = total.count;
        let of_labels = variation(labeled, even_labels, squares);
        let of_rows = variation(rows, total.mass.rows, total.square_mass.rows);
        let (hidden_weight, doubt) = hidden_weight(bins, &total);
        let added_variance = doubt
            + match design {
                Design::Single => (of_labels / labeled.max(1.0) + (of_rows - 2.0 * of_labels) / rows.max(1.0)).max(0.0),
                Design::CaseControl => of_labels / labeled.max(1.0) + of_rows / (rows - labeled).max(1.0),
            };
        Self { bins, design, total, trials: trials.collect(), per_effort, even_labels, hidden_weight, added_variance }
    }

    /// The weight of the unlabelled positives if the label frequency is `c`.
    pub fn hidden(&self, c: f64) -> f64 {
        let labeled = if self.design == Design::Single { self.total.mass.labeled } else { self.even_labels };
        (self.hidden_weight * (self.even_labels / c.min(1.0) - labeled)).min(self.total.mass.unlabeled()).max(0.0)
    }

    /// The share of positives among all rows or, for case-control data, among the unlabelled ones.
    pub fn prior(&self, c: f64) -> f64 {
        let known = if self.design == Design::Single { self.total.mass.labeled } else { 0.0 };
        self.share(known + self.hidden(c)).min(1.0)
    }

    fn share(&self, mass: f64) -> f64 {
        let whole = self.design.described(self.total.mass);
        if whole > 0.0 { mass / whole } else { 0.0 }
    }

    /// Each bin's label rate by isotonic regression. None is 0.
    pub fn rates(&self) -> Vec<f64> {
        let rows = self.trials.iter().map(|trial| trial.rows).sum::<f64>().max(1.0);
        let enough = |step: Count<f64>| step.labeled >= STEP_LABELS || step.rows >= STEP_SHARE * rows;
        let mut rates = falling_rates(self.trials.iter().copied(), enough);
        rates.iter_mut().for_each(|rate| *rate = rate.max(UNSEEN_LABELS / rows));
        rates
    }

    /// The highest prior if a positive's chance of a label may be anything from `c / max_bias` to `c`.
    ///
    /// A bin with the label rate r then has a share of positives of up to min(1, max_bias r / c), and not r / c.
    pub fn highest_prior(&self, rates: &[f64], c: f64, max_bias: f64) -> f64 {
        (self.prior(c) + self.added_by_bias(rates, c, max_bias)).min(1.0)
    }

    /// How far that is above the prior.
    pub fn added_by_bias(&self, rates: &[f64], c: f64, max_bias: f64) -> f64 {
        let more = |(share, purity): (f64, f64)| share * ((max_bias * purity).min(1.0) - purity.min(1.0));
        self.purities(rates, c).map(more).sum()
    }

    /// Each bin's share of the rows that the prior describes, and of positives among them under random labelling.
    fn purities(&self, rates: &[f64], c: f64) -> impl Iterator<Item = (f64, f64)> {
        self.bins.iter().zip(rates).map(move |(bin, &rate)| {
            let purity = match self.design {
                Design::Single => rate / c,
                Design::CaseControl => (rate * (1.0 - c)).max(f64::MIN_POSITIVE) / (c * (1.0 - rate)),
            };
            (self.share(self.design.described(bin.mass)), purity)
        })
    }

    /// The label frequency at which the unlabelled positives weigh `hidden`.
    pub fn frequency(&self, hidden: f64) -> f64 {
        let labeled = if self.design == Design::Single { self.total.mass.labeled } else { self.even_labels };
        (self.even_labels / (labeled + hidden / self.hidden_weight)).min(1.0)
    }
}

/// The squared coefficient of variation.
fn variation(count: f64, sum: f64, squares: f64) -> f64 {
    if sum > 0.0 { (count * (squares / sum) / sum - 1.0).max(0.0) } else { 0.0 }
}

/// The ratio of the mean weights, unlabelled over labelled, in the ranking's purest part, and the variance of its logarithm.
///
/// It is 1 unless the weights depend on the label, as when labelled rows were oversampled or copied.
fn hidden_weight(bins: &[Bin], total: &Bin) -> (f64, f64) {
    let mut top = Bin::default();
    for &bin in bins {
        if top.count.labeled < total.count.labeled / 2.0 || top.count.unlabeled() <= 0.0 {
            top += bin;
        }
    }
    let [unlabeled, labeled] = top.mass.over(top.count);
    if top.count.unlabeled() <= 0.0 || unlabeled <= 0.0 || labeled <= 0.0 {
        return (1.0, 0.0);
    }
    let of_class = |class: usize| {
        let [count, mass, squares] = [total.count, total.mass, total.square_mass].map(|sums| sums.classes()[class]);
        variation(count, mass, squares) / top.count.classes()[class]
    };
    let (log, variance) = (libm::log(unlabeled / labeled), of_class(0) + of_class(1));
    let z = log / variance.sqrt().max(1e-9) / WEIGHTS_DIFFER;
    let trust = 1.0 - 1.0 / (z * z * z * z).max(1.0);
    (libm::exp(trust * log), trust * variance)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each bin is a list of how many rows have a label, a weight and an effort.
    fn histogram(bins: &[&[(usize, bool, f64, f64)]]) -> Histogram {
        let bin = |kinds: &&[(usize, bool, f64, f64)]| {
            let mut bin = Bin::default();
            for &(rows, labeled, weight, effort) in *kinds {
                (0..rows).for_each(|_| bin += Bin::of(labeled, weight, effort));
            }
            bin
        };
        Histogram { bins: bins.iter().map(bin).collect() }
    }

    #[test]
    fn the_bound_is_the_mean_of_the_capped_purities() {
        let bins = [500.0, 250.0, 50.0, 10.0].map(|labeled| Bin::plain(Count { rows: 1000.0, labeled })).to_vec();
        let histogram = Histogram { bins };
        for (max_bias, purities) in [(1.0, [1.0, 0.5, 0.1, 0.02]), (3.0, [1.0, 1.0, 0.3, 0.06])] {
            let expected = purities.iter().sum::<f64>() / 4.0;
            let profile = Profile::new(&histogram, Design::Single);
            assert!((profile.highest_prior(&profile.rates(), 0.5, max_bias) - expected).abs() < 1e-12);
        }
    }

    #[test]
    fn effort_reaches_rows_that_had_none() {
        // 600 of 1,000 rows are positive, and an effort of 4 finds half of them.
        let bins: [&[_]; 3] = [
            &[(100, true, 1.0, 4.0), (100, false, 1.0, 4.0)],
            &[(50, true, 1.0, 4.0), (50, false, 1.0, 4.0), (300, false, 1.0, 0.0)],
            &[(400, false, 1.0, 2.0)],
        ];
        let histogram = histogram(&bins);
        let profile = Profile::new(&histogram, Design::Single);
        assert_eq!(profile.rates()[..2], [0.5, 0.5]);
        assert!((profile.prior(0.5) - 0.6).abs() < 1e-12 && (profile.frequency(450.0) - 0.5).abs() < 1e-12);
    }

    #[test]
    fn weights_may_depend_on_the_class_or_on_the_label() {
        for (labeled, hidden) in [(3.0, 3.0), (1.0, 5.0)] {
            let histogram =
                histogram(&[&[(100, true, labeled, 1.0), (100, false, hidden, 1.0)], &[(800, false, 1.0, 1.0)]]);
            let prior = Profile::new(&histogram, Design::Single).prior(0.5);
            assert!((prior - 600.0 / 1400.0).abs() < 0.002, "{prior}");
        }
    }
}
