//! Which rows are known positives. Anything that would need a guess is an error.

use std::collections::BTreeSet;

use super::column::Column;
use super::numerals;
use super::values::Values;
use crate::error::{Error, Result};
use crate::kernels::float::{from_ordered, ordered};

/// A hint names at most this many values.
const MOST_CHOICES: usize = 4;

pub fn read(column: Column) -> Result<Vec<bool>> {
    match column.values() {
        Values::Flags(bits) => Ok(column.flags(bits).into_iter().map(|flag| flag == 1).collect()),
        Values::Text(_) => {
            let texts: BTreeSet<&str> = (0..column.len).filter_map(|row| column.text(row)).collect();
            let Some(last) = texts.last() else { return Ok(vec![false; column.len]) };
            let dates = texts.iter().filter(|text| is_date(text)).count();
            let tests = match dates {
                0 => comparisons(texts.iter().map(|text| format!("{text:?}"))),
                _ if dates == texts.len() => vec![".is_not_null()".to_owned()],
                // Blanks and markers such as "NA" are not null.
                _ => vec![r#".str.contains("[0-9]")"#.to_owned()],
            };
            Err(refusal(column, format!("{last:?}"), &tests))
        }
        Values::Numbers(_) => {
            let (mut labeled, mut buffer) = (Vec::with_capacity(column.len), Vec::new());
            let (mut has_zero, mut has_minus_one) = (false, false);
            for block in column.blocks() {
                let values = block.read(&mut buffer);
                let is_odd = |value: f64| (value != 0.0) & (value.abs() != 1.0) & !value.is_nan();
                let any = |test: &dyn Fn(f64) -> bool| values.iter().fold(false, |seen, &value| seen | test(value));
                if any(&is_odd) {
                    let known = column.read(&mut buffer).iter().filter(|value| !value.is_nan());
                    let distinct: BTreeSet<i64> = known.map(|&value| ordered(value)).collect();
                    let values = distinct.iter().map(|&value| from_ordered(value));
                    let odd = values.clone().filter(|&value| is_odd(value)).fold(f64::NAN, f64::max);
                    return Err(refusal(column, odd.to_string(), &comparisons(values.map(|value| value.to_string()))));
                }
                has_zero |= any(&|value| value == 0.0);
                has_minus_one |= any(&|value| value == -1.0);
                labeled.extend(values.iter().map(|&value| value == 1.0));
            }
            if has_zero && has_minus_one && labeled.contains(&true) {
                return Err(Error::ThreeClasses { column: column.name().to_owned() });
            }
            Ok(labeled)
        }
    }
}

/// Offers each of the `choices` alike, since only the user knows which is the positive one.
fn comparisons(choices: impl Iterator<Item = String>) -> Vec<String> {
    let tests: Vec<String> = choices.take(MOST_CHOICES + 1).map(|choice| format!(" == {choice}")).collect();
    if tests.len() <= MOST_CHOICES { tests } else { vec![" == ..., .is_in([...]) or .is_not_null()".to_owned()] }
}

fn refusal(column: Column, value: String, tests: &[String]) -> Error {
    let hints: Vec<String> = tests.iter().map(|test| format!("pl.col({:?}){test}", column.name())).collect();
    Error::LabelValue { column: column.name().to_owned(), value, hint: hints.join(" or ") }
}

/// A date just has to be there to mark a positive. Its year may have two digits, as in 1/3/26.
fn is_date(text: &str) -> bool {
    let numbers = text.split(['-', '/', '.']).take(3).filter(|part| part.parse::<u32>().is_ok());
    numerals::instant(text).is_some() || numbers.count() == 3
}
