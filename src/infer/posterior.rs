//! The posterior of the label frequency c.

use super::ceiling::Ceiling;
use super::signal::has_signal;
use super::status::Status;
use crate::stats::Totals;
use crate::stats::curve::Curve;
use crate::stats::distribution::Distribution;

pub struct Posterior {
    pub ceiling: Distribution,
    pub frequency: Distribution,
    pub pure: f64,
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
        let Ceiling { level, slide } = Ceiling::new(curve);
        if let Ok(path) = std::env::var("T_DUMP") {
            let bins: Vec<[f64; 2]> = curve.bins.iter().map(|bin| [bin.rows, bin.labeled]).collect();
            std::fs::write(
                path,
                format!("[{:?},{:?},{slide:?},{bins:?},{:?}]", level.edges, level.cumulative, curve.sampling.0),
            )
            .unwrap();
        }
        let frequency = Distribution { edges: level.edges.clone(), cumulative: level.cumulative.clone() };
        Ok(Self { ceiling: level, frequency, pure: 1.0 - slide })
    }

    pub fn c(&self) -> f64 {
        self.frequency.quantile(0.5)
    }

    pub fn status(&self) -> Status {
        if self.pure > 0.5 { Status::Ok } else { Status::NoPlateau }
    }

    /// For each bin's label rate, the chance that an unlabelled row there is positive.
    pub fn chances(&self, rates: &[f64]) -> Vec<f64> {
        let ceiling = self.ceiling.quantile(0.5);
        let of_rate = |rate: f64| self.frequency.cells().map(|(c, chance)| chance * hidden_chance(rate, c)).sum();
        rates.iter().map(|rate| of_rate(rate.min(ceiling))).collect()
    }
}

/// P(positive | unlabelled) = odds(label rate) / odds(c), by Bayes' rule.
pub fn hidden_chance(rate: f64, c: f64) -> f64 {
    if rate < c { rate * (1.0 - c) / (c * (1.0 - rate)) } else { 1.0 }
}
