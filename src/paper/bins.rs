//! The paper's features: quarters of each number's range, and one flag for each level of text.

use std::ops::Range;

use super::codes::Codes;
use super::quarters::{MISSING_QUARTER, quarters};
use crate::error::{Error, Result};
use crate::kernels::bitmap::{BitMatrix, Word, pack_equal};
use crate::kernels::parallel;
use crate::rules::condition::{Condition, Test};
use crate::stats::Count;
use crate::table::Group;
use crate::table::column::{BLOCK, Column};
use crate::table::levels::Levels;
use crate::table::values::Values;

const MAX_LEVELS: usize = 1000;

#[derive(Clone, Copy)]
enum Meaning {
    Quarter(u8),
    Flag(bool),
    Level { row: u32, equal: bool },
    Missing,
}

/// One column's occupied bins.
#[derive(Default)]
struct ColumnBins {
    words: Vec<u64>,
    meanings: Vec<Meaning>,
    /// Where each feature's bins end. Text makes several features.
    ends: Vec<usize>,
}

struct Bin {
    column: usize,
    meaning: Meaning,
    feature: Range<usize>,
}

/// A bitmap for each occupied bin, with each feature's bins side by side in the paper's order.
pub struct Bins {
    pub matrix: BitMatrix,
    bins: Vec<Bin>,
    /// How many bins each feature has.
    sizes: Vec<u8>,
}

impl Bins {
    /// Bit `i` of each bitmap stands for row `order[i]`.
    pub fn new(group: &Group, mut codes: Codes, order: &[u32]) -> Result<Self> {
        codes.reorder(order);
        let of_column = |(index, &column)| ColumnBins::new(column, &codes, index);
        let columns = parallel::map(group.cells(), group.features.iter().enumerate(), of_column);
        let columns = columns.into_iter().collect::<Result<Vec<_>>>()?;
        let n_bins = columns.iter().map(|column| column.meanings.len()).sum();
        let mut bins = Vec::with_capacity(n_bins);
        for (column, found) in columns.iter().enumerate() {
            let offset = bins.len();
            for &end in &found.ends {
                let feature = bins.len()..offset + end;
                let meanings = &found.meanings[feature.start - offset..end];
                bins.extend(meanings.iter().map(|&meaning| Bin { column, meaning, feature: feature.clone() }));
            }
        }
        let mut labels = Vec::new();
        pack_equal(&order.iter().map(|&row| group.labeled[row as usize].into()).collect::<Vec<u8>>(), 1, &mut labels);
        let runs = columns.into_iter().map(|column| column.words).collect();
        let matrix = BitMatrix::new(runs, labels, |bin| bin + 1 < bins[bin].feature.end);
        let sizes = bins.chunk_by(|a, b| a.feature == b.feature).map(|feature| feature.len() as u8).collect();
        Ok(Self { matrix, bins, sizes })
    }

    /// Fills `out` with the count of `subset` in each bin. A feature's last bin has what the others leave of `total`.
    pub fn count(&self, subset: &[Word], total: Count, out: &mut Vec<Count>) {
        self.matrix.count(subset, out);
        let (mut counted, mut end) = (out.len(), self.bins.len());
        out.resize(end, total);
        let out = out.as_mut_slice();
        for &size in self.sizes.iter().rev() {
            let (last, mut rest) = (end - 1, total);
            end = last;
            for _ in 1..size {
                (counted, end) = (counted - 1, end - 1);
                (out[end], rest) = (out[counted], rest - out[counted]);
            }
            out[last] = rest;
        }
    }

    /// All bins of the feature that `bin` belongs to.
    pub fn feature(&self, bin: usize) -> Range<usize> {
        self.bins[bin].feature.clone()
    }

    pub fn features(&self) -> impl Iterator<Item = Range<usize>> {
        let starting_at = |bin: usize| self.bins.get(bin).map(|bin| bin.feature.clone());
        std::iter::successors(starting_at(0), move |feature| starting_at(feature.end))
    }

    /// What a bin says, in the column's own units.
    pub fn condition(&self, group: &Group, bin: usize) -> Condition {
        let Bin { column, meaning, .. } = self.bins[bin];
        let test = match meaning {
            Meaning::Missing => Test::Missing,
            Meaning::Flag(set) => Test::Flag(set),
            Meaning::Level { row, equal: true } => Test::OneOf(vec![row]),
            Meaning::Level { row, equal: false } => Test::Not(row),
            Meaning::Quarter(quarter) => {
                let (codes, mut buffer) = (quarters(group.features[column]), Vec::new());
                let mut spans = [(f64::NAN, f64::NAN); 5];
                for (block, codes) in group.features[column].blocks().zip(codes.chunks(BLOCK)) {
                    for (&value, &code) in block.read(&mut buffer).iter().zip(codes) {
                        let (low, high) = &mut spans[usize::from(code)];
                        (*low, *high) = (low.min(value), high.max(value));
                    }
                }
                let (quarter, occupied) = (usize::from(quarter), |span: &&(f64, f64)| !span.0.is_nan());
                let (low, high) = spans[quarter];
                let below = spans[..quarter].iter().rfind(occupied).map(|span| (span.1, low));
                let above = spans[quarter + 1..].iter().find(occupied).map(|span| (high, span.0));
                Test::between_gaps(group.features[column], below, above)
            }
        };
        Condition { column, test }
    }
}

impl ColumnBins {
    fn new(column: Column, all: &Codes, index: usize) -> Result<Self> {
        let mut bins = Self::default();
        match column.values() {
            Values::Numbers(_) => {
                let quarter = |code| if code == MISSING_QUARTER { Meaning::Missing } else { Meaning::Quarter(code) };
                bins.add_feature(&all.small(index), &[0, 1, 2, 3, 4].map(quarter));
            }
            Values::Flags(_) => {
                let meanings = [Meaning::Flag(false), Meaning::Flag(true), Meaning::Missing];
                bins.add_feature(&all.small(index), &meanings);
            }
            Values::Text(_) => {
                let Levels { levels, codes } = all.text(index);
                let missing = levels.iter().position(|level| level.is_missing()).map_or(u32::MAX, |code| code as u32);
                let mut known: Vec<u32> = (0..levels.len() as u32).filter(|&code| code != missing).collect();
                if known.len() > MAX_LEVELS {
                    return Err(Error::TooManyLevels { column: column.name().to_owned(), limit: MAX_LEVELS });
                }
                known.sort_unstable_by_key(|&code| column.text(levels[code as usize].row as usize));
                let n_words = codes.len().div_ceil(64);
                let mut members = vec![0u64; levels.len() * n_words];
                for (word, codes) in codes.chunks(64).enumerate() {
                    codes
                        .iter()
                        .enumerate()
                        .for_each(|(bit, &code)| members[code as usize * n_words + word] |= 1 << bit);
                }
                let (none, rows_of) = (vec![0; n_words], |code: u32| members.chunks(n_words.max(1)).nth(code as usize));
                let missing = rows_of(missing).unwrap_or(&none);
                for level in known {
                    let (row, same) = (levels[level as usize].row, rows_of(level).unwrap_or(&none));
                    let [unequal, equal] = [false, true].map(|equal| Meaning::Level { row, equal });
                    let others = Word::span(0..codes.len()).zip(same).zip(missing);
                    bins.add_bitmaps(n_words, &[unequal, equal, Meaning::Missing], |bin, words| match bin {
                        0 => words.extend(others.clone().map(|((all, same), missing)| all.rows & !same & !missing)),
                        1 => words.extend(same),
                        _ => words.extend(missing),
                    });
                }
            }
        }
        Ok(bins)
    }

    fn add_feature(&mut self, codes: &[u8], meanings: &[Meaning]) {
        self.add_bitmaps(codes.len().div_ceil(64), meanings, |code, words| pack_equal(codes, code as u8, words));
    }

    /// Adds the occupied bins of a feature, unless it has only one. `append` writes a bin's bitmap.
    fn add_bitmaps(&mut self, n_words: usize, meanings: &[Meaning], append: impl Fn(usize, &mut Vec<u64>)) {
        let (first_word, first_bin) = (self.words.len(), self.meanings.len());
        self.words.reserve(meanings.len() * n_words);
        self.meanings.reserve(meanings.len());
        for (code, &meaning) in meanings.iter().enumerate() {
            let start = self.words.len();
            append(code, &mut self.words);
            if self.words[start..].iter().any(|&word| word != 0) {
                self.meanings.push(meaning);
            } else {
                self.words.truncate(start);
            }
        }
        if self.meanings.len() - first_bin > 1 {
            self.ends.push(self.meanings.len());
        } else {
            self.words.truncate(first_word);
            self.meanings.truncate(first_bin);
        }
    }
}
