//! Where features are so coarse that every row has many lookalikes, a repeated table shows only in its counts.

use super::{ALWAYS, Cell, LEAST_EVIDENCE, PAIRS, cells};
use crate::design::order::{Entry, row_keys};
use crate::kernels::random::mix;
use crate::stats::{Count, median};
use crate::table::column::Column;

/// A visit number is sought only if the distinct rows have at most this many values, which bounds the work.
const MOST_VALUES: usize = 1 << 14;

/// A factor f > 1 of the rows and of the labels in nearly every set of identical rows that has a label.
///
/// By chance, f divides a set's labels at most one time in f.
pub fn common_factor(counts: impl Iterator<Item = Count>) -> Option<usize> {
    fn gcd(a: u32, b: u32) -> u32 {
        if b == 0 { a } else { gcd(b, a % b) }
    }
    let labeled = counts.filter(|count| count.labeled > 0).take(PAIRS);
    let divisors: Vec<u32> = labeled.map(|count| gcd(count.rows, count.labeled)).collect();
    // Three random multiples of f have no greater common divisor 83% of the time.
    let mut of_threes: Vec<f64> =
        divisors.windows(3).map(|three| gcd(three[0], gcd(three[1], three[2])).into()).collect();
    let factor = Some(median(&mut of_threes) as u32).filter(|&factor| factor > 1)?;
    let multiples: Count = divisors.iter().map(|divisor| divisor.is_multiple_of(factor)).collect();
    let is_nearly_all = f64::from(multiples.labeled + 1) >= ALWAYS * f64::from(multiples.rows);
    let evidence = Count::<f64>::from(multiples).surprise(1.0 / f64::from(factor));
    (is_nearly_all && evidence >= LEAST_EVIDENCE).then_some(factor as usize)
}

/// The common factor that appears when one column, such as a visit number, is left out, and the rows' keys without it.
pub fn without_a_column(columns: &[Column], entries: &[Entry]) -> Option<(usize, Vec<u64>)> {
    let most = (MOST_VALUES / columns.len().max(1)).min(entries.len() / 2);
    if entries.chunk_by(|a, b| a.key == b.key).nth(most).is_some() {
        return None;
    }
    let cells: Vec<Cell> = cells(entries).collect();
    let rows: Vec<u32> = cells.iter().map(|cell| cell.row).collect();
    let hashes = |(column, salt): (&Column, u64)| -> Vec<u64> {
        column.gather_keys(&rows, &mut Vec::new()).iter().map(|&key| mix(key, salt)).collect()
    };
    let hashes: Vec<Vec<u64>> = columns.iter().zip(0..).map(hashes).collect();
    let whole: Vec<u64> = (0..rows.len()).map(|cell| hashes.iter().fold(0, |all, hashes| all ^ hashes[cell])).collect();
    hashes.iter().enumerate().find_map(|(visit, own)| {
        let mut rest: Vec<(u64, Count)> =
            (0..rows.len()).map(|cell| (whole[cell] ^ own[cell], cells[cell].count)).collect();
        rest.sort_unstable_by_key(|cell| cell.0);
        let factor = common_factor(rest.chunk_by(|a, b| a.0 == b.0).map(|same| same.iter().map(|cell| cell.1).sum()))?;
        let others = [&columns[..visit], &columns[visit + 1..]].concat();
        Some((factor, row_keys(&others, entries.len(), entries[0].key)))
    })
}
