//! From a group's columns to a score for each independent draw: the forest's, the user's, or a blend of both.

use crate::curve::Curve;
use crate::float::ordered;
use crate::forest::{Examples, Forest};
use crate::parallel;
use crate::table::Group;
use crate::table::column::Column;
use crate::table::draws::{Draw, Draws};

/// A given score is worth as much as trees on this many of the group's own rows, until the labels say otherwise.
const WORTH_OF_A_SCORE: f64 = 3000.0;

/// Draws with their labels and scores.
pub struct Scored {
    pub draws: Vec<Draw>,
    pub labeled: Vec<bool>,
    pub scores: Vec<f64>,
}

pub struct Ranking<'a> {
    draws: &'a Draws,
    forest: Option<Forest<'a>>,
    given: Option<Column<'a>>,
    blend: Option<Blend>,
    pub sample: Scored,
}

impl<'a> Ranking<'a> {
    pub fn new(group: &'a Group<'a>, draws: &'a Draws, max_rows: usize, seed: u64) -> Self {
        let chosen = draws.sample(max_rows);
        let (examples, labeled) =
            (examples(draws, &chosen), chosen.iter().map(|draw| draw.labeled).collect::<Vec<_>>());
        let (forest, lifts) =
            (!group.features.is_empty()).then(|| Forest::grow(&group.features, &examples, seed)).unzip();
        let own = lifts.map(|lifts| means(draws, &chosen, lifts.into_iter()));
        let given = group
            .score
            .map(|column| means(draws, &chosen, column.gather(&examples.rows, &mut Vec::new()).iter().map(finite)));
        let (blend, scores) = match (own, given) {
            (Some(own), Some(given)) => Blend::learn([&own, &given], &labeled),
            (own, given) => (None, own.or(given).unwrap_or_else(|| vec![1.0; chosen.len()])),
        };
        Self { draws, forest, given: group.score, blend, sample: Scored { draws: chosen, labeled, scores } }
    }

    /// The most labelled draws that one threshold on one feature parts from all unlabelled ones, if that is known.
    pub fn given_away(&self) -> usize {
        // The forest counts rows, and a few units may have many.
        self.forest.as_ref().filter(|_| !self.draws.are_units()).map_or(0, |forest| forest.given_away)
    }

    /// The score of every row of the group, sampled or not. The rows of a draw share one.
    pub fn by_row(&self) -> Vec<f64> {
        let draws = self.draws;
        if self.sample.draws.len() == draws.independent.rows as usize {
            let mut scores = vec![0.0; draws.n_rows()];
            for (draw, &score) in self.sample.draws.iter().zip(&self.sample.scores) {
                draws.rows(draw).iter().for_each(|entry| scores[entry.row as usize] = score);
            }
            return scores;
        }
        let own = self.forest.as_ref().map(|forest| {
            let mut halves = vec![None; draws.n_rows()];
            draws.for_each(|draw| {
                draws.examples(&draw).iter().for_each(|entry| halves[entry.row as usize] = Some(draw.halves))
            });
            shared_by_draws(draws, forest.lifts(&halves))
        });
        let given =
            self.given.map(|column| shared_by_draws(draws, column.read(&mut Vec::new()).iter().map(finite).collect()));
        match (own, given, &self.blend) {
            (Some(mut own), Some(given), Some(blend)) => {
                parallel::map(given.len(), own.chunks_mut(1 << 14).zip(given.chunks(1 << 14)), |(own, given)| {
                    own.iter_mut().zip(given).for_each(|(own, &given)| *own = blend.of([*own, given]));
                });
                own
            }
            (own, given, _) => own.or(given).unwrap_or_else(|| vec![1.0; draws.n_rows()]),
        }
    }
}

/// Gives all rows of each draw the mean value of its examples.
fn shared_by_draws(draws: &Draws, mut values: Vec<f64>) -> Vec<f64> {
    if (draws.independent.rows as usize) < values.len() {
        draws.for_each(|draw| {
            let examples = draws.examples(&draw);
            let mean = examples.iter().map(|entry| values[entry.row as usize]).sum::<f64>() / examples.len() as f64;
            draws.rows(&draw).iter().for_each(|entry| values[entry.row as usize] = mean);
        });
    }
    values
}

pub fn examples(draws: &Draws, chosen: &[Draw]) -> Examples {
    let mut examples = Examples::with_capacity(chosen.len());
    for draw in chosen {
        for entry in draws.examples(draw) {
            examples.rows.push(entry.row);
            examples.labeled.push(draw.labeled);
            examples.halves.push(draw.halves);
        }
    }
    examples
}

/// A missing score ranks last. Infinite ones leave room to add up a unit's rows.
fn finite(score: &f64) -> f64 {
    const LIMIT: f64 = f64::MAX / 1024.0;
    if score.is_nan() { -LIMIT } else { score.clamp(-LIMIT / 2.0, LIMIT) }
}

/// The mean of each draw's values, which come one for each of its examples.
fn means(draws: &Draws, chosen: &[Draw], mut values: impl Iterator<Item = f64>) -> Vec<f64> {
    if !draws.are_units() {
        return values.collect();
    }
    let mean = |draw| {
        let count = draws.examples(draw).len();
        values.by_ref().take(count).sum::<f64>() / count as f64
    };
    chosen.iter().map(mean).collect()
}

/// A weighted sum of the ranks under two scores, whose scales may have nothing in common.
struct Blend {
    sorted: [Vec<i64>; 2],
    weights: [f64; 2],
}

impl Blend {
    fn learn([own, given]: [&[f64]; 2], labeled: &[bool]) -> (Option<Self>, Vec<f64>) {
        let lead = Curve::new(own, labeled).signal - Curve::new(given, labeled).signal;
        let weights = [own.len() as f64 * libm::exp(lead.clamp(-18.0, 18.0) / 2.0), WORTH_OF_A_SCORE];
        let mut scores = vec![0.0; own.len()];
        let sorted = [(own, weights[0]), (given, weights[1])].map(|(values, weight)| {
            let mut order: Vec<(i64, u32)> = values.iter().map(|&value| ordered(value)).zip(0..).collect();
            order.sort_unstable_by_key(|pair| pair.0);
            let mut below = 0;
            for tie in order.chunk_by(|a, b| a.0 == b.0) {
                tie.iter().for_each(|&(_, row)| scores[row as usize] += weight * (2 * below + tie.len()) as f64);
                below += tie.len();
            }
            order.into_iter().map(|pair| pair.0).collect()
        });
        (Some(Self { sorted, weights }), scores)
    }

    fn of(&self, scores: [f64; 2]) -> f64 {
        let term = |which: usize| {
            let (sorted, score) = (&self.sorted[which], ordered(scores[which]));
            let twice_rank =
                sorted.partition_point(|&other| other < score) + sorted.partition_point(|&other| other <= score);
            self.weights[which] * twice_rank as f64
        };
        term(0) + term(1)
    }
}
