//! Split counting: AND and population count of one subset against many bitmaps.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::u64x8;

use crate::kernels::parallel;
use crate::kernels::simd::vectorized;
use crate::stats::Count;

const TILE: usize = 8;
const TILES_AT_ONCE: usize = 4;

/// 64 rows of a subset. A subset lists only the words in which it has rows, so small ones are cheap.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C, packed(4))]
pub struct Word {
    pub index: u32,
    pub rows: u64,
}

impl Word {
    /// The subset of the rows in `range`.
    pub fn span(range: Range<usize>) -> impl Iterator<Item = Word> + Clone {
        let below = |row: usize, index: usize| !u64::MAX.unbounded_shl(row.saturating_sub(index * 64).min(64) as u32);
        (range.start / 64..range.end.div_ceil(64))
            .map(move |index| Word { index: index as u32, rows: below(range.end, index) & !below(range.start, index) })
            .filter(|word| word.rows != 0)
    }
}

/// Bitmaps over the same rows.
pub struct BitMatrix {
    runs: Vec<Vec<u64>>,
    /// Each bitmap's run, and where in it the bitmap starts.
    places: Vec<(usize, usize)>,
    /// The counted bitmaps again, interleaved in tiles of eight so that one vector holds a word of each.
    tiles: Vec<Vec<[u64; TILE]>>,
    n_counted: usize,
    labels: Vec<u64>,
}

impl BitMatrix {
    /// Each run holds any number of bitmaps end to end, each as long as `labels`. `count` skips those whose index
    /// fails `is_counted`.
    pub fn new(runs: Vec<Vec<u64>>, labels: Vec<u64>, is_counted: impl Fn(usize) -> bool) -> Self {
        let words = labels.len().max(1);
        let mut places = Vec::with_capacity(runs.iter().map(Vec::len).sum::<usize>() / words);
        for (index, run) in runs.iter().enumerate() {
            places.extend((0..run.len()).step_by(words).map(|start| (index, start)));
        }
        let mut counted = Vec::with_capacity(places.len());
        counted.extend((0..places.len()).filter(|&index| is_counted(index)).map(|index| places[index]));
        let tiles = parallel::map(counted.len() * words, counted.chunks(TILE), |eight| {
            // A last tile that is not full repeats a bitmap, whose counts nobody reads.
            let bitmaps: [&[u64]; TILE] = std::array::from_fn(|lane| {
                let (run, start) = eight[lane.min(eight.len() - 1)];
                &runs[run][start..][..words]
            });
            (0..words).map(|index| std::array::from_fn(|lane| bitmaps[lane][index])).collect()
        });
        Self { runs, places, tiles, n_counted: counted.len(), labels }
    }

    fn bitmap(&self, index: usize) -> &[u64] {
        let (run, start) = self.places[index];
        &self.runs[run][start..][..self.labels.len()]
    }

    pub fn total(&self, subset: &[Word]) -> Count {
        let labeled = |word: &Word| (word.rows & self.labels[word.index as usize]).count_ones();
        Count {
            rows: subset.iter().map(|word| word.rows.count_ones()).sum(),
            labeled: subset.iter().map(labeled).sum(),
        }
    }

    /// Fills `out` with the count of `subset` within each counted bitmap.
    pub fn count(&self, subset: &[Word], out: &mut Vec<Count>) {
        out.clear();
        out.resize(self.tiles.len() * TILE, Count::default());
        // Folds seldom share out evenly between cores, so an idle core takes tiles.
        let shares = self.tiles.chunks(TILES_AT_ONCE).zip(out.chunks_mut(TILES_AT_ONCE * TILE));
        parallel::map(subset.len() * self.tiles.len(), shares, |(tiles, out)| {
            vectorized!(simd => for (tile, counts) in tiles.iter().zip(out.as_chunks_mut().0) {
                *counts = count_tile(simd, tile, &self.labels, subset);
            });
        });
        out.truncate(self.n_counted);
    }

    /// As `count`, for a few bitmaps that share out all rows between them. `total` is the subset's own count.
    ///
    /// Their tiles would be mostly other bitmaps, and far more to fetch.
    pub fn count_parts(&self, subset: &[Word], total: Count, bitmaps: Range<usize>, out: &mut Vec<Count>) {
        out.clear();
        let (mut first, last) = (bitmaps.start, bitmaps.end - 1);
        while first < last {
            match last - first {
                1 | 2 => out.extend(self.count_together::<1>(subset, first)),
                _ => out.extend(self.count_together::<3>(subset, first)),
            }
            first = bitmaps.start + out.len();
        }
        out.push(total - out.iter().copied().sum());
    }

    /// Counts `N` bitmaps from `first` on in one pass, so that their fetches overlap.
    fn count_together<const N: usize>(&self, subset: &[Word], first: usize) -> [Count; N] {
        let (bitmaps, labels): ([&[u64]; N], _) =
            (std::array::from_fn(|nth| self.bitmap(first + nth)), &self.labels[..]);
        vectorized!(_ => {
            let mut counts = [Count::default(); N];
            for word in subset {
                let labeled = labels[word.index as usize];
                for (count, bitmap) in counts.iter_mut().zip(bitmaps) {
                    let inside = word.rows & bitmap[word.index as usize];
                    count.rows += inside.count_ones();
                    if labeled != 0 {
                        count.labeled += (inside & labeled).count_ones();
                    }
                }
            }
            counts
        })
    }

    /// The part of `subset` that is in `bitmap`.
    pub fn narrow<'a>(&self, subset: &[Word], bitmap: usize, buffer: &'a mut Vec<Word>) -> &'a [Word] {
        let bitmap = self.bitmap(bitmap);
        buffer.resize(buffer.len().max(subset.len()), Word::default());
        let (kept, mut len) = (buffer.as_mut_slice(), 0);
        for word in subset {
            let rows = word.rows & bitmap[word.index as usize];
            kept[len] = Word { index: word.index, rows };
            len += usize::from(rows != 0);
        }
        &kept[..len]
    }

    /// The first row of `subset` that is in `bitmap`.
    pub fn first_row(&self, subset: &[Word], bitmap: usize) -> Option<u32> {
        let bitmap = self.bitmap(bitmap);
        subset.iter().find_map(|word| {
            let rows = word.rows & bitmap[word.index as usize];
            (rows != 0).then(|| word.index * 64 + rows.trailing_zeros())
        })
    }
}

#[inline(always)]
pub fn count_tile<S: Simd>(simd: S, tile: &[[u64; TILE]], labels: &[u64], subset: &[Word]) -> [Count; TILE] {
    let (mut rows, mut labeled) = (u64x8::splat(simd, 0), u64x8::splat(simd, 0));
    let labels = &labels[..tile.len()];
    for word in subset {
        let inside = u64x8::from_slice(simd, &tile[word.index as usize]) & word.rows;
        rows += inside.count_ones();
        if labels[word.index as usize] != 0 {
            labeled += (inside & labels[word.index as usize]).count_ones();
        }
    }
    let (rows, labeled) = (rows.to_array(), labeled.to_array());
    std::array::from_fn(|lane| Count { rows: rows[lane] as u32, labeled: labeled[lane] as u32 })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::random::Random;
    use crate::kernels::simd::at_every_level;

    #[test]
    fn every_level_counts_as_a_naive_loop_does() {
        let mut random = Random::new(1);
        for (width, words) in [(1, 1), (8, 3), (13, 40), (30, 9)] {
            let mut bitmap = || (0..words).map(|_| random.bits() & random.bits()).collect::<Vec<u64>>();
            let (bitmaps, labels): (Vec<_>, _) = ((0..width).map(|_| bitmap()).collect(), bitmap());
            let matrix = BitMatrix::new(bitmaps.clone(), labels.clone(), |index| index != 5);
            let has = |bitmap: &[u64], row: usize| bitmap[row / 64] >> (row % 64) & 1 == 1;
            let range = 5..words * 64 - 3;
            let subset = matrix.narrow(&Word::span(range.clone()).collect::<Vec<_>>(), 0, &mut Vec::new()).to_vec();
            let rows: Vec<usize> = range.filter(|&row| has(&bitmaps[0], row)).collect();
            let naive = |bitmap: &Vec<u64>| -> Count {
                rows.iter().filter(|&&row| has(bitmap, row)).map(|&row| has(&labels, row)).collect()
            };
            at_every_level(|level| {
                let mut counts = Vec::new();
                matrix.count(&subset, &mut counts);
                assert_eq!(
                    counts,
                    (0..width).filter(|&index| index != 5).map(|index| naive(&bitmaps[index])).collect::<Vec<_>>(),
                    "{level}"
                );
                let parts = BitMatrix::new(
                    vec![labels.clone(), labels.iter().map(|word| !word).collect()],
                    labels.clone(),
                    |_| true,
                );
                parts.count_parts(&subset, matrix.total(&subset), 0..2, &mut counts);
                let labeled = naive(&labels);
                assert_eq!(counts, [labeled, Count { rows: rows.len() as u32 - labeled.rows, labeled: 0 }], "{level}");
            });
            let (mut counts, n_parts) = (Vec::new(), width.min(5));
            matrix.count_parts(&subset, Count { rows: u32::MAX, labeled: u32::MAX }, 0..n_parts, &mut counts);
            assert_eq!(counts[..n_parts - 1], bitmaps[..n_parts - 1].iter().map(naive).collect::<Vec<_>>());
            assert_eq!(matrix.first_row(&subset, 0), Some(rows[0] as u32));
        }
    }
}
