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

/// Chances in proportion to e^log times a weight.
#[inline(always)]
pub fn to_chances(logs: &mut Line, weight: impl Fn(usize) -> f32) {
    let highest = logs.iter().copied().fold(f32::MIN, f32::max);
    exp_below(logs, highest);
    (0..GRID).for_each(|at| logs[at] *= weight(at));
    let total: f32 = logs.iter().sum();
    logs.iter_mut().for_each(|chance| *chance /= total);
}

/// How far apart the neighbours of one of some rising points lie.
#[inline(always)]
pub fn width<T: Copy + std::ops::Sub<Output = T>>(points: &[T; GRID], at: usize) -> T {
    points[(at + 1).min(GRID - 1)] - points[at.max(1) - 1]
}

/// The chance of each of some rising points, under a normal distribution with this mean and spread.
#[inline(always)]
pub fn normal_over(points: &Line, (mean, spread): (f64, f64)) -> Line {
    let mut line = *points;
    for point in &mut line {
        let z = (*point - mean as f32) / spread as f32;
        *point = -z * z / 2.0;
    }
    to_chances(&mut line, |at| width(points, at).max(1e-6));
    line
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
