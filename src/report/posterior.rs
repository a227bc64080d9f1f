//! Each bin's chances: of a label, and of being positive without one.

use serde::{Deserialize, Serialize};

use crate::evidence::histogram::Histogram;
use crate::evidence::{Ceiling, Profile};
use crate::options::Design;
use crate::stats::isotonic::falling_strictly;

/// How pure the top of a ranking is taken to be if the label rate doesn't level off.
const PURITY_WITHOUT_PLATEAU: f64 = 0.75;
/// Otherwise it loses this multiple of the impurity that the doubt about c implies, since slight overlap can't be seen.
const IMPURITY: f64 = 1.8;
/// The top's odds are at least this many times the mean's, however doubtful it is.
const LEAST_LIFT: f64 = 1.5;

/// Each bin's chance of a label at even effort. They fall strictly, and lie between 0 and 1.
pub fn label_chances(histogram: &Histogram, design: Design) -> Vec<f64> {
    falling_strictly(Profile::new(histogram, design).rates())
}

/// The most that an unlabelled row's chance of being positive can be trusted to be.
pub fn top_chance(ceiling: &Ceiling) -> f64 {
    // A top whose rate is the median of c has a share of negatives of 1 - median / c, if c is higher.
    let median = ceiling.c();
    let negatives = |([low, high], chance): ([f64; 2], f64)| chance * (1.0 - 2.0 * median / (low + high)).max(0.0);
    let impurity = IMPURITY * ceiling.posterior.cells().map(negatives).sum::<f64>();
    if ceiling.has_plateau { (1.0 - impurity).max(PURITY_WITHOUT_PLATEAU) } else { PURITY_WITHOUT_PLATEAU }
}

/// A row's chance from its bin's, if it had `effort` times the mean effort, at which a positive's chance of a label is `c`.
///
/// Each look that finds nothing lowers the odds, by Bayes' rule. The doubt that caps the chance at `top` stays.
pub fn at_effort(chance: f64, top: f64, c: f64, effort: f64) -> f64 {
    /// c is not exact, so no effort makes a miss less likely than this.
    const LEAST_MISS: f64 = 0.02;
    let ratio = (1.0 - c * effort).max(LEAST_MISS) / (1.0 - c).max(LEAST_MISS);
    if chance < top { top * chance * ratio / (chance * ratio + top - chance) } else { chance }
}

/// For each bin, the chance that an unlabelled row is positive. `Edges::interpolate` gives a row's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Posterior {
    pub chances: Vec<f64>,
}

impl Posterior {
    /// Chances in proportion to the odds of a label until they near `top`, whose weighted sum is `hidden`.
    pub fn new(histogram: &Histogram, hidden: f64, top: f64, design: Design) -> Self {
        let masses = || histogram.bins.iter().map(|bin| bin.mass.unlabeled());
        let unlabeled = masses().sum::<f64>().max(f64::MIN_POSITIVE);
        let mean = (hidden / unlabeled).clamp(0.0, 1.0);
        let top = top.max(LEAST_LIFT * mean / (LEAST_LIFT * mean + 1.0 - mean));
        let odds: Vec<f64> = label_chances(histogram, design).iter().map(|rate| rate / (1.0 - rate)).collect();
        // The sum is concave in the scale, so Newton's method rises to the root without passing it.
        let mut scale = 0.0;
        for _ in 0..60 {
            let (mut sum, mut slope) = (0.0, f64::MIN_POSITIVE);
            for (odds, mass) in odds.iter().zip(masses()) {
                let (damping, share) = (damping(scale * odds), top * mass / unlabeled);
                sum += share * scale * odds * damping;
                slope += share * odds * (damping * damping) * (damping * damping) * damping;
            }
            if mean - sum <= 1e-12 * mean {
                break;
            }
            scale = (scale + (mean - sum) / slope).min(1e30);
        }
        Self { chances: odds.iter().map(|odds| (top * scale * odds * damping(scale * odds)).min(top)).collect() }
    }
}

/// `x` times this is close to `x` while it is small, and then levels off at 1.
fn damping(x: f64) -> f64 {
    1.0 / (1.0 + (x * x) * (x * x)).sqrt().sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::evidence::histogram::Bin;
    use crate::stats::Count;

    fn histogram() -> Histogram {
        let bins = [400.0, 420.0, 200.0, 40.0, 0.0, 0.0].map(|labeled| Bin::plain(Count { rows: 1000.0, labeled }));
        Histogram { bins: bins.to_vec() }
    }

    #[test]
    fn chances_fall_stay_under_the_top_and_add_up() {
        let histogram = histogram();
        for (hidden, top) in [(10.0, 1.0), (1500.0, 1.0), (1500.0, 0.7), (4500.0, 1.0)] {
            let chances = Posterior::new(&histogram, hidden, top, Design::Single).chances;
            let sum: f64 = chances.iter().zip(&histogram.bins).map(|(p, bin)| p * bin.count.unlabeled()).sum();
            assert!((sum / hidden - 1.0).abs() < 1e-9 && chances[0] <= top, "{chances:?}");
            assert!(chances.is_sorted_by(|a, b| a >= b));
        }
    }

    #[test]
    fn small_chances_follow_bayes_rule() {
        // At c = 0.9, the chance is (1 - c) / c times the odds of a label, and 1,060 labels hide a ninth as many.
        let chances = Posterior::new(&histogram(), 1060.0 / 9.0, 1.0, Design::Single).chances;
        assert!((chances[2] - 0.25 / 9.0).abs() < 1e-4, "{chances:?}");
        // Half of the rows are positive. An effort that finds half of them leaves 1 in 3, and none leaves 1 in 2.
        assert!((at_effort(1.0 / 3.0, 1.0, 0.5, 0.0) - 0.5).abs() < 1e-12);
    }
}
