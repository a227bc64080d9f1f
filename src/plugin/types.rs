//! Which Polars types may play which part.

use polars::prelude::*;

use crate::error::{Error, Result};

/// What a column is for. Python writes it before the column's name, as `role:name`.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Label,
    Feature,
    /// A feature that a selector matched, which gives way to a column with another role.
    Selected,
    Score,
    Unit,
    /// Says which group a row is in.
    Key,
    Stratum,
    Fold,
    Effort,
    Weight,
    Verified,
    Review,
    Prior,
    TotalRows,
    TotalLabeled,
}

impl Role {
    /// The roles of one column each, which a selector must not bring in as a feature.
    pub const RESERVED: [Self; 8] =
        [Self::Label, Self::Score, Self::Unit, Self::Fold, Self::Effort, Self::Weight, Self::Verified, Self::Review];

    pub fn split(tagged: &str) -> Result<(Self, &str)> {
        let (tag, name) = tagged.split_once(':').unwrap_or(("", tagged));
        let role = match tag.trim_end_matches(|letter: char| letter.is_ascii_digit()) {
            "label" => Self::Label,
            "selected" => Self::Selected,
            "score" => Self::Score,
            "unit" => Self::Unit,
            "fold" => Self::Fold,
            "effort" => Self::Effort,
            "weight" => Self::Weight,
            "verified" => Self::Verified,
            "review" => Self::Review,
            "prior" => Self::Prior,
            "rows" => Self::TotalRows,
            "labels" => Self::TotalLabeled,
            "feature" => Self::Feature,
            "by" => Self::Key,
            "strata" => Self::Stratum,
            _ => return Err(Error::UnknownRole { column: tagged.to_owned() }),
        };
        Ok((role, name))
    }

    /// The number in a feature's tag.
    pub fn position(tagged: &str) -> Option<usize> {
        tagged.split(':').next()?.trim_start_matches(char::is_alphabetic).parse().ok()
    }

    pub fn refusal_of_objects(self, name: &str) -> Error {
        let fix = "Convert it to numbers or to text first";
        Error::ColumnType { role: self.name(), column: name.to_owned(), dtype: "Object".to_owned(), fix }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Label => "label",
            Self::Feature | Self::Selected => "feature",
            Self::Score => "score",
            Self::Unit => "unit",
            Self::Key | Self::Stratum => "key",
            Self::Fold => "fold",
            Self::Effort => "effort",
            Self::Weight => "weight",
            Self::Verified => "verified",
            Self::Review => "review",
            Self::Prior => "class_prior",
            Self::TotalRows | Self::TotalLabeled => "total",
        }
    }

    /// How many plain columns `dtype` unfolds into, or why it can't have this role.
    pub fn width(self, name: &str, dtype: &DataType) -> Result<usize> {
        let is_feature = matches!(self, Self::Feature | Self::Selected | Self::Key | Self::Stratum);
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
            (Self::Label, _) if is_text => return Ok(1),
            (Self::Feature | Self::Selected | Self::Unit | Self::Key | Self::Stratum, _)
                if is_text || dtype.is_temporal() =>
            {
                return Ok(1);
            }
            (Self::Label, _) => "Build a Boolean that marks the known positives, as in pl.col(...).is_not_null()",
            (Self::Unit, _) => "Use a number or text, such as pl.concat_str(...) of several columns",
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
