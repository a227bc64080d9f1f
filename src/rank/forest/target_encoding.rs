//! Text with many levels, coded by each level's label rate. One split then gathers rare codes from among thousands.

use serde::{Deserialize, Serialize};

use super::matrix::TOP_CODE;

/// A level's own rows would make any rare level look perfect, so a row's code comes from the other parts of its level.
const PARTS: usize = 8;
/// A level that expects this many labels is coded from all its rows: leaving a part out would give that part away.
const COMMON: f32 = 10.0;

#[derive(Serialize, Deserialize)]
pub struct TargetEncoding {
    codes: Vec<u8>,
}

impl TargetEncoding {
    /// Learns from each row's level and random bits, with the last `n_labeled` rows labelled. Also returns the codes
    /// that a tree may grow on.
    pub fn learn(
        n_levels: usize,
        levels: impl Iterator<Item = u32>,
        bits: &[u8],
        n_labeled: usize,
        cells: &mut Vec<u32>,
    ) -> (Self, impl Iterator<Item = u8>) {
        let n_rows = bits.len();
        cells.clear();
        cells.extend(levels.zip(bits).map(|(level, &bits)| level * PARTS as u32 + u32::from(bits) % PARTS as u32));
        let (unlabeled, labeled) = cells.split_at(n_rows - n_labeled);
        let counts = [unlabeled, labeled].map(|cells| {
            let mut counts = vec![0u32; n_levels * PARTS];
            cells.iter().for_each(|&cell| counts[cell as usize] += 1);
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

    #[inline(always)]
    pub fn code(&self, level: u32) -> u8 {
        self.codes[level as usize]
    }
}
