//! Stage 2, from a group's columns to a score for each independent observation: the forest's, the user's, or a blend of both.

pub mod calibration;
pub mod curve;
pub mod forest;

use crate::kernels::float::ordered;
use crate::kernels::parallel;
use crate::rank::forest::{Examples, Forest};
use crate::sample::{Observation, Observations};
use crate::table::Group;
use crate::table::column::Column;
use curve::Curve;

/// A given score is worth as much as trees on this many of the group's own rows, until the labels say otherwise.
const WORTH_OF_A_SCORE: f64 = 3000.0;

/// Observations with their labels and scores.
pub struct Scored {
    pub observations: Vec<Observation>,
    pub labeled: Vec<bool>,
    pub scores: Vec<f64>,
}

pub struct Ranking<'a> {
    observations: &'a Observations,
    features: &'a [Column<'a>],
    forest: Option<Forest>,
    given: Option<Column<'a>>,
    blend: Option<Blend>,
    pub sample: Scored,
}

impl<'a> Ranking<'a> {
    pub fn new(group: &'a Group<'a>, observations: &'a Observations, max_rows: usize, seed: u64) -> Self {
        let chosen = observations.sample(max_rows);
        let (examples, labeled) =
            (examples(observations, &chosen), chosen.iter().map(|observation| observation.labeled).collect::<Vec<_>>());
        let (forest, lifts) =
            (!group.features.is_empty()).then(|| Forest::grow(&group.features, &examples, seed)).unzip();
        let own = lifts.map(|lifts| means(observations, &chosen, lifts.into_iter()));
        let given = group.score.map(|column| {
            means(observations, &chosen, column.gather(&examples.rows, &mut Vec::new()).iter().map(finite))
        });
        let (blend, scores) = match (own, given) {
            (Some(own), Some(given)) => Blend::learn([&own, &given], &labeled),
            (own, given) => (None, own.or(given).unwrap_or_else(|| vec![1.0; chosen.len()])),
        };
        Self {
            observations,
            features: &group.features,
            forest,
            given: group.score,
            blend,
            sample: Scored { observations: chosen, labeled, scores },
        }
    }

    /// The most labelled observations that one threshold on one feature parts from all unlabelled ones, if that is known.
    pub fn given_away(&self) -> usize {
        // The forest counts rows, and a few units may have many.
        self.forest.as_ref().filter(|_| !self.observations.are_units()).map_or(0, |forest| forest.given_away)
    }

    /// The score of every row of the group, sampled or not. The rows of an observation share one.
    pub fn by_row(&self) -> Vec<f64> {
        let observations = self.observations;
        if self.sample.observations.len() == observations.independent.rows as usize {
            let mut scores = vec![0.0; observations.n_rows()];
            for (observation, &score) in self.sample.observations.iter().zip(&self.sample.scores) {
                observations.rows(observation).iter().for_each(|entry| scores[entry.row as usize] = score);
            }
            return scores;
        }
        let own = self.forest.as_ref().map(|forest| {
            let mut halves = vec![None; observations.n_rows()];
            observations.for_each(|observation| {
                observations
                    .examples(&observation)
                    .iter()
                    .for_each(|entry| halves[entry.row as usize] = Some(observation.halves))
            });
            shared_by_draws(observations, forest.lifts(self.features, &halves))
        });
        let given = self
            .given
            .map(|column| shared_by_draws(observations, column.read(&mut Vec::new()).iter().map(finite).collect()));
        match (own, given, &self.blend) {
            (Some(mut own), Some(given), Some(blend)) => {
                parallel::map(given.len(), own.chunks_mut(1 << 14).zip(given.chunks(1 << 14)), |(own, given)| {
                    own.iter_mut().zip(given).for_each(|(own, &given)| *own = blend.of([*own, given]));
                });
                own
            }
            (own, given, _) => own.or(given).unwrap_or_else(|| vec![1.0; observations.n_rows()]),
        }
    }
}

/// Gives all rows of each observation the mean value of its examples.
fn shared_by_draws(observations: &Observations, mut values: Vec<f64>) -> Vec<f64> {
    if (observations.independent.rows as usize) < values.len() {
        observations.for_each(|observation| {
            let examples = observations.examples(&observation);
            let mean = examples.iter().map(|entry| values[entry.row as usize]).sum::<f64>() / examples.len() as f64;
            observations.rows(&observation).iter().for_each(|entry| values[entry.row as usize] = mean);
        });
    }
    values
}

pub fn examples(observations: &Observations, chosen: &[Observation]) -> Examples {
    let mut examples = Examples::with_capacity(chosen.len());
    for observation in chosen {
        for entry in observations.examples(observation) {
            examples.rows.push(entry.row);
            examples.labeled.push(observation.labeled);
            examples.halves.push(observation.halves);
        }
    }
    examples
}

/// A missing score ranks last. Infinite ones leave room to add up a unit's rows.
fn finite(score: &f64) -> f64 {
    const LIMIT: f64 = f64::MAX / 1024.0;
    if score.is_nan() { -LIMIT } else { score.clamp(-LIMIT / 2.0, LIMIT) }
}

/// The mean of each observation's values, which come one for each of its examples.
fn means(observations: &Observations, chosen: &[Observation], mut values: impl Iterator<Item = f64>) -> Vec<f64> {
    if !observations.are_units() {
        return values.collect();
    }
    let mean = |observation| {
        let count = observations.examples(observation).len();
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
