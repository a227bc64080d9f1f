//! From some pairs of near-duplicates to the clusters of all rows. It reads no label.

use std::iter::zip;

use super::{PAIRS, cells};
use crate::design::order::Entry;
use crate::kernels::parallel;
use crate::kernels::random::{fraction, mix};
use crate::kernels::simd::vectorized;
use crate::stats::median;
use crate::table::column::Column;
use crate::table::values::{MISSING, Values};

/// A tolerance is this many times the upper quartile of the pairs' differences: three standard deviations, if they are
/// normal. Joining two people loses a little data, but parting one lets a label leak.
const QUARTILES: f64 = 2.6;
/// A tolerance above 0 is of no use unless it parts this share of unrelated rows.
const LEAST_PARTED: f64 = 0.2;
/// The cost of a missing value is about twice that of near-duplicates, so a row prefers a leader that has the value.
const MISSING_COST: f64 = 0.25;
/// Rows are compared in at most this many columns, within blocks of this many rows, in this many passes.
const MOST_COLUMNS: usize = 64;
const BLOCK: usize = 2048;
const PASSES: u64 = 4;

/// How far near-duplicates may differ in one column.
struct Tolerance<'a> {
    column: Column<'a>,
    width: f64,
    /// How many pairs of unrelated rows differ by more.
    parted: usize,
}

impl<'a> Tolerance<'a> {
    fn learn(column: Column<'a>, pairs: &[[u32; 2]], strangers: &[[u32; 2]]) -> Option<Self> {
        let mut gaps: Vec<f64> = column.differences(pairs).into_iter().filter(|gap| !gap.is_nan()).collect();
        gaps.sort_unstable_by(f64::total_cmp);
        let width = QUARTILES * gaps.get(gaps.len() * 3 / 4)?;
        let parted = column.differences(strangers).iter().filter(|&&gap| gap > width).count();
        (width == 0.0 || parted as f64 >= LEAST_PARTED * strangers.len() as f64).then_some(Self {
            column,
            width,
            parted,
        })
    }

    /// The values of `rows` in tolerances. If there is no tolerance, unequal values lie far apart.
    fn scale(&self, rows: &[u32]) -> Vec<f64> {
        let place = |&key: &u64| match key {
            MISSING if matches!(self.column.values(), Values::Numbers(_)) => f64::NAN,
            _ if self.width > 0.0 => f64::from_bits(key) / self.width,
            _ => mix(key, 0) as f64,
        };
        self.column.gather_keys(rows, &mut Vec::new()).iter().map(place).collect()
    }

    /// The square of a difference in tolerances. Any difference costs 1 where there should be none.
    #[inline(always)]
    fn cost(&self, difference: f64) -> f64 {
        let most = if self.width > 0.0 { f64::MAX } else { 1.0 };
        if difference.is_nan() { MISSING_COST } else { (difference * difference).min(most) }
    }
}

/// For each row, a key that its near-duplicates share. A row without any keeps its own key.
pub fn clusters(columns: &[Column], keys: &[u64], entries: &[Entry], pairs: &[[u32; 2]]) -> Vec<u64> {
    let rows: Vec<u32> = cells(entries).map(|cell| cell.row).collect();
    let strangers: Vec<[u32; 2]> = rows.windows(2).take(PAIRS).map(|pair| [pair[0], pair[1]]).collect();
    let mut tolerances: Vec<_> =
        columns.iter().filter_map(|&column| Tolerance::learn(column, pairs, &strangers)).collect();
    tolerances.sort_by_key(|tolerance| std::cmp::Reverse(tolerance.parted));
    tolerances.truncate(MOST_COLUMNS);
    if tolerances.is_empty() || pairs.iter().all(|[a, b]| a == b) {
        return keys.to_vec();
    }
    let scales = tolerances.iter().map(|tolerance| tolerance.scale(&rows)).collect();
    let linkage = Linkage { limit: limit(&tolerances, pairs), tolerances, scales };

    let mut leaders: Vec<u32> = (0..rows.len() as u32).collect();
    let mut leader_of = leaders.clone();
    for pass in 0..PASSES {
        linkage.sort_by_grid(&mut leaders, pass);
        let links = parallel::map(rows.len(), leaders.chunks(BLOCK), |block| linkage.follow_leaders(block));
        links.into_iter().flatten().for_each(|(cell, leader)| leader_of[cell as usize] = leader);
        leader_of = leader_of.iter().map(|&leader| leader_of[leader as usize]).collect();
        leaders.retain(|&cell| leader_of[cell as usize] == cell);
    }
    let mut clusters = keys.to_vec();
    for (cell, leader) in zip(entries.chunk_by(|a, b| a.key == b.key), leader_of) {
        cell.iter().for_each(|entry| clusters[entry.row as usize] = keys[rows[leader as usize] as usize]);
    }
    clusters
}

/// The highest sum of costs between near-duplicates: a little over the 99.9% quantile of χ² / 9 with the pairs' median.
fn limit(tolerances: &[Tolerance], pairs: &[[u32; 2]]) -> f64 {
    let mut sums = vec![0.0; pairs.len()];
    for tolerance in tolerances {
        let values = tolerance.scale(pairs.as_flattened());
        // Some pairs are false, so no column counts for more than 1.
        zip(&mut sums, values.as_chunks().0).for_each(|(sum, [a, b])| *sum += tolerance.cost(a - b).min(1.0));
    }
    let usual = median(&mut sums);
    usual + 1.5 * usual.sqrt() + 0.8
}

struct Linkage<'a> {
    tolerances: Vec<Tolerance<'a>>,
    /// For each tolerance, the value of each set of identical rows.
    scales: Vec<Vec<f64>>,
    limit: f64,
}

impl Linkage<'_> {
    /// Brings near-duplicates together (Hernández and Stolfo 1995) by their place in a grid, two tolerances wide. Each
    /// pass shifts the grid and reorders its axes, so those that one pass parts meet in another.
    fn sort_by_grid(&self, cells: &mut [u32], pass: u64) {
        let mut axes: Vec<(u64, &Vec<f64>)> =
            zip(0.., &self.scales).map(|(at, scale)| (mix(at, pass), scale)).collect();
        axes.sort_by_key(|&(key, _)| key);
        let place = |cell: u32| {
            axes.iter().map(move |&(key, scale)| (scale[cell as usize] / 2.0 + fraction(mix(key, 0))).floor() as i64)
        };
        cells.sort_by(|&a, &b| place(a).cmp(place(b)));
    }

    /// Each cell follows the nearest leader within the limit, or becomes one (Hartigan 1975). Unlike chains of
    /// neighbours, such clusters stay small where rows are dense. The result pairs each follower with its leader.
    fn follow_leaders(&self, block: &[u32]) -> Vec<(u32, u32)> {
        let (mut leaders, mut places, mut costs) = (Vec::new(), vec![Vec::new(); self.scales.len()], Vec::<f64>::new());
        let mut nearest = |cell: u32, places: &[Vec<f64>]| {
            costs.clear();
            costs.resize(places[0].len(), 0.0);
            let least = vectorized!(_ => {
                for ((tolerance, scale), places) in zip(&self.tolerances, &self.scales).zip(places) {
                    let own = scale[cell as usize];
                    zip(&mut costs, places).for_each(|(cost, place)| *cost += tolerance.cost(place - own));
                }
                costs.iter().fold(u64::MAX, |least, cost| least.min(cost.to_bits()))
            });
            (least <= self.limit.to_bits()).then(|| costs.iter().position(|cost| cost.to_bits() == least))?
        };
        let (mut cells, mut followers) = (block.to_vec(), Vec::new());
        // Cells are numbered in a random order.
        cells.sort_unstable();
        for cell in cells {
            if nearest(cell, &places).is_some() {
                followers.push(cell);
            } else {
                leaders.push(cell);
                zip(&mut places, &self.scales).for_each(|(places, scale)| places.push(scale[cell as usize]));
            }
        }
        // A cell's own person may have got a leader only after it.
        followers.into_iter().filter_map(|cell| Some((cell, leaders[nearest(cell, &places)?]))).collect()
    }
}
