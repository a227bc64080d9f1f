//! Columns as small ordered codes. Scale, outliers and types end here.

use foldhash::HashMap;

use super::binning::Binning;
use super::matrix::TOP_CODE;
use super::trial::Trial;
use crate::kernels::random::mix;
use crate::kernels::simd::vectorized;
use crate::table::column::{Column, MISSING_FLAG};
use crate::table::levels::{Level, Levels};
use crate::table::numerals;
use crate::table::values::{Values, number_key};

/// The most levels of a text column that get an encoded feature of their own.
const MOST_FLAGS: usize = 6;
/// A level with fewer rows than this says nothing that a held-out row could use.
const FEWEST_ROWS_PER_LEVEL: u32 = 3;
/// A level gets a flag if it has one in this many rows: among few levels, and among many, whose rate says most.
const ROWS_PER_FLAGGED: [usize; 2] = [100, 6];
/// Text spells numbers if most of this many levels do.
const TRIED_LEVELS: usize = 32;

/// Whole numbers are tried as codes given this many labels, in this many cells by their hashes.
const FEWEST_LABELS_FOR_CODES: u32 = 100;
const CODE_CELLS: usize = 2048;

/// How one column is coded.
#[derive(Clone)]
pub enum Coding {
    Number(Binning),
    Flag,
    /// A flag for each common level. If that leaves much unsaid, each tree also learns the levels' label rates.
    Text {
        common: Vec<u64>,
        index: LevelIndex,
        /// Numbers, and text that spells them, are binned too. Whether they are amounts or codes is left to the trees.
        spelled: Option<Binning>,
    },
}

/// Numbers the keys of levels from 1.
#[derive(Clone)]
pub struct LevelIndex {
    pub keys: Vec<u64>,
    numbers: HashMap<u64, u32>,
}

impl From<Vec<u64>> for LevelIndex {
    fn from(keys: Vec<u64>) -> Self {
        Self { numbers: keys.iter().copied().zip(1..).collect(), keys }
    }
}

/// A column's codes for some rows.
#[derive(Clone, Default)]
pub struct Coded {
    /// One run of codes for each encoded feature.
    pub encoded: Vec<u8>,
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
                let mut coded = Coded::default();
                let binning = Binning::learn(values, &mut coded.encoded);
                (Self::Number(binning), coded)
            }
            Values::Text(_) => Self::learn_text(column, rows),
        }
    }

    /// What `learn` gave, unless the labels show that its numbers are codes.
    pub fn tried(learned: (Self, Coded), column: Column, rows: &[u32], trial: &Trial) -> (Self, Coded) {
        let is_number = matches!(learned.0, Self::Number(_)) && !column.source.is_time;
        if is_number && are_codes(column, rows, &learned.1.encoded, trial) {
            Self::learn_text(column, rows)
        } else {
            learned
        }
    }

    fn learn_text(column: Column, rows: &[u32]) -> (Self, Coded) {
        let Levels { levels, codes } = Levels::new(column, rows);
        let mut usable: Vec<usize> =
            (0..levels.len()).filter(|&at| levels[at].count >= FEWEST_ROWS_PER_LEVEL).collect();
        usable.sort_unstable_by_key(|&at| (std::cmp::Reverse(levels[at].count), levels[at].key));
        let spelled = spelled_numbers(column, &levels);
        let is_many = usable.len() > 2 * MOST_FLAGS || spelled.is_some();
        let fewest_rows = rows.len() / ROWS_PER_FLAGGED[usize::from(is_many)];
        let n_frequent = usable.partition_point(|&at| levels[at].count as usize >= fewest_rows);
        let common = &usable[..n_frequent.min(if levels.len() == 2 { 1 } else { MOST_FLAGS })];
        // One level without a flag is told by all the others.
        let rated = if usable.len() > (common.len() + 1).min(4) { &usable[..] } else { &[] };

        let mut coded = Coded::default();
        for &flagged in common {
            coded.encoded.extend(codes.iter().map(|&code| u8::from(code == flagged as u32)));
        }
        if !rated.is_empty() {
            let mut numbers = vec![0; levels.len()];
            rated.iter().zip(1..).for_each(|(&at, number)| numbers[at] = number);
            coded.levels = codes.iter().map(|&code| numbers[code as usize]).collect();
        }
        let spelled = spelled.map(|numbers| {
            let values: Vec<f64> = codes.iter().map(|&code| numbers[code as usize]).collect();
            Binning::learn(&values, &mut coded.encoded)
        });
        let keys = |chosen: &[usize]| chosen.iter().map(|&at| levels[at].key).collect::<Vec<u64>>();
        (Self::Text { common: keys(common), index: keys(rated).into(), spelled }, coded)
    }

    pub fn apply(&self, column: Column, rows: &[u32]) -> Coded {
        let mut buffer = Vec::new();
        let encoded = match (self, column.values()) {
            (Self::Text { common, index, spelled }, _) => {
                let mut coded = text_codes(column.gather_keys(rows, &mut buffer), common, index);
                if let Some(binning) = spelled {
                    binning.code(&spelled_at(column, rows), &mut coded.encoded);
                }
                return coded;
            }
            (Self::Number(binning), _) => {
                let mut encoded = Vec::new();
                binning.code(column.gather(rows, &mut buffer), &mut encoded);
                encoded
            }
            (Self::Flag, Values::Flags(bits)) if let Some(run) = column.run(rows) => {
                run.flags(bits).into_iter().map(flag_code).collect()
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
        Coded { encoded, levels: Vec::new() }
    }

    pub fn n_encoded(&self) -> usize {
        match self {
            Self::Number(binning) => binning.n_encoded(),
            Self::Flag => 1,
            Self::Text { common, spelled, .. } => common.len() + spelled.as_ref().map_or(0, Binning::n_encoded),
        }
    }

    /// How many codes a number has.
    pub fn n_bins(&self) -> Option<usize> {
        match self {
            Self::Number(binning) => Some(binning.n_bins()),
            _ => None,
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

/// Each level's number, if there are more than two and most spell one.
fn spelled_numbers(column: Column, levels: &[Level]) -> Option<Vec<f64>> {
    let rows: Vec<u32> = levels.iter().map(|level| level.row).collect();
    let tried = spelled_at(column, &rows[..rows.len().min(TRIED_LEVELS)]);
    let n_spelled = tried.iter().filter(|number| !number.is_nan()).count();
    (n_spelled > (tried.len() / 2).max(2)).then(|| spelled_at(column, &rows))
}

fn spelled_at(column: Column, rows: &[u32]) -> Vec<f64> {
    match column.values() {
        Values::Text(_) => {
            rows.iter().map(|&row| column.text(row as usize).map_or(f64::NAN, numerals::parse)).collect()
        }
        _ => column.gather(rows, &mut Vec::new()).to_vec(),
    }
}

/// Whether whole numbers say far more one by one than in their `bins`, as postcodes do.
fn are_codes(column: Column, rows: &[u32], bins: &[u8], trial: &Trial) -> bool {
    let is_whole = |value: &f64| value.is_nan() || *value == *value as i64 as f64;
    let (first, mut buffer) = (&rows[..rows.len().min(TRIED_LEVELS)], Vec::new());
    if trial.count.labeled < FEWEST_LABELS_FOR_CODES || !column.gather(first, &mut buffer).iter().all(is_whole) {
        return false;
    }
    let values = column.gather(&trial.rows.iter().map(|&row| rows[row]).collect::<Vec<_>>(), &mut buffer);
    let binned = trial.explained(usize::from(TOP_CODE) + 1, trial.rows.iter().map(|&row| bins[row].into()));
    // Missing values have a flag of their own, so they are dealt at random.
    let key = |(&row, &value): (&usize, &f64)| if value.is_nan() { row as u64 } else { number_key(value) };
    trial.gain(
        CODE_CELLS,
        trial.rows.iter().zip(values).map(|one| (mix(key(one), 0) as usize % CODE_CELLS) as u32),
        binned,
    ) > 0.0
}

fn text_codes(keys: &[u64], common: &[u64], index: &LevelIndex) -> Coded {
    let mut encoded = vec![0; keys.len() * common.len()];
    for (feature, &level) in encoded.chunks_mut(keys.len().max(1)).zip(common) {
        vectorized!(_ => for (flag, &key) in feature.iter_mut().zip(keys) {
            *flag = u8::from(key == level);
        });
    }
    let level = |key| index.numbers.get(key).copied().unwrap_or(0);
    Coded { encoded, levels: if index.keys.is_empty() { Vec::new() } else { keys.iter().map(level).collect() } }
}
