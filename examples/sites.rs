//! Estimates each site's share of ill patients from Rust, then the total, and the first patients' chances.
//!
//! `cargo run --features polars --example sites`

use polars::prelude::*;
use polars_tice::Query;

const ROWS: i64 = 3000;

/// 20%, 30% and 40% are ill at the three sites, and half of those are diagnosed.
fn patients() -> PolarsResult<DataFrame> {
    // Lehmer's generator, which is short enough to write again in any language.
    let mut state = 1u64;
    let mut uniform = || {
        state = state * 48_271 % 2_147_483_647;
        state as f64 / 2_147_483_647.0
    };
    let (mut sites, mut diagnosed, mut markers, mut ages) = (vec![], vec![], vec![], vec![]);
    for site in (0..ROWS).map(|row| row % 3) {
        let is_ill = uniform() < (site + 2) as f64 / 10.0;
        sites.push(["east", "north", "south"][site as usize]);
        diagnosed.push(uniform() < 0.5 && is_ill);
        markers.push(uniform() + if is_ill { 0.8 } else { 0.0 });
        ages.push((20.0 + 60.0 * uniform()) as i64);
    }
    df!("site" => sites, "diagnosed" => diagnosed, "marker" => markers, "age" => ages)
}

/// One line for each column, with every digit.
fn print(frame: &DataFrame) {
    for column in frame.materialized_column_iter() {
        let shown = |value: AnyValue| match value {
            AnyValue::Float64(number) => format!("{number:?}"),
            other => other.to_string(),
        };
        println!("{}: [{}]", column.name(), column.rechunk().iter().map(shown).collect::<Vec<_>>().join(", "));
    }
}

fn main() -> PolarsResult<()> {
    let patients = patients()?;
    let query = Query { by: vec!["site".into()], ..Query::new("diagnosed", &["marker", "age"]) };
    print(&polars_tice::estimate(&patients, &query)?);

    let (model, first) = (polars_tice::fit(&patients, &query)?, patients.head(Some(8)));
    println!();
    print(&model.total()?);
    println!();
    print(&df!("posterior" => model.posterior(&first)?, "predict" => model.predict(&first)?)?);
    Ok(())
}
