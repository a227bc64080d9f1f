//! Finds short rules on one half of a group's observations, and counts them on the other.

use super::condition::{Condition, Test};
use super::{Candidate, MOST_CONDITIONS, RowSet, Rule, RuleList};
use crate::design::{Observation, Observations};
use crate::kernels::bitmap::{BitMatrix, Word, pack_equal};
use crate::kernels::float::ordered;
use crate::kernels::parallel;
use crate::rank::examples;
use crate::rank::forest::Examples;
use crate::stats::Count;
use crate::table::Group;
use crate::table::column::Column;
use crate::table::levels::Levels;
use crate::table::values::Values;

/// Half of these choose the rules.
const MOST_ROWS: usize = 1 << 16;
/// Some attempts only repeat a rule, so there are more of them than rules.
const ATTEMPTS: usize = 12;
/// A subset's sure rate lies this many standard errors below its own, or more where labels abound.
const CAUTION: f64 = 2.0;
/// The caution is then the root of the labels over this, which keeps a rule's share of them about the same.
const ROOT_LABELS_PER_CAUTION: f64 = 6.0;
/// A subset with this label rate looks like a leak, and is reported however small.
const LEAK_RATE: f64 = 0.95;
/// A condition must raise the sure rate by this factor to be worth reading.
const LEAST_GAIN: f64 = 1.02;
/// Limits lie at these quantiles of this many labelled values, closer toward the ends, where rules usually cut.
const QUANTILES: [f64; 10] = [0.0, 0.03, 0.1, 0.22, 0.4, 0.6, 0.78, 0.9, 0.97, 1.0];
const SORTED_VALUES: usize = 256;
/// The most levels of a column that are tried alone.
const MOST_LEVELS: usize = 12;
/// A set leaves out levels whose sure rate is this many times below the best one's, since they would dilute it.
const WIDEST_RATIO_IN_A_SET: f64 = 3.0;
/// Rounding a limit moves at most one in this many of the rows on either side.
const ROWS_PER_MOVED: usize = 100;

pub fn find(group: &Group, observations: &Observations) -> Vec<Rule> {
    let chooses = |observation: &Observation| observation.folds >> 31 == 1;
    let mut choosers = observations.sample(MOST_ROWS);
    choosers.retain(chooses);
    let examples = examples(observations, &choosers);
    let group = &Group { features: group.described_by().to_vec(), ..group.clone() };
    if !examples.labeled.contains(&true) {
        return Vec::new();
    }
    let (conditions, matrix) = conditions(group, &examples);
    let count_held_out = |rows: &RowSet| {
        let mut count = Count::default();
        observations.for_each(|observation| {
            if !chooses(&observation) && observations.rows(&observation).iter().any(|entry| rows.has(entry.row)) {
                count += observations.weight(&observation);
            }
        });
        count
    };

    // Each rule is grown on the rows that no earlier one covers, which makes it say something new.
    let mut uncovered: Vec<Word> = Word::span(0..examples.rows.len()).collect();
    let all = matrix.total(&uncovered);
    let mut rules = RuleList::default();
    for attempt in 0..ATTEMPTS {
        // The first attempt would see even a small leak. The others prefer subsets that hold many labels.
        let caution =
            if attempt == 0 { CAUTION } else { (f64::from(all.labeled).sqrt() / ROOT_LABELS_PER_CAUTION).max(CAUTION) };
        let (chosen, covered) = grow(&matrix, &uncovered, caution);
        let count = matrix.total(&covered);
        if attempt == 0 && count.rate() < LEAK_RATE {
            continue;
        }
        if chosen.is_empty() || count.rate() <= all.rate() || rules.is_full() {
            break;
        }
        let chosen = chosen.into_iter().map(|index| rounded(group, &examples, &conditions[index])).collect();
        rules.offer(Candidate::new(group, chosen), count_held_out);
        covered.iter().for_each(|word| uncovered[word.index as usize].rows &= !word.rows);
    }
    rules.best_first()
}

/// Adds the best condition for as long as that raises the rate that the subset surely has.
fn grow(matrix: &BitMatrix, start: &[Word], caution: f64) -> (Vec<usize>, Vec<Word>) {
    let (mut chosen, mut subset, mut counts) = (Vec::new(), start.to_vec(), Vec::new());
    let mut current = matrix.total(start);
    while chosen.len() < MOST_CONDITIONS {
        matrix.count(&subset, &mut counts);
        let mut best = (current.lowest_rate(caution) * LEAST_GAIN, None);
        for (index, count) in counts.iter().enumerate() {
            if f64::from(count.labeled) > best.0 * f64::from(count.rows) && count.lowest_rate(caution) > best.0 {
                best = (count.lowest_rate(caution), Some(index));
            }
        }
        let Some(index) = best.1 else { break };
        chosen.push(index);
        (current, subset) = (counts[index], matrix.narrow(&subset, index, &mut Vec::new()).to_vec());
    }
    (chosen, subset)
}

/// Every condition that a rule may use, and the examples that pass each.
fn conditions(group: &Group, examples: &Examples) -> (Vec<Condition>, BitMatrix) {
    let columns = parallel::map(examples.rows.len() * group.features.len() * 4, &group.features, |&column| {
        let mut buffer = Vec::new();
        let keys = column.gather_keys(&examples.rows, &mut buffer);
        let mut tests = match column.values() {
            Values::Flags(_) => vec![Test::Flag(true), Test::Flag(false)],
            Values::Numbers(_) => cuts(bytemuck::cast_slice(keys), &examples.labeled),
            Values::Text(_) => levels(column, examples),
        };
        if keys.contains(&crate::table::values::MISSING) {
            tests.extend([Test::Missing, Test::Present]);
        }
        let (mut words, mut marks) = (Vec::new(), vec![0; keys.len()]);
        for test in &tests {
            test.mark(column, keys, &mut marks);
            pack_equal(&marks, 1, &mut words);
        }
        (tests, words)
    });
    let mut labels = Vec::new();
    pack_equal(bytemuck::cast_slice(&examples.labeled), 1, &mut labels);
    let (tests, words): (Vec<Vec<Test>>, _) = columns.into_iter().unzip();
    let of_column = |(column, tests): (usize, Vec<Test>)| tests.into_iter().map(move |test| Condition { column, test });
    (tests.into_iter().enumerate().flat_map(of_column).collect(), BitMatrix::new(words, labels, |_| true))
}

/// Ranges that begin or end at a quantile of the labelled values, the very ends included.
fn cuts(values: &[f64], labeled: &[bool]) -> Vec<Test> {
    let known =
        || values.iter().zip(labeled).filter(|&(value, &labeled)| labeled && !value.is_nan()).map(|pair| *pair.0);
    let mut sorted: Vec<f64> = known().take(SORTED_VALUES).collect();
    sorted.extend(known().reduce(f64::min).into_iter().chain(known().reduce(f64::max)));
    sorted.sort_unstable_by_key(|&value| ordered(value));
    let Some(last) = sorted.len().checked_sub(1) else { return Vec::new() };
    let mut points = QUANTILES.map(|share| sorted[(share * last as f64) as usize]).to_vec();
    points.dedup();
    let ranges = |point: f64| [(Some(point.next_down()), None), (None, Some(point))];
    points.into_iter().flat_map(ranges).map(|(above, up_to)| Test::Between { above, up_to }).collect()
}

/// The best single levels, the absence of the commonest, and the set of all levels that stand out.
fn levels(column: Column, examples: &Examples) -> Vec<Test> {
    let Levels { levels, codes } = Levels::new(column, &examples.rows);
    let mut counts = vec![Count::default(); levels.len()];
    codes.iter().zip(&examples.labeled).for_each(|(&code, &labeled)| counts[code as usize] += Count::of_row(labeled));
    let base_rate = examples.labeled.iter().copied().collect::<Count>().rate();
    let known = || levels.iter().zip(&counts).filter(|(level, _)| !level.is_missing());
    let stands_out = |(_, count): &(_, &Count)| count.labeled >= 2 && count.rate() > base_rate;
    let mut best: Vec<(f64, u32)> =
        known().filter(stands_out).map(|(level, count)| (count.lowest_rate(CAUTION), level.row)).collect();
    best.sort_by(|a, b| b.0.total_cmp(&a.0));

    let mut tests: Vec<Test> = best.iter().take(MOST_LEVELS).map(|&(_, row)| Test::OneOf(vec![row])).collect();
    tests.extend(known().max_by_key(|(level, _)| level.count).map(|(level, _)| Test::Not(level.row)));
    let sure = best.iter().take_while(|level| level.0 > base_rate.max(best[0].0 / WIDEST_RATIO_IN_A_SET));
    let sure: Vec<u32> = sure.take(super::condition::MOST_LEVELS_IN_A_SET).map(|level| level.1).collect();
    tests.extend((sure.len() > 1).then_some(Test::OneOf(sure)));
    tests
}

/// Moves a limit to a round number nearby.
fn rounded(group: &Group, examples: &Examples, condition: &Condition) -> Condition {
    let Test::Between { above, up_to } = condition.test else { return condition.clone() };
    let mut buffer = Vec::new();
    let column = group.features[condition.column];
    let values = column.gather(&examples.rows, &mut buffer);
    let gap = |limit: f64| {
        let (mut low, mut high): (Vec<f64>, Vec<f64>) =
            values.iter().filter(|value| !value.is_nan()).partition(|&&value| value <= limit);
        let slack = low.len().min(high.len()) / ROWS_PER_MOVED;
        let nth = |values: &mut Vec<f64>, sign: f64| {
            (!values.is_empty()).then(|| *values.select_nth_unstable_by_key(slack, |value| ordered(sign * value)).1)
        };
        nth(&mut low, -1.0).zip(nth(&mut high, 1.0))
    };
    Condition { column: condition.column, test: Test::between_gaps(column, above.and_then(gap), up_to.and_then(gap)) }
}
