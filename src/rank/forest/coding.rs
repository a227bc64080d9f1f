//! Columns as small ordered codes. Scale, outliers and types end here.

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, i64x8};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::matrix::TOP_CODE;
use crate::kernels::float::{from_ordered, ordered};
use crate::kernels::simd::vectorized;
use crate::table::column::{Column, MISSING_FLAG};
use crate::table::levels::Levels;
use crate::table::values::Values;

/// The most levels of a text column that get a lane of their own.
const MOST_FLAGS: usize = 6;
/// A level with fewer rows than this says nothing that a held-out row could use.
const FEWEST_ROWS_PER_LEVEL: u32 = 3;

/// How one column is coded. It is learned without the labels.
#[derive(Serialize, Deserialize)]
pub enum Coding {
    /// The code is the number of edges below the value. Missing values take the middle code and a flag of their own.
    Number {
        edges: Vec<f64>,
        middle: u8,
        has_missing: bool,
    },
    Flag,
    /// A flag for each common level. If that leaves much unsaid, each tree also learns the levels' label rates.
    Text {
        common: Vec<u64>,
        index: LevelIndex,
    },
}

/// Numbers the keys of levels from 1. It is saved as the list of keys.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(from = "Vec<u64>", into = "Vec<u64>")]
pub struct LevelIndex {
    keys: Vec<u64>,
    numbers: HashMap<u64, u32>,
}

impl From<Vec<u64>> for LevelIndex {
    fn from(keys: Vec<u64>) -> Self {
        Self { numbers: keys.iter().copied().zip(1..).collect(), keys }
    }
}

impl From<LevelIndex> for Vec<u64> {
    fn from(index: LevelIndex) -> Self {
        index.keys
    }
}

/// A column's codes for some rows.
#[derive(Default)]
pub struct Coded {
    /// One run of codes for each lane.
    pub lanes: Vec<u8>,
    /// Each row's level, with 0 for the rare ones. Empty unless trees learn the levels' rates.
    pub levels: Vec<u32>,
}

impl Coding {
    /// `rows` must be in a random order, since only the first ones set the edges.
    pub fn learn(column: Column, rows: &[u32]) -> (Self, Coded) {
        let mut buffer = Vec::new();
        match column.values() {
            Values::Flags(_) => (Self::Flag, Self::Flag.apply(column, rows)),
            Values::Numbers(_) => {
                let values = column.gather(rows, &mut buffer);
                let has_missing = values.iter().fold(false, |any, value| any | value.is_nan());
                let (edges, middle) = edges(values);
                let lanes = number_lanes(values, &edges, middle, has_missing);
                (Self::Number { edges, middle, has_missing }, Coded { lanes, levels: Vec::new() })
            }
            Values::Text(_) => {
                let Levels { levels, codes } = Levels::new(column, rows);
                let mut usable: Vec<_> = levels.iter().filter(|level| level.count >= FEWEST_ROWS_PER_LEVEL).collect();
                usable.sort_unstable_by_key(|level| (std::cmp::Reverse(level.count), level.key));
                let n_flags = if levels.len() == 2 { 1 } else { MOST_FLAGS };
                // Among many levels, the rate says most of what the flags would.
                let fewest_rows = rows.len() / if usable.len() > 2 * MOST_FLAGS { 6 } else { 100 };
                let frequent = usable.iter().take_while(|level| level.count as usize >= fewest_rows);
                let common: Vec<u64> = frequent.take(n_flags).map(|level| level.key).collect();
                let is_rated = usable.len() > common.len() + 1 || usable.len() > 4;
                let rated: Vec<u64> = usable.iter().filter(|_| is_rated).map(|level| level.key).collect();
                let index = LevelIndex::from(rated);
                let keys: Vec<u64> = codes.iter().map(|&code| levels[code as usize].key).collect();
                let coded = text_codes(&keys, &common, &index);
                (Self::Text { common, index }, coded)
            }
        }
    }

    pub fn apply(&self, column: Column, rows: &[u32]) -> Coded {
        let mut buffer = Vec::new();
        let lanes = match (self, column.values()) {
            (Self::Text { common, index }, _) => {
                return text_codes(column.gather_keys(rows, &mut buffer), common, index);
            }
            (Self::Number { edges, middle, has_missing }, _) => {
                number_lanes(column.gather(rows, &mut buffer), edges, *middle, *has_missing)
            }
            (Self::Flag, Values::Flags(bits)) if rows.len() * 16 > column.len => {
                let flags = column.flags(bits);
                rows.iter().map(|&row| flag_code(flags[row as usize])).collect()
            }
            (Self::Flag, _) => {
                let flag = |value: f64| if value.is_nan() { MISSING_FLAG } else { value as u8 };
                column.gather(rows, &mut buffer).iter().map(|&value| flag_code(flag(value))).collect()
            }
        };
        Coded { lanes, levels: Vec::new() }
    }

    pub fn n_lanes(&self) -> usize {
        match self {
            Self::Number { has_missing, .. } => 1 + usize::from(*has_missing),
            Self::Flag => 1,
            Self::Text { common, .. } => common.len(),
        }
    }

    /// Whether no code can pass `TOP_CODE`.
    pub fn is_valid(&self) -> bool {
        match self {
            Self::Number { edges, middle, .. } => edges.len() <= TOP_CODE.into() && *middle <= TOP_CODE,
            Self::Flag => true,
            Self::Text { common, .. } => common.len() <= MOST_FLAGS,
        }
    }

    /// How many levels the trees rate, the rare ones as one.
    pub fn n_levels(&self) -> Option<usize> {
        match self {
            Self::Text { index, .. } if !index.keys.is_empty() => Some(index.keys.len() + 1),
            _ => None,
        }
    }
}

/// False, null, true: a missing flag lies between the two.
fn flag_code(flag: u8) -> u8 {
    (flag << 1 | flag >> 1) & 3
}

/// Quantiles that lie closer in the tails, where rare positives are, and the code of the median.
fn edges(values: &[f64]) -> (Vec<f64>, u8) {
    let known = values.iter().filter(|value| !value.is_nan());
    if values.len() <= TOP_CODE.into() {
        // Every value is an edge, so the codes are ranks and nothing needs sorting.
        let edges: Vec<f64> = known.copied().collect();
        let middle = (edges.len() / 2) as u8;
        return (edges, middle);
    }
    let mut sorted: Vec<i64> = known.take(256 + values.len() / 64).map(|&value| ordered(value)).collect();
    sorted.sort_unstable();
    let (Some(&lowest), Some(&median)) = (sorted.first(), sorted.get(sorted.len() / 2)) else { return (Vec::new(), 0) };
    let most = if values.len() > 50_000 { 63 } else { 32 };
    let mut edges = Vec::with_capacity(most + 1);
    if sorted.chunk_by(|a, b| a == b).nth(most).is_none() {
        edges.extend(&sorted);
    } else {
        edges.extend((1..=most).map(|nth| {
            let even = nth as f64 / (most + 1) as f64;
            sorted[(even * even * (3.0 - 2.0 * even) * sorted.len() as f64) as usize]
        }));
    }
    // A rare low value that the first rows lack is still told from a common minimum.
    edges.insert(0, ordered(from_ordered(lowest).next_down()));
    edges.dedup();
    let middle = edges.partition_point(|&edge| edge < median) as u8;
    (edges.into_iter().map(from_ordered).collect(), middle)
}

fn number_lanes(values: &[f64], edges: &[f64], middle: u8, has_missing: bool) -> Vec<u8> {
    const STEP: usize = 32;
    let (whole, rest) = values.as_chunks::<STEP>();
    let mut last = [0.0; STEP];
    last[..rest.len()].copy_from_slice(rest);
    let mut lanes = Vec::with_capacity(values.len() * (1 + usize::from(has_missing)) + STEP);
    lanes.resize(values.len().next_multiple_of(STEP), 0);
    vectorized!(simd => for (index, codes) in lanes.as_chunks_mut::<STEP>().0.iter_mut().enumerate() {
        let chunk = whole.get(index).unwrap_or(&last);
        let (mut values, mut counts) = ([f64x8::splat(simd, 0.0); 4], [i64x8::splat(simd, 0); 4]);
        for part in 0..4 {
            values[part] = f64x8::from_slice(simd, &chunk[8 * part..][..8]);
            counts[part] = values[part].is_nan().to_vector() & i64::from(middle);
        }
        for &edge in edges {
            for part in 0..4 {
                counts[part] -= values[part].simd_gt(edge).to_vector();
            }
        }
        for (codes, counts) in codes.chunks_exact_mut(8).zip(counts) {
            codes.iter_mut().zip(counts.to_array()).for_each(|(code, count)| *code = count as u8);
        }
    });
    lanes.truncate(values.len());
    if has_missing {
        lanes.extend(values.iter().map(|value| u8::from(value.is_nan())));
    }
    lanes
}

fn text_codes(keys: &[u64], common: &[u64], index: &LevelIndex) -> Coded {
    let mut lanes = vec![0; keys.len() * common.len()];
    for (lane, &level) in lanes.chunks_mut(keys.len().max(1)).zip(common) {
        vectorized!(_ => for (flag, &key) in lane.iter_mut().zip(keys) {
            *flag = u8::from(key == level);
        });
    }
    let level = |key| index.numbers.get(key).copied().unwrap_or(0);
    Coded { lanes, levels: if index.keys.is_empty() { Vec::new() } else { keys.iter().map(level).collect() } }
}
