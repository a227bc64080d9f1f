//! TIcE as Bekker and Davis published it, with the quirks of their program.

mod bins;
mod search;

use std::ops::Range;

use bins::Bins;
use search::Search;

use crate::error::{Error, Result};
use crate::options::PaperOptions;
use crate::parallel;
use crate::rules::{Candidate, MOST_CONDITIONS, Rule, RuleList};
use crate::table::Group;
use crate::table::column::Column;
use crate::table::order::shuffled;

const MAX_FOLDS: usize = 1000;

pub struct Paper<'a> {
    group: &'a Group<'a>,
    options: &'a PaperOptions,
    /// The rows, fold after fold.
    order: Vec<u32>,
    folds: Vec<Range<usize>>,
    bins: Bins,
}

impl<'a> Paper<'a> {
    pub fn new(group: &'a Group<'a>, options: &'a PaperOptions, seed: u64) -> Result<Self> {
        let n_rows = group.n_rows();
        let (order, folds) = match group.fold {
            Some(column) => given_folds(column)?,
            None => {
                let count = options.folds.unwrap_or(1);
                let folds = (0..count).map(|fold| fold * n_rows / count..(fold + 1) * n_rows / count).collect();
                (shuffled(&group.features, group.labeled, seed), folds)
            }
        };
        let bins = Bins::new(group, &order)?;
        Ok(Self { group, options, order, folds, bins })
    }

    pub fn label_frequency(&self) -> f64 {
        self.search().0
    }

    fn search(&self) -> (f64, Vec<Search<'_>>) {
        let start = |fold: &Range<usize>| Search::new(&self.bins, self.options, fold.clone(), self.order.len());
        let mut searches: Vec<Search> = self.folds.iter().map(start).collect();
        let mut c = 0.5;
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
        for (candidate, tree_rows) in candidates.take(40) {
            let held_out = self.order[..tree_rows.start].iter().chain(&self.order[tree_rows.end..]);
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

/// Rows keep their order within a fold, which settles the paper's last tie.
fn given_folds(column: Column) -> Result<(Vec<u32>, Vec<Range<usize>>)> {
    let mut members: Vec<Vec<u32>> = Vec::new();
    for (row, &fold) in column.read(&mut Vec::new()).iter().enumerate() {
        if fold.fract() != 0.0 || !(0.0..MAX_FOLDS as f64).contains(&fold) {
            let value = if fold.is_nan() { "null".to_owned() } else { fold.to_string() };
            return Err(Error::FoldValue { column: column.name().to_owned(), value, last: MAX_FOLDS - 1 });
        }
        members.resize(members.len().max(fold as usize + 1), Vec::new());
        members[fold as usize].push(row as u32);
    }
    let mut end = 0;
    let folds = members.iter().map(|rows| {
        end += rows.len();
        end - rows.len()..end
    });
    Ok((members.concat(), folds.collect()))
}
