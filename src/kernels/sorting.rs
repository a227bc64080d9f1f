//! Sorting by a hash. Its bits are spread evenly, so they say where an item belongs with hardly a comparison.

use bytemuck::{Zeroable, zeroed_vec};

use crate::kernels::parallel;

/// This many items stay in the cache.
const PIECE: usize = 1 << 15;
const FIRST_BITS: u32 = 8;

/// `item(0)` to `item(len - 1)` in the order of their keys.
pub fn sorted_by_hash<T: Copy + Zeroable + Send + Sync>(
    len: usize,
    item: impl Fn(usize) -> T + Sync + Send,
    key: impl Fn(&T) -> u64 + Sync + Send,
) -> Vec<T> {
    let mut sorted = zeroed_vec(len);
    if len <= PIECE {
        sort_into((0..len).map(&item), &key, &mut sorted);
        return sorted;
    }
    let pieces = parallel::map(len, (0..len).step_by(PIECE), |first| {
        let mut piece = zeroed_vec(PIECE.min(len - first));
        let starts = deal((first..first + piece.len()).map(&item), &key, FIRST_BITS, &mut piece);
        (piece, starts)
    });
    let mut rest = sorted.as_mut_slice();
    let buckets = (0..1 << FIRST_BITS).map(|bucket| {
        let parts = pieces.iter().map(move |(piece, starts)| &piece[starts[bucket]..starts[bucket + 1]]);
        (rest.split_off_mut(..parts.clone().map(<[T]>::len).sum()).unwrap_or_default(), parts)
    });
    parallel::map(len, buckets, |(out, parts)| {
        sort_into(parts.flatten().copied(), |item| key(item) << FIRST_BITS, out)
    });
    sorted
}

fn sort_into<T: Copy>(items: impl Iterator<Item = T> + Clone, key: impl Fn(&T) -> u64, out: &mut [T]) {
    let starts = deal(items, &key, out.len().clamp(2, PIECE).ilog2() + 1, out);
    // Identical rows crowd a bucket, where insertion could take quadratic time.
    for crowded in starts.windows(2).filter(|limits| limits[1] - limits[0] > 16) {
        out[crowded[0]..crowded[1]].sort_unstable_by_key(&key);
    }
    for next in 1..out.len() {
        let (item, mut place) = (out[next], next);
        while place > 0 && key(&out[place - 1]) > key(&item) {
            out[place] = out[place - 1];
            place -= 1;
        }
        out[place] = item;
    }
}

/// Orders `items` by the top `bits` of their keys, and returns where each bucket starts.
fn deal<T: Copy>(
    items: impl Iterator<Item = T> + Clone,
    key: impl Fn(&T) -> u64,
    bits: u32,
    out: &mut [T],
) -> Vec<usize> {
    let bucket = |item: &T| (key(item) >> (64 - bits)) as usize;
    let mut next = vec![0; (1 << bits) + 2];
    items.clone().for_each(|item| next[bucket(&item) + 2] += 1);
    let mut total = 0;
    for count in &mut next {
        total += *count;
        *count = total;
    }
    items.for_each(|item| {
        let place = &mut next[bucket(&item) + 1];
        out[*place] = item;
        *place += 1;
    });
    next
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::random::mix;

    #[test]
    fn agrees_with_the_standard_sort() {
        for (len, distinct) in [(0, 1), (1, 1), (100, 1000), (5000, 7), (100_000, u64::MAX), (100_000, 300)] {
            let mut keys: Vec<u64> = (0..len).map(|row| mix(mix(row, 1) % distinct, 0)).collect();
            let sorted = sorted_by_hash(keys.len(), |row| keys[row], |&key| key);
            keys.sort_unstable();
            assert_eq!(sorted, keys);
        }
    }
}
