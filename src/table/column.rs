//! Reading a group's rows of a column, as numbers or as keys.

use xxhash_rust::xxh3::Xxh3Default;

use super::values::{MISSING, Show, Values, number_key};
use crate::error::{Error, Result};
use crate::kernels::bitmap::Bits;
use crate::kernels::simd::vectorized;

/// How many rows are converted at a time, so that they stay in the fastest cache.
pub const BLOCK: usize = 1024;
/// To key one in this many rows of text, it is faster to key them all in order.
const ROWS_PER_GATHERED: usize = 3;
/// The code of a null flag, beside 0 and 1.
pub const MISSING_FLAG: u8 = 2;

/// One column of all groups, end to end.
pub struct Source<'a> {
    pub name: String,
    pub values: Values<'a>,
    pub valid: Option<Bits<'a>>,
    /// `None` for plain numbers.
    pub show: Option<Show<'a>>,
    /// Whether the numbers are microseconds.
    pub is_time: bool,
}

#[cfg(test)]
impl<'a> Source<'a> {
    pub fn of_numbers(values: &'a [f64]) -> Self {
        let values = Values::Numbers(Box::new(super::values::Strided { values, offset: 0, stride: 1 }));
        Self { name: String::new(), values, valid: None, show: None, is_time: false }
    }
}

/// One group's rows of a column.
#[derive(Clone, Copy)]
pub struct Column<'a> {
    pub source: &'a Source<'a>,
    pub first: usize,
    pub len: usize,
}

impl<'a> Column<'a> {
    pub fn name(self) -> &'a str {
        &self.source.name
    }

    /// The error for a `value` that breaks the `rule` of the column's `role`.
    pub fn refusal(self, role: &'static str, value: impl ToString, rule: &str) -> Error {
        Error::Value { role, column: self.name().to_owned(), value: value.to_string(), rule: rule.to_owned() }
    }

    pub fn values(self) -> &'a Values<'a> {
        &self.source.values
    }

    pub fn slice(self, first: usize, len: usize) -> Self {
        Self { source: self.source, first: self.first + first, len: len.min(self.len - first) }
    }

    pub fn blocks(self) -> impl Iterator<Item = Self> {
        (0..self.len).step_by(BLOCK).map(move |first| self.slice(first, BLOCK))
    }

    #[inline(always)]
    pub fn is_valid(self, row: usize) -> bool {
        self.source.valid.as_ref().is_none_or(|valid| valid.get(self.first + row))
    }

    pub fn fill_nulls<T: Copy>(self, out: &mut [T], value: T) {
        if let Some(valid) = &self.source.valid {
            vectorized!(_ => valid.fill_where(false, self.first, out, value));
        }
    }

    fn fill_gathered_nulls<T: Copy>(self, rows: &[u32], out: &mut [T], value: T) {
        if let Some(valid) = &self.source.valid {
            for (slot, &row) in out.iter_mut().zip(rows) {
                *slot = std::hint::select_unpredictable(valid.get(self.first + row as usize), *slot, value);
            }
        }
    }

    /// The values as numbers, with NaN for null. Text has none.
    pub fn read<'b>(self, buffer: &'b mut Vec<f64>) -> &'b [f64]
    where
        'a: 'b,
    {
        if let (Values::Numbers(numbers), None) = (self.values(), &self.source.valid)
            && let Some(values) = numbers.as_f64()
        {
            return &values[self.first..][..self.len];
        }
        self.copy_to(buffer);
        buffer
    }

    fn copy_to(self, buffer: &mut Vec<f64>) {
        buffer.resize(self.len, 0.0);
        match self.values() {
            Values::Numbers(numbers) => numbers.read(self.first, buffer),
            Values::Flags(bits) => {
                buffer.fill(0.0);
                vectorized!(_ => bits.fill_where(true, self.first, buffer, 1.0));
            }
            Values::Text(_) => buffer.fill(f64::NAN),
        }
        self.fill_nulls(buffer, f64::NAN);
    }

    /// `rows` as a slice, if each follows the one before.
    pub fn run(self, rows: &[u32]) -> Option<Self> {
        let (&first, &last) = rows.first().zip(rows.last())?;
        let follow = || rows.iter().zip(&rows[1..]).fold(true, |all, (row, &next)| all & (row.wrapping_add(1) == next));
        (last.wrapping_sub(first) as usize == rows.len() - 1 && vectorized!(_ => follow()))
            .then(|| self.slice(first as usize, rows.len()))
    }

    /// As `read`, for chosen rows.
    pub fn gather<'b>(self, rows: &[u32], buffer: &'b mut Vec<f64>) -> &'b [f64] {
        if let Some(run) = self.run(rows) {
            run.copy_to(buffer);
            return buffer;
        }
        buffer.resize(rows.len(), 0.0);
        let slots = buffer.iter_mut().zip(rows);
        match self.values() {
            Values::Numbers(numbers) => numbers.gather(self.first, rows, buffer),
            Values::Flags(bits) => slots.for_each(|(slot, &row)| *slot = bits.get(self.first + row as usize).into()),
            Values::Text(_) => buffer.fill(f64::NAN),
        }
        self.fill_gathered_nulls(rows, buffer, f64::NAN);
        buffer
    }

    /// 0, 1 or `MISSING_FLAG` for each row of `bits`, which are this column's flags.
    pub fn flags(self, bits: &Bits) -> Vec<u8> {
        let mut codes = bits.unpack(self.first, self.len);
        self.fill_nulls(&mut codes, MISSING_FLAG);
        codes
    }

    /// A key for each row. Equal values have equal keys, in whichever type they are stored.
    pub fn keys(self, buffer: &mut Vec<f64>) -> &[u64] {
        if let Values::Text(text) = self.values() {
            buffer.resize(self.len, 0.0);
            text.keys(self.first, bytemuck::cast_slice_mut(buffer));
            self.fill_nulls(bytemuck::cast_slice_mut(buffer), MISSING);
            return bytemuck::cast_slice(buffer);
        }
        self.copy_to(buffer);
        Self::numbers_to_keys(buffer)
    }

    /// As `keys`, for chosen rows.
    pub fn gather_keys<'b>(self, rows: &[u32], buffer: &'b mut Vec<f64>) -> &'b [u64] {
        if let Some(run) = self.run(rows) {
            return run.keys(buffer);
        }
        if let Values::Text(text) = self.values() {
            if rows.len() * ROWS_PER_GATHERED >= self.len {
                let mut all = Vec::new();
                let all = self.keys(&mut all);
                buffer.clear();
                buffer.extend(rows.iter().map(|&row| f64::from_bits(all[row as usize])));
                return bytemuck::cast_slice(buffer);
            }
            buffer.resize(rows.len(), 0.0);
            let keys: &mut [u64] = bytemuck::cast_slice_mut(buffer);
            text.gather_keys(self.first, rows, keys);
            self.fill_gathered_nulls(rows, keys, MISSING);
            return keys;
        }
        self.gather(rows, buffer);
        Self::numbers_to_keys(buffer)
    }

    fn numbers_to_keys(numbers: &mut [f64]) -> &[u64] {
        let keys: &mut [u64] = bytemuck::cast_slice_mut(numbers);
        vectorized!(_ => for key in keys.iter_mut() {
            *key = number_key(f64::from_bits(*key));
        });
        keys
    }

    /// How far apart the rows of each pair are. Unequal values without an order are infinitely far, and a missing number NaN.
    pub fn differences(self, pairs: &[[u32; 2]]) -> Vec<f64> {
        let is_ordered = matches!(self.values(), Values::Numbers(_));
        let difference = |&[a, b]: &[u64; 2]| match is_ordered {
            _ if a == b && (a != MISSING || !is_ordered) => 0.0,
            true => (f64::from_bits(a) - f64::from_bits(b)).abs(),
            false => f64::INFINITY,
        };
        self.gather_keys(pairs.as_flattened(), &mut Vec::new()).as_chunks().0.iter().map(difference).collect()
    }

    /// A key that is exact for ids of any size.
    pub fn identity(self, row: usize) -> u64 {
        match self.values() {
            _ if !self.is_valid(row) => MISSING,
            Values::Numbers(numbers) => numbers.identity(self.first + row),
            Values::Flags(bits) => bits.get(self.first + row).into(),
            Values::Text(text) => text.key(self.first + row),
        }
    }

    /// `identity` of every row.
    pub fn identities(self, out: &mut [u64]) {
        match self.values() {
            Values::Numbers(numbers) => numbers.identities(self.first, out),
            Values::Flags(_) => out.iter_mut().enumerate().for_each(|(row, slot)| *slot = self.identity(row)),
            Values::Text(text) => text.keys(self.first, out),
        }
        self.fill_nulls(out, MISSING);
    }

    /// `identity` of every row of a column that may have no nulls.
    pub fn ids(self, role: &'static str) -> Result<Vec<u64>> {
        let mut ids = vec![0; self.len];
        self.identities(&mut ids);
        if ids.contains(&MISSING) { Err(Error::NullId { role, column: self.name().to_owned() }) } else { Ok(ids) }
    }

    /// The kind of the values, and a hash of them. Numbers are read as floats, unless they may be ids.
    pub fn fingerprint(self, as_floats: bool) -> (u8, u128) {
        let (mut hasher, mut buffer, mut ids) = (Xxh3Default::new(), Vec::new(), [0; BLOCK]);
        if let Values::Flags(bits) = self.values() {
            for bits in std::iter::once(bits).chain(&self.source.valid) {
                let word = |row: usize| bits.word(self.first + row) << (row + 64).saturating_sub(self.len);
                hasher.update(bytemuck::cast_slice(&(0..self.len).step_by(64).map(word).collect::<Vec<u64>>()));
            }
            return (0, hasher.digest128());
        }
        let is_number = matches!(self.values(), Values::Numbers(_));
        for block in self.blocks() {
            if is_number {
                hasher.update(bytemuck::cast_slice(block.read(&mut buffer)));
            }
            if !is_number || !as_floats {
                block.identities(&mut ids[..block.len]);
                hasher.update(bytemuck::cast_slice(&ids[..block.len]));
            }
        }
        (1 + u8::from(is_number), hasher.digest128())
    }

    pub fn text(self, row: usize) -> Option<&'a str> {
        match self.values() {
            Values::Text(text) if self.is_valid(row) => Some(text.get(self.first + row)),
            _ => None,
        }
    }

    pub fn is_constant(self, buffer: &mut Vec<f64>) -> bool {
        let Some(&first) = self.slice(0, 1).keys(buffer).first() else { return true };
        // Nearly every column varies within its first few rows.
        let mut blocks = std::iter::once(self.slice(0, 16)).chain(self.blocks());
        blocks.all(|block| block.keys(buffer).iter().all(|&key| key == first))
    }
}
