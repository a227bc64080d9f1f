//! Stage 2, from a group's columns to a score for each independent observation: the forest's, the user's, or a blend of both.

mod blend;
mod edges;
pub mod forest;

pub use blend::Blend;
pub use edges::Edges;

use crate::error::Result;
use crate::kernels::parallel;
use crate::rank::forest::{Examples, Forest};
use crate::sample::{Observation, Observations};
use crate::table::Group;
use crate::table::column::Column;

/// Observations with their labels and scores.
pub struct Scored {
    pub observations: Vec<Observation>,
    pub labeled: Vec<bool>,
    pub scores: Vec<f64>,
}

pub struct Ranking<'a> {
    observations: &'a Observations,
    features: &'a [Column<'a>],
    pub forest: Option<Forest>,
    given: Option<Column<'a>>,
    pub blend: Option<Blend>,
    pub sample: Scored,
    pub edges: Edges,
}

impl<'a> Ranking<'a> {
    pub fn new(group: &'a Group<'a>, observations: &'a Observations, max_rows: usize, seed: u64) -> Result<Self> {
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
            (Some(own), Some(given)) => {
                let blend = Blend::learn([&own, &given], &labeled);
                let scores = own.iter().zip(given).map(|(&own, given)| blend.of([own, given])).collect();
                (Some(blend), scores)
            }
            (own, given) => (None, own.or(given).unwrap_or_else(|| vec![1.0; chosen.len()])),
        };
        let sample = Scored { observations: chosen, labeled, scores };
        Ok(Self {
            edges: Edges::new(&sample),
            observations,
            features: &group.features,
            forest,
            given: group.score,
            blend,
            sample,
        })
    }

    /// The most labelled observations that one threshold on one feature parts from all unlabelled ones, if that is known.
    pub fn given_away(&self) -> usize {
        // The forest counts rows, and a few units may have many.
        self.forest.as_ref().filter(|_| !self.observations.are_units()).map_or(0, |forest| forest.given_away)
    }

    /// A value for every row of the group, from one for each bin.
    pub fn interpolate(&self, by_bin: &[f64]) -> Vec<f64> {
        let (mut values, edges) = (self.by_row(), &self.edges);
        parallel::map(values.len(), values.chunks_mut(1 << 14), |scores| {
            scores.iter_mut().for_each(|score| *score = edges.interpolate(by_bin, *score));
        });
        values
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
pub fn finite(score: &f64) -> f64 {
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
