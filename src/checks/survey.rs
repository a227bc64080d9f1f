//! Model-assisted estimation of one class's positives in every group, from the checks that are a fair sample.

use std::ops::Range;

use super::area::Area;
use super::calibration::{Calibration, Draw};
use super::class::Class;
use super::composite::{Share, combine};
use super::fairness::{FEWEST_CHECKS, Offer, Screening, Verdict};
use crate::stats::odds::{to_chance, to_odds};
use crate::stats::{mean, ratio};

/// A group's hint is halved at this many rows, which say little of its mix.
const HINT_ROWS: f64 = 30.0;

pub struct Survey {
    pub odds: Vec<f64>,
    /// `None` for a group whose checks are no fair sample.
    pub shares: Vec<Option<Share>>,
}

impl Survey {
    /// `guess` and `masses` are those of all groups together. There is no survey without enough fair checks.
    pub fn new(classes: &Classes, guess: &[f64], masses: &[f64], z: f64) -> Option<Self> {
        let chances: Vec<f64> = guess.iter().map(|&odds| to_chance(odds)).collect();
        let is_planned = classes.is_planned;
        let (overall, mut pooled) = (mean(masses, chances.iter().copied()), Screening::default());
        let (mut groups, mut draws) = (Vec::with_capacity(classes.count), Vec::new());
        // The picks' 1 / chance add up to the rows that they were drawn from, so the rest were checked before the draw.
        let (mut earlier, mut outside) = (0.0, 0.0);
        for class in (0..classes.count).map(classes.of) {
            let (offer, screening) = match class.checks {
                [] => (Offer { is_planned, first_bin: 0 }, Screening::default()),
                _ => Screening::of(&class, &chances, is_planned),
            };
            let verdict = if screening.checks() < FEWEST_CHECKS { Verdict::Fair } else { screening.verdict() };
            let shrunk = class.rows / (class.rows + HINT_ROWS);
            let looks = overall + shrunk * (mean(&class.masses, chances.iter().copied()) - overall);
            let (hint, first) = (libm::log(to_odds(looks.max(1e-12)) / to_odds(overall.max(1e-12))), draws.len());
            if verdict != Verdict::Unfair {
                pooled.add(&screening);
                draws.extend(class.checks.iter().filter(|check| offer.holds(check)).map(|c| Draw::new(c, hint)));
                earlier += class.rows - class.checks.iter().filter_map(|c| Some(c.rows / c.chance?)).sum::<f64>();
                outside += class.checks.iter().filter(|check| check.chance.is_none()).map(|c| c.rows).sum::<f64>();
            }
            groups.push((offer, verdict, hint, first..draws.len()));
        }
        let common = pooled.verdict();
        if draws.len() < FEWEST_CHECKS || common == Verdict::Unfair {
            return None;
        }

        let model = Calibration::fit(guess, masses, &mut draws);
        let later = if is_planned { 1.0 - ratio(earlier, outside).clamp(0.0, 1.0) } else { 0.0 };
        let fair = || groups.iter().enumerate().filter(|(_, group)| group.1 != Verdict::Unfair);
        let area = |(index, (offer, _, hint, own)): (usize, &(Offer, Verdict, f64, Range<usize>))| {
            let own = &draws[own.clone()];
            (Area::new(&(classes.of)(index), *offer, own, &model, model.factor(*hint), later), own)
        };
        let areas: Vec<(Area, &[Draw])> = fair().map(area).collect();
        let mut shares = vec![None; classes.count];
        for ((index, group), share) in fair().zip(combine(&areas, model.unexplained, z)) {
            shares[index] = Some(Share { is_doubtful: group.1.worse(common) == Verdict::Doubtful, ..share });
        }
        Some(Self { odds: model.odds, shares })
    }
}

/// One class of every group, built on demand because there may be millions.
pub struct Classes<'a, 'b> {
    pub count: usize,
    pub of: &'b dyn Fn(usize) -> Class<'a>,
    pub is_planned: bool,
}
