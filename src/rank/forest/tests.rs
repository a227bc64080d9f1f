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
        let (forest, lifts) = Forest::grow(columns, &examples, 0);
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
        let forest = Forest::grow(columns, &examples, 0).0;
        let [first, second] = [0, u32::MAX].map(|folds| forest.lifts(columns, &[Some(folds); ROWS]));
        for ((lift, first), second) in forest.predict(columns).into_iter().zip(first).zip(second) {
            assert!((lift.sqrt() - first.sqrt().midpoint(second.sqrt())).abs() < 0.01, "{lift} {first} {second}");
        }
    });
}
