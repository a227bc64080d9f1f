//! From the positives in a group's two classes to its reported fields.

use super::bounds::mend;
use super::calibration::guess;
use super::class::{Class, Positives};
use super::composite::Share;
use super::{Site, Verification};
use crate::options::{Design, Options};
use crate::report::{Estimate, Posterior, Status};
use crate::stats::odds::to_chance;
use crate::stats::{effective_size, ratio, wilson};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Checked {
    pub estimate: Estimate,
    /// If it rests on checks, the standard errors of `class_prior`: the group's own, and the one that all groups share.
    pub errors: Option<[f64; 2]>,
    /// The share of the labels that are true.
    pub true_labels: f64,
}

impl Verification {
    pub fn estimate(&self, group: usize, site: &Site, options: &Options) -> Checked {
        let [unlabeled, labeled] = [false, true].map(|labeled| self.class(group, site, labeled));
        let shares = [false, true].map(|labeled| self.share(group, labeled));
        let (before, is_single) = (site.estimate, options.design == Design::Single);
        let known = true_labels(&labeled, shares[1], options.z);
        let true_labels = known.value.unwrap_or(labeled.mass);
        let are_all_true = known.limits[0] >= labeled.mass;
        if (shares[0].is_none() && unlabeled.done().next().is_none() && are_all_true)
            || unlabeled.mass + if is_single { labeled.mass } else { 0.0 } <= 0.0
        {
            return Checked { estimate: before, errors: None, true_labels: 1.0 };
        }

        // Case-control labels are not among the rows that the prior describes.
        let counted = f64::from(is_single);
        let whole = unlabeled.mass + counted * labeled.mass;
        let by_labels = || {
            let hidden = |prior: f64| (prior * whole - counted * labeled.mass).min(unlabeled.mass).max(0.0);
            // The labels imply hidden positives in proportion to the true ones among them.
            let scale = |known: f64| if labeled.mass > 0.0 { known / labeled.mass } else { 1.0 };
            let limits =
                [hidden(before.lower.unwrap_or(0.0)) * scale(known.limits[0]), hidden(before.upper.unwrap_or(1.0))];
            let value = before.class_prior.map(|prior| hidden(prior) * scale(true_labels));
            hidden_by_labels(&unlabeled, site, Positives { value, limits }, options)
        };
        let is_exact = unlabeled.unchecked() == 0.0;
        let hidden = match shares[0] {
            _ if is_exact => Positives { value: Some(unlabeled.found()), limits: [unlabeled.found(); 2] },
            Some(share) => surveyed(&unlabeled, share, by_labels),
            None => by_labels(),
        };
        let status = match shares[0] {
            Some(share) if !share.has_checks && !is_exact => Status::Borrowed,
            Some(_) => Status::Verified,
            None if is_exact => Status::Verified,
            None => before.status,
        };
        let rests_on_checks = is_exact || shares[0].is_some();

        let prior = hidden.value.map(|hidden| ((hidden + counted * true_labels) / whole).min(1.0));
        let centre = [hidden.value.unwrap_or(hidden.limits[0]), true_labels];
        let middle = ((centre[0] + counted * centre[1]) / whole).min(1.0);
        let total = site.histogram.total();
        let independent = ratio(before.n_independent as f64, total.count.rows).min(1.0);
        let trials = (effective_size(whole, options.design.described(total.square_mass)) * independent).max(1.0);
        let limit = |side: usize, z: f64| {
            let reaches = [hidden.limits[side] - centre[0], counted * (known.limits[side] - centre[1])];
            let [hidden, known] = reaches.map(|reach| reach.abs() / whole);
            if rests_on_checks {
                // The interval is for the population that the rows came from.
                let rows = wilson(middle, trials, z) - middle;
                middle + z.signum() * (hidden * hidden + known * known + rows * rows).sqrt()
            } else {
                middle + z.signum() * (hidden + known)
            }
        };
        let (mut lower, upper) = (limit(0, -options.z), limit(1, options.z));
        if !rests_on_checks {
            // What was seen for certain is still only a sample of that population.
            let seen = ((unlabeled.found() + counted * known.limits[0]) / whole).min(1.0);
            lower = if lower <= seen + 1e-12 { wilson(seen, trials, -options.z).min(lower) } else { lower };
        }

        let error = |part: usize| {
            let of = |class: &Class, share: Option<Share>| share.map_or(0.0, |s| s.errors[part] * class.unchecked());
            libm::hypot(of(&unlabeled, shares[0]), counted * of(&labeled, shares[1])) / whole
        };
        let estimate = Estimate {
            class_prior: prior,
            lower: Some(lower.max(0.0)),
            upper: Some(upper.min(1.0)),
            label_frequency: prior.filter(|&p| is_single && p > 0.0).map(|p| (true_labels / whole / p).min(1.0)),
            unlabeled_prior: hidden.value.filter(|_| unlabeled.mass > 0.0).map(|h| (h / unlabeled.mass).min(1.0)),
            hidden_positives: hidden.value,
            status,
            ..before
        };
        let own = libm::hypot(error(0), (middle * (1.0 - middle) / trials).sqrt());
        let true_labels = if labeled.mass > 0.0 { true_labels / labeled.mass } else { 1.0 };
        Checked { estimate, errors: rests_on_checks.then(|| [own, error(1)]), true_labels }
    }
}

/// Labels count as true until a check finds a false one.
fn true_labels(class: &Class, share: Option<Share>, z: f64) -> Positives {
    let (count, found) = (class.done().count() as f64, class.done().map(|done| done.1).sum::<f64>());
    let by_hand = || {
        // These may be the labels that looked wrong, so the others are at worst as bad, and at best all true.
        let most = class.found() + class.unchecked();
        let least = class.found() + class.unchecked() * wilson(found / count, count, -z);
        let [least, most] = if found < count { [least, most] } else { [class.mass; 2] };
        Positives { value: Some(most), limits: [least, most] }
    };
    share.map_or_else(by_hand, |share| surveyed(class, share, by_hand))
}

fn surveyed(class: &Class, share: Share, otherwise: impl Fn() -> Positives) -> Positives {
    let (found, unchecked) = (class.found(), class.unchecked());
    let [lower, upper] = share.limits.map(|limit| found + unchecked * limit);
    let lower = if share.is_doubtful { lower.min(otherwise().limits[0]) } else { lower };
    Positives { value: Some(found + unchecked * share.value), limits: [lower, upper] }
}

fn hidden_by_labels(class: &Class, site: &Site, prior: Positives, options: &Options) -> Positives {
    let scores: Vec<f64> = guess(&site.histogram, false, options.design).into_iter().map(to_chance).collect();
    let spread = |hidden: f64| match hidden < class.mass * (1.0 - 1e-9) {
        true => Posterior::new(&site.histogram, hidden, 1.0, options.design).chances,
        false => vec![1.0; scores.len()],
    };
    mend(class, prior, spread, &scores, options.z)
}
