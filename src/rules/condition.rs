//! One clause of a rule: which rows it holds for, and how it reads.

use crate::kernels::bitmap::pack_equal;
use crate::table::column::{BLOCK, Column};
use crate::table::values::MISSING;

/// A longer list of levels would not be read.
pub const MOST_LEVELS_IN_A_SET: usize = 8;

#[derive(Clone, Debug, PartialEq)]
pub enum Test {
    Missing,
    Present,
    Flag(bool),
    /// `above < value <= up_to`, for the limits that are given.
    Between {
        above: Option<f64>,
        up_to: Option<f64>,
    },
    /// Text equal to that of one of these rows.
    OneOf(Vec<u32>),
    /// Text other than that of this row.
    Not(u32),
}

impl Test {
    /// A range whose ends may lie anywhere in the gaps between two observed values.
    pub fn between_gaps(column: Column, below: Option<(f64, f64)>, above: Option<(f64, f64)>) -> Self {
        let roundest = |gap| roundest(gap, column.source.is_time);
        match (below, above) {
            (None, None) => Self::Present,
            _ => Self::Between { above: below.map(roundest), up_to: above.map(roundest) },
        }
    }
}

/// The roundest number from `low` up to, but not including, `high`. Times are in microseconds.
fn roundest((low, high): (f64, f64), is_time: bool) -> f64 {
    let middle = low / 2.0 + high / 2.0;
    let days_to_seconds = [86_400e6, 3600e6, 60e6, 1e6].map(|step| (middle / step).round() * step);
    if let Some(time) = days_to_seconds.into_iter().find(|time| is_time && (low..high).contains(time)) {
        return time;
    }
    if low.fract() == 0.0 && high.fract() == 0.0 && high - low < 10.0 {
        return low;
    }
    let rounded = (0..17).filter_map(|digits| format!("{middle:.digits$e}").parse().ok());
    rounded.into_iter().find(|value| (low..high).contains(value)).unwrap_or(low)
}

#[derive(Clone, Debug, PartialEq)]
pub struct Condition {
    /// An index into the group's features.
    pub column: usize,
    pub test: Test,
}

impl Test {
    /// Marks with 1 each row that passes, given the column's `keys` for those rows.
    pub fn mark(&self, column: Column, keys: &[u64], marks: &mut [u8]) {
        fn each(keys: &[u64], marks: &mut [u8], passes: impl Fn(u64) -> bool) {
            crate::kernels::simd::vectorized!(_ => for (mark, &key) in marks.iter_mut().zip(keys) {
                *mark = u8::from(passes(key));
            });
        }
        match self {
            Self::Missing => each(keys, marks, |key| key == MISSING),
            Self::Present => each(keys, marks, |key| key != MISSING),
            Self::Flag(set) => each(keys, marks, |key| key == f64::from(*set).to_bits()),
            Self::Between { above, up_to } => {
                let (low, high) = (above.map_or(f64::NEG_INFINITY, f64::next_up), up_to.unwrap_or(f64::INFINITY));
                each(keys, marks, |key| (f64::from_bits(key) >= low) & (f64::from_bits(key) <= high));
            }
            Self::OneOf(rows) => {
                let wanted: [u64; MOST_LEVELS_IN_A_SET] =
                    std::array::from_fn(|nth| column.identity(rows[nth % rows.len()] as usize));
                each(keys, marks, |key| wanted.iter().fold(false, |found, &level| found | (level == key)));
            }
            Self::Not(row) => {
                let unwanted = column.identity(*row as usize);
                each(keys, marks, |key| (key != unwanted) & (key != MISSING));
            }
        }
    }

    /// The bitmap of all rows of `column` that pass.
    pub fn rows(&self, column: Column) -> Vec<u64> {
        let (mut words, mut buffer, mut marks) = (Vec::new(), Vec::new(), [0; BLOCK]);
        for block in column.blocks() {
            self.mark(column, block.keys(&mut buffer), &mut marks);
            pack_equal(&marks[..block.len], 1, &mut words);
        }
        words
    }

    pub fn describe(&self, column: Column) -> String {
        let name = column.name();
        let is_plain = name.chars().all(|letter| letter.is_alphanumeric() || "_.[]".contains(letter));
        let name =
            if is_plain && !name.is_empty() { name.to_owned() } else { format!("`{}`", name.replace('`', "``")) };
        let show = |value: f64| match &column.source.show {
            Some(show) if value.is_finite() => show(value),
            _ if value != 0.0 && !(1e-5..1e16).contains(&value.abs()) => format!("{value:e}"),
            // Adding zero turns -0.0 into 0.0.
            _ => (value + 0.0).to_string(),
        };
        let text = |row: u32| column.text(row as usize).unwrap_or_default();
        match self {
            Self::Missing => format!("{name} is missing"),
            Self::Present | Self::Between { above: None, up_to: None } => format!("{name} is not missing"),
            Self::Flag(set) => format!("{name} = {set}"),
            Self::Between { above: Some(low), up_to: None } => format!("{name} > {}", show(*low)),
            Self::Between { above: None, up_to: Some(high) } => format!("{name} <= {}", show(*high)),
            Self::Between { above: Some(low), up_to: Some(high) } => {
                format!("{} < {name} <= {}", show(*low), show(*high))
            }
            Self::Not(row) => format!("{name} != {:?}", text(*row)),
            Self::OneOf(rows) if rows.len() == 1 => format!("{name} = {:?}", text(rows[0])),
            Self::OneOf(rows) => {
                let mut levels: Vec<String> = rows.iter().map(|&row| format!("{:?}", text(row))).collect();
                levels.sort_unstable();
                format!("{name} in [{}]", levels.join(", "))
            }
        }
    }
}
