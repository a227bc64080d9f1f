//! Isotonic regression of a rate.

use super::Count;
use super::curve::Curve;

/// The falling rates nearest to those of `counts`, by pooling adjacent violators. A count that is not `enough` joins the next.
pub fn falling_rates(counts: impl Iterator<Item = Count<f64>>, enough: impl Fn(Count<f64>) -> bool) -> Vec<f64> {
    let mut pools: Vec<(Count<f64>, usize)> = Vec::with_capacity(counts.size_hint().0);
    let (mut counts, mut pool, mut end) = (counts.peekable(), Count::default(), 0);
    while let Some(count) = counts.next() {
        (pool, end) = (pool + count, end + 1);
        if counts.peek().is_none() || (pool.rows > 0.0 && enough(pool)) {
            while let Some(last) = pools.pop_if(|(last, _)| last.labeled * pool.rows <= pool.labeled * last.rows) {
                pool += last.0;
            }
            pools.push((std::mem::take(&mut pool), end));
        }
    }
    let mut rates = Vec::with_capacity(end);
    pools.into_iter().for_each(|(pool, end)| rates.resize(end, pool.rate()));
    rates
}

/// A step of the label rate has this many labels, or this share of the rows. Smaller steps would follow single labels.
const STEP_LABELS: f64 = 5.0;
const STEP_SHARE: f64 = 0.05;
/// Rows without any label among them are still not certain to be negative: they are given this much of one.
const UNSEEN_LABELS: f64 = 0.1;

/// Each bin's label rate in the population that `curve` was sampled from. None is 0.
pub fn label_rates(curve: &Curve) -> Vec<f64> {
    let rows = curve.count.rows.max(1.0);
    let enough = |step: Count<f64>| step.labeled >= STEP_LABELS || step.rows >= STEP_SHARE * rows;
    let rates = falling_rates(curve.bins.iter().copied(), enough).into_iter();
    rates.map(|rate| curve.sampling.to_population(rate.max(UNSEEN_LABELS / rows))).collect()
}

/// Sets the chances in one step slightly apart, and below 1, so that sorting by them keeps the order.
pub fn falling_strictly(mut chances: Vec<f64>) -> Vec<f64> {
    const TILT: f64 = 1e-3;
    let mut above = 1.0;
    for chance in &mut chances {
        above = chance.min(above * (1.0 - TILT));
        *chance = above;
    }
    chances
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::random::Random;

    #[test]
    fn agrees_with_the_min_max_formula() {
        let mut random = Random::new(0);
        let draw = |_| Count { rows: 10.0 + random.below(20) as f64, labeled: random.below(10) as f64 };
        let counts: Vec<Count<f64>> = (0..30).map(draw).collect();
        let mean = |from: usize, to: usize| counts[from..=to].iter().copied().sum::<Count<f64>>().rate();
        for (index, rate) in falling_rates(counts.iter().copied(), |_| true).into_iter().enumerate() {
            let highest = |from| (index..counts.len()).map(|to| mean(from, to)).fold(0.0, f64::max);
            assert!((rate - (0..=index).map(highest).fold(1.0, f64::min)).abs() < 1e-12);
        }
    }

    #[test]
    fn empty_counts_take_a_neighbours_rate() {
        let counts = [(0.0, 0.0), (4.0, 2.0), (0.0, 0.0), (4.0, 1.0), (0.0, 0.0)];
        let rates = falling_rates(counts.into_iter().map(|(rows, labeled)| Count { rows, labeled }), |_| true);
        assert_eq!(rates, [0.5, 0.5, 0.25, 0.25, 0.25]);
    }
}
