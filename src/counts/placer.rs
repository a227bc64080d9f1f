//! Puts rows in their places along the shared ranking, on any machine.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Check, Place};
use crate::design::Observations;
use crate::design::chunk::Chunk;
use crate::design::order::row_keys;
use crate::design::records::{Cluster, Record, Records};
use crate::design::weights::EffortLevels;
use crate::error::Result;
use crate::rank::Ranker;
use crate::rank::working::WorkingModel;
use crate::table::Group;

/// The weight, its square, and the weight of predicted positives. As whole numbers they add up alike in any order.
pub type Sums = [i64; 3];

/// Rows or units in their places. Those that differ only in `counts` and `sums` may be merged by adding those up.
#[derive(Default)]
pub struct Placed {
    pub cells: Vec<u64>,
    /// The bin, the level of effort and the label.
    pub codes: Vec<u16>,
    /// The others are empty where `Rules` has no use for them, and `counts` where each is 1.
    pub clusters: Vec<Cluster>,
    pub counts: Vec<i64>,
    pub sums: Vec<Sums>,
    pub checks: Vec<Option<Box<Check>>>,
}

#[derive(Clone)]
pub struct Placer {
    pub ranker: Arc<Ranker>,
    pub rules: Arc<Rules>,
}

/// What it takes to count a row, once its bin is known.
#[derive(Serialize, Deserialize)]
pub struct Rules {
    pub n_bins: usize,
    pub levels: EffortLevels,
    /// There is one if the checks are a sample.
    pub working: Option<WorkingModel>,
    /// The largest weight, and the steps that it is cut into. There are no sums without it.
    pub scale: Option<[f64; 2]>,
    pub has_clusters: bool,
    pub has_checks: bool,
    /// Whether a row that has a chance and no result was picked.
    pub has_picks: bool,
}

impl Rules {
    pub fn n_codes(&self) -> usize {
        2 * self.n_bins * self.levels.count()
    }

    #[inline(always)]
    fn code(&self, place: Place) -> u16 {
        2 * (u16::from(place.level) * self.n_bins as u16 + u16::from(place.bin)) + u16::from(place.labeled)
    }

    pub fn decode(&self, code: u16, cluster: Cluster) -> Place {
        let (level, bin) = (usize::from(code / 2) / self.n_bins, usize::from(code / 2) % self.n_bins);
        Place { bin: bin as u8, level: level as u8, labeled: code % 2 == 1, cluster }
    }

    #[inline(always)]
    pub fn place(&self, bin: u8, record: &Record) -> Place {
        Place { bin, level: self.levels.of(record.effort), labeled: record.labeled, cluster: record.cluster }
    }

    #[inline(always)]
    pub fn is_check(&self, record: &Record) -> bool {
        record.result.is_some() || (self.has_checks && self.has_picks && record.chance.is_some())
    }

    /// The working model's chance for each row, if there is one. Only the first row of a unit has the unit's.
    pub fn predictions(&self, rows: &Group, bins: &[u8], observations: &Observations) -> Vec<f64> {
        self.predictions_of(rows, bins, Some(observations).filter(|observations| observations.are_units()))
    }

    pub fn predictions_of(&self, rows: &Group, bins: &[u8], units: Option<&Observations>) -> Vec<f64> {
        self.working.as_ref().map_or(Vec::new(), |working| working.chances(rows, bins, &labels_of(rows, units)))
    }

    /// Its cell is still 0.
    pub fn check(&self, rows: &Group, record: &Record, place: Place, key: u64, predicted: f64) -> Check {
        let leverage = self.working.as_ref().map_or(0.0, |working| working.leverage(rows, record, place.bin));
        let Record { result, chance, weight, .. } = *record;
        Check { cell: 0, place, key, result, chance, rows: 1.0, weight, predicted, leverage }
    }
}

/// Each row's label, or that of its unit.
pub fn labels_of(rows: &Group, units: Option<&Observations>) -> Vec<bool> {
    let mut labeled = rows.labeled.to_vec();
    if let Some(units) = units {
        units.for_each(|unit| units.rows(&unit).iter().for_each(|entry| labeled[entry.row as usize] = unit.labeled));
    }
    labeled
}

impl Placer {
    pub fn place(&self, chunk: &Chunk) -> Result<Placed> {
        let (rows, rules, units) = (&chunk.rows, &*self.rules, chunk.units(self.ranker.seed)?);
        let bins = self.ranker.bins(&self.ranker.held_out_scores(rows, units.as_ref()));
        let predicted = rules.predictions_of(rows, &bins, units.as_ref());
        let keys = if rules.has_checks { row_keys(rows.described_by(), rows.n_rows(), 0) } else { Vec::new() };
        let (cells, codes) = (Vec::with_capacity(bins.len()), Vec::with_capacity(bins.len()));
        let mut placed = Placed { cells, codes, ..Placed::default() };
        Records::new(rows)?.for_each(units.as_ref(), |record, _| {
            let (place, chance) =
                (rules.place(bins[record.row], &record), predicted.get(record.row).map_or(0.0, |&p| p));
            placed.cells.push(chunk.cells[record.row]);
            placed.codes.push(rules.code(place));
            if rules.has_clusters {
                placed.clusters.push(record.cluster);
            }
            if let Some([largest, steps]) = rules.scale {
                let weight = record.weight / largest;
                placed.sums.push([weight, weight * weight, weight * chance].map(|sum| (sum * steps).round() as i64));
            }
            if rules.has_checks {
                let check = || Box::new(rules.check(rows, &record, place, keys[record.row], chance));
                placed.checks.push(rules.is_check(&record).then(check));
            }
        });
        Ok(placed)
    }
}
