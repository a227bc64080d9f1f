//! The interface for Rust: a `Query` on a `DataFrame`.

use foldhash::HashMap;
use polars::prelude::*;

use super::sources::{Input, with_chunk};
use super::types::check_columns;
use super::{on_pool, output};
use crate::design::census::Census;
use crate::design::chunk::Chunk;
use crate::error::Error;
use crate::fit::{Fit, Task};
use crate::infer::set::Estimator;
use crate::options::Options;
use crate::table::MAX_ROWS;
use crate::table::role::Role;

/// The names of the columns to read, and the options. `docs/reference.md` describes each.
#[derive(Clone, Debug, Default)]
pub struct Query {
    pub labeled: String,
    pub features: Vec<String>,
    pub by: Vec<String>,
    pub strata: Vec<String>,
    pub score: Option<String>,
    pub unit: Option<String>,
    pub effort: Option<String>,
    pub weight: Option<String>,
    pub verified: Option<String>,
    pub review: Option<String>,
    pub cluster: Option<String>,
    pub cluster_strata: Option<String>,
    /// A column with each group's known label frequency. One for all groups is among the options.
    pub label_frequency: Option<String>,
    /// The column of folds, for `Paper { folds: None, .. }`.
    pub fold: Option<String>,
    pub options: Options,
}

impl Query {
    pub fn new(labeled: &str, features: &[&str]) -> Self {
        Self {
            labeled: labeled.to_owned(),
            features: features.iter().map(|&name| name.to_owned()).collect(),
            ..Self::default()
        }
    }

    fn inputs(&self, frame: &DataFrame, is_wanted: impl Fn(Role) -> bool) -> PolarsResult<Vec<Input<'_>>> {
        let roles = [
            (Role::Key, self.by.as_slice()),
            (Role::Stratum, &self.strata),
            (Role::Label, std::slice::from_ref(&self.labeled)),
            (Role::Feature, &self.features),
            (Role::Score, self.score.as_slice()),
            (Role::Unit, self.unit.as_slice()),
            (Role::Effort, self.effort.as_slice()),
            (Role::Weight, self.weight.as_slice()),
            (Role::Verified, self.verified.as_slice()),
            (Role::Review, self.review.as_slice()),
            (Role::Cluster, self.cluster.as_slice()),
            (Role::ClusterStratum, self.cluster_strata.as_slice()),
            (Role::LabelFrequency, self.label_frequency.as_slice()),
            (Role::Fold, self.fold.as_slice()),
        ];
        let named = roles
            .into_iter()
            .filter(|(role, _)| is_wanted(*role))
            .flat_map(|(role, names)| names.iter().map(move |name| (role, name.as_str())));
        named.map(|(role, name)| Ok(((role, name), frame.column(name)?.as_materialized_series().clone()))).collect()
    }
}

/// One row for each group, in the order of the keys: the `by` columns, the class prior, its interval and its status.
pub fn estimate(frame: &DataFrame, query: &Query) -> PolarsResult<DataFrame> {
    Model::new(frame, query, false)?.groups()
}

/// As `estimate`, but the model also adds groups up and scores rows.
pub fn fit(frame: &DataFrame, query: &Query) -> PolarsResult<Model> {
    Model::new(frame, query, true)
}

/// What `fit` returns.
pub struct Model {
    core: crate::model::Model,
    query: Query,
    /// Each cell's keys, and the number of the cell that has a hash.
    keys: DataFrame,
    index: HashMap<u64, usize>,
    /// The types that rows were fitted in.
    types: Vec<(String, DataType)>,
}

impl Model {
    fn new(frame: &DataFrame, query: &Query, scores_rows: bool) -> PolarsResult<Self> {
        let inputs = query.inputs(frame, |_| true)?;
        check_columns(inputs.iter().map(|((role, name), series)| (*role, *name, series.dtype())), &query.options)?;
        polars_ensure!(!query.features.contains(&query.labeled), ComputeError: "the label {:?} is among the features", query.labeled);
        if frame.height() > MAX_ROWS {
            return Err(Error::TooManyRows { count: frame.height(), limit: MAX_ROWS }.into());
        }
        let types = inputs.iter().map(|((_, name), series)| ((*name).to_owned(), series.dtype().clone())).collect();
        let names: Vec<&str> = query.by.iter().chain(&query.strata).map(String::as_str).collect();
        let fitted = with_chunk(inputs, frame.height(), |table| {
            let mut census = Census::default();
            let first_rows =
                IdxCa::from_vec("#".into(), census.add(table)?.into_iter().map(|row| row as IdxSize).collect());
            Ok(sorted_cells(frame, &names, first_rows).and_then(|rows| {
                let hashes: Vec<u64> = rows.iter().map(|&row| table.cells[row as usize]).collect();
                let index = hashes.iter().copied().zip(0..).collect();
                let fit = Fit::new(
                    query.options.clone(),
                    Task { scores_rows, predicts: scores_rows, ..Task::default() },
                    &census,
                    hashes,
                )?;
                let keys =
                    frame.select(query.by.iter().map(String::as_str))?.take(&IdxCa::from_vec("#".into(), rows))?;
                Ok(Self { core: fit.in_memory(table)?.finish(), query: query.clone(), keys, index, types })
            }))
        });
        fitted??
    }

    /// What `estimate` returns.
    pub fn groups(&self) -> PolarsResult<DataFrame> {
        if self.query.by.is_empty() {
            return self.total();
        }
        let (cells, numbers) = (&self.core.table.cells, (0..self.core.table.cells.len()).collect::<Vec<_>>());
        let groups: Vec<&[usize]> = numbers.chunk_by(|&a, &b| cells[a].group == cells[b].group).collect();
        let first_cells = IdxCa::from_vec("#".into(), groups.iter().map(|group| group[0] as IdxSize).collect());
        self.keys.take(&first_cells)?.hstack(self.estimates(&groups)?.columns())
    }

    /// The same fields for all groups together.
    pub fn total(&self) -> PolarsResult<DataFrame> {
        self.estimates(&[&(0..self.core.table.cells.len()).collect::<Vec<_>>()])
    }

    fn estimates(&self, sets: &[&[usize]]) -> PolarsResult<DataFrame> {
        let estimator = Estimator::new(&self.core.table);
        let found =
            on_pool(sets.len(), || crate::kernels::parallel::map(sets.len(), sets, |set| estimator.estimate(set)));
        Ok(output::estimates(&found)?.struct_()?.clone().unnest())
    }

    /// Each fitted row's chance of being positive, given its label and its check too.
    pub fn posterior(&self, rows: &DataFrame) -> PolarsResult<Series> {
        let roles = [Role::Label, Role::Verified, Role::Effort];
        self.chances(rows, "posterior", &roles, |chunk| {
            self.core.posterior(chunk, |hash| self.index.get(&hash).copied())
        })
    }

    /// Each new row's chance of being positive. A group that was not seen is the typical one.
    pub fn predict(&self, rows: &DataFrame) -> PolarsResult<Series> {
        self.chances(rows, "predict", &[], |chunk| {
            self.core.predict(chunk, |hash| self.index.get(&hash).copied(), None)
        })
    }

    fn chances(
        &self,
        rows: &DataFrame,
        name: &str,
        roles: &[Role],
        job: impl FnOnce(&Chunk) -> crate::error::Result<Vec<f64>> + Send,
    ) -> PolarsResult<Series> {
        if !self.query.options.is_forest() {
            return Err(Error::NotForPaper(format!("{name}()")).into());
        }
        let always = [Role::Key, Role::Stratum, Role::Feature, Role::Score, Role::Unit];
        let inputs = self.query.inputs(rows, |role| always.contains(&role) || roles.contains(&role))?;
        for ((_, name), series) in &inputs {
            let retyped = self.types.iter().find(|(own, dtype)| own == name && dtype != series.dtype());
            polars_ensure!(retyped.is_none(), SchemaMismatch: "column {name:?} has another type than the model was fitted on");
        }
        Ok(output::chances(with_chunk(inputs, rows.height(), job)??).with_name(name.into()))
    }
}

/// `rows` of `frame` in the order of their `keys`.
fn sorted_cells(frame: &DataFrame, keys: &[&str], rows: IdxCa) -> PolarsResult<Vec<IdxSize>> {
    let mut cells = frame.select(keys.iter().copied())?.take(&rows)?;
    if keys.is_empty() {
        return Ok(rows.into_no_null_iter().collect());
    }
    let number = "#".repeat(1 + keys.iter().map(|key| key.len()).max().unwrap_or(0));
    cells.with_column(rows.with_name(number.as_str().into()).into_column())?;
    Ok(cells
        .sort(keys.iter().copied(), SortMultipleOptions::default())?
        .column(&number)?
        .idx()?
        .into_no_null_iter()
        .collect())
}
