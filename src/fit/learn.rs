//! What is learned from the sample of a table: the ranking that its cells share, and how rows are counted along it.

use std::sync::Arc;

use foldhash::HashSet;

use super::{Fit, Task};
use crate::counts::placer::{Placer, Rules};
use crate::counts::repeats::Repeats;
use crate::counts::sample::Sample;
use crate::counts::{Counts, Layout};
use crate::design::Observations;
use crate::design::chunk::Chunk;
use crate::design::records::{Accuracy, Records};
use crate::design::weights::EffortLevels;
use crate::error::Result;
use crate::infer::status::Status;
use crate::rank::leak::is_leaking;
use crate::rank::naming::without_names_of_cells;
use crate::rank::working::WorkingModel;
use crate::rank::{Ranker, Ranking};
use crate::stats::{Count, ratio};
use crate::table::Group;

pub struct Learned {
    pub placer: Placer,
    pub layout: Arc<Layout>,
    /// The sample's own counts, if the estimate is made from those.
    pub counts: Option<Counts>,
    pub repeats: Repeats,
    /// Whether a second look at the sample's rows would put them in the same bins.
    pub are_scored_alike: bool,
    pub has_copies: bool,
}

impl Fit {
    /// A table of one group is estimated from its sample, unless it has checks, which stand for rows that must be counted.
    pub(super) fn is_counted_from_its_sample(&self) -> bool {
        self.is_whole_in_its_sample() || (self.hashes.len() == 1 && !self.has_checks())
    }

    /// The rows of `sample` must be in the order of their cells' hashes.
    pub(super) fn learn(&self, sample: &Chunk, all: &Group) -> Result<Learned> {
        let (options, varying) = (&self.options, all.varying());
        let features = match sample.has_several_cells() {
            true => without_names_of_cells(&varying, &sample.cells, options.seed),
            false => varying.features,
        };
        let group = Group { features, ..all.clone() };
        let observations = Observations::of_sample(&group, self.total.totals, options.seed)?;
        let is_known = options.label_frequency.is_some() || all.label_frequency.is_some() || self.task.prior.is_some();
        let is_worth_ranking =
            Status::from_counts(self.total.totals).is_none() || self.has_checks() || is_known || self.task.plans_checks;
        let group = if is_worth_ranking { group } else { Group { features: Vec::new(), score: None, ..group } };
        let [unlabeled, labeled] = Count::<f64>::from(observations.total).over(self.total.totals.into());
        let searched = options.design.counts_labels() * ratio(unlabeled, labeled);
        let mut ranking = Ranking::new(&group, &observations, usize::MAX, self.task.predicts, searched, options.seed)?;
        let ranker = Arc::new(Ranker::new(&mut ranking, all, &group.features, options.seed));
        let curve = ranking.curve(self.total.totals);

        let is_sampled = self.has_checks() && (options.random_checks || all.review.is_some());
        let has_working_model = is_sampled || self.task.plans_checks;
        let bins = if has_working_model { ranker.bins(&ranking.by_row(&observations)) } else { Vec::new() };
        let (mut efforts, mut checks) = (Vec::new(), Vec::new());
        if all.effort.is_some() || is_sampled {
            let records = Records::new(all)?;
            for observation in &ranking.sample.observations {
                let record = records.of_unit(observations.rows(observation));
                efforts.extend(all.effort.map(|_| record.effort));
                let is_drawn = record.result.is_some() && (options.random_checks || record.chance.is_some());
                checks.extend(is_drawn.then(|| (record, bins[record.row])));
            }
        }
        let accuracy = Accuracy(options.check_accuracy);
        let working =
            has_working_model.then(|| WorkingModel::fit(all, &ranker, &curve, &ranking.rows, &checks, accuracy));
        // Sums are whole numbers, as fine as 63 bits allow.
        let steps = (1u64 << 62.min(self.total.totals.rows.leading_zeros().saturating_sub(1))).min(1 << 52) as f64;
        let largest = self.largest_weight.or(is_sampled.then_some(1.0));
        let rules = Rules {
            n_bins: ranker.edges.n_bins(),
            levels: EffortLevels::new(efforts),
            working,
            scale: largest.map(|largest| [largest.max(f64::MIN_POSITIVE), steps]),
            has_clusters: all.cluster.is_some(),
            has_checks: self.has_checks(),
            has_picks: !self.has_chances_of_unpicked_rows,
        };

        let cell = &|hash| self.cell(hash);
        let rows = Sample { chunk: sample, observations: &observations, scored: &ranking.sample, cell };
        let layout = Arc::new(Layout {
            sizes: self.sizes.clone(),
            n_bins: rules.n_bins,
            efforts: rules.levels.means.clone(),
            has_row_details: all.weight.is_some() || rules.has_checks || rules.has_clusters,
            is_leaking: is_worth_ranking && is_leaking(all, &observations, (&ranking, &ranker), &curve, options.design),
            overlap: overlap(sample, &observations),
            has_chances_of_unpicked_rows: self.has_chances_of_unpicked_rows,
        });
        let placer = Placer { ranker, rules: rules.into() };
        let are_scored_alike =
            observations.are_units() || (self.task.needs_every_row(self) && observations.are_distinct_rows());
        let (mut counts, mut repeats) = (None, Repeats::default());
        if self.is_counted_from_its_sample() {
            counts = Some(rows.counts(layout.clone(), &placer, &bins, options.design)?);
        } else if !are_scored_alike {
            let ranker = &placer.ranker;
            let streamed = ranker.bins(&ranker.held_out_scores(all, None));
            repeats = Repeats::find(&rows, &streamed, &ranker.edges, self.total.totals)?;
        }
        Ok(Learned {
            placer,
            layout,
            counts,
            repeats,
            are_scored_alike,
            has_copies: observations.independent != observations.total,
        })
    }
}

impl Task {
    fn needs_every_row(&self, fit: &Fit) -> bool {
        self.scores_rows || !fit.is_counted_from_its_sample()
    }
}

/// In how many cells an observation has rows, on average. One id in several cells is taken for one unit here.
fn overlap(sample: &Chunk, observations: &Observations) -> f64 {
    if !sample.has_several_cells() || (observations.independent == observations.total && !observations.are_units()) {
        return 1.0;
    }
    let (mut wholes, mut parts) = (HashSet::default(), HashSet::default());
    observations.for_each(|observation| {
        let rows = observations.rows(&observation);
        let whole = sample.rows.unit.map_or(observation.key, |unit| unit.identity(rows[0].row as usize));
        wholes.insert(whole);
        parts.extend(rows.iter().map(|entry| (whole, sample.cells[entry.row as usize])));
    });
    parts.len() as f64 / wholes.len() as f64
}
