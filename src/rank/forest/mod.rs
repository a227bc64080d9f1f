//! Ranks rows by how positive they look, using only trees that never saw them.
//!
//! Each of the user's features becomes one or more encoded features, whose values are codes from 0 to 127.

pub mod binning;
mod bins;
pub mod boosting;
pub mod coding;
pub mod contributions;
pub mod crossing;
pub mod knots;
pub mod learner;
pub mod matrix;
pub mod projection;
pub mod split;
mod splitter;
mod strip;
mod summary;
pub mod target_encoding;
#[cfg(test)]
mod tests;
mod training;
pub mod tree;
mod trial;
pub mod votes;
mod walk;

use std::sync::{Arc, OnceLock};

use boosting::Booster;
use coding::{Coded, Coding};
use contributions::{Contribution, Paths};
use crossing::Cross;
use learner::{FIRST_RATE, Learner, Table};
use training::{Grower, Training};
use trial::Trial;
use votes::{Stacking, Votes};
use walk::Walk;

use crate::kernels::parallel;
use crate::table::column::Column;
use crate::table::memo::Memo;

/// Columns that interact make an intricate region, whose edges take this many thresholds a feature to find.
const TRIES_IF_INTRICATE: usize = 3;
const MOST_ROUNDS: usize = 16;

/// Rows to learn from or to score.
pub struct Examples {
    pub rows: Vec<u32>,
    pub labeled: Vec<bool>,
    /// Bit `r` says which fold a row is in during round `r`.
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

pub struct Forest {
    pub codings: Vec<Coding>,
    pub crosses: Vec<Cross>,
    /// One over the variance of each encoded feature's codes.
    pub precisions: Vec<f32>,
    /// Two for each round, grown on its first and second fold.
    pub learners: Vec<Learner>,
    pub stacking: Stacking,
    pub booster: Option<Booster>,
    /// For new rows and for held-out ones, laid out at their first use.
    pub walks: [OnceLock<Walk>; 2],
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
pub fn n_levels(codings: &[Coding], crosses: &[Cross]) -> Vec<usize> {
    codings.iter().filter_map(Coding::n_levels).chain(crosses.iter().map(|cross| cross.n_levels())).collect()
}

/// So many rows' codes stay in the cache.
fn rows_per_piece(features: &[Column]) -> usize {
    ((1 << 18) / features.len().max(32)).next_multiple_of(strip::STRIP).max(strip::STRIP)
}

impl Forest {
    /// Grows on `examples`, which must be in a random order, and returns their held-out lifts too.
    pub fn grow(features: &[Column], examples: &Examples, memo: &Memo, seed: u64) -> (Self, Vec<f64>) {
        let n_rows = examples.rows.len();
        let trial = Trial::new(&examples.labeled);
        let (cells, rows) = (n_rows * features.len(), &examples.rows);
        let learned = memo.once(features, rows, || parallel::map(cells, features, |&one| Coding::learn(one, rows)));
        let learned = Arc::unwrap_or_clone(learned).into_iter().zip(features);
        let (codings, mut coded): (Vec<_>, Vec<_>) =
            parallel::map(cells, learned, |(learned, &column)| Coding::tried(learned, column, rows, &trial))
                .into_iter()
                .unzip();
        let crosses = Cross::learn(&codings, &coded, &trial);
        crosses.iter().for_each(|cross| coded.push(cross.code(&coded, n_rows)));
        let n_tries = if crosses.is_empty() { 1 } else { TRIES_IF_INTRICATE };
        let table = Table::new(&coded, n_rows, &examples.folds);
        let training = Training::new(&table, &n_levels(&codings, &crosses), n_tries, &examples.labeled);

        let n_rounds = n_rounds(n_rows, features.len());
        let shares = parallel::map_shares(n_rows * (features.len() + 16), n_rounds, |share| {
            let mut grower = Grower::new(&training);
            share.map(|round| grower.learn(round, seed)).collect::<Vec<_>>()
        });
        let learners: Vec<Learner> = shares.into_iter().flatten().flatten().collect();
        let rounds = learners.as_chunks::<2>().0;
        let walk = learner::plan(rounds, table.n_learned());
        let votes = Votes::cast(&table, rounds, &walk);
        let stacking = Stacking::learn(&votes, &examples.labeled, n_rounds);
        let lifts = stacking.lifts(&votes);
        let walks = [OnceLock::new(), walk.into()];
        (Self { codings, crosses, precisions: training.precisions, learners, stacking, booster: None, walks }, lifts)
    }

    /// Adds boosted trees, for `sharpened` and `contributions`. The arguments must be those of `grow`.
    pub fn refine(&mut self, features: &[Column], examples: &Examples, seed: u64) {
        let (coded, n_rows) = (self.encode(features, &examples.rows), examples.rows.len());
        let lifts = self.lifts_of::<2>(&Table::new(&coded, n_rows, &examples.folds));
        let one_fold: Vec<u32> = examples.folds.iter().map(|folds| folds & !1).collect();
        let table = Table::new(&coded, n_rows, &one_fold);
        let training = Training::new(&table, &n_levels(&self.codings, &self.crosses), 1, &examples.labeled);
        self.booster = Some(Booster::grow(&training, &lifts, seed));
    }

    /// The label rate of each row that has folds as a multiple of the overall one, from the trees that never saw it.
    ///
    /// `features` must be of the kinds that the forest grew on, and in the same order.
    pub fn lifts(&self, features: &[Column], folds: &[Option<u32>]) -> Vec<f64> {
        let (piece, mut lifts) = (rows_per_piece(features), vec![0.0; folds.len()]);
        let pieces = lifts.chunks_mut(piece).zip(folds.chunks(piece)).zip((0u32..).step_by(piece));
        parallel::map(folds.len() * features.len(), pieces, |((lifts, folds), first)| {
            let wanted = (first..).zip(folds).filter_map(|(row, folds)| Some((row, (*folds)?)));
            let (rows, folds): (Vec<u32>, Vec<u32>) = wanted.unzip();
            if !rows.is_empty() {
                rows.iter()
                    .zip(self.lifts_of::<2>(&Table::new(&self.encode(features, &rows), rows.len(), &folds)))
                    .for_each(|(&row, lift)| lifts[(row - first) as usize] = lift);
            }
        });
        lifts
    }

    /// Each new row's lift from all the trees. In each class it is spread much as the held-out ones are.
    pub fn predict(&self, features: &[Column]) -> Vec<f64> {
        self.of_new_rows(features, 1, |table, lifts| lifts.copy_from_slice(&self.lifts_of::<1>(table)))
    }

    /// The best ranking of new rows, on the same scale. It parts the classes better than the held-out lifts did, so it
    /// can't be compared with their histogram.
    pub fn sharpened(&self, features: &[Column]) -> Vec<f64> {
        self.of_new_rows(features, 1, |table, lifts| {
            lifts.copy_from_slice(&self.lifts_of::<1>(table));
            self.booster.iter().for_each(|booster| booster.sharpen(table, lifts));
        })
    }

    /// Each row's `n` largest contributions, in order. Places beyond the number of features hold minus infinity.
    ///
    /// None before `refine`. `n` must not be 0.
    pub fn contributions(&self, features: &[Column], n: usize) -> Option<Vec<Contribution>> {
        let booster = self.booster.as_ref()?;
        let paths = booster.paths.get_or_init(|| Paths::new(&booster.trees, &self.sources().collect::<Vec<_>>()));
        Some(self.of_new_rows(features, n, |table, largest| {
            contributions::fill(booster, paths, table, features.len(), largest);
        }))
    }

    /// `per_row` results for each row, which `fill` writes for one piece of the rows at a time.
    fn of_new_rows<T>(&self, features: &[Column], per_row: usize, fill: impl Fn(&Table, &mut [T]) + Sync) -> Vec<T>
    where
        T: Clone + Default + Send,
    {
        let (piece, mut found) = (rows_per_piece(features), vec![T::default(); features[0].len * per_row]);
        let pieces = found.chunks_mut(piece * per_row).zip((0..).step_by(piece));
        parallel::map(features[0].len * features.len(), pieces, |(found, first)| {
            let rows: Vec<u32> = (first..).take(found.len() / per_row).collect();
            fill(&Table::new(&self.encode(features, &rows), rows.len(), &[]), found);
        });
        found
    }

    fn encode(&self, features: &[Column], rows: &[u32]) -> Vec<Coded> {
        let code = |(coding, &column): (&Coding, _)| coding.apply(column, rows);
        let mut coded: Vec<Coded> = self.codings.iter().zip(features).map(code).collect();
        self.crosses.iter().for_each(|cross| coded.push(cross.code(&coded, rows.len())));
        coded
    }

    fn lifts_of<const N: usize>(&self, table: &Table) -> Vec<f64> {
        let stages = self.learners.as_chunks::<N>().0;
        let walk = self.walks[N - 1].get_or_init(|| learner::plan(stages, table.n_learned()));
        self.stacking.lifts(&Votes::cast(table, stages, walk))
    }

    /// Each feature's share of the splits' gain. All are 0 if no split gained more than chance would.
    pub fn importances(&self) -> Vec<f64> {
        let mut by_encoded = vec![0.0; self.precisions.len()];
        self.learners.iter().for_each(|learner| learner.add_gains(&self.precisions, &mut by_encoded));
        let mut gains = vec![0.0; self.codings.len()];
        for (feature, gain) in self.sources().zip(by_encoded) {
            feature.into_iter().flatten().for_each(|feature| gains[feature] += gain / 2.0);
        }
        let total = gains.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        gains.iter().map(|gain| gain / total).collect()
    }

    /// The two features behind each encoded one, which differ only for a cross. The projection belongs to none.
    pub fn sources(&self) -> impl Iterator<Item = Option<[usize; 2]>> {
        let codings = self.codings.iter().enumerate();
        let rated = codings.clone().filter_map(|(feature, coding)| coding.n_levels().map(|_| [feature; 2]));
        let crossed = self.crosses.iter().map(|cross| cross.features.map(|feature| feature as usize));
        let coded = codings.flat_map(|(feature, coding)| std::iter::repeat_n([feature; 2], coding.n_encoded()));
        [None; FIRST_RATE].into_iter().chain(rated.chain(crossed).chain(coded).map(Some))
    }
}
