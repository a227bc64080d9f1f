//! The independent observations in a group: its units, or its rows less the copies that a join made.

use super::column::Column;
use super::copies::{Copies, MOST_COPIES, shared_columns};
use super::order::{Entry, occurrence_key, row_keys, sorted_entries};
use super::sorting::sorted_by_hash;
use super::values::MISSING;
use super::{Group, Totals};
use crate::bitmap::Count;
use crate::error::{Error, Result};
use crate::random::{fraction, mix};

/// A unit with more rows than this is judged by a random pick of them.
pub const ROWS_PER_UNIT: usize = 32;

#[derive(Clone, Copy, bytemuck::Zeroable)]
pub struct Draw {
    key: u64,
    first: u32,
    len: u32,
    /// Random bits that pick the half that the draw is in, one for each round. Possible copies share them.
    pub halves: u32,
    pub labeled: bool,
}

enum Kind {
    /// With each row's family, whose units must share their halves, unless every unit is its own.
    Units(Option<Vec<u64>>),
    Rows(Copies),
}

pub struct Draws {
    entries: Vec<Entry>,
    kind: Kind,
    /// In units if there are units, and otherwise in rows.
    pub total: Count,
    /// In draws.
    pub independent: Count,
}

impl Draws {
    pub fn new(group: &Group, seed: u64) -> Result<Self> {
        let keys = row_keys(group.described_by(), group.n_rows(), seed);
        let (mut entries, kind) = match group.unit {
            Some(unit) => {
                let families = group.family.map(|family| unit_keys(family, seed)).transpose()?;
                (sorted_entries(&unit_keys(unit, seed)?, group.labeled), Kind::Units(families))
            }
            None => rows_by_original(group, &keys, seed),
        };
        // Which rows stand for a draw must not depend on the order that they came in.
        let are_units = matches!(kind, Kind::Units(_));
        let content = |row: usize| mix(keys[row], group.score.map_or(0, |score| score.identity(row)));
        for cell in entries.chunk_by_mut(|a, b| a.key == b.key).filter(|cell| cell.len() > 1) {
            cell.sort_unstable_by_key(|entry| (entry.labeled && !are_units, content(entry.row as usize), entry.row));
        }

        let rows = group.count();
        let mut draws = Self { entries, kind, total: rows, independent: rows };
        if !matches!(draws.kind, Kind::Rows(copies) if copies.size() == 1) {
            draws.independent = draws.count();
        }
        if are_units {
            draws.total = draws.independent;
        }
        Ok(draws)
    }

    fn count(&self) -> Count {
        let mut count = Count::default();
        self.for_each(|draw| count.add(draw.labeled));
        count
    }

    /// Visits every draw. Each row belongs to exactly one.
    #[inline(always)]
    pub fn for_each(&self, mut visit: impl FnMut(Draw)) {
        let mut first = 0;
        for cell in self.entries.chunk_by(|a, b| a.key == b.key) {
            let (key, len) = (cell[0].key, cell.len());
            let halves = |key: u64| mix(key, u64::MAX) as u32;
            let whole = Draw { key, first, len: len as u32, halves: halves(key), labeled: cell[0].labeled };
            first += len as u32;
            match self.kind {
                Kind::Units(ref families) => visit(Draw {
                    labeled: cell.iter().any(|entry| entry.labeled),
                    halves: halves(families.as_ref().map_or(key, |families| families[cell[0].row as usize])),
                    ..whole
                }),
                _ if len == 1 => visit(whole),
                Kind::Rows(Copies { repeats, span }) => {
                    let n_draws = len.div_ceil(repeats * span);
                    let may_be_copies = len / repeats <= (MOST_COPIES / 2).min(self.entries.len() / repeats / 50);
                    for nth in 0..n_draws {
                        let (start, end) = (nth * len / n_draws, (nth + 1) * len / n_draws);
                        let key = occurrence_key(key, nth);
                        // A pick that doesn't look at the labels keeps c as it is, copies or not.
                        let pick = start + (fraction(mix(key, 0)) * (end - start) as f64) as usize;
                        visit(Draw {
                            key,
                            first: whole.first + start as u32,
                            len: (end - start) as u32,
                            halves: if may_be_copies { whole.halves } else { halves(key) },
                            labeled: cell[pick].labeled,
                        });
                    }
                }
            }
        }
    }

    /// About `max_rows` rows' worth of draws in a seeded order. Labelled draws are the last to be given up.
    pub fn sample(&self, max_rows: usize) -> Vec<Draw> {
        let most = match self.kind {
            Kind::Units(_) => {
                let mut rows = 0;
                self.for_each(|draw| rows += self.examples(&draw).len());
                max_rows as f64 * f64::from(self.total.rows) / rows.max(1) as f64
            }
            Kind::Rows(_) => max_rows as f64,
        };
        let limits = sampling_rates(self.independent.into(), most).map(|rate| (rate * u64::MAX as f64) as u64);
        let mut sample = Vec::with_capacity((most * 1.02).min(self.independent.rows.into()) as usize);
        self.for_each(|draw| {
            // The key's own top bits set the order, which must say nothing of the label.
            if draw.key.rotate_left(32) <= limits[usize::from(draw.labeled)] {
                sample.push(draw);
            }
        });
        if sample.is_sorted_by_key(|draw| draw.key) {
            sample
        } else {
            sorted_by_hash(sample.len(), |index| sample[index], |draw| draw.key)
        }
    }

    pub fn n_rows(&self) -> usize {
        self.entries.len()
    }

    pub fn rows(&self, draw: &Draw) -> &[Entry] {
        &self.entries[draw.first as usize..][..draw.len as usize]
    }

    /// The rows by which a draw is judged.
    pub fn examples(&self, draw: &Draw) -> &[Entry] {
        let rows = self.rows(draw);
        &rows[..rows.len().min(if self.are_units() { ROWS_PER_UNIT } else { 1 })]
    }

    /// What a draw adds to `total`.
    pub fn weight(&self, draw: &Draw) -> Count {
        if self.are_units() || draw.len == 1 {
            Count { rows: 1, labeled: draw.labeled.into() }
        } else {
            self.rows(draw).iter().map(|entry| entry.labeled).collect()
        }
    }

    /// Whether so few rows differ that any ranking is a handful of plateaus.
    pub fn is_coarse(&self) -> bool {
        !self.are_units() && self.entries.chunk_by(|a, b| a.key == b.key).nth(16).is_none()
    }

    /// Whether some draws stand for more rows than others.
    pub fn are_uneven_copies(&self) -> bool {
        matches!(self.kind, Kind::Rows(Copies { span: 2.., .. }))
    }

    pub fn are_units(&self) -> bool {
        matches!(self.kind, Kind::Units(_))
    }
}

fn unit_keys(unit: Column, seed: u64) -> Result<Vec<u64>> {
    let key = |row| match unit.identity(row) {
        MISSING => Err(Error::NullUnit { column: unit.name().to_owned() }),
        identity => Ok(mix(identity, seed)),
    };
    (0..unit.len).map(key).collect()
}

/// The rows with copies side by side, be they exact or differ in a few columns.
fn rows_by_original(group: &Group, keys: &[u64], seed: u64) -> (Vec<Entry>, Kind) {
    let entries = sorted_entries(keys, group.labeled);
    let exact = Copies::among(&entries);
    if let Some(columns) = shared_columns(&group.features, &entries) {
        let entries = sorted_entries(&row_keys(&columns, keys.len(), seed), group.labeled);
        let copies = Copies::among(&entries);
        if copies.size() >= 2 * exact.size() {
            return (entries, Kind::Rows(copies));
        }
    }
    (entries, Kind::Rows(exact))
}

/// The shares of unlabelled and of labelled draws that leave `most`, of which a third or more are labelled if they can be.
pub fn sampling_rates(count: Totals, most: f64) -> [f64; 2] {
    if count.rows as f64 <= most {
        return [1.0; 2];
    }
    let (labeled, unlabeled) = (count.labeled as f64, (count.rows - count.labeled) as f64);
    let kept = labeled.min((most / 3.0).max(most - unlabeled));
    [(most - kept) / unlabeled.max(1.0), kept / labeled.max(1.0)]
}
