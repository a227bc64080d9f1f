//! The columns of a call, by their roles.

use polars::prelude::*;

use super::columns::{Leaf, unfold};
use super::on_pool;
use crate::design::chunk::Chunk;
use crate::error::Result;
use crate::table::column::{Column, Source};
use crate::table::role::Role;
use crate::table::{Group, labels};

/// A column's role and the name that the user knows it by, with its values.
pub type Input<'a> = ((Role, &'a str), Series);

/// It owns the buffers that `Sources` borrow.
pub struct Leaves(Vec<(Role, Leaf)>);

impl Leaves {
    pub fn new<'a>(inputs: impl IntoIterator<Item = Input<'a>>) -> PolarsResult<Self> {
        let mut leaves = Vec::new();
        for ((role, name), series) in inputs {
            leaves.extend(unfold(name, &series)?.into_iter().map(|leaf| (role, leaf)));
        }
        Ok(Self(leaves))
    }

    pub fn sources(&self) -> PolarsResult<Sources<'_>> {
        self.0.iter().map(|(role, leaf)| Ok((*role, leaf.source()?))).collect::<PolarsResult<_>>().map(Sources)
    }
}

pub struct Sources<'a>(pub Vec<(Role, Source<'a>)>);

impl Sources<'_> {
    pub fn columns(&self, wanted: Role, len: usize) -> impl Iterator<Item = Column<'_>> {
        self.0.iter().filter(move |(role, _)| *role == wanted).map(move |(_, source)| Column { source, first: 0, len })
    }

    /// Whether each of the first `len` rows is labelled. None is without a column of labels.
    pub fn labels(&self, len: usize) -> Result<Vec<bool>> {
        self.columns(Role::Label, len).next().map_or(Ok(vec![false; len]), labels::read)
    }

    /// The rows from `first` on that have these labels.
    pub fn group<'a>(&'a self, first: usize, labeled: &'a [bool]) -> Group<'a> {
        Group::new(labeled, self.0.iter().map(|(role, source)| (*role, Column { source, first, len: labeled.len() })))
    }
}

/// Runs `job` on the `len` rows of some columns.
pub fn with_chunk<R: Send>(
    inputs: Vec<Input>,
    len: usize,
    job: impl FnOnce(&Chunk) -> Result<R> + Send,
) -> PolarsResult<Result<R>> {
    for ((role, name), series) in &inputs {
        role.width(name, series.dtype())?;
    }
    let leaves = Leaves::new(inputs)?;
    let sources = leaves.sources()?;
    let keys = |role| sources.columns(role, len).collect();
    Ok(on_pool(len * sources.0.len(), || {
        job(&Chunk::new(keys(Role::Key), keys(Role::Stratum), sources.group(0, &sources.labels(len)?)))
    }))
}
