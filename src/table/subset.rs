//! Some rows of a column, as a column of their own.

use super::column::{Column, Source};
use super::values::{Numbers, Text, Values};
use crate::kernels::bitmap::Bits;

/// The values or keys of `rows` are copied, so that later passes find them close together.
struct Subset<'a, T> {
    column: Column<'a>,
    rows: &'a [u32],
    values: Vec<T>,
}

impl<'a> Column<'a> {
    pub fn subset(self, rows: &'a [u32]) -> Source<'a> {
        let bits = |of: &Bits| Bits::from_fn(rows.len(), |nth| of.get(self.first + rows[nth] as usize));
        let (mut buffer, source) = (Vec::new(), self.source);
        let values = match self.values() {
            Values::Flags(flags) => Values::Flags(bits(flags)),
            Values::Numbers(_) => {
                self.gather(rows, &mut buffer);
                Values::Numbers(Box::new(Subset { column: self, rows, values: buffer }))
            }
            Values::Text(_) => {
                let values = self.gather_keys(rows, &mut buffer).to_vec();
                Values::Text(Box::new(Subset { column: self, rows, values }))
            }
        };
        let valid = source.valid.as_ref().map(bits);
        Source { name: source.name.clone(), values, valid, show: None, is_time: source.is_time }
    }
}

impl Numbers for Subset<'_, f64> {
    fn read(&self, first: usize, out: &mut [f64]) {
        out.copy_from_slice(&self.values[first..][..out.len()]);
    }

    fn gather(&self, first: usize, rows: &[u32], out: &mut [f64]) {
        out.iter_mut().zip(rows).for_each(|(slot, &row)| *slot = self.values[first + row as usize]);
    }

    fn identity(&self, row: usize) -> u64 {
        self.column.identity(self.rows[row] as usize)
    }

    fn as_f64(&self) -> Option<&[f64]> {
        Some(&self.values)
    }
}

impl Text for Subset<'_, u64> {
    fn get(&self, row: usize) -> &str {
        self.column.text(self.rows[row] as usize).unwrap_or_default()
    }

    fn key(&self, row: usize) -> u64 {
        self.values[row]
    }
}
