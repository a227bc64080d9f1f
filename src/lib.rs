//! Class prior estimation from positive-unlabelled data. `docs/contributing.md` has a map.

#![cfg_attr(not(feature = "plugin"), forbid(unsafe_code))]

pub mod checks;
pub mod design;
pub mod error;
pub mod estimate;
pub mod evidence;
pub mod groups;
pub mod kernels;
pub mod metrics;
pub mod model;
pub mod options;
mod paper;
#[cfg(feature = "plugin")]
mod plugin;
pub mod rank;
pub mod report;
pub mod rules;

pub mod stats;
pub mod table;
