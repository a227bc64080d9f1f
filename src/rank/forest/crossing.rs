//! Pairs of categories that say together what neither says alone. Greedy splits find no way into those, since the
//! levels have no order. Each such pair becomes one more rated column, a feature cross.

use super::coding::{Coded, Coding};
use super::trial::Trial;

/// Rarer levels than this many are crossed as one.
const MOST_LEVELS: usize = 24;
/// Pairs that are tried, and that are kept.
const MOST_TRIED: usize = 64;
const MOST_CROSSES: usize = 4;

#[derive(Clone, Copy)]
pub struct Cross {
    pub features: [u32; 2],
    pub sizes: [u8; 2],
}

impl Cross {
    /// `coded` are the examples, in a random order. One feature of each pair is rated text.
    pub fn learn(codings: &[Coding], coded: &[Coded], trial: &Trial) -> Vec<Self> {
        let rated = codings.iter().enumerate().filter_map(|(feature, coding)| Some((feature, coding.n_levels()?)));
        let counted = codings.iter().enumerate().filter_map(|(feature, coding)| Some((feature, coding.n_bins()?)));
        let (n_rated, counted) = (rated.clone().count(), counted.filter(|&(_, n_bins)| n_bins <= MOST_LEVELS));
        let columns: Vec<(usize, usize)> = rated.chain(counted).take(MOST_TRIED).collect();
        if n_rated == 0 || columns.len() < 2 {
            return Vec::new();
        }
        let alone = |&(feature, n_levels): &(usize, usize)| {
            let size = n_levels.min(MOST_LEVELS) as u8;
            let levels: Vec<u32> = trial.rows.iter().map(|&row| level(&coded[feature], row, size)).collect();
            let explained = trial.explained(size.into(), levels.iter().copied());
            (feature as u32, size, levels, explained)
        };
        let trials: Vec<_> = columns.iter().map(alone).collect();
        let pairs = (1..trials.len()).flat_map(|second| (0..second.min(n_rated)).map(move |first| [first, second]));
        let mut found = Vec::new();
        for [a, b] in pairs.take(MOST_TRIED).map(|pair| pair.map(|index| &trials[index])) {
            let cross = Self { features: [a.0, b.0], sizes: [a.1, b.1] };
            let cells = a.2.iter().zip(&b.2).map(|(&a, &b)| cross.cell(a, b));
            let gain = trial.gain(cross.n_levels(), cells, a.3 + b.3);
            found.extend((gain > 0.0).then_some((gain, cross)));
        }
        found.sort_by(|a, b| b.0.total_cmp(&a.0));
        found.into_iter().take(MOST_CROSSES).map(|(_, cross)| cross).collect()
    }

    fn cell(self, first: u32, second: u32) -> u32 {
        first * u32::from(self.sizes[1]) + second
    }

    pub fn n_levels(self) -> usize {
        usize::from(self.sizes[0]) * usize::from(self.sizes[1])
    }

    pub fn code(self, coded: &[Coded], n_rows: usize) -> Coded {
        let level = |which: usize, row| level(&coded[self.features[which] as usize], row, self.sizes[which]);
        Coded { encoded: Vec::new(), levels: (0..n_rows).map(|row| self.cell(level(0, row), level(1, row))).collect() }
    }
}

#[inline(always)]
fn level(coded: &Coded, row: usize, size: u8) -> u32 {
    coded.levels.get(row).copied().unwrap_or_else(|| coded.encoded[row].into()).min(u32::from(size) - 1)
}
