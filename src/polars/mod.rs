//! The only code that knows Polars: its columns in, our results out, and the interface for Rust.

pub mod api;
pub mod columns;
pub mod output;
pub mod sources;
pub mod types;
mod units;

use polars::prelude::*;
use polars_core::runtime::THREAD_POOL;

use crate::error::Error;
use crate::kernels::parallel;

/// Runs a job that touches this many `cells`. The pool honours `POLARS_MAX_THREADS`.
pub fn on_pool<R: Send>(cells: usize, job: impl FnOnce() -> R + Send) -> R {
    if parallel::worthwhile(cells) { THREAD_POOL.install(job) } else { job() }
}

impl From<Error> for PolarsError {
    fn from(error: Error) -> Self {
        polars_err!(ComputeError: "{}", error.to_string().replace('\0', "\\0"))
    }
}
