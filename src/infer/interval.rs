//! The one interval: for any quantity of a set of cells, and for the difference or ratio of two.
//!
//! Each source of error has half-widths of its own, which may differ down and up. Random ones add in quadrature, as in Zou
//! and Donner's (2008) method of variance estimates recovery, and bounds add as they are.

use std::collections::BTreeMap;

use super::cell::{Cell, Outcomes};
use super::quantity::{Quantity, dot};
use super::set::{Estimator, Set};
use crate::design::records::{Cluster, stratum_of};
use crate::stats::{HalfWidths, normal, ratio, wilson_half_widths};

/// The logarithm of a ratio is taken of no less than this.
const LEAST: f64 = 1e-100;
/// A pooled cell of this many rows gets half of its rows' sampling variance, and a smaller one less.
const OWN_POPULATION: f64 = 25.0;

/// A set's quantity, as it enters a sum of one or two.
struct Term<'a> {
    set: &'a Set<'a>,
    quantity: Quantity,
    sign: f64,
    is_logged: bool,
}

/// What a cell's errors are multiplied by, summed over the terms that it is in.
#[derive(Clone, Copy, Default)]
struct Slopes {
    /// For a fall and for a rise of its hidden positives.
    hidden: [f64; 2],
    /// For a unit of weight with each outcome.
    linearised: Outcomes,
    /// For each class's sum of residuals.
    residuals: [f64; 2],
}

impl Slopes {
    fn add(&mut self, other: &Self) {
        let own = self.hidden.iter_mut().chain(self.linearised.as_flattened_mut()).chain(&mut self.residuals);
        own.zip(other.hidden.iter().chain(other.linearised.as_flattened()).chain(&other.residuals))
            .for_each(|(sum, more)| *sum += more);
    }

    /// The variance from the rows being a sample, and from the checks being a sample of them.
    fn variances(&self, cell: &Cell) -> [f64; 2] {
        let of_rows = cell
            .squares
            .map_or(0.0, |squares| dot(&squares, &self.linearised.map(|class| class.map(|slope| slope * slope))));
        let classes = cell.sampled.iter().flat_map(|sampled| sampled.iter().zip(self.residuals));
        [of_rows, classes.map(|(sampled, slope)| slope * slope * sampled.variance).sum()]
    }
}

/// The sums of the squares of random half-widths, and the sums of bounds.
#[derive(Default)]
struct Budget {
    /// Sampling error, which clusters and shared cells change.
    sampling: HalfWidths,
    other: HalfWidths,
    bounds: HalfWidths,
}

/// Adds each of two `moves` to the side that it goes to.
fn add_moves(sums: &mut HalfWidths, moves: [f64; 2], power: i32) {
    sums[0] += (-moves[0]).max(-moves[1]).max(0.0).powi(power);
    sums[1] += moves[0].max(moves[1]).max(0.0).powi(power);
}

impl Term<'_> {
    fn of_share(&self, share: f64, scale: f64) -> f64 {
        self.sign * if self.is_logged { libm::log((share * scale).max(LEAST)) } else { share * scale }
    }
}

impl Estimator<'_> {
    /// The limits of a set's quantity.
    pub fn limits(&self, set: &Set, quantity: Quantity) -> [f64; 2] {
        let (value, scale) =
            (quantity.value(&set.weights, self.design()).unwrap_or(0.0), quantity.scale(&set.weights, self.design()));
        let [down, up] = self.half_widths(&[Term { set, quantity, sign: 1.0, is_logged: false }]);
        let [least, most] = if quantity == Quantity::ClassPrior { self.certain_limits(set) } else { [0.0, scale] };
        [(value - down).max(least).min(value), (value + up).min(most).max(value)]
    }

    /// How far the limits lie from the first set's quantity less the second's, or from the difference of their logarithms.
    pub fn contrast(&self, [a, b]: [&Set; 2], quantity: Quantity, is_logged: bool) -> HalfWidths {
        self.half_widths(&[
            Term { set: a, quantity, sign: 1.0, is_logged },
            Term { set: b, quantity, sign: -1.0, is_logged },
        ])
    }

    fn half_widths(&self, terms: &[Term]) -> HalfWidths {
        let (mut budget, mut apart, mut slopes) = (Budget::default(), 0.0, Vec::<(usize, Slopes)>::new());
        for term in terms {
            let own = self.slopes(term);
            apart += self.add_term(term, &own, terms.len() == 1, &mut budget);
            slopes.extend(term.set.members.iter().map(|&member| (member, own)));
        }
        slopes.sort_by_key(|(member, _)| *member);
        slopes.dedup_by(|second, first| (second.0 == first.0).then(|| first.1.add(&second.1)).is_some());
        let cells = || slopes.iter().map(|(member, slopes)| (&self.table.cells[*member], slopes));
        let overlap = self.overlap_of(&slopes.iter().map(|(member, _)| *member).collect::<Vec<_>>());

        // The labels' errors. All cells move down together, or up together, and either may move a difference either way.
        let (mut squares, mut sums, mut common, mut bound) = ([0.0; 2], [0.0; 2], [0.0; 2], [0.0; 2]);
        for (Cell { errors, .. }, Slopes { hidden, .. }) in cells() {
            let moves = |errors: HalfWidths| [-hidden[0] * errors[0], hidden[1] * errors[1]];
            add_moves(&mut squares, moves(errors.own), 2);
            add_moves(&mut sums, moves(errors.own), 1);
            common = [0, 1].map(|side| common[side] + moves(errors.common)[side]);
            bound = [0, 1].map(|side| bound[side] + moves(errors.bound)[side]);
        }
        add_moves(&mut budget.other, common, 2);
        add_moves(&mut budget.bounds, bound, 1);

        // The terms' sampling errors were added as if they and their rows were independent, so a design effect corrects them.
        let [of_rows, of_checks] =
            cells().map(|(cell, slopes)| slopes.variances(cell)).fold([0.0; 2], |a, b| [a[0] + b[0], a[1] + b[1]]);
        let rests_on_checks = terms.iter().all(|term| term.set.surveys[0].sampled.is_sampled());
        let (variance, critical) = match self.between_clusters(cells().map(|(cell, slopes)| (cell, &slopes.linearised)))
        {
            // Expected outcomes vary less than real ones, and a few clusters may agree by chance.
            Some((variance, freedom)) => {
                let least = if rests_on_checks && freedom > 0.0 { of_checks } else { of_rows + of_checks };
                (variance.max(least), normal::student(self.z, freedom))
            }
            None => (overlap * of_rows + of_checks, self.z),
        };
        let effect = if apart > 0.0 { variance / apart } else { 1.0 } * (critical / self.z).powi(2);
        [0, 1].map(|side| {
            let own = (overlap * squares[side]).min(sums[side] * sums[side]);
            (own + budget.other[side] + effect * budget.sampling[side]).sqrt() + budget.bounds[side]
        })
    }

    /// The term's value when `by` is added to the positives of a class, as far as there is room, and how far that was.
    fn moved(&self, term: &Term, class: usize, by: f64) -> [f64; 2] {
        let (mut weights, design) = (term.set.weights, self.design());
        let by = by.min(weights[class][0]).max(-weights[class][1]);
        let at = |weights: &Outcomes| {
            term.of_share(term.quantity.share(weights, design).unwrap_or(0.0), term.quantity.scale(weights, design))
        };
        weights[class] = [weights[class][0] - by, weights[class][1] + by];
        [at(&weights) - at(&term.set.weights), by]
    }

    fn slopes(&self, term: &Term) -> Slopes {
        let (Term { set, quantity, .. }, design) = (term, self.design());
        let (share, scale) =
            (quantity.share(&set.weights, design).unwrap_or(0.0), quantity.scale(&set.weights, design));
        let outer = term.sign * if term.is_logged { 1.0 / share.max(LEAST) } else { scale };
        let linearised = quantity.linearised(&set.weights, design).map(|class| class.map(|slope| slope * outer));
        let tangent = |class: usize| linearised[class][1] - linearised[class][0];
        // The labels' errors can be as large as the estimate, so a curved quantity needs its chord and not its tangent.
        let hidden = [0, 1].map(|side| {
            let errors = self.cells(set.members).map(|cell| cell.errors);
            let [squares, rest] = errors.fold([0.0; 2], |sums, one| {
                [sums[0] + one.own[side].powi(2), sums[1] + one.common[side] + one.bound[side]]
            });
            let [change, by] = self.moved(term, 0, [-1.0, 1.0][side] * (squares.sqrt() + rest + set.unknown[side]));
            let is_curved = term.is_logged || *quantity == Quantity::LabelFrequency;
            if is_curved && by != 0.0 { change / by } else { tangent(0) }
        });
        Slopes { hidden, linearised, residuals: [0, 1].map(|class| tangent(class) * set.surveys[class].scale) }
    }

    /// Adds the errors that belong to the set as a whole, and returns its sampling variance.
    fn add_term(&self, term: &Term, slopes: &Slopes, is_alone: bool, budget: &mut Budget) -> f64 {
        let (Term { set, quantity, .. }, design, z) = (term, self.design(), self.z);
        let [of_rows, of_checks] = self
            .cells(set.members)
            .map(|cell| slopes.variances(cell))
            .fold([0.0; 2], |a, b| [a[0] + b[0], a[1] + b[1]]);
        let (share, scale) =
            (quantity.share(&set.weights, design).unwrap_or(0.0), quantity.scale(&set.weights, design));
        let trials = self.trials(set, *quantity) / self.population_share(set, is_alone);
        let [down, up] = wilson_half_widths(share, 0.5, ratio(0.25, trials), z);
        let change = |to: f64| term.of_share(to, scale) - term.of_share(share, scale);
        add_moves(&mut budget.sampling, [change(share - down), change(share + up)], 2);

        for (class, survey) in set.surveys.iter().enumerate().filter(|(_, survey)| survey.sampled.is_sampled()) {
            let moves = |[down, up]: HalfWidths| [-down, up].map(|by| self.moved(term, class, by)[0]);
            let random = survey.half_widths(z);
            let bound = survey.nonresponse(random, self.table.options.max_bias);
            let (near, far) = (moves(random), moves([0, 1].map(|side| random[side] + bound[side])));
            add_moves(&mut budget.sampling, near, 2);
            add_moves(&mut budget.bounds, [0, 1].map(|side| far[side] - near[side]), 1);
        }
        let by_labels = |[down, up]: HalfWidths| [-slopes.hidden[0] * down, slopes.hidden[1] * up];
        add_moves(&mut budget.other, by_labels([z * set.shrinkage_variance.sqrt(); 2]), 2);
        add_moves(&mut budget.bounds, by_labels(set.unknown), 1);
        if is_alone && *quantity == Quantity::ClassPrior && self.cells(set.members).all(|cell| cell.squares.is_none()) {
            budget.other = budget.other.map(|side| side + z * z * self.variance_of_the_mix(set));
        }
        of_rows + of_checks
    }

    /// The trials of a binomial share that has the quantity's sampling variance (Korn and Graubard 1998).
    fn trials(&self, set: &Set, quantity: Quantity) -> f64 {
        let squares = self.cells(set.members).filter_map(|cell| cell.squares);
        let squares =
            squares.fold(Outcomes::default(), |a, b| [0, 1].map(|class| [0, 1].map(|at| a[class][at] + b[class][at])));
        quantity.effective_trials(&set.weights, &squares, self.design())
    }

    /// A gene family is its own population, and a hospital's patients are a sample of one.
    fn population_share(&self, set: &Set, is_alone: bool) -> f64 {
        let rows = self.cells(set.members).map(|cell| cell.estimate.n_independent).sum::<u64>() as f64;
        let is_pooled = is_alone && matches!(set.members, &[only] if self.table.cells[only].shrinkage.is_some());
        if is_pooled { rows / (rows + OWN_POPULATION) } else { 1.0 }
    }

    /// Where each cell's errors hold its own sampling error, another sample would still hold another mix of the cells.
    fn variance_of_the_mix(&self, set: &Set) -> f64 {
        let (cells, size) = (self.cells(set.members), |cell: &Cell| self.design().described(cell.weight));
        let known = || cells.clone().filter_map(|cell| Some((size(cell), cell.estimate.class_prior?)));
        let typical = ratio(known().map(|(size, prior)| size * prior).sum(), known().map(|(size, _)| size).sum());
        let scatter: f64 = known().map(|(size, prior)| size * (prior - typical).powi(2)).sum();
        let independent: u64 = cells.clone().map(|cell| cell.estimate.n_independent).sum();
        ratio(scatter, cells.map(size).sum::<f64>() * independent as f64)
    }

    /// The variance of a sum of linearised values between clusters, and its degrees of freedom, if there are clusters.
    fn between_clusters<'c>(&self, cells: impl Iterator<Item = (&'c Cell, &'c Outcomes)>) -> Option<(f64, f64)> {
        let mut totals = BTreeMap::<Cluster, f64>::new();
        for (cell, linearised) in cells {
            cell.by_cluster()
                .for_each(|(cluster, weights)| *totals.entry(cluster).or_default() += dot(weights, linearised));
        }
        (!totals.is_empty()).then(|| cluster_variance(&totals, |stratum| self.n_clusters.get(&stratum).copied()))
    }
}

/// The with-replacement variance of the sum of the clusters' `totals`, and its degrees of freedom (Wolter 2007, section 2.4).
///
/// A stratum's clusters that have no total count as 0, if `n_clusters` knows of any. A lone cluster is centred on 0.
pub fn cluster_variance(totals: &BTreeMap<Cluster, f64>, n_clusters: impl Fn(u32) -> Option<f64>) -> (f64, f64) {
    let totals: Vec<(u32, f64)> = totals.iter().map(|(&cluster, &total)| (stratum_of(cluster), total)).collect();
    let (mut variance, mut freedom) = (0.0, 0.0);
    for stratum in totals.chunk_by(|a, b| a.0 == b.0) {
        let count = n_clusters(stratum[0].0).unwrap_or(stratum.len() as f64);
        let [sum, squares] =
            stratum.iter().fold([0.0; 2], |sums, (_, total)| [sums[0] + total, sums[1] + total * total]);
        variance += if count > 1.0 { (count * squares - sum * sum) / (count - 1.0) } else { squares };
        freedom += stratum.len() as f64 - 1.0;
    }
    (variance, freedom)
}
