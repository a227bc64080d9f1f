//! The choice of instruction set, made at run time so that one wheel runs on any CPU.
//!
//! Kernels use only exact operations, in an order that doesn't depend on the vector width. Every level therefore gives
//! the same bits.

use fearless_simd::Level;

/// Compiles `$body` once for each instruction set and runs the best. What it calls must be `#[inline(always)]`.
macro_rules! vectorized {
    ($simd:pat => $body:expr) => {
        fearless_simd::dispatch!($crate::kernels::simd::level(), $simd => $body)
    };
}
pub(crate) use vectorized;

#[cfg(test)]
thread_local! {
    static FORCED: std::cell::Cell<Option<Level>> = const { std::cell::Cell::new(None) };
}

#[inline(always)]
pub fn level() -> Level {
    #[cfg(test)]
    if let Some(level) = FORCED.get() {
        return level;
    }
    Level::new()
}

/// Every level that this machine can run, for tests and benchmarks.
#[cfg_attr(not(test), allow(dead_code, reason = "the benchmark of the kernels calls it"))]
pub fn available_levels() -> Vec<(&'static str, Level)> {
    let best = Level::new();
    [
        ("portable", Some(Level::fallback())),
        #[cfg(target_arch = "x86_64")]
        ("sse2", best.as_sse2().map(Level::Sse2)),
        #[cfg(target_arch = "x86_64")]
        ("sse4.2", best.as_sse4_2().map(Level::Sse4_2)),
        #[cfg(target_arch = "x86_64")]
        ("avx2", best.as_avx2().map(Level::Avx2)),
        #[cfg(target_arch = "x86_64")]
        ("avx512", best.as_avx512().map(Level::Avx512)),
        #[cfg(target_arch = "aarch64")]
        ("neon", best.as_neon().map(Level::Neon)),
    ]
    .into_iter()
    .filter_map(|(name, level)| Some((name, level?)))
    .collect()
}

/// Runs `check` once at each available level.
#[cfg(test)]
pub fn at_every_level(mut check: impl FnMut(&str)) {
    for (name, level) in available_levels() {
        FORCED.set(Some(level));
        check(name);
    }
    FORCED.set(None);
}
