//! Rows that depend on one another: copies from a join, visits of one person, sightings at one place.
//!
//! Labels that were given independently agree with a row's very nearest neighbours, its twins, no more than with those
//! a little further off. Where they do, trees would recognise a twin and recite its label, so twins count as one.

mod agreement;
mod axis;
mod linkage;
mod neighbourhood;
mod repeats;
mod space;

use std::ops::Range;

use agreement::Agreement;
use neighbourhood::Neighbourhood;
use space::Space;

use super::order::{Entry, occurrence_key};
use crate::kernels::parallel;
use crate::kernels::random::{fraction, mix};
use crate::stats::Count;
use crate::stats::curve::Sampling;
use crate::table::column::Column;

/// Labelled rows whose neighbours are looked at: at a glance, and if that hints at twins. If a tenth of the labels have
/// twins, some of the first do.
const PROBES: [usize; 2] = [64, 384];
/// The standard errors that each look asks for.
const LEAST_Z: [f64; 2] = [1.5, 4.0];
/// Neighbours are sought among at most this many distinct rows with a label, and as many without.
const POOL: usize = 1 << 16;
/// More unlabelled rows than this for each labelled one add little power, as in any case-control study.
const CONTROLS_PER_CASE: usize = 4;
const FEWEST_CONTROLS: usize = 2048;
/// If the nearest one in `WIDER` of a probe's neighbours are labelled this often, they may all be its twins, and `WIDER`
/// times as many are needed to see past them.
const ALL_TWINS: f64 = 0.99;
const WIDER: usize = 3;
/// A cluster with more than one in this many rows is a kind of row, which both folds must see.
const FEWEST_CLUSTERS: usize = 50;
const MOST_PASSES: usize = 4;

/// A set of identical rows.
#[derive(Clone, Copy)]
struct Cell {
    row: u32,
    count: Count,
}

pub struct Dependence {
    /// For each row, a key that its twins share.
    clusters: Vec<u64>,
    /// Rows whose labels agree more than this are twins.
    borderline: f64,
    /// The usual rows of the clusters that showed the dependence.
    size: usize,
    /// Whether some people surely have many rows.
    are_many: bool,
}

impl Dependence {
    /// `entries` are the rows in the order of `keys`, their hashes. The result is `None` if the rows are independent.
    pub fn resolve(columns: &[Column], keys: &[u64], entries: &[Entry]) -> Option<Clustered> {
        let mut found = match repeats::find(columns, keys, entries) {
            Some((repeats, Some(clusters))) => Clustered::new(by_cluster(entries, &clusters), clusters, repeats),
            Some((repeats, None)) => Self::merge_twins(columns, keys, entries, repeats)
                .unwrap_or_else(|| Clustered::new(entries.to_vec(), keys.to_vec(), repeats)),
            None => Self::merge_twins(columns, keys, entries, 1)?,
        };
        // The nearest twins set the tolerances, so one pass may leave a person in pieces. The pieces are twins in turn.
        for _ in 1..MOST_PASSES {
            let (keys, leaders) = found.leaders();
            let Some(merged) = Self::merge_twins(columns, &keys, &leaders, 1) else { break };
            found = found.following(merged);
        }
        Some(found)
    }

    /// One pass. An observation gets a multiple of `repeats` rows.
    fn merge_twins(columns: &[Column], keys: &[u64], entries: &[Entry], repeats: usize) -> Option<Clustered> {
        let found = Self::among_neighbours(columns, keys, entries)?;
        // Tolerances from a few pairs may join strangers, and then identical rows are still one.
        let borne_out = [found.clusters.as_slice(), keys].into_iter().find_map(|clusters| {
            let entries = by_cluster(entries, clusters);
            Some((found.span(cells(&entries).map(|cluster| cluster.count))?, entries, clusters))
        });
        let (span, entries, clusters) =
            borne_out.unwrap_or_else(|| (found.size, by_cluster(entries, &found.clusters), &found.clusters));
        Some(Clustered::new(entries, clusters.to_vec(), span.next_multiple_of(repeats)))
    }

    fn among_neighbours(columns: &[Column], keys: &[u64], entries: &[Entry]) -> Option<Self> {
        let mut pool: Vec<Cell> = cells(entries).filter(|cell| cell.count.labeled > 0).take(POOL).collect();
        // One row that was repeated very often would be missed among thousands.
        let fullest = (0..pool.len()).min_by_key(|&index| std::cmp::Reverse(pool[index].count.labeled))?;
        pool.swap(0, fullest);
        let (n_cases, n_probes) = (pool.len(), pool.len().min(PROBES[0]));
        if pool[0].count.labeled == 1 && !Space::new(columns, &pool).has_close_pairs(n_probes) {
            return None;
        }

        let n_controls = (CONTROLS_PER_CASE * n_cases).clamp(FEWEST_CONTROLS, POOL);
        pool.extend(cells(entries).filter(|cell| cell.count.labeled == 0).take(n_controls));
        let total: Count = entries.iter().map(|entry| entry.labeled).collect();
        let sampling = Sampling::new(pool.iter().map(|cell| cell.count).sum(), total.into());
        let space = Space::new(columns, &pool);
        let around = |probe| {
            let nearest = space.nearest(probe, 1);
            let close = nearest[..nearest.len() / WIDER].iter();
            let count: Count = close.map(|&(_, cell)| pool[cell as usize].count).sum();
            let is_crowded = count.rows > 0 && sampling.to_population(count.rate()) >= ALL_TWINS;
            Neighbourhood::new(probe, if is_crowded { space.nearest(probe, WIDER) } else { nearest }, &pool)
        };
        let look = |probes: Range<usize>| parallel::map(probes.len() * pool.len() / 16, probes, around);
        let mut neighbourhoods = look(0..n_probes);
        Agreement::beyond_chance(&neighbourhoods, &space, sampling, LEAST_Z[0])?;
        neighbourhoods.extend(look(n_probes..n_cases.min(PROBES[1])));
        let agreement = Agreement::beyond_chance(&neighbourhoods, &space, sampling, LEAST_Z[1])?;

        let twins = agreement.labeled_twins(&neighbourhoods, &pool);
        let clusters = linkage::clusters(columns, keys, entries, &twins);
        Some(Self {
            clusters,
            borderline: sampling.to_population(agreement.borderline()),
            size: agreement.size(),
            are_many: agreement.are_many,
        })
    }

    /// The most rows that one observation has. Larger clusters, whose labels agree less, hold several that look alike.
    ///
    /// It is `None` if the clusters agree less than the probes' twins did.
    fn span(&self, clusters: impl Iterator<Item = Count>) -> Option<usize> {
        let mut telling: Vec<Count> = clusters.filter(|count| count.rows > 1 && count.labeled > 0).collect();
        telling.sort_unstable_by_key(|count| (count.rows, count.labeled));
        let excess = |count: &Count| {
            let agreement = f64::from(count.labeled - 1) / f64::from(count.rows - 1);
            (count.rows, count.rate() * (agreement - self.borderline))
        };
        // Many small clusters of strangers would outvote a few large ones of twins.
        let large = || telling.iter().filter(|count| self.are_many && 2 * count.rows as usize >= self.size);
        let most = peak(telling.iter().map(excess)).or_else(|| peak(large().map(excess)))?;
        Some((most as usize).max(self.size))
    }
}

/// Rows with a key for each observation, and first in each the row that stands for it.
pub struct Clustered {
    pub entries: Vec<Entry>,
    /// For each row, the key that picks its folds.
    pub families: Vec<u64>,
}

impl Clustered {
    /// Cuts each cluster into observations of at most `span` rows.
    fn new(mut entries: Vec<Entry>, mut families: Vec<u64>, span: usize) -> Self {
        let most_shared = entries.len() / FEWEST_CLUSTERS;
        for cluster in entries.chunk_by_mut(|a, b| a.key == b.key) {
            let (shared, len) = (cluster[0].key, cluster.len());
            let n_observations = len.div_ceil(span);
            for nth in 0..n_observations {
                let rows = &mut cluster[nth * len / n_observations..(nth + 1) * len / n_observations];
                let key = occurrence_key(shared, nth);
                // Each row is as likely to be picked, which keeps c as it is.
                rows.swap(0, (fraction(mix(key, 0)) * rows.len() as f64) as usize);
                for entry in rows {
                    entry.key = key;
                    families[entry.row as usize] = if len <= most_shared { shared } else { key };
                }
            }
        }
        Self { entries, families }
    }

    /// Each row's observation, and the rows that stand for them in that order.
    ///
    /// The keys are new, or cutting a cluster again would give a part the key of an earlier one.
    fn leaders(&self) -> (Vec<u64>, Vec<Entry>) {
        let mut keys = vec![0; self.families.len()];
        self.entries.iter().for_each(|entry| keys[entry.row as usize] = mix(entry.key, 0));
        let leader = |rows: &[Entry]| Entry { key: keys[rows[0].row as usize], ..rows[0] };
        let mut leaders: Vec<Entry> = self.entries.chunk_by(|a, b| a.key == b.key).map(leader).collect();
        leaders.sort_unstable_by_key(|leader| leader.key);
        (keys, leaders)
    }

    /// Every row goes where `merged` puts its leader.
    fn following(&self, mut merged: Self) -> Self {
        let observations = self.entries.chunk_by(|a, b| a.key == b.key);
        let rows: foldhash::HashMap<u32, &[Entry]> = observations.map(|rows| (rows[0].row, rows)).collect();
        let mut entries = Vec::with_capacity(self.entries.len());
        for leader in &merged.entries {
            for entry in rows[&leader.row] {
                entries.push(Entry { key: leader.key, ..*entry });
                merged.families[entry.row as usize] = merged.families[leader.row as usize];
            }
        }
        Self { entries, ..merged }
    }
}

fn by_cluster(entries: &[Entry], clusters: &[u64]) -> Vec<Entry> {
    let mut entries: Vec<Entry> =
        entries.iter().map(|&entry| Entry { key: clusters[entry.row as usize], ..entry }).collect();
    entries.sort_by_key(|entry| (entry.key, entry.labeled));
    entries
}

fn cells(entries: &[Entry]) -> impl Iterator<Item = Cell> {
    let cells = entries.chunk_by(|a, b| a.key == b.key);
    cells.map(|cell| Cell { row: cell[0].row, count: cell.iter().map(|entry| entry.labeled).collect() })
}

/// The place at which the running sum of the terms is highest, if it is ever above 0: a change point (Page 1954).
fn peak(terms: impl Iterator<Item = (u32, f64)>) -> Option<u32> {
    let (mut terms, mut sum, mut best) = (terms.peekable(), 0.0, (0.0, None));
    while let Some((place, term)) = terms.next() {
        sum += term;
        if sum > best.0 && terms.peek().is_none_or(|next| next.0 != place) {
            best = (sum, Some(place));
        }
    }
    best.1
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::design::Observations;
    use crate::kernels::random::Random;
    use crate::kernels::simd::at_every_level;
    use crate::table::Group;
    use crate::table::column::Source;

    const PEOPLE: usize = 300;

    /// The people in each observation, when each has `visits` rows that differ by up to `jitter`.
    fn people_by_observation(visits: usize, jitter: f64) -> Vec<BTreeSet<usize>> {
        let mut random = Random::new(0);
        let mut draw = || fraction(random.bits());
        let people: Vec<[f64; 6]> = (0..PEOPLE).map(|_| std::array::from_fn(|_| draw())).collect();
        let rows = || people.iter().flat_map(|person| std::iter::repeat_n(person, visits));
        let labeled: Vec<bool> = rows().map(|person| person[0] > 0.6 && person[5] > 0.5).collect();
        let values: Vec<Vec<f64>> =
            (0..5).map(|at| rows().map(|person| person[at] + jitter * draw()).collect()).collect();
        let sources: Vec<Source> = values.iter().map(|values| Source::of_numbers(values)).collect();
        let features = sources.iter().map(|source| Column { source, first: 0, len: labeled.len() }).collect();
        let group = Group { labeled: &labeled, features, ..Group::default() };
        let (observations, mut found) = (Observations::new(&group, 0).unwrap(), Vec::new());
        observations.for_each(|observation| {
            found.push(observations.rows(&observation).iter().map(|entry| entry.row as usize / visits).collect());
        });
        found
    }

    #[test]
    fn a_cluster_that_is_cut_twice_gives_each_part_a_key_of_its_own() {
        let entries = (0..6).map(|row| Entry { key: 7, row, labeled: false }).collect();
        let first = Clustered::new(entries, vec![7; 6], 2);
        let (mut clusters, leaders) = first.leaders();
        // The third part joins the first one's cluster, which is then cut again.
        let [one, three] = [0, 4].map(|at| first.entries[at].row as usize);
        clusters[three] = clusters[one];
        let second = first.following(Clustered::new(by_cluster(&leaders, &clusters), clusters, 1));
        assert_eq!(second.entries.len(), 6);
        assert_eq!(second.entries.iter().map(|entry| entry.key).collect::<BTreeSet<_>>().len(), 3);
    }

    #[test]
    fn each_person_is_one_observation_at_every_level() {
        let expected: Vec<BTreeSet<usize>> = (0..PEOPLE).map(|person| [person].into()).collect();
        for (visits, jitter) in [(1, 0.0), (4, 0.0), (4, 0.01)] {
            at_every_level(|level| {
                let mut found = people_by_observation(visits, jitter);
                found.sort();
                assert_eq!(found, expected, "{visits} visits, {level}");
            });
        }
    }
}
