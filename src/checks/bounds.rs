//! What checks show when they are no fair sample: the labels' limits, mended where the checks know better.

use std::array::from_fn;
use std::ops::Range;

use super::Check;
use super::class::{Class, Positives};
use super::fairness::Imbalance;
use crate::stats::{effective_size, ratio, wilson};

/// Checks overrule the labels when they differ by this many standard errors.
const CONTRADICTION: f64 = 3.0;

/// `prior` is what the labels say, `spread` gives each bin's chance for a weight of positives, and `scores` fall by bin.
pub fn mend(class: &Class, prior: Positives, spread: impl Fn(f64) -> Vec<f64>, scores: &[f64], z: f64) -> Positives {
    let mut seen = vec![[0.0; 2]; class.masses.len()];
    class.done().for_each(|(check, positive)| seen[check.bin][positive as usize] += check.weight);
    let (count, found) = (class.done().count() as f64, class.done().map(|done| done.1).sum::<f64>());
    if count == 0.0 {
        return prior;
    }
    let (rate, stretch) = (found / count, Stretch::find(class, scores));
    let leans_up = Imbalance::new(&class.masses, scores, class.done().map(|done| done.0), 1.0).lean() > CONTRADICTION;

    // In turn: the lower limit, the estimate and the upper limit.
    let totals = [prior.limits[0], prior.value.unwrap_or(prior.limits[0]), prior.limits[1]];
    let [lower, value, upper] = from_fn(|which| {
        let (chances, z) = (spread(totals[which]), [-z, 0.0, z][which]);
        // Suspects are positive at least as often as the rows beside them, so too few positives among them count.
        let expected = class.done().map(|(check, _)| chances[check.bin]).sum::<f64>() / count;
        let is_overruled = wilson(rate, count, CONTRADICTION) < expected - 1e-9 && [true, leans_up, false][which];
        let scale = if is_overruled { wilson(rate, count, z) / expected } else { 1.0 };
        let in_bin = |bin: usize| {
            let [negative, positive] = seen[bin];
            (scale * chances[bin] * class.masses[bin]).min(class.masses[bin] - negative).max(positive)
        };
        let total: f64 = (0..seen.len()).map(in_bin).sum();
        let total = stretch.as_ref().map_or(total, |stretch| {
            let change = stretch.positives(z) - stretch.bins.clone().map(in_bin).sum::<f64>();
            // A hunch within the stretch may not show, so its checks can't raise the lower limit.
            total + if which == 0 { change.min(0.0) } else { change }
        });
        total.min(class.found() + class.unchecked()).max(class.found())
    });
    Positives { value: prior.value.map(|_| value), limits: [lower.min(value), upper.max(value)] }
}

/// A part of the ranking over which the checks are spread as a sample of it would be.
struct Stretch {
    bins: Range<usize>,
    found: f64,
    unchecked: f64,
    rate: f64,
    trials: f64,
}

impl Stretch {
    fn find(class: &Class, scores: &[f64]) -> Option<Self> {
        let (first, last) = (class.done().next()?.0.bin, class.done().last()?.0.bin);
        // The checks start and end somewhere within the outermost bins.
        let bins = first + usize::from(first > 0)..last;
        let inside = || class.done().filter(|(check, _)| bins.contains(&check.bin));
        let masses: Vec<f64> =
            (0..scores.len()).map(|bin| class.masses[bin] * f64::from(bins.contains(&bin))).collect();
        let sum = |term: fn(&Check, f64) -> f64| inside().map(|(check, positive)| term(check, positive)).sum::<f64>();
        let (mass, checked, expanded) = (masses.iter().sum::<f64>(), sum(|c, _| c.weight), sum(|c, _| c.expanded()));
        let imbalance = Imbalance::new(&masses, scores, inside().map(|done| done.0), 1.0 - ratio(checked, mass));
        (imbalance.is_typical() && expanded > 0.0).then(|| Self {
            bins: bins.clone(),
            found: sum(|check, positive| check.weight * positive),
            unchecked: (mass - checked).max(0.0),
            rate: sum(|check, positive| check.expanded() * positive) / expanded,
            // It is cut for the luck of the unchecked rows themselves.
            trials: effective_size(expanded, sum(|c, _| c.expanded() * c.expanded()))
                * (1.0 - checked / mass).max(0.01),
        })
    }

    fn positives(&self, z: f64) -> f64 {
        self.found + self.unchecked * wilson(self.rate, self.trials, z)
    }
}
