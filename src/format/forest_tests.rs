use super::forest::{BlendRecord, FeatureRecord, ForestRecord};
use super::reference::{self, Value};
use crate::kernels::bitmap::Bits;
use crate::kernels::random::{Random, fraction};
use crate::kernels::simd::at_every_level;
use crate::rank::Blend;
use crate::rank::forest::{Examples, Forest};
use crate::table::column::{Column, Source};
use crate::table::values::{Text, Values};

const ROWS: usize = 4100;

struct Words(Vec<String>);

impl Text for Words {
    fn get(&self, row: usize) -> &str {
        &self.0[row]
    }
}

/// Runs `job` on every kind of feature, with nulls, and on a forest of the first 4,000 rows.
fn with_forest(job: impl FnOnce(&[Column], &[Vec<Value>], Forest)) {
    let mut random = Random::new(0);
    let draws = [1 << 20, 150, 2, 10, 10, 90].map(|limit| (0..ROWS).map(|_| random.below(limit)).collect::<Vec<_>>());
    let [amount, code, flag, shop, card, price] = &draws;
    let is_positive = |row: usize| (shop[row] + card[row]) % 2 == 0 && (code[row] % 3 == 0 || amount[row] > 900_000);
    let labeled = (0..4000).map(is_positive).collect();
    let folds = (0..4000).map(|_| random.bits() as u32).collect();

    let numbers = [amount, code].map(|values| values.iter().map(|&value| value as f64).collect::<Vec<_>>());
    let words = [("shop", shop), ("card", card), ("$", price)].map(|(prefix, values)| {
        Values::Text(Box::new(Words(values.iter().map(|value| format!("{prefix}{value}")).collect())))
    });
    let others = words.into_iter().chain([Values::Flags(Bits::from_fn(ROWS, |row| flag[row] == 1))]);
    let mut sources: Vec<Source> = numbers.iter().map(|values| Source::of_numbers(values)).collect();
    sources.extend(others.map(|values| Source { values, ..Source::of_numbers(&[]) }));
    for (source, period) in sources.iter_mut().zip(31..) {
        source.valid = Some(Bits::from_fn(ROWS, |row| row % period > 0));
    }
    let columns: Vec<Column> = sources.iter().map(|source| Column { source, first: 0, len: ROWS }).collect();
    let row = |row: usize| {
        let number = |column: &Column| Value::Number(column.slice(row, 1).read(&mut Vec::new())[0]);
        columns.iter().map(|column| column.text(row).map_or_else(|| number(column), Value::Text)).collect()
    };
    let examples = Examples { rows: (0..4000).collect(), labeled, folds };
    let mut forest = Forest::grow(&columns, &examples, &Default::default(), 0).0;
    forest.refine(&columns, &examples, 0);
    job(&columns, &(0..ROWS).map(row).collect::<Vec<_>>(), forest);
}

#[test]
fn the_forest_scores_as_the_reference_does_before_and_after_saving() {
    with_forest(|columns, rows, grown| {
        let record = ForestRecord::from(&grown);
        let is_binned_text = |feature: &FeatureRecord| matches!(feature, FeatureRecord::Text { bins: Some(_), .. });
        assert!(is_binned_text(&record.features[1]) && is_binned_text(&record.features[4]));
        assert!(!record.crosses.is_empty() && record.linear_weight > 0.0);
        let loaded = Forest::try_from(record.clone()).unwrap();
        assert_eq!((ForestRecord::from(&loaded), loaded.importances()), (record.clone(), grown.importances()));

        let mut random = Random::new(1);
        let folds: Vec<Option<u32>> = rows.iter().map(|_| Some(random.bits() as u32)).collect();
        let held_out: Vec<f64> =
            rows.iter().zip(&folds).map(|(row, &own)| reference::lift(&record, row, own)).collect();
        let new: Vec<f64> = rows.iter().map(|row| reference::lift(&record, row, None)).collect();
        let sharpened: Vec<f64> = rows.iter().map(|row| reference::sharpened(&record, row)).collect();
        let contributions = grown.contributions(columns, 2).unwrap();
        assert!(grown.lifts(columns, &folds) == held_out && grown.sharpened(columns) == sharpened);
        at_every_level(|level| {
            assert!(loaded.lifts(columns, &folds) == held_out && loaded.predict(columns) == new, "{level}");
            assert!(loaded.sharpened(columns) == sharpened, "{level}");
            assert!(loaded.contributions(columns, 2).unwrap() == contributions, "{level}");
        });
    });
}

#[test]
fn every_level_grows_the_same_trees() {
    let mut records = Vec::new();
    at_every_level(|_| with_forest(|_, _, forest| records.push(ForestRecord::from(&forest))));
    assert!(records.iter().all(|record| *record == records[0]));
}

#[test]
fn a_record_whose_parts_disagree_is_refused() {
    with_forest(|_, _, forest| {
        let faults: [fn(&mut ForestRecord); 13] = [
            |record| record.features.truncate(5),
            |record| record.crosses[0].features[0] = 5,
            |record| record.crosses[0].sizes[0] = 0,
            |record| record.learners.truncate(3),
            |record| record.learners[0].linear = None,
            |record| record.learners[0].target_codes[0].truncate(1),
            |record| record.learners[0].tree.left_children[0] = 0,
            |record| record.learners[0].tree.left_children[0] = u16::MAX,
            |record| record.learners[0].tree.encoded_features[0] = 999,
            |record| record.learners[0].tree.votes.truncate(1),
            |record| record.booster.as_mut().unwrap().calibration.keys.clear(),
            |record| record.booster.as_mut().unwrap().trees[0].votes[0] = 65_000_000,
            |record| record.tree_weight = f64::NAN,
        ];
        for (index, fault) in faults.into_iter().enumerate() {
            let mut record = ForestRecord::from(&forest);
            fault(&mut record);
            assert!(Forest::try_from(record).is_err(), "fault {index}");
        }
    });
}

#[test]
fn the_blend_scores_as_the_reference_does() {
    let mut random = Random::new(2);
    let [own, given] = [1e9, 9.0].map(|n_values: f64| {
        (0..ROWS).map(|_| (fraction(random.bits()) * n_values).floor() / n_values).collect::<Vec<f64>>()
    });
    let labeled: Vec<bool> = (0..3000).map(|row| own[row] + given[row] > 1.0 && row % 2 == 0).collect();
    let record = BlendRecord::from(&Blend::learn([&own[..3000], &given[..3000]], &labeled));
    let blend = Blend::try_from(record.clone()).unwrap();
    for (&own, given) in own.iter().zip(given.iter().flat_map(|&given| [given, 2.0 * given - 0.5])) {
        assert_eq!(blend.of([own, given]), reference::blended(&record, own, given));
    }
}
