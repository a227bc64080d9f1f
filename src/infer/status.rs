//! How far an estimate can be trusted, in a word.

use serde::{Deserialize, Serialize};

use crate::stats::Totals;

const FEWEST_LABELS: u64 = 5;

/// From the least trusted to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Status {
    NoLabels,
    AllLabeled,
    TooFewLabels,
    NoSignal,
    PossibleLeak,
    IncompleteStrata,
    Borrowed,
    UpperBound,
    NoPlateau,
    Ok,
    Given,
    PartlyVerified,
    Verified,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::NoLabels => "no_labels",
            Self::AllLabeled => "all_labeled",
            Self::TooFewLabels => "too_few_labels",
            Self::NoSignal => "no_signal",
            Self::PossibleLeak => "possible_leak",
            Self::UpperBound => "upper_bound",
            Self::IncompleteStrata => "incomplete_strata",
            Self::Borrowed => "borrowed",
            Self::NoPlateau => "no_plateau",
            Self::Given => "given",
            Self::PartlyVerified => "partly_verified",
            Self::Verified => "verified",
            Self::Ok => "ok",
        }
    }

    /// The status of a group whose counts leave nothing to estimate.
    pub(crate) fn from_counts(totals: Totals) -> Option<Self> {
        match totals.labeled {
            0 => Some(Self::NoLabels),
            labeled if labeled == totals.rows => Some(Self::AllLabeled),
            1..FEWEST_LABELS => Some(Self::TooFewLabels),
            _ => None,
        }
    }

    /// Whether each row's chance is sure enough for a list at a false discovery rate.
    pub(crate) fn backs_a_list(self) -> bool {
        matches!(self, Self::Ok | Self::Given | Self::PartlyVerified | Self::Verified)
    }
}
