//! Typed views of Arrow buffers. Every type that users have is read as numbers, flags or text.

use crate::kernels::bitmap::Bits;
use crate::kernels::random::mix;
use crate::kernels::simd::vectorized;

/// The key of a null or a NaN.
pub const MISSING: u64 = 0x7ff8_0000_0000_0000;

/// Text of up to this many bytes is hashed where it lies in its Arrow view.
pub const SHORT_TEXT: usize = 12;

pub trait Number: Copy + Sync + Send {
    fn to_f64(self) -> f64;
    /// Tells apart large integers that round to the same `f64`.
    fn identity(self) -> u64;
    /// The values themselves, if they need no converting.
    fn as_f64(_values: &[Self]) -> Option<&[f64]> {
        None
    }
}

/// Keeps the compiler from working out a slow case in advance, for every value.
#[cold]
#[inline(never)]
fn out_of_line(value: impl FnOnce() -> f64) -> f64 {
    std::hint::black_box(value())
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        #[allow(clippy::unnecessary_fallible_conversions, clippy::useless_conversion)]
        impl Number for $type {
            #[inline(always)]
            fn to_f64(self) -> f64 {
                // No processor converts 128 bits, and decimals rarely need them.
                match i64::try_from(self) {
                    Ok(narrow) if size_of::<Self>() > 8 => narrow as f64,
                    Err(_) if size_of::<Self>() > 8 => out_of_line(|| self as f64),
                    _ => self as f64,
                }
            }
            #[inline(always)]
            fn identity(self) -> u64 {
                mix(self as u64, ((self as i128) >> 64) as u64)
            }
        }
    )*};
}
integers!(i8, i16, i32, i64, i128, u8, u16, u32, u64, u128);

impl Number for f64 {
    #[inline(always)]
    fn to_f64(self) -> f64 {
        self
    }
    fn as_f64(values: &[f64]) -> Option<&[f64]> {
        Some(values)
    }
    /// An integer column that gained a null in pandas arrives as floats, and names the same units.
    fn identity(self) -> u64 {
        match self {
            _ if self.is_nan() => MISSING,
            _ if self.fract() == 0.0 && self.abs() < 1e38 => (self as i128).identity(),
            _ => self.to_bits(),
        }
    }
}

impl Number for f32 {
    #[inline(always)]
    fn to_f64(self) -> f64 {
        f64::from(self)
    }
    fn identity(self) -> u64 {
        self.to_f64().identity()
    }
}

pub trait Numbers: Sync + Send {
    fn read(&self, first: usize, out: &mut [f64]);
    fn gather(&self, first: usize, rows: &[u32], out: &mut [f64]);
    fn identity(&self, row: usize) -> u64;
    fn identities(&self, first: usize, out: &mut [u64]) {
        out.iter_mut().enumerate().for_each(|(row, slot)| *slot = self.identity(first + row));
    }
    fn as_f64(&self) -> Option<&[f64]> {
        None
    }
}

/// Every `stride`th value, which is how one field of a fixed-size array lies in memory.
pub struct Strided<'a, T> {
    pub values: &'a [T],
    pub offset: usize,
    pub stride: usize,
}

impl<T: Number> Numbers for Strided<'_, T> {
    fn as_f64(&self) -> Option<&[f64]> {
        T::as_f64(self.values).filter(|_| self.stride == 1)
    }

    fn read(&self, first: usize, out: &mut [f64]) {
        let values = self.values.get(self.offset + first * self.stride..).unwrap_or_default();
        if self.stride == 1 {
            vectorized!(_ => for (slot, value) in out.iter_mut().zip(values) {
                *slot = value.to_f64();
            });
        } else {
            out.iter_mut().zip(values.iter().step_by(self.stride)).for_each(|(slot, value)| *slot = value.to_f64());
        }
    }

    fn gather(&self, first: usize, rows: &[u32], out: &mut [f64]) {
        let values = self.values.get(self.offset + first * self.stride..).unwrap_or_default();
        out.iter_mut().zip(rows).for_each(|(slot, &row)| *slot = values[row as usize * self.stride].to_f64());
    }

    fn identity(&self, row: usize) -> u64 {
        self.values[self.offset + row * self.stride].identity()
    }

    fn identities(&self, first: usize, out: &mut [u64]) {
        let values = self.values.get(self.offset + first * self.stride..).unwrap_or_default();
        if self.stride == 1 {
            vectorized!(_ => out.iter_mut().zip(values).for_each(|(slot, value)| *slot = value.identity()));
        } else {
            out.iter_mut().zip(values.iter().step_by(self.stride)).for_each(|(slot, value)| *slot = value.identity());
        }
    }
}

pub trait Text: Sync + Send {
    fn get(&self, row: usize) -> &str;

    /// The level's place in the order that its type declares, if that has one.
    fn rank(&self, _row: usize) -> Option<u32> {
        None
    }

    fn key(&self, row: usize) -> u64 {
        text_key(self.get(row))
    }

    fn keys(&self, first: usize, out: &mut [u64]) {
        out.iter_mut().enumerate().for_each(|(row, slot)| *slot = self.key(first + row));
    }

    fn gather_keys(&self, first: usize, rows: &[u32], out: &mut [u64]) {
        out.iter_mut().zip(rows).for_each(|(slot, &row)| *slot = self.key(first + row as usize));
    }
}

#[inline(always)]
pub fn number_key(value: f64) -> u64 {
    // Adding zero turns -0.0 into 0.0.
    if value.is_nan() { MISSING } else { (value + 0.0).to_bits() }
}

#[inline]
pub fn text_key(text: &str) -> u64 {
    if text.len() > SHORT_TEXT {
        return xxhash_rust::xxh3::xxh3_64(text.as_bytes());
    }
    let mut view = [0; 16];
    view[0] = text.len() as u8;
    view[4..][..text.len()].copy_from_slice(text.as_bytes());
    short_text_key(u128::from_le_bytes(view))
}

/// The key of an Arrow view that holds its text: four bytes of length, then the text, then zeros.
#[inline(always)]
pub fn short_text_key(view: u128) -> u64 {
    mix(mix(view as u64, 0), (view >> 64) as u64)
}

/// Keys views as if all held their text, and returns whether any does not.
pub fn short_text_keys(views: &[[u64; 2]], out: &mut [u64]) -> bool {
    vectorized!(_ => {
        let mut any_long = false;
        for (slot, &[low, high]) in out.iter_mut().zip(views) {
            any_long |= low as u32 > SHORT_TEXT as u32;
            *slot = short_text_key(u128::from(low) | u128::from(high) << 64);
        }
        any_long
    })
}

/// Writes a value as the user knows it, such as a date for a count of days.
pub type Show<'a> = Box<dyn Fn(f64) -> String + Sync + Send + 'a>;

pub enum Values<'a> {
    Numbers(Box<dyn Numbers + 'a>),
    Flags(Bits<'a>),
    Text(Box<dyn Text + 'a>),
}
