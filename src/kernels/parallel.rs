//! Work is spread over cores only when there is enough of it to pay for waking them.

use std::ops::Range;

use rayon::prelude::*;

const FEWEST_CELLS: usize = 1 << 14;

/// Rows are shared between cores in pieces of this many.
pub const PIECE: usize = 1 << 13;

/// Whether a job that touches `cells` values is worth sharing.
pub fn worthwhile(cells: usize) -> bool {
    cells >= FEWEST_CELLS
}

/// `items.map(job)` in order.
pub fn map<T: Send, R: Send>(
    cells: usize,
    items: impl IntoIterator<Item = T>,
    job: impl Fn(T) -> R + Sync + Send,
) -> Vec<R> {
    if forks(cells) {
        let items: Vec<T> = items.into_iter().collect();
        // Short pieces, because one item may cost as much as all the others.
        let piece = items.len().div_ceil(64 * rayon::current_num_threads()).max(1);
        items.into_par_iter().with_max_len(piece).map(job).collect()
    } else {
        items.into_iter().map(job).collect()
    }
}

/// Cuts `0..len` into one share for each thread, for jobs that keep buffers from one index to the next.
pub fn map_shares<R: Send>(cells: usize, len: usize, job: impl Fn(Range<usize>) -> R + Sync + Send) -> Vec<R> {
    let count = if forks(cells) { rayon::current_num_threads().min(len) } else { 1 };
    map(cells, (0..count).map(|share| share * len / count..(share + 1) * len / count), job)
}

/// Work forks only inside a pool, so the caller decides how many threads there are.
fn forks(cells: usize) -> bool {
    worthwhile(cells) && rayon::current_thread_index().is_some()
}
