//! Both methods' counting kernels, at each instruction set that this machine has.

// The kernels are private to the library, so they are compiled again here.
#![allow(dead_code, unused_imports)]

#[path = "../src/kernels/mod.rs"]
mod kernels;
#[path = "../src/stats/mod.rs"]
mod stats;
#[path = "../src/rank"]
mod rank {
    pub mod forest {
        pub mod matrix;
        pub mod split;
    }
}

use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use fearless_simd::dispatch;
use kernels::bitmap::matrix::{Word, count_tile};
use kernels::random::Random;
use kernels::simd::available_levels;
use rank::forest::matrix::{Block, LANES};
use rank::forest::split::count_above;

const ROWS: usize = 16_384;

fn bitmaps(criterion: &mut Criterion) {
    let mut random = Random::new(0);
    let tile: Vec<[u64; 8]> = (0..ROWS / 64).map(|_| std::array::from_fn(|_| random.bits())).collect();
    let labels: Vec<u64> = tile.iter().map(|_| random.bits()).collect();
    let subset: Vec<Word> = Word::span(0..ROWS).collect();
    let mut group = criterion.benchmark_group("rows x bitmaps");
    group.throughput(Throughput::Elements(ROWS as u64 * 8));
    for (name, level) in available_levels() {
        group.bench_function(name, |timer| {
            timer.iter(|| dispatch!(level, simd => count_tile(simd, black_box(&tile), &labels, &subset)));
        });
    }
}

fn thresholds(criterion: &mut Criterion) {
    let mut random = Random::new(0);
    let blocks: Vec<Block> = (0..ROWS).map(|_| std::array::from_fn(|_| random.below(128) as u8)).collect();
    let rows: Vec<u32> = (0..ROWS as u32).collect();
    let mut group = criterion.benchmark_group("rows x thresholds");
    group.throughput(Throughput::Elements((ROWS * LANES) as u64));
    for (name, level) in available_levels() {
        group.bench_function(name, |timer| {
            timer.iter(
                || dispatch!(level, simd => { black_box(count_above(simd, black_box(&blocks), &rows, &blocks[0])); }),
            );
        });
    }
}

criterion_group!(benches, bitmaps, thresholds);
criterion_main!(benches);
