use super::*;
use crate::kernels::random::{Random, fraction};
use crate::table::column::Source;

const ROWS: usize = 2000;

/// Only the first of three columns tells the classes apart.
fn data() -> (Vec<Vec<f64>>, Examples) {
    let mut random = Random::new(0);
    let columns: Vec<Vec<f64>> = (0..3).map(|_| (0..ROWS).map(|_| fraction(random.bits())).collect()).collect();
    let labeled = columns[0].iter().map(|&value| value > 0.7 && random.below(2) == 0).collect();
    let folds = (0..ROWS).map(|_| random.bits() as u32).collect();
    (columns, Examples { rows: (0..ROWS as u32).collect(), labeled, folds })
}

fn with_columns<R>(values: &[Vec<f64>], job: impl FnOnce(&[Column]) -> R) -> R {
    let sources: Vec<Source> = values.iter().map(|values| Source::of_numbers(values)).collect();
    job(&sources.iter().map(|source| Column { source, first: 0, len: ROWS }).collect::<Vec<_>>())
}

#[test]
fn a_grown_forest_scores_its_examples_as_it_did_out_of_fold() {
    let (values, examples) = data();
    with_columns(&values, |columns| {
        let (forest, lifts) = Forest::grow(columns, &examples, &Default::default(), 0);
        let folds: Vec<Option<u32>> = examples.folds.iter().copied().map(Some).collect();
        assert_eq!(forest.lifts(columns, &folds), lifts);
        let importances = forest.importances();
        assert!(importances[0] > 0.95 && (importances.iter().sum::<f64>() - 1.0).abs() < 1e-12, "{importances:?}");
    });
}

#[test]
fn a_new_row_gets_the_mean_of_what_either_fold_would_give_it() {
    let (values, examples) = data();
    with_columns(&values, |columns| {
        let forest = Forest::grow(columns, &examples, &Default::default(), 0).0;
        let [first, second] = [0, u32::MAX].map(|folds| forest.lifts(columns, &[Some(folds); ROWS]));
        for ((lift, first), second) in forest.predict(columns).into_iter().zip(first).zip(second) {
            assert!((lift.sqrt() - first.sqrt().midpoint(second.sqrt())).abs() < 0.01, "{lift} {first} {second}");
        }
    });
}

#[test]
fn boosting_keeps_the_scale_and_the_held_out_lifts_and_finds_the_cause() {
    let (values, examples) = data();
    with_columns(&values, |columns| {
        let (mut forest, lifts) = Forest::grow(columns, &examples, &Default::default(), 0);
        let before = forest.predict(columns);
        assert!(forest.contributions(columns, 1).is_none() && forest.sharpened(columns) == before);
        forest.refine(columns, &examples, 0);
        assert_eq!(forest.predict(columns), before);
        let [held_out, sharpened] = [lifts, forest.sharpened(columns)].map(|lifts| lifts.iter().sum::<f64>());
        assert!((sharpened / held_out - 1.0).abs() < 0.02, "{sharpened} {held_out}");
        let contributions = forest.contributions(columns, 3).unwrap();
        assert!(contributions.chunks(3).all(|largest| largest.is_sorted_by(|a, b| a.value >= b.value)));
        let positives = contributions.iter().step_by(3).zip(&values[0]).filter(|(_, cause)| **cause > 0.75);
        let of_cause: Vec<f32> =
            positives.map(|(first, _)| if first.feature == 0 { first.value } else { 0.0 }).collect();
        assert!(of_cause.iter().filter(|&&value| value > 0.0).count() * 100 > 97 * of_cause.len());
        // The cause takes the odds of a label from 15:85 to even.
        let mean = of_cause.iter().sum::<f32>() / of_cause.len() as f32;
        assert!((mean - (85.0f32 / 15.0).ln()).abs() < 0.4, "{mean}");
    });
}

#[test]
fn boosting_gives_numbers_for_any_count_of_labels() {
    let (values, mut examples) = data();
    for n_labeled in [0, 1, ROWS - 1, ROWS] {
        examples.labeled = (0..ROWS).map(|row| row < n_labeled).collect();
        with_columns(&values, |columns| {
            let mut forest = Forest::grow(columns, &examples, &Default::default(), 0).0;
            forest.refine(columns, &examples, 0);
            assert!(forest.sharpened(columns).iter().all(|lift| lift.is_finite()));
            assert!(forest.contributions(columns, 3).unwrap().iter().all(|one| one.value.is_finite()));
        });
    }
}
