//! The highly labelled subsets behind an estimate, in the user's own terms.

pub mod condition;
pub mod search;

use condition::{Condition, Test};

use crate::stats::Count;
use crate::table::Group;

/// Longer rules, and longer lists of them, are hard to read.
pub const MOST_CONDITIONS: usize = 3;
const MOST_RULES: usize = 5;
/// Rules are picked from many, so their rates are doubted by this many standard errors.
const MERIT_CAUTION: f64 = 3.0;

#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    pub text: String,
    pub held_out: Count,
}

/// A rule and all rows of the group that it holds for.
pub struct Candidate {
    text: String,
    rows: Vec<u64>,
}

impl Candidate {
    pub fn new(group: &Group, conditions: Vec<Condition>) -> Self {
        let mut merged: Vec<Condition> = Vec::new();
        for next in conditions {
            let earlier =
                merged.iter_mut().find(|earlier| earlier.column == next.column).map(|earlier| &mut earlier.test);
            match (earlier, &next.test) {
                // A later limit on the same side is always the tighter one.
                (Some(Test::Between { above, up_to }), Test::Between { above: low, up_to: high }) => {
                    (*above, *up_to) = (low.or(*above), high.or(*up_to));
                }
                (Some(test @ (Test::Not(_) | Test::OneOf(_))), Test::OneOf(_)) => *test = next.test,
                _ => merged.push(next),
            }
        }
        let clauses = merged.iter().map(|Condition { column, test }| test.describe(group.features[*column]));
        let text = clauses.collect::<Vec<_>>().join(" & ");
        let bitmaps = crate::kernels::parallel::map(group.n_rows() / 4, &merged, |clause| {
            clause.test.rows(group.features[clause.column])
        });
        let both = |a: Vec<u64>, b: Vec<u64>| a.iter().zip(b).map(|(a, b)| a & b).collect();
        Self { text, rows: bitmaps.into_iter().reduce(both).unwrap_or_default() }
    }

    /// Whether more than half of the smaller one lies in the other.
    fn overlaps(&self, other: &Self) -> bool {
        let size = |rows: &[u64]| rows.iter().map(|word| word.count_ones()).sum::<u32>();
        let shared: u32 = self.rows.iter().zip(&other.rows).map(|(a, b)| (a & b).count_ones()).sum();
        shared > size(&self.rows).min(size(&other.rows)) / 2
    }
}

/// A few rules that are unlike one another.
#[derive(Default)]
pub struct RuleList {
    accepted: Vec<(Candidate, Count)>,
}

impl RuleList {
    /// The label rate that a subset surely has, which favours neither tiny subsets nor huge ones.
    pub fn merit(count: Count) -> f64 {
        count.lowest_rate(MERIT_CAUTION)
    }

    /// Accepts a candidate that is new enough. `count` counts its held-out rows, given a test of whether it has a row.
    pub fn offer(&mut self, candidate: Candidate, count: impl FnOnce(&RowSet) -> Count) {
        if !self.accepted.iter().any(|(earlier, _)| earlier.overlaps(&candidate)) {
            let held_out = count(&RowSet(&candidate.rows));
            if held_out.rows > 0 {
                self.accepted.push((candidate, held_out));
            }
        }
    }

    pub fn is_full(&self) -> bool {
        self.accepted.len() == MOST_RULES
    }

    pub fn best_first(mut self) -> Vec<Rule> {
        self.accepted.sort_by(|a, b| Self::merit(b.1).total_cmp(&Self::merit(a.1)));
        self.accepted.into_iter().map(|(candidate, held_out)| Rule { text: candidate.text, held_out }).collect()
    }
}

pub struct RowSet<'a>(&'a [u64]);

impl RowSet<'_> {
    #[inline(always)]
    pub fn has(&self, row: u32) -> bool {
        self.0[row as usize / 64] >> (row % 64) & 1 == 1
    }
}
