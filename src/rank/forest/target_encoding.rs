//! Text with many levels, coded by each level's label rate. One split then gathers rare codes from among thousands.

use fearless_simd::prelude::*;
use fearless_simd::u8x64;
use serde::{Deserialize, Serialize};

use super::matrix::TOP_CODE;
use super::strip::RUN;

/// A level's own rows would make any rare level look perfect, so a row's code comes from the other parts of its level.
const PARTS: usize = 8;
/// A level that expects this many labels is coded from all its rows: leaving a part out would give that part away.
const COMMON: f32 = 10.0;

#[derive(Serialize, Deserialize)]
pub struct TargetEncoding {
    codes: Vec<u8>,
}

impl TargetEncoding {
    /// Learns from the levels at `rows` and their random `bits`, with the last `n_labeled` labelled. Also returns the
    /// codes that a tree may grow on.
    pub fn learn(
        n_levels: usize,
        levels: &[u32],
        rows: &[u32],
        bits: &[u8],
        n_labeled: usize,
        cells: &mut Vec<u32>,
    ) -> (Self, impl Iterator<Item = u8>) {
        let n_rows = bits.len();
        cells.resize(n_rows, 0);
        let counts = [0..n_rows - n_labeled, n_rows - n_labeled..n_rows].map(|class| {
            let mut counts = vec![0u32; n_levels * PARTS];
            for ((cell, &row), &bits) in cells[class.clone()].iter_mut().zip(&rows[class.clone()]).zip(&bits[class]) {
                let found = levels[row as usize] * PARTS as u32 + u32::from(bits) % PARTS as u32;
                counts[found as usize] += 1;
                *cell = found;
            }
            counts
        });
        let base_rate = n_labeled as f32 / n_rows.max(1) as f32;
        let code = |unlabeled: u32, labeled: u32| {
            let (seen, expected) = (labeled as f32 + 1.0, (unlabeled + labeled) as f32 * base_rate + 1.0);
            (f32::from(TOP_CODE) * seen / (seen + expected)) as u8
        };
        let (mut codes, mut by_cell) = (Vec::with_capacity(n_levels), Vec::with_capacity(n_levels * PARTS));
        for (unlabeled, labeled) in counts[0].chunks(PARTS).zip(counts[1].chunks(PARTS)) {
            let sums: [u32; 2] = [unlabeled.iter().sum(), labeled.iter().sum()];
            let whole = code(sums[0], sums[1]);
            codes.push(whole);
            if (sums[0] + sums[1]) as f32 * base_rate > COMMON {
                by_cell.extend([whole; PARTS]);
            } else {
                by_cell.extend((0..PARTS).map(|part| code(sums[0] - unlabeled[part], sums[1] - labeled[part])));
            }
        }
        (Self { codes }, cells.iter().map(move |&cell| by_cell[cell as usize]))
    }

    pub fn is_valid(&self, n_levels: usize) -> bool {
        self.codes.len() == n_levels && self.codes.iter().all(|&code| code <= TOP_CODE)
    }

    /// Gives each row the code of its level in its side's encoding.
    #[inline(always)]
    pub fn fill<S: Simd>(simd: S, by_side: [&Self; 2], levels: &[u32], sides: &[u8], codes: &mut [u8]) {
        if by_side[0].codes.len() > RUN {
            for ((code, &level), &side) in codes.iter_mut().zip(levels).zip(sides) {
                *code = by_side[usize::from(side) % 2].codes[level as usize];
            }
            return;
        }
        // So few codes fit in a vector, which looks up a whole run at once.
        let mut tables = [[0; RUN]; 2];
        for (table, encoding) in tables.iter_mut().zip(by_side) {
            table[..encoding.codes.len()].copy_from_slice(&encoding.codes);
        }
        codes.iter_mut().zip(levels).for_each(|(code, &level)| *code = level as u8);
        let (first, second) = (u8x64::from_slice(simd, &tables[0]), u8x64::from_slice(simd, &tables[1]));
        for (codes, sides) in codes.chunks_exact_mut(RUN).zip(sides.chunks_exact(RUN)) {
            let (levels, is_first) = (u8x64::from_slice(simd, codes), u8x64::from_slice(simd, sides).simd_eq(0));
            is_first.select(first.swizzle_dyn_precise(levels), second.swizzle_dyn_precise(levels)).store_slice(codes);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::random::Random;
    use crate::kernels::simd::{at_every_level, vectorized};

    #[test]
    fn each_row_gets_its_levels_code_on_its_side() {
        let mut random = Random::new(4);
        for n_levels in [3, 64, 65] {
            let mut draw = |len, limit| (0..len).map(|_| random.below(limit) as u8).collect::<Vec<_>>();
            let by_side = [(); 2].map(|()| TargetEncoding { codes: draw(n_levels, 128) });
            let levels: Vec<u32> = draw(100, n_levels).into_iter().map(u32::from).collect();
            let sides = draw(2 * RUN, 2);
            let code = |(&level, &side): (&u32, &u8)| by_side[usize::from(side)].codes[level as usize];
            at_every_level(|level| {
                let mut codes = [0; 2 * RUN];
                vectorized!(simd => TargetEncoding::fill(simd, by_side.each_ref(), &levels, &sides, &mut codes));
                assert_eq!(codes[..100], levels.iter().zip(&sides).map(code).collect::<Vec<_>>(), "{level}");
            });
        }
    }
}
