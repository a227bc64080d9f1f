//! The posterior of the label frequency c.
//!
//! The ceiling of the label rate is c times the share of positives at the top of the ranking, and the labels give only that
//! product. So the top has a spike-and-slab prior (Mitchell and Beauchamp 1988). Either it is pure and c is the ceiling, or c
//! lies anywhere from the ceiling to 1, uniformly in its logarithm.

use libm::{exp, log};

use super::ceiling::Ceiling;
use super::signal::has_signal;
use super::status::Status;
use crate::stats::curve::Curve;
use crate::stats::distribution::Distribution;
use crate::stats::linear::dot;
use crate::stats::odds::expit;
use crate::stats::{Totals, ratio};

/// The log odds of a pure top: the intercept, and the slopes on the AUC, ln(ceiling) and the log odds of a slide. They were
/// fitted on the data in `docs/benchmarks.md`, whose ceilings and chances went no lower than `LEAST`.
const PURE: [f64; 4] = [-4.0, 12.3, 1.85, -0.34];
const LEAST: [f64; 2] = [0.02, 0.001];
/// A level curve leaves no negatives, and 0 / 0 for the AUC. This much is added to their share.
const RIDGE: f64 = 0.1;
/// An impure top must be less likely than the tail of a 95% interval.
const SURELY_PURE: f64 = 0.975;
/// The grid has this many cells above those of the ceiling.
const SLAB_CELLS: usize = 16;

pub struct Posterior {
    pub ceiling: Distribution,
    frequency: Distribution,
    /// The chance that the label rate slides from the top, which then has to be extrapolated.
    pub slide: f64,
    /// The chance that the top is pure.
    pure: f64,
}

impl Posterior {
    /// The posterior, or the reason why the labels give none.
    pub fn new(curve: &Curve, totals: Totals, is_leaking: bool) -> Result<Self, Status> {
        // Labels without weight stand for nobody.
        let counted = if curve.count.labeled > 0.0 { totals } else { Totals::default() };
        match Status::from_counts(counted) {
            Some(status) => return Err(status),
            None if !has_signal(curve) => return Err(Status::NoSignal),
            None if is_leaking => return Err(Status::PossibleLeak),
            None => {}
        }
        let Ceiling { level: ceiling, slide } = Ceiling::new(curve);
        let level = ceiling.quantile(0.5);
        let signs = [
            1.0,
            class_auc(curve, level),
            log(level.max(LEAST[0])),
            log((slide + LEAST[1]) / (1.0 - slide + LEAST[1])),
        ];
        let pure = expit(dot(&signs, &PURE));
        Ok(Self { frequency: spike_and_slab(&ceiling, pure), ceiling, slide, pure })
    }

    pub fn c(&self) -> f64 {
        self.frequency.quantile(0.5)
    }

    /// The lower limit, the median and the upper limit of c.
    ///
    /// No data can check the slab's shape, so c may be as high as 1 unless the top is surely pure.
    pub fn limits(&self, tail: f64) -> [f64; 3] {
        let [low, c, high] = self.frequency.summary(tail);
        [low, c, if self.status() == Status::Ok { high } else { 1.0 }]
    }

    pub fn status(&self) -> Status {
        if self.pure > SURELY_PURE { Status::Ok } else { Status::NoPlateau }
    }

    /// For each bin's label rate, the chance that an unlabelled row there is positive.
    pub fn chances(&self, rates: &[f64]) -> Vec<f64> {
        let ceiling = self.ceiling.quantile(0.5);
        let of_rate = |rate: f64| self.frequency.cells().map(|(c, chance)| chance * hidden_chance(rate, c)).sum();
        rates.iter().map(|rate| of_rate(rate.min(ceiling))).collect()
    }
}

/// The area under the ROC curve for the true class, if the top were pure (Jain, White and Radivojac 2017).
fn class_auc(curve: &Curve, ceiling: f64) -> f64 {
    let (mut above, mut pairs) = (0.0, 0.0);
    for bin in &curve.bins {
        pairs += (above + bin.labeled / 2.0) * bin.unlabeled();
        above += bin.labeled;
    }
    let (auc, labeled) = (pairs / (above * curve.count.unlabeled()), curve.sampling.to_population(curve.count.rate()));
    let negatives = ((1.0 - labeled / ceiling).max(0.0) + RIDGE) / (1.0 + RIDGE);
    (0.5 + (auc - 0.5) * (1.0 - labeled) / negatives).clamp(0.5, 1.0)
}

/// P(c ≤ x) = P(r ≤ x) - (1 - pure) E[ln x / ln r, where r ≤ x], for the ceiling r.
fn spike_and_slab(ceiling: &Distribution, pure: f64) -> Distribution {
    let top = ceiling.edges[ceiling.edges.len() - 1];
    let above = (1..=SLAB_CELLS).map(|cell| exp(log(top) * (1.0 - cell as f64 / SLAB_CELLS as f64)).max(top));
    let edges: Vec<f64> = ceiling.edges.iter().copied().chain(above).collect();
    let (mut cumulative, mut below, mut per_log) = (vec![0.0], 0.0, 0.0);
    for (&edge, (level, chance)) in edges[1..].iter().zip(ceiling.cells().chain(std::iter::repeat((top, 0.0)))) {
        below += chance;
        per_log += ratio(chance, -log(level));
        cumulative.push((below + (1.0 - pure) * log(edge) * per_log).max(cumulative[cumulative.len() - 1]));
    }
    Distribution { edges, cumulative }
}

/// P(positive | unlabelled) = odds(label rate) / odds(c), by Bayes' rule.
pub fn hidden_chance(rate: f64, c: f64) -> f64 {
    if rate < c { rate * (1.0 - c) / (c * (1.0 - rate)) } else { 1.0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_impure_top_spreads_c_evenly_in_its_logarithm() {
        let ceiling = Distribution { edges: vec![0.009_999, 0.010_001], cumulative: vec![0.0, 1.0] };
        assert!((spike_and_slab(&ceiling, 1.0).quantile(0.5) - 0.01).abs() < 1e-6);
        assert!((spike_and_slab(&ceiling, 0.0).quantile(0.5) - 0.1).abs() < 1e-3);
        assert!((spike_and_slab(&ceiling, 0.5).quantile(0.75) - 0.1).abs() < 1e-3);
    }
}
