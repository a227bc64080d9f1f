//! Class prior estimation from positive-unlabelled data. `docs/contributing.md` has a map.

#![cfg_attr(not(feature = "plugin"), forbid(unsafe_code))]

pub mod bitmap;
mod calibration;
mod ceiling;
mod curve;
pub mod error;
pub mod estimate;
mod float;
pub mod forest;
pub mod metrics;
pub mod options;
mod outcome;
mod paper;
mod parallel;
#[cfg(feature = "plugin")]
mod plugin;
pub mod random;
mod ranking;
pub mod rules;
pub mod simd;
pub mod table;
