//! Estimates that rest on rows whose true class was looked up, for one group or for many that share their bins.
//!
//! `fairness` decides which checks are a sample. `survey` estimates from those, and `bounds` uses the others.

mod area;
mod bounds;
mod calibration;
mod class;
mod composite;
mod covariates;
mod fairness;
mod group;
mod outcome;
mod plan;
mod read;
mod sharing;
mod strata;
mod survey;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

pub use group::{GroupChecks, Known};
pub use outcome::Checked;
pub use plan::review;
pub use read::{Found, of_rows, read};

use crate::evidence::histogram::Histogram;
use crate::kernels::float::ordered;
use crate::options::Options;
use crate::report::Estimate;
use crate::stats::isotonic::{falling_rates, falling_strictly};
use crate::stats::odds::to_chance;
use crate::stats::{Count, odds};
use class::Class;
use survey::{Classes, Survey};

pub const COVARIATES: usize = 8;

/// A row or unit that was checked, or picked to be.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Check {
    pub group: usize,
    pub bin: usize,
    pub labeled: bool,
    /// `None` for a pick that nobody checked.
    pub positive: Option<bool>,
    /// Its chance of being picked, if `review` picked it.
    pub chance: Option<f64>,
    /// More than 1 if it stands for checked copies too.
    pub rows: f64,
    /// The survey weight of those rows together.
    pub weight: f64,
    /// Standardised features less their means among the rows of the same bin and label. They may all be 0.
    pub covariates: [f32; COVARIATES],
}

impl Check {
    /// The weight that it stands for, up to a factor if its chance is unknown.
    fn expanded(&self) -> f64 {
        self.weight / self.chance.unwrap_or(1.0)
    }

    /// What must agree for the checks of a row's copies to be one check.
    pub fn kind(&self) -> impl Ord + use<> {
        (self.labeled, self.group, self.bin, self.positive, self.chance.map(ordered))
    }

    /// One check for `copies`, which are of one kind and in the order of their weights.
    pub fn merged(copies: impl Iterator<Item = Self>) -> Self {
        copies.reduce(|a, b| Self { rows: a.rows + b.rows, weight: a.weight + b.weight, ..a }).unwrap_or_default()
    }

    fn order(&self) -> impl Ord + use<> {
        let numbers = [self.chance.unwrap_or(0.0), self.rows, self.weight].map(ordered);
        (self.labeled, self.group, self.bin, self.positive, numbers, self.covariates.map(f32::to_bits))
    }
}

/// What is known of a group without its checks.
pub struct Site<'a> {
    pub histogram: Cow<'a, Histogram>,
    /// The estimate from the labels, which stands wherever the checks don't reach.
    pub estimate: Estimate,
    /// How many unlabelled and labelled rows the bins were counted on. Infinity will do for all of them.
    pub sampled: [f64; 2],
}

/// What the checks say about all groups.
pub struct Verification {
    checks: Vec<Check>,
    /// Of the unlabelled rows, and of the labelled ones if a label was found to be false.
    surveys: [Option<Survey>; 2],
}

impl Verification {
    /// `site` is called a few times for each group. The order of the checks doesn't matter.
    pub fn new<'a>(
        n_groups: usize,
        site: impl Fn(usize) -> Site<'a>,
        mut checks: Vec<Check>,
        options: &Options,
    ) -> Self {
        checks.retain(|check| check.weight > 0.0);
        checks.sort_unstable_by_key(Check::order);
        let has_false_labels = checks.iter().any(|check| check.labeled && check.positive == Some(false));
        let mut verification = Self { checks, surveys: [None, None] };
        let mut pooled = Histogram::default();
        (0..n_groups).for_each(|group| pooled += &site(group).histogram);
        let survey = |labeled: bool| {
            let mut own = verification.checks.iter().filter(|check| check.labeled == labeled).peekable();
            own.peek().filter(|_| has_false_labels || !labeled)?;
            let of = |group| verification.class(group, &site(group), labeled);
            let classes = Classes { count: n_groups, of: &of, is_planned: own.any(|check| check.chance.is_some()) };
            let masses = Class::new(&pooled, labeled, f64::INFINITY, &[]).masses;
            Survey::new(&classes, &calibration::guess(&pooled, labeled, options.design), &masses, options.z)
        };
        verification.surveys = [false, true].map(survey);
        verification
    }

    fn class(&self, group: usize, site: &Site, labeled: bool) -> Class<'_> {
        let start = |group| self.checks.partition_point(|check| (check.labeled, check.group) < (labeled, group));
        let checks = &self.checks[start(group)..start(group + 1)];
        Class::new(&site.histogram, labeled, site.sampled[usize::from(labeled)], checks)
    }

    fn share(&self, group: usize, labeled: bool) -> Option<composite::Share> {
        self.surveys[usize::from(labeled)].as_ref()?.shares[group]
    }

    /// Each bin's chance that an unchecked row is positive. They fall, and add up to the group's estimate.
    ///
    /// Without a fair sample there are none, and the labels' own chances stand.
    pub fn chances(&self, group: usize, site: &Site, labeled: bool) -> Option<Vec<f64>> {
        let (survey, target) = (self.surveys[usize::from(labeled)].as_ref()?, self.share(group, labeled)?.value);
        let shares = self.class(group, site, labeled).unchecked_shares();
        let counts = shares.iter().zip(&survey.odds).map(|(share, &odds)| {
            let rows = share + 1e-9;
            Count { rows, labeled: rows * to_chance(odds) }
        });
        let chances = falling_strictly(falling_rates(counts, |_| true));
        if target >= 1.0 {
            return Some(vec![1.0; chances.len()]);
        }
        let factor = odds::factor_to_reach(chances.iter().copied().zip(shares), target);
        Some(chances.into_iter().map(|chance| odds::times(chance, factor)).collect())
    }
}
