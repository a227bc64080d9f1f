//! From a group's columns to a score for each independent observation: the forest's, the user's, or a blend of both.

mod blend;
mod edges;
mod effort;
pub mod forest;
pub mod leak;
pub mod naming;
mod ranker;
pub mod working;

pub use blend::Blend;
pub use edges::Edges;
pub use ranker::Ranker;

use crate::design::weights::Factor;
use crate::design::{Observation, Observations};
use crate::error::Result;
use crate::rank::forest::{Examples, Forest};
use crate::stats::curve::{Curve, Sampling};
use crate::stats::{Count, Totals};
use crate::table::Group;

/// Observations with their labels and scores.
pub struct Scored {
    pub observations: Vec<Observation>,
    pub labeled: Vec<bool>,
    pub scores: Vec<f64>,
}

impl Scored {
    pub fn count(&self) -> Count {
        self.labeled.iter().copied().collect()
    }
}

pub struct Ranking {
    pub forest: Option<Forest>,
    pub blend: Option<Blend>,
    pub sample: Scored,
    /// The rows by which the sample was judged: one for each observation, or several for a unit.
    pub rows: Vec<u32>,
    pub edges: Edges,
}

impl Ranking {
    /// If it `predicts`, it also learns what sharpens its scores for new rows. `searched` is that of `effort::draw`.
    pub fn new(
        group: &Group,
        observations: &Observations,
        max_rows: usize,
        predicts: bool,
        searched: f64,
        seed: u64,
    ) -> Result<Self> {
        let (chosen, efforts) = (observations.sample(max_rows), Factor::efforts(group)?);
        let labeled: Vec<bool> = chosen.iter().map(|observation| observation.labeled).collect();
        let drawn =
            efforts.varies().then(|| examples(observations, &effort::draw(observations, &chosen, &efforts, searched)));
        let examples = examples(observations, &chosen);
        let grow = || {
            let (mut forest, mut lifts) =
                Forest::grow(&group.features, drawn.as_ref().unwrap_or(&examples), &group.memo, seed);
            if drawn.is_some() {
                let mut folds = vec![None; group.n_rows()];
                examples.rows.iter().zip(&examples.folds).for_each(|(&row, &own)| folds[row as usize] = Some(own));
                let of_rows = forest.lifts(&group.features, &folds);
                lifts = examples.rows.iter().map(|&row| of_rows[row as usize]).collect();
            }
            if predicts {
                forest.refine(&group.features, drawn.as_ref().unwrap_or(&examples), seed);
            }
            (forest, lifts)
        };
        let (forest, lifts) = (!group.features.is_empty()).then(grow).unzip();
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
        Ok(Self { edges: Edges::new(&sample), forest, blend, sample, rows: examples.rows })
    }

    /// The score of each row of a group whose `observations` are all in the sample. The rows of one share it.
    pub fn by_row(&self, observations: &Observations) -> Vec<f64> {
        let mut scores = vec![0.0; observations.n_rows()];
        for (observation, &score) in self.sample.observations.iter().zip(&self.sample.scores) {
            observations.rows(observation).iter().for_each(|entry| scores[entry.row as usize] = score);
        }
        scores
    }

    /// The label rate along the sample, which was drawn from `totals` observations.
    pub fn curve(&self, totals: Totals) -> Curve {
        let mut bins = vec![Count::<u32>::default(); self.edges.n_bins()];
        for (&score, &labeled) in self.sample.scores.iter().zip(&self.sample.labeled) {
            bins[self.edges.bin(score)] += Count::of_row(labeled);
        }
        let mut curve = Curve::new(&bins.into_iter().map(Into::into).collect::<Vec<_>>(), [1.0; 2]);
        curve.sampling = Sampling::new(self.sample.count(), totals);
        curve
    }
}

pub fn examples(observations: &Observations, chosen: &[Observation]) -> Examples {
    let mut examples = Examples::with_capacity(chosen.len());
    for observation in chosen {
        for entry in observations.examples(observation) {
            examples.rows.push(entry.row);
            examples.labeled.push(observation.labeled);
            examples.folds.push(observation.folds);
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
