//! The paper's features: quarters of each number's range, and one flag for each level of text.

use std::ops::Range;

use crate::error::{Error, Result};
use crate::kernels::bitmap::{BitMatrix, pack_equal};
use crate::kernels::float::{from_ordered, ordered};
use crate::kernels::parallel;
use crate::kernels::simd::vectorized;
use crate::rules::condition::{Condition, Test};
use crate::table::Group;
use crate::table::column::{BLOCK, Column, MISSING_FLAG};
use crate::table::levels::Levels;
use crate::table::values::Values;

const MAX_LEVELS: usize = 1000;
const MISSING_QUARTER: u8 = 4;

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
}

impl Bins {
    /// Bit `i` of each bitmap stands for row `order[i]`.
    pub fn new(group: &Group, order: &[u32]) -> Result<Self> {
        let columns = parallel::map(group.cells(), &group.features, |&column| ColumnBins::new(column, order));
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
        pack_equal(&reordered(bytemuck::cast_slice(group.labeled), order), 1, &mut labels);
        Ok(Self { matrix: BitMatrix::new(columns.into_iter().map(|column| column.words).collect(), labels), bins })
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
    fn new(column: Column, order: &[u32]) -> Result<Self> {
        let mut bins = Self::default();
        match column.values() {
            Values::Numbers(_) => {
                let quarter = |code| if code == MISSING_QUARTER { Meaning::Missing } else { Meaning::Quarter(code) };
                bins.add_feature(&reordered(&quarters(column), order), &[0, 1, 2, 3, 4].map(quarter));
            }
            Values::Flags(bits) => {
                let meanings = [Meaning::Flag(false), Meaning::Flag(true), Meaning::Missing];
                bins.add_feature(&reordered(&column.flags(bits), order), &meanings);
            }
            Values::Text(_) => {
                let Levels { levels, codes } = Levels::new(column, order);
                let missing = levels.iter().position(|level| level.is_missing()).map_or(u32::MAX, |code| code as u32);
                let mut known: Vec<u32> = (0..levels.len() as u32).filter(|&code| code != missing).collect();
                if known.len() > MAX_LEVELS {
                    return Err(Error::TooManyLevels { column: column.name().to_owned(), limit: MAX_LEVELS });
                }
                known.sort_unstable_by_key(|&code| column.text(levels[code as usize].row as usize));
                let mut flags = vec![0; codes.len()];
                for level in known {
                    vectorized!(_ => for (flag, &code) in flags.iter_mut().zip(&codes) {
                        *flag = if code == missing { MISSING_FLAG } else { u8::from(code == level) };
                    });
                    let [other, same] =
                        [false, true].map(|equal| Meaning::Level { row: levels[level as usize].row, equal });
                    bins.add_feature(&flags, &[other, same, Meaning::Missing]);
                }
            }
        }
        Ok(bins)
    }

    /// Adds the occupied bins of a feature, unless it has only one.
    fn add_feature(&mut self, codes: &[u8], meanings: &[Meaning]) {
        let (first_word, first_bin) = (self.words.len(), self.meanings.len());
        self.words.reserve(meanings.len() * codes.len().div_ceil(64));
        self.meanings.reserve(meanings.len());
        for (code, &meaning) in meanings.iter().enumerate() {
            let start = self.words.len();
            pack_equal(codes, code as u8, &mut self.words);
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

fn reordered(codes: &[u8], order: &[u32]) -> Vec<u8> {
    order.iter().map(|&row| codes[row as usize]).collect()
}

/// Which quarter of the column's finite range each value is in.
fn quarters(column: Column) -> Vec<u8> {
    let mut buffer = Vec::new();
    let (mut low, mut high) = (i64::MAX, i64::MIN);
    for block in column.blocks() {
        let values = block.read(&mut buffer);
        (low, high) = vectorized!(_ => {
            let (mut low, mut high) = (low, high);
            for value in values {
                let (bits, finite) = (ordered(*value), value.is_finite());
                low = low.min(if finite { bits } else { i64::MAX });
                high = high.max(if finite { bits } else { i64::MIN });
            }
            (low, high)
        });
    }
    let [min, max] = if low <= high { [low, high].map(from_ordered) } else { [0.0; 2] };
    let range = if max > min { (max - min).min(f64::MAX) } else { 1.0 };
    let mut codes = vec![0; column.len];
    for (block, codes) in column.blocks().zip(codes.chunks_mut(BLOCK)) {
        let values = block.read(&mut buffer);
        vectorized!(_ => for (code, value) in codes.iter_mut().zip(values) {
            let scaled = (value - min) / range;
            let quarter = u8::from(scaled >= 0.25) + u8::from(scaled >= 0.5) + u8::from(scaled >= 0.75);
            *code = if value.is_nan() { MISSING_QUARTER } else { quarter };
        });
    }
    codes
}
