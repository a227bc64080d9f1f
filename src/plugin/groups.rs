//! The columns of a call by their roles, and their rows by group.

use polars::prelude::*;
use xxhash_rust::xxh3::xxh3_128;

use super::chunks::to_bytes;
use super::columns::{Leaf, unfold};
use super::input::on_pool;
use super::types::Role;
use crate::error::{Error, Result};
use crate::kernels::parallel;
use crate::options::Options;
use crate::stats::Totals;
use crate::table::column::{Column, Source};
use crate::table::{Group, MAX_ROWS, labels};

/// It owns the buffers that `Sources` borrow.
pub struct Leaves(Vec<(Role, Leaf)>);

impl Leaves {
    pub fn new<'a>(fields: impl IntoIterator<Item = ((Role, &'a str), Series)>) -> PolarsResult<Self> {
        let mut leaves = Vec::new();
        for ((role, name), field) in fields {
            leaves.extend(unfold(name, &field)?.into_iter().map(|leaf| (role, leaf)));
        }
        Ok(Self(leaves))
    }

    pub fn sources(&self) -> PolarsResult<Sources<'_>> {
        self.0.iter().map(|(role, leaf)| Ok((*role, leaf.source()?))).collect::<PolarsResult<_>>().map(Sources)
    }
}

pub struct Sources<'a>(pub Vec<(Role, Source<'a>)>);

impl Sources<'_> {
    pub fn columns(&self, wanted: Role, first: usize, len: usize) -> impl Iterator<Item = Column<'_>> {
        self.0.iter().filter(move |(role, _)| *role == wanted).map(move |(_, source)| Column { source, first, len })
    }

    /// The rows from `first` on that have these labels.
    pub fn group<'a>(&'a self, first: usize, labeled: &'a [bool]) -> Group<'a> {
        let only = |role| self.columns(role, first, labeled.len()).next();
        let total = |role| {
            let total = *only(role)?.slice(0, 1).read(&mut Vec::new()).first()?;
            (!total.is_nan()).then_some(total as u64)
        };
        Group {
            labeled,
            features: self.columns(Role::Feature, first, labeled.len()).collect(),
            score: only(Role::Score),
            unit: only(Role::Unit),
            family: None,
            fold: only(Role::Fold),
            effort: only(Role::Effort),
            weight: only(Role::Weight),
            verified: only(Role::Verified),
            review: only(Role::Review),
            prior: only(Role::Prior),
            totals: total(Role::TotalRows)
                .zip(total(Role::TotalLabeled))
                .map(|(rows, labeled)| Totals { rows, labeled }),
        }
    }
}

pub struct Groups<'a> {
    pub options: &'a Options,
    pub sources: Sources<'a>,
    /// Where each group starts, and where the last one ends.
    pub offsets: &'a [i64],
}

impl Groups<'_> {
    /// The number of rows, and of values.
    fn size(&self) -> (usize, usize) {
        let n_rows = self.offsets[self.offsets.len() - 1] as usize;
        (n_rows, n_rows * self.sources.0.len())
    }

    pub fn each<R: Send>(&self, job: impl Fn(&Group, &Options) -> Result<R> + Sync) -> PolarsResult<Vec<R>> {
        let (n_rows, cells) = self.size();
        let label = self.sources.columns(Role::Label, 0, n_rows).next().expect("the schema was checked");
        let labeled = labels::read(label)?;
        let one_group = |limits: &[i64]| {
            let (first, len) = (limits[0] as usize, (limits[1] - limits[0]) as usize);
            if len > MAX_ROWS {
                return Err(Error::TooManyRows { count: len, limit: MAX_ROWS });
            }
            job(&self.sources.group(first, &labeled[first..][..len]).varying(), self.options)
        };
        let results = on_pool(cells, || parallel::map(cells, self.offsets.windows(2), one_group));
        Ok(results.into_iter().collect::<Result<_>>()?)
    }

    /// A hash of all that a result depends on.
    pub fn fingerprint(&self) -> u128 {
        let (len, cells) = self.size();
        let of_source = |(role, source): &(Role, Source)| {
            let values = Column { source, first: 0, len }.fingerprint(*role == Role::Feature);
            (*role as u8, source.name.clone(), source.is_time, values)
        };
        let columns = on_pool(cells, || parallel::map(cells, &self.sources.0, of_source));
        xxh3_128(&to_bytes(&(self.options, self.offsets, columns)))
    }
}
