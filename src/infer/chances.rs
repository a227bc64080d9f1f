//! A row's chance of being positive: its bin's, with the odds moved until a cell's rows add up to its estimate.

use super::exposure::Exposure;
use super::posterior::{Posterior, hidden_chance};
use super::profile::Profile;
use crate::counts::{Entry, Place};
use crate::options::Design;
use crate::stats::isotonic::{falling_rates, falling_strictly};
use crate::stats::{Count, odds, ratio};

/// A chance that is 0 or 1 could not be moved.
const RANGE: [f64; 2] = [1e-15, 1.0 - 1e-9];

/// Each bin's chance: for a row without a label, for one with a label, and for a new one. They fall along the ranking.
#[derive(Clone)]
pub struct Shape(pub [Vec<f64>; 3]);
pub const NEW: usize = 2;

impl Shape {
    /// From the `posterior` of c or, without one, from the c that gives `hidden` positives.
    pub fn from_labels(profile: &Profile, posterior: Option<&Posterior>, hidden: f64) -> Self {
        let (rates, even) = (profile.rates(), profile.even_labels());
        let seen = if profile.design == Design::Single { profile.weight().labeled } else { even };
        let c = ratio(even, seen + hidden).clamp(1e-9, 1.0 - 1e-3);
        let known = || rates.iter().map(|&rate| hidden_chance(rate, c)).collect();
        let unlabeled = posterior.map_or_else(known, |posterior| posterior.chances(&rates));
        Self::new([falling_strictly(unlabeled), vec![1.0; rates.len()]], &rates, profile.design)
    }

    /// With the working model's mean in each bin, for the classes that were `sampled`.
    pub fn with_checks(self, predicted: [Vec<Count<f64>>; 2], sampled: [bool; 2], profile: &Profile) -> Self {
        let by_class = [0, 1].map(|class| match sampled[class] {
            true => falling_strictly(falling_rates(predicted[class].iter().copied(), |_| true)),
            false => self.0[class].clone(),
        });
        Self::new(by_class, &profile.rates(), profile.design)
    }

    /// With the odds of each kind of chance multiplied by a factor.
    pub fn moved(&self, factors: [f64; 3]) -> Self {
        let moved = |kind: usize| {
            self.0[kind].iter().map(move |&chance| odds::times(chance, factors[kind]).clamp(RANGE[0], RANGE[1]))
        };
        Self([0, 1, 2].map(|kind| moved(kind).collect()))
    }

    fn new([hidden, labeled]: [Vec<f64>; 2], rates: &[f64], design: Design) -> Self {
        let mixed = |((rate, hidden), labeled): ((&f64, &f64), &f64)| {
            hidden + design.counts_labels() * rate * (labeled - hidden)
        };
        let new = falling_strictly(rates.iter().zip(&hidden).zip(&labeled).map(mixed).collect());
        Self(
            [hidden, labeled, new]
                .map(|chances| chances.iter().map(|chance| chance.clamp(RANGE[0], RANGE[1])).collect()),
        )
    }
}

/// The chances of one cell's rows, given their labels.
pub struct CellChances<'a> {
    pub shape: &'a Shape,
    pub exposure: &'a Exposure,
    /// The chance of a label at the mean exposure.
    pub frequency: f64,
    /// On the odds of its unlabelled and of its labelled rows.
    pub factors: [f64; 2],
}

impl<'a> CellChances<'a> {
    /// Chances under which each class of `entries` has these `positives`.
    ///
    /// `checked` gives the places and weights of the checked rows, with what their results do to a chance.
    pub fn new<F: Fn(f64) -> f64>(
        (shape, exposure): (&'a Shape, &'a Exposure),
        entries: &[Entry],
        checked: &[(Place, f64, F)],
        positives: [f64; 2],
    ) -> Self {
        // Rows that differ only in their cluster have one chance.
        let (n_bins, mut weights) = (shape.0[0].len(), Vec::<(Place, f64)>::new());
        let mut slots = vec![usize::MAX; 2 * n_bins * exposure.0.len().max(1)];
        let unchecked = checked.iter().map(|&(place, weight, _)| (place, -weight));
        for (place, weight) in entries.iter().map(|entry| (entry.place, entry.weight)).chain(unchecked) {
            let slot = &mut slots
                [2 * (usize::from(place.level) * n_bins + usize::from(place.bin)) + usize::from(place.labeled)];
            if *slot == usize::MAX {
                *slot = weights.len();
                weights.push((place, 0.0));
            }
            weights[*slot].1 += weight;
        }
        let labels: Vec<_> = entries.iter().filter(|entry| entry.place.labeled).collect();
        let labeled: f64 = labels.iter().map(|entry| entry.weight).sum();
        let even: f64 = labels.iter().map(|entry| entry.weight / exposure.of(entry.place.level).max(1e-3)).sum();
        let plain = Self { shape, exposure, frequency: ratio(even, labeled + positives[0]), factors: [1.0; 2] };

        let factors = [0, 1].map(|class| {
            let open = weights.iter().map(|&(place, weight)| (place, plain.of(place), weight));
            let known = checked.iter().map(|(place, weight, update)| (*place, update(plain.of(*place)), *weight));
            let terms = open.chain(known).filter(|term| usize::from(term.0.labeled) == class);
            let terms: Vec<(f64, f64)> = terms.map(|(_, chance, weight)| (chance, weight)).collect();
            let possible: f64 = terms.iter().filter(|term| term.0 > 0.0).map(|term| term.1).sum();
            match class == 1 && positives[class] >= possible * (1.0 - 1e-9) {
                true => odds::CERTAIN,
                false => odds::factor_to_reach(terms.into_iter(), positives[class]),
            }
        });
        Self { factors, ..plain }
    }

    /// The factor on the odds of a row at `place`.
    #[inline(always)]
    pub fn factor(&self, place: Place) -> f64 {
        if place.labeled {
            self.factors[1]
        } else {
            self.factors[0] * self.exposure.missed(place.level, self.frequency)
        }
    }

    #[inline(always)]
    pub fn of(&self, place: Place) -> f64 {
        odds::times(self.shape.0[usize::from(place.labeled)][usize::from(place.bin)], self.factor(place))
    }
}
