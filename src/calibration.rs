//! From scores to chances: of a label, and of being positive without one.

use crate::float::ordered;
use crate::ranking::Scored;

/// The odds of a label as a rising function of the score: isotonic regression, with straight lines between its steps.
pub struct Calibration {
    scores: Vec<f64>,
    odds: Vec<f64>,
}

/// A stretch of the sorted scores that shares one label rate.
#[derive(Clone, Copy)]
struct Step {
    first: usize,
    rows: usize,
    labeled: usize,
}

impl Calibration {
    pub fn new(sample: &Scored) -> Self {
        let mut sorted: Vec<(f64, bool)> = sample.scores.iter().copied().zip(sample.labeled.iter().copied()).collect();
        sorted.sort_unstable_by_key(|pair| ordered(pair.0));
        let n_labeled = sample.labeled.iter().filter(|&&labeled| labeled).count();
        // Smaller steps would follow single labels.
        let (enough_labels, enough_rows) = ((n_labeled / 100).max(5), sorted.len() / 20);
        let mut steps = Vec::<Step>::new();
        let mut step = Step { first: 0, rows: 0, labeled: 0 };
        for tie in sorted.chunk_by(|a, b| a.0 == b.0) {
            step.rows += tie.len();
            step.labeled += tie.iter().filter(|pair| pair.1).count();
            let end = step.first + step.rows;
            let is_last = end == sorted.len();
            if step.labeled >= enough_labels || step.rows >= enough_rows || is_last {
                let is_scrap = |step: &Step| is_last && step.labeled < enough_labels;
                while let Some(last) =
                    steps.pop_if(|last| last.labeled * step.rows >= step.labeled * last.rows || is_scrap(&step))
                {
                    step =
                        Step { first: last.first, rows: last.rows + step.rows, labeled: last.labeled + step.labeled };
                }
                steps.push(std::mem::replace(&mut step, Step { first: end, rows: 0, labeled: 0 }));
            }
        }

        let odds = |step: &Step| step.labeled as f64 / (step.rows - step.labeled).max(1) as f64;
        let mut knots = vec![(sorted[0].0, 0.0)];
        for step in &steps {
            // A step without labels is still not certain to be negative.
            let floor = (knots[knots.len() - 1].1 * 1.001_f64).max(0.1 / sorted.len() as f64);
            knots.push((sorted[step.first + step.rows / 2].0, odds(step).max(floor)));
        }
        // The ends keep rising too, so that sorting by the result keeps the ranking.
        knots[0].1 = knots[1].1 * 0.9;
        knots.push((sorted[sorted.len() - 1].0, knots[knots.len() - 1].1 * 1.1));
        let (scores, odds) = knots.into_iter().unzip();
        Self { scores, odds }
    }

    fn odds_at(&self, score: f64) -> f64 {
        let next = self.scores.partition_point(|&knot| knot < score).clamp(1, self.scores.len() - 1);
        let width = self.scores[next] - self.scores[next - 1];
        let within = if width > 0.0 { ((score - self.scores[next - 1]) / width).clamp(0.0, 1.0) } else { 1.0 };
        self.odds[next - 1] + within * (self.odds[next] - self.odds[next - 1])
    }

    pub fn odds(&self, scores: &[f64]) -> Vec<f64> {
        let piece = |scores: &[f64]| scores.iter().map(|&score| self.odds_at(score)).collect::<Vec<_>>();
        crate::parallel::map(scores.len(), scores.chunks(1 << 14), piece).concat()
    }

    /// A chance for each score, such that the chances times `weights` add up to `hidden`.
    ///
    /// An unlabelled row's chance is in proportion to its odds of a label, until it nears 1.
    pub fn chances(&self, scores: &[f64], weights: &[f64], hidden: f64) -> Vec<f64> {
        let mut values = self.odds(scores);
        // The scale is only a first fit, so some thousands of draws are enough to find it.
        let stride = values.len().div_ceil(8192);
        let few = || values.iter().zip(weights).step_by(stride);
        let total: f64 = weights.iter().sum();
        let wanted = hidden / total * few().map(|(_, weight)| weight).sum::<f64>();
        let mut scale = 0.0;
        for _ in 0..12 {
            let (mut sum, mut slope) = (0.0, 1e-300);
            for (odds, weight) in few() {
                let damping = damping(scale * odds);
                sum += weight * scale * odds * damping;
                slope += weight * odds * damping.powi(2) * damping.powi(2) * damping;
            }
            scale = (scale + (wanted - sum) / slope).clamp(0.0, 1e15);
            if wanted - sum < 1e-4 * wanted {
                break;
            }
        }
        crate::simd::vectorized!(_ => for value in values.iter_mut() {
            *value = (scale * *value * damping(scale * *value)).min(1.0);
        });

        // Scaling the odds closes what is left, and keeps the order and both ends.
        let sums = |values: &[f64]| {
            let terms = values.iter().zip(weights);
            terms.fold((0.0, 1e-300), |(sum, spread), (p, weight)| (sum + weight * p, spread + weight * p * (1.0 - p)))
        };
        let (sum, spread) = sums(&values);
        let shift = ((hidden - sum) / spread).clamp(-1.0, 1.0);
        values.iter_mut().for_each(|p| *p += shift * *p * (1.0 - *p));
        let sum = sum + shift * spread;
        let (shrink, lift) =
            if sum > hidden { (hidden / sum, 0.0) } else { (1.0, (hidden - sum) / (total - sum).max(1e-300)) };
        values.iter_mut().for_each(|p| *p = (*p * shrink + (1.0 - *p) * lift).clamp(0.0, 1.0));
        values
    }
}

/// `x` times this is close to `x` while it is small, and then levels off at 1.
#[inline(always)]
fn damping(x: f64) -> f64 {
    1.0 / (1.0 + (x * x) * (x * x)).sqrt().sqrt()
}
