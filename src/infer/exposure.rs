//! How a positive's chance of a label grows with effort: in proportion to 1 - exp(-k effort).

use crate::counts::Entry;
use crate::options::Design;
use crate::stats::{Count, ratio};

/// Beside 0, which is proportion, k × the labelled rows' mean effort takes this many values up to the highest.
const RATES: i32 = 24;
const HIGHEST_RATE: f64 = 16.0;
const RATE_STEP: f64 = 1.25;

/// For each level of effort, a positive's chance of a label over the labelled rows' mean. It is empty without effort.
#[derive(Clone, Default)]
pub struct Exposure(pub Vec<f64>);

/// The weights in each bin and level of effort.
pub struct ByEffort(Vec<Vec<Count<f64>>>);

impl ByEffort {
    pub fn new(n_bins: usize, n_levels: usize) -> Self {
        Self(vec![vec![Count::default(); n_levels]; n_bins])
    }

    pub fn add(&mut self, entries: &[Entry]) {
        for entry in entries {
            self.0[usize::from(entry.place.bin)][usize::from(entry.place.level)] += entry.by_class(entry.weight);
        }
    }
}

impl Exposure {
    /// Chooses k by the likelihood of the labels' efforts, given how many labels each bin has.
    pub fn fit(ByEffort(bins): &ByEffort, efforts: &[f64], design: Design) -> Self {
        let labels: Vec<f64> =
            (0..efforts.len()).map(|level| bins.iter().map(|bin| bin[level].labeled).sum()).collect();
        let normalised = |values: Vec<f64>| {
            let mean = crate::stats::mean(&labels, values.iter().copied());
            values.into_iter().map(|value| if mean > 0.0 { value / mean } else { 1.0 }).collect::<Vec<_>>()
        };
        let proportional = normalised(efforts.to_vec());
        let levelling =
            |rate: f64| normalised(proportional.iter().map(|effort| -libm::expm1(-rate * effort)).collect());
        let log_likelihood = |exposures: &[f64]| {
            let of_bin = |bin: &Vec<Count<f64>>| {
                let levels = || bin.iter().zip(exposures);
                let all: f64 = levels().map(|(&count, exposure)| design.described(count) * exposure).sum();
                let seen = levels().filter(|(count, _)| count.labeled > 0.0 && all > 0.0);
                seen.map(|(count, &exposure)| count.labeled * libm::log(ratio(exposure, all).max(1e-300))).sum::<f64>()
            };
            bins.iter().map(of_bin).sum::<f64>()
        };
        let rates = (0..RATES).map(|step| HIGHEST_RATE / libm::pow(RATE_STEP, step.into()));
        let fits = rates.map(levelling).chain([proportional.clone()]).map(|one| (log_likelihood(&one), one));
        Self(fits.max_by(|a, b| a.0.total_cmp(&b.0)).map_or(proportional, |best| best.1))
    }

    #[inline(always)]
    pub fn of(&self, level: u8) -> f64 {
        self.0.get(usize::from(level)).copied().unwrap_or(1.0)
    }

    /// The factor on an unlabelled row's odds of being positive, where the mean chance of a label is `c`.
    ///
    /// Each look that finds nothing lowers the odds, by Bayes' rule.
    #[inline(always)]
    pub fn missed(&self, level: u8, c: f64) -> f64 {
        /// c is not exact, so no effort makes a miss less likely than this.
        const LEAST_MISS: f64 = 0.02;
        self.0.get(usize::from(level)).map_or(1.0, |exposure| (1.0 - c * exposure).max(LEAST_MISS))
    }
}
