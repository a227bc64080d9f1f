//! What cells can learn from one another: a hierarchical model, fitted by empirical Bayes.
//!
//! In cell g, a row in bin b is positive with the chance p = expit(z_b + d_g), and a positive is labelled with the chance
//! c_g. The shifts d and the logits of c are normal across cells, with means and spreads found by EM on a grid.

use libm::{exp, log};

use crate::evidence::Profile;
use crate::evidence::histogram::{Bin, Histogram};
use crate::kernels::float::{ln_1p, rough_exp};
use crate::kernels::simd::vectorized;
use crate::options::Design;
use crate::stats::Count;
use crate::stats::odds::{self, expit, logit};

const GRID: usize = 32;
/// A value for each shift.
type Line = [f32; GRID];
/// A line for each c.
type Plane = [Line; GRID];

const WIDEST_SHIFT: f64 = 4.5;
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
/// The spreads of the shift and of the logit of c, and the share of silent cells, before any cell is seen.
const FIRST_SPREADS: [f64; 2] = [1.0, 0.7];
const FIRST_SILENT: f64 = 0.02;
/// That belief weighs as much as this many cells.
const FIRST_WEIGHT: f64 = 2.0;
/// Narrower spreads would fall between the points of the grid.
const LEAST_SPREADS: [f64; 2] = [0.25, 0.15];
/// Any point of the grid keeps this much chance, so that one cell can be unlike all others.
const OUTLIER: f64 = 1e-5;
const EM_STEPS: usize = 12;
/// Lower log-likelihoods would make subnormal numbers, which are slow.
const FLOOR: f32 = -30.0;

/// The shared part of the model.
pub struct Population {
    design: Design,
    /// c is at an effort of 1 over this.
    per_effort: f64,
    /// Each bin's share of positives in a typical cell.
    pub purity: Vec<f64>,
    shifts: [f64; GRID],
    c_logits: [f64; GRID],
    bins: Vec<Tables>,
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

#[derive(Clone, Copy)]
struct Prior {
    log_shift: Line,
    c: Line,
    hint_errors: [f32; HINT_ERRORS.len()],
}

/// What a cell's own rows say.
struct Likelihood {
    labels: Plane,
    hint: Line,
    rows: f64,
}

/// A cell's posterior.
pub struct Borrowed {
    /// The weight of its unlabelled positives, and the variance of that.
    pub hidden: f64,
    pub variance: f64,
    pub c: f64,
    pub shift: f64,
}

/// Each bin's share of positives, if the label frequency of `whole` is `c`.
pub fn purity(whole: &Histogram, c: f64, design: Design) -> Vec<f64> {
    let profile = Profile::new(whole, design);
    let share = (profile.trials.iter().copied().sum::<Count<f64>>().rate() / c).min(PURITY[1]);
    let rough: Vec<f64> = profile.rates().iter().map(|rate| (rate / c).clamp(PURITY[0] * share, PURITY[1])).collect();
    let rows = profile.trials.iter().map(|trial| trial.rows);
    let factor = odds::factor_to_reach(rough.iter().copied().zip(rows.clone()), share * rows.sum::<f64>());
    rough.iter().map(|&p| odds::times(p, factor).min(1.0 - 1e-6)).collect()
}

impl Population {
    /// `whole` is the histogram of all cells, and `cells` are a random pick of them.
    pub fn learn(purity: Vec<f64>, whole: &Histogram, cells: &[Histogram], design: Design) -> Self {
        let total = whole.total();
        let per_effort = total.count.over(total.effort)[1];
        let rows = || whole.bins.iter().map(|bin| bin.count.rows);
        let share = purity.iter().zip(rows()).map(|(p, rows)| p * rows).sum::<f64>() / total.count.rows;
        let c = (total.count.rate() / share).clamp(1e-9, PURITY[1]);

        let shifts = std::array::from_fn(|at| WIDEST_SHIFT * (2.0 * at as f64 / (GRID - 1) as f64 - 1.0));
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
        let first = [(0.0, FIRST_SPREADS[0]), (logit(c), FIRST_SPREADS[1])];
        let prior = Prior::new([&shifts, &c_logits], first, FIRST_SILENT, [1.0; HINT_ERRORS.len()]);
        let bins = purity.iter().map(tables).collect();
        let mut population =
            Self { design, per_effort, purity, shifts, c_logits, bins, information: scatter / total.count.rows, prior };

        let cells: Vec<Likelihood> = cells.iter().map(|cell| vectorized!(_ => population.likelihood(cell))).collect();
        for _ in 0..EM_STEPS {
            population.prior = vectorized!(_ => population.em_step(&cells, first));
        }
        population
    }

    #[inline(always)]
    fn likelihood(&self, cell: &Histogram) -> Likelihood {
        let count: Count<f64> = cell.bins.iter().map(|bin| bin.count).sum();
        let temper = 1.0 / (1.0 + count.labeled / MOST_LABELS);
        let (mut labels, mut of_labeled, mut hint) = ([[0f32; GRID]; GRID], [0f32; GRID], [0f32; GRID]);
        for (bin, tables) in cell.bins.iter().zip(&self.bins) {
            let trial = bin.trials(self.per_effort, self.design);
            if bin.count.rows > 0.0 {
                add_scaled(&mut hint, &tables.log_frequency, bin.count.rows);
                add_scaled(&mut of_labeled, &tables.log_purity, temper * trial.labeled);
            }
            if trial.unlabeled() > 0.0 {
                for (line, logs) in labels.iter_mut().zip(&tables.log_unlabeled) {
                    add_scaled(line, logs, temper * trial.unlabeled());
                }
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
        for line in &mut labels {
            exp_below(line, highest);
        }
        Likelihood { labels, hint, rows: count.rows }
    }

    /// The chance of each shift before the labels are seen, for each error of the hint.
    #[inline(always)]
    fn shift_priors(&self, cell: &Likelihood) -> [Line; HINT_ERRORS.len()] {
        let mut priors = [self.prior.log_shift; HINT_ERRORS.len()];
        for (line, error) in priors.iter_mut().zip(HINT_ERRORS) {
            add_scaled(line, &cell.hint, 1.0 / (1.0 + cell.rows * self.information * error * error));
            exp_below(line, line.iter().copied().fold(f32::MIN, f32::max));
            let total: f32 = line.iter().sum();
            line.iter_mut().for_each(|chance| *chance /= total);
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

    #[inline(always)]
    fn em_step(&self, cells: &[Likelihood], first: [(f64, f64); 2]) -> Prior {
        let (mut of_shift, mut of_c, mut silent) = ([0.0; 3], [0.0; 3], 0.0);
        let mut hint_errors = [0.0; HINT_ERRORS.len()];
        for cell in cells {
            let priors = self.shift_priors(cell);
            let (prior, mut moments) = self.by_shift(cell, &priors, &self.c_logits);
            let evidence = dot(&prior, &moments[0]);
            for (sum, line) in hint_errors.iter_mut().zip(&priors) {
                *sum += log(dot(line, &moments[0]));
            }
            for (at, shift) in self.shifts.iter().enumerate() {
                let chance = f64::from(prior[at]) * f64::from(moments[0][at]) / evidence;
                of_shift = [of_shift[0] + chance, of_shift[1] + chance * shift, of_shift[2] + chance * shift * shift];
            }
            // Silent cells have a share of their own, and no say in the spread of c.
            for at in 0..SILENT.len() {
                let (chance, value) = (f64::from(self.prior.c[at]), self.c_logits[at]);
                silent += chance * dot(&prior, &cell.labels[at]) / evidence;
                for (moment, power) in moments.iter_mut().zip([1.0, value, value * value]) {
                    add_scaled(moment, &cell.labels[at], -chance * power);
                }
            }
            of_c.iter_mut().zip(&moments).for_each(|(sum, moment)| *sum += dot(&prior, moment) / evidence);
        }
        let spreads = [0, 1].map(|which| {
            let ([count, sum, squares], (centre, spread)) = ([of_shift, of_c][which], first[which]);
            let mean = (sum + FIRST_WEIGHT * centre) / (count + FIRST_WEIGHT);
            let scatter = squares - 2.0 * mean * sum + count * mean * mean + FIRST_WEIGHT * spread * spread;
            (mean, (scatter / (count + FIRST_WEIGHT)).sqrt().max(LEAST_SPREADS[which]))
        });
        let silent = (silent + FIRST_WEIGHT * FIRST_SILENT) / (cells.len() as f64 + FIRST_WEIGHT);
        let best = hint_errors.into_iter().fold(f64::MIN, f64::max);
        Prior::new([&self.shifts, &self.c_logits], spreads, silent, hint_errors.map(|log| exp(log - best) + OUTLIER))
    }

    pub fn borrow(&self, cell: &Histogram) -> Borrowed {
        let cs = self.c_logits.map(|c_logit| f64::from(1.0 / (1.0 + rough_exp(-c_logit as f32))));
        vectorized!(_ => self.posterior(cell, &cs))
    }

    #[inline(always)]
    fn posterior(&self, cell: &Histogram, cs: &[f64; GRID]) -> Borrowed {
        let likelihood = self.likelihood(cell);
        let (prior, [fit, first, second]) = self.by_shift(&likelihood, &self.shift_priors(&likelihood), cs);
        let c: Line = std::array::from_fn(|at| first[at] / fit[at]);

        // Given the shift, the hidden positives are close to linear in c. Weights are scaled to fit in 32 bits.
        let unit = cell.bins.iter().map(|bin| bin.mass.rows).sum::<f64>().max(f64::MIN_POSITIVE);
        let (mut hidden, mut slope, mut luck) = ([0f32; GRID], [0f32; GRID], [0f32; GRID]);
        for (&Bin { count, mass, square_mass, effort, .. }, tables) in cell.bins.iter().zip(&self.bins) {
            if mass.unlabeled() > 0.0 {
                let effort = (effort.over(count)[0] * self.per_effort) as f32;
                let (mass, square) = ((mass.unlabeled() / unit) as f32, (square_mass.unlabeled() / unit / unit) as f32);
                for at in 0..GRID {
                    let (p, caught) = (tables.purity[at], c[at] * effort);
                    let caught = if caught < 0.999 { caught } else { 0.999 };
                    let missed = 1.0 / (1.0 - p * caught);
                    let chance = p * (1.0 - caught) * missed;
                    hidden[at] += mass * chance;
                    slope[at] += mass * effort * p * (1.0 - p) * missed * missed;
                    luck[at] += square * chance * (1.0 - chance);
                }
            }
        }
        let mut sums = [0.0; 5];
        for at in 0..GRID {
            let [hidden, slope, c] = [hidden[at], slope[at], c[at]].map(f64::from);
            let of_c = (f64::from(second[at] / fit[at]) - c * c).max(0.0);
            let square = hidden * hidden + slope * slope * of_c + f64::from(luck[at]);
            let chance = f64::from(prior[at]) * f64::from(fit[at]);
            sums.iter_mut().zip([1.0, hidden, square, c, self.shifts[at]]).for_each(|(sum, x)| *sum += chance * x);
        }
        let [_, hidden, square, c, shift] = sums.map(|sum| sum / sums[0]);
        Borrowed { hidden: hidden * unit, variance: (square - hidden * hidden).max(0.0) * unit * unit, c, shift }
    }
}

impl Prior {
    /// `spreads` are the mean and standard deviation of the shift, and of the logit of c.
    fn new(
        grids: [&[f64; GRID]; 2],
        spreads: [(f64, f64); 2],
        silent: f64,
        hint_errors: [f64; HINT_ERRORS.len()],
    ) -> Self {
        let [shift, c] = [0, 1].map(|which| {
            let (mean, spread) = spreads[which];
            let density = grids[which].map(|x| exp(-(x - mean) * (x - mean) / (2.0 * spread * spread)) + OUTLIER);
            density.map(|value| value / density.iter().sum::<f64>())
        });
        let of_c = |at: usize| if at < SILENT.len() { silent / SILENT.len() as f64 } else { (1.0 - silent) * c[at] };
        Self {
            log_shift: shift.map(|chance| log(chance) as f32),
            c: std::array::from_fn(|at| of_c(at) as f32),
            hint_errors: hint_errors.map(|weight| weight as f32),
        }
    }
}

#[inline(always)]
fn add_scaled(sum: &mut Line, line: &Line, factor: f64) {
    for at in 0..GRID {
        sum[at] += line[at] * factor as f32;
    }
}

#[inline(always)]
fn exp_below(logs: &mut Line, highest: f32) {
    for log in logs {
        *log = rough_exp(if *log - highest > FLOOR { *log - highest } else { FLOOR });
    }
}

#[inline(always)]
fn dot(a: &Line, b: &Line) -> f64 {
    let mut sums = [0.0; 8];
    for (a, b) in a.as_chunks::<8>().0.iter().zip(b.as_chunks::<8>().0) {
        for lane in 0..8 {
            sums[lane] += f64::from(a[lane]) * f64::from(b[lane]);
        }
    }
    sums.iter().sum()
}
