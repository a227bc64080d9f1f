//! Which Polars types may play which part.

use polars::prelude::*;

use crate::error::{Error, Result};
use crate::options::Options;
use crate::table::MAX_FEATURES;
use crate::table::role::Role;

/// Refuses a bad query from its schema alone, before any data is read.
pub fn check_columns<'a>(
    columns: impl Iterator<Item = (Role, &'a str, &'a DataType)>,
    options: &Options,
) -> Result<()> {
    let widths = columns.map(|(role, name, dtype)| Ok((role, role.width(name, dtype)?))).collect::<Result<Vec<_>>>()?;
    let count = |wanted: Role| widths.iter().filter(|(role, _)| *role == wanted).map(|(_, width)| width).sum::<usize>();
    let singles: Vec<Role> = widths.iter().map(|(role, _)| *role).filter(|role| role.is_single()).collect();
    if let Some(&role) = singles.iter().chain([&Role::Label]).find(|&&role| count(role) != 1) {
        return Err(Error::NotOneColumn { role: role.name(), count: count(role) });
    }
    options.check(&singles)?;
    match count(Role::Feature) {
        0 if count(Role::Score) + count(Role::LabelFrequency) == 0 && options.label_frequency.is_none() => {
            Err(Error::NoFeatures)
        }
        count if count > MAX_FEATURES => Err(Error::TooManyFeatures { count, limit: MAX_FEATURES }),
        _ => Ok(()),
    }
}

impl Role {
    pub fn refusal_of_objects(self, name: &str) -> Error {
        let fix = "Convert it to numbers or to text first";
        Error::ColumnType { role: self.name(), column: name.to_owned(), dtype: "Object".to_owned(), fix }
    }

    /// How many plain columns `dtype` unfolds into, or why it can't have this role.
    pub fn width(self, name: &str, dtype: &DataType) -> Result<usize> {
        let is_feature = matches!(self, Self::Feature | Self::Selected | Self::Key | Self::Stratum);
        let is_id = matches!(self, Self::Unit | Self::Cluster | Self::ClusterStratum);
        let is_number = dtype.is_primitive_numeric() || dtype.is_decimal() || dtype.is_bool() || dtype.is_null();
        let is_text = dtype.is_string() || dtype.is_categorical() || dtype.is_enum();
        let fix = match (self, dtype) {
            (_, DataType::Extension(_, storage)) => return self.width(name, storage),
            (_, DataType::Struct(fields)) if is_feature => {
                return fields.iter().map(|field| self.width(&format!("{name}.{}", field.name), &field.dtype)).sum();
            }
            (_, DataType::Array(inner, size)) if is_feature => {
                return Ok(self.width(name, inner)?.saturating_mul(*size));
            }
            _ if is_number => return Ok(1),
            // Text is let through as a label so that the error can quote one of its values.
            (Self::Label | Self::Term, _) if is_text => return Ok(1),
            _ if (is_feature || is_id) && (is_text || dtype.is_temporal()) => return Ok(1),
            (Self::Label, _) => "Build a Boolean that marks the known positives, as in pl.col(...).is_not_null()",
            _ if is_id => "Use a number or text, such as pl.concat_str(...) of several columns",
            (_, DataType::List(_)) if is_feature => {
                "Use .list.to_array(n) if all lists have n items, or summarise them"
            }
            _ if is_feature => "Cast it to a number or to text, or leave it out",
            _ => "Cast it to a number",
        };
        Err(Error::ColumnType { role: self.name(), column: name.to_owned(), dtype: type_name(dtype), fix })
    }
}

fn type_name(dtype: &DataType) -> String {
    // Polars hands an Object column to plugins as Binary.
    if dtype.is_binary() { "Binary or Object".to_owned() } else { format!("{dtype:?}") }
}
