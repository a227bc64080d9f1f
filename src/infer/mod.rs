//! The one inference: from the counts of cells that share a ranking to what is kept of each.
//!
//! The labels give a posterior of c for the cells together, and a hierarchical model shares it out if there are several.
//! Checks then take over from the labels wherever they reach.

mod ceiling;
pub mod cell;
pub mod chances;
pub mod checks;
pub mod exposure;
pub mod hierarchy;
pub mod interval;
pub mod labels;
pub mod posterior;
pub mod profile;
pub mod quantity;
pub mod report;
pub mod set;
pub mod signal;
pub mod status;

pub use ceiling::BLOCK_ENDS;

use crate::counts::{Counts, Place};
use crate::design::records::Accuracy;
use crate::kernels::parallel;
use crate::options::Options;
use crate::stats::{Totals, ratio};
use cell::Cell;
use chances::{CellChances, Shape};
use checks::frame::{Frame, frames};
use exposure::{ByEffort, Exposure};
use hierarchy::{Population, purity};
use labels::FromLabels;
use posterior::Posterior;
use profile::Profile;
use set::{ENOUGH_LABELS, Estimator, Table};
use status::Status;

/// The spreads between cells are learned from at most this many.
const MOST_LEARNED_CELLS: usize = 2048;
/// A cell that should have fewer labels says too little of its own c to move the table's curve.
pub const FEWEST_LABELS_FOR_C: u64 = 20;
/// Cells are added up in blocks of this many, whatever the number of threads.
const BLOCK: usize = 256;

/// Some cells of a table of counts, and what their labels say together.
pub struct Pool<'a> {
    counts: &'a Counts,
    options: &'a Options,
    members: Vec<usize>,
    pub exposure: Exposure,
    /// The sum of the cells. Where there are several, each one's label frequency is evened out.
    pub profile: Profile,
    pub posterior: Result<Posterior, Status>,
    population: Option<Population>,
}

impl<'a> Pool<'a> {
    /// The plain sum of `members`.
    pub fn new(counts: &'a Counts, members: Vec<usize>, options: &'a Options) -> Self {
        let (layout, mut exposure) = (&counts.layout, Exposure::default());
        if layout.efforts.len() > 1 {
            let mut by_effort = ByEffort::new(layout.n_bins, layout.efforts.len());
            members.iter().for_each(|&cell| by_effort.add(&counts.cell(cell).entries));
            exposure = Exposure::fit(&by_effort, &layout.efforts, options.design);
        }
        let profile = Profile::new(&[], 0, &exposure, options.design);
        let mut pool =
            Self { counts, options, members, exposure, profile, posterior: Err(Status::NoLabels), population: None };
        (pool.profile, pool.posterior) = pool.sum(|_, _| 1.0);
        pool
    }

    pub fn profile_of(&self, cell: usize) -> Profile {
        Profile::new(&self.counts.cell(cell).entries, self.counts.layout.n_bins, &self.exposure, self.options.design)
    }

    /// So that a cell counts by its rows, whatever the scale of its weights.
    fn in_effective_rows(&self, cell: usize) -> Profile {
        let profile = self.profile_of(cell);
        let factor = profile.rows_per_weight();
        profile.scaled(factor, 1.0)
    }

    /// The sum of the cells, with each one's exposure multiplied by a factor, and its posterior.
    fn sum(&self, exposed: impl Fn(usize, &Profile) -> f64 + Sync) -> (Profile, Result<Posterior, Status>) {
        let (layout, n_cells) = (&self.counts.layout, self.members.len());
        let empty = || Profile::new(&[], layout.n_bins, &self.exposure, self.options.design);
        let scaled = |&cell: &usize| {
            let profile = self.in_effective_rows(cell);
            let factor = exposed(cell, &profile);
            profile.scaled(1.0, factor)
        };
        let of_block = |block: &[usize]| block.iter().map(scaled).fold(empty(), Profile::merged);
        let profile = match self.members.as_slice() {
            &[only] => self.profile_of(only),
            cells => {
                parallel::map(n_cells * 4096, cells.chunks(BLOCK), of_block).into_iter().fold(empty(), Profile::merged)
            }
        };
        // An observation that has rows in several cells counts once.
        let profile = profile.with_design_effect(layout.overlap.min(n_cells.max(1) as f64));
        let totals: Totals = self.members.iter().map(|&cell| layout.sizes[cell].totals).sum();
        let posterior = Posterior::new(&profile.curve(), totals, layout.is_leaking);
        (profile, posterior)
    }

    /// Learns how the cells vary.
    ///
    /// Where the features show the cell, cells with a high c fill the top of the ranking. So the curve is fitted a second
    /// time, with each cell's c as its exposure.
    pub fn with_population(mut self) -> Self {
        let (Ok(posterior), [_, _, ..]) = (&self.posterior, self.members.as_slice()) else { return self };
        let stride = self.members.len().div_ceil(MOST_LEARNED_CELLS);
        let picked: Vec<Profile> =
            self.members.iter().step_by(stride).map(|&cell| self.in_effective_rows(cell)).collect();
        let (plain, c) = (self.profile.clone(), posterior.c());
        let first = Population::learn(purity(&plain, c), &plain, &picked);
        let rate = plain.weight().rate();
        let tells = |Totals { rows, labeled }: Totals| labeled.max((rows as f64 * rate) as u64) >= FEWEST_LABELS_FOR_C;
        let sizes = &self.counts.layout.sizes;
        if self.members.iter().any(|&cell| tells(sizes[cell].totals)) {
            let own_c = |cell: usize, profile: &Profile| {
                let totals = sizes[cell].totals;
                // Where a cell has bins to itself, only its own plateau tells a low c from a low purity.
                let own = (totals.labeled >= ENOUGH_LABELS).then(|| Posterior::new(&profile.curve(), totals, false));
                match own {
                    Some(Ok(own)) if own.status() == Status::Ok => own.c() / c,
                    _ if tells(totals) && profile.weight().rows > 0.0 => first.borrow(profile).shrinkage.means[1] / c,
                    _ => 1.0,
                }
            };
            if let (evened, Ok(posterior)) = self.sum(own_c) {
                self.population = Some(Population::learn(purity(&evened, posterior.c()), &plain, &picked));
                (self.profile, self.posterior) = (evened, Ok(posterior));
                return self;
            }
        }
        Self { population: Some(first), ..self }
    }

    pub fn status(&self) -> Status {
        self.posterior.as_ref().map_or_else(|&status| status, Posterior::status)
    }

    /// The chances along the ranking. `hidden` is the share of positives among the unlabelled rows, where that `is_given`
    /// or the labels don't say.
    pub fn shape(&self, hidden: f64, is_given: bool) -> Shape {
        let posterior = self.posterior.as_ref().ok().filter(|_| !is_given);
        Shape::from_labels(&self.profile, posterior, hidden * self.profile.weight().unlabeled())
    }

    pub fn given_frequency(&self, cell: usize) -> Option<[f64; 2]> {
        self.counts.layout.sizes[cell].label_frequency().map(|c| [c; 2]).or(self.options.label_frequency)
    }

    /// The table of one cell whose class prior the user knows.
    pub fn table_with_prior(&self, prior: f64) -> Table {
        let (counts, design) = (self.counts.cell(0), self.options.design);
        let weight = counts.size.weight();
        let hidden =
            (prior * design.described(weight) - design.counts_labels() * weight.labeled).min(weight.unlabeled());
        let labels = FromLabels::exact(Status::Given, Some(hidden.max(0.0)));
        Table::new(
            self.options,
            vec![Cell::new(counts.size.totals, counts.independent.rows, weight, &labels)],
            1.0,
            labels.status,
        )
    }

    /// The members' cells, each with its own estimate.
    pub fn table(&self) -> Table {
        let (counts, options, z) = (self.counts, self.options, self.options.z());
        let pooled = self.population.as_ref().zip(self.posterior.as_ref().ok()).map(|(population, posterior)| {
            let mut table = FromLabels::new(&self.profile, posterior, &Options { max_bias: 1.0, ..options.clone() }, z);
            let positives =
                table.hidden.unwrap_or(0.0) + options.design.counts_labels() * self.profile.weight().labeled;
            table.errors = table.errors.times(ratio(1.0, positives));
            (population, table)
        });
        let from_labels = |cell: usize, profile: &Profile| {
            let (size, design) = (&counts.layout.sizes[cell], options.design);
            match (self.given_frequency(cell), &self.posterior, &pooled) {
                (Some(range), ..) if size.weight().rows > 0.0 => {
                    FromLabels::given(size.weight(), profile.square_weight, range, z)
                }
                (_, _, Some((population, table))) => {
                    FromLabels::borrowed(profile.clone(), size.totals, population, table, options, z)
                }
                (_, Ok(posterior), None) => FromLabels::new(profile, posterior, options, z),
                (_, Err(status), None) => {
                    FromLabels::refused(Status::from_counts(size.totals).unwrap_or(*status), design)
                }
            }
        };
        let frames = counts.has_checks().then(|| [false, true].map(|labeled| frames(counts, labeled, options)));
        let shape = counts.layout.has_row_details.then(|| self.shape(0.5, false));
        let of_cell = |&index: &usize| {
            let own = counts.cell(index);
            let profile = match self.members.len() {
                1 => std::borrow::Cow::Borrowed(&self.profile),
                _ => std::borrow::Cow::Owned(Profile::new(
                    &own.entries,
                    counts.layout.n_bins,
                    &self.exposure,
                    options.design,
                )),
            };
            let labels = from_labels(index, &profile);
            let cell = Cell::new(own.size.totals, own.independent.rows, own.size.weight(), &labels);
            let Some(shape) = &shape else { return cell.with_squares(profile.square_weight) };
            let (positives, none) =
                ([labels.hidden.unwrap_or(0.0), cell.weight.labeled], [] as [(Place, f64, fn(f64) -> f64); 0]);
            let chances = CellChances::new((shape, &self.exposure), &own.entries, &none, positives);
            let frames = frames.as_ref().map_or([Frame::default(); 2], |frames| [frames[0][index], frames[1][index]]);
            cell.with_rows(&own, &chances, frames, Accuracy(options.check_accuracy))
        };
        let cells = parallel::map(self.members.len() * 4096, &self.members, of_cell);
        Table::new(options, cells, counts.layout.overlap, self.status())
    }
}

impl Table {
    /// Gives each of `cells` its own estimate.
    pub fn new(options: &Options, cells: Vec<Cell>, overlap: f64, status: Status) -> Self {
        let mut table = Self { options: options.clone(), cells, overlap, status, has_strata: false };
        let estimator = Estimator::new(&table);
        let estimates =
            parallel::map(table.cells.len() * 64, 0..table.cells.len(), |cell| estimator.estimate_anew(&[cell]));
        table.cells.iter_mut().zip(estimates).for_each(|(cell, estimate)| cell.estimate = estimate);
        table
    }
}
