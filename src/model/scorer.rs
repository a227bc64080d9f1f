//! From a row's cell and score to its chance of being positive.

use std::sync::Arc;

use super::mixture::Mixture;
use crate::counts::placer::Placer;
use crate::counts::{Check, Counts, Place};
use crate::design::records::Accuracy;
use crate::design::weights::EffortLevels;
use crate::infer::Pool;
use crate::infer::chances::{CellChances, NEW, Shape};
use crate::infer::exposure::Exposure;
use crate::infer::set::{Estimator, Table};
use crate::infer::status::Status;
use crate::kernels::parallel;
use crate::rank::Ranker;
use crate::stats::{Count, effective_size, odds, ratio};

/// A cell's prior for new rows is as if it had this many more typical rows, since its own few are partly chance.
const TYPICAL_ROWS: f64 = 20.0;
/// `posterior` is level within a bin, so that it adds up, but for this much slope, so that it keeps the order.
const SLOPE: f64 = 1e-8;

pub struct Scorer {
    pub ranker: Arc<Ranker>,
    pub levels: EffortLevels,
    pub exposure: Exposure,
    /// The chances of a cell that was not seen. There are none if no cell has an estimate.
    pub typical: Option<Shape>,
    /// None for a cell without an estimate.
    pub cells: Vec<Option<Departure>>,
    pub mixture: Option<Mixture>,
}

/// How a cell departs from the typical one.
pub struct Departure {
    /// For a large cell that the shared ranking doesn't suit.
    pub own: Option<Box<Shape>>,
    /// On the odds of each kind of chance.
    pub factors: [f64; 3],
    /// The chance of a label at the mean exposure.
    pub frequency: f64,
}

const TYPICAL: Departure = Departure { own: None, factors: [1.0; 3], frequency: 0.0 };

impl Scorer {
    /// `scored` counts the rows as they will be scored, and `pool` gives the chances their shape.
    pub fn learn(
        table: &Table,
        placer: &Placer,
        scored: &Counts,
        pool: &Pool,
        has_own_shape: impl Fn(usize) -> bool + Sync,
    ) -> Self {
        let (estimator, design) = (Estimator::new(table), table.options.design);
        let known: Vec<usize> = (0..table.cells.len()).filter(|&cell| table.cells[cell].hidden.is_some()).collect();
        let (set, total, predicted) =
            (estimator.set(&known, true), estimator.estimate(&known), scored.by_class_and_bin());
        let shares = set.weights.map(|[negative, positive]| ratio(positive, negative + positive));
        let weights: Vec<Count<f64>> =
            predicted[0].iter().zip(&predicted[1]).map(|(a, b)| Count::from_classes([a.rows, b.rows])).collect();
        let sizes: Vec<f64> = weights.iter().map(|&bin| design.described(bin)).collect();
        let typical = total.class_prior.map(|prior| {
            let sampled = set.surveys.each_ref().map(|survey| survey.sampled.is_sampled());
            let shape =
                pool.shape(shares[0], total.status == Status::Given).with_checks(predicted, sampled, &pool.profile);
            let factor = |kind: usize| {
                let weights =
                    (0..sizes.len()).map(|bin| if kind == NEW { sizes[bin] } else { weights[bin].classes()[kind] });
                let share = if kind == NEW { prior } else { shares[kind] };
                odds::factor_to_reach(shape.0[kind].iter().copied().zip(weights.clone()), share * weights.sum::<f64>())
            };
            shape.moved([factor(0), if sampled[1] { factor(1) } else { 1.0 }, factor(NEW)])
        });

        let accuracy = Accuracy(table.options.check_accuracy);
        let departure = |(cell, positives): (usize, Option<[f64; 2]>)| {
            let (positives, counts, estimate) = (positives?, scored.as_scored(cell), &table.cells[cell].estimate);
            let own =
                has_own_shape(cell).then(|| Box::new(Shape::from_labels(&pool.profile_of(cell), None, positives[0])));
            let shape = own.as_deref().or(typical.as_ref())?;
            let result = |check: &Check| {
                check.result.map(|result| (check.place, check.weight, move |chance| accuracy.update(chance, result)))
            };
            let checked: Vec<_> = counts.checks.iter().filter_map(result).collect();
            let CellChances { factors, frequency, .. } =
                CellChances::new((shape, &pool.exposure), &counts.entries, &checked, positives);

            let (count, size) = (estimate.n_independent as f64, design.described(table.cells[cell].weight));
            let mut rows: Vec<f64> = sizes.iter().map(|size| ratio(TYPICAL_ROWS * size, sizes.iter().sum())).collect();
            for entry in counts.entries.iter() {
                rows[usize::from(entry.place.bin)] +=
                    ratio(count * design.described(entry.by_class(entry.weight)), size);
            }
            let expected = estimate.class_prior? * count + total.class_prior? * TYPICAL_ROWS;
            let new = odds::factor_to_reach(shape.0[NEW].iter().copied().zip(rows), expected);
            Some(Departure { own, factors: [factors[0], factors[1], new], frequency })
        };
        let cells = parallel::map(table.cells.len() * 1024, positives(&estimator).into_iter().enumerate(), departure);

        let mixture = typical.as_ref().and_then(|Shape([hidden, labeled, _])| {
            let purity: Vec<f64> = (0..weights.len())
                .map(|bin| hidden[bin] + weights[bin].rate() * (labeled[bin] - hidden[bin]))
                .collect();
            let fitted = [0, 1].map(|class| {
                let squares = table
                    .cells
                    .iter()
                    .filter_map(|cell| cell.squares)
                    .map(|squares| squares[class][0] + squares[class][1]);
                effective_size(
                    weights.iter().map(|bin| bin.classes()[class]).sum(),
                    squares.sum::<f64>() * table.overlap,
                )
            });
            Mixture::new(&weights, &purity, &total, Count::from_classes(fitted), design)
        });
        let (ranker, levels, exposure) = (placer.ranker.clone(), placer.rules.levels.clone(), pool.exposure.clone());
        Self { ranker, levels, exposure, typical, cells, mixture }
    }

    /// A cell that was not seen is the typical one.
    fn of(&self, cell: Option<usize>) -> Option<(&Shape, &Departure)> {
        let departure = cell.map_or(Some(&TYPICAL), |cell| self.cells[cell].as_ref())?;
        Some((departure.own.as_deref().or(self.typical.as_ref())?, departure))
    }

    /// The chance that a row with or without a label is positive.
    #[inline(always)]
    pub fn given_label(&self, cell: Option<usize>, score: f64, labeled: bool, effort: f64) -> Option<f64> {
        let ((shape, &Departure { factors, frequency, .. }), edges) = (self.of(cell)?, &self.ranker.edges);
        let chances = CellChances { shape, exposure: &self.exposure, frequency, factors: [factors[0], factors[1]] };
        let place = Place { bin: edges.bin(score) as u8, level: self.levels.of(effort), labeled, cluster: 0 };
        let sloped = odds::times(edges.interpolate(&shape.0[usize::from(labeled)], score), chances.factor(place));
        Some(chances.of(place) + SLOPE * (sloped - chances.of(place)))
    }

    /// The chance that a new row is positive, with its odds multiplied by `factor`.
    #[inline(always)]
    pub fn positive(&self, cell: Option<usize>, score: f64, factor: f64) -> Option<f64> {
        let (shape, departure) = self.of(cell)?;
        Some(odds::times(self.ranker.edges.interpolate(&shape.0[NEW], score), departure.factors[NEW] * factor))
    }
}

/// The weights of each cell's unlabelled and labelled positives, moved to add up to those of its group.
fn positives(estimator: &Estimator) -> Vec<Option<[f64; 2]>> {
    let (cells, numbers) = (&estimator.table.cells, (0..estimator.table.cells.len()).collect::<Vec<_>>());
    let of_group = |members: &[usize]| {
        let group = estimator.set(members, true);
        if members.len() == 1 {
            return vec![group.has_estimate.then(|| group.weights.map(|class| class[1]))];
        }
        let own: Vec<_> = members.chunks(1).map(|cell| estimator.set(cell, true)).collect();
        // A share of 0 or 1 could not be moved.
        let term = |[negative, positive]: [f64; 2]| {
            (ratio(positive, negative + positive).clamp(1e-9, 1.0 - 1e-9), negative + positive)
        };
        let factors = [0, 1].map(|class| {
            odds::factor_to_reach(own.iter().map(|cell| term(cell.weights[class])), group.weights[class][1])
        });
        let is_whole = own.iter().all(|cell| cell.has_estimate);
        let moved = |weights: [f64; 2], factor: f64| {
            if is_whole { odds::times(term(weights).0, factor) * term(weights).1 } else { weights[1] }
        };
        own.iter()
            .map(|cell| cell.has_estimate.then(|| [0, 1].map(|class| moved(cell.weights[class], factors[class]))))
            .collect()
    };
    parallel::map(cells.len() * 64, numbers.chunk_by(|&a, &b| cells[a].group == cells[b].group), of_group).concat()
}
