//! The ranking that all cells share, and what its sample shows of the table as a whole.

use foldhash::HashSet;

use super::Chunk;
use super::naming::without_names_of_cells;
use super::repeats::Repeats;
use crate::design::Observations;
use crate::error::Result;
use crate::estimate::examine;
use crate::evidence::histogram::Histogram;
use crate::evidence::{Evidence, Profile};
use crate::model::Ranker;
use crate::options::{Design, ForestOptions, Method, Options};
use crate::rank::Ranking;
use crate::stats::Totals;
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
    pub repeats: Repeats,
}

impl Shared {
    /// `totals` are those of the table that `sample` is from. There is no ranker if they leave nothing to rank.
    pub fn learn(sample: &Chunk, totals: Totals, options: &Options) -> Result<(Self, Option<Ranker>)> {
        sample.as_one_group(|all| {
            let features = without_names_of_cells(&all.varying(), &sample.cells, options.seed);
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
                repeats: Repeats::default(),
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
                observations.for_each(|unit| _ = families.insert(unit.folds));
                shared.overlap = f64::from(observations.total.rows) / families.len() as f64;
            } else if let Some(held_out) = held_out {
                let bins = [ranker.bins(&ranker.scores(all, None)), ranker.bins(&held_out)];
                shared.repeats = Repeats::find(sample, &observations, &bins, ranker.edges.n_bins())?;
                shared.overlap = shared.repeats.n_parts() / f64::from(observations.independent.rows);
            }
            Ok((shared, Some(ranker)))
        })
    }

    /// The evidence's histogram is `plain` with a correction that only rows can show.
    fn learn_effort(&mut self, plain: &Histogram, design: Design) {
        let Some(c) = self.evidence.ceiling().map(|ceiling| ceiling.c()) else { return };
        let [right, plain] = [&self.evidence.histogram, plain].map(|histogram| Profile::new(histogram, design));
        self.of_effort = [
            right.total.mass_effort.over(plain.total.mass_effort),
            right.total.square_mass.over(plain.total.square_mass),
        ];
        self.hidden_factor = if plain.hidden(c) > 0.0 { right.hidden(c) / plain.hidden(c) } else { 1.0 };
    }

    /// A cell's streamed histogram with no row's own label in its score, and its independent observations.
    pub fn held_out(&self, cell: u64, mut histogram: Histogram, totals: Totals) -> (Histogram, Totals) {
        self.repeats.hold_out(cell, &mut histogram);
        if self.of_effort != [[1.0; 2]; 2] {
            for bin in &mut histogram.bins {
                bin.mass_effort = bin.mass_effort.times(self.of_effort[0]);
                bin.square_mass = bin.square_mass.times(self.of_effort[1]);
            }
        }
        (histogram, self.repeats.independent(cell, totals))
    }
}
