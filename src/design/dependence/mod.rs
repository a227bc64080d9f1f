//! Rows that depend on one another: copies from a join, visits of one person, sightings at one place.
//!
//! Labels that were given independently agree with a row's nearest neighbours no more than with those a little further
//! off. Where they do, a label would leak through a near-duplicate into the other fold, so near-duplicates count as one.

mod distance;
mod linkage;
mod repeats;
mod scan;

use super::order::{Entry, occurrence_key};
use crate::kernels::random::{fraction, mix};
use crate::stats::{Count, Totals};
use crate::table::column::Column;
use scan::Finding;

/// The log-likelihood ratio that shows dependence.
const LEAST_EVIDENCE: f64 = 10.0;
/// What holds this often is taken to hold always, but for a few odd rows.
const ALWAYS: f64 = 0.95;
/// How many pairs of unrelated rows show how a column varies.
const PAIRS: usize = 128;
/// A cluster with more than one in this many rows is a kind of row, which both folds must see.
const FEWEST_CLUSTERS: usize = 50;

/// A set of identical rows.
#[derive(Clone, Copy)]
struct Cell {
    row: u32,
    count: Count,
}

pub struct Dependence;

/// Rows with a key for each observation, and first in each the row that stands for it.
pub struct Clustered {
    pub entries: Vec<Entry>,
    /// For each row, the key that picks its folds.
    pub families: Vec<u64>,
}

impl Dependence {
    /// `entries` are the rows in the order of `keys`, their hashes, and were drawn from `totals`.
    ///
    /// The result is `None` if the rows are independent.
    pub fn resolve(columns: &[Column], keys: &[u64], entries: &[Entry], totals: Totals) -> Option<Clustered> {
        let repeats = repeats::common_factor(cells(entries).map(|cell| cell.count));
        if repeats.is_none()
            && let Some((visits, clusters)) = repeats::without_a_column(columns, entries)
        {
            return Some(cut(by_cluster(entries, &clusters), |_| visits));
        }
        let near_duplicates = scan::find(columns, entries, totals).and_then(|finding| {
            let entries = by_cluster(entries, &linkage::clusters(columns, keys, entries, &finding.pairs));
            let span = spans(&finding, &entries)?;
            Some(cut(entries, |rows| span(rows).next_multiple_of(repeats.unwrap_or(1))))
        });
        near_duplicates.or_else(|| repeats.map(|repeats| cut(entries.to_vec(), |_| repeats)))
    }
}

/// The most rows of one observation, given those of its cluster. `None` if the clusters don't bear the finding out.
///
/// A cluster's agreement is (labels - 1) / (rows - 1), the chance that a labelled row's fellow is labelled too.
fn spans(finding: &Finding, entries: &[Entry]) -> Option<impl Fn(usize) -> usize + use<>> {
    let mut clusters: Vec<Count> =
        cells(entries).map(|cluster| cluster.count).filter(|count| count.rows > 1 && count.labeled > 0).collect();
    clusters.sort_unstable_by_key(|count| (count.rows, count.labeled));
    let agreement = |count: &Count| f64::from(count.labeled - 1) / f64::from(count.rows - 1);

    // Past some size, clusters hold several people who look alike, and agree less. That is a change point (Page 1954).
    let borderline = finding.inner_rate.midpoint(finding.next_rate);
    let (mut sum, mut best, mut span) = (0.0, 0.0, None);
    for same in clusters.chunk_by(|a, b| a.rows == b.rows).filter(|same| same[0].rows >= *finding.sizes.start()) {
        sum += same.iter().map(|count| count.rate() * (agreement(count) - borderline)).sum::<f64>();
        if sum > best {
            (best, span) = (sum, Some(same[0].rows));
        }
    }
    // Labels that don't always agree might be those of a class, so they vouch only for sizes near those seen.
    let most = if finding.inner_rate >= ALWAYS { u32::MAX } else { finding.sizes.end().saturating_mul(2) } as usize;
    let span = most.min(span? as usize);

    // The probes vouch only for rows like themselves. The dense bulk of a table may form clusters too, whose labels
    // agree far less than those of the probes' next neighbours. Clusters of such sizes stay as rows.
    let mut excess = [0.0; u32::BITS as usize];
    for count in &clusters {
        excess[count.rows.ilog2() as usize] += f64::from(count.labeled) * (agreement(count) - finding.next_rate / 2.0);
    }
    Some(move |rows: usize| {
        let excess = excess[rows.ilog2() as usize];
        if excess > 0.0 || (excess == 0.0 && rows <= most) { span } else { 1 }
    })
}

/// Cuts each cluster into observations of at most `span(rows of the cluster)` rows.
fn cut(mut entries: Vec<Entry>, span: impl Fn(usize) -> usize) -> Clustered {
    let (most_shared, mut families) = (entries.len() / FEWEST_CLUSTERS, vec![0; entries.len()]);
    for cluster in entries.chunk_by_mut(|a, b| a.key == b.key) {
        let (shared, len) = (cluster[0].key, cluster.len());
        let n_observations = len.div_ceil(span(len));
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
    Clustered { entries, families }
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
