//! Cells whose place in the ranking says nothing of their prevalence, as when an instrument reads high.
//!
//! All rows of such a cell may look positive. It then has too few labels for the usual c, and the usual number for the usual
//! prevalence.

use super::grid::{GRID, Line, add_scaled, dot, normal_over};
use super::mixes::PARTS;
use super::{Likelihood, Population};
use crate::kernels::float::ln_1p;
use crate::stats::odds::{expit, to_chance, to_odds};

/// With this much of a cell's posterior, either reading of it lies within its interval.
const LEAST_WEIGHT: f64 = 0.25;

/// The most that a cell can be believed to be offset. One that truly has many positives and records few has the same labels,
/// but its rows are a mix of the classes.
#[inline(always)]
pub fn surest(cell: &Likelihood) -> f64 {
    expit(cell.misfit - PARTS as f64).clamp(LEAST_WEIGHT, 1.0 - LEAST_WEIGHT)
}

/// The logit of each share.
#[inline(always)]
pub fn logits(shares: &Line) -> Line {
    let mut logits = [0.0; GRID];
    for at in 0..GRID {
        let (positive, negative) = (shares[at] + 1e-9, (1.0 - shares[at]).abs() + 1e-6);
        logits[at] = ln_1p(positive / negative) - ln_1p(negative / positive);
    }
    logits
}

impl Population {
    /// The chance that a cell is offset, up to `surest`, and the prior of its shift that allows for it.
    ///
    /// `usual` is the prior if it is not, and `fit` the labels' likelihood of each shift.
    #[inline(always)]
    pub(super) fn allow_offset(&self, cell: &Likelihood, usual: &Line, fit: &Line, surest: f64) -> (f64, Line) {
        let (mean, spread) = self.prior.shift;
        let offset = normal_over(&cell.prevalence, (self.prevalence + mean, spread));
        let ratio = dot(&offset, fit) / dot(usual, fit);
        let chance = to_chance(to_odds(self.prior.offset) * ratio).min(surest);
        let mut mixed = [0.0; GRID];
        add_scaled(&mut mixed, usual, 1.0 - chance);
        add_scaled(&mut mixed, &offset, chance / ratio);
        (chance, mixed)
    }
}
