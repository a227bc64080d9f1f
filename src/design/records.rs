//! What the options' columns say of each row, or of each unit if there are units.

use super::Observations;
use super::order::Entry;
use super::weights::Factor;
use crate::error::Result;
use crate::kernels::random::mix;
use crate::table::Group;
use crate::table::column::Column;

/// A survey's primary sampling unit. The upper half is its design stratum's.
pub type Cluster = u64;

pub fn stratum_of(cluster: Cluster) -> u32 {
    (cluster >> 32) as u32
}

#[derive(Clone, Copy)]
pub struct Record {
    /// The row, or the one that stands for a unit.
    pub row: usize,
    pub labeled: bool,
    pub weight: f64,
    pub effort: f64,
    /// Whether a check found it positive.
    pub result: Option<bool>,
    /// Its chance of being picked for a check, if that is given and above 0.
    pub chance: Option<f64>,
    pub cluster: Cluster,
}

pub struct Records<'a> {
    labeled: &'a [bool],
    weights: Factor,
    efforts: Factor,
    /// These three are empty unless they are given. NaN is null.
    results: Vec<f64>,
    chances: Vec<f64>,
    clusters: Vec<Cluster>,
}

impl<'a> Records<'a> {
    pub fn new(group: &Group<'a>) -> Result<Self> {
        let rule = "a checked row is True or 1 if positive and False or 0 if negative, and the other rows are null";
        let results = read("verified", group.verified, |value| value == 0.0 || value == 1.0, rule)?;
        // No table has enough rows for a smaller chance, and the powers of its inverse could overflow.
        let is_chance = |value: f64| value == 0.0 || (1e-15..=1.0).contains(&value);
        let chances = read("review", group.review, is_chance, "a row's chance of being picked is from 0 to 1")?;

        let mut clusters = group.cluster.map_or(Ok(Vec::new()), |column| column.ids("cluster"))?;
        let strata = group.cluster_stratum.map_or(Ok(Vec::new()), |column| column.ids("cluster_strata"))?;
        for (row, cluster) in clusters.iter_mut().enumerate() {
            *cluster = strata.get(row).map_or(0, |&stratum| mix(stratum, 0) << 32) | mix(*cluster, 0) >> 32;
        }
        let (weights, efforts) = (Factor::weights(group)?, Factor::efforts(group)?);
        Ok(Self { labeled: group.labeled, weights, efforts, results, chances, clusters })
    }

    #[inline(always)]
    pub fn of_row(&self, row: usize) -> Record {
        Record {
            row,
            labeled: self.labeled[row],
            weight: self.weights.of_row(row),
            effort: self.efforts.of_row(row),
            result: self.results.get(row).filter(|result| !result.is_nan()).map(|&result| result == 1.0),
            chance: self.chances.get(row).copied().filter(|&chance| chance > 0.0),
            cluster: self.clusters.get(row).copied().unwrap_or(0),
        }
    }

    /// A unit is labelled, checked or positive if any of its rows is, and has their mean weight and effort.
    pub fn of_unit(&self, rows: &[Entry]) -> Record {
        let each = || rows.iter().map(|entry| self.of_row(entry.row as usize));
        Record {
            labeled: each().any(|record| record.labeled),
            weight: self.weights.mean(rows),
            effort: self.efforts.mean(rows),
            result: each().filter_map(|record| record.result).max(),
            chance: each().filter_map(|record| record.chance).reduce(f64::max),
            ..self.of_row(rows[0].row as usize)
        }
    }

    /// Visits each of the `units` with its rows or, if there are none, each row.
    #[inline(always)]
    pub fn for_each(&self, units: Option<&Observations>, mut visit: impl FnMut(Record, &[Entry])) {
        match units {
            Some(units) => units.for_each(|unit| visit(self.of_unit(units.rows(&unit)), units.rows(&unit))),
            None => (0..).zip(self.labeled).for_each(|(row, &labeled)| {
                visit(self.of_row(row as usize), &[Entry { key: 0, row, labeled }]);
            }),
        }
    }
}

fn read(role: &'static str, column: Option<Column>, is_valid: impl Fn(f64) -> bool, rule: &str) -> Result<Vec<f64>> {
    let Some(column) = column else { return Ok(Vec::new()) };
    let values = column.read(&mut Vec::new()).to_vec();
    // The least, so that the message doesn't depend on the order of the rows.
    match values.iter().copied().filter(|&value| !value.is_nan() && !is_valid(value)).reduce(f64::min) {
        Some(value) => Err(column.refusal(role, value, rule)),
        None => Ok(values),
    }
}

/// A check's sensitivity and specificity.
#[derive(Clone, Copy)]
pub struct Accuracy(pub [f64; 2]);

impl Accuracy {
    /// An outcome whose mean is the true class (Rogan and Gladen 1978).
    pub fn outcome(self, result: bool) -> f64 {
        let [sensitivity, specificity] = self.0;
        (f64::from(result) - (1.0 - specificity)) / (sensitivity + specificity - 1.0)
    }

    /// The variance that the check's errors add to that outcome, for a row with this `chance` of being positive.
    pub fn noise(self, chance: f64) -> f64 {
        let ([of_positives, of_negatives], youden) =
            (self.0.map(|rate| rate * (1.0 - rate)), self.0[0] + self.0[1] - 1.0);
        (chance * of_positives + (1.0 - chance) * of_negatives) / (youden * youden)
    }

    /// A row's `chance` once its result is known, by Bayes' rule. A result that can't be wrong overrules any chance.
    pub fn update(self, chance: f64, result: bool) -> f64 {
        let [sensitivity, specificity] = self.0;
        match if result { [sensitivity, 1.0 - specificity] } else { [1.0 - sensitivity, specificity] } {
            [_, 0.0] => 1.0,
            [0.0, _] => 0.0,
            [if_positive, if_negative] => crate::stats::odds::times(chance, if_positive / if_negative),
        }
    }
}
