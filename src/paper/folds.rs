//! Deals the rows into folds.

use std::ops::Range;

use crate::error::{Error, Result};
use crate::options::PaperOptions;
use crate::sample::order::shuffled;
use crate::table::Group;
use crate::table::column::Column;

const MAX_FOLDS: usize = 1000;

pub struct Folds {
    /// The rows, fold after fold.
    pub order: Vec<u32>,
    pub ranges: Vec<Range<usize>>,
}

impl Folds {
    pub fn new(group: &Group, options: &PaperOptions, seed: u64) -> Result<Self> {
        let n_rows = group.n_rows();
        let (order, ranges) = match group.fold {
            Some(column) => given(column)?,
            None => {
                let count = options.folds.unwrap_or(1);
                let ranges = (0..count).map(|fold| fold * n_rows / count..(fold + 1) * n_rows / count).collect();
                (shuffled(&group.features, group.labeled, seed), ranges)
            }
        };
        Ok(Self { order, ranges })
    }
}

/// The rows by their given fold, in their own order within it, which settles the paper's last tie.
fn given(column: Column) -> Result<(Vec<u32>, Vec<Range<usize>>)> {
    let mut members: Vec<Vec<u32>> = Vec::new();
    for (row, &fold) in column.read(&mut Vec::new()).iter().enumerate() {
        if fold.fract() != 0.0 || !(0.0..MAX_FOLDS as f64).contains(&fold) {
            let value = if fold.is_nan() { "null".to_owned() } else { fold.to_string() };
            return Err(Error::FoldValue { column: column.name().to_owned(), value, last: MAX_FOLDS - 1 });
        }
        members.resize(members.len().max(fold as usize + 1), Vec::new());
        members[fold as usize].push(row as u32);
    }
    // Folds may be numbered from 1, or skip a number.
    members.retain(|rows| !rows.is_empty());
    let mut end = 0;
    let folds = members.iter().map(|rows| {
        end += rows.len();
        end - rows.len()..end
    });
    Ok((members.concat(), folds.collect()))
}
