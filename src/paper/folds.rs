//! Deals the rows into folds.

use std::ops::Range;

use super::codes::Codes;
use crate::design::order::by_key;
use crate::error::Result;
use crate::kernels::random::Random;
use crate::options::Paper as PaperOptions;
use crate::table::Group;
use crate::table::column::Column;

const MAX_FOLDS: usize = 1000;

pub struct Folds {
    /// The rows, fold after fold.
    pub order: Vec<u32>,
    pub ranges: Vec<Range<usize>>,
}

impl Folds {
    pub fn new(group: &Group, codes: &Codes, options: &PaperOptions, seed: u64) -> Result<Self> {
        let members = match group.fold {
            Some(column) => given(column)?,
            None => dealt(&by_key(&codes.keys(group.labeled, seed)), group.labeled, options.folds.unwrap_or(1), seed),
        };
        let mut end = 0;
        // Folds may be numbered from 1, or skip a number.
        let ranges = members.iter().filter(|rows| !rows.is_empty()).map(|rows| {
            end += rows.len();
            end - rows.len()..end
        });
        Ok(Self { order: members.concat(), ranges: ranges.collect() })
    }
}

/// Each row goes to a random fold. A fold's labelled rows come last, so that most words of a bitmap have none to count.
fn dealt(rows: &[u32], labeled: &[bool], n_folds: usize, seed: u64) -> Vec<Vec<u32>> {
    let (mut random, mut parts) = (Random::new(seed), vec![Vec::new(); 2 * n_folds]);
    rows.iter().for_each(|&row| parts[2 * random.below(n_folds) + usize::from(labeled[row as usize])].push(row));
    parts.chunks(2).map(<[_]>::concat).collect()
}

/// The rows by their given fold, in their own order within it, which settles the paper's last tie.
fn given(column: Column) -> Result<Vec<Vec<u32>>> {
    let mut members: Vec<Vec<u32>> = Vec::new();
    for (row, &fold) in column.read(&mut Vec::new()).iter().enumerate() {
        if fold.fract() != 0.0 || !(0.0..MAX_FOLDS as f64).contains(&fold) {
            let value = if fold.is_nan() { "null".to_owned() } else { fold.to_string() };
            return Err(column.refusal(
                "fold",
                value,
                &format!("a fold is a whole number from 0 to {}", MAX_FOLDS - 1),
            ));
        }
        members.resize(members.len().max(fold as usize + 1), Vec::new());
        members[fold as usize].push(row as u32);
    }
    Ok(members)
}
