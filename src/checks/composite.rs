//! Each group's share and interval: a blend of its direct estimate and the shared model, whose total stays unbiased.

use super::area::Area;
use super::calibration::Draw;
use super::class::ratio;
use super::sharing::Shifts;
use crate::stats::wilson;

/// A group with this many checks rests half on its direct estimate, however alike the other groups are.
const OWN_CHECKS: f64 = 40.0;
/// The interval allows for this many misses that the sample didn't show, as Agresti and Coull's does.
const UNSEEN_MISSES: f64 = 1.0;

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

/// A group's blend of its direct estimate and the shared model.
struct Blend {
    /// The direct estimate's weight.
    own: f64,
    /// The other groups' weight.
    borrowed: f64,
    miss: f64,
    /// The weight that the group's sample stands for in the total.
    reach: f64,
}

pub fn combine(areas: &[(Area, &[Draw])], unexplained: f64, z: f64) -> Vec<Share> {
    let areas_only = || areas.iter().map(|(area, _)| area);
    let sampled: Vec<_> = areas_only().filter(|area| area.draws > 0).map(|area| area.shift).collect();
    let shifts = (areas.len() > 1).then(|| Shifts::learn(&sampled));
    let blend = |area: &Area| {
        let square = area.draws as f64 * area.draws as f64;
        let own = square / (square + if sampled.len() > 1 || square == 0.0 { OWN_CHECKS * OWN_CHECKS } else { 0.0 });
        let (shift, borrowed) = shifts.as_ref().map_or((0.0, 0.0), |shifts| shifts.predict(area.shift));
        let miss = own * area.direct_miss() + (1.0 - own) * area.doubt * shift;
        let reach = if area.draws > 0 { own * area.frame + (1.0 - own) * area.reach } else { 0.0 };
        Blend { own, borrowed: (1.0 - own) * borrowed, miss, reach }
    };
    let mut blends: Vec<Blend> = areas_only().map(blend).collect();

    // Rows that no sample reaches get the groups' mean miss.
    let (frame, reached): (f64, f64) = (areas_only().map(|a| a.frame).sum(), blends.iter().map(|b| b.reach).sum());
    for (_, blend) in areas_only().zip(&mut blends).filter(|(area, _)| area.draws > 0) {
        blend.reach = blend.reach * ratio(frame, reached).min(1.0) + (frame - reached).max(0.0) / sampled.len() as f64;
    }
    // Benchmarking: what shrinking took from the design-unbiased total goes back to the groups that borrowed.
    let sum = |term: &dyn Fn(&Area, &Blend) -> f64| areas_only().zip(&blends).map(|(a, b)| term(a, b)).sum::<f64>();
    let slack = sum(&|area, blend| area.unchecked * area.doubt * blend.borrowed);
    let gap = ratio(sum(&|a, b| b.reach * a.miss - a.later_miss - a.unchecked * b.miss), slack);

    let (spread, common_error) = shifts.as_ref().map_or((0.0, 0.0), |shifts| (shifts.variance, shifts.error));
    // The variance of the design-unbiased total, less what the groups' own errors account for.
    let mut unshared = 0.0;
    let part = |((area, draws), blend): (&(Area, &[Draw]), &Blend)| {
        let value = (area.expected + blend.miss + gap * area.doubt * blend.borrowed).clamp(0.0, 1.0);
        let step = (blend.own * area.step * ratio(area.frame, area.unchecked)).min(1.0);
        let margin = (1.0 - blend.own) * area.doubt / 4.0 + 1e-12;
        let unseen = UNSEEN_MISSES * step;
        let level = ((value + unseen) / (1.0 + 2.0 * unseen)).clamp(margin, 1.0 - margin);
        let direct = area.miss_variance(draws, level, unexplained);
        let doubt = area.doubt * ratio(level * (1.0 - level), area.expected * (1.0 - area.expected));
        let weight = blend.own * ratio(area.frame, area.unchecked);
        let own = weight * weight * direct + (1.0 + blend.own) * blend.borrowed * area.doubt * doubt * spread;
        unshared += blend.reach * blend.reach * direct - area.unchecked * area.unchecked * own;
        (value, level, own + area.noise, unseen * step)
    };
    let parts: Vec<_> = areas.iter().zip(&blends).map(part).collect();
    let lacking = (unshared.max(0.0).sqrt() - slack * common_error).max(0.0);
    let lacking = ratio(lacking, sum(&|area, blend| area.unchecked * area.doubt * blend.borrowed.sqrt()));

    let share = |((area, blend), (value, level, own, unseen)): ((&Area, &Blend), (f64, f64, f64, f64))| {
        let shared = area.doubt * (blend.borrowed * common_error + blend.borrowed.sqrt() * lacking);
        // Wilson's limits, for as many trials as would give this variance (Korn and Graubard 1998).
        let trials = level * (1.0 - level) / (own + shared * shared + unseen).max(1e-30);
        let limits = [wilson(value, trials, -z).min(value), wilson(value, trials, z).max(value)];
        Share { value, limits, errors: [own.sqrt(), shared], has_checks: area.draws > 0, is_doubtful: false }
    };
    areas_only().zip(&blends).zip(parts).map(share).collect()
}
