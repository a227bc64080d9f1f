//! Dates, times and decimals, whose stored numbers are not what users see.

use polars::prelude::*;

use crate::kernels::simd::vectorized;
use crate::table::values::{Numbers, Show};

const MICROSECONDS_A_DAY: f64 = 86_400e6;

/// A decimal as its value, or a time in microseconds, so that it is the same whichever library stored it in whichever unit.
struct Rescaled<'a> {
    stored: Box<dyn Numbers + 'a>,
    times: f64,
    over: f64,
    is_whole: bool,
}

impl Rescaled<'_> {
    fn convert(&self, values: &mut [f64]) {
        vectorized!(_ => for value in values {
            let exact = *value * self.times / self.over;
            *value = if self.is_whole { exact.round_ties_even() } else { exact };
        });
    }
}

impl Numbers for Rescaled<'_> {
    fn read(&self, first: usize, out: &mut [f64]) {
        self.stored.read(first, out);
        self.convert(out);
    }

    fn gather(&self, first: usize, rows: &[u32], out: &mut [f64]) {
        self.stored.gather(first, rows, out);
        self.convert(out);
    }

    fn identity(&self, row: usize) -> u64 {
        self.stored.identity(row)
    }
}

pub fn in_common_units<'a>(stored: Box<dyn Numbers + 'a>, dtype: &DataType) -> Box<dyn Numbers + 'a> {
    use {DataType as Type, TimeUnit as Unit};
    let (times, over) = match dtype {
        Type::Date => (MICROSECONDS_A_DAY, 1.0),
        Type::Datetime(Unit::Milliseconds, _) | Type::Duration(Unit::Milliseconds) => (1e3, 1.0),
        Type::Datetime(Unit::Nanoseconds, _) | Type::Duration(Unit::Nanoseconds) | Type::Time => (1.0, 1e3),
        Type::Decimal(_, scale) => (1.0, 10u128.pow(*scale as u32) as f64),
        _ => return stored,
    };
    // Nanoseconds since 1970 have already lost their last digits as a float.
    Box::new(Rescaled { stored, times, over, is_whole: dtype.is_datetime() })
}

/// How to print a limit for a type that is not a plain number. Limits round down, which keeps `>` and `<=` true.
pub fn show(dtype: &DataType) -> Option<Show<'static>> {
    let dtype = dtype.clone();
    dtype.is_temporal().then(|| -> Show {
        Box::new(move |value| {
            let days = (value / MICROSECONDS_A_DAY).floor();
            let instant = AnyValue::Datetime(value.floor() as i64, TimeUnit::Microseconds, None);
            match &dtype {
                // The calendar ends before the stored numbers do, and Polars panics on a date beyond it.
                _ if days.abs() > 9e7 => format!("{days} days"),
                DataType::Date => AnyValue::Date(days as i32).to_string(),
                DataType::Datetime(_, None) => instant.to_string(),
                DataType::Datetime(_, Some(_)) => format!("{instant} UTC"),
                DataType::Time => AnyValue::Time((value * 1e3) as i64).to_string(),
                _ if value.abs() < 1e6 => {
                    AnyValue::Duration((value * 1e3).floor() as i64, TimeUnit::Nanoseconds).to_string()
                }
                _ => AnyValue::Duration(value.floor() as i64, TimeUnit::Microseconds).to_string(),
            }
        })
    })
}
