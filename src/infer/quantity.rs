//! What a paper reports. Each quantity is a ratio of two sums of the four outcomes.

use super::cell::Outcomes;
use crate::options::Design;
use crate::stats::{effective_size, ratio};

#[derive(Clone, Copy, PartialEq)]
pub enum Quantity {
    LabeledShare,
    ClassPrior,
    HiddenShare,
    HiddenPositives,
    LabelFrequency,
}

pub const QUANTITIES: [(Quantity, &str); 5] = [
    (Quantity::LabeledShare, "labeled_share"),
    (Quantity::ClassPrior, "class_prior"),
    (Quantity::HiddenShare, "hidden_share"),
    (Quantity::HiddenPositives, "hidden_positives"),
    (Quantity::LabelFrequency, "label_frequency"),
];

pub fn dot(a: &Outcomes, b: &Outcomes) -> f64 {
    crate::stats::linear::dot(a.as_flattened(), b.as_flattened())
}

impl Quantity {
    /// Which outcomes are in the numerator, and which in the denominator.
    fn parts(self, design: Design) -> [Outcomes; 2] {
        let counted = design.counts_labels();
        let described = [[1.0, 1.0], [counted, counted]];
        match self {
            Self::LabeledShare => [[[0.0, 0.0], [1.0, 1.0]], [[1.0; 2]; 2]],
            Self::ClassPrior => [[[0.0, 1.0], [0.0, counted]], described],
            Self::HiddenShare | Self::HiddenPositives => [[[0.0, 1.0], [0.0, 0.0]], described],
            // Labels that were collected apart are no share of the positives.
            Self::LabelFrequency => [[[0.0, 0.0], [0.0, counted]], [[0.0, counted], [0.0, counted]]],
        }
    }

    /// The ratio, unless its denominator is empty.
    pub fn share(self, weights: &Outcomes, design: Design) -> Option<f64> {
        let [part, whole] = self.parts(design).map(|part| dot(&part, weights));
        (whole > 0.0).then(|| (part / whole).clamp(0.0, 1.0))
    }

    /// What the ratio is multiplied by.
    pub fn scale(self, weights: &Outcomes, design: Design) -> f64 {
        if self == Self::HiddenPositives { dot(&self.parts(design)[1], weights) } else { 1.0 }
    }

    pub fn value(self, weights: &Outcomes, design: Design) -> Option<f64> {
        if self == Self::HiddenPositives { Some(weights[0][1]) } else { self.share(weights, design) }
    }

    /// The trials of a binomial share with the same variance, given the sums of the `squares` of the weights.
    ///
    /// A share of 0 or 1 has no variance, and then they are Kish's effective size of the denominator.
    pub fn effective_trials(self, weights: &Outcomes, squares: &Outcomes, design: Design) -> f64 {
        let (whole, share) = (self.parts(design)[1], self.share(weights, design).unwrap_or(0.0));
        let variance = dot(squares, &self.linearised(weights, design).map(|class| class.map(|slope| slope * slope)));
        match share * (1.0 - share) {
            spread if spread > 1e-12 => ratio(spread, variance),
            _ => effective_size(dot(&whole, weights), dot(&whole, squares)),
        }
    }

    /// How far a unit of weight with each outcome moves the ratio: its linearised value (Woodruff 1971).
    pub fn linearised(self, weights: &Outcomes, design: Design) -> Outcomes {
        let ([part, whole], share) = (self.parts(design), self.share(weights, design).unwrap_or(0.0));
        let slope = |class: usize, positive: usize| part[class][positive] - share * whole[class][positive];
        [0, 1].map(|class| [0, 1].map(|positive| ratio(slope(class, positive), dot(&whole, weights))))
    }
}
