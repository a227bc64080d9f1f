//! From scores to chances: of a label, and of being positive without one.

use crate::kernels::float::ordered;
use crate::kernels::parallel;
use crate::kernels::simd::vectorized;
use crate::rank::Scored;

const PIECE: usize = 1 << 14;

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

    /// Replaces each score by a function of its odds of a label.
    pub fn apply(&self, scores: &mut [f64], of_odds: impl Fn(f64) -> f64 + Sync) {
        parallel::map(scores.len(), scores.chunks_mut(PIECE), |scores| {
            scores.iter_mut().for_each(|score| *score = self.odds_at(*score));
            vectorized!(_ => scores.iter_mut().for_each(|odds| *odds = of_odds(*odds)));
        });
    }

    /// Replaces each score by the chance of being positive without a label, if that is `share` on average in `sample`.
    ///
    /// The chance is in proportion to the odds of a label, until it nears 1.
    pub fn to_chances(&self, scores: &mut [f64], sample: &Scored, share: f64) {
        let unlabeled = sample.scores.iter().zip(&sample.labeled).filter(|(_, labeled)| !**labeled);
        let odds: Vec<f64> = unlabeled.take(PIECE).map(|(&score, _)| self.odds_at(score)).collect();
        let (wanted, mut scale) = (share * odds.len() as f64, 0.0);
        for _ in 0..12 {
            let (mut sum, mut slope) = (0.0, 1e-300);
            for odds in &odds {
                let damping = damping(scale * odds);
                sum += scale * odds * damping;
                slope += odds * (damping * damping) * (damping * damping) * damping;
            }
            scale = (scale + (wanted - sum) / slope).clamp(0.0, 1e15);
            if wanted - sum < 1e-3 * wanted {
                break;
            }
        }
        self.apply(scores, |odds| (scale * odds * damping(scale * odds)).min(1.0));
    }
}

/// Nudges `chances`, keeping their order, until those that are `counted` add up to `total`.
pub fn add_up_to(chances: &mut [f64], counted: &[bool], total: f64) {
    // Whole numbers add up to the same in any row order.
    const UNIT: f64 = (1u64 << 48) as f64;
    let sums = parallel::map(chances.len(), chances.chunks(PIECE).zip(counted.chunks(PIECE)), |(chances, counted)| {
        let terms = chances
            .iter()
            .zip(counted)
            .map(|(&p, &counted)| [1.0, p, p * (1.0 - p)].map(|term| (term * UNIT) as i64 * i64::from(counted)));
        terms.fold([0; 3], |sums, terms| [0, 1, 2].map(|which| sums[which] + terms[which]))
    });
    let [count, sum, spread] =
        [0, 1, 2].map(|which| sums.iter().map(|sums| i128::from(sums[which])).sum::<i128>() as f64 / UNIT);
    // Shifting the odds spares sure rows. Only what that can't close is spread evenly.
    let shift = ((total - sum) / spread.max(1e-300)).clamp(-1.0, 1.0);
    let sum = sum + shift * spread;
    let (shrink, lift) =
        if sum > total { (total / sum, 0.0) } else { (1.0, (total - sum) / (count - sum).max(1e-300)) };
    vectorized!(_ => for p in chances {
        let shifted = *p + shift * *p * (1.0 - *p);
        *p = (shifted * shrink + (1.0 - shifted) * lift).clamp(0.0, 1.0);
    });
}

/// `x` times this is close to `x` while it is small, and then levels off at 1.
#[inline(always)]
fn damping(x: f64) -> f64 {
    1.0 / (1.0 + (x * x) * (x * x)).sqrt().sqrt()
}
