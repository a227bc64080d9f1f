//! Every quantity of a set with its interval, contrasts between sets, and joint draws.

use super::cell::{Cell, Outcomes};
use super::quantity::{QUANTITIES, Quantity};
use super::set::{Estimator, Set};
use super::status::Status;
use crate::kernels::random::{Random, mix};
use crate::stats::{HalfWidths, normal, ratio};

/// An estimate, and its lower and upper limits.
pub type Limited = [Option<f64>; 3];

pub struct Comparison {
    pub difference: Limited,
    pub ratio: Limited,
    pub status: Status,
}

impl<'a> Estimator<'a> {
    /// Each of `QUANTITIES`, and the status that they have.
    pub fn summary(&self, members: &'a [usize]) -> ([Limited; 5], Status) {
        let set = self.set(members, true);
        (QUANTITIES.map(|(quantity, _)| self.limited(&set, quantity)), self.estimate(members).status)
    }

    fn limited(&self, set: &Set<'a>, quantity: Quantity) -> Limited {
        let (estimate, design) = (self.estimate(set.members), self.design());
        let value = match quantity {
            Quantity::ClassPrior => return [estimate.class_prior, estimate.lower, estimate.upper],
            Quantity::LabeledShare => estimate.labeled_share,
            Quantity::HiddenPositives => estimate.hidden_positives,
            Quantity::HiddenShare => quantity.value(&set.weights, design).filter(|_| set.has_estimate),
            Quantity::LabelFrequency => estimate.label_frequency,
        };
        let has_limits = self.table.options.is_forest() && quantity.share(&[[1.0; 2]; 2], design).is_some();
        let [lower, upper] = self.limits(set, quantity);
        let limits = [lower.min(value.unwrap_or(lower)), upper.max(value.unwrap_or(upper))];
        [value, has_limits.then_some(limits[0]), has_limits.then_some(limits[1])]
    }

    /// The first set's quantity less the second's, and over it. The status is the weaker of theirs.
    pub fn compare(&self, members: [&'a [usize]; 2], quantity: Quantity) -> Comparison {
        let sets = members.map(|members| self.set(members, true));
        let [a, b] = sets.each_ref().map(|set| self.limited(set, quantity));
        let status = self.estimate(members[0]).status.min(self.estimate(members[1]).status);
        // Without both estimates, the limits are the widest that those of the two sets allow.
        let widest = |of: fn(f64, f64) -> f64| {
            [(0, 0), (1, 2), (2, 1)].map(|(i, j)| Some(of(a[i]?, b[j]?)).filter(|x| !x.is_nan()))
        };
        let (mut difference, mut ratio) = (widest(|a, b| a - b), widest(|a, b| a / b));
        if let [Some(value), Some(_), Some(_)] = difference {
            let [down, up] = self.contrast(sets.each_ref(), quantity, false);
            let [most, least] = sets.each_ref().map(|set| quantity.scale(&set.weights, self.design()));
            difference = [value, (value - down).max(-least), (value + up).min(most)].map(Some);
        }
        if let [Some(value @ f64::MIN_POSITIVE..f64::INFINITY), Some(_), Some(_)] = ratio {
            let [down, up] = self.contrast(sets.each_ref(), quantity, true);
            ratio = [value, value * libm::exp(-down), value * libm::exp(up)].map(Some);
        }
        ratio[0] = ratio[0].filter(|value| value.is_finite());
        Comparison { difference, ratio, status }
    }

    /// `n` plausible values of each of `QUANTITIES`. The draws of any two sets go together.
    ///
    /// A set that has checks borrows none here, since a trend across shrunken sets would be too flat.
    pub fn draws(&self, members: &'a [usize], n: usize) -> Vec<[Option<f64>; 5]> {
        let (set, design, seed) = (self.set(members, false), self.design(), self.table.options.seed);
        let (mut drawn, mut priors) = (vec![set.weights; n], vec![0.0; n]);
        let size: f64 = self.cells(members).map(|cell| design.described(cell.weight)).sum();
        let typical = Quantity::ClassPrior.value(&set.weights, design).unwrap_or(0.0);
        for (&member, cell) in members.iter().zip(self.cells(members)) {
            let (mut common, mut random) = (Random::new(mix(seed, u64::MAX)), Random::new(mix(seed, member as u64)));
            let toward = |half_widths: HalfWidths, errors: f64| errors * half_widths[usize::from(errors > 0.0)];
            let own_size = design.described(cell.weight);
            let positives =
                cell.hidden.map_or(typical * own_size, |hidden| hidden + design.counts_labels() * cell.true_labels);
            for moved in &mut priors {
                let [own, common] = [&mut random, &mut common].map(|random| normal::draw(random) / self.z);
                let errors = cell.errors;
                let by = toward(errors.own, own)
                    + toward(errors.common, common)
                    + toward(errors.bound, common.clamp(-1.0, 1.0));
                *moved += (positives + by).min(own_size).max(0.0) - positives;
            }
        }
        let mut random = Random::new(mix(mix(seed, members.first().map_or(0, |&first| first as u64)), 1));
        for ((weights, moved), draw) in drawn.iter_mut().zip(priors).zip(0..) {
            let moved = moved + set.shrinkage_variance.sqrt() * normal::draw(&mut random);
            weights[0] = [weights[0][0] - moved, weights[0][1] + moved];
            self.resample(&set, weights, draw, &mut random);
        }
        let values = |weights: &Outcomes| {
            let possible = weights.map(|[negative, positive]| [negative + positive.min(0.0), positive.max(0.0)]);
            let in_size = |quantity: Quantity| {
                if quantity == Quantity::HiddenPositives { (Quantity::HiddenShare, size) } else { (quantity, 1.0) }
            };
            QUANTITIES.map(|(quantity, _)| {
                let (part, scale) = in_size(quantity);
                let share = part.share(if quantity == Quantity::ClassPrior { weights } else { &possible }, design);
                share.map(|share| share * scale).filter(|_| set.has_estimate || quantity == Quantity::LabeledShare)
            })
        };
        drawn.iter().map(values).collect()
    }

    /// Adds the sampling error of the checks and of the rows.
    fn resample(&self, set: &Set, weights: &mut Outcomes, draw: u64, random: &mut Random) {
        let (cells, options) = (self.cells(set.members), &self.table.options);
        let has_clusters = !self.n_clusters.is_empty();
        for (class, survey) in set.surveys.iter().enumerate().filter(|(_, survey)| survey.sampled.is_sampled()) {
            let (share, frame) = (survey.share(), survey.sampled.frame);
            // The clusters' weights hold the residuals already.
            let variance = if has_clusters && survey.scale > 0.0 { 0.0 } else { survey.variance() };
            let rarer = frame * share.min(1.0 - share);
            let by = (lognormal(rarer, variance, random) - rarer) * if share < 0.5 { 1.0 } else { -1.0 };
            let (bound, side) = (
                survey.nonresponse([0.0; 2], options.max_bias),
                normal::draw(&mut Random::new(mix(options.seed, draw))) / self.z,
            );
            let by = (by + side.clamp(-1.0, 1.0) * bound[usize::from(side > 0.0)])
                .min(weights[class][0])
                .max(-weights[class][1]);
            weights[class] = [weights[class][0] - by, weights[class][1] + by];
        }
        // Each cluster is weighted by a normal multiplier that is the same in every set: the wild bootstrap.
        for (cluster, own) in cells.clone().flat_map(Cell::by_cluster) {
            let multiplier = normal::draw(&mut Random::new(mix(mix(options.seed, cluster), draw)));
            weights
                .as_flattened_mut()
                .iter_mut()
                .zip(own.as_flattened())
                .for_each(|(sum, own)| *sum += multiplier * own);
        }
        for at in (0..4).filter(|_| !has_clusters) {
            let squares: f64 =
                cells.clone().filter_map(|cell| cell.squares).map(|squares| squares.as_flattened()[at]).sum();
            let (weight, expected) = (&mut weights.as_flattened_mut()[at], set.weights.as_flattened()[at]);
            *weight *=
                lognormal(1.0, ratio(self.overlap_of(set.members) * squares, expected * expected).min(1.0), random);
        }
    }
}

/// A positive value with this mean and variance, so that sums of many stay unbiased.
fn lognormal(mean: f64, variance: f64, random: &mut Random) -> f64 {
    let of_log = libm::log1p(ratio(variance, mean * mean));
    mean * libm::exp(of_log.sqrt() * normal::draw(random) - of_log / 2.0)
}
