//! How cells vary, found by expectation-maximisation.

use libm::{exp, log};

use super::grid::{GRID, Line, add_scaled, dot, width};
use super::{HINT_ERRORS, Likelihood, Population, SILENT};
use crate::kernels::parallel;
use crate::kernels::simd::vectorized;

/// The spreads of the shift and of the logit of c, and the share of silent and of offset cells, before any cell is seen.
const FIRST_SPREADS: [f64; 2] = [1.0, 0.7];
const FIRST_ODD: f64 = 0.02;
/// That belief weighs as much as this many cells.
const FIRST_WEIGHT: f64 = 2.0;
/// Narrower spreads would fall between the points of the grid.
const LEAST_SPREADS: [f64; 2] = [0.25, 0.15];
/// Any point of the grid keeps this much chance, so that one cell can be unlike all others.
const OUTLIER: f64 = 1e-5;
const EM_STEPS: usize = 12;
/// Cells are added up in blocks of this many, whatever the number of threads.
const BLOCK: usize = 128;

/// Sums over cells: three moments of the shift and the offset cells, three of the logit of c and the silent cells, and each
/// hint error's fit.
type Expectations = [[f64; 4]; 3];

/// The distribution of shifts, label frequencies and hints across cells.
#[derive(Clone, Copy)]
pub struct Prior {
    /// The mean and spread of the shift, and its chances.
    pub shift: (f64, f64),
    pub log_shift: Line,
    /// The share of cells that are offset.
    pub offset: f64,
    pub c: Line,
    pub hint_errors: [f32; HINT_ERRORS.len()],
}

impl Population {
    /// `c_logit` is that of the whole table.
    pub(super) fn fit_prior(&mut self, cells: &[Likelihood], c_logit: f64) {
        for _ in 0..EM_STEPS {
            let of_block = |block| vectorized!(_ => self.expectations(block));
            let blocks = parallel::map(cells.len() * 64, cells.chunks(BLOCK), of_block);
            let sums =
                std::array::from_fn(|at| std::array::from_fn(|term| blocks.iter().map(|sums| sums[at][term]).sum()));
            self.prior = self.maximum(sums, cells.len(), first_spreads(c_logit));
        }
    }

    #[inline(always)]
    fn expectations(&self, cells: &[Likelihood]) -> Expectations {
        let (mut of_shift, mut of_c, mut offsets, mut silent) = ([0.0; 3], [0.0; 3], 0.0, 0.0);
        let mut hint_errors = [0.0; HINT_ERRORS.len()];
        for cell in cells {
            let priors = self.shift_priors(cell);
            let (usual, mut moments) = self.by_shift(cell, &priors, &self.c_logits);
            let (offset, prior) = self.allow_offset(cell, &usual, &moments[0], 1.0);
            let evidence = dot(&prior, &moments[0]);
            // Offset cells have a share of their own, and no say in the hints or the spread of shifts.
            offsets += offset;
            for (sum, line) in hint_errors.iter_mut().zip(&priors) {
                *sum += (1.0 - offset) * log(dot(line, &moments[0]));
            }
            for (at, shift) in self.shifts.iter().enumerate() {
                let chance = (1.0 - offset) * f64::from(usual[at]) * f64::from(moments[0][at]) / evidence;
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
        [[of_shift[0], of_shift[1], of_shift[2], offsets], [of_c[0], of_c[1], of_c[2], silent], hint_errors]
    }

    fn maximum(&self, [of_shift, of_c, hint_errors]: Expectations, n_cells: usize, first: [(f64, f64); 2]) -> Prior {
        let spreads = [0, 1].map(|which| {
            let ([count, sum, squares, _], (centre, spread)) = ([of_shift, of_c][which], first[which]);
            let mean = (sum + FIRST_WEIGHT * centre) / (count + FIRST_WEIGHT);
            let scatter = squares - 2.0 * mean * sum + count * mean * mean + FIRST_WEIGHT * spread * spread;
            (mean, (scatter / (count + FIRST_WEIGHT)).sqrt().max(LEAST_SPREADS[which]))
        });
        let odd = [of_shift[3], of_c[3]].map(|sum| (sum + FIRST_WEIGHT * FIRST_ODD) / (n_cells as f64 + FIRST_WEIGHT));
        let best = hint_errors.into_iter().fold(f64::MIN, f64::max);
        Prior::new([&self.shifts, &self.c_logits], spreads, odd, hint_errors.map(|log| exp(log - best) + OUTLIER))
    }
}

fn first_spreads(c_logit: f64) -> [(f64, f64); 2] {
    [(0.0, FIRST_SPREADS[0]), (c_logit, FIRST_SPREADS[1])]
}

impl Prior {
    /// The belief before any cell is seen.
    pub fn first(grids: [&[f64; GRID]; 2], c_logit: f64) -> Self {
        Self::new(grids, first_spreads(c_logit), [FIRST_ODD; 2], [1.0; HINT_ERRORS.len()])
    }

    /// `spreads` are the mean and standard deviation of the shift, and of the logit of c.
    fn new(
        grids: [&[f64; GRID]; 2],
        spreads: [(f64, f64); 2],
        [offset, silent]: [f64; 2],
        hint_errors: [f64; HINT_ERRORS.len()],
    ) -> Self {
        let [shift, c] = [0, 1].map(|which| {
            let (mean, spread) = spreads[which];
            let density: [f64; GRID] = std::array::from_fn(|at| {
                let z = (grids[which][at] - mean) / spread;
                (exp(-z * z / 2.0) + OUTLIER) * if which == 0 { width(grids[0], at) } else { 1.0 }
            });
            density.map(|value| value / density.iter().sum::<f64>())
        });
        let of_c = |at: usize| if at < SILENT.len() { silent / SILENT.len() as f64 } else { (1.0 - silent) * c[at] };
        Self {
            shift: spreads[0],
            offset,
            log_shift: shift.map(|chance| log(chance) as f32),
            c: std::array::from_fn(|at| of_c(at) as f32),
            hint_errors: hint_errors.map(|weight| (weight / hint_errors.iter().sum::<f64>()) as f32),
        }
    }
}
