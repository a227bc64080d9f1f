//! From a row's cell and score to its chance of being positive.

use serde::{Deserialize, Serialize};

use super::mixture::Mixture;
use crate::evidence::Evidence;
use crate::evidence::histogram::{Bin, Histogram};
use crate::groups::sum::Sums;
use crate::groups::verify::Verified;
use crate::kernels::parallel;
use crate::options::Design;
use crate::rank::Edges;
use crate::report::{Posterior, Status, label_chances, top_chance};
use crate::stats::{Count, odds};

/// A cell's prior for new rows is as if it had this many more typical rows, since its own few are partly luck.
const TYPICAL_ROWS: f64 = 20.0;
/// `posterior` is level within a bin, so that it adds up, but for this much slope, so that it keeps the order.
const SLOPE: f64 = 1e-8;
/// A chance that is 0 or 1 could not be shifted.
const RANGE: [f64; 2] = [1e-15, 1.0 - 1e-9];

/// Each bin's chance of being positive: for a row without a label, for one with a label, and for a new one.
#[derive(Clone, Serialize, Deserialize)]
struct Chances([Vec<f64>; 3]);
const NEW: usize = 2;

/// How a cell departs from the typical one.
#[derive(Serialize, Deserialize)]
struct Departure {
    own: Option<Box<Chances>>,
    /// On the odds of each kind of chance.
    factors: [f64; 3],
}

#[derive(Serialize, Deserialize)]
pub struct Scorer {
    typical: Option<Chances>,
    /// None for a cell without an estimate.
    cells: Vec<Option<Departure>>,
    pub mixture: Option<Mixture>,
}

/// What a fit knows when it is done.
pub struct Fitted<'a> {
    pub sums: &'a Sums<'a>,
    pub whole: &'a Evidence,
    /// The sum of the cells' histograms.
    pub all: &'a Histogram,
    /// The evidence of a cell that has enough for chances of its own.
    pub own: &'a (dyn Fn(usize) -> Option<Evidence> + Sync),
    /// A cell's rows as they will be scored.
    pub streamed: &'a (dyn Fn(usize) -> Histogram + Sync),
    pub verified: Option<&'a Verified>,
}

fn masses(histogram: &Histogram, labeled: bool) -> Vec<f64> {
    histogram.bins.iter().map(|bin| bin.mass.classes()[usize::from(labeled)]).collect()
}

impl Fitted<'_> {
    /// Chances under which `histogram` has these weights of unlabelled and labelled positives.
    fn chances(&self, evidence: &Evidence, histogram: &Histogram, positives: [f64; 2]) -> Chances {
        let design = self.sums.options.design;
        let checked = |labeled: bool| {
            let shape = self.verified?.chances[usize::from(labeled)].as_ref()?;
            let terms = shape.iter().copied().zip(masses(histogram, labeled));
            let factor = odds::factor_to_reach(terms, positives[usize::from(labeled)]);
            Some(shape.iter().map(|&chance| odds::times(chance, factor)).collect::<Vec<f64>>())
        };
        let top = evidence.ceiling().map_or(1.0, top_chance);
        let hidden = checked(false).unwrap_or_else(|| Posterior::new(histogram, positives[0], top, design).chances);
        let labeled = checked(true).unwrap_or_else(|| vec![1.0; hidden.len()]);
        // Case-control labels are not among the rows that the prior describes.
        let rates = label_chances(histogram, design).into_iter().map(|rate| rate * f64::from(design == Design::Single));
        let new = rates.zip(&hidden).zip(&labeled).map(|((rate, hidden), labeled)| hidden + rate * (labeled - hidden));
        let new = new.collect();
        Chances(
            [hidden, labeled, new]
                .map(|chances: Vec<f64>| chances.iter().map(|p| p.clamp(RANGE[0], RANGE[1])).collect()),
        )
    }

    /// The weights of a cell's unlabelled and labelled positives.
    fn positives(&self, index: usize) -> Option<[f64; 2]> {
        let (cell, true_labels) =
            (&self.sums.cells[index], self.verified.map_or(1.0, |found| found.true_labels[index]));
        Some([cell.estimate.hidden_positives?, true_labels * cell.mass.labeled])
    }

    fn departure(&self, index: usize, typical: Option<&Chances>, usual_prior: f64) -> Option<Departure> {
        let (estimate, design) = (&self.sums.cells[index].estimate, self.sums.options.design);
        let (positives, rows) = (self.positives(index)?, (self.streamed)(index));
        let own = (self.own)(index).map(|own| Box::new(self.chances(&own, &own.histogram, positives)));
        let Chances(chances) = own.as_deref().or(typical)?;
        let given_label = |labeled: bool| {
            let mut masses = masses(&rows, labeled);
            let found = self.verified.map_or(0.0, |verified| verified.unchecked(index, labeled, &mut masses));
            let terms = chances[usize::from(labeled)].iter().copied().zip(masses);
            odds::factor_to_reach(terms, positives[usize::from(labeled)] - found)
        };
        let has_false_labels = positives[1] < self.sums.cells[index].mass.labeled;

        let count = estimate.n_independent as f64;
        let mut weights = vec![0.0; rows.bins.len()];
        for (histogram, count) in [(&rows, count), (self.all, TYPICAL_ROWS)] {
            let sizes = histogram.bins.iter().map(|bin| design.described(bin.mass));
            let each = count / sizes.clone().sum::<f64>().max(f64::MIN_POSITIVE);
            weights.iter_mut().zip(sizes).for_each(|(weight, size)| *weight += each * size);
        }
        let expected = estimate.class_prior? * count + usual_prior * TYPICAL_ROWS;
        let new = odds::factor_to_reach(chances[NEW].iter().copied().zip(weights), expected);
        let factors = [given_label(false), if has_false_labels { given_label(true) } else { odds::CERTAIN }, new];
        Some(Departure { own, factors })
    }
}

impl Scorer {
    pub fn learn(fitted: &Fitted) -> Self {
        let Fitted { sums: Sums { cells, options, .. }, whole, all, .. } = *fitted;
        let known: Vec<usize> = (0..cells.len()).filter(|&cell| cells[cell].estimate.class_prior.is_some()).collect();
        let (total, mass) = (fitted.sums.total(&known), all.total().mass);
        let positives: Count<f64> =
            known.iter().filter_map(|&cell| fitted.positives(cell)).map(Count::from_classes).sum();
        let positives = positives.times(mass.over(known.iter().map(|&cell| cells[cell].mass).sum())).classes();
        let typical = total.class_prior.map(|_| fitted.chances(whole, all, positives));

        let departure = |cell| fitted.departure(cell, typical.as_ref(), total.class_prior?);
        let cells = parallel::map(cells.len() * 1024, 0..cells.len(), departure);
        let mixture = match &typical {
            Some(Chances([hidden, labeled, _])) if total.status == Status::Verified => {
                let purity = |(at, bin): (usize, &Bin)| hidden[at] + bin.mass.rate() * (labeled[at] - hidden[at]);
                let purity: Vec<f64> = all.bins.iter().enumerate().map(purity).collect();
                Mixture::new(all, &purity, &total, whole.independent.into(), options.design)
            }
            _ => Mixture::learn(whole, options),
        };
        Self { typical, cells, mixture }
    }

    pub fn is_valid(&self, n_cells: usize, n_bins: usize) -> bool {
        let mut tables = self.cells.iter().flatten().filter_map(|cell| cell.own.as_deref()).chain(&self.typical);
        self.cells.len() == n_cells
            && tables.all(|chances| chances.0.iter().all(|by_bin| by_bin.len() == n_bins))
            && self.mixture.as_ref().is_none_or(|mixture| mixture.is_valid(n_bins))
    }

    /// One kind of chance, and the factor on its odds. A cell that was not seen is the typical one.
    fn of(&self, cell: Option<usize>, kind: usize) -> Option<(&[f64], f64)> {
        let Some(cell) = cell else { return Some((&self.typical.as_ref()?.0[kind], 1.0)) };
        let Departure { own, factors } = self.cells[cell].as_ref()?;
        Some((&own.as_deref().or(self.typical.as_ref())?.0[kind], factors[kind]))
    }

    /// The chance that a row with or without a label is positive.
    pub fn given_label(&self, cell: Option<usize>, edges: &Edges, score: f64, labeled: bool) -> Option<f64> {
        let (chances, factor) = self.of(cell, labeled.into())?;
        let [level, sloped] =
            [chances[edges.bin(score)], edges.interpolate(chances, score)].map(|p| odds::times(p, factor));
        Some(level + SLOPE * (sloped - level))
    }

    /// The chance that a new row is positive.
    pub fn positive(&self, cell: Option<usize>, edges: &Edges, score: f64) -> Option<f64> {
        let (chances, factor) = self.of(cell, NEW)?;
        Some(odds::times(edges.interpolate(chances, score), factor))
    }
}
