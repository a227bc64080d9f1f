//! Arithmetic that knows only slices and bitmaps.

pub mod bitmap;
pub mod float;
pub mod parallel;
pub mod random;
pub mod simd;
pub mod sorting;
