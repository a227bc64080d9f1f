//! The distinct values of a text column.

use foldhash::HashMap;

use super::column::Column;
use super::values::MISSING;

#[derive(Clone, Copy)]
pub struct Level {
    pub key: u64,
    pub count: u32,
    /// A row that has this value.
    pub row: u32,
}

impl Level {
    pub fn is_missing(&self) -> bool {
        self.key == MISSING
    }
}

pub struct Levels {
    /// In order of first appearance. Null is a level too.
    pub levels: Vec<Level>,
    /// For each row that was read, its index in `levels`.
    pub codes: Vec<u32>,
}

impl Levels {
    pub fn new(column: Column, rows: &[u32]) -> Self {
        let (mut levels, mut index) = (Vec::<Level>::new(), HashMap::default());
        let mut buffer = Vec::new();
        let code = |(&key, &row): (&u64, &u32)| {
            let code = *index.entry(key).or_insert_with(|| {
                levels.push(Level { key, count: 0, row });
                levels.len() as u32 - 1
            });
            levels[code as usize].count += 1;
            code
        };
        let codes = column.gather_keys(rows, &mut buffer).iter().zip(rows).map(code).collect();
        Self { levels, codes }
    }
}
