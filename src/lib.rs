//! Class prior estimation from positive-unlabelled data.
//!
//! With the feature `polars`, `estimate` and `fit` run a `Query` on a `DataFrame`, as in `examples/sites.rs`.
//! `docs/contributing.md` has a map of the rest.

#![cfg_attr(not(feature = "plugin"), forbid(unsafe_code), allow(dead_code))]

mod counts;
mod design;
mod error;
mod expressions;
mod fit;
mod format;
mod infer;
mod kernels;
mod model;
mod options;
mod paper;
#[cfg(feature = "polars")]
mod polars;
#[cfg(feature = "plugin")]
mod python;
mod rank;
mod rules;
mod stats;
mod table;

pub use options::{Design, Forest, Method, Options, Paper};

#[cfg(feature = "polars")]
pub use crate::polars::api::{Model, Query, estimate, fit};
