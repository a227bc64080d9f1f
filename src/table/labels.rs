//! Which rows are known positives. Anything that would need a guess is an error.

use super::column::Column;
use super::values::Values;
use crate::error::{Error, Result};

pub fn read(column: Column) -> Result<Vec<bool>> {
    let name = || column.name().to_owned();
    match column.values() {
        Values::Flags(bits) => Ok(column.flags(bits).into_iter().map(|flag| flag == 1).collect()),
        Values::Text(_) => match (0..column.len).filter_map(|row| column.text(row)).max() {
            Some(text) => Err(Error::LabelValue { column: name(), value: format!("{text:?}") }),
            None => Ok(vec![false; column.len]),
        },
        Values::Numbers(_) => {
            let (mut labeled, mut buffer) = (Vec::with_capacity(column.len), Vec::new());
            let (mut has_zero, mut has_minus_one) = (false, false);
            for block in column.blocks() {
                let values = block.read(&mut buffer);
                let is_odd = |value: f64| (value != 0.0) & (value.abs() != 1.0) & !value.is_nan();
                let any = |test: &dyn Fn(f64) -> bool| values.iter().fold(false, |seen, &value| seen | test(value));
                if any(&is_odd) {
                    let value = values.iter().copied().filter(|&value| is_odd(value)).fold(f64::NAN, f64::max);
                    return Err(Error::LabelValue { column: name(), value: value.to_string() });
                }
                has_zero |= any(&|value| value == 0.0);
                has_minus_one |= any(&|value| value == -1.0);
                labeled.extend(values.iter().map(|&value| value == 1.0));
            }
            if has_zero && has_minus_one && labeled.contains(&true) {
                return Err(Error::ThreeClasses { column: name() });
            }
            Ok(labeled)
        }
    }
}
