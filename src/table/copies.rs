//! Finds rows that are copies of one another, as after a join. Trees would recognise a copy and recite its label.

use super::column::Column;
use super::order::Entry;
use crate::random::mix;
use crate::simd::vectorized;

/// In a small table, up to this many identical rows may be copies of one. More are separate draws of a common value.
pub const MOST_COPIES: usize = 64;
/// A pattern in fewer sets of identical rows than this may be chance.
const FEWEST_CELLS: usize = 12;

const PROBES: usize = 12;
/// Near copies are sought among this many rows, in as many columns as it takes to tell 2^`ENOUGH_BITS` rows apart.
const POOL: usize = 1 << 17;
const ENOUGH_BITS: f64 = 40.0;

#[derive(Clone, Copy)]
pub struct Copies {
    /// Divides the count of every distinct row.
    pub repeats: usize,
    /// Up to this many times `repeats` identical rows are one draw.
    pub span: usize,
}

impl Copies {
    /// Identical rows are copies if all counts share a factor, or if their labels agree as separate draws rarely would.
    pub fn among(entries: &[Entry]) -> Self {
        let (mut repeats, mut n_cells) = (0, 0);
        let (mut agreeing, mut mixed, mut largest) = (0, 0, 1);
        let most_copies = MOST_COPIES.min(entries.len() / FEWEST_CELLS).max(entries.len() / 200);
        for cell in entries.chunk_by(|a, b| a.key == b.key) {
            n_cells += 1;
            if cell.len() == 1 {
                repeats = 1;
                continue;
            }
            let unlabeled = cell.partition_point(|entry| !entry.labeled);
            repeats = gcd(gcd(unlabeled, cell.len()), repeats);
            if unlabeled == 0 && cell.len() <= most_copies {
                agreeing += 1;
                largest = largest.max(cell.len());
            } else if 0 < unlabeled && unlabeled < cell.len() {
                mixed += 1;
            }
        }
        let repeats = if n_cells >= FEWEST_CELLS { repeats } else { 1 };
        Self { repeats, span: if agreeing >= 5 && agreeing > 4 * mixed { largest.div_ceil(repeats) } else { 1 } }
    }

    /// The most rows in one draw.
    pub fn size(self) -> usize {
        self.repeats * self.span
    }
}

fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}

/// The columns in which labelled rows keep agreeing with their nearest row, if there are such.
///
/// Copies that differ in a visit number or a date are identical in these.
pub fn shared_columns<'a>(features: &[Column<'a>], entries: &[Entry]) -> Option<Vec<Column<'a>>> {
    // Neighbours in `entries` are identical rows or unrelated ones.
    let distinct = entries.chunk_by(|a, b| a.key == b.key).take(POOL);
    let (rows, labeled): (Vec<u32>, Vec<bool>) = distinct.map(|cell| (cell[0].row, cell[0].labeled)).unzip();
    let prints = fingerprints(features, &rows);
    let (mut matches, mut agreements) = (vec![0u8; rows.len()], Vec::with_capacity(PROBES));
    for probe in (0..rows.len()).filter(|&row| labeled[row]).take(PROBES) {
        matches.fill(0);
        let most = vectorized!(_ => {
            for (_, column) in &prints {
                let own = column[probe];
                matches.iter_mut().zip(column).for_each(|(count, &print)| *count += u8::from(print == own));
            }
            matches[probe] = 0;
            matches.iter().fold(0, |most, &count| most.max(count))
        });
        let is_nearest = |&row: &usize| matches[row] == most;
        let nearest = if most > 0 { (probe..rows.len()).chain(0..probe).find(is_nearest) } else { None };
        if let Some(nearest) = nearest.filter(|&nearest| labeled[nearest]) {
            let agree = prints.iter().map(|(_, column)| u128::from(column[nearest] == column[probe]));
            agreements.push(agree.rev().fold(0, |set, bit| set << 1 | bit));
        }
    }
    // A column that varies between copies still agrees by chance at times, so the smaller of two sets is the likelier.
    let support = |set: u128| agreements.iter().filter(|&&other| other & set == set).count();
    let set = agreements
        .iter()
        .copied()
        .filter(|&set| support(set) * 3 >= PROBES)
        .max_by_key(|&set| (support(set) * set.count_ones() as usize, set))?;
    let shared = prints.iter().enumerate().filter(|(bit, _)| set >> bit & 1 == 1);
    Some(shared.map(|(_, &(column, _))| features[column]).collect::<Vec<_>>())
        .filter(|shared| shared.len() < features.len())
}

/// A short hash of each value in some columns, which are spread over the table.
fn fingerprints(features: &[Column], rows: &[u32]) -> Vec<(usize, Vec<u32>)> {
    let mut shuffled: Vec<usize> = (0..features.len()).collect();
    shuffled.sort_unstable_by_key(|&column| mix(column as u64, 0));
    let (mut prints, mut bits, mut buffer) = (Vec::new(), 0.0, Vec::new());
    for column in shuffled.into_iter().take(u128::BITS as usize) {
        let keys = features[column].gather_keys(rows, &mut buffer);
        let mut print = vec![0; rows.len()];
        vectorized!(_ => print.iter_mut().zip(keys).for_each(|(print, &key)| *print = mix(key, 0) as u32));
        let pairs = print.windows(2).take(128);
        bits += libm::log2((pairs.len() + 1) as f64 / (pairs.filter(|pair| pair[0] == pair[1]).count() + 1) as f64);
        prints.push((column, print));
        if bits > ENOUGH_BITS {
            break;
        }
    }
    prints
}
