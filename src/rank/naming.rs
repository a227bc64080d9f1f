//! Features that only say which cell a row is in.
//!
//! Such a feature can't tell a cell's label frequency from its prevalence, and a shared ranking would learn both from it.

use foldhash::HashMap;

use crate::design::order::{by_key, shared_keys};
use crate::table::Group;
use crate::table::column::Column;

const PAIRS: usize = 2048;
const ODDS: usize = 8;

/// The features less those, by a sign test.
///
/// Compare a random pair of rows from one cell with a random pair from two. Let a count the times that the first pair is
/// closer, and b the times that it differs and is no closer. A feature is dropped if a > `ODDS` (b + `ODDS`).
pub fn without_names_of_cells<'a>(group: &Group<'a>, cells: &[u64], seed: u64) -> Vec<Column<'a>> {
    let (mut latest, mut previous, mut within, mut between) = (HashMap::default(), None, Vec::new(), Vec::new());
    for row in by_key(&shared_keys(group, &group.features, seed)) {
        let cell = cells[row as usize];
        within.extend(latest.insert(cell, row).map(|other| [other, row]));
        let other = previous.replace(row).filter(|&other| cells[other as usize] != cell && between.len() < PAIRS);
        between.extend(other.map(|other| [other, row]));
        if within.len() == PAIRS {
            break;
        }
    }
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
