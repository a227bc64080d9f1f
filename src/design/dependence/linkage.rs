//! From some pairs of twins to the clusters of all rows. Past the tolerances that the pairs show, it reads no label.

use crate::design::order::{Entry, row_keys};
use crate::kernels::float::ordered;
use crate::kernels::parallel;
use crate::kernels::random::mix;
use crate::kernels::simd::vectorized;
use crate::stats::median;
use crate::table::column::Column;
use crate::table::values::{MISSING, Values};

/// A tolerance is this many times the twins' median difference, which is three standard deviations if that is normal.
/// The median passes over false pairs. Joining two people loses a little data, but parting one lets a label be recited.
const GENEROSITY: f64 = 4.5;
/// An ordered column that tells less than this within its tolerance is left out.
const FEWEST_BITS: f64 = 0.3;
/// Columns are added, the most reliable first, until they tell 2^this rows apart.
const ENOUGH_BITS: f64 = 40.0;
/// Pairs of unrelated rows that show how often chance meets a tolerance.
const PAIRS: usize = 256;
/// Rows are compared within blocks of at most this many. Twins on two sides of a cut meet in a later pass.
const BLOCK: usize = 2048;
const PASSES: u64 = 4;
/// The cost of a missing value is about twice that of twins, so a row follows a leader that it can be compared with.
const UNKNOWN: f64 = 0.25;

/// How far twins may differ in one column.
struct Tolerance<'a> {
    column: Column<'a>,
    width: f64,
    /// The `cost` of each pair of twins.
    costs: Vec<f64>,
    bits: f64,
}

impl<'a> Tolerance<'a> {
    /// `None` if twins differ about as much as any rows.
    fn learn(column: Column<'a>, twins: &[[u32; 2]], strangers: &[[u32; 2]]) -> Option<Self> {
        let gaps = column.differences(twins);
        let width = GENEROSITY * median(&mut gaps.iter().copied().filter(|gap| !gap.is_nan()).collect::<Vec<_>>());
        let apart = column.differences(strangers).iter().filter(|&&gap| gap > width).count();
        let bits = libm::log2((strangers.len() + 1) as f64 / (strangers.len() - apart + 1) as f64);
        let of_gap = |&gap: &f64| if gap == 0.0 { 0.0 } else { cost(gap / width, 1.0) };
        let costs = gaps.iter().map(of_gap).collect();
        (width == 0.0 || bits >= FEWEST_BITS).then_some(Self { column, width, costs, bits })
    }

    /// Lower is better.
    fn misses_per_bit(&self) -> f64 {
        self.costs.iter().filter(|&&cost| cost == 1.0).count() as f64 / self.bits.max(f64::MIN_POSITIVE)
    }

    /// The values of `rows`, on a scale where the tolerance is 1.
    fn axis(&self, rows: &[u32]) -> Vec<f64> {
        if self.width > 0.0 {
            return self.column.gather(rows, &mut Vec::new()).iter().map(|value| value / self.width).collect();
        }
        let is_ordered = matches!(self.column.values(), Values::Numbers(_));
        let place = |&key: &u64| if is_ordered && key == MISSING { f64::NAN } else { mix(key, 0) as f64 };
        self.column.gather_keys(rows, &mut Vec::new()).iter().map(place).collect()
    }
}

/// The square of a difference in tolerances, up to `most`.
#[inline(always)]
fn cost(difference: f64, most: f64) -> f64 {
    if difference.is_nan() { UNKNOWN } else { (difference * difference).min(most) }
}

/// The columns that can't sort rows into blocks, each with the most that it can cost.
struct Axes {
    values: Vec<Vec<f64>>,
    most: Vec<f64>,
    /// The highest sum of costs between twins.
    limit: f64,
}

/// For each row, a key that its twins share. A row without twins keeps its own key.
pub fn clusters(columns: &[Column], keys: &[u64], entries: &[Entry], twins: &[[u32; 2]]) -> Vec<u64> {
    if twins.iter().all(|[a, b]| a == b) {
        return keys.to_vec();
    }
    let cells = || entries.chunk_by(|a, b| a.key == b.key);
    let rows: Vec<u32> = cells().map(|cell| cell[0].row).collect();
    let strangers: Vec<[u32; 2]> = rows.windows(2).take(PAIRS).map(|pair| [pair[0], pair[1]]).collect();
    let mut tolerances: Vec<Tolerance> =
        columns.iter().filter_map(|&column| Tolerance::learn(column, twins, &strangers)).collect();
    tolerances.sort_by_cached_key(|tolerance| ordered(tolerance.misses_per_bit()));
    let mut bits = 0.0;
    tolerances.retain(|tolerance| {
        bits += tolerance.bits;
        bits - tolerance.bits < ENOUGH_BITS
    });
    if tolerances.is_empty() {
        return keys.to_vec();
    }
    let (mut exact, mut near): (Vec<_>, Vec<_>) = tolerances.iter().partition(|tolerance| tolerance.width == 0.0);
    let mut blocking = row_keys(&exact.iter().map(|tolerance| tolerance.column).collect::<Vec<_>>(), keys.len(), 0);
    // Among many flags, or with gaps in the records, twins may usually differ in one column or another.
    if 2 * twins.iter().filter(|&&[a, b]| blocking[a as usize] != blocking[b as usize]).count() >= twins.len() {
        near.append(&mut exact);
        blocking.fill(0);
    }
    let of_pair = |pair: usize| near.iter().map(|tolerance| tolerance.costs[pair]).sum();
    let usual = median(&mut (0..twins.len()).map(of_pair).collect::<Vec<f64>>());
    let near = Axes {
        values: near.iter().map(|tolerance| tolerance.axis(&rows)).collect(),
        most: near.iter().map(|tolerance| if tolerance.width == 0.0 { 1.0 } else { f64::MAX }).collect(),
        // About the 99.9% quantile of a ninth of a chi-square with this median.
        limit: usual + 1.5 * usual.sqrt() + 0.5,
    };

    let mut order: Vec<u32> = (0..rows.len() as u32).collect();
    let block = |cell: &u32| blocking[rows[*cell as usize] as usize];
    order.sort_by_cached_key(block);
    let mut leaders: Vec<u32> = (0..rows.len() as u32).collect();
    let links = parallel::map(rows.len(), order.chunk_by(|a, b| block(a) == block(b)), |cells| link(&near, cells));
    // A leader may follow another in a later pass.
    for (cell, leader) in links.into_iter().flatten().rev() {
        leaders[cell as usize] = leaders[leader as usize];
    }
    let mut clusters = keys.to_vec();
    for (cell, leader) in cells().zip(leaders) {
        cell.iter().for_each(|entry| clusters[entry.row as usize] = keys[rows[leader as usize] as usize]);
    }
    clusters
}

/// Pairs of a cell and the leader that it follows.
fn link(axes: &Axes, cells: &[u32]) -> Vec<(u32, u32)> {
    if axes.values.is_empty() || cells.len() == 1 {
        return cells[1..].iter().map(|&cell| (cell, cells[0])).collect();
    }
    let (mut links, mut cells) = (Vec::new(), cells.to_vec());
    for pass in 0..PASSES {
        let (is_last, mut leaders) = (cells.len() <= BLOCK, Vec::new());
        cut(axes, &mut cells, pass, &mut |block| follow_leaders(axes, block, &mut leaders, &mut links));
        cells = leaders;
        if is_last {
            break;
        }
    }
    links
}

/// Visits the leaves of a random k-d tree.
fn cut(axes: &Axes, cells: &mut [u32], key: u64, visit: &mut impl FnMut(&[u32])) {
    if cells.len() <= BLOCK {
        cells.sort_unstable();
        return visit(cells);
    }
    let axis = &axes.values[mix(key, 0) as usize % axes.values.len()];
    let middle = cells.len() / 3 + mix(key, 1) as usize % (cells.len() / 3);
    let place = |cell: u32| (ordered(nulls_last(axis[cell as usize])), cell);
    cells.select_nth_unstable_by_key(middle, |&cell| place(cell));
    let (low, high) = cells.split_at_mut(middle);
    cut(axes, low, mix(key, 2), visit);
    cut(axes, high, mix(key, 3), visit);
}

fn nulls_last(value: f64) -> f64 {
    if value.is_nan() { f64::INFINITY } else { value }
}

/// Each cell follows the nearest leader within the tolerances, or becomes one (Hartigan 1975). Unlike chains of
/// neighbours, such clusters stay small where rows are dense.
fn follow_leaders(axes: &Axes, cells: &[u32], leaders: &mut Vec<u32>, links: &mut Vec<(u32, u32)>) {
    let (mut own, mut places, mut gaps) = (Vec::new(), vec![Vec::new(); axes.values.len()], Vec::<f64>::new());
    let mut nearest = |cell: u32, places: &[Vec<f64>]| {
        gaps.clear();
        gaps.resize(places[0].len(), 0.0);
        let least = vectorized!(_ => {
            for ((axis, &most), places) in axes.values.iter().zip(&axes.most).zip(places) {
                let own = axis[cell as usize];
                for (gap, place) in gaps.iter_mut().zip(places) {
                    *gap += cost(place - own, most);
                }
            }
            gaps.iter().fold(u64::MAX, |least, gap| least.min(gap.to_bits()))
        });
        gaps.iter().position(|gap| gap.to_bits() == least).filter(|&nearest| gaps[nearest] <= axes.limit)
    };
    let mut followers = Vec::new();
    for &cell in cells {
        if nearest(cell, &places).is_some() {
            followers.push(cell);
        } else {
            own.push(cell);
            places.iter_mut().zip(&axes.values).for_each(|(places, axis)| places.push(axis[cell as usize]));
        }
    }
    // A cell's own person may have got a leader only after it.
    links.extend(followers.into_iter().filter_map(|cell| Some((cell, own[nearest(cell, &places)?]))));
    leaders.append(&mut own);
}
