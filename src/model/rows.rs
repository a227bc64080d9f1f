//! A model's answers for rows. NaN stands for none.

use super::{Model, Ranker, Scorer};
use crate::checks::Known;
use crate::design::Observations;
use crate::design::weights::Factor;
use crate::error::{Error, Result};
use crate::groups::Chunk;
use crate::kernels::parallel::{self, PIECE};
use crate::report::Status;
use crate::stats::{ExactSum, effective_size};

/// The share of positives in some new rows.
#[derive(Clone, Copy, Debug)]
pub struct Share {
    /// The estimate and its limits.
    pub prior: Option<[f64; 3]>,
    pub n_rows: u64,
    pub status: &'static str,
}

impl Model {
    /// Each row's score, and the units if there are any. There are no scores if there is no ranking.
    fn scores(&self, chunk: &Chunk) -> Result<(Vec<f64>, Option<Observations>)> {
        let units = chunk.units(self.options.seed)?;
        match &self.rows {
            Some((ranker, _)) if ranker.n_features() != chunk.rows.features.len() => Err(Error::DamagedModel),
            Some((ranker, _)) => Ok((ranker.scores(&chunk.rows, units.as_ref()), units)),
            None => Ok((vec![f64::NAN; chunk.rows.n_rows()], units)),
        }
    }

    fn to_chances(&self, scores: &mut [f64], chance: impl Fn(&Ranker, &Scorer, usize, f64) -> Option<f64> + Sync) {
        let Some((ranker, scorer)) = &self.rows else { return };
        parallel::map(scores.len(), scores.chunks_mut(PIECE).enumerate(), |(piece, scores)| {
            for (row, score) in (piece * PIECE..).zip(scores) {
                *score = chance(ranker, scorer, row, *score).unwrap_or(f64::NAN);
            }
        });
    }

    /// Each new row's chance of being positive. `cell` gives the number of the cell that has a hash.
    pub fn predict(&self, chunk: &Chunk, cell: impl Fn(u64) -> Option<usize> + Sync) -> Result<Vec<f64>> {
        let mut chances = self.scores(chunk)?.0;
        self.to_chances(&mut chances, |ranker, scorer, row, score| {
            scorer.positive(cell(chunk.cells[row]), &ranker.edges, score)
        });
        Ok(chances)
    }

    /// Each fitted row's chance of being positive, given its label too.
    pub fn posterior(&self, chunk: &Chunk, cell: impl Fn(u64) -> Option<usize> + Sync) -> Result<Vec<f64>> {
        let (mut chances, units) = self.scores(chunk)?;
        let mut labeled = chunk.rows.labeled.to_vec();
        if let Some(units) = &units {
            units
                .for_each(|unit| units.rows(&unit).iter().for_each(|entry| labeled[entry.row as usize] = unit.labeled));
        }
        self.to_chances(&mut chances, |ranker, scorer, row, score| {
            scorer.given_label(cell(chunk.cells[row]), &ranker.edges, score, labeled[row])
        });
        if self.rows.is_none() {
            let has_estimate = |hash| cell(hash).is_some_and(|cell| self.cells[cell].estimate.class_prior.is_some());
            let known = chances.iter_mut().zip(&chunk.cells).zip(labeled);
            known
                .filter(|((_, hash), labeled)| *labeled && has_estimate(**hash))
                .for_each(|((chance, _), _)| *chance = 1.0);
        }
        Known::new(&chunk.rows, units.as_ref())?.overwrite(&mut chances);
        Ok(chances)
    }

    /// Each new row's bin and weight. A unit's weight is in one of its rows.
    pub fn bins(&self, chunk: &Chunk) -> Result<(Vec<u8>, Vec<f64>)> {
        let ((scores, units), factor) = (self.scores(chunk)?, Factor::weights(&chunk.rows)?);
        let bins = self.rows.as_ref().map_or(vec![0; scores.len()], |(ranker, _)| ranker.bins(&scores));
        let Some(units) = units else { return Ok((bins, (0..scores.len()).map(|row| factor.of_row(row)).collect())) };
        let mut weights = vec![f64::NAN; scores.len()];
        units.for_each(|unit| weights[units.rows(&unit)[0].row as usize] = factor.of(&units, &unit));
        Ok((bins, weights))
    }

    /// The share of positives among rows with these bins and weights.
    pub fn share(&self, bins: &[u8], weights: &[f64]) -> Share {
        let counted = || bins.iter().zip(weights).filter(|(_, weight)| !weight.is_nan());
        let largest = weights.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
        let mut masses = vec![ExactSum::new(1.0); self.rows.as_ref().map_or(1, |(ranker, _)| ranker.edges.n_bins())];
        counted().for_each(|(&bin, weight)| masses[usize::from(bin)].add(weight / largest));
        let masses: Vec<f64> = masses.into_iter().map(ExactSum::value).collect();
        let squares = ExactSum::of(1.0, counted().map(|(_, weight)| (weight / largest).powi(2)));
        let trials = effective_size(masses.iter().sum(), squares);

        let mixture = self.rows.as_ref().and_then(|(_, scorer)| scorer.mixture.as_ref());
        let found = mixture.and_then(|mixture| mixture.share(&masses, trials, self.options.z));
        let fault = match (mixture, self.status) {
            (Some(_), _) => "no_rows",
            (None, Status::Ok | Status::NoPlateau | Status::Verified) => Status::NoSignal.name(),
            (None, status) => status.name(),
        };
        Share {
            prior: found.map(|found| found.0),
            n_rows: counted().count() as u64,
            status: found.map_or(fault, |found| found.1),
        }
    }
}
