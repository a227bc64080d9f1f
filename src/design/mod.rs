//! How the rows came to be: units, copies, weights, clusters and checks, and which of them a sample keeps.

pub mod census;
pub mod chunk;
mod dependence;
pub mod order;
pub mod plan;
mod rates;
pub mod records;
pub mod strata;
pub mod thinning;
pub mod weights;

use crate::error::Result;
use crate::kernels::random::mix;
use crate::kernels::sorting::sorted_by_hash;
use crate::stats::{Count, Totals};
use crate::table::Group;
use crate::table::column::Column;
use dependence::{Clustered, Dependence};
use order::{Entry, occurrence_key, shared_keys, sorted_entries};
use rates::sampling_rates;

/// A unit with more rows than this is judged by a random pick of them.
pub const ROWS_PER_UNIT: usize = 32;

#[derive(Clone, Copy, bytemuck::Zeroable)]
pub struct Observation {
    pub key: u64,
    first: u32,
    len: u32,
    /// Random bits that pick the half that the observation is in, one for each round. Those that may be one share them.
    pub folds: u32,
    pub labeled: bool,
}

enum Kind {
    /// With each row's family, whose units must share their folds, unless every unit is its own.
    Units(Option<Vec<u64>>),
    /// Each row by itself, even among identical ones.
    Rows,
    /// Rows that depend on one another, with the key that picks each row's folds.
    Clusters(Vec<u64>),
}

/// A group's units, or its rows with those that depend on one another as one.
pub struct Observations {
    entries: Vec<Entry>,
    kind: Kind,
    /// In units if there are units, and otherwise in rows.
    pub total: Count,
    /// In observations.
    pub independent: Count,
}

impl Observations {
    pub fn new(group: &Group, seed: u64) -> Result<Self> {
        Self::of_sample(group, group.count().into(), seed)
    }

    /// A sample keeps more of the labelled rows, so label rates are judged as they are in the `totals` that it is from.
    pub fn of_sample(group: &Group, totals: Totals, seed: u64) -> Result<Self> {
        Self::found_by(group, seed, |keys, entries| Dependence::resolve(group.described_by(), keys, entries, totals))
    }

    /// The units, or each row by itself, in an order that depends only on their content.
    pub fn as_declared(group: &Group, seed: u64) -> Result<Self> {
        Self::found_by(group, seed, |_, _| None)
    }

    fn found_by(group: &Group, seed: u64, search: impl Fn(&[u64], &[Entry]) -> Option<Clustered>) -> Result<Self> {
        let keys = shared_keys(group, group.described_by(), seed);
        // Which rows stand for an observation must not depend on the order that they came in.
        let others = [group.effort, group.weight, group.review, group.cluster];
        // Keys are the same however the checks are coded.
        let checks = group.verified.map(|column| column.keys(&mut Vec::new()).to_vec());
        // What is scored comes first, so that a model gives a unit the same score without the other columns.
        let content = |entry: &Entry| {
            let row = entry.row as usize;
            let scored = group.score.map_or(keys[row], |score| mix(keys[row], score.identity(row)));
            let key = checks.as_ref().map_or(scored, |checks| mix(scored, checks[row]));
            (scored, others.iter().flatten().fold(key, |key, column| mix(key, column.identity(row))))
        };
        let are_units = group.unit.is_some();
        let sorted = |keys: &[u64]| {
            let mut entries = sorted_entries(keys, group.labeled);
            for cell in entries.chunk_by_mut(|a, b| a.key == b.key).filter(|cell| cell.len() > 1) {
                cell.sort_unstable_by_key(|entry| {
                    (entry.labeled && !are_units, content(entry), entry.labeled, entry.row)
                });
            }
            entries
        };
        let (entries, kind) = if let Some(unit) = group.unit {
            let families = group.family.map(|family| unit_keys(family, seed)).transpose()?;
            (sorted(&unit_keys(unit, seed)?), Kind::Units(families))
        } else {
            let entries = sorted(&keys);
            match search(&keys, &entries) {
                Some(Clustered { entries, families }) => (entries, Kind::Clusters(families)),
                None => (entries, Kind::Rows),
            }
        };

        let rows = group.count();
        let mut observations = Self { entries, kind, total: rows, independent: rows };
        if !matches!(observations.kind, Kind::Rows) {
            observations.independent = observations.count();
        }
        if are_units {
            observations.total = observations.independent;
        }
        Ok(observations)
    }

    fn count(&self) -> Count {
        let mut count = Count::default();
        self.for_each(|observation| count += Count::of_row(observation.labeled));
        count
    }

    /// Visits every observation. Each row belongs to exactly one.
    #[inline(always)]
    pub fn for_each(&self, mut visit: impl FnMut(Observation)) {
        let mut first = 0;
        for cell in self.entries.chunk_by(|a, b| a.key == b.key) {
            let (key, len) = (cell[0].key, cell.len());
            let whole = Observation { key, first, len: len as u32, folds: folds(key), labeled: cell[0].labeled };
            first += len as u32;
            match self.kind {
                Kind::Units(ref families) => visit(Observation {
                    labeled: cell.iter().any(|entry| entry.labeled),
                    folds: folds(families.as_ref().map_or(key, |families| families[cell[0].row as usize])),
                    ..whole
                }),
                Kind::Clusters(ref families) => {
                    visit(Observation { folds: folds(families[cell[0].row as usize]), ..whole })
                }
                Kind::Rows if len == 1 => visit(whole),
                Kind::Rows => {
                    for (nth, entry) in cell.iter().enumerate() {
                        let (key, first) = (occurrence_key(key, nth), whole.first + nth as u32);
                        visit(Observation { key, first, len: 1, folds: folds(key), labeled: entry.labeled });
                    }
                }
            }
        }
    }

    /// About `max_rows` rows' worth of observations in a seeded order. Labelled observations are the last to be given up.
    pub fn sample(&self, max_rows: usize) -> Vec<Observation> {
        let most = match self.kind {
            Kind::Units(_) => {
                let mut rows = 0;
                self.for_each(|observation| rows += self.examples(&observation).len());
                max_rows as f64 * f64::from(self.total.rows) / rows.max(1) as f64
            }
            _ => max_rows as f64,
        };
        let rates = sampling_rates(self.independent.into(), most);
        let mut sample = Vec::with_capacity((most * 1.02).min(self.independent.rows.into()) as usize);
        self.for_each(|observation| {
            if thinning::is_drawn(observation.key, rates[usize::from(observation.labeled)]) {
                sample.push(observation);
            }
        });
        if sample.is_sorted_by_key(|observation| observation.key) {
            sample
        } else {
            sorted_by_hash(sample.len(), |index| sample[index], |observation| observation.key)
        }
    }

    pub fn n_rows(&self) -> usize {
        self.entries.len()
    }

    pub fn rows(&self, observation: &Observation) -> &[Entry] {
        &self.entries[observation.first as usize..][..observation.len as usize]
    }

    /// The rows by which an observation is judged.
    pub fn examples(&self, observation: &Observation) -> &[Entry] {
        let rows = self.rows(observation);
        &rows[..rows.len().min(if self.are_units() { ROWS_PER_UNIT } else { 1 })]
    }

    /// What an observation adds to `total`.
    pub fn weight(&self, observation: &Observation) -> Count {
        if self.are_units() || observation.len == 1 {
            Count { rows: 1, labeled: observation.labeled.into() }
        } else {
            self.rows(observation).iter().map(|entry| entry.labeled).collect()
        }
    }

    /// Whether every row is an observation, and unlike all others.
    pub fn are_distinct_rows(&self) -> bool {
        self.independent.rows as usize == self.n_rows()
            && self.entries.windows(2).all(|pair| pair[0].key != pair[1].key)
            && matches!(self.kind, Kind::Rows)
    }

    pub fn are_units(&self) -> bool {
        matches!(self.kind, Kind::Units(_))
    }
}

/// The random bits of an observation with this key.
#[inline(always)]
pub fn folds(key: u64) -> u32 {
    mix(key, u64::MAX) as u32
}

fn unit_keys(unit: Column, seed: u64) -> Result<Vec<u64>> {
    Ok(unit.ids("unit")?.into_iter().map(|key| mix(key, seed)).collect())
}
