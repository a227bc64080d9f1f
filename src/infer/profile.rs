//! A cell's counts along the ranking, and the positives that they hold for a given label frequency.
//!
//! Label rates are weighted, and count for as many rows as Kish's effective size says: a pseudo-likelihood.

use super::exposure::Exposure;
use crate::counts::Entry;
use crate::options::Design;
use crate::stats::curve::Curve;
use crate::stats::isotonic::label_rates;
use crate::stats::{Count, ratio};

/// Rows are weighted by one over their exposure, as Horvitz and Thompson do, so that effort may go with the class. This is
/// added first, so that no label counts for too many.
const EXPOSURE_FLOOR: f64 = 0.2;
/// A stretch of bins needs this many labels before its exposure is divided by.
const STRETCH_LABELS: f64 = 5.0;

#[derive(Clone, Copy, Default)]
pub struct Bin {
    pub weight: Count<f64>,
    /// The sum of weight times exposure.
    pub exposure: f64,
    /// The labels, and the rows at the mean exposure that would do as much as these. Their ratio is c times the purity.
    pub trials: Count<f64>,
    /// For each class, the sum of what its rows add to `trials`, and of the squares of that.
    moments: [[f64; 2]; 2],
}

#[derive(Clone)]
pub struct Profile {
    pub bins: Vec<Bin>,
    pub design: Design,
    pub square_weight: Count<f64>,
    has_exposure: bool,
}

impl Profile {
    pub fn new(entries: &[Entry], n_bins: usize, exposure: &Exposure, design: Design) -> Self {
        let (mut bins, mut square_weight) = (vec![Bin::default(); n_bins], Count::default());
        for entry in entries {
            let (bin, labeled) = (&mut bins[usize::from(entry.place.bin)], entry.place.labeled);
            let exposure = exposure.of(entry.place.level);
            let inverse = if exposure == 1.0 { 1.0 } else { (1.0 + EXPOSURE_FLOOR) / (exposure + EXPOSURE_FLOOR) };
            let own = if labeled { inverse } else { inverse * exposure };
            // Case-control labels are not among the rows that were searched for them.
            let searched = if labeled && design == Design::Single { inverse * exposure } else { own };
            bin.weight += entry.by_class(entry.weight);
            bin.exposure += entry.weight * exposure;
            bin.trials += Count { rows: entry.weight * searched, ..entry.by_class(entry.weight * own) };
            let [sum, squares] = &mut bin.moments[usize::from(labeled)];
            (*sum, *squares) = (*sum + entry.weight * own, *squares + entry.square_weight * own * own);
            square_weight += entry.by_class(entry.square_weight);
        }
        Self { bins, design, square_weight, has_exposure: !exposure.0.is_empty() }
    }

    pub fn weight(&self) -> Count<f64> {
        self.bins.iter().map(|bin| bin.weight).sum()
    }

    pub fn trials(&self) -> impl Iterator<Item = Count<f64>> + Clone {
        self.bins.iter().map(|bin| bin.trials)
    }

    /// The factor that turns its weights into effective rows.
    pub fn rows_per_weight(&self) -> f64 {
        ratio(self.weight().rows, self.square_weight.rows)
    }

    /// With each weight times `factor`, and each exposure times `exposed`.
    pub fn scaled(mut self, factor: f64, exposed: f64) -> Self {
        for bin in self.bins.iter_mut().filter(|_| [factor, exposed] != [1.0; 2]) {
            let rows = bin.trials.rows + (exposed - 1.0) * self.design.described(bin.trials);
            *bin = Bin {
                weight: bin.weight.times([factor; 2]),
                exposure: bin.exposure * factor * exposed,
                trials: Count { rows: rows * factor, labeled: bin.trials.labeled * factor },
                moments: bin.moments.map(|[sum, squares]| [sum * factor, squares * factor * factor]),
            };
        }
        let square_weight = self.square_weight.times([factor * factor; 2]);
        Self { square_weight, has_exposure: self.has_exposure || exposed != 1.0, ..self }
    }

    pub fn merged(mut self, other: Self) -> Self {
        for (sum, bin) in self.bins.iter_mut().zip(other.bins) {
            sum.weight += bin.weight;
            sum.exposure += bin.exposure;
            sum.trials += bin.trials;
            sum.moments
                .as_flattened_mut()
                .iter_mut()
                .zip(bin.moments.as_flattened())
                .for_each(|(sum, more)| *sum += more);
        }
        let square_weight = self.square_weight + other.square_weight;
        Self { square_weight, has_exposure: self.has_exposure || other.has_exposure, ..self }
    }

    /// As if each observation had been counted this many `times`.
    pub fn with_design_effect(mut self, times: f64) -> Self {
        self.bins.iter_mut().flat_map(|bin| &mut bin.moments).for_each(|[_, squares]| *squares *= times);
        Self { square_weight: self.square_weight.times([times; 2]), ..self }
    }

    /// The label rate in effective rows. Unlabelled rows are judged where the labels are.
    pub fn curve(&self) -> Curve {
        let kept = [0, 1].map(|class| {
            let sum = |at: usize| {
                let relevance = |bin: &Bin| if class == 1 { 1.0 } else { bin.trials.rate() + 1e-9 };
                self.bins.iter().map(|bin| relevance(bin) * bin.moments[class][at]).sum::<f64>()
            };
            if sum(1) > 0.0 { sum(0) / sum(1) } else { self.rows_per_weight().max(f64::MIN_POSITIVE) }
        });
        let trials = self.trials().map(|trials| Count { rows: trials.rows.max(trials.labeled), ..trials });
        Curve::new(&trials.collect::<Vec<_>>(), kept)
    }

    /// Each bin's label rate at the mean exposure, by isotonic regression.
    pub fn rates(&self) -> Vec<f64> {
        label_rates(&self.curve())
    }

    /// For stretches of bins, the labels that each unit of exposure finds, and the sums over the stretch.
    fn stretches(&self) -> Vec<(f64, Bin)> {
        let (total, mut stretch, mut found) = (self.bins.iter().map(|bin| bin.moments[1]), Bin::default(), Vec::new());
        let [mut left, squares] = total.fold([0.0; 2], |sum, more| [sum[0] + more[0], sum[1] + more[1]]);
        let label = ratio(squares, left);
        for bin in &self.bins {
            stretch.weight += bin.weight;
            stretch.exposure += bin.exposure;
            stretch.trials += bin.trials;
            left -= bin.trials.labeled;
            let (labels, searched) = (stretch.trials.labeled, self.design.described(stretch.trials));
            if labels > 0.0 && searched > 0.0 && (labels.min(searched) >= STRETCH_LABELS * label || left < 1e-6 * label)
            {
                found.push((labels / searched, std::mem::take(&mut stretch)));
            }
        }
        found
    }

    /// The weight of the labels, had every row had the mean exposure. This also reaches rows that had none.
    pub fn even_labels(&self) -> f64 {
        match self.has_exposure {
            true => self.stretches().iter().map(|(rate, stretch)| rate * self.design.described(stretch.weight)).sum(),
            false => self.weight().labeled,
        }
    }

    /// The positives' exposure over that of the other rows of their bins. It is above 1 if, say, the ill visit more often.
    pub fn positives_effort(&self) -> f64 {
        let expected: f64 = self.stretches().iter().map(|(rate, stretch)| rate * stretch.exposure).sum();
        if expected > 0.0 && self.design == Design::Single { self.weight().labeled / expected } else { 1.0 }
    }

    /// A function from the label frequency to the weight of the unlabelled positives.
    pub fn hidden(&self) -> impl Fn(f64) -> f64 + use<> {
        let (weight, even) = (self.weight(), self.even_labels());
        let seen = if self.design == Design::Single { weight.labeled } else { even };
        move |c| (even / c.min(1.0) - seen).min(weight.unlabeled()).max(0.0)
    }

    /// How many more positives there may be if a positive's chance of a label is anything from `c / max_bias` to `c`.
    ///
    /// A bin with the label rate r then has a share of positives of up to min(1, max_bias r / c), and not r / c.
    pub fn added_by_bias(&self, rates: impl IntoIterator<Item = f64>, c: f64, max_bias: f64) -> f64 {
        let more = |(bin, rate): (&Bin, f64)| {
            let purity = match self.design {
                Design::Single => rate / c,
                Design::CaseControl => (rate * (1.0 - c)).max(f64::MIN_POSITIVE) / (c * (1.0 - rate)),
            };
            self.design.described(bin.weight) * ((max_bias * purity).min(1.0) - purity.min(1.0))
        };
        self.bins.iter().zip(rates).map(more).sum()
    }
}

#[cfg(test)]
impl Profile {
    /// From each bin's unlabelled and labelled rows.
    pub fn of_counts(counts: &[[f64; 2]]) -> Self {
        let kinds = (0..).zip(counts).flat_map(|(bin, rows)| [(bin, 0, false, rows[0]), (bin, 0, true, rows[1])]);
        Self::of_kinds(&kinds.collect::<Vec<_>>(), &Exposure::default())
    }

    /// From how many rows have each bin, level of effort and label.
    fn of_kinds(kinds: &[(u8, u8, bool, f64)], exposure: &Exposure) -> Self {
        let entry = |&(bin, level, labeled, rows): &(u8, u8, bool, f64)| {
            let place = crate::counts::Place { bin, level, labeled, cluster: 0 };
            Entry { place, weight: rows, square_weight: rows, predicted: 0.0 }
        };
        let n_bins = usize::from(kinds[kinds.len() - 1].0) + 1;
        Self::new(&kinds.iter().map(entry).collect::<Vec<_>>(), n_bins, exposure, Design::Single)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bound_is_the_sum_of_the_capped_purities() {
        let profile = Profile::of_counts(&[500.0, 250.0, 50.0, 10.0].map(|labeled| [1000.0 - labeled, labeled]));
        for (max_bias, purities) in [(1.0, [1.0, 0.5, 0.1, 0.02]), (3.0, [1.0, 1.0, 0.3, 0.06])] {
            let positives = 810.0 + profile.hidden()(0.5) + profile.added_by_bias(profile.rates(), 0.5, max_bias);
            assert!((positives - 1000.0 * purities.iter().sum::<f64>()).abs() < 1e-9);
        }
    }

    #[test]
    fn effort_reaches_rows_that_had_none() {
        // 600 of 1,000 rows are positive, and the usual effort finds half of them.
        let top = [(0, 1, true, 100.0), (0, 1, false, 100.0), (1, 1, true, 50.0), (1, 1, false, 50.0)];
        let kinds = [&top[..], &[(1, 0, false, 300.0), (2, 1, false, 400.0)]].concat();
        let profile = Profile::of_kinds(&kinds, &Exposure(vec![0.0, 1.0]));
        assert_eq!(profile.rates()[..2], [0.5, 0.5]);
        assert!((profile.hidden()(0.5) - 450.0).abs() < 1e-9);
    }
}
