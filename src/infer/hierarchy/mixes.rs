//! How far a cell's rows lie from every mix of the two classes.

use libm::{exp, log};

use super::grid::{GRID, Line, add_scaled};
use crate::infer::profile::Profile;
use crate::stats::ratio;

/// The ranking is cut into this many parts, since a small cell leaves most bins empty. Each class fills half of them.
pub const PARTS: usize = 8;

pub struct Mixes {
    part_of_bin: Vec<usize>,
    /// The log of each part's share of the rows, at each shift.
    log_shares: [Line; PARTS],
}

impl Mixes {
    /// `classes` are the negatives and the positives of each bin of the whole table.
    pub fn new(classes: &[[f64; 2]], shifts: &[f64; GRID]) -> Self {
        let all = [0, 1].map(|class| classes.iter().map(|bin| bin[class]).sum::<f64>());
        let (mut parts, mut above) = ([[0.0; 2]; PARTS], 0.0);
        let part_of = |bin: &[f64; 2]| {
            let size = ratio(bin[0], all[0]).midpoint(ratio(bin[1], all[1]));
            let part = (((above + size / 2.0) * PARTS as f64) as usize).min(PARTS - 1);
            (parts[part], above) = ([0, 1].map(|class| parts[part][class] + bin[class]), above + size);
            part
        };
        let part_of_bin = classes.iter().map(part_of).collect();
        let rows = |[negatives, positives]: [f64; 2], shift: f64| negatives + positives * exp(shift);
        let log_share = |part, shift| log(ratio(rows(part, shift), rows(all, shift)).max(1e-12)) as f32;
        Self { part_of_bin, log_shares: parts.map(|part| shifts.map(|shift| log_share(part, shift))) }
    }

    /// Half the statistic of a G-test against the best mix, in nats.
    #[inline(always)]
    pub fn misfit(&self, cell: &Profile) -> f64 {
        let mut seen = [0.0; PARTS];
        cell.bins.iter().zip(&self.part_of_bin).for_each(|(bin, &part)| seen[part] += bin.weight.rows);
        let (rows, mut own, mut mixed) = (seen.iter().sum::<f64>(), 0.0, [0f32; GRID]);
        for (&seen, log_shares) in seen.iter().zip(&self.log_shares).filter(|part| *part.0 > 0.0) {
            own += seen * log(seen / rows);
            add_scaled(&mut mixed, log_shares, seen);
        }
        own - f64::from(mixed.into_iter().fold(f32::MIN, f32::max))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_mix_fits_and_rows_between_the_classes_do_not() {
        let shifts = std::array::from_fn(|at| (at as f64 - 16.0) / 4.0);
        let mixes = Mixes::new(&[[0.0, 80.0], [20.0, 20.0], [80.0, 0.0]], &shifts);
        let misfit = |rows: [f64; 3]| mixes.misfit(&Profile::of_counts(&rows.map(|rows| [rows, 0.0])));
        assert!(misfit([40.0, 20.0, 40.0]).abs() < 1e-3 && misfit([70.0, 20.0, 10.0]) < 0.1);
        assert!((misfit([0.0, 100.0, 0.0]) - 100.0 * log(5.0)).abs() < 1e-3);
    }
}
