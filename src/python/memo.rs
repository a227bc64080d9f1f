//! Polars calls a plugin again for each field that a query takes from its result. Those calls share one fit.
//!
//! A result is known by a hash of all that it was made from, and is kept only until the next query is planned.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use polars::prelude::*;

/// More than the different estimates that one query has under way.
const MOST_KEPT: usize = 16;

type Entry = (u128, Arc<OnceLock<PolarsResult<Series>>>);

fn kept() -> MutexGuard<'static, VecDeque<Entry>> {
    static KEPT: Mutex<VecDeque<Entry>> = Mutex::new(VecDeque::new());
    KEPT.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn forget() {
    kept().clear();
}

/// Waits for a call with the same `fingerprint` that is under way, so it must not run on the pool that does the work.
pub fn once(fingerprint: u128, compute: impl FnOnce() -> PolarsResult<Series>) -> PolarsResult<Series> {
    let result = {
        let mut kept = kept();
        let at = kept.iter().position(|entry| entry.0 == fingerprint).unwrap_or_else(|| {
            kept.truncate(MOST_KEPT - 1);
            kept.push_front((fingerprint, Arc::default()));
            0
        });
        kept[at].1.clone()
    };
    result.get_or_init(compute).clone()
}
