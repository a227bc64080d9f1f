//! A sample of rows that stream past, which is the same in whatever order they come.
//!
//! Keeping the rows whose hash is low would keep or drop all identical rows together, and one common row (no flag set,
//! say) may be most of a table. So a first pass estimates how common each row is, and common rows are thinned instead.

use foldhash::HashMap;

use crate::kernels::random::{fraction, mix};

const MOST_COUNTERS: usize = 1 << 24;

pub struct Thinner {
    counters: Vec<u16>,
    /// A counter below this may hold only distinct rows.
    background: Option<u16>,
    copies_seen: HashMap<u64, u64>,
}

impl Thinner {
    pub fn new(n_rows: usize) -> Self {
        let counters = vec![0; n_rows.clamp(1, MOST_COUNTERS).next_power_of_two()];
        Self { counters, background: None, copies_seen: HashMap::default() }
    }

    /// The first pass. `keys` are hashes of whole rows.
    pub fn count(&mut self, keys: &[u64]) {
        let mask = self.counters.len() - 1;
        for &key in keys {
            let counter = &mut self.counters[key as usize & mask];
            *counter = counter.saturating_add(1);
        }
    }

    /// The second pass: whether to keep each row, so that a share `rate` of rows like it is kept.
    pub fn keep(&mut self, keys: &[u64], rates: &[f64]) -> Vec<bool> {
        let background = *self.background.get_or_insert_with(|| {
            let mut probe = self.counters[..self.counters.len().min(4096)].to_vec();
            let middle = probe.len() / 2;
            let typical = f64::from(*probe.select_nth_unstable(middle).1);
            (typical + 3.0 * typical.sqrt()) as u16
        });
        let mask = self.counters.len() - 1;
        let loads: Vec<u16> = keys.iter().map(|&key| self.counters[key as usize & mask]).collect();
        let keep = |((&key, &rate), load): ((&u64, &f64), u16)| {
            let chance = (rate * f64::from(load.saturating_sub(background).max(1))).min(1.0);
            if fraction(key) >= chance || chance <= rate {
                return fraction(key) < chance;
            }
            let seen = self.copies_seen.entry(key).or_default();
            *seen += 1;
            let due = |copies: u64| (copies as f64 * rate / chance + fraction(mix(key, 0))) as u64;
            due(*seen) > due(*seen - 1)
        };
        keys.iter().zip(rates).zip(loads).map(keep).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kept(keys: &[u64]) -> Vec<u64> {
        let mut thinner = Thinner::new(keys.len());
        thinner.count(keys);
        let keep = thinner.keep(keys, &vec![0.1; keys.len()]);
        let mut kept: Vec<u64> = keys.iter().zip(keep).filter_map(|(&key, keep)| keep.then_some(key)).collect();
        kept.sort_unstable();
        kept
    }

    #[test]
    fn a_common_row_is_thinned_like_the_rest_in_any_order() {
        let common = mix(0, 0);
        let mut keys: Vec<u64> = (0..100_000).map(|row| if row % 2 == 0 { common } else { mix(row, 0) }).collect();
        let sample = kept(&keys);
        let copies = sample.iter().filter(|&&key| key == common).count();
        assert!(copies.abs_diff(5000) <= 1 && (sample.len() - copies).abs_diff(5000) < 300);
        keys.reverse();
        assert_eq!(kept(&keys), sample);
    }
}
