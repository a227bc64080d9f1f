//! A leak in a column of text: a set of its levels. Levels have no order, and so no neighbours.

use super::{FEWEST, Search};
use crate::stats::Count;
use crate::table::column::Column;
use crate::table::values::MISSING;

impl Search<'_> {
    /// Each observation's level, with one key for all rare ones. A unit has the rarest of its rows'.
    pub fn levels(&self, column: Column) -> Vec<u64> {
        let keys = column.gather_keys(&self.ranking.rows, &mut Vec::new()).to_vec();
        let mut sizes = foldhash::HashMap::<u64, usize>::default();
        keys.iter().for_each(|&key| *sizes.entry(key).or_default() += 1);
        let rarest = |keys: &[u64]| keys.iter().copied().min_by_key(|key| (sizes[key], *key)).unwrap_or(MISSING);
        let pooled = |key: u64| if sizes[&key] < FEWEST / 2 { !MISSING } else { key };
        self.by_observation(keys, rarest).into_iter().map(pooled).collect()
    }

    /// Tries the 1, 2, 4, ... nearly full levels with the most labels.
    pub fn among_levels(&self, keys: &[u64]) -> bool {
        let mut counts = foldhash::HashMap::<u64, Count>::default();
        keys.iter()
            .zip(self.labeled())
            .for_each(|(&key, &labeled)| *counts.entry(key).or_default() += Count::of_row(labeled));
        let mut levels: Vec<(u64, Count)> = counts.into_iter().collect();
        let n_levels = levels.len() as f64;
        levels.retain(|level| self.gain(level.1) > 0.0);
        levels.sort_unstable_by_key(|&(key, count)| (!count.labeled, key));
        let doubled = |&size: &usize| (size < levels.len()).then(|| (2 * size).min(levels.len()));
        std::iter::successors((!levels.is_empty()).then_some(1), doubled).any(|size| {
            let set: foldhash::HashSet<u64> = levels[..size].iter().map(|level| level.0).collect();
            // A bound on the logarithm of the number of such sets.
            let choices = size as f64 * (1.0 + libm::log(n_levels / size as f64));
            self.gives_away(|nth| set.contains(&keys[nth]), choices)
        })
    }
}
