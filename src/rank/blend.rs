//! One ranking from the forest's and the user's, by stacking (Wolpert 1992; Breiman 1996).

use super::forest::contributions::{Contribution, keep_largest};
use super::forest::knots::Knots;
use crate::stats::logistic::{Case, Logistic, Prior};
use crate::stats::ranks::Ranked;

/// Each ranking keeps enough weight to break the other's ties. Where the labels favour neither, the given one leads.
const LEAST_WEIGHTS: [f64; 2] = [1e-5, 1e-3];

/// A weighted sum of two Savage scores, -ln(share of rows that score higher). They need no common scale, and unlike
/// plain ranks they tell the top 0.1% from the top 1%.
#[derive(Clone)]
pub struct Blend {
    /// For the forest's score and the given one, the Savage score times its weight.
    pub terms: [Knots; 2],
    pub weights: [f64; 2],
}

impl Blend {
    /// `scores` are the forest's and the given ones, and must not be empty.
    pub fn learn(scores: [&[f64]; 2], labeled: &[bool]) -> Self {
        let savage = |above: f64| libm::log(labeled.len() as f64 / above);
        let mut terms = scores.map(|scores| Knots::new(&Ranked::new(scores, labeled), labeled.len(), savage));
        // Savage scores have a mean of about 1.
        let centred = |row: usize| [terms[0].at(scores[0][row]) - 1.0, terms[1].at(scores[1][row]) - 1.0, 1.0];
        let weights = weights(&(0..labeled.len()).map(centred).collect::<Vec<_>>(), labeled);
        for (knots, weight) in terms.iter_mut().zip(weights) {
            knots.0.iter_mut().for_each(|knot| knot.1 *= weight);
        }
        Self { terms, weights }
    }

    pub fn of(&self, [own, given]: [f64; 2]) -> f64 {
        self.terms[0].at(own) + self.terms[1].at(given)
    }

    /// Scales a row's `largest` contributions by the forest's share of the weight, and lets the `given` score compete
    /// with them as feature number `feature`.
    pub fn add_contribution(&self, given: f64, feature: u32, largest: &mut [Contribution]) {
        let [own_weight, given_weight] = self.weights;
        largest.iter_mut().for_each(|one| one.value *= (own_weight / (own_weight + given_weight)) as f32);
        keep_largest(largest, Contribution { feature, value: (self.terms[1].at(given) - given_weight) as f32 });
    }
}

/// The slopes of a logistic regression of the labels. The forest's is lowered by its standard error, and the given
/// score's is refitted, so that features which add nothing take nothing from a good score.
fn weights(rows: &[[f64; 3]], labeled: &[bool]) -> [f64; 2] {
    let cases = rows.iter().zip(labeled).map(|(terms, &labeled)| Case { terms, outcome: labeled.into(), weight: 1.0 });
    let n_labeled = labeled.iter().filter(|&&labeled| labeled).count() as f64;
    let log_odds = libm::log((n_labeled + 0.5) / (labeled.len() as f64 - n_labeled + 0.5));
    let slope = Prior { mean: 0.0, precision: 1.0 };
    let fit = Logistic::fit(&cases.collect::<Vec<_>>(), &[slope, slope, Prior { mean: log_odds, precision: 1e-3 }]);
    let (slopes, covariances) = (&fit.coefficients, fit.information.solve(&[1.0, 0.0, 0.0]));
    let own = (slopes[0] - covariances[0].sqrt()).max(0.0);
    let given = (slopes[1] + (own - slopes[0]) * covariances[1] / covariances[0]).max(0.0);
    [own + LEAST_WEIGHTS[0], given + LEAST_WEIGHTS[1]]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::random::{Random, fraction};

    #[test]
    fn the_better_score_leads_on_any_scale_and_the_other_breaks_its_ties() {
        let labeled: Vec<bool> = (0..5000).map(|row| row % 10 == 0).collect();
        let good: Vec<f64> = (0..5000).map(|row| if row % 5 == 0 { 1e-9 } else { 0.0 }).collect();
        let noise: Vec<f64> = (0..5000).map(|row| f64::from(row) * 1e9).collect();
        let blend = Blend::learn([&noise, &good], &labeled);
        assert!(blend.of([noise[0], 1e-9]) > blend.of([noise[4999], 0.0]));
        assert!(noise.iter().map(|&noise| blend.of([noise, 0.0])).is_sorted_by(|a, b| a < b));
    }

    #[test]
    fn a_rounding_error_barely_moves_a_tied_score() {
        let given: Vec<f64> = (0..700).map(|row| f64::from(row % 7 - 3) / 10.0).collect();
        let blend = Blend::learn([&[1.0; 700], &given], &given.iter().map(|&score| score > 0.1).collect::<Vec<_>>());
        let step = blend.of([1.0, 0.1]) - blend.of([1.0, 0.0]);
        for &score in &given[..7] {
            for moved in [score + 1e-12, score - 1e-12, f64::from(score as f32)] {
                assert!((blend.of([1.0, moved]) - blend.of([1.0, score])).abs() < 1e-3 * step, "{moved}");
            }
        }
    }

    #[test]
    fn a_noisy_copy_of_a_good_score_leaves_its_top_rows_on_top() {
        let mut random = Random::new(0);
        let mut uniform = || fraction(random.bits());
        let given: Vec<f64> = (0..100_000).map(|_| uniform()).collect();
        let labeled: Vec<bool> = given.iter().map(|&score| uniform() < 0.5 * score.powi(100)).collect();
        let own: Vec<f64> = given.iter().map(|score| score + 0.02 * uniform()).collect();
        let blend = Blend::learn([&own, &given], &labeled);
        assert!(blend.of([1.0, 0.999]) > blend.of([1.02, 0.995]), "{:?}", blend.weights);
    }
}
