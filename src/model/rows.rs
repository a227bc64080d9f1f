//! A model's answers for rows. NaN stands for none.

use super::Model;
use super::mixture::Mix;
use super::scorer::Scorer;
use crate::design::Observations;
use crate::design::chunk::Chunk;
use crate::design::records::{Accuracy, Record, Records};
use crate::error::{Error, Result};
use crate::infer::status::Status;
use crate::kernels::parallel::{self, PIECE};
use crate::rank::forest::contributions::Contribution;
use crate::stats::ranks::{Ranked, rank_key, score_of};
use crate::stats::{ExactSum, effective_size, odds};

/// The share of positives in some new rows.
#[derive(Clone, Copy, Debug)]
pub struct Share {
    pub mix: Option<Mix>,
    pub n_rows: u64,
    pub status: &'static str,
}

/// Gives the number of the cell that has a hash.
pub trait Index: Fn(u64) -> Option<usize> + Sync {}
impl<F: Fn(u64) -> Option<usize> + Sync> Index for F {}

/// Each row's record, which for the rows of a unit is the unit's.
struct ByRow<'a> {
    records: Records<'a>,
    of_units: Vec<Record>,
}

impl<'a> ByRow<'a> {
    fn new(chunk: &Chunk<'a>, units: Option<&Observations>) -> Result<Self> {
        let records = Records::new(&chunk.rows)?;
        let mut of_units: Vec<Record> =
            (0..units.map_or(0, Observations::n_rows)).map(|row| records.of_row(row)).collect();
        if units.is_some() {
            records.for_each(units, |record, rows| rows.iter().for_each(|entry| of_units[entry.row as usize] = record));
        }
        Ok(Self { records, of_units })
    }

    #[inline(always)]
    fn get(&self, row: usize) -> Record {
        self.of_units.get(row).copied().unwrap_or_else(|| self.records.of_row(row))
    }
}

fn for_each_row(values: &mut [f64], change: impl Fn(usize, f64) -> Option<f64> + Sync) {
    parallel::map(values.len(), values.chunks_mut(PIECE).enumerate(), |(piece, values)| {
        (piece * PIECE..).zip(values).for_each(|(row, value)| *value = change(row, *value).unwrap_or(f64::NAN));
    });
}

impl Model {
    /// The scorer, if there is one, and the units.
    fn ready(&self, chunk: &Chunk) -> Result<(Option<&Scorer>, Option<Observations>)> {
        match &self.scorer {
            Some(scorer) if scorer.ranker.is_used.len() != chunk.rows.features.len() => Err(Error::DamagedModel),
            scorer => Ok((scorer.as_ref(), chunk.units(self.table.options.seed)?)),
        }
    }

    /// Each new row's chance of being positive. With a `prior`, the typical cell's are moved to it by Bayes' rule.
    pub fn predict(&self, chunk: &Chunk, cell: impl Index, prior: Option<f64>) -> Result<Vec<f64>> {
        let (Some(scorer), units) = self.ready(chunk)? else { return Ok(vec![f64::NAN; chunk.rows.n_rows()]) };
        let known = || {
            self.table
                .cells
                .iter()
                .filter_map(|cell| Some((cell.estimate.class_prior?, self.table.options.design.described(cell.weight))))
        };
        let factor = prior.map_or(1.0, |prior| {
            let fitted =
                known().map(|(prior, size)| prior * size).sum::<f64>() / known().map(|(_, size)| size).sum::<f64>();
            (odds::to_odds(prior) / odds::to_odds(fitted.clamp(1e-12, 1.0 - 1e-12))).min(odds::CERTAIN)
        });
        let mut chances = scorer.ranker.scores_of_new(&chunk.rows, units.as_ref());
        for_each_row(&mut chances, |row, score| {
            scorer.positive(cell(chunk.cells[row]).filter(|_| prior.is_none()), score, factor)
        });
        Ok(chances)
    }

    /// The names of the features, and each row's `n` largest contributions.
    pub fn explain(&self, chunk: &Chunk, n: usize) -> Result<(Vec<String>, Vec<Contribution>)> {
        self.ready(chunk)?.0.and_then(|scorer| scorer.ranker.explain(&chunk.rows, n)).ok_or(Error::NothingToExplain)
    }

    /// Each fitted row's chance of being positive, given its label and its check too.
    pub fn posterior(&self, chunk: &Chunk, cell: impl Index) -> Result<Vec<f64>> {
        Ok(self.posterior_with_records(chunk, &cell)?.0)
    }

    fn posterior_with_records<'a>(&self, chunk: &Chunk<'a>, cell: &impl Index) -> Result<(Vec<f64>, ByRow<'a>)> {
        let (scorer, units) = self.ready(chunk)?;
        let (records, accuracy) = (ByRow::new(chunk, units.as_ref())?, Accuracy(self.table.options.check_accuracy));
        let scores = |scorer: &Scorer| scorer.ranker.held_out_scores(&chunk.rows, units.as_ref());
        let mut chances = scorer.map_or_else(|| vec![0.0; chunk.rows.n_rows()], scores);
        for_each_row(&mut chances, |row, score| {
            let (Record { labeled, effort, result, .. }, cell) = (records.get(row), cell(chunk.cells[row]));
            let chance = match scorer {
                Some(scorer) => scorer.given_label(cell, score, labeled, effort),
                None => cell.and_then(|cell| self.table.cells[cell].hidden).filter(|_| labeled).map(|_| 1.0),
            };
            result.map(|result| accuracy.update(chance.unwrap_or(f64::NAN), result)).or(chance)
        });
        Ok((chances, records))
    }

    /// For each unlabelled row, the expected share of negatives among the unchecked ones that are as likely to be positive.
    ///
    /// A checked row speaks only for itself, or the positives that checks found would pay for negatives on the list.
    pub fn q_value(&self, chunk: &Chunk, cell: impl Index) -> Result<Vec<f64>> {
        let (mut chances, records) = self.posterior_with_records(chunk, &cell)?;
        let has_sample =
            self.table.cells.iter().any(|cell| cell.sampled.as_ref().is_some_and(|own| own[0].is_sampled()));
        let is_backed = |cell: usize| match self.table.cells[cell].estimate.status {
            Status::Borrowed => has_sample || self.table.status.backs_a_list(),
            status => status.backs_a_list(),
        };
        for_each_row(&mut chances, |row, chance| {
            (!records.get(row).labeled && cell(chunk.cells[row]).is_some_and(is_backed)).then_some(chance)
        });
        let counts = |row: &usize| {
            !chances[*row].is_nan() && records.get(*row).row == *row && records.get(*row).result.is_none()
        };
        let listed: Vec<f64> = (0..chances.len()).filter(counts).map(|row| chances[row]).collect();
        let (mut keys, mut q_values, mut rows, mut negatives) = (Vec::new(), Vec::new(), 0.0, 0.0);
        for (key, tie) in Ranked::new(&listed, &vec![false; listed.len()]).ties() {
            rows += f64::from(tie.rows);
            negatives += f64::from(tie.rows) * (1.0 - score_of(key));
            keys.push(key);
            q_values.push((negatives / rows).clamp(0.0, 1.0));
        }
        for_each_row(&mut chances, |row, chance| match records.get(row).result {
            None if !chance.is_nan() => q_values.get(keys.partition_point(|&key| key < rank_key(chance))).copied(),
            _ => Some(1.0 - chance),
        });
        Ok(chances)
    }

    /// Each new row's bin and weight. A unit's weight is in one of its rows, and the others have NaN.
    ///
    /// Rows are scored as the fitted ones were, since it is their distribution that is compared.
    pub fn bins(&self, chunk: &Chunk) -> Result<(Vec<u8>, Vec<f64>)> {
        let ((scorer, units), mut weights) = (self.ready(chunk)?, vec![f64::NAN; chunk.rows.n_rows()]);
        Records::new(&chunk.rows)?.for_each(units.as_ref(), |record, _| weights[record.row] = record.weight);
        let bins = |Scorer { ranker, .. }: &Scorer| ranker.bins(&ranker.held_out_scores(&chunk.rows, units.as_ref()));
        Ok((scorer.map_or(vec![0; weights.len()], bins), weights))
    }

    /// The share of positives among rows with these bins and weights.
    pub fn share(&self, bins: &[u8], weights: &[f64]) -> Share {
        let counted = || bins.iter().zip(weights).filter(|(_, weight)| !weight.is_nan());
        let mut sums = vec![ExactSum::default(); self.scorer.as_ref().map_or(1, |scorer| scorer.ranker.edges.n_bins())];
        counted().for_each(|(&bin, &weight)| sums[usize::from(bin)].add(weight));
        let sums: Vec<f64> = sums.into_iter().map(ExactSum::value).collect();
        let trials = effective_size(sums.iter().sum(), ExactSum::of(counted().map(|(_, weight)| weight * weight)));

        let mixture = self.scorer.as_ref().and_then(|scorer| scorer.mixture.as_ref());
        let mix = mixture.and_then(|mixture| mixture.share(&sums, trials, self.table.options.z()));
        let status = match (mixture, mix) {
            (Some(mixture), Some(Mix { is_a_mix: true, .. })) => mixture.status.name(),
            (Some(_), Some(_)) => "not_a_mix",
            (Some(_), None) => "no_rows",
            (None, _) if self.table.status > Status::Borrowed => Status::NoSignal.name(),
            (None, _) => self.table.status.name(),
        };
        Share { mix, n_rows: counted().count() as u64, status }
    }
}
