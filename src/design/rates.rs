//! How much of each class a sample keeps, and what that does to a label rate.

use crate::stats::{Count, Totals};

/// The shares of unlabelled and of labelled observations that leave `most`, of which a third or more are labelled if they can be.
pub fn sampling_rates(count: Totals, most: f64) -> [f64; 2] {
    if count.rows as f64 <= most {
        return [1.0; 2];
    }
    let (labeled, unlabeled) = (count.labeled as f64, (count.rows - count.labeled) as f64);
    let kept = labeled.min((most / 3.0).max(most - unlabeled));
    [(most - kept) / unlabeled.max(1.0), kept / labeled.max(1.0)]
}

/// The share of unlabelled rows that a sample kept, over the share of labelled ones. It scales the odds of a label.
#[derive(Clone, Copy)]
pub struct Sampling(pub f64);

impl Sampling {
    pub fn new(sample: Count, population: Totals) -> Self {
        let kept = |kept: u32, of: u64| f64::from(kept.max(1)) / of.max(1) as f64;
        Self(kept(sample.unlabeled(), population.rows - population.labeled) / kept(sample.labeled, population.labeled))
    }

    pub fn to_population(self, rate: f64) -> f64 {
        rate * self.0 / (rate * self.0 + (1.0 - rate))
    }

    pub fn to_sample(self, rate: f64) -> f64 {
        Self(1.0 / self.0).to_population(rate)
    }
}
