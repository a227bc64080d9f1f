//! The plugin's one input: a list for each group, of structs that hold all the columns.

use polars::prelude::*;
use polars_core::runtime::THREAD_POOL;
use serde::Deserialize;

use super::groups::{Groups, Leaves};
use super::types::Role;
use crate::error::{Error, Result};
use crate::kernels::parallel;
use crate::options::Options;
use crate::table::{Group, MAX_FEATURES};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    pub options: Options,
    /// The columns that the label and the options are made from.
    reserved: Vec<String>,
}

impl Request {
    /// The role and own name of each field, or `None` if a selector should not have brought it in.
    fn roles<'a>(&self, fields: &'a [Field]) -> Result<Vec<Option<(Role, &'a str)>>> {
        let roles = fields.iter().map(|field| Role::split(&field.name)).collect::<Result<Vec<_>>>()?.into_iter();
        // A role given as a selector has no name until now.
        let others = roles.clone().filter(|(role, _)| Role::RESERVED.contains(role));
        let reserved: Vec<&str> =
            others.map(|(_, name)| name).chain(self.reserved.iter().map(String::as_str)).collect();
        let resolve = |(role, name)| match role {
            Role::Selected => (!reserved.contains(&name)).then_some((Role::Feature, name)),
            _ => Some((role, name)),
        };
        Ok(roles.map(resolve).collect())
    }

    /// Refuses a bad query from its schema alone, before any data is read.
    pub fn check(&self, input: &DataType) -> PolarsResult<()> {
        let Some(DataType::Struct(fields)) = input.inner_dtype() else {
            polars_bail!(ComputeError: "expected a list of structs, found {input}");
        };
        let mut widths = Vec::with_capacity(fields.len());
        for (field, role) in fields.iter().zip(self.roles(fields)?) {
            if let Some((role, name)) = role {
                widths.push((role, role.width(name, &field.dtype)?));
            }
        }
        let count =
            |wanted: Role| widths.iter().filter(|(role, _)| *role == wanted).map(|(_, width)| width).sum::<usize>();
        for role in Role::RESERVED.into_iter().chain([Role::Prior]) {
            if count(role) > 1 || (role == Role::Label && count(role) == 0) {
                return Err(Error::NotOneColumn { role: role.name(), count: count(role) }.into());
            }
        }
        match count(Role::Feature) {
            0 if count(Role::Score) == 0 => Err(Error::NoFeatures.into()),
            count if count > MAX_FEATURES => Err(Error::TooManyFeatures { count, limit: MAX_FEATURES }.into()),
            _ => Ok(()),
        }
    }

    /// Runs `job` on every group.
    pub fn each_group<R: Send>(
        &self,
        input: &Series,
        job: impl Fn(&Group, &Options) -> Result<R> + Sync,
    ) -> PolarsResult<Vec<R>> {
        self.with_groups(input, |groups| groups.each(job))
    }

    pub fn with_groups<R>(&self, input: &Series, job: impl FnOnce(&Groups) -> PolarsResult<R>) -> PolarsResult<R> {
        self.check(input.dtype())?;
        let lists = input.list()?.rechunk();
        let rows = lists.get_inner();
        let rows = rows.struct_()?;
        let fields = rows.fields_as_series().into_iter().zip(self.roles(rows.struct_fields())?);
        let leaves = Leaves::new(fields.filter_map(|(field, role)| Some((role?, field))))?;
        let offsets = lists.downcast_as_array().offsets().as_slice();
        job(&Groups { options: &self.options, sources: leaves.sources()?, offsets })
    }
}

/// The pool honours `POLARS_MAX_THREADS`.
pub fn on_pool<R: Send>(cells: usize, job: impl FnOnce() -> R + Send) -> R {
    if parallel::worthwhile(cells) { THREAD_POOL.install(job) } else { job() }
}

impl From<Error> for PolarsError {
    fn from(error: Error) -> Self {
        polars_err!(ComputeError: "{}", error.to_string().replace('\0', "\\0"))
    }
}
