//! The checks of one group that has a ranking of its own.

use std::borrow::Cow;

use super::read::Marks;
use super::{Site, Verification, covariates, read};
use crate::design::Observations;
use crate::error::Result;
use crate::evidence::Evidence;
use crate::evidence::histogram::Histogram;
use crate::options::Options;
use crate::rank::Ranking;
use crate::report::Estimate;
use crate::stats::{Count, ExactSum};
use crate::table::Group;

/// Fewer checks than this learn too little from covariates to pay for reading them.
const CHECKS_FOR_COVARIATES: usize = 50;

/// It changes nothing in a group without checks.
#[derive(Default)]
pub struct GroupChecks {
    verification: Option<Verification>,
    sampled: [f64; 2],
}

impl GroupChecks {
    /// Checks have a use for a ranking however few the labels are, so this makes one if there is none.
    pub fn new<'a>(
        group: &'a Group,
        observations: &'a Observations,
        ranking: &mut Option<Ranking<'a>>,
        evidence: &mut Evidence,
        options: &Options,
    ) -> Result<Self> {
        let mut found = read(group, observations)?;
        if found.iter().all(|one| one.check.positive.is_none()) {
            return Ok(Self::default());
        }
        let ranking = match ranking {
            Some(ranking) => ranking,
            None => {
                let made = Ranking::new(group, observations, options.max_rows(), options.seed)?;
                evidence.histogram = Histogram::new(group, observations, &made, &made.edges)?;
                ranking.insert(made)
            }
        };
        let scores = ranking.scores_of(&found.iter().map(|one| one.observation).collect::<Vec<_>>());
        found.iter_mut().zip(scores).for_each(|(one, score)| one.check.bin = ranking.edges.bin(score));
        if found.len() >= CHECKS_FOR_COVARIATES {
            covariates::attach(&mut found, group, observations, ranking)?;
        }

        let sample = Count::<f64>::from(ranking.sample.count());
        let shares = sample.over(evidence.independent.into());
        let mut checks =
            Self { verification: None, sampled: Count::<f64>::from(evidence.totals).times(shares).classes() };
        let estimate = Estimate::from_evidence(evidence, options);
        let list = found.iter().map(|one| one.check).collect();
        checks.verification = Some(Verification::new(1, |_| checks.site(evidence, estimate), list, options));
        Ok(checks)
    }

    fn site<'a>(&self, evidence: &'a Evidence, estimate: Estimate) -> Site<'a> {
        Site { histogram: Cow::Borrowed(&evidence.histogram), estimate, sampled: self.sampled }
    }

    pub fn estimate(&self, evidence: &Evidence, options: &Options) -> Estimate {
        let estimate = Estimate::from_evidence(evidence, options);
        let checked = |verification: &Verification| verification.estimate(0, &self.site(evidence, estimate), options);
        self.verification.as_ref().map_or(estimate, |verification| checked(verification).estimate)
    }

    /// Each bin's chance for the unlabelled and for the labelled rows, where checks calibrate it.
    pub fn chances(&self, evidence: &Evidence, estimate: Estimate) -> [Option<Vec<f64>>; 2] {
        [false, true].map(|labeled| self.verification.as_ref()?.chances(0, &self.site(evidence, estimate), labeled))
    }
}

/// Each row's class as 0 or 1 if it or its unit was checked, and otherwise NaN. It is empty if none was.
pub struct Known(Vec<f64>);

impl Known {
    pub fn new(group: &Group, observations: Option<&Observations>) -> Result<Self> {
        let marks = Marks::classes(group)?;
        if marks.iter().next().is_none() {
            return Ok(Self(Vec::new()));
        }
        let mut classes = vec![f64::NAN; group.n_rows()];
        marks.iter().for_each(|(row, class)| classes[row] = class);
        if let Some(observations) = observations.filter(|observations| observations.are_units()) {
            observations.for_each(|unit| {
                let rows = observations.rows(&unit).iter().map(|entry| entry.row as usize);
                let class = rows.clone().map(|row| classes[row]).fold(f64::NAN, f64::max);
                rows.for_each(|row| classes[row] = class);
            });
        }
        Ok(Self(classes))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Sets the checked rows' `weights`, which are from 0 to 1, to 0, and returns those of the positives among them.
    pub fn take(&self, weights: &mut [f64]) -> f64 {
        let checked = weights.iter_mut().zip(&self.0).filter(|(_, class)| !class.is_nan());
        ExactSum::of(1.0, checked.map(|(weight, class)| std::mem::take(weight) * class))
    }

    pub fn overwrite(&self, chances: &mut [f64]) {
        chances
            .iter_mut()
            .zip(&self.0)
            .filter(|(_, class)| !class.is_nan())
            .for_each(|(chance, &class)| *chance = class);
    }
}
