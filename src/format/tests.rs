use std::panic::{AssertUnwindSafe, catch_unwind};

use xxhash_rust::xxh3::xxh3_64;

use super::{Notes, from_bytes, to_bytes};
use crate::design::census::Census;
use crate::design::chunk::Chunk;
use crate::fit::{Fit, Task};
use crate::infer::quantity::Quantity;
use crate::infer::set::Estimator;
use crate::kernels::random::{Random, fraction};
use crate::model::Model;
use crate::options::Options;
use crate::table::Group;
use crate::table::column::{Column, Source};
use crate::table::values::{Text, Values};

const ROWS: usize = 600;

struct Words(Vec<String>);

impl Text for Words {
    fn get(&self, row: usize) -> &str {
        &self.0[row]
    }
}

/// Runs `job` on the first rows of a table with three sites, a score, text, and a feature that has gaps.
fn with_rows<R>(len: usize, job: impl FnOnce(&Chunk) -> R) -> R {
    let mut random = Random::new(0);
    let mut values: [Vec<f64>; 4] = [(); 4].map(|()| (0..ROWS).map(|_| fraction(random.bits())).collect());
    let labeled: Vec<bool> = values[0].iter().map(|&value| value > 0.6 && random.below(3) == 0).collect();
    values[1].iter_mut().for_each(|value| *value = if *value < 0.2 { f64::NAN } else { (*value * 4.0).floor() });
    values[2] = values[2].iter().zip(&values[0]).map(|(noise, signal)| noise + signal).collect();
    values[3].iter_mut().for_each(|value| *value = (*value * 3.0).floor());
    let sources = values.each_ref().map(|values| Source::of_numbers(values));
    let [signal, gappy, score, site] = sources.each_ref().map(|source| Column { source, first: 0, len });
    let words = Words(values[2].iter().map(|value| format!("{value:.1}")).collect());
    let words = Source { values: Values::Text(Box::new(words)), ..Source::of_numbers(&[]) };
    let features = vec![signal, gappy, Column { source: &words, first: 0, len }];
    let rows = Group { labeled: &labeled[..len], features, score: Some(score), ..Group::default() };
    job(&Chunk::new(vec![site], vec![], rows))
}

fn fit(chunk: &Chunk) -> Model {
    let mut census = Census::default();
    let hashes = census.add(chunk).unwrap().iter().map(|&row| chunk.cells[row as usize]).collect();
    let fit =
        Fit::new(Options::default(), Task { scores_rows: true, predicts: true, ..Task::default() }, &census, hashes);
    fit.unwrap().in_memory(chunk).unwrap().finish()
}

fn make_every_call(model: &Model, chunk: &Chunk) {
    let (sets, all) = (Estimator::new(&model.table), (0..model.table.cells.len()).collect::<Vec<_>>());
    let (some, others) = all.split_at(all.len() / 2);
    let _ = (sets.summary(&all), sets.compare([some, others], Quantity::LabelFrequency), sets.draws(&all, 2));
    let cell = |hash: u64| all.get(hash as usize % (all.len() + 1)).copied();
    let _ = (model.predict(chunk, cell, None), model.posterior(chunk, cell), model.q_value(chunk, cell));
    let _ = model.bins(chunk).map(|(bins, weights)| model.share(&bins, &weights));
    let _ = model.scorer.as_ref().map(|scorer| scorer.ranker.importances());
}

#[test]
fn an_altered_file_with_a_fresh_checksum_never_panics() {
    let model = with_rows(ROWS, fit);
    assert!(model.scorer.as_ref().is_some_and(|scorer| scorer.mixture.is_some()));
    let whole = to_bytes(&model, Notes { columns: String::new(), keys: Vec::new() });
    let largest_integer = [[0xcf].as_slice(), &[0xff; 8]].concat();
    let (mut random, mut n_loaded) = (Random::new(1), 0);
    with_rows(8, |chunk| {
        for trial in 0..3000 {
            let mut bytes = whole[..whole.len() - 8].to_vec();
            // The trees fill most of the file, and all that is not repeated lies near its ends.
            let near = random.below(1000);
            let at = [near, bytes.len() - 1 - near, random.below(bytes.len())][trial % 3];
            let float = [f64::NAN, f64::INFINITY, -f64::MAX, -1.0, 0.0][random.below(5)].to_be_bytes();
            let (n_removed, inserted) = match random.below(5) {
                0 => (1, vec![random.bits() as u8]),
                1 => (1, vec![random.below(3) as u8]),
                2 => (1 + random.below(2), largest_integer.clone()),
                3 => (8, float.to_vec()),
                _ => (random.below(10), Vec::new()),
            };
            bytes.splice(at..bytes.len().min(at + n_removed), inserted);
            bytes.extend(xxh3_64(&bytes).to_le_bytes());
            let load = || from_bytes(&bytes).map(|(model, _)| make_every_call(&model, chunk)).is_ok();
            let is_loaded = catch_unwind(AssertUnwindSafe(load));
            n_loaded += u32::from(is_loaded.unwrap_or_else(|_| panic!("trial {trial}, at byte {at}")));
        }
    });
    assert!(n_loaded > 500, "only {n_loaded} altered files were put to use");
}
