//! Numbers on a grid of shifts and label frequencies. Sums run lane by lane, so they vectorise and keep their order.

use crate::kernels::float::rough_exp;

pub const GRID: usize = 32;
/// A value for each shift.
pub type Line = [f32; GRID];
/// A line for each c.
pub type Plane = [Line; GRID];

/// Lower log-likelihoods would make subnormal numbers, which are slow.
const FLOOR: f32 = -30.0;

#[inline(always)]
pub fn add_scaled(sum: &mut [f32], line: &[f32], factor: f64) {
    sum.iter_mut().zip(line).for_each(|(sum, value)| *sum += value * factor as f32);
}

#[inline(always)]
pub fn exp_below(logs: &mut [f32], highest: f32) {
    for log in logs {
        *log = rough_exp(if *log - highest > FLOOR { *log - highest } else { FLOOR });
    }
}

#[inline(always)]
pub fn dot(a: &Line, b: &Line) -> f64 {
    let mut sums = [0.0; 8];
    for (a, b) in a.as_chunks::<8>().0.iter().zip(b.as_chunks::<8>().0) {
        for lane in 0..8 {
            sums[lane] += f64::from(a[lane]) * f64::from(b[lane]);
        }
    }
    sums.iter().sum()
}
