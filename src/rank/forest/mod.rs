//! Ranks rows by how positive they look, using only trees that never saw them.

mod binning;
mod bins;
mod coding;
mod crossing;
pub mod matrix;
mod projection;
mod round;
pub mod split;
mod splitter;
mod strip;
mod summary;
mod target_encoding;
#[cfg(test)]
mod tests;
mod training;
mod tree;
mod trial;
mod votes;
mod walk;

use std::sync::OnceLock;

use coding::{Coded, Coding};
use crossing::Cross;
use round::{FIRST_RATE_LANE, Round, Table};
use serde::{Deserialize, Serialize};
use training::{Grower, Training};
use trial::Trial;
use votes::{Stacking, Votes};
use walk::Walk;

use crate::kernels::parallel;
use crate::table::column::Column;

/// Columns that interact make an intricate region, whose edges take this many thresholds a lane to find.
const TRIES_IF_INTRICATE: usize = 3;
const MOST_ROUNDS: usize = 16;

/// Rows to learn from or to score.
pub struct Examples {
    pub rows: Vec<u32>,
    pub labeled: Vec<bool>,
    /// Bit `r` says which half a row is in during round `r`.
    pub folds: Vec<u32>,
}

impl Examples {
    pub fn with_capacity(n_rows: usize) -> Self {
        Self {
            rows: Vec::with_capacity(n_rows),
            labeled: Vec::with_capacity(n_rows),
            folds: Vec::with_capacity(n_rows),
        }
    }
}

/// Its fields are part of the model file's format.
#[derive(Serialize, Deserialize)]
pub struct Forest {
    codings: Vec<Coding>,
    crosses: Vec<Cross>,
    /// One over the variance of each lane's codes.
    precisions: Vec<f32>,
    rounds: Vec<Round>,
    stacking: Stacking,
    /// The most labelled examples that one threshold on one feature parts from all unlabelled ones.
    pub given_away: usize,
    #[serde(skip)]
    walk: OnceLock<Walk>,
}

/// Trees on many rows agree more, so fewer of them do. On wide tables each round costs more too.
fn n_rounds(n_rows: usize, n_features: usize) -> usize {
    match (n_rows, n_features) {
        (..=3_000, _) => MOST_ROUNDS,
        (..=8_500, _) => 14,
        (..=50_000, ..=256) => 12,
        _ => 8,
    }
}

/// How many levels each rated column has.
fn n_levels(codings: &[Coding], crosses: &[Cross]) -> Vec<usize> {
    codings.iter().filter_map(Coding::n_levels).chain(crosses.iter().map(|cross| cross.n_levels())).collect()
}

impl Forest {
    /// Grows on `examples`, which must be in a random order, and returns their held-out lifts too.
    pub fn grow(features: &[Column], examples: &Examples, seed: u64) -> (Self, Vec<f64>) {
        let n_rows = examples.rows.len();
        let trial = Trial::new(&examples.labeled);
        let learn = |&column| Coding::learn(column, &examples.rows, &trial);
        let (codings, mut coded): (Vec<_>, Vec<_>) =
            parallel::map(n_rows * features.len(), features, learn).into_iter().unzip();
        let crosses = Cross::learn(&codings, &coded, &trial);
        crosses.iter().for_each(|cross| coded.push(cross.code(&coded, n_rows)));
        let n_tries = if crosses.is_empty() { 1 } else { TRIES_IF_INTRICATE };
        let table = Table::new(&coded, &examples.folds);
        let training = Training::new(&table, &n_levels(&codings, &crosses), n_tries, &examples.labeled);

        let n_rounds = n_rounds(n_rows, features.len());
        let shares = parallel::map_shares(n_rows * (features.len() + 16), n_rounds, |share| {
            let mut grower = Grower::new(&training);
            share.map(|round| grower.learn(round, seed)).collect::<Vec<_>>()
        });
        let rounds: Vec<Round> = shares.into_iter().flatten().collect();
        let walk = round::plan(&rounds, table.n_own_lanes());
        let votes = Votes::cast(&table, &rounds, &walk);
        let stacking = Stacking::learn(&votes, &examples.labeled, n_rounds);
        let lifts = stacking.lifts(&votes);
        (
            Self {
                codings,
                crosses,
                precisions: training.precisions,
                rounds,
                stacking,
                given_away: training.given_away,
                walk: walk.into(),
            },
            lifts,
        )
    }

    /// The label rate of each row that has folds as a multiple of the overall one, from the trees that never saw it.
    ///
    /// `features` must be of the kinds that the forest grew on, and in the same order.
    pub fn lifts(&self, features: &[Column], folds: &[Option<u32>]) -> Vec<f64> {
        let piece = ((1 << 18) / features.len().max(32)).next_multiple_of(strip::STRIP).max(strip::STRIP);
        let mut lifts = vec![0.0; folds.len()];
        let pieces = lifts.chunks_mut(piece).zip(folds.chunks(piece)).zip((0u32..).step_by(piece));
        parallel::map(folds.len() * features.len(), pieces, |((lifts, folds), first)| {
            let wanted = (first..).zip(folds).filter_map(|(row, folds)| Some((row, (*folds)?)));
            let (rows, folds): (Vec<u32>, Vec<u32>) = wanted.unzip();
            if !rows.is_empty() {
                rows.iter()
                    .zip(self.lifts_of(features, &rows, &folds))
                    .for_each(|(&row, lift)| lifts[(row - first) as usize] = lift);
            }
        });
        lifts
    }

    fn lifts_of(&self, features: &[Column], rows: &[u32], folds: &[u32]) -> Vec<f64> {
        let code = |(coding, &column): (&Coding, _)| coding.apply(column, rows);
        let mut coded: Vec<Coded> = self.codings.iter().zip(features).map(code).collect();
        self.crosses.iter().for_each(|cross| coded.push(cross.code(&coded, rows.len())));
        let table = Table::new(&coded, folds);
        let walk = self.walk.get_or_init(|| round::plan(&self.rounds, table.n_own_lanes()));
        self.stacking.lifts(&Votes::cast(&table, &self.rounds, walk))
    }

    /// Whether scoring `n_features` columns is safe, which a forest from an altered file may not be.
    pub fn is_valid(&self, n_features: usize) -> bool {
        let n_levels = n_levels(&self.codings, &self.crosses);
        let n_lanes = self.lane_features().count();
        self.codings.len() == n_features
            && self.codings.iter().all(Coding::is_valid)
            && self.crosses.iter().all(|cross| cross.is_valid(&self.codings))
            && self.precisions.len() == n_lanes.next_multiple_of(matrix::LANES)
            && self.rounds.len() <= u32::BITS as usize
            && self.rounds.iter().all(|round| round.is_valid(n_lanes, &n_levels))
            && self.stacking.is_valid()
    }

    /// Each feature's share of the splits' gain. All are 0 if no split gained more than chance would.
    pub fn importances(&self) -> Vec<f64> {
        let mut by_lane = vec![0.0; self.precisions.len()];
        self.rounds.iter().for_each(|round| round.add_gains(&self.precisions, &mut by_lane));
        let mut gains = vec![0.0; self.codings.len()];
        for (feature, gain) in self.lane_features().zip(by_lane) {
            feature.into_iter().flatten().for_each(|feature| gains[feature] += gain / 2.0);
        }
        let total = gains.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        gains.iter().map(|gain| gain / total).collect()
    }

    /// The two features that each lane codes, which differ only for a cross. The projection belongs to none.
    fn lane_features(&self) -> impl Iterator<Item = Option<[usize; 2]>> {
        let codings = self.codings.iter().enumerate();
        let rated = codings.clone().filter_map(|(feature, coding)| coding.n_levels().map(|_| [feature; 2]));
        let crossed = self.crosses.iter().map(|cross| cross.features.map(|feature| feature as usize));
        let coded = codings.flat_map(|(feature, coding)| std::iter::repeat_n([feature; 2], coding.n_lanes()));
        [None; FIRST_RATE_LANE].into_iter().chain(rated.chain(crossed).chain(coded).map(Some))
    }
}
