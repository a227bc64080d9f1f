//! What cells can learn from one another: a hierarchical model, fitted by empirical Bayes.
//!
//! In cell g, a row in bin b is positive with the chance p = expit(z_b + d_g), and a positive is labelled with the chance
//! c_g. The shifts d and the logits of c are normal across cells, with means and spreads found by EM on a grid.

mod em;
mod grid;
mod mixes;
mod offset;
mod posterior;
pub mod shrinkage;

use libm::{exp, log};

use super::profile::Profile;
use crate::kernels::float::{ln_1p, rough_exp};
use crate::kernels::parallel;
use crate::kernels::simd::vectorized;
use crate::stats::Count;
use crate::stats::odds::{self, expit, logit};
use em::Prior;
use grid::{GRID, Line, Plane, add_scaled, exp_below, normal_over, to_chances};
use mixes::{Mixes, PARTS};

/// Shifts lie this far apart in the middle, and further toward the ends, which are at about 8.
const SHIFT_STEP: f64 = 0.28;
const STRETCH: f64 = 0.045;
const C_STEP: f64 = 0.24;
/// How far below the usual logit of c those of cells lie that hardly record any labels.
const SILENT: [f64; 6] = [-14.0, -9.0, -7.0, -5.7, -4.6, -3.7];
/// No bin is taken to be wholly negative or positive, so that a shift can move it.
const PURITY: [f64; 2] = [0.001, 0.99];
/// The model fits no cell exactly, so a cell counts as having at most this many labels.
const MOST_LABELS: f64 = 250.0;
/// Where a cell's rows lie along the ranking hints at its shift, if its classes look like everyone's. These are the
/// standard errors of that hint that are tried, from nearly exact to worthless.
const HINT_ERRORS: [f64; 4] = [0.1, 0.3, 1.0, 30.0];
/// A cell is unlike the rest if its rows miss every mix of the classes by this many nats each, and by this many for each part.
const MISFIT: [f64; 2] = [0.5, 1.5];
/// The logit of its prevalence then has this spread, which is about that of a uniform share.
const UNLIKE_SPREAD: f64 = 1.7;

/// The shared part of the model.
pub struct Population {
    /// Each bin's share of positives in a typical cell.
    pub purity: Vec<f64>,
    /// The positives' exposure, over that of the other rows of their bins.
    positives_effort: f64,
    /// The logit of the whole table's share of positives.
    prevalence: f64,
    shifts: [f64; GRID],
    c_logits: [f64; GRID],
    bins: Vec<Tables>,
    mixes: Mixes,
    /// What one row says of the shift, as Fisher information.
    information: f64,
    prior: Prior,
}

/// One bin's numbers on the grid.
struct Tables {
    purity: Line,
    log_purity: Line,
    /// The log of how much more often rows fall in this bin than they do without a shift.
    log_frequency: Line,
    log_unlabeled: Plane,
}

/// What a cell's own rows say.
struct Likelihood {
    labels: Plane,
    hint: Line,
    rows: f64,
    /// The logit of its share of positives at each shift.
    prevalence: Line,
    misfit: f64,
}

/// Each bin's share of positives, if the label frequency of `whole` is `c`.
pub fn purity(whole: &Profile, c: f64) -> Vec<f64> {
    let share = (whole.trials().sum::<Count<f64>>().rate() / c).min(PURITY[1]);
    let rough: Vec<f64> = whole.rates().iter().map(|rate| (rate / c).clamp(PURITY[0] * share, PURITY[1])).collect();
    let rows = whole.trials().map(|trial| trial.rows);
    let factor = odds::factor_to_reach(rough.iter().copied().zip(rows.clone()), share * rows.sum::<f64>());
    rough.iter().map(|&p| odds::times(p, factor).min(1.0 - 1e-6)).collect()
}

impl Population {
    /// `whole` is the sum of all cells, and `cells` are a random pick of them. Weights are in effective rows.
    pub fn learn(purity: Vec<f64>, whole: &Profile, cells: &[Profile]) -> Self {
        let (rows, n_rows) = (|| whole.bins.iter().map(|bin| bin.weight.rows), whole.weight().rows);
        let share = purity.iter().zip(rows()).map(|(p, rows)| p * rows).sum::<f64>() / n_rows;
        let trials = whole.trials().zip(&purity).map(|(trials, p)| p * trials.rows);
        let c = (whole.trials().sum::<Count<f64>>().labeled / trials.sum::<f64>()).clamp(1e-9, PURITY[1]);

        let even = |at: usize| SHIFT_STEP * (at as f64 - (GRID - 1) as f64 / 2.0);
        let shifts = std::array::from_fn(even).map(|shift| shift + STRETCH * shift * shift * shift);
        let middle = (GRID + SILENT.len() - 1) as f64 / 2.0;
        let c_logits = std::array::from_fn(|at| logit(c) + SILENT.get(at).unwrap_or(&((at as f64 - middle) * C_STEP)));
        let cs = c_logits.map(|c_logit| expit(c_logit) as f32);
        let tables = |&p: &f64| {
            let purity = shifts.map(|shift| expit(logit(p) + shift) as f32);
            let frequency = |shift: f64| log(1.0 - p + p * exp(shift)) - log(1.0 - share + share * exp(shift));
            Tables {
                purity,
                log_purity: purity.map(libm::logf),
                log_frequency: shifts.map(|shift| frequency(shift) as f32),
                log_unlabeled: cs.map(|c| purity.map(|p| -ln_1p(c * p / (1.0 - c * p)))),
            }
        };
        let scatter: f64 = purity.iter().zip(rows()).map(|(p, rows)| rows * (p - share) * (p - share)).sum();
        let prior = Prior::first([&shifts, &c_logits], logit(c));
        let bins = purity.iter().map(tables).collect();
        let classes: Vec<_> = purity.iter().zip(rows()).map(|(p, rows)| [(1.0 - p) * rows, p * rows]).collect();
        let mixes = Mixes::new(&classes, &shifts);
        let (prevalence, information) = (logit(share), scatter / n_rows);
        let mut population = Self {
            positives_effort: whole.positives_effort(),
            purity,
            prevalence,
            shifts,
            c_logits,
            bins,
            mixes,
            information,
            prior,
        };

        let cells = parallel::map(cells.len() * 64, cells, |cell| vectorized!(_ => population.likelihood(cell)));
        population.fit_prior(&cells, logit(c));
        population
    }

    #[inline(always)]
    fn likelihood(&self, cell: &Profile) -> Likelihood {
        let count = Count { rows: cell.weight().rows, ..cell.trials().sum() };
        let temper = 1.0 / (1.0 + count.labeled / MOST_LABELS);
        let (mut labels, [mut of_labeled, mut hint, mut shares]) = ([[0f32; GRID]; GRID], [[0f32; GRID]; 3]);
        for (bin, tables) in cell.bins.iter().zip(&self.bins) {
            let trial = bin.trials;
            if bin.weight.rows > 0.0 {
                add_scaled(&mut hint, &tables.log_frequency, bin.weight.rows);
                add_scaled(&mut shares, &tables.purity, bin.weight.rows / count.rows);
                add_scaled(&mut of_labeled, &tables.log_purity, temper * trial.labeled);
            }
            if trial.unlabeled() > 0.0 {
                add_scaled(labels.as_flattened_mut(), tables.log_unlabeled.as_flattened(), temper * trial.unlabeled());
            }
        }
        let mut highest = [f32::MIN; GRID];
        for (line, &c_logit) in labels.iter_mut().zip(&self.c_logits) {
            let of_c = -(temper * count.labeled) as f32 * ln_1p(rough_exp(-c_logit as f32));
            for at in 0..GRID {
                line[at] += of_labeled[at] + of_c;
                highest[at] = if line[at] > highest[at] { line[at] } else { highest[at] };
            }
        }
        let highest = highest.into_iter().fold(f32::MIN, f32::max);
        exp_below(labels.as_flattened_mut(), highest);
        Likelihood {
            labels,
            hint,
            rows: count.rows,
            prevalence: offset::logits(&shares),
            misfit: self.mixes.misfit(cell),
        }
    }

    /// The chance of each shift before the labels are seen, for each error of the hint.
    #[inline(always)]
    fn shift_priors(&self, cell: &Likelihood) -> [Line; HINT_ERRORS.len()] {
        // Neither the hint nor the other cells say anything of such a cell, as of a site that lacks a measurement.
        if cell.misfit > MISFIT[0] * cell.rows + MISFIT[1] * PARTS as f64 {
            return [normal_over(&cell.prevalence, (self.prevalence, UNLIKE_SPREAD)); HINT_ERRORS.len()];
        }
        let mut priors = [self.prior.log_shift; HINT_ERRORS.len()];
        for (line, error) in priors.iter_mut().zip(HINT_ERRORS) {
            add_scaled(line, &cell.hint, 1.0 / (1.0 + cell.rows * self.information * error * error));
            to_chances(line, |_| 1.0);
        }
        priors
    }

    /// The mixture of those, and the labels' likelihood of each shift times the powers 0, 1 and 2 of `of_c`.
    #[inline(always)]
    fn by_shift(&self, cell: &Likelihood, priors: &[Line; HINT_ERRORS.len()], of_c: &[f64; GRID]) -> (Line, [Line; 3]) {
        let (mut prior, mut moments) = ([0f32; GRID], [[0f32; GRID]; 3]);
        for (line, &weight) in priors.iter().zip(&self.prior.hint_errors) {
            add_scaled(&mut prior, line, weight.into());
        }
        for ((line, &chance), &value) in cell.labels.iter().zip(&self.prior.c).zip(of_c) {
            for (moment, power) in moments.iter_mut().zip([1.0, value, value * value]) {
                add_scaled(moment, line, f64::from(chance) * power);
            }
        }
        (prior, moments)
    }
}
