//! Ranks rows by how positive they look, using only trees that never saw them.

mod coding;
pub mod matrix;
mod projection;
mod round;
pub mod split;
mod summary;
mod target_encoding;
mod tree;
mod votes;

use coding::{Coded, Coding};
use round::{Halves, Round, Table, Training};
use votes::{Stacking, Votes};

use crate::kernels::parallel;
use crate::table::column::Column;

/// Rows to learn from or to score.
pub struct Examples {
    pub rows: Vec<u32>,
    pub labeled: Vec<bool>,
    /// Bit `r` says which half a row is in during round `r`.
    pub halves: Vec<u32>,
}

impl Examples {
    pub fn with_capacity(n_rows: usize) -> Self {
        Self {
            rows: Vec::with_capacity(n_rows),
            labeled: Vec::with_capacity(n_rows),
            halves: Vec::with_capacity(n_rows),
        }
    }
}

pub struct Forest<'a> {
    features: &'a [Column<'a>],
    codings: Vec<Coding>,
    rounds: Vec<Round>,
    stacking: Stacking,
    /// The most labelled examples that one threshold on one feature parts from all unlabelled ones.
    pub given_away: usize,
}

/// Trees on many rows agree more, so fewer of them do. On wide tables each round costs more too.
fn n_rounds(n_rows: usize, n_features: usize) -> usize {
    match (n_rows, n_features) {
        (..=3_000, _) => 16,
        (..=8_500, _) => 14,
        (..=50_000, ..=256) => 12,
        _ => 8,
    }
}

impl<'a> Forest<'a> {
    /// Grows on `examples`, which must be in a random order, and returns their held-out lifts too.
    pub fn grow(features: &'a [Column<'a>], examples: &Examples, seed: u64) -> (Self, Vec<f64>) {
        let n_rows = examples.rows.len();
        let learn = |&column| Coding::learn(column, &examples.rows);
        let (codings, coded): (Vec<_>, Vec<_>) =
            parallel::map(n_rows * features.len(), features, learn).into_iter().unzip();
        let table = Table::new(&coded, &examples.halves);
        let training =
            Training::new(&table, &coded, codings.iter().filter_map(Coding::n_levels).collect(), &examples.labeled);

        let n_rounds = n_rounds(n_rows, features.len());
        let shares = parallel::map_shares(n_rows * (features.len() + 16), n_rounds, |share| {
            let (mut halves, mut votes) = (Halves::default(), Votes::new(n_rows));
            let play = |index| {
                halves.cut(&table, &training.rows, index);
                let round = halves.learn(&table, &training, seed);
                halves.vote(&table, &round, &mut votes);
                round
            };
            (share.map(play).collect::<Vec<_>>(), votes)
        });
        let (mut rounds, mut votes) = (Vec::with_capacity(n_rounds), Votes::new(n_rows));
        for (some_rounds, some_votes) in shares {
            rounds.extend(some_rounds);
            votes.add(&some_votes);
        }
        let stacking = Stacking::learn(&votes, &examples.labeled, n_rounds);
        let lifts = stacking.lifts(&votes);
        (Self { features, codings, rounds, stacking, given_away: training.given_away }, lifts)
    }

    /// The label rate of each row that has halves as a multiple of the overall one, from the trees that never saw it.
    pub fn lifts(&self, halves: &[Option<u32>]) -> Vec<f64> {
        let piece = ((1 << 18) / self.features.len().max(32)).max(256);
        let mut lifts = vec![0.0; halves.len()];
        let pieces = lifts.chunks_mut(piece).zip(halves.chunks(piece)).zip((0u32..).step_by(piece));
        parallel::map(halves.len() * self.features.len(), pieces, |((lifts, halves), first)| {
            let wanted = (first..).zip(halves).filter_map(|(row, halves)| Some((row, (*halves)?)));
            let (rows, halves): (Vec<u32>, Vec<u32>) = wanted.unzip();
            if !rows.is_empty() {
                rows.iter()
                    .zip(self.lifts_of(&rows, &halves))
                    .for_each(|(&row, lift)| lifts[(row - first) as usize] = lift);
            }
        });
        lifts
    }

    fn lifts_of(&self, rows: &[u32], halves: &[u32]) -> Vec<f64> {
        let code = |(coding, &column): (&Coding, _)| coding.apply(column, rows);
        let coded: Vec<Coded> = self.codings.iter().zip(self.features).map(code).collect();
        let table = Table::new(&coded, halves);
        let all: Vec<u32> = (0..table.n_rows() as u32).collect();
        let (mut halves, mut votes) = (Halves::default(), Votes::new(all.len()));
        for (index, round) in self.rounds.iter().enumerate() {
            halves.cut(&table, &all, index);
            halves.vote(&table, round, &mut votes);
        }
        self.stacking.lifts(&votes)
    }
}
