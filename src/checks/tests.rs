//! Many groups with known classes, against the plain mean of their checks.

use std::ops::Range;

use super::*;
use crate::evidence::histogram::Bin;
use crate::kernels::random::{Random, fraction};
use crate::options::{Design, ForestOptions, Method};
use crate::report::Status;
use crate::stats::{mean, ratio};

const BINS: usize = 8;
const OPTIONS: Options = Options {
    method: Method::Forest(ForestOptions { max_rows: 1000 }),
    design: Design::Single,
    seed: 0,
    z: 1.96,
    max_bias: 3.0,
};

#[derive(Clone, Copy)]
struct Plan {
    rows: usize,
    /// Of the log odds of a positive.
    shift: f64,
    checks: usize,
    /// A row is checked with a chance in proportion to 1, or to this if it is positive.
    hunch: f64,
}

struct Run {
    rows: f64,
    truth: f64,
    /// The labelled share, plus the checks' mean for the rest.
    plain: f64,
    checked: Checked,
}

impl Run {
    fn error(&self) -> f64 {
        self.checked.estimate.class_prior.unwrap() - self.truth
    }

    fn covers(&self) -> bool {
        (self.checked.estimate.lower.unwrap()..=self.checked.estimate.upper.unwrap()).contains(&self.truth)
    }
}

fn normal(random: &mut Random) -> f64 {
    (0..12).map(|_| fraction(random.bits())).sum::<f64>() - 6.0
}

fn site(histogram: &Histogram) -> Site<'_> {
    let total = histogram.total();
    let estimate = Estimate::from_labels(&total, total.count.rounded(), Status::NoSignal, &OPTIONS);
    Site { histogram: Cow::Borrowed(histogram), estimate, sampled: [f64::INFINITY; 2] }
}

fn run(plans: &[Plan], random: &mut Random) -> Vec<Run> {
    let (mut histograms, mut checks, mut known) = (Vec::new(), Vec::new(), Vec::new());
    for (group, plan) in plans.iter().enumerate() {
        let (mut counts, first, mut positives) = ([Count::<u32>::default(); BINS], checks.len(), 0.0);
        for _ in 0..plan.rows {
            let bin = random.below(BINS);
            let positive = fraction(random.bits()) < to_chance(libm::exp(plan.shift + 1.5 - 0.7 * bin as f64));
            let labeled = positive && random.below(5) < 2;
            counts[bin] += Count::of_row(labeled);
            positives += f64::from(positive);
            let is_wanted = positive || fraction(random.bits()) * plan.hunch < 1.0;
            if !labeled && is_wanted && checks.len() - first < plan.checks {
                checks.push(Check { group, bin, positive: Some(positive), rows: 1.0, weight: 1.0, ..Check::default() });
            }
        }
        let found = checks[first..].iter().filter(|check| check.positive == Some(true)).count();
        let labeled = counts.iter().copied().sum::<Count>().rate();
        known.push((positives, labeled + (1.0 - labeled) * ratio(found as f64, (checks.len() - first) as f64)));
        histograms.push(Histogram { bins: counts.map(|count| Bin::plain(count.into())).to_vec() });
    }
    let verification = Verification::new(plans.len(), |group| site(&histograms[group]), checks.clone(), &OPTIONS);
    let of_group = |(group, (positives, plain)): (usize, (f64, f64))| {
        let (site, rows) = (site(&histograms[group]), plans[group].rows as f64);
        let checked = verification.estimate(group, &site, &OPTIONS);
        if let Some(chances) = verification.chances(group, &site, false) {
            let class = verification.class(group, &site, false);
            let hidden = class.found() + class.unchecked() * mean(&class.unchecked_shares(), chances.iter().copied());
            assert!((hidden - checked.estimate.hidden_positives.unwrap()).abs() < 1e-6);
            assert!(chances.is_sorted_by(|a, b| a >= b));
        }
        Run { rows, truth: positives / rows, plain, checked }
    };
    known.into_iter().enumerate().map(of_group).collect()
}

/// For each of many tables, its groups. Their shifts have the standard deviation `spread`.
fn tables(count: usize, spread: f64, plans: &[Plan]) -> Vec<Vec<Run>> {
    let mut random = Random::new(0);
    let table = |_| {
        let shifted = |plan: &Plan| Plan { shift: plan.shift + spread * normal(&mut random), ..*plan };
        run(&plans.iter().map(shifted).collect::<Vec<_>>(), &mut random)
    };
    (0..count).map(table).collect()
}

fn average(values: impl Iterator<Item = f64>) -> f64 {
    let values: Vec<f64> = values.collect();
    values.iter().sum::<f64>() / values.len() as f64
}

/// The error of a table's total, and its standard error.
fn total(groups: &[Run]) -> [f64; 2] {
    let sum = |term: &dyn Fn(&Run) -> f64| groups.iter().map(term).sum::<f64>();
    let part = |run: &Run, which: usize| run.rows * run.checked.errors.unwrap()[which];
    let error = libm::hypot(sum(&|run| part(run, 0) * part(run, 0)).sqrt(), sum(&|run| part(run, 1)));
    [sum(&|run| run.rows * run.error()), error].map(|value| value / sum(&|run| run.rows))
}

const SMALL: Plan = Plan { rows: 300, shift: 0.0, checks: 5, hunch: 1.0 };
const UNCHECKED: Plan = Plan { checks: 0, ..SMALL };

fn groups(tables: &[Vec<Run>], range: Range<usize>) -> impl Iterator<Item = &Run> + Clone {
    tables.iter().flat_map(move |table| &table[range.clone()])
}

#[test]
fn a_few_checks_at_each_site_are_shared_and_sites_without_any_are_covered() {
    for spread in [0.6, 1.5] {
        let tables = tables(40, spread, &[&[SMALL; 30][..], &[UNCHECKED; 10]].concat());
        for (range, status) in [(0..30, Status::Verified), (30..40, Status::Borrowed)] {
            let runs = groups(&tables, range);
            assert!(runs.clone().all(|run| run.checked.estimate.status == status));
            let coverage = average(runs.map(|run| run.covers().into()));
            assert!(coverage > 0.9, "{spread} {status:?} {coverage}");
        }
        let error = average(groups(&tables, 0..30).map(|run| run.error().abs()));
        assert!(error < 0.75 * average(groups(&tables, 0..30).map(|run| (run.plain - run.truth).abs())));
    }
}

#[test]
fn totals_are_unbiased_and_their_errors_are_true_though_a_large_site_differs() {
    let large = Plan { rows: 3000, shift: 1.5, ..SMALL };
    let totals: Vec<_> = tables(150, 0.3, &[&[large][..], &[SMALL; 10]].concat()).iter().map(|t| total(t)).collect();
    let spread = average(totals.iter().map(|total| total[0] * total[0])).sqrt();
    assert!(average(totals.iter().map(|total| total[0])).abs() < 3.0 * spread / 150f64.sqrt());
    assert!((average(totals.iter().map(|total| total[1])) / spread - 1.0).abs() < 0.25);
}

#[test]
fn a_site_with_many_checks_keeps_its_own_answer() {
    let odd = Plan { rows: 2000, shift: 2.0, checks: 200, ..SMALL };
    let tables = tables(40, 0.0, &[&[odd][..], &[SMALL; 20]].concat());
    assert!(average(groups(&tables, 0..1).map(Run::error)).abs() < 0.01);
    assert!(average(groups(&tables, 0..1).map(|run| run.covers().into())) >= 0.9);
}

#[test]
fn hunches_show_in_one_site_or_across_many_and_random_checks_pass() {
    let is_trusted = |run: &Run| run.checked.errors.is_some();
    let suspects = Plan { hunch: 10.0, ..SMALL };
    assert!(!groups(&tables(10, 0.3, &[suspects; 40]), 0..40).any(is_trusted));
    let fair = Plan { rows: 2000, checks: 150, ..SMALL };
    let tables = tables(100, 0.3, &[Plan { hunch: 10.0, ..fair }, fair]);
    assert!(groups(&tables, 0..1).all(|run| !is_trusted(run) && run.covers()));
    assert!(groups(&tables, 1..2).all(is_trusted));
}

#[test]
fn without_a_ranking_the_estimate_is_the_mean_of_the_checks() {
    let histogram = Histogram { bins: vec![Bin::plain(Count { rows: 1e6, labeled: 0.0 })] };
    let check = |nth| Check { positive: Some(nth < 81), rows: 1.0, weight: 1.0, ..Check::default() };
    let verification = Verification::new(1, |_| site(&histogram), (0..263).map(check).collect(), &OPTIONS);
    let found = verification.estimate(0, &site(&histogram), &OPTIONS).estimate;
    assert!((found.class_prior.unwrap() - 81.0 / 263.0).abs() < 1e-12);
    // Wilson's limits, from Newcombe (1998).
    assert!((found.lower.unwrap() - 0.2553).abs() < 1e-3 && (found.upper.unwrap() - 0.3662).abs() < 1e-3);
}
