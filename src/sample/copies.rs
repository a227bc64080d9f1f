//! Finds rows that are copies of one another, as after a join. Trees would recognise a copy and recite its label.

use super::order::Entry;
use crate::kernels::random::mix;
use crate::kernels::simd::vectorized;
use crate::table::column::Column;

/// In a small table, up to this many identical rows may be copies of one. More are separate observations of a common value.
pub const MOST_COPIES: usize = 64;
/// A pattern in fewer sets of identical rows than this may be chance.
const FEWEST_CELLS: usize = 12;

const PROBES: usize = 12;
const MOST_TIES: usize = 16;
/// Near copies are sought among this many distinct unlabelled and labelled rows. A labelled row's copies are labelled.
const POOL: [usize; 2] = [1 << 13, 1 << 17];
/// They are compared in as many columns as it takes to tell 2^this rows apart.
const ENOUGH_BITS: f64 = 40.0;

#[derive(Clone, Copy)]
pub struct Copies {
    /// Divides the count of every distinct row.
    pub repeats: usize,
    /// Up to this many times `repeats` identical rows are one observation.
    pub span: usize,
}

impl Copies {
    /// Identical rows are copies if all counts share a factor, or if their labels agree as separate observations rarely would.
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

    /// The most rows in one observation.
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
    let (mut rows, mut shapes, mut room) = (Vec::new(), Vec::new(), POOL);
    for cell in entries.chunk_by(|a, b| a.key == b.key) {
        let labeled = cell.len() - cell.partition_point(|entry| !entry.labeled);
        if let Some(left) = room[labeled.min(1)].checked_sub(1) {
            room[labeled.min(1)] = left;
            rows.push(cell[0].row);
            // Copies of a set of identical rows have as many rows and labels as it has.
            shapes.push(if labeled == 0 { 0 } else { (cell.len() as u32) << 16 | labeled as u32 });
        }
    }
    let prints = fingerprints(features, &rows);
    let (mut likeness, mut agreements) = (vec![0u8; rows.len()], Vec::with_capacity(PROBES));
    for probe in (0..rows.len()).filter(|&row| shapes[row] > 0).take(PROBES) {
        likeness.fill(0);
        let most = vectorized!(_ => {
            for (values, weight) in prints.iter().map(|print| (&print.values, print.weight)).chain([(&shapes, 1)]) {
                let own = values[probe];
                likeness.iter_mut().zip(values).for_each(|(sum, &value)| *sum += weight * u8::from(value == own));
            }
            likeness[probe] = 0;
            likeness.iter().fold(0, |most, &sum| most.max(sum))
        });
        let nearest = (0..rows.len()).filter(|&row| likeness[row] == most && shapes[row] == shapes[probe]);
        let agreement = |row: usize| {
            prints.iter().rev().fold(0, |set, print| set << 1 | u64::from(print.values[row] == print.values[probe]))
        };
        let mut sets: Vec<u64> = nearest.take(if most > 1 { MOST_TIES } else { 0 }).map(agreement).collect();
        sets.sort_unstable();
        sets.dedup();
        agreements.push(sets);
    }
    // A column that varies between copies still agrees by chance at times, so a larger set supports a smaller one.
    let support = |set: u64| agreements.iter().filter(|sets| sets.iter().any(|other| other & set == set)).count();
    let candidates =
        agreements.iter().flatten().map(|&set| (support(set), set)).filter(|&(support, _)| support * 3 >= PROBES);
    let (_, set) = candidates.max_by_key(|&(support, set)| (support * set.count_ones() as usize, set))?;
    let shared = prints.iter().enumerate().filter(|(bit, _)| set >> bit & 1 == 1);
    Some(shared.map(|(_, print)| features[print.column]).collect::<Vec<_>>())
        .filter(|shared| shared.len() < features.len())
}

/// A short hash of each value of a column, and how much it says when two agree. All weights add up to less than 256.
struct Fingerprint {
    column: usize,
    values: Vec<u32>,
    weight: u8,
}

/// The fingerprints of some columns, which are spread over the table.
fn fingerprints(features: &[Column], rows: &[u32]) -> Vec<Fingerprint> {
    let mut shuffled: Vec<usize> = (0..features.len()).collect();
    shuffled.sort_unstable_by_key(|&column| mix(column as u64, 0));
    let (mut prints, mut all_bits, mut buffer) = (Vec::new(), 0.0, Vec::new());
    for column in shuffled.into_iter().take(u64::BITS as usize) {
        let keys = features[column].gather_keys(rows, &mut buffer);
        let mut values = vec![0; rows.len()];
        vectorized!(_ => values.iter_mut().zip(keys).for_each(|(value, &key)| *value = mix(key, 0) as u32));
        let pairs = values.windows(2).take(128);
        let bits = libm::log2((pairs.len() + 1) as f64 / (pairs.filter(|pair| pair[0] == pair[1]).count() + 1) as f64);
        // Weights in proportion to the bits would let a visit number outweigh several flags.
        prints.push(Fingerprint { column, values, weight: if bits > 5.5 { 4 } else { 2 } });
        all_bits += bits;
        if all_bits > ENOUGH_BITS {
            break;
        }
    }
    prints
}
