//! Text with many levels, coded by each level's label rate. One split then gathers rare codes from among thousands.

use fearless_simd::prelude::*;
use fearless_simd::{u8x64, u32x16};

use super::MOST_ROUNDS;
use super::matrix::TOP_CODE;
use super::strip::RUN;
use crate::kernels::simd::vectorized;

/// A level's own rows would make any rare level look perfect, so a row's code comes from the other parts of its level.
const PARTS: usize = 8;
/// A level that expects this many labels in a fold is coded from all its rows: leaving a part out would give that part away.
const COMMON: f32 = 10.0;

pub struct TargetEncoding {
    pub codes: Vec<u8>,
}

/// How many unlabelled and labelled rows of a column each level has, in all and in each round's second fold.
pub struct LevelCounts<'a> {
    levels: &'a [u32],
    all: Vec<[u32; 2]>,
    second: Vec<[[u32; MOST_ROUNDS]; 2]>,
    /// The rows of the levels that aren't common.
    rare: Vec<u32>,
}

impl<'a> LevelCounts<'a> {
    pub fn new(n_levels: usize, levels: &'a [u32], labeled: &[bool], folds: &[u32]) -> Self {
        let (mut all, mut second) = (vec![[0; 2]; n_levels], vec![[[0; MOST_ROUNDS]; 2]; n_levels]);
        vectorized!(simd => {
            let rounds = u32x16::from_fn(simd, |round| round as u32);
            for ((&level, &labeled), &folds) in levels.iter().zip(labeled).zip(folds) {
                all[level as usize][usize::from(labeled)] += 1;
                let counts = &mut second[level as usize][usize::from(labeled)];
                (u32x16::from_slice(simd, counts) + ((u32x16::splat(simd, folds) >> rounds) & 1)).store_slice(counts);
            }
        });
        let base_rate = all.iter().map(|counts| counts[1]).sum::<u32>() as f32 / levels.len() as f32;
        let is_rare: Vec<bool> = all.iter().map(|[a, b]| (a + b) as f32 * base_rate <= 2.0 * COMMON).collect();
        let rare = (0..levels.len() as u32).filter(|&row| is_rare[levels[row as usize] as usize]).collect();
        Self { levels, all, second, rare }
    }

    fn in_fold(&self, level: usize, round: usize, fold: usize) -> [u32; 2] {
        let second = [0, 1].map(|class| self.second[level][class][round]);
        if fold == 1 { second } else { [0, 1].map(|class| self.all[level][class] - second[class]) }
    }

    /// What each fold learns in a round. `codes` get what its trees may grow on, and `parts` is a buffer.
    pub fn learn(&self, round: &Sides, codes: &mut [u8], parts: &mut Vec<[u32; 2]>) -> [TargetEncoding; 2] {
        let code = |fold: usize, [unlabeled, labeled]: [u32; 2]| {
            let (seen, expected) = (labeled as f32 + 1.0, (unlabeled + labeled) as f32 * round.base_rates[fold] + 1.0);
            (f32::from(TOP_CODE) * seen / (seen + expected)) as u8
        };
        let learned = [0, 1].map(|fold| TargetEncoding {
            codes: (0..self.all.len()).map(|level| code(fold, self.in_fold(level, round.index, fold))).collect(),
        });
        vectorized!(simd => TargetEncoding::fill(simd, learned.each_ref(), self.levels, round.sides, codes));

        // The bits after the round's own pick a row's part.
        let rare = self
            .rare
            .iter()
            .map(|&row| row as usize)
            .map(|row| (row, self.levels[row] as usize, (round.folds[row] >> round.index) as usize % (2 * PARTS)));
        parts.clear();
        parts.resize(2 * PARTS * self.all.len(), [0; 2]);
        rare.clone()
            .for_each(|(row, level, part)| parts[2 * PARTS * level + part][usize::from(round.labeled[row])] += 1);
        for (row, level, part) in rare {
            let (all, own) = (self.in_fold(level, round.index, part % 2), parts[2 * PARTS * level + part]);
            codes[row] = code(part % 2, [all[0] - own[0], all[1] - own[1]]);
        }
        learned
    }
}

/// How a round cuts the rows in two.
pub struct Sides<'a> {
    pub index: usize,
    pub folds: &'a [u32],
    pub labeled: &'a [bool],
    /// Each row's fold, filled up to whole runs.
    pub sides: &'a [u8],
    pub base_rates: [f32; 2],
}

impl TargetEncoding {
    /// Gives each row the code of its level in its side's encoding.
    #[inline(always)]
    pub fn fill<S: Simd, const N: usize>(simd: S, by_side: [&Self; N], levels: &[u32], sides: &[u8], codes: &mut [u8]) {
        if by_side[0].codes.len() > RUN {
            for ((code, &level), &side) in codes.iter_mut().zip(levels).zip(sides) {
                *code = by_side[usize::from(side) % N].codes[level as usize];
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
    use crate::kernels::simd::at_every_level;

    #[test]
    fn a_rare_level_is_coded_without_the_rows_own_part() {
        let mut random = Random::new(5);
        // Level 0 is common, and the others are rare.
        let levels: Vec<u32> = (0..10 * RUN).map(|_| random.below(60).saturating_sub(30) as u32).collect();
        let labeled: Vec<bool> = levels.iter().map(|_| random.below(4) == 0).collect();
        let folds: Vec<u32> = levels.iter().map(|_| random.bits() as u32).collect();
        let sides: Vec<u8> = folds.iter().map(|folds| (folds >> 3 & 1) as u8).collect();
        let round = Sides { index: 3, folds: &folds, labeled: &labeled, sides: &sides, base_rates: [0.25; 2] };
        let expected = |row: usize| {
            let is_other = |other: usize| levels[row] == 0 || (folds[other] ^ folds[row]) >> 4 & 7 != 0;
            let used = (0..levels.len()).filter(|&other| (levels[other], sides[other]) == (levels[row], sides[row]));
            let used: Vec<usize> = used.filter(|&other| is_other(other)).collect();
            let seen = used.iter().filter(|&&other| labeled[other]).count() as f32 + 1.0;
            (127.0 * seen / (seen + (used.len() as f32 * 0.25 + 1.0))) as u8
        };
        at_every_level(|level| {
            let mut codes = vec![0; levels.len()];
            LevelCounts::new(30, &levels, &labeled, &folds).learn(&round, &mut codes, &mut Vec::new());
            assert_eq!(codes, (0..levels.len()).map(expected).collect::<Vec<_>>(), "{level}");
        });
    }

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
