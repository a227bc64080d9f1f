//! What the saved forest and blend mean: a scorer of one row at a time, which reads only the records.

use super::forest::{BinsRecord, BlendRecord, FeatureRecord, ForestRecord, KnotsRecord, LinearRecord, TreeRecord};
use crate::stats::ranks::rank_key;
use crate::table::numerals;
use crate::table::values::{number_key, text_key};

/// A flag is the number 0 or 1, and a null is NaN.
#[derive(Clone, Copy)]
pub enum Value<'a> {
    Number(f64),
    Text(&'a str),
}

/// A new row's lift or, given its folds, a fitted row's from the learners that never saw it.
pub fn lift(forest: &ForestRecord, row: &[Value], folds: Option<u32>) -> f64 {
    let (levels, codes) = encode(forest, row);
    let (mut trees, mut linear) = (0.0, 0.0);
    for (index, learner) in (0..).zip(&forest.learners) {
        let weight = folds.map_or(0.5, |folds| f64::from(folds >> (index / 2) & 1 != index % 2));
        let encoded = with_own_codes(&learner.target_codes, learner.linear.as_ref(), &levels, &codes);
        trees += weight * f64::from(vote(&learner.tree, &encoded));
        linear += weight * f64::from(encoded[0]);
    }
    let root = trees * forest.tree_weight + (linear - forest.linear_mean) * forest.linear_weight;
    let positive = (root + (root * root + 0.01).sqrt()) / 2.0;
    positive * positive
}

/// A new row's lift with the boosted trees too.
pub fn sharpened(forest: &ForestRecord, row: &[Value]) -> f64 {
    let (lift, (levels, codes)) = (lift(forest, row, None), encode(forest, row));
    let Some(booster) = &forest.booster else { return lift };
    let encoded = with_own_codes(&booster.target_codes, None, &levels, &codes);
    let votes: u32 = booster.trees.iter().map(|tree| vote(tree, &encoded)).sum();
    interpolate(&booster.calibration, f64::from(votes) / 65536.0 + libm::log(lift))
}

/// The score of a row that has a lift from the forest and a given score.
pub fn blended(blend: &BlendRecord, lift: f64, given: f64) -> f64 {
    interpolate(&blend.forest, lift) + interpolate(&blend.given, given)
}

fn vote(tree: &TreeRecord, encoded: &[u8]) -> u32 {
    let mut node = 0;
    while tree.thresholds[node] < 127 {
        let goes_right = encoded[tree.encoded_features[node] as usize] > tree.thresholds[node];
        node = usize::from(tree.left_children[node]) + usize::from(goes_right);
    }
    tree.votes[node]
}

/// The row's level in each target encoding, and the codes that all learners share.
fn encode(forest: &ForestRecord, row: &[Value]) -> (Vec<usize>, Vec<u8>) {
    let (mut rated, mut codes, mut crossed) = (Vec::new(), Vec::new(), vec![0; row.len()]);
    for ((feature, &value), crossed) in forest.features.iter().zip(row).zip(&mut crossed) {
        let (number, key) = match value {
            Value::Number(number) => (number, number_key(number)),
            Value::Text(text) => (numerals::parse(text), text_key(text)),
        };
        match feature {
            FeatureRecord::Flag => codes.push(if number.is_nan() { 1 } else { 2 * number as u8 }),
            FeatureRecord::Number(bins) => {
                *crossed = bin(bins, number)[0].into();
                codes.extend(bin(bins, number));
            }
            FeatureRecord::Text { indicators, levels, bins } => {
                *crossed = levels.iter().position(|&level| level == key).map_or(0, |index| index + 1);
                rated.extend((!levels.is_empty()).then_some(*crossed));
                codes.extend(indicators.iter().map(|&level| u8::from(level == key)));
                codes.extend(bins.iter().flat_map(|bins| bin(bins, number)));
            }
        }
    }
    for cross in &forest.crosses {
        let sizes = cross.sizes.map(usize::from);
        let [first, second] = [0, 1].map(|which| crossed[cross.features[which] as usize].min(sizes[which] - 1));
        rated.push(first * sizes[1] + second);
    }
    (rated, codes)
}

fn bin(bins: &BinsRecord, number: f64) -> Vec<u8> {
    let n_below = bins.edges.iter().filter(|&&edge| edge < number).count() as u8;
    let mut codes = vec![if number.is_nan() { bins.missing_code } else { n_below }];
    codes.extend(bins.has_missing_indicator.then_some(u8::from(number.is_nan())));
    codes
}

/// All encoded features, as one learner sees them.
fn with_own_codes(target_codes: &[Vec<u8>], linear: Option<&LinearRecord>, levels: &[usize], codes: &[u8]) -> Vec<u8> {
    let mut encoded = vec![0];
    encoded.extend(target_codes.iter().zip(levels).map(|(codes, &level)| codes[level]));
    encoded.extend(codes);
    if let Some(linear) = linear {
        let terms = linear.weights.iter().zip(&encoded).map(|(&weight, &code)| i32::from(weight) * i32::from(code));
        let centred = terms.sum::<i32>().wrapping_sub(linear.mean) as f32;
        encoded[0] = (centred * linear.scale + 64.0).clamp(0.0, 127.0).round_ties_even() as u8;
    }
    encoded
}

fn interpolate(KnotsRecord { keys, values }: &KnotsRecord, score: f64) -> f64 {
    let key = rank_key(score);
    let n_before = keys.iter().filter(|&&knot| knot < key).count();
    let (before, after) = (n_before.saturating_sub(1), n_before.min(keys.len() - 1));
    let (part, whole) = (keys[after].abs_diff(key), keys[after].abs_diff(keys[before]).max(1));
    values[after] + (values[before] - values[after]) * part as f64 / whole as f64
}
