//! The ranking that all cells share, and what its sample shows of the table as a whole.

use foldhash::{HashMap, HashSet};

use super::Chunk;
use crate::error::Result;
use crate::estimate::examine;
use crate::evidence::Evidence;
use crate::evidence::histogram::{Bin, Histogram};
use crate::model::Ranker;
use crate::options::{ForestOptions, Method, Options};
use crate::rank::Ranking;
use crate::sample::Observations;
use crate::sample::weights::Factor;
use crate::stats::{Count, Totals};
use crate::table::Group;

pub struct Shared {
    pub evidence: Evidence,
    /// Whether few rows differ at all.
    pub is_coarse: bool,
    /// In how many cells an observation has rows, on average.
    pub overlap: f64,
    repeats: HashMap<u64, Repeats>,
}

/// What the sample knows of a cell's rows that depend on one another, which a single row can't show as it streams past.
#[derive(Default)]
struct Repeats {
    rows: Count<f64>,
    independent: Count<f64>,
    /// What a row adds to which bin when it is scored alone, and when it is held out with those like it.
    moves: Vec<[(u8, Bin); 2]>,
}

impl Shared {
    /// `totals` are those of the table that `sample` is from. There is no ranker if they leave nothing to rank.
    pub fn learn(sample: &Chunk, totals: Totals, options: &Options) -> Result<(Self, Option<Ranker>)> {
        sample.as_one_group(|all| {
            let features = Group::new(all.labeled, all.features.iter().copied()).features;
            let group = &Group { features, totals: Some(totals), ..all.clone() };
            // The sample is as large as it should be, give or take a few rows.
            let options =
                &Options { method: Method::Forest(ForestOptions { max_rows: 2 * options.max_rows() }), ..*options };
            let observations = Observations::new(group, options.seed)?;
            let (ranking, evidence) = examine(group, &observations, options)?;
            let mut shared =
                Self { evidence, is_coarse: observations.is_coarse(), overlap: 1.0, repeats: HashMap::default() };
            // Checks need bins even where the labels leave nothing to rank.
            let anyway =
                || group.verified.map(|_| Ranking::new(group, &observations, options.max_rows(), options.seed));
            let Some(ranking) = ranking.map(Ok).or_else(anyway).transpose()? else { return Ok((shared, None)) };

            let held_out = ranking.by_row();
            let ranker = Ranker::new(ranking, all, group, options.seed);
            if observations.are_units() {
                let mut families = HashSet::default();
                observations.for_each(|unit| _ = families.insert(unit.halves));
                shared.overlap = f64::from(observations.total.rows) / families.len() as f64;
            } else {
                let bins = [ranker.bins(&ranker.scores(all, None)), ranker.bins(&held_out)];
                shared.find_repeats(sample, &observations, &bins)?;
            }
            Ok((shared, Some(ranker)))
        })
    }

    fn find_repeats(&mut self, sample: &Chunk, observations: &Observations, bins: &[Vec<u8>; 2]) -> Result<()> {
        if observations.independent == observations.total && bins[0] == bins[1] {
            return Ok(());
        }
        let (weights, efforts) = (Factor::weights(&sample.rows)?, Factor::efforts(&sample.rows)?);
        let (mut rows, mut parts) = (Vec::new(), 0.0);
        observations.for_each(|observation| {
            rows.clear();
            rows.extend(observations.rows(&observation).iter().map(|entry| entry.row as usize));
            rows.sort_by_key(|&row| sample.cells[row]);
            for copies in rows.chunk_by(|&a, &b| sample.cells[a] == sample.cells[b]) {
                let repeats = self.repeats.entry(sample.cells[copies[0]]).or_default();
                parts += 1.0;
                for &row in copies {
                    let alone = Bin::of(sample.rows.labeled[row], weights.of_row(row), efforts.of_row(row));
                    // Copies are one observation with the weight of them all.
                    let together = alone.scaled([1.0 / copies.len() as f64; 2], [copies.len() as f64; 2]);
                    repeats.rows += alone.count;
                    repeats.independent += together.count;
                    if copies.len() > 1 || bins[0][row] != bins[1][row] {
                        repeats.moves.push([(bins[0][row], alone), (bins[1][row], together)]);
                    }
                }
            }
        });
        self.overlap = parts / f64::from(observations.independent.rows);
        Ok(())
    }

    /// A cell's streamed histogram with no row's own label in its score, and its independent observations.
    pub fn held_out(&self, cell: u64, mut histogram: Histogram, totals: Totals) -> (Histogram, Totals) {
        let Some(repeats) = self.repeats.get(&cell) else { return (histogram, totals) };
        for &[(from, alone), (to, together)] in &repeats.moves {
            histogram.bins[usize::from(from)] += alone.scaled([-1.0; 2], [1.0; 2]);
            histogram.bins[usize::from(to)] += together;
        }
        // Rounding leaves crumbs in a class that was emptied.
        for bin in &mut histogram.bins {
            *bin = bin.scaled(bin.count.classes().map(|count| f64::from(count > 1e-9)), [1.0; 2]);
        }
        (histogram, Count::<f64>::from(totals).times(repeats.independent.over(repeats.rows)).rounded())
    }
}
