//! What a column is for.

use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Label,
    Feature,
    /// A feature that a selector matched, which gives way to a column with another role.
    Selected,
    /// Says which group a row is in.
    Key,
    Stratum,
    Score,
    Unit,
    Fold,
    Effort,
    Weight,
    Verified,
    Review,
    Cluster,
    ClusterStratum,
    LabelFrequency,
    Prior,
    /// A column that an odds ratio is wanted for.
    Term,
}

/// Python writes a column's tag before its name, as `tag:name`.
const TAGS: [(Role, &str); 17] = [
    (Role::Label, "label"),
    (Role::Feature, "feature"),
    (Role::Selected, "selected"),
    (Role::Key, "by"),
    (Role::Stratum, "strata"),
    (Role::Score, "score"),
    (Role::Unit, "unit"),
    (Role::Fold, "fold"),
    (Role::Effort, "effort"),
    (Role::Weight, "weight"),
    (Role::Verified, "verified"),
    (Role::Review, "review"),
    (Role::Cluster, "cluster"),
    (Role::ClusterStratum, "cluster_strata"),
    (Role::LabelFrequency, "label_frequency"),
    (Role::Prior, "class_prior"),
    (Role::Term, "of"),
];

impl Role {
    /// The role and the name in `tag:name`. A number after the tag only keeps columns in order.
    pub fn split(tagged: &str) -> Result<(Self, &str)> {
        let (tag, name) = tagged.split_once(':').unwrap_or((tagged, ""));
        let found =
            TAGS.iter().find(|(_, known)| *known == tag.trim_end_matches(|letter: char| letter.is_ascii_digit()));
        Ok((found.ok_or_else(|| Error::UnknownRole { column: tagged.to_owned() })?.0, name))
    }

    /// What an error calls it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Selected => "feature",
            Self::Key | Self::Stratum => "key",
            _ => TAGS[self as usize].1,
        }
    }

    /// Whether only one column may have it.
    pub fn is_single(self) -> bool {
        !matches!(self, Self::Feature | Self::Selected | Self::Key | Self::Stratum | Self::Term)
    }
}
