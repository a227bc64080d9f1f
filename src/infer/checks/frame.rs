//! Which rows had a chance of a check. One over the chances of the picks should add up to the rows.

use crate::counts::{Check, Counts};
use crate::options::Options;
use crate::stats::{Count, Totals, ratio};

/// Picks that stand for this many standard errors too few rows have not covered them all.
const SHORTFALL: f64 = 3.0;
/// A random sample was drawn cell by cell if the cells' shares of it differ by this many standard errors.
const UNEVEN: f64 = 2.0;
/// Chances that went through a text file add up to within this share of what they did.
const ROUNDING: f64 = 1e-4;

/// The sampling frame of one class of one cell.
#[derive(Clone, Copy, Default)]
pub struct Frame {
    /// The share of its rows that had a chance.
    pub covered: f64,
    /// Every checked row's chance, in a simple random sample.
    pub random_chance: Option<f64>,
    /// The share of the checks outside the sample that were made after it was drawn, so that it stands for them too.
    pub later: f64,
}

impl Frame {
    pub fn chance(&self, check: &Check) -> Option<f64> {
        self.random_chance.or(check.chance)
    }
}

/// The rows of a frame, and the Horvitz-Thompson estimate of their number with its variance.
#[derive(Clone, Copy, Default)]
pub struct Expansion {
    pub rows: f64,
    pub estimate: f64,
    variance: f64,
}

impl Expansion {
    pub fn new(rows: f64, picks: impl Iterator<Item = (f64, f64)>) -> Self {
        let add = |sum: Self, (rows, chance): (f64, f64)| {
            sum.plus(Self { rows: 0.0, estimate: rows / chance, variance: (1.0 - chance) * (rows / chance).powi(2) })
        };
        picks.fold(Self { rows, ..Self::default() }, add)
    }

    fn plus(self, other: Self) -> Self {
        Self {
            rows: self.rows + other.rows,
            estimate: self.estimate + other.estimate,
            variance: self.variance + other.variance,
        }
    }

    fn variance_per_row(self) -> f64 {
        ratio(self.variance, self.estimate)
    }

    /// A score test. A few picks may lack the heavy ones, so their variance is at least the `usual` one for each row.
    pub fn is_short(self, usual: f64) -> bool {
        let error = (self.variance_per_row().max(usual) * self.rows).sqrt();
        self.rows - self.estimate > SHORTFALL * error + ROUNDING * self.rows
    }
}

/// The frames of the labelled rows of all cells, or of the unlabelled ones.
pub fn frames(counts: &Counts, labeled: bool, options: &Options) -> Vec<Frame> {
    let (sizes, class) =
        (&counts.layout.sizes, |totals: Totals| Count::<f64>::from(totals).classes()[usize::from(labeled)]);
    let checks =
        |cell| counts.checks(cell).iter().filter(move |check| check.place.labeled == labeled && check.weight > 0.0);
    let checked = |cell| checks(cell).filter(|check| check.result.is_some()).map(|check| check.rows).sum::<f64>();
    let rows: Vec<f64> = sizes.iter().map(|size| class(size.with_weight())).collect();
    let results: Vec<f64> = (0..rows.len()).map(checked).collect();
    let mut frames = vec![Frame::default(); rows.len()];
    if options.random_checks {
        frames
            .iter_mut()
            .zip(random_chances(&rows, &results))
            .for_each(|(frame, chance)| frame.random_chance = Some(chance));
    }

    let outside =
        |cell| checks(cell).filter(|check| frames[cell].chance(check).is_none()).map(|check| check.rows).sum::<f64>();
    let outside: Vec<f64> = (0..rows.len()).map(outside).collect();
    let is_listed = counts.layout.has_chances_of_unpicked_rows;
    let expansion = |cell: usize| {
        let eligible =
            if is_listed { class(sizes[cell].with_chance()).min(rows[cell]) } else { rows[cell] - outside[cell] };
        Expansion::new(eligible, checks(cell).filter_map(|check| Some((check.rows, frames[cell].chance(check)?))))
    };
    let cells: Vec<Expansion> = (0..rows.len()).map(expansion).collect();
    let table = cells.iter().copied().fold(Expansion::default(), Expansion::plus);
    let later = ratio(table.estimate - table.rows, outside.iter().sum()).clamp(0.0, 1.0) * f64::from(!is_listed);
    let has_sample = (0..rows.len()).any(|cell| results[cell] > outside[cell]);
    for (cell, (frame, covered)) in frames.iter_mut().zip(coverage(&cells)).enumerate() {
        // Where every row was checked, it doesn't matter how they were picked.
        let is_census =
            results[cell] == rows[cell] && sizes[cell].checked().unlabeled() >= sizes[cell].with_weight().unlabeled();
        let covered = covered * ratio(cells[cell].rows, rows[cell] - outside[cell]).min(1.0) * f64::from(has_sample);
        *frame = match is_census {
            true => Frame { covered: 1.0, random_chance: Some(1.0), later: 0.0 },
            false => Frame { covered, later: later * covered, ..*frame },
        };
    }
    frames
}

/// The table's sampling fraction, unless Pearson's test shows that each cell has its own.
fn random_chances(rows: &[f64], checked: &[f64]) -> Vec<f64> {
    let chance = ratio(checked.iter().sum(), rows.iter().sum());
    let (mut excess, mut variance) = (1.0, 0.0);
    for (&rows, &checked) in rows.iter().zip(checked).filter(|(rows, _)| **rows > 0.0) {
        excess += ratio((checked - chance * rows).powi(2), chance * (1.0 - chance) * rows) - 1.0;
        variance += 2.0 + ratio(1.0, chance * rows);
    }
    let is_uneven = excess > UNEVEN * variance.sqrt();
    rows.iter().zip(checked).map(|(&rows, &checked)| if is_uneven { ratio(checked, rows) } else { chance }).collect()
}

/// The share of each cell's rows that its picks stand for.
fn coverage(cells: &[Expansion]) -> Vec<f64> {
    let sum = |is_in: &dyn Fn(&Expansion) -> bool| {
        cells.iter().copied().filter(is_in).fold(Expansion::default(), Expansion::plus)
    };
    let usual = sum(&|_| true).variance_per_row();
    // Cells without a pick may have been unlucky, unless the others were sampled one by one or don't make up for them.
    let is_by_cell =
        cells.iter().all(|cell| cell.estimate == 0.0 || (cell.estimate - cell.rows).abs() <= ROUNDING * cell.rows);
    let are_empty_ones_out = is_by_cell || sum(&|cell| !cell.is_short(usual)).is_short(usual);
    let is_short = |cell: &Expansion| cell.is_short(usual) || (are_empty_ones_out && cell.estimate == 0.0);
    // Rows that were added to every cell show only in the sum.
    let rest = sum(&|cell| !is_short(cell));
    let share = if rest.is_short(usual) { rest.estimate / rest.rows } else { 1.0 };
    cells.iter().map(|cell| if is_short(cell) { ratio(cell.estimate, cell.rows) } else { share }).collect()
}
