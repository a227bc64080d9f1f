//! One group's columns, read as numbers, flags or text.

pub mod column;
pub mod labels;
pub mod levels;
pub mod memo;
pub mod numerals;
pub mod role;
mod subset;
pub mod values;

use column::Column;
use memo::Memo;
use role::Role;

use crate::error::{Error, Result};
use crate::kernels::parallel;
use crate::stats::Count;

/// Above any real use, and small enough that a query past it is refused before it takes the machine's memory.
pub const MAX_FEATURES: usize = 100_000;
pub const MAX_ROWS: usize = u32::MAX as usize;

#[derive(Clone, Default)]
pub struct Group<'a> {
    pub labeled: &'a [bool],
    pub features: Vec<Column<'a>>,
    pub score: Option<Column<'a>>,
    pub unit: Option<Column<'a>>,
    /// Ties together units that may be one, such as equal ids at two sites.
    pub family: Option<Column<'a>>,
    pub fold: Option<Column<'a>>,
    pub effort: Option<Column<'a>>,
    pub weight: Option<Column<'a>>,
    /// The result of the rows that were checked.
    pub verified: Option<Column<'a>>,
    /// A row's chance of being picked for a check.
    pub review: Option<Column<'a>>,
    pub cluster: Option<Column<'a>>,
    pub cluster_stratum: Option<Column<'a>>,
    /// These two are given where the user knows them.
    pub label_frequency: Option<Column<'a>>,
    pub prior: Option<Column<'a>>,
    pub terms: Vec<Column<'a>>,
    /// A group of some of the rows doesn't inherit it.
    pub memo: Memo,
}

impl<'a> Group<'a> {
    pub fn new(labeled: &'a [bool], columns: impl Iterator<Item = (Role, Column<'a>)>) -> Self {
        let mut group = Self { labeled, ..Self::default() };
        for (role, column) in columns {
            match role {
                Role::Feature | Role::Selected => group.features.push(column),
                Role::Term => group.terms.push(column),
                _ => group.singles().into_iter().filter(|slot| slot.0 == role).for_each(|slot| *slot.1 = Some(column)),
            }
        }
        group
    }

    fn singles(&mut self) -> [(Role, &mut Option<Column<'a>>); 11] {
        [
            (Role::Score, &mut self.score),
            (Role::Unit, &mut self.unit),
            (Role::Fold, &mut self.fold),
            (Role::Effort, &mut self.effort),
            (Role::Weight, &mut self.weight),
            (Role::Verified, &mut self.verified),
            (Role::Review, &mut self.review),
            (Role::Cluster, &mut self.cluster),
            (Role::ClusterStratum, &mut self.cluster_stratum),
            (Role::LabelFrequency, &mut self.label_frequency),
            (Role::Prior, &mut self.prior),
        ]
    }

    /// Runs `job` on a group of some of the rows, in this order.
    pub fn with_rows<R>(&self, rows: &[u32], job: impl FnOnce(&Group) -> R) -> R {
        if rows.len() == self.n_rows() && rows.is_sorted() {
            return job(self);
        }
        let mut columns: Vec<_> = self.features.iter().map(|&column| (Role::Feature, column)).collect();
        columns.extend(self.clone().singles().into_iter().filter_map(|(role, column)| Some((role, (*column)?))));
        let sources = parallel::map(rows.len() * columns.len(), columns, |(role, column)| (role, column.subset(rows)));
        let labeled: Vec<bool> = rows.iter().map(|&row| self.labeled[row as usize]).collect();
        let columns = sources.iter().map(|(role, source)| (*role, Column { source, first: 0, len: rows.len() }));
        job(&Group::new(&labeled, columns))
    }

    /// The group without its constant features, which must change nothing.
    pub fn varying(&self) -> Self {
        let mut buffer = Vec::new();
        let varies = |column: &Column| !column.is_constant(&mut buffer);
        let vary = self.memo.once(&self.features, (), || self.features.iter().map(varies).collect::<Vec<bool>>());
        let features =
            self.features.iter().zip(&*vary).filter_map(|(&column, varies)| varies.then_some(column)).collect();
        Self { features, ..self.clone() }
    }

    pub fn n_rows(&self) -> usize {
        self.labeled.len()
    }

    pub fn count(&self) -> Count {
        Count { rows: self.n_rows() as u32, labeled: self.labeled.iter().map(|&labeled| u32::from(labeled)).sum() }
    }

    /// The features or, without any, the score. Copies of a row have equal features but may be scored differently.
    pub fn described_by(&self) -> &[Column<'a>] {
        if self.features.is_empty() { self.score.as_slice() } else { &self.features }
    }

    pub fn known_prior(&self) -> Result<Option<f64>> {
        let Some(column) = self.prior.filter(|column| column.len > 0) else { return Ok(None) };
        let (role, range) = ("class_prior", "from 0 to 1");
        let refusal = |values: String| Err(Error::GroupValue { role, range, column: column.name().to_owned(), values });
        match column.slice(0, 1).read(&mut Vec::new())[0] {
            _ if !column.is_constant(&mut Vec::new()) => refusal("several".to_owned()),
            prior if prior.is_nan() => Ok(None),
            prior if (0.0..=1.0).contains(&prior) => Ok(Some(prior)),
            prior => refusal(prior.to_string()),
        }
    }

    /// The size of the job, for deciding whether to share it between cores.
    pub fn cells(&self) -> usize {
        self.n_rows() * self.features.len().max(1)
    }
}
