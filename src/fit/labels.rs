//! Many labels on the same rows, which hash and code the features once between them.

use super::{Fit, Task};
use crate::design::census::Census;
use crate::design::chunk::Chunk;
use crate::error::Result;
use crate::kernels::parallel;
use crate::model::Model;
use crate::options::Options;
use crate::table::Group;
use crate::table::memo::Memo;

/// The model that each label would get alone. `hashes` are those of the cells in the order of their keys.
pub fn fit_each(table: &Chunk, labels: &[Vec<bool>], options: &Options, hashes: &[u64]) -> Result<Vec<Model>> {
    let memo = Memo::shared();
    let fit = |labeled: &Vec<bool>| {
        let (table, mut census) = (
            Chunk { rows: Group { labeled, memo: memo.clone(), ..table.rows.clone() }, ..table.clone() },
            Census::default(),
        );
        census.add(&table)?;
        Ok(Fit::new(options.clone(), Task::default(), &census, hashes.to_vec())?.in_memory(&table)?.finish())
    };
    parallel::map(table.rows.cells() * labels.len(), labels, fit).into_iter().collect()
}
