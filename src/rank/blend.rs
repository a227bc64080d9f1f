//! One ranking from the forest's and the user's, by stacking (Wolpert 1992; Breiman 1996).

use super::forest::contributions::{Contribution, keep_largest};
use super::forest::knots::Knots;
use crate::stats::Count;
use crate::stats::logistic::{Case, Logistic, Prior};
use crate::stats::ranks::Ranked;

/// Each ranking keeps enough weight to break the other's ties. Where the labels favour neither, the given one leads.
const LEAST_WEIGHTS: [f64; 2] = [1e-5, 1e-3];
/// The regression takes rows whose Savage scores agree to one over this as one case, at their mean.
const CELLS_PER_UNIT: f64 = 3.0;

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
        let cell = |savage: f64| (savage * CELLS_PER_UNIT) as usize;
        let side = cell(savage(0.5)) + 2;
        let mut cells = vec![(Count::default(), [0.0; 2]); side * side];
        for ((&own, &given), &labeled) in scores[0].iter().zip(scores[1]).zip(labeled) {
            let [own, given] = [terms[0].at(own), terms[1].at(given)];
            let (count, sums) = &mut cells[cell(own) * side + cell(given)];
            *count += Count::of_row(labeled);
            *sums = [sums[0] + own, sums[1] + given];
        }
        cells.retain(|(count, _)| count.rows > 0);
        let weights = weights(&cells);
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
fn weights(cells: &[(Count, [f64; 2])]) -> [f64; 2] {
    // Savage scores have a mean of about 1.
    let centred = |&(count, [own, given]): &(Count, [f64; 2])| {
        [own / f64::from(count.rows) - 1.0, given / f64::from(count.rows) - 1.0, 1.0]
    };
    let (rows, counts): (Vec<_>, _) = (cells.iter().map(centred).collect(), cells.iter().map(|cell| cell.0));
    let all: Count = counts.clone().sum();
    let cases =
        rows.iter().zip(counts).map(|(terms, count)| Case { terms, outcome: count.rate(), weight: count.rows.into() });
    let log_odds = libm::log((f64::from(all.labeled) + 0.5) / (f64::from(all.unlabeled()) + 0.5));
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
    fn a_noisy_copy_of_a_good_score_costs_it_no_precision() {
        let mut random = Random::new(0);
        let mut uniform = || fraction(random.bits());
        let given: Vec<f64> = (0..100_000).map(|_| uniform()).collect();
        let labeled: Vec<bool> = given.iter().map(|&score| uniform() < 0.5 * score.powi(100)).collect();
        let own: Vec<f64> = given.iter().map(|score| score + 0.02 * uniform()).collect();
        let blend = Blend::learn([&own, &given], &labeled);
        let blended: Vec<f64> = own.iter().zip(&given).map(|(&own, &given)| blend.of([own, given])).collect();
        for n_listed in [100, 1000] {
            let [alone, together, noisy] = [&given, &blended, &own].map(|scores| {
                let mut rows: Vec<usize> = (0..scores.len()).collect();
                rows.select_nth_unstable_by(n_listed, |&a, &b| scores[b].total_cmp(&scores[a]));
                rows[..n_listed].iter().map(|&row| given[row].powi(100)).sum::<f64>()
            });
            assert!(together > 0.99 * alone && noisy < 0.95 * alone, "{alone} {together} {noisy}");
        }
    }
}
