//! The plugin's input: a struct of all the columns, each with a list for each group.
//!
//! One of many labels comes before the struct, with any class prior, so that Polars makes a call for each.

use foldhash::HashMap;
use polars::prelude::*;
use polars_arrow::offset::{Offsets, OffsetsBuffer};
use serde::Deserialize;
use xxhash_rust::xxh3::xxh3_128;

use super::chunks::to_bytes;
use crate::error::{Error, Result};
use crate::expressions::review::Review;
use crate::kernels::parallel;
use crate::options::Options;
use crate::polars::on_pool;
use crate::polars::sources::{Leaves, Sources};
use crate::polars::types::check_columns;
use crate::table::column::{Column, Source};
use crate::table::role::Role;
use crate::table::{Group, MAX_ROWS};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    pub options: Options,
    /// The columns that the label and the options are made from.
    reserved: Vec<String>,
    /// The tagged names of inputs whose values are in a field `stored:name`. So are those of a field `place:tag:name`.
    stored: Vec<String>,
    #[serde(default)]
    pub review: Review,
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
        tagged.sort_by_cached_key(|(name, _)| position(name));
        let split = tagged.into_iter().map(|(name, field)| Ok((Role::split(name)?, field)));
        let split = split.collect::<Result<Vec<_>>>()?;
        // A role given as a selector has no name until now.
        let others = split.iter().filter(|((role, _), _)| role.is_single() && *role != Role::Prior);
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

    /// The struct's fields, and then the arguments before it under their tags.
    fn fields(&self, arguments: &[Field]) -> PolarsResult<Vec<Field>> {
        let Some((Field { dtype: DataType::Struct(fields), .. }, own)) = arguments.split_last() else {
            polars_bail!(ComputeError: "expected a struct of lists");
        };
        if let Some(Field { name, .. }) = own.first() {
            let is_feature =
                self.stored.iter().any(|tagged| Role::split(tagged).is_ok_and(|one| one == (Role::Feature, name)));
            polars_ensure!(!is_feature, ComputeError: "the label {:?} is among the features. Leave it out", name.as_str());
        }
        let tagged =
            |(tag, field): (_, &Field)| Field::new(format!("{tag}:{}", field.name).into(), field.dtype.clone());
        Ok(fields.iter().cloned().chain(["label", "class_prior"].into_iter().zip(own).map(tagged)).collect())
    }

    pub fn check(&self, arguments: &[Field]) -> PolarsResult<()> {
        let fields = &self.fields(arguments)?;
        let dtype = |field: usize| fields[field].dtype.inner_dtype().unwrap_or(&fields[field].dtype);
        let columns = self.inputs(fields)?.into_iter().map(|Input { role, name, field }| (role, name, dtype(field)));
        Ok(check_columns(columns, &self.options)?)
    }

    pub fn with_groups<R>(
        &self,
        arguments: &[Series],
        job: impl FnOnce(&Groups) -> PolarsResult<R>,
    ) -> PolarsResult<R> {
        let types: Vec<Field> = arguments.iter().map(|series| series.field().into_owned()).collect();
        self.check(&types)?;
        let (types, (own, shared)) = (self.fields(&types)?, arguments.split_at(arguments.len() - 1));
        let (inputs, fields) = (self.inputs(&types)?, [&shared[0].struct_()?.fields_as_series(), own].concat());
        let lists = inputs.iter().map(|input| Ok(fields[input.field].list()?.rechunk().into_owned()));
        let lists = lists.collect::<PolarsResult<Vec<_>>>()?;
        let offsets = common_offsets(&lists);
        let rows =
            inputs.iter().zip(&lists).map(|(one, list)| Ok(((one.role, one.name), rows_at(&offsets, one.name, list)?)));
        let leaves = Leaves::new(rows.collect::<PolarsResult<Vec<_>>>()?)?;
        job(&Groups { options: &self.options, sources: leaves.sources()?, offsets: offsets.as_slice() })
    }
}

/// The number in a feature's tag.
fn position(tagged: &str) -> Option<usize> {
    tagged.split(':').next()?.trim_start_matches(char::is_alphabetic).parse().ok()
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

pub struct Groups<'a> {
    options: &'a Options,
    sources: Sources<'a>,
    /// Where each group starts, and where the last one ends.
    offsets: &'a [i64],
}

impl Groups<'_> {
    /// The number of rows, and of values.
    fn size(&self) -> (usize, usize) {
        let n_rows = self.offsets[self.offsets.len() - 1] as usize;
        (n_rows, n_rows * self.sources.0.len())
    }

    pub fn each<R: Send>(&self, job: impl Fn(&Group, &Options) -> Result<R> + Sync) -> PolarsResult<Vec<R>> {
        let (n_rows, cells) = self.size();
        let labeled = self.sources.labels(n_rows)?;
        let one_group = |limits: &[i64]| {
            let (first, len) = (limits[0] as usize, (limits[1] - limits[0]) as usize);
            if len > MAX_ROWS {
                return Err(Error::TooManyRows { count: len, limit: MAX_ROWS });
            }
            job(&self.sources.group(first, &labeled[first..][..len]), self.options)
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
