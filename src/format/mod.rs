//! Saved models, as plain records.

pub mod forest;
#[cfg(test)]
mod forest_tests;
pub mod forest_v1;
#[cfg(test)]
mod reference;
