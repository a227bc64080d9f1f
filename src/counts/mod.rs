//! The table of counts that all inference starts from.
//!
//! `sample` makes it from rows in memory, and `tally` from rows that stream past. Nothing later knows which did.

pub mod placer;
pub mod repeats;
pub mod sample;
pub mod tally;

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::design::census::Size;
use crate::design::records::Cluster;
use crate::kernels::float::ordered;
use crate::stats::{Count, Totals};
use repeats::Repeats;
use tally::Tally;

/// Where a row is counted within its cell.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Place {
    /// Along the ranking, from the most positive-looking down.
    pub bin: u8,
    /// Of effort.
    pub level: u8,
    pub labeled: bool,
    pub cluster: Cluster,
}

/// Sums over some rows that have one place. A cell may have several entries for it.
#[derive(Clone, Copy)]
pub struct Entry {
    pub place: Place,
    /// Survey weights are 1 unless they are given. Rows that repeat one another weigh as one large row.
    pub weight: f64,
    pub square_weight: f64,
    /// The weight of the positives that the checks' working model expects.
    pub predicted: f64,
}

impl Entry {
    /// Its value, in the class that it has.
    pub fn by_class(&self, value: f64) -> Count<f64> {
        Count { rows: value, labeled: if self.place.labeled { value } else { 0.0 } }
    }
}

/// A row or unit that was checked, or picked to be. It is counted among the entries too.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Check {
    pub cell: u32,
    pub place: Place,
    /// The copies of a row share it.
    pub key: u64,
    pub result: Option<bool>,
    /// Its chance of being picked.
    pub chance: Option<f64>,
    /// More than 1 if it stands for checked copies too.
    pub rows: f64,
    pub weight: f64,
    /// The working model's chance that it is positive, and how far its own result pulls that.
    pub predicted: f64,
    pub leverage: f64,
}

/// The counts of cells that share one ranking.
pub struct Counts {
    pub layout: Arc<Layout>,
    source: Source,
    /// In the order of their cells.
    checks: Vec<Check>,
}

/// What holds for all cells.
pub struct Layout {
    pub sizes: Arc<[Size]>,
    pub n_bins: usize,
    /// The mean of each level of effort. There are none without `effort=`.
    pub efforts: Vec<f64>,
    /// Whether rows have weights, checks or clusters.
    pub has_row_details: bool,
    /// Whether a column gives labels away.
    pub is_leaking: bool,
    /// In how many cells an observation has rows, on average.
    pub overlap: f64,
    /// Whether rows that were not picked for a check have their chances too.
    pub has_chances_of_unpicked_rows: bool,
}

enum Source {
    /// Each cell's entries and independent observations.
    Sample(Vec<(Vec<Entry>, Totals)>),
    Stream(Box<Tally>, Repeats),
}

/// One stratum of one group.
pub struct CellCounts<'a> {
    pub size: &'a Size,
    /// Its totals, less the rows that repeat others.
    pub independent: Totals,
    /// They add up to its exact weights.
    pub entries: Cow<'a, [Entry]>,
    pub checks: &'a [Check],
}

impl Counts {
    /// Checks that agree are merged if the table `has_copies`. Their order doesn't matter.
    fn new(layout: Arc<Layout>, source: Source, mut checks: Vec<Check>, has_copies: bool) -> Self {
        let kind = |Check { cell, place, key, result, chance, .. }: &Check| {
            (*cell, place.labeled, place.bin, place.level, place.cluster, *key, *result, chance.map(ordered))
        };
        checks.sort_unstable_by_key(|check| (kind(check), ordered(check.weight), ordered(check.predicted)));
        checks.dedup_by(|copy, first| {
            let is_copy = has_copies && kind(copy) == kind(first);
            if is_copy {
                let weight = first.weight + copy.weight;
                first.predicted += crate::stats::ratio(copy.weight, weight) * (copy.predicted - first.predicted);
                (first.rows, first.weight) = (first.rows + copy.rows, weight);
            }
            is_copy
        });
        Self { layout, source, checks }
    }

    pub fn n_cells(&self) -> usize {
        self.layout.sizes.len()
    }

    pub fn has_checks(&self) -> bool {
        !self.checks.is_empty()
    }

    pub fn checks(&self, cell: usize) -> &[Check] {
        let start = |cell| self.checks.partition_point(|check| (check.cell as usize) < cell);
        &self.checks[start(cell)..start(cell + 1)]
    }

    /// No row's own label, or that of a copy, has had a say in its bin.
    pub fn cell(&self, cell: usize) -> CellCounts<'_> {
        let counts = self.as_scored(cell);
        let Source::Stream(_, repeats) = &self.source else { return counts };
        let independent = repeats.independent(cell, counts.size.totals);
        CellCounts { entries: repeats.held_out(cell, counts.entries.into_owned()).into(), independent, ..counts }
    }

    /// For each class and bin of all cells, the weight, and as `labeled` the positives that the working model expects.
    pub fn by_class_and_bin(&self) -> [Vec<Count<f64>>; 2] {
        let mut sums = [(); 2].map(|()| vec![Count::default(); self.layout.n_bins]);
        for cell in 0..self.n_cells() {
            for &Entry { place, weight, predicted, .. } in self.as_scored(cell).entries.iter() {
                sums[usize::from(place.labeled)][usize::from(place.bin)] += Count { rows: weight, labeled: predicted };
            }
        }
        sums
    }

    /// The rows in the bins that they were put in.
    pub fn as_scored(&self, cell: usize) -> CellCounts<'_> {
        let size = &self.layout.sizes[cell];
        let (entries, independent) = match &self.source {
            Source::Sample(cells) => (Cow::from(&cells[cell].0), cells[cell].1),
            Source::Stream(tally, _) => (scaled_to(size, tally.entries(cell)).into(), size.totals),
        };
        CellCounts { size, independent, entries, checks: self.checks(cell) }
    }
}

/// Each class scaled to its exact weight. A sample keeps its own effective size.
fn scaled_to(size: &Size, mut entries: Vec<Entry>) -> Vec<Entry> {
    let factors = size.weight().over(entries.iter().map(|entry| entry.by_class(entry.weight)).sum());
    for entry in entries.iter_mut().filter(|_| factors != [1.0; 2]) {
        let factor = factors[usize::from(entry.place.labeled)];
        (entry.weight, entry.predicted) = (entry.weight * factor, entry.predicted * factor);
        entry.square_weight *= factor * factor;
    }
    entries
}
