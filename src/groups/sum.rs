//! Sums and differences of cells: strata into groups, groups into totals, and joint draws.

use super::cell::{Cell, Reach};
use super::fit::ENOUGH_LABELS;
use crate::evidence::histogram::Bin;
use crate::kernels::random::{Random, mix};
use crate::options::{Method, Options};
use crate::report::{Estimate, Status};
use crate::stats::{Count, Totals, normal};

/// Cells without an estimate are given the others' prior if together they hold less than this share of the rows.
const NEGLIGIBLE: f64 = 0.01;

/// A table's cells, with what it takes to add them up.
pub struct Sums<'a> {
    pub cells: &'a [Cell],
    pub options: &'a Options,
    /// In how many cells an observation has rows, on average. Their own errors are then alike too.
    pub overlap: f64,
    /// The whole table's status, which a sum of many borrowed cells takes.
    pub whole: Status,
}

impl Sums<'_> {
    fn size(&self, cell: &Cell) -> f64 {
        self.options.design.described(cell.mass)
    }

    /// The cells `members` as one.
    pub fn total(&self, members: &[usize]) -> Estimate {
        let (cells, design) = (members.iter().map(|&member| &self.cells[member]), self.options.design);
        if let &[only] = members {
            return self.cells[only].estimate;
        }
        let totals: Totals = cells.clone().map(|cell| cell.estimate.totals).sum();
        let mass: Count<f64> = cells.clone().map(|cell| cell.mass).sum();
        let independent: u64 = cells.clone().map(|cell| cell.estimate.n_independent).sum();
        let size = design.described(mass).max(f64::MIN_POSITIVE);
        let known = cells.clone().filter_map(|cell| Some((cell, self.size(cell) / size, cell.estimate.class_prior?)));
        let known_share: f64 = known.clone().map(|(_, share, _)| share).sum();
        let positives: f64 = known.clone().map(|(_, share, prior)| share * prior).sum();
        let typical = positives / known_share.max(f64::MIN_POSITIVE);
        let unknown = cells.filter(|cell| cell.estimate.class_prior.is_none());
        let unknown_share: f64 = unknown.clone().map(|cell| self.size(cell) / size).sum();

        let status = match Status::from_counts(totals) {
            _ if known_share > 0.0 && unknown_share < NEGLIGIBLE && totals.labeled < totals.rows => {
                let has_enough = totals.labeled >= ENOUGH_LABELS && self.whole != Status::Verified;
                let statuses = known.clone().map(|(cell, share, _)| (cell.estimate.status, share));
                self.status(statuses, has_enough || members.len() == self.cells.len())
            }
            Some(status) => status,
            None => Status::IncompleteStrata,
        };
        // Another sample would also hold another mix of the cells.
        let scatter: f64 = known.clone().map(|(_, share, prior)| share * (prior - typical) * (prior - typical)).sum();
        let terms = known.map(|(cell, share, _)| (cell, share));
        let [down, up] = self.reach(terms, self.options.z.powi(2) * scatter / independent.max(1) as f64);
        let floor: f64 = unknown.clone().map(|cell| self.size(cell) / size * cell.estimate.lower.unwrap_or(0.0)).sum();
        let guess: f64 =
            unknown.map(|cell| (self.size(cell) * typical).max(self.size(cell) - cell.mass.unlabeled())).sum();

        let prior = (unknown_share < NEGLIGIBLE && known_share > 0.0).then_some(positives + guess / size);
        let limits = [positives - down + floor, if members.is_empty() { 1.0 } else { positives + up + unknown_share }];
        let total = Bin { mass, ..Bin::plain(totals.into()) };
        let estimate = Estimate::new(
            &total,
            status,
            prior,
            matches!(self.options.method, Method::Forest(_)).then_some(limits),
            design,
        );
        Estimate {
            totals,
            n_independent: (independent as f64 / self.overlap_of(members.len())).round() as u64,
            ..estimate
        }
    }

    fn overlap_of(&self, n_cells: usize) -> f64 {
        self.overlap.min(n_cells.max(1) as f64)
    }

    /// The status of most of the rows. Cells that `stand_alone` together have borrowed only from one another.
    fn status(&self, cells: impl Iterator<Item = (Status, f64)> + Clone, stand_alone: bool) -> Status {
        let as_sum = |status| if status == Status::Borrowed && stand_alone { self.whole } else { status };
        let share = |wanted| cells.clone().filter(|cell| as_sum(cell.0) == wanted).map(|cell| cell.1).sum::<f64>();
        let statuses = [Status::UpperBound, Status::Borrowed, Status::Verified, Status::NoPlateau, Status::Ok];
        statuses.into_iter().max_by(|&a, &b| share(a).total_cmp(&share(b))).unwrap_or(Status::Ok)
    }

    /// The reach of a weighted sum of priors, with `more` added to its square. Weights may be negative.
    fn reach<'c>(&self, terms: impl Iterator<Item = (&'c Cell, f64)>, more: f64) -> Reach {
        let (mut squares, mut own, mut shared, mut bound, mut count) = ([0.0; 2], [0.0; 2], [0.0; 2], [0.0; 2], 0);
        for (Cell { doubt, .. }, weight) in terms {
            count += 1;
            for side in 0..2 {
                let part = weight.abs() * doubt.own[if weight < 0.0 { 1 - side } else { side }];
                (squares[side], own[side]) = (squares[side] + part * part, own[side] + part);
                shared[side] += weight * doubt.shared[side];
                bound[side] += weight * doubt.bound[side];
            }
        }
        // All cells move down together, or up together, and either may move a difference either way.
        let furthest = |moves: Reach, side: usize| moves[side].max(-moves[1 - side]).max(0.0);
        [0, 1].map(|side| {
            let own = (self.overlap_of(count) * squares[side]).min(own[side] * own[side]);
            (own + furthest(shared, side).powi(2) + more).sqrt() + furthest(bound, side)
        })
    }

    /// The prior of the cells `sets[0]` less that of `sets[1]`, and its limits.
    pub fn difference(&self, sets: [&[usize]; 2]) -> [Option<f64>; 3] {
        let [a, b] = sets.map(|members| self.total(members));
        let limits = |limit: fn(&Estimate, &Estimate) -> Option<f64>| limit(&a, &b);
        let widest = [limits(|a, b| Some(a.lower? - b.upper?)), limits(|a, b| Some(a.upper? - b.lower?))];
        let Some(difference) = a.class_prior.zip(b.class_prior).map(|(a, b)| a - b) else {
            return [None, widest[0], widest[1]];
        };
        let mut weights = vec![0.0; self.cells.len()];
        for (members, sign) in sets.into_iter().zip([1.0, -1.0]) {
            let size: f64 = members.iter().map(|&member| self.size(&self.cells[member])).sum();
            members.iter().for_each(|&member| weights[member] += sign * self.size(&self.cells[member]) / size);
        }
        let terms = self.cells.iter().zip(weights).filter(|&(_, weight)| weight != 0.0);
        let unknown = terms.clone().filter(|(cell, _)| cell.estimate.class_prior.is_none());
        let unknown: f64 = unknown.map(|(_, weight)| weight.abs()).sum();
        let [down, up] = self.reach(terms, 0.0).map(|reach| reach + unknown);
        let limits = [(difference - down).max(-1.0), (difference + up).min(1.0)];
        [Some(difference), widest[0].and(Some(limits[0])), widest[1].and(Some(limits[1]))]
    }

    /// `n` joint plausible priors of the set `members`. Draws of any two sets go together.
    pub fn draws(&self, members: &[usize], n: usize) -> Vec<Option<f64>> {
        let total = self.total(members);
        if total.class_prior.is_none() {
            return vec![None; n];
        }
        let Options { seed, z, .. } = *self.options;
        let size: f64 = members.iter().map(|&member| self.size(&self.cells[member])).sum();
        let mut sums = vec![0.0; n];
        for &member in members {
            let cell @ Cell { estimate, doubt, .. } = &self.cells[member];
            let (mut common, mut random) = (Random::new(mix(seed, u64::MAX)), Random::new(mix(seed, member as u64)));
            let toward = |reach: Reach, errors: f64| errors * reach[usize::from(errors > 0.0)];
            for sum in &mut sums {
                let [own, shared] = [&mut random, &mut common].map(|random| normal::draw(random) / z);
                let prior = estimate.class_prior.or(total.class_prior).unwrap_or(0.0);
                let moved = toward(doubt.own, own)
                    + toward(doubt.shared, shared)
                    + toward(doubt.bound, shared.clamp(-1.0, 1.0));
                *sum += (prior + moved).clamp(0.0, 1.0) * self.size(cell) / size;
            }
        }
        sums.into_iter().map(|sum| Some(sum.min(1.0))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::groups::cell::Doubt;
    use crate::options::{Design, ForestOptions};

    fn cell(prior: f64, doubt: Doubt) -> Cell {
        let total = Bin::plain(Count { rows: 1e12, labeled: 1e10 });
        let estimate = Estimate::new(&total, Status::Ok, Some(prior), Some([0.0, 1.0]), Design::Single);
        Cell { estimate, mass: total.mass, doubt }
    }

    #[test]
    fn own_doubt_averages_away_and_shared_doubt_cancels() {
        let method = Method::Forest(ForestOptions { max_rows: 1000 });
        let options = &Options { method, design: Design::Single, seed: 0, z: 1.96, max_bias: 3.0 };
        let cells = &[cell(0.3, Doubt { own: [0.08; 2], shared: [0.03; 2], bound: [0.0, 0.1] }); 4];
        let close = |found: Option<f64>, expected: f64| assert!((found.unwrap() - expected).abs() < 1e-6, "{found:?}");
        let sums = Sums { cells, options, overlap: 1.0, whole: Status::Ok };
        let total = sums.total(&[0, 1, 2, 3]);
        close(total.lower, 0.3 - 0.05);
        close(total.upper, 0.3 + 0.05 + 0.1);
        close(sums.difference([&[0, 1], &[2, 3]])[2], 0.08);
        close(sums.difference([&[0], &[0]])[2], 0.0);
        // The same people in every cell are one sample.
        close(Sums { overlap: 4.0, ..sums }.total(&[0, 1, 2, 3]).lower, 0.3 - f64::hypot(0.08, 0.03));
    }
}
