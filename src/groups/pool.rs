//! Each cell's estimate from its own rows and from all the others'.

use foldhash::HashMap;

use super::bands::{Band, bands};
use super::borrow::{Population, purity};
use super::cell::{Alone, Cell, LEAST_SHARED, Reach, inherit};
use super::shared::Shared;
use crate::evidence::histogram::{Bin, Histogram};
use crate::evidence::{Evidence, Finding, Profile, has_signal};
use crate::kernels::parallel;
use crate::options::{Design, Options};
use crate::report::{Estimate, Status, bound_error};
use crate::stats::{Count, Totals, odds, wilson};

/// The spreads between cells are learned from at most this many.
const MOST_LEARNED_CELLS: usize = 2048;
/// A cell with fewer labels says too little of its own c to be worth a fit, or to move the shared curve.
pub const FEWEST_LABELS_FOR_C: u64 = 20;
/// A gene family is its own population, and a hospital's patients are a sample of one. A cell's interval always holds
/// the share among its own rows, and from about this many rows on takes in their sampling error too.
const ROWS_OF_A_SAMPLE: f64 = 25.0;
/// A cell's own and borrowed estimates lie up to this many standard errors apart by chance.
const CHANCE_GAP: f64 = 1.5;
/// Cells are added up in blocks of this many, whatever the number of threads.
const BLOCK: usize = 256;

/// The cells that share a ranking.
pub struct Members<'a> {
    /// Each one's number and totals.
    pub cells: Vec<(usize, Totals)>,
    /// A cell's histogram and independent observations.
    pub histogram: &'a (dyn Fn(usize) -> (Histogram, Totals) + Sync),
    pub shared: &'a Shared,
}

/// What the whole table shows, and how cells vary around it.
pub struct Pool<'a> {
    histogram: &'a (dyn Fn(usize) -> (Histogram, Totals) + Sync),
    sample: &'a Shared,
    options: &'a Options,
    pub whole: Evidence,
    /// The doubt about the whole table's c, as a share of any prior.
    shared: Reach,
    population: Population,
    /// The pools of bands that learn only from themselves, and which of them a cell is in.
    apart: Vec<Pool<'a>>,
    apart_of_cell: HashMap<usize, usize>,
}

impl Members<'_> {
    /// The sum of all histograms, with each cell's efforts multiplied by a factor, and their independent observations.
    pub fn sum(&self, factor: impl Fn(usize, Totals) -> f64 + Sync) -> (Histogram, Totals) {
        let add = |(mut sum, count): (Histogram, Totals), (part, more): (Histogram, Totals)| {
            sum += &part;
            (sum, count + more)
        };
        let scaled = |&(cell, totals): &(usize, Totals)| {
            let ((mut histogram, independent), factor) = ((self.histogram)(cell), [factor(cell, totals); 2]);
            for bin in &mut histogram.bins {
                (bin.effort, bin.mass_effort) = (bin.effort.times(factor), bin.mass_effort.times(factor));
            }
            (histogram, independent)
        };
        let of_block = |block: &[(usize, Totals)]| block.iter().map(scaled).fold(Default::default(), add);
        let blocks = parallel::map(self.cells.len() * 64, self.cells.chunks(BLOCK), of_block);
        blocks.into_iter().fold(Default::default(), add)
    }

    /// What a sum of the cells shows. An observation that has rows in several of them counts once.
    pub fn evidence(&self, sum: Histogram, independent: Totals, design: Design) -> Evidence {
        let overlap = self.shared.overlap.min(self.cells.len() as f64);
        let independent = Count::<f64>::from(independent).times([1.0 / overlap; 2]).rounded();
        Evidence::from_histogram(sum, independent, self.shared.is_coarse, design)
    }
}

impl<'a> Pool<'a> {
    /// There is no pool unless the ranking's own sample has a ceiling.
    pub fn learn(members: &Members<'a>, options: &'a Options) -> Option<Self> {
        members.shared.evidence.ceiling()?;
        let (all, independent) = members.sum(|_, _| 1.0);
        let plain = members.evidence(all, independent, options.design);
        let bands = bands(members, &plain, options.design).unwrap_or_default();
        let mut pool = Self::of_bands(members, plain, &bands, options)?;
        for Band { members, .. } in bands.iter().filter(|band| band.is_far_below) {
            let (all, independent) = members.sum(|_, _| 1.0);
            let Some(mut own) =
                Self::of_bands(members, members.evidence(all, independent, options.design), &[], options)
            else {
                continue;
            };
            inherit(&mut own.whole, &pool.whole.finding);
            pool.apart_of_cell.extend(members.cells.iter().map(|cell| (cell.0, pool.apart.len())));
            pool.apart.push(own);
        }
        Some(pool)
    }

    /// `plain` is the sum of all `members`.
    fn of_bands(members: &Members<'a>, plain: Evidence, bands: &[Band], options: &'a Options) -> Option<Self> {
        let (all, &Members { histogram, shared: sample, .. }) = (plain.histogram.clone(), members);
        let stride = members.cells.len().div_ceil(MOST_LEARNED_CELLS).max(1);
        let picked: Vec<Histogram> = members.cells.iter().step_by(stride).map(|&(cell, _)| histogram(cell).0).collect();
        let around = |whole: Evidence| {
            let purity = purity(&whole.histogram, whole.ceiling()?.c(), options.design);
            let alone = Alone::from_evidence(&whole, options);
            let prior = alone.estimate.class_prior?.max(f64::MIN_POSITIVE);
            let population = Population::learn(purity, &all, &picked, options.design);
            let (shared, (apart, apart_of_cell)) = (alone.chance.map(|reach| reach / prior), Default::default());
            Some(Self { histogram, sample, options, whole, shared, population, apart, apart_of_cell })
        };

        // Where the features show the cell, cells with a high c fill the top of the ranking. Each band's c, taken as its
        // effort, evens that out, and then each cell's own does.
        let evened = |(sum, independent)| around(members.evidence(sum, independent, options.design));
        let of_band: HashMap<usize, f64> =
            bands.iter().flat_map(|band| band.members.cells.iter().map(|cell| (cell.0, band.c))).collect();
        let first = if bands.is_empty() { None } else { evened(members.sum(|cell, _| of_band[&cell])) };
        let first = first.or_else(|| around(plain))?;
        let total = all.total();
        let usual = frequency_for_effort(&total, first.hidden());
        let relative_c = |cell: usize, totals: Totals| {
            if totals.labeled.max((totals.rows as f64 * total.count.rate()) as u64) < FEWEST_LABELS_FOR_C {
                return of_band.get(&cell).map_or(1.0, |c| c / usual);
            }
            let evidence = first.evidence(cell, totals);
            let hidden = first.combine(&evidence).estimate.hidden_positives.unwrap_or(0.0);
            frequency_for_effort(&evidence.histogram.total(), hidden) / usual
        };
        evened(members.sum(relative_c)).or(Some(first))
    }

    fn hidden(&self) -> f64 {
        let c = self.whole.ceiling().map_or(1.0, |ceiling| ceiling.c());
        Profile::new(&self.whole.histogram, self.options.design).hidden(c)
    }

    fn evidence(&self, cell: usize, totals: Totals) -> Evidence {
        let (histogram, independent) = (self.histogram)(cell);
        if totals.labeled < FEWEST_LABELS_FOR_C {
            return Evidence { histogram, totals, independent, finding: Finding::Unranked };
        }
        Evidence {
            totals,
            ..Evidence::from_histogram(histogram, independent, self.sample.is_coarse, self.options.design)
        }
    }

    pub fn cell(&self, cell: usize, totals: Totals) -> Cell {
        let (pool, mut evidence) =
            (self.apart_of_cell.get(&cell).map_or(self, |&at| &self.apart[at]), self.evidence(cell, totals));
        inherit(&mut evidence, &pool.whole.finding);
        pool.combine(&evidence)
    }

    /// A cell that has a signal but too few labels for a fit is as trustworthy as the whole table.
    fn status(&self, own: &Estimate, evidence: &Evidence) -> Status {
        let shows_signal = || has_signal(&evidence.histogram, evidence.independent, self.options.design);
        match own.status {
            Status::Ok | Status::NoPlateau => own.status,
            Status::NoSignal if evidence.finding == Finding::Unranked && shows_signal() => {
                if self.has_plateau() {
                    Status::Ok
                } else {
                    Status::NoPlateau
                }
            }
            _ => Status::Borrowed,
        }
    }

    fn has_plateau(&self) -> bool {
        self.whole.ceiling().is_some_and(|whole| whole.has_plateau)
    }

    fn combine(&self, evidence: &Evidence) -> Cell {
        let Options { z, design, max_bias, .. } = *self.options;
        let own = Alone::from_evidence(evidence, self.options);
        let profile = Profile::new(&evidence.histogram, design);
        let size = design.described(own.mass);
        if own.estimate.status == Status::AllLabeled || size <= 0.0 {
            return own.into_cell();
        }
        let borrowed = self.population.borrow(&evidence.histogram);
        let hidden = borrowed.hidden * self.sample.hidden_factor;
        let prior = ((size - own.mass.unlabeled() + hidden) / size).min(1.0);
        let variance = borrowed.variance / size / size;
        let trials = profile.total.effective_size(evidence.independent, design);
        let shared = self.shared.map(|share| share * prior);
        let chance = |of_sampling: f64| {
            [0, 1].map(|side| {
                let sampling = wilson(prior, trials, [-z, z][side]) - prior;
                (z * z * variance + shared[side] * shared[side] + of_sampling * sampling * sampling).sqrt()
            })
        };
        let factor = libm::exp(borrowed.shift);
        let rates: Vec<f64> = self.population.purity.iter().map(|&p| borrowed.c * odds::times(p, factor)).collect();
        let bound = prior + profile.added_by_bias(&rates, borrowed.c, max_bias);

        // Each estimate counts by its precision. A gap that neither error explains is the model's fault.
        let own_prior = own.estimate.class_prior.unwrap_or(prior);
        let own_variance = (own.chance[1] / z).powi(2);
        let unexplained = (own_prior - prior).powi(2) - CHANCE_GAP * CHANCE_GAP * (own_variance + variance);
        let doubt = variance + unexplained.max(0.0);
        let trust = own.estimate.class_prior.map_or(0.0, |_| doubt / (doubt + own_variance).max(1e-300));
        let mix = |borrowed: f64, own: f64| borrowed + trust * (own - borrowed);

        let status = self.status(&own.estimate, evidence);
        let has_plateau = status != Status::NoPlateau && self.has_plateau();
        let least =
            Estimate::from_labels(&profile.total, evidence.independent, status, self.options).lower.unwrap_or(0.0);
        let report = |[down, up]: Reach| {
            let lower = if has_plateau { mix(prior - down, own.estimate.lower.unwrap_or(0.0)) } else { least };
            let limits = [
                lower.max(least),
                mix(bound + libm::hypot(up, z * bound_error(prior, bound)), own.estimate.upper.unwrap_or(1.0)),
            ];
            let estimate = Estimate::new(&profile.total, status, Some(mix(prior, own_prior)), Some(limits), design);
            Estimate { totals: evidence.totals, n_independent: evidence.independent.rows, ..estimate }
        };
        // Sums and differences of cells are about populations, whatever the cells' sizes.
        let (in_full, estimate) = (chance(1.0), report(chance(trials / (trials + ROWS_OF_A_SAMPLE))));
        let chance = [0, 1].map(|side| mix(in_full[side], own.chance[side]));
        let shared = [0, 1].map(|side| mix(shared[side], shared[side].max(LEAST_SHARED * own.chance[side])));
        Cell { estimate, ..Cell::new(report(in_full), own.mass, chance, shared) }
    }
}

/// The share of positives that are labelled, for each unit of effort.
pub fn frequency_for_effort(total: &Bin, hidden: f64) -> f64 {
    total.mass.labeled / (total.mass.labeled + hidden).max(f64::MIN_POSITIVE) / total.effort.over(total.count)[1]
}
