//! Each row's corrected outcome: the working model's chance, and for a checked row its residual over its chance of a check.

use crate::counts::Check;
use crate::design::Observations;
use crate::design::chunk::Chunk;
use crate::design::records::{Accuracy, Record, Records};
use crate::error::Result;
use crate::fit::{Fit, Task};
use crate::infer::cell::Estimate;
use crate::infer::checks::frame::frames;
use crate::infer::checks::{draws, results};
use crate::options::Options;
use crate::stats::ratio;
use crate::table::Group;

/// A row, or a unit.
#[derive(Clone, Copy)]
pub struct Corrected {
    pub record: Record,
    /// Its mean over any rows is unbiased for their share of positives.
    pub outcome: f64,
    /// Its result or, without one, the working model's chance.
    pub expected: f64,
    /// What the unknown classes add to the variance of a weighted sum: its own, or those that it stands for.
    pub variance: f64,
}

pub struct Study {
    pub estimate: Estimate,
    pub units: Option<Observations>,
    /// There are none unless every unlabelled row had a chance of a check.
    pub rows: Vec<Corrected>,
}

impl Study {
    pub fn new(group: &Group, options: &Options) -> Result<Self> {
        let (chunk, accuracy) = (Chunk::of(group), Accuracy(options.check_accuracy));
        let fit = Fit::of_group(&chunk, options, Task::default())?;
        let estimate = fit.table(fit.pool(vec![0]).as_ref()).cells[0].estimate;
        let mut study = Self { estimate, units: chunk.units(options.seed)?, rows: Vec::new() };
        let Some((placer, counts)) = fit.placer().zip(fit.counts()).filter(|_| estimate.n_checked > Some(0)) else {
            return Ok(study);
        };
        let frames = [false, true].map(|labeled| frames(counts, labeled, options)[0]);
        if frames[0].covered < 1.0 {
            return Ok(study);
        }

        let (units, mut checks) = (study.units.as_ref(), [Vec::new(), Vec::new()]);
        let bins = placer.ranker.bins(&placer.ranker.held_out_scores(group, units));
        let predicted = placer.rules.predictions_of(group, &bins, units);
        Records::new(group)?.for_each(units, |record, _| {
            // Labels that had no chance of a check count as true.
            let (chance, covered) =
                (predicted.get(record.row).copied().unwrap_or(0.0), frames[usize::from(record.labeled)].covered);
            let expected = 1.0 - covered * (1.0 - chance);
            if placer.rules.is_check(&record) {
                let place = placer.rules.place(bins[record.row], &record);
                checks[usize::from(record.labeled)].push(placer.rules.check(
                    group,
                    &record,
                    place,
                    study.rows.len() as u64,
                    chance,
                ));
            }
            let variance = record.weight * record.weight * expected * (1.0 - expected);
            study.rows.push(Corrected { record, outcome: expected, expected, variance });
        });
        for (class, (mut checks, frame)) in checks.into_iter().zip(&frames).enumerate() {
            checks.sort_unstable_by_key(|check: &Check| {
                (check.result, [check.predicted, check.weight, check.chance.unwrap_or(0.0)].map(f64::to_bits))
            });
            let mut unchecked = counts.layout.sizes[0].weight().classes()[class];
            for (check, outcome, known) in results(&checks, frame, accuracy) {
                let (row, share) =
                    (&mut study.rows[check.key as usize], if check.weight > 0.0 { known / check.weight } else { 1.0 });
                row.expected += share * (outcome - row.expected);
                (row.outcome, row.variance, unchecked) =
                    (row.expected, (1.0 - share) * row.variance, unchecked - known);
            }
            // Scaled as the estimate's are, the outcomes add up to it.
            let scale =
                ratio(frame.covered * unchecked, draws(&checks, frame, accuracy).map(|draw| draw.expansion).sum());
            for draw in draws(&checks, frame, accuracy) {
                let row = &mut study.rows[draw.check.key as usize];
                row.outcome += scale * draw.expansion / draw.check.weight * draw.residual;
                // The noise of its own result is in `expected` already.
                let stands_for = draw.expansion + draw.check.weight;
                row.variance = scale * scale * draw.variance + draw.noise * draw.expansion / stands_for;
            }
        }
        Ok(study)
    }
}

/// NaN where the checks don't reach every row. The rows of a unit share their outcome.
pub fn corrected(group: &Group, options: &Options) -> Result<Vec<f64>> {
    let (Study { units, rows, .. }, mut outcomes) = (Study::new(group, options)?, vec![f64::NAN; group.n_rows()]);
    let mut rows = rows.into_iter();
    Records::new(group)?.for_each(units.as_ref(), |_, own| {
        let outcome = rows.next().map_or(f64::NAN, |row| row.outcome);
        own.iter().for_each(|entry| outcomes[entry.row as usize] = outcome);
    });
    Ok(outcomes)
}
