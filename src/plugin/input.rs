//! The plugin's one input: a struct of all the columns, each with a list for each group.

use foldhash::HashMap;
use polars::prelude::*;
use polars_arrow::offset::{Offsets, OffsetsBuffer};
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
    /// The tagged names of inputs whose values are in a field `stored:name`. So are those of a field `place:tag:name`.
    stored: Vec<String>,
    /// How many rows `review` picks.
    #[serde(default)]
    pub n: usize,
}

/// A column that the call reads, and the field that holds it.
struct Input<'a> {
    role: Role,
    name: &'a str,
    field: usize,
}

impl Request {
    /// The inputs in the order that they were given, less those that a selector should not have brought in.
    fn inputs<'a>(&'a self, fields: &'a [Field]) -> Result<Vec<Input<'a>>> {
        let (mut stored, mut tagged) = (HashMap::default(), Vec::new());
        for (at, field) in fields.iter().enumerate() {
            match field.name.split_once(':') {
                Some(("stored", name)) => _ = stored.insert(name, at),
                Some(("place", name)) => tagged.push((name, None)),
                _ => tagged.push((field.name.as_str(), Some(at))),
            }
        }
        tagged.extend(self.stored.iter().map(|name| (name.as_str(), None)));
        tagged.sort_by_cached_key(|(name, _)| Role::position(name));
        let split = tagged.into_iter().map(|(name, field)| Ok((Role::split(name)?, field)));
        let split = split.collect::<Result<Vec<_>>>()?;
        // A role given as a selector has no name until now.
        let others = split.iter().filter(|((role, _), _)| Role::RESERVED.contains(role));
        let reserved: Vec<&str> =
            others.map(|input| input.0.1).chain(self.reserved.iter().map(String::as_str)).collect();
        let wanted = split.into_iter().filter(|((role, name), _)| *role != Role::Selected || !reserved.contains(name));
        let input = |((role, name), field): ((Role, &'a str), Option<usize>)| {
            let role = if role == Role::Selected { Role::Feature } else { role };
            let field = field.or_else(|| stored.get(name).copied()).ok_or_else(|| role.refusal_of_objects(name))?;
            Ok(Input { role, name, field })
        };
        wanted.map(input).collect()
    }

    /// Refuses a bad query from its schema alone, before any data is read.
    pub fn check(&self, input: &DataType) -> PolarsResult<()> {
        let DataType::Struct(fields) = input else {
            polars_bail!(ComputeError: "expected a struct of lists, found {input}");
        };
        let mut widths = Vec::with_capacity(fields.len());
        for Input { role, name, field } in self.inputs(fields)? {
            let dtype = &fields[field].dtype;
            widths.push((role, role.width(name, dtype.inner_dtype().unwrap_or(dtype))?));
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
        let input = input.struct_()?;
        let (inputs, fields) = (self.inputs(input.struct_fields())?, input.fields_as_series());
        let lists = inputs.iter().map(|input| Ok(fields[input.field].list()?.rechunk().into_owned()));
        let lists = lists.collect::<PolarsResult<Vec<_>>>()?;
        let offsets = common_offsets(&lists);
        let rows =
            inputs.iter().zip(&lists).map(|(one, list)| Ok(((one.role, one.name), rows_at(&offsets, one.name, list)?)));
        let leaves = Leaves::new(rows.collect::<PolarsResult<Vec<_>>>()?)?;
        job(&Groups { options: &self.options, sources: leaves.sources()?, offsets: offsets.as_slice() })
    }
}

/// Where the groups start. As in Polars, one value stands for all rows of its group.
fn common_offsets(lists: &[ListChunked]) -> OffsetsBuffer<i64> {
    let mut lengths = vec![1; lists[0].len()];
    for list in lists {
        let pairs = lengths.iter_mut().zip(list.downcast_as_array().offsets().lengths());
        pairs.for_each(|(length, own)| *length = if *length == 1 { own } else { *length });
    }
    Offsets::try_from_lengths(lengths.into_iter()).expect("the rows are in memory").into()
}

/// The values of all groups, end to end.
fn rows_at(offsets: &OffsetsBuffer<i64>, name: &str, list: &ListChunked) -> PolarsResult<Series> {
    let own = list.downcast_as_array().offsets();
    if own.lengths().eq(offsets.lengths()) {
        return Ok(list.get_inner().slice(*own.first(), *offsets.last() as usize));
    }
    let mut rows = Vec::with_capacity(*offsets.last() as usize);
    for ((&first, n_values), n_rows) in own.iter().zip(own.lengths()).zip(offsets.lengths()) {
        polars_ensure!(
            n_values == n_rows || n_values == 1,
            ComputeError: "column {name:?} has {n_values} values in a group where another has {n_rows}"
        );
        rows.extend((0..n_rows).map(|row| (first as usize + row.min(n_values - 1)) as IdxSize));
    }
    list.get_inner().take_slice(&rows)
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
