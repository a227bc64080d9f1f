//! The distinct values of a text column.

use foldhash::HashMap;

use super::column::Column;
use super::values::MISSING;

const CACHED: usize = 1024;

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
        // Most columns have few levels, which a small cache finds far sooner than the map does.
        let (mut buffer, mut cache) = (Vec::new(), [u32::MAX; CACHED]);
        let code = |(&key, &row): (&u64, &u32)| {
            let cached = &mut cache[(key ^ key >> 42) as usize % CACHED];
            match levels.get_mut(*cached as usize) {
                Some(level) if level.key == key => level.count += 1,
                _ => *cached = add(&mut levels, &mut index, key, row),
            }
            *cached
        };
        let codes = column.gather_keys(rows, &mut buffer).iter().zip(rows).map(code).collect();
        Self { levels, codes }
    }
}

/// Counts a row, and returns its level's index.
#[inline(never)]
fn add(levels: &mut Vec<Level>, index: &mut HashMap<u64, u32>, key: u64, row: u32) -> u32 {
    let code = *index.entry(key).or_insert(levels.len() as u32);
    match levels.get_mut(code as usize) {
        Some(level) => level.count += 1,
        None => levels.push(Level { key, count: 1, row }),
    }
    code
}
