//! Each group's share and interval: a blend of its direct estimate and the shared model, whose total stays unbiased.

use super::area::{Area, OBSERVED_SHARE};
use super::calibration::Draw;
use super::sharing::{Prediction, Shifts};
use crate::stats::ratio;

/// A group with this many checks rests half on its direct estimate, however alike the other groups are.
const OWN_CHECKS: f64 = 40.0;
/// The interval allows for this many misses that the sample didn't show, as Agresti and Coull's does.
const UNSEEN_MISSES: f64 = 1.0;
/// The unseen miss already allows for part of the misses' skew, and the limits for this share of it.
const SKEW_SHARE: f64 = 0.6;

/// The share of positives among a group's unchecked rows.
#[derive(Clone, Copy)]
pub struct Share {
    pub value: f64,
    pub limits: [f64; 2],
    /// Standard errors: the part that is the group's own, and the part that moves all groups together.
    pub errors: [f64; 2],
    pub has_checks: bool,
    pub is_doubtful: bool,
}

/// One group's blend. Misses and variances are per unit of its unchecked weight.
struct Blend<'a> {
    area: &'a Area,
    miss: f64,
    /// How far it moves with the mean shift of all groups.
    borrowed: f64,
    /// The weight that its sample stands for in the total.
    reach: f64,
    /// The estimate, moved off 0 and 1 so that it has a variance.
    level: f64,
    /// Of the sample's mean miss, of the blend, and of the misses that the sample didn't show.
    direct_variance: f64,
    variance: f64,
    unseen_variance: f64,
    skew: f64,
}

impl<'a> Blend<'a> {
    /// `own` is the weight of the direct estimate.
    fn new(area: &'a Area, draws: &[Draw], own: f64, predicted: Prediction, unexplained: f64) -> Self {
        let miss = own * area.direct_miss() + (1.0 - own) * area.doubt * predicted.shift;
        let direct = own * ratio(area.frame, area.unchecked);
        let step = (direct * area.step).min(1.0);
        let margin = (1.0 - own) * area.doubt / 4.0 + 1e-12;
        let level =
            ((area.expected + miss).clamp(0.0, 1.0) + UNSEEN_MISSES * step) / (1.0 + 2.0 * UNSEEN_MISSES * step);
        let level = level.clamp(margin, 1.0 - margin);
        let direct_variance = area.miss_variance(draws, level, unexplained);
        // A shift in the log odds moves a share by p (1 - p), which grows as the group's level nears a half.
        let doubt = area.doubt * ratio(level * (1.0 - level), area.expected * (1.0 - area.expected)).max(1.0);
        Self {
            area,
            miss,
            borrowed: (1.0 - own) * predicted.borrowed,
            reach: if draws.is_empty() { 0.0 } else { own * area.frame + (1.0 - own) * area.reach },
            level,
            skew: direct.min(1.0) * area.skew,
            direct_variance,
            variance: direct * direct * direct_variance + (1.0 - own * own) * area.doubt * doubt * predicted.variance,
            unseen_variance: OBSERVED_SHARE * UNSEEN_MISSES * step * step,
        }
    }

    /// Its part in mending the total: a group gives more if it is large and leans on the others.
    fn give(&self) -> f64 {
        self.area.unchecked * self.area.doubt * self.borrowed
    }

    fn share(&self, correction: f64, shared: f64, z: f64) -> Share {
        let value = (self.area.expected + self.miss + correction).clamp(0.0, 1.0);
        let own = self.variance + self.area.noise;
        // Wilson's limits, for as many trials as would give this variance (Korn and Graubard 1998).
        let trials = self.level * (1.0 - self.level) / (own + shared * shared + self.unseen_variance).max(1e-30);
        // They are narrower than normal ones when trials are few, which a spread between groups gives no cause for.
        let trials = (trials - z * z * self.borrowed).max(trials / 2.0);
        // Rare misses of great weight make a longer tail than a binomial share has, on the side that they lie on.
        let excess = SKEW_SHARE * (self.skew - (1.0 - 2.0 * self.level) / trials);
        let (down, up) = (excess.min(0.0).max(self.skew.min(0.0)), excess.max(0.0).min(self.skew.max(0.0)));
        let limits = [score_limit(value, trials, down, -z), score_limit(value, trials, up, z)];
        Share { value, limits, errors: [own.sqrt(), shared], has_checks: self.area.draws > 0, is_doubtful: false }
    }
}

pub fn combine(areas: &[(Area, &[Draw])], unexplained: f64, z: f64) -> Vec<Share> {
    let sampled: Vec<_> = areas.iter().filter(|(area, _)| area.draws > 0).map(|(area, _)| area.shift).collect();
    let shifts = (areas.len() > 1).then(|| Shifts::learn(&sampled));
    let blends = areas.iter().map(|(area, draws)| {
        let square = area.draws as f64 * area.draws as f64;
        let own = ratio(square, square + if sampled.len() > 1 { OWN_CHECKS * OWN_CHECKS } else { 0.0 });
        let predicted = shifts.as_ref().map(|shifts| shifts.predict(area.shift)).unwrap_or_default();
        Blend::new(area, draws, own, predicted, unexplained)
    });
    let mut blends: Vec<Blend> = blends.collect();

    // Rows that no sample reaches get the groups' mean miss.
    let [frame, reached] = [sum(&blends, |one| one.area.frame), sum(&blends, |one| one.reach)];
    for one in blends.iter_mut().filter(|one| one.area.draws > 0) {
        one.reach = one.reach * ratio(frame, reached).min(1.0) + (frame - reached).max(0.0) / sampled.len() as f64;
    }
    // Benchmarking: the groups make up the gap to the design-unbiased total, and share what it adds to their errors.
    let gap = sum(&blends, |one| one.reach * one.area.miss - one.area.later_miss - one.area.unchecked * one.miss);
    let square = |value: f64| value * value;
    let unshared =
        sum(&blends, |one| square(one.reach) * one.direct_variance - square(one.area.unchecked) * one.variance);
    let common = shifts.map_or(0.0, |shifts| shifts.error);
    let lacking = (unshared.max(0.0).sqrt() - common * sum(&blends, Blend::give)).max(0.0);
    let given = sum(&blends, |one| one.area.unchecked * one.give());
    // An error isn't cancelled by a group's own checks as a miss is, so it is spread more evenly.
    let borne = sum(&blends, |one| one.area.unchecked * ratio(one.give(), one.borrowed.sqrt()));
    let share = |one: &Blend| {
        let shared =
            one.area.doubt * one.borrowed * common + ratio(lacking, borne) * ratio(one.give(), one.borrowed.sqrt());
        one.share(ratio(gap, given) * one.give(), shared, z)
    };
    blends.iter().map(share).collect()
}

fn sum<'a>(blends: &[Blend<'a>], term: impl Fn(&Blend<'a>) -> f64) -> f64 {
    blends.iter().map(term).sum()
}

/// Solves (p - share)² = z² (p (1 - p) / trials + skew (p - share)). Without skew it is Wilson's limit.
fn score_limit(share: f64, trials: f64, skew: f64, z: f64) -> f64 {
    let (curve, slope) = (1.0 + z * z / trials, z * ((1.0 - 2.0 * share) / trials + skew) / 2.0);
    let reach = (slope + (slope * slope + curve * share * (1.0 - share) / trials).sqrt()) / curve;
    (share + z * reach).clamp(0.0, 1.0)
}
