//! Scores for a few observations, which the ranking's sample may have left out.

use super::{Ranking, examples, finite, means};
use crate::sample::Observation;

impl Ranking<'_> {
    pub fn scores_of(&self, chosen: &[Observation]) -> Vec<f64> {
        let observations = self.observations;
        if self.sample.observations.len() == observations.independent.rows as usize {
            let scores = self.by_row();
            return chosen.iter().map(|one| scores[observations.rows(one)[0].row as usize]).collect();
        }
        let examples = examples(observations, chosen);
        let own = self.forest.as_ref().map(|forest| {
            let mut halves = vec![None; observations.n_rows()];
            examples.rows.iter().zip(&examples.halves).for_each(|(&row, &own)| halves[row as usize] = Some(own));
            let lifts = forest.lifts(self.features, &halves);
            means(observations, chosen, examples.rows.iter().map(|&row| lifts[row as usize]))
        });
        let given = self.given.map(|column| {
            means(observations, chosen, column.gather(&examples.rows, &mut Vec::new()).iter().map(finite))
        });
        match (own, given, &self.blend) {
            (Some(own), Some(given), Some(blend)) => own.iter().zip(given).map(|(&a, b)| blend.of([a, b])).collect(),
            (own, given, _) => own.or(given).unwrap_or_else(|| vec![1.0; chosen.len()]),
        }
    }
}
