//! The one rule by which rows are sampled, in memory, in a stream or on a cluster.
//!
//! A row whose hash is the fraction u is kept if u < rate. That alone would keep or drop identical rows together, and
//! one common row (no flag set, say) may be most of a table. So m identical rows leave ceil(m rate - u).

use foldhash::HashMap;

use crate::kernels::parallel::{self, PIECE};
use crate::kernels::random::{fraction, mix};
use crate::kernels::sorting::sorted_by_hash;

/// Few enough counters to stay in the cache.
const ROWS_PER_COUNTER: usize = 8;
pub const ALWAYS: f64 = -1.0;
pub const NEVER: f64 = f64::INFINITY;

/// The key's own top bits set the rows' order, which must say nothing of the label.
#[inline(always)]
fn u(key: u64) -> f64 {
    fraction(key.rotate_left(32))
}

/// Whether to keep a row that is like no other.
#[inline(always)]
pub fn is_drawn(key: u64, rate: f64) -> bool {
    u(key) < rate
}

/// u / rate: more identical rows than this leave at least one. Only identical rows share a priority.
#[inline(always)]
pub fn priority(key: u64, rate: f64) -> f64 {
    if rate < 1.0 { u(key) / rate } else { ALWAYS }
}

/// Whether to keep a row that comes after `earlier` identical ones.
#[inline(always)]
pub fn is_kept(priority: f64, rate: f64, earlier: u64) -> bool {
    let kept = |copies: u64| ((copies as f64 - priority) * rate).ceil().max(0.0);
    if earlier == 0 { priority < 1.0 } else { kept(earlier + 1) > kept(earlier) }
}

/// The rows that are common enough for a later copy to matter, and how many of each have passed.
#[derive(Default)]
pub struct Repeats(HashMap<u64, u64>);

impl Repeats {
    /// `priorities` must hold all rows that share any of them.
    pub fn find(&mut self, priorities: &[&[f64]]) {
        let hash = |priority: &f64| mix(priority.to_bits(), 0);
        let pieces: Vec<&[f64]> = priorities.iter().flat_map(|some| some.chunks(PIECE)).collect();
        let len: usize = pieces.iter().map(|piece| piece.len()).sum();
        // A counter is at least the number of its rows' copies, which rules out most rows without sorting them.
        let (mask, full) = ((len / ROWS_PER_COUNTER).next_power_of_two() - 1, u8::MAX);
        let shares = parallel::map_shares(len, pieces.len(), |share| {
            let mut counters = vec![0u8; mask + 1];
            for priority in pieces[share].iter().copied().flatten() {
                let counter = &mut counters[hash(priority) as usize & mask];
                *counter = counter.saturating_add(1);
            }
            counters
        });
        let mut counters = vec![0u8; mask + 1];
        for share in shares {
            counters.iter_mut().zip(share).for_each(|(sum, count)| *sum = sum.saturating_add(count));
        }
        let may_matter = |priority: &&f64| {
            let counter = counters[hash(priority) as usize & mask];
            (0.0..NEVER).contains(*priority) && (counter == full || f64::from(counter) > priority.max(1.0))
        };
        let of_piece = |piece: &[f64]| piece.iter().filter(may_matter).copied().collect::<Vec<_>>();
        let suspects = parallel::map(len, pieces, of_piece).concat();
        let sorted = sorted_by_hash(suspects.len(), |row| suspects[row], hash);
        let common = sorted.chunk_by(|a, b| a == b).filter(|copies| copies.len() as f64 > copies[0].max(1.0));
        self.0.extend(common.map(|copies| (copies[0].to_bits(), 0)));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether to keep the next row that passes.
    #[inline(always)]
    pub fn keeps(&mut self, priority: f64, rate: f64) -> bool {
        let seen = if self.is_empty() { None } else { self.0.get_mut(&priority.to_bits()) };
        is_kept(priority, rate, seen.map_or(0, |seen| std::mem::replace(seen, *seen + 1)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kept(keys: &[u64]) -> Vec<u64> {
        let priorities: Vec<f64> = keys.iter().map(|&key| priority(key, 0.1)).collect();
        let mut repeats = Repeats::default();
        repeats.find(&[&priorities]);
        let stays = |(&key, &priority)| repeats.keeps(priority, 0.1).then_some(key);
        let mut kept: Vec<u64> = keys.iter().zip(&priorities).filter_map(stays).collect();
        kept.sort_unstable();
        kept
    }

    #[test]
    fn common_rows_are_thinned_like_the_rest_in_any_order() {
        let common = mix(0, 0);
        let key = |row: u64| [common, mix(row, 0), mix(row / 12, 1)][row as usize % 3];
        let mut keys: Vec<u64> = (0..150_000).map(key).collect();
        let sample = kept(&keys);
        let copies = sample.iter().filter(|&&key| key == common).count();
        assert!(copies.abs_diff(5000) <= 1 && (sample.len() - copies).abs_diff(10_000) < 300);
        assert_eq!(sample.chunk_by(|a, b| a == b).filter(|copies| copies.len() > 1).count(), 1);
        keys.reverse();
        assert_eq!(kept(&keys), sample);
    }
}
