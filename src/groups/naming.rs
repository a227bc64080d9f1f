//! Features that only say which cell a row is in. From those, a shared ranking would learn each cell's c.

use foldhash::HashMap;

use super::pool::FEWEST_LABELS_FOR_C;
use crate::design::order::{by_key, row_keys};
use crate::kernels::random::Random;
use crate::table::Group;
use crate::table::column::Column;

/// The rows that pairs are made of.
const TRIED_ROWS: usize = 2048;
/// A feature names the cell if rows of one cell are the nearer pair this many times as often as they differ no less.
const ODDS: usize = 8;

/// The features less those. Cells with few labels are too many to be learned one by one, so they keep all.
pub fn without_names_of_cells<'a>(group: &Group<'a>, cells: &[u64], seed: u64) -> Vec<Column<'a>> {
    let mut labels = HashMap::<u64, u64>::default();
    cells.iter().zip(group.labeled).filter(|row| *row.1).for_each(|(&cell, _)| *labels.entry(cell).or_default() += 1);
    let in_large: u64 = labels.values().filter(|&&count| count >= FEWEST_LABELS_FOR_C).sum();
    if labels.len() < 2 || 2 * in_large < labels.values().sum() {
        return group.features.clone();
    }

    let (all, mut random) = (by_key(&row_keys(&group.features, cells.len(), seed)), Random::new(seed));
    let mut rows: Vec<u32> = (0..TRIED_ROWS).map(|_| all[random.below(all.len())]).collect();
    let pairs = |rows: &[u32], same: bool| -> Vec<[u32; 2]> {
        let pairs = rows.windows(2).map(|pair| [pair[0], pair[1]]);
        pairs.filter(|&[a, b]| (cells[a as usize] == cells[b as usize]) == same).collect()
    };
    let between = pairs(&rows, false);
    rows.sort_by_key(|&row| cells[row as usize]);
    let within = pairs(&rows, true);
    let varies_within = |column: &Column| {
        let (within, between) = (column.differences(&within), column.differences(&between));
        let count = |is: fn(&f64, &f64) -> bool| within.iter().zip(&between).filter(|(a, b)| is(a, b)).count();
        let as_far = count(|within, between| within >= between && *within > 0.0);
        // A rare flag differs in too few pairs to tell.
        count(f64::lt) <= ODDS * (as_far + ODDS)
    };
    let kept: Vec<Column> = group.features.iter().copied().filter(varies_within).collect();
    if kept.is_empty() { group.features.clone() } else { kept }
}
