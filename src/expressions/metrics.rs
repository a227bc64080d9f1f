//! How good a model is against the true classes, from labels and the class prior.
//!
//! The labelled rows are a fair sample of the positives, so they give the true positive rate. The prior says how many
//! positives there are, and the rest follows by subtraction.

use crate::error::{Error, Result};
use crate::kernels::float::ordered;
use crate::options::{Design, Options};
use crate::stats::Count;
use crate::table::column::Column;
use crate::table::{Group, labels};

/// What the metrics describe: all rows or, for case-control data, the unlabelled ones.
struct Population {
    design: Design,
    labeled: f64,
    size: f64,
    positives: f64,
}

impl Population {
    fn new(all: Count, prior: Option<f64>, design: Design) -> Option<Self> {
        let (size, labeled) = (design.described(all.into()), f64::from(all.labeled));
        let known = if design == Design::Single { labeled } else { 0.0 };
        (labeled > 0.0 && size > 0.0).then_some(Self { design, labeled, size, positives: (prior? * size).max(known) })
    }
}

/// The model's output and the label of each row that has an output.
fn judged<'a>(group: &'a Group, outputs: &'a [f64]) -> impl Iterator<Item = (f64, bool)> {
    outputs.iter().copied().zip(group.labeled.iter().copied()).filter(|(output, _)| !output.is_nan())
}

fn ratio(part: f64, whole: f64) -> Option<f64> {
    (whole > 0.0).then(|| (part / whole).clamp(0.0, 1.0))
}

/// Precision, recall, F1 and accuracy of the predictions in the group's score column.
pub fn of_predictions(group: &Group, options: &Options) -> Result<[Option<f64>; 4]> {
    let Some(column) = group.score else { return Ok([None; 4]) };
    labels::read(column).map_err(|_| Error::PredictionValue { column: column.name().to_owned() })?;
    let (mut all, mut called) = (Count::default(), Count::default());
    for (output, labeled) in judged(group, column.read(&mut Vec::new())) {
        all += Count::of_row(labeled);
        called += if output == 1.0 { Count::of_row(labeled) } else { Count::default() };
    }
    let Some(Population { labeled, size, positives, design }) =
        Population::new(all, group.known_prior()?, options.design)
    else {
        return Ok([None; 4]);
    };
    let (recall, called) = (f64::from(called.labeled) / labeled, design.described(called.into()));
    // No more can be right than were called, and no more can be wrong than are negative.
    let right = (recall * positives).max(called - (size - positives)).min(called);
    Ok([
        ratio(right, called),
        ratio(right, positives).or(Some(recall)),
        ratio(2.0 * right, called + positives),
        ratio(size - called - positives + 2.0 * right, size),
    ])
}

/// The area under the ROC curve and the average precision of the group's score column.
pub fn of_scores(group: &Group, options: &Options) -> Result<[Option<f64>; 2]> {
    let Some(column) = group.score else { return Ok([None; 2]) };
    let [unlabeled, labeled] = descending_by_label(group, column);
    let all = Count { rows: (unlabeled.len() + labeled.len()) as u32, labeled: labeled.len() as u32 };
    let Some(population) = Population::new(all, group.known_prior()?, options.design) else { return Ok([None; 2]) };
    let Population { design, size, positives, .. } = population;

    let (mut outranked, mut precisions) = (0.0, 0.0);
    let (mut labeled_above, mut unlabeled_above) = (0, 0);
    for tie in labeled.chunk_by(|a, b| a == b) {
        unlabeled_above += unlabeled[unlabeled_above..].iter().take_while(|&&score| score < tie[0]).count();
        let unlabeled_tied = unlabeled[unlabeled_above..].iter().take_while(|&&score| score == tie[0]).count();
        let members = |labeled: usize, unlabeled: usize| {
            design.described(Count::from_classes([unlabeled as f64, labeled as f64]))
        };
        let above = members(labeled_above, unlabeled_above);
        labeled_above += tie.len();
        let reached = members(labeled_above, unlabeled_above + unlabeled_tied);
        outranked += tie.len() as f64 * (size - (above + reached) / 2.0);

        // A labelled row is one sure positive, and the other labels stand for the other positives.
        let others =
            if labeled.len() > 1 { (labeled_above - 1) as f64 / (population.labeled - 1.0) } else { reached / size };
        let called = if design == Design::Single { reached } else { (reached + 1.0 - others).max(1.0) };
        // Chance takes single terms above 1, and cutting them there would bias the mean.
        precisions += tie.len() as f64 * ((1.0 + others * (positives - 1.0)) / called).min(2.0);
    }
    // A positive outranks half of the positives, on average.
    let auc = ratio(outranked / population.labeled - positives / 2.0, size - positives);
    Ok([auc, ratio(precisions, population.labeled)])
}

/// The unlabelled and the labelled rows' scores, as integers that rise as the scores fall.
fn descending_by_label(group: &Group, column: Column) -> [Vec<i64>; 2] {
    let mut classes = [Vec::new(), Vec::new()];
    judged(group, column.read(&mut Vec::new()))
        .for_each(|(score, labeled)| classes[usize::from(labeled)].push(!ordered(score)));
    crate::kernels::parallel::map(group.n_rows(), &mut classes, |scores| scores.sort_unstable());
    classes
}
