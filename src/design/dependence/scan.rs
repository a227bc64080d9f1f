//! The test: are a labelled row's nearest neighbours labelled more often than independent labels allow?
//!
//! They must beat the neighbours that come next. A label rate that is steep in the features does that too, but it never
//! exceeds c, so they must also beat the plateau: the rate where labels are densest.
//!
//! It is a scan statistic (Kulldorff 1997). A window is a radius and a range of sizes of the neighbourhood within it,
//! since a few people with many rows would otherwise be lost among the pairs that chance makes.

use std::iter::{once, repeat_n, successors, zip};
use std::ops::RangeInclusive;

use super::distance::{Axis, Space};
use super::{ALWAYS, Cell, LEAST_EVIDENCE, PAIRS, cells};
use crate::design::order::Entry;
use crate::kernels::parallel;
use crate::stats::curve::Sampling;
use crate::stats::{Count, Totals};
use crate::table::column::Column;

/// For each of two stages, the labelled rows that are probed and the log-likelihood ratio that they must show.
const STAGES: [(usize, f64); 2] = [(64, 3.0), (384, LEAST_EVIDENCE)];
/// Neighbours are sought among the distinct labelled rows and four times as many others, each kind within these limits.
const POOL: [usize; 2] = [1 << 11, 1 << 16];
/// A probe keeps a sixteenth of the pool as its neighbours, within these limits. A cluster must be smaller to be seen.
const NEIGHBOURS: [usize; 2] = [32, 512];
/// Each ring of neighbours has this many times the distinct rows inside it, and at least this many.
const RING_GROWTH: usize = 5;
const FEWEST_IN_RING: usize = 20;
/// The contrast that tells near-duplicates from a class, in distance or in the fall of the label rate.
const CONTRAST: f64 = 2.0;
/// Labels that correlate less than this within neighbourhoods leak too little to matter.
const LEAST_CORRELATION: f64 = 0.1;
/// Labels that don't always agree must beat the plateau by this factor, since its estimate falls short of c.
const LEAST_RATIO: f64 = 1.25;
/// The plateau is measured around one in this many probes.
const PROBES_PER_PLATEAU: usize = 4;
/// An ordered column that tells this many bits is a measurement.
const MEASURED_BITS: f32 = 4.0;
/// Near-duplicates differ in a measurement by at most this share of what the next neighbours do.
const NEARER: f64 = 0.8;

/// Near-duplicates that the labels vouch for.
pub struct Finding {
    /// Pairs of labelled rows that are near-duplicates. Identical rows appear as one row twice.
    pub pairs: Vec<[u32; 2]>,
    /// The chance of a label for a labelled row's near-duplicates, and for its next neighbours.
    pub inner_rate: f64,
    pub next_rate: f64,
    /// The sizes of the neighbourhoods that gave the evidence, in rows.
    pub sizes: RangeInclusive<u32>,
}

pub fn find(columns: &[Column], entries: &[Entry], totals: Totals) -> Option<Finding> {
    let space_of = |pool: &[Cell]| Space::new(columns, &pool.iter().map(|cell| cell.row).collect::<Vec<_>>());
    let mut pool: Vec<Cell> = cells(entries).filter(|cell| cell.count.labeled > 0).take(POOL[1]).collect();
    // One row that was repeated very often would be missed among thousands, so it is the first probe.
    let fullest = (0..pool.len()).min_by_key(|&index| std::cmp::Reverse(pool[index].count.labeled))?;
    pool.swap(0, fullest);
    let n_labeled = pool.len();
    if pool.iter().all(|cell| cell.count.labeled == 1) && !space_of(&pool).has_close_pairs(n_labeled.min(STAGES[0].0)) {
        return None;
    }
    pool.extend(cells(entries).filter(|cell| cell.count.labeled == 0).take((4 * n_labeled).clamp(POOL[0], POOL[1])));
    let sampling = Sampling::new(pool.iter().map(|cell| cell.count).sum(), totals);
    let mut scan = Scan { space: space_of(&pool), sampling, probes: Vec::new() };

    let mut best = None;
    for (n_probes, least) in STAGES {
        let more = scan.probes.len()..n_labeled.min(n_probes);
        let probe = |cell| Probe::new(cell, &scan.space, &pool);
        scan.probes.extend(parallel::map(more.len() * pool.len() / 16, more, probe));
        best = Some(scan.best_window(least)?);
    }
    let window = best?;
    let [inner_rate, next_rate, _] = window.sums.rates().map(|rate| sampling.to_population(rate));
    let pairs = scan.pairs(&window, 0).flat_map(|(pair, count)| repeat_n(pair, PAIRS.min(count.labeled as usize)));
    let pairs = pairs.map(|pair| pair.map(|cell| pool[cell as usize].row)).collect();
    Some(Finding { pairs, inner_rate, next_rate, sizes: window.sizes })
}

struct Scan {
    space: Space,
    sampling: Sampling,
    probes: Vec<Probe>,
}

struct Window {
    radius: u32,
    /// The rows within the radius, with the probe.
    sizes: RangeInclusive<u32>,
    sums: Sums,
}

impl Scan {
    /// The window with the most evidence, if that reaches `least`, among those that a class of rows would not explain.
    fn best_window(&self, least: f64) -> Option<Window> {
        let mut windows = Vec::new();
        for radius in self.radii() {
            let plateau = self.plateau(radius);
            let mut by_size = [Sums::default(); u32::BITS as usize];
            for sums in self.probes.iter().filter_map(|probe| probe.sums(radius, self.space.floor)) {
                by_size[(sums.rows as u32).ilog2() as usize].add(&sums);
            }
            let from = |first: usize| zip(first.., &by_size[first..]).filter(|(_, sums)| sums.probes > 0.0);
            for (first, _) in from(0) {
                let mut sums = Sums::default();
                for (last, more) in from(first) {
                    sums.add(more);
                    let by_chance = sums.rates()[1].max(plateau);
                    if (self.are_copies(&sums) || self.levels_off(&sums, by_chance, least))
                        && sums.evidence(by_chance) >= least
                    {
                        windows.push(Window { radius, sizes: (1 << first) + 1..=2 << last, sums });
                    }
                }
            }
        }
        let contrast = |window: &Window| window.sums.evidence(window.sums.rates()[1]);
        windows.sort_by(|a, b| contrast(b).total_cmp(&contrast(a)));
        let best = windows.first()?;
        let is_alike = self.is_measured_alike(best);
        windows.into_iter().find(|window| is_alike || self.are_copies(&window.sums))
    }

    /// The label rate where labels are densest, without the near-duplicates within `radius`.
    ///
    /// One ring picks the probes and another measures them, or luck in the picking would raise the rate.
    fn plateau(&self, radius: u32) -> f64 {
        let probes = self.probes.iter().filter(|probe| radius < probe.overlap);
        let mut rates: Vec<[f64; 3]> =
            probes.map(|probe| probe.counts(probe.rings(radius)).map(|count| count.rate())).collect();
        rates.sort_by(|a, b| b[2].total_cmp(&a[2]));
        rates.truncate(rates.len().div_ceil(PROBES_PER_PLATEAU));
        rates.iter().map(|rates| rates[1]).sum::<f64>() / rates.len() as f64
    }

    /// The distances from the probes to their neighbours, at ranks that fall by a third each time.
    fn radii(&self) -> Vec<u32> {
        let neighbours = self.probes.iter().flat_map(|probe| &probe.neighbours);
        let mut distances: Vec<u32> = neighbours.filter(|one| one.count.rows > 0).map(|one| one.distance).collect();
        let mut radii = Vec::new();
        while !distances.is_empty() {
            let rank = distances.len() * 2 / 3;
            radii.push(*distances.select_nth_unstable(rank).1);
            distances.truncate(rank);
        }
        radii.dedup();
        radii
    }

    /// A class is labelled at the rate c. Copies are nearly always labelled, and stand apart from the next neighbours.
    fn are_copies(&self, sums: &Sums) -> bool {
        // Where unlabelled rows were thinned, a small class may show none. Up to half of one is added, as by Jeffreys.
        let unseen = 0.5 * (1.0 - self.sampling.0).max(0.0);
        self.sampling.to_population(sums.labeled[0] / (sums.rows + unseen)) >= ALWAYS
            && sums.distances[1] >= CONTRAST * sums.distances[0]
    }

    /// Around a class the label rate fades at every scale. Around near-duplicates it drops, and then levels off.
    fn levels_off(&self, sums: &Sums, by_chance: f64, least: f64) -> bool {
        let [inner, next, beyond] = sums.labeled;
        let [inner_rate, by_chance] = [sums.rates()[0], by_chance].map(|rate| self.sampling.to_population(rate));
        inner - next > CONTRAST * (next - beyond)
            && inner_rate >= LEAST_RATIO * by_chance
            && inner_rate - by_chance >= LEAST_CORRELATION * (1.0 - by_chance)
            // z², with the variance from the probes themselves, so that a few small classes can't supply it.
            && (inner - next) * (inner - next) >= least * sums.square_excess
    }

    /// Whether the inner rings are nearer than the next ones in two measurements. People who share a code are not.
    fn is_measured_alike(&self, window: &Window) -> bool {
        let [inner, next] = [0, 1].map(|ring| self.pairs(window, ring).map(|(pair, _)| pair).collect::<Vec<_>>());
        let is_alike =
            |axis: &&Axis| axis.bits >= MEASURED_BITS && axis.mean_gap(&inner) < NEARER * axis.mean_gap(&next);
        self.space.ordered_axes().filter(is_alike).count() >= 2
    }

    /// Each of the window's probes with each neighbour in one of its rings, and that neighbour's count.
    fn pairs(&self, window: &Window, ring: usize) -> impl Iterator<Item = ([u32; 2], Count)> {
        let probes = self.probes.iter().filter(|probe| window.radius < probe.overlap);
        let rings = probes.map(|probe| (probe, probe.rings(window.radius)));
        let rings = rings.filter(|(probe, ends)| window.sizes.contains(&(probe.before[ends[1]].rows + 1)));
        rings.flat_map(move |(probe, ends)| {
            let neighbours = probe.neighbours[ends[ring]..ends[ring + 1]].iter().filter(|one| one.count.rows > 0);
            neighbours.map(|one| ([probe.cell, one.cell], one.count))
        })
    }
}

struct Neighbour {
    /// 0 only for the rows that are identical to the probe.
    distance: u32,
    cell: u32,
    count: Count,
}

/// A labelled row and its neighbours, the nearest first.
struct Probe {
    cell: u32,
    neighbours: Vec<Neighbour>,
    /// The sum of the counts before each neighbour, and of all.
    before: Vec<Count>,
    /// The distance to the nearest earlier probe. Within it, the two would count the same rows.
    overlap: u32,
}

impl Probe {
    fn new(cell: usize, space: &Space, pool: &[Cell]) -> Self {
        let nearest = space.nearest(cell, (pool.len() / 16).clamp(NEIGHBOURS[0], NEIGHBOURS[1]));
        let (count, cell) = (pool[cell].count - Count::of_row(true), cell as u32);
        let other = |(distance, cell)| Neighbour { distance: distance + 1, cell, count: pool[cell as usize].count };
        let neighbours: Vec<_> =
            once(Neighbour { distance: 0, cell, count }).chain(nearest.into_iter().map(other)).collect();
        let mut counts = neighbours.iter().map(|one| one.count);
        let before = successors(Some(Count::default()), |&sum| Some(sum + counts.next()?)).collect();
        let overlap = neighbours.iter().find(|one| one.cell < cell).map_or(u32::MAX, |one| one.distance);
        Self { cell, neighbours, before, overlap }
    }

    /// The edges of three rings of neighbours: the inner one within `radius`, the next, and the one beyond.
    fn rings(&self, radius: u32) -> [usize; 4] {
        let inner = self.neighbours.partition_point(|one| one.distance <= radius);
        let next = inner + (RING_GROWTH * inner).max(FEWEST_IN_RING);
        [0, inner, next, RING_GROWTH * next].map(|edge| edge.min(self.neighbours.len()))
    }

    fn counts(&self, edges: [usize; 4]) -> [Count; 3] {
        [0, 1, 2].map(|ring| self.before[edges[ring + 1]] - self.before[edges[ring]])
    }

    /// `None` if the probe has nothing to compare, or if an earlier one stands for it.
    fn sums(&self, radius: u32, floor: u32) -> Option<Sums> {
        let edges = (radius < self.overlap).then(|| self.rings(radius))?;
        let rows = f64::from(self.before[edges[1]].rows);
        if rows == 0.0 || edges[2] < edges[1] + FEWEST_IN_RING {
            return None;
        }
        let labeled = self.counts(edges).map(|count| rows * count.rate());
        let distances = [0, 1].map(|ring| self.neighbours[edges[ring].midpoint(edges[ring + 1])].distance);
        // Rounded values tie by chance. Rows that are below the floor for that reason don't count as identical.
        let floor = if distances[0] >= floor { floor } else { distances[0] / 2 };
        let distances = distances.map(|distance| f64::from(distance.saturating_sub(floor)));
        let square_excess = (labeled[0] - labeled[1]) * (labeled[0] - labeled[1]);
        Some(Sums { probes: 1.0, rows, labeled, square_excess, distances })
    }
}

/// Sums over probes.
#[derive(Clone, Copy, Default)]
struct Sums {
    probes: f64,
    /// The rows in the inner rings.
    rows: f64,
    /// The labels that those rows would have at the rate of each ring.
    labeled: [f64; 3],
    /// The squared difference of the first two.
    square_excess: f64,
    /// The median distances of the inner and the next ring.
    distances: [f64; 2],
}

impl Sums {
    fn add(&mut self, other: &Self) {
        self.probes += other.probes;
        self.rows += other.rows;
        self.square_excess += other.square_excess;
        zip(&mut self.labeled, other.labeled).for_each(|(sum, term)| *sum += term);
        zip(&mut self.distances, other.distances).for_each(|(sum, term)| *sum += term);
    }

    fn rates(&self) -> [f64; 3] {
        self.labeled.map(|labeled| labeled / self.rows)
    }

    /// The one-sided binomial log-likelihood ratio of the inner rings' own rate to `rate`.
    fn evidence(&self, rate: f64) -> f64 {
        // Laplace's rule, since a few neighbours without a label don't show a rate of 0.
        let seen = self.probes * FEWEST_IN_RING as f64;
        let by_chance = (rate * seen + 1.0) / (seen + 2.0);
        let inner = Count { rows: self.rows, labeled: self.labeled[0] };
        if inner.rate() > by_chance { inner.surprise(by_chance) } else { 0.0 }
    }
}
