//! A stratified sample: the rows are cut into as many strata of similar rows as there are picks, and each gives one.

/// The rows of a stratum are alike in this many ways.
pub const AXES: usize = 5;
/// Enough rows to see along which axis a stratum is widest.
const PROBES: usize = 64;

/// Whole numbers throughout, so that no sum depends on the order of the rows.
#[derive(Clone, Copy)]
pub struct Candidate {
    pub row: u32,
    /// Its chance of being picked should be in proportion to this, which is above 0.
    pub size: u32,
    pub place: [i16; AXES],
    /// Random bits, which break ties and choose the pick.
    pub lot: u64,
}

/// Calls `pick` with `n` rows, or with all if there are no more, and with each one's chance.
///
/// The inverses of the chances add up to the number of candidates exactly, which the estimate relies on.
pub fn sample(candidates: &mut [Candidate], n: usize, pick: &mut impl FnMut(u32, f64)) {
    let count = candidates.len();
    if count <= n {
        return candidates.iter().for_each(|candidate| pick(candidate.row, 1.0));
    }
    if n <= 1 {
        // The low bits of a lot have had no say in the cuts.
        let chosen = candidates.iter().min_by_key(|candidate| (candidate.lot as u32, candidate.lot));
        return chosen.into_iter().take(n).for_each(|candidate| pick(candidate.row, 1.0 / count as f64));
    }
    let axis = widest_axis(candidates);
    let size = |part: &[Candidate]| part.iter().map(|candidate| u64::from(candidate.size)).sum::<u64>() as f64;
    let key = |candidate: &Candidate| (candidate.place[axis], candidate.lot);
    // Halve the rows, give each side its share of the picks, and move the cut to make up for the rounding.
    let half = count / 2;
    candidates.select_nth_unstable_by_key(half, key);
    let due = n as f64 * size(&candidates[..half]) / size(candidates);
    let first = (due.round() as usize).clamp(1, n - 1);
    let cut = match first as f64 {
        picks if picks < due => half as f64 * picks / due,
        picks => count as f64 - (count - half) as f64 * (n as f64 - picks) / (n as f64 - due),
    };
    let cut = (cut.round() as usize).clamp(first, count - (n - first));
    let (side, offset) = if cut < half { (&mut candidates[..half], 0) } else { (&mut candidates[half..], half) };
    side.select_nth_unstable_by_key(cut - offset, key);
    let (low, high) = candidates.split_at_mut(cut);
    sample(low, first, pick);
    sample(high, n - first, pick);
}

fn widest_axis(candidates: &[Candidate]) -> usize {
    // Rows are probed by their lots, since their order is the sorting routine's to choose.
    let limit = u32::MAX / (candidates.len() / PROBES).max(1) as u32;
    let (mut count, mut sums) = (0i128, [[0i64; 2]; AXES]);
    for candidate in candidates.iter().filter(|candidate| (candidate.lot >> 32) as u32 <= limit) {
        count += 1;
        for (sums, value) in sums.iter_mut().zip(candidate.place.map(i64::from)) {
            *sums = [sums[0] + value, sums[1] + value * value];
        }
    }
    let variance = |[sum, squares]: [i128; 2]| count * squares - sum * sum;
    (0..AXES).rev().max_by_key(|&axis| variance(sums[axis].map(i128::from))).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::random::mix;

    fn picks(count: u32, n: usize, seed: u64) -> Vec<(u32, f64)> {
        let candidate = |row: u32| Candidate {
            row,
            size: if row < count / 4 { 300 } else { 100 },
            place: [row as i16 / 4, (row % 7) as i16, 0, 0, 0],
            lot: mix(seed, row.into()),
        };
        let mut picks = Vec::new();
        sample(&mut (0..count).map(candidate).collect::<Vec<_>>(), n, &mut |row, chance| picks.push((row, chance)));
        picks
    }

    #[test]
    fn picks_as_many_as_asked_and_they_stand_for_every_row() {
        for (count, n) in [(0, 3), (1, 1), (5, 9), (10, 9), (100, 1), (100, 2), (101, 70), (5000, 37)] {
            let picks = picks(count, n, 0);
            assert_eq!(picks.len(), n.min(count as usize));
            assert!((picks.iter().map(|pick| 1.0 / pick.1).sum::<f64>() - f64::from(count)).abs() < 1e-6);
        }
    }

    #[test]
    fn chances_are_true_and_follow_the_sizes() {
        let (mut stood_for, mut early) = ([0.0; 80], 0.0);
        for (row, chance) in (0..3000).flat_map(|seed| picks(80, 12, seed)) {
            stood_for[row as usize] += 1.0 / chance / 3000.0;
            early += f64::from(row < 20) / 3000.0;
        }
        assert!(stood_for.iter().all(|times| (times - 1.0).abs() < 0.2), "{stood_for:?}");
        assert!((early - 6.0).abs() < 0.7, "{early}");
    }
}
