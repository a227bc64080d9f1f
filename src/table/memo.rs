//! What is worked out from features alone, kept for the other labels of the same rows.

use std::any::{Any, TypeId};
use std::hash::Hash;
use std::sync::{Arc, Mutex, PoisonError};

use foldhash::HashMap;
use xxhash_rust::xxh3::Xxh3Default;

use super::column::Column;

/// A few results serve nearly all labels. Any more are peculiar to one.
const MOST_KEPT: usize = 12;

/// The default keeps nothing. Clones share their results, and must see only columns that outlive them all.
#[derive(Clone, Default)]
pub struct Memo(Option<Arc<Mutex<Kept>>>);

type Kept = HashMap<(TypeId, u64), Arc<dyn Any + Send + Sync>>;

impl Memo {
    pub fn shared() -> Self {
        Self(Some(Arc::default()))
    }

    /// The result of `compute`, which must depend only on `columns` and `given`.
    ///
    /// Threads that ask at the same time each compute it, since waiting within a pool can deadlock.
    pub fn once<T: Any + Send + Sync>(
        &self,
        columns: &[Column],
        given: impl Hash,
        compute: impl FnOnce() -> T,
    ) -> Arc<T> {
        let Some(kept) = &self.0 else { return Arc::new(compute()) };
        let (kept, mut hasher) = (|| kept.lock().unwrap_or_else(PoisonError::into_inner), Xxh3Default::new());
        columns
            .iter()
            .for_each(|column| (std::ptr::from_ref(column.source), column.first, column.len).hash(&mut hasher));
        given.hash(&mut hasher);
        let key = (TypeId::of::<T>(), hasher.digest());
        let found = kept().get(&key).and_then(|found| found.clone().downcast().ok());
        found.unwrap_or_else(|| {
            let (result, mut kept) = (Arc::new(compute()), kept());
            if kept.len() < MOST_KEPT {
                kept.insert(key, result.clone());
            }
            result
        })
    }
}
