//! Where features are so coarse that every row has many lookalikes, a repeated table shows only in its counts.

use super::{Cell, cells};
use crate::design::order::{Entry, row_keys};
use crate::kernels::random::mix;
use crate::stats::Count;
use crate::table::column::Column;

/// Fewer counts than those of this many distinct rows may share a factor by chance.
const FEWEST_CELLS: usize = 12;
/// A visit number is sought in tables with at most this many distinct rows and columns, and this many rows for each.
const MOST_CELLS: usize = 4096;
const MOST_COLUMNS: usize = 16;
const FEWEST_ROWS_PER_CELL: usize = 2;

/// A factor of all counts of identical rows and of their labels. If one column has to be left out for there to be
/// one, it comes with the rows' keys without that column.
pub fn find(columns: &[Column], keys: &[u64], entries: &[Entry]) -> Option<(usize, Option<Vec<u64>>)> {
    if let Some(factor) = common_factor(cells(entries).map(|cell| cell.count)) {
        return Some((factor, None));
    }
    let most = MOST_CELLS.min(entries.len() / FEWEST_ROWS_PER_CELL);
    let ends = entries.windows(2).filter(|pair| pair[0].key != pair[1].key);
    if columns.len() > MOST_COLUMNS || ends.take(most).count() == most {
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
        Some((factor, Some(row_keys(&others, keys.len(), entries[0].key))))
    })
}

fn common_factor(mut counts: impl Iterator<Item = Count>) -> Option<usize> {
    fn gcd(a: u32, b: u32) -> u32 {
        if b == 0 { a } else { gcd(b, a % b) }
    }
    let (factor, n_cells) = counts.try_fold((0, 0), |(factor, n_cells), count| {
        Some((gcd(gcd(count.rows, count.labeled), factor), n_cells + 1)).filter(|&(factor, _)| factor > 1)
    })?;
    (n_cells >= FEWEST_CELLS).then_some(factor as usize)
}
