//! TIcE as Bekker and Davis published it, with the quirks of their program.

mod bins;
mod codes;
mod folds;
mod quarters;
mod search;

use bins::Bins;
use codes::Codes;
use folds::Folds;
use search::Search;

use crate::error::Result;
use crate::kernels::parallel;
use crate::options::Paper as PaperOptions;
use crate::rules::{Candidate, MOST_CONDITIONS, Rule, RuleList};
use crate::table::Group;

/// The paper's first guess of the label frequency.
const FIRST_C: f64 = 0.5;
/// Each candidate for a rule costs a pass over the rows, and later ones mostly overlap the first.
const MOST_CANDIDATES: usize = 40;

pub struct Paper<'a> {
    group: &'a Group<'a>,
    options: &'a PaperOptions,
    folds: Folds,
    bins: Bins,
}

impl<'a> Paper<'a> {
    pub fn new(group: &'a Group<'a>, options: &'a PaperOptions, seed: u64) -> Result<Self> {
        let codes = Codes::new(group);
        let folds = Folds::new(group, &codes, options, seed)?;
        let bins = Bins::new(group, codes, &folds.order)?;
        Ok(Self { group, options, folds, bins })
    }

    pub fn label_frequency(&self) -> f64 {
        self.search().0
    }

    fn search(&self) -> (f64, Vec<Search<'_>>) {
        let start = |fold| Search::new(&self.bins, self.options, fold, self.folds.order.len());
        let mut searches: Vec<Search> = self.folds.ranges.iter().cloned().map(start).collect();
        let mut c = FIRST_C;
        for _ in 0..self.options.iterations {
            let found = parallel::map(self.group.cells(), &mut searches, |search| search.run(c));
            c = found.iter().sum::<f64>() / found.len() as f64;
        }
        (c, searches)
    }

    /// The short subsets of the search that its tree rows liked best, counted on the estimate rows.
    pub fn rules(&self) -> Vec<Rule> {
        let searches = self.search().1;
        let mut nodes: Vec<(f64, &Search, usize)> = Vec::new();
        for search in &searches {
            let short = (1..search.nodes.len()).filter(|&id| search.path(id).nth(MOST_CONDITIONS).is_none());
            let better = short.filter(|&id| search.nodes[id].tree.rate() > search.nodes[0].tree.rate());
            nodes.extend(better.map(|id| (RuleList::merit(search.nodes[id].tree), search, id)));
        }
        nodes.sort_by(|a, b| b.0.total_cmp(&a.0));

        let mut conditions = foldhash::HashMap::default();
        let candidates = nodes.into_iter().map(|(_, search, id)| {
            let mut condition =
                |bin| conditions.entry(bin).or_insert_with(|| self.bins.condition(self.group, bin)).clone();
            let mut conditions: Vec<_> = search.path(id).map(&mut condition).collect();
            conditions.reverse();
            (Candidate::new(self.group, conditions), search.tree_rows.clone())
        });
        let mut rules = RuleList::default();
        for (candidate, tree_rows) in candidates.take(MOST_CANDIDATES) {
            let held_out = self.folds.order[..tree_rows.start].iter().chain(&self.folds.order[tree_rows.end..]);
            rules.offer(candidate, |rows| {
                held_out.filter(|&&row| rows.has(row)).map(|&row| self.group.labeled[row as usize]).collect()
            });
            if rules.is_full() {
                break;
            }
        }
        rules.best_first()
    }
}
