//! The ranking that all cells share, and what its sample shows of the table as a whole.

use foldhash::{HashMap, HashSet};

use super::Chunk;
use crate::error::Result;
use crate::estimate::examine;
use crate::evidence::histogram::{Bin, Histogram};
use crate::evidence::{Evidence, Profile};
use crate::model::Ranker;
use crate::options::{Design, ForestOptions, Method, Options};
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
    /// What the correction for effort that goes with the class does to the hidden positives.
    pub hidden_factor: f64,
    /// That correction, as factors on `mass_effort` and on `square_mass`.
    of_effort: [[f64; 2]; 2],
    repeats: HashMap<u64, Repeats>,
    /// The share of each class's rows that are independent, in the cells that were probed.
    probed: [f64; 2],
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
            let mut shared = Self {
                evidence,
                is_coarse: observations.is_coarse(),
                overlap: 1.0,
                hidden_factor: 1.0,
                of_effort: [[1.0; 2]; 2],
                probed: [1.0; 2],
                repeats: HashMap::default(),
            };
            // Checks need bins even where the labels leave nothing to rank.
            let anyway =
                || group.verified.map(|_| Ranking::new(group, &observations, options.max_rows(), options.seed));
            let Some(ranking) = ranking.map(Ok).or_else(anyway).transpose()? else { return Ok((shared, None)) };

            if group.effort.is_some() {
                shared.learn_effort(&Histogram::new(group, &observations, &ranking, &ranking.edges)?, options.design);
            }
            let held_out = (!observations.are_units() && !observations.are_distinct_rows()).then(|| ranking.by_row());
            let ranker = Ranker::new(ranking, all, group, options.seed);
            if observations.are_units() {
                let mut families = HashSet::default();
                observations.for_each(|unit| _ = families.insert(unit.halves));
                shared.overlap = f64::from(observations.total.rows) / families.len() as f64;
            } else if let Some(held_out) = held_out {
                let bins = [ranker.bins(&ranker.scores(all, None)), ranker.bins(&held_out)];
                shared.find_repeats(sample, &observations, &bins)?;
            }
            Ok((shared, Some(ranker)))
        })
    }

    /// The evidence's histogram is `plain` with a correction that only rows can show.
    fn learn_effort(&mut self, plain: &Histogram, design: Design) {
        let Some(c) = self.evidence.ceiling().map(|ceiling| ceiling.posterior.quantile(0.5)) else { return };
        let [right, plain] = [&self.evidence.histogram, plain].map(|histogram| Profile::new(histogram, design));
        self.of_effort = [
            right.total.mass_effort.over(plain.total.mass_effort),
            right.total.square_mass.over(plain.total.square_mass),
        ];
        self.hidden_factor = if plain.hidden(c) > 0.0 { right.hidden(c) / plain.hidden(c) } else { 1.0 };
    }

    /// A thin sample holds few of a row's copies. `cells` are whole, and show how many a row has.
    pub fn probe(&mut self, cells: &Chunk, seed: u64) -> Result<()> {
        let features = Group::new(cells.rows.labeled, cells.rows.features.iter().copied()).features;
        let observations = Observations::new(&Group { features, ..cells.rows.clone() }, seed)?;
        let (mut independent, mut own) = (Count::<f64>::default(), Vec::new());
        observations.for_each(|observation| {
            own.clear();
            own.extend(observations.rows(&observation).iter().map(|entry| cells.cells[entry.row as usize]));
            own.sort_unstable();
            own.dedup();
            independent += Count::<f64>::from(Count::of_row(observation.labeled)).times([own.len() as f64; 2]);
        });
        self.probed = independent.over(observations.total.into()).map(|share| share.min(1.0));
        Ok(())
    }

    fn find_repeats(&mut self, sample: &Chunk, observations: &Observations, bins: &[Vec<u8>; 2]) -> Result<()> {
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
        let none = Repeats::default();
        let repeats = self.repeats.get(&cell).unwrap_or(&none);
        for &[(from, alone), (to, together)] in &repeats.moves {
            histogram.bins[usize::from(from)] += alone.scaled([-1.0; 2], [1.0; 2]);
            histogram.bins[usize::from(to)] += together;
        }
        if !repeats.moves.is_empty() || self.of_effort != [[1.0; 2]; 2] {
            for bin in &mut histogram.bins {
                // Rounding leaves crumbs in a class that was emptied.
                *bin = bin.scaled(bin.count.classes().map(|count| f64::from(count > 1e-9)), [1.0; 2]);
                bin.mass_effort = bin.mass_effort.times(self.of_effort[0]);
                bin.square_mass = bin.square_mass.times(self.of_effort[1]);
            }
        }
        let sampled = repeats.independent.over(repeats.rows);
        let independent = Count::<f64>::from(totals).times([0, 1].map(|class| sampled[class].min(self.probed[class])));
        (histogram, Totals { rows: independent.rounded().rows.max(1), ..independent.rounded() })
    }
}
