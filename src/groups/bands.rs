//! Label frequencies that the shared ranking has learned.
//!
//! If a feature shows the cell, the positives of cells with a low c rank lower, and would pass for impure rows. Small cells
//! can't tell the two apart, but together, those that reach equally high in the ranking have a ceiling of their own.

use super::pool::{Members, frequency_for_effort};
use crate::evidence::{Evidence, Profile};
use crate::kernels::parallel;
use crate::options::Design;
use crate::stats::Totals;

const MOST_BANDS: u64 = 8;
/// Enough for a ceiling.
const FEWEST_LABELS: u64 = 30;
/// How sure it must be that a band levels off below the whole table's ceiling.
const SURELY: f64 = 0.999;
/// At less than this share of that ceiling, a band's positives rank among the other bands' negatives. Nearer bands lose
/// more by standing alone than they gain.
const FAR_BELOW: f64 = 0.25;

/// Cells that reach about equally high in the ranking.
pub struct Band<'a> {
    pub members: Members<'a>,
    /// For each unit of effort.
    pub c: f64,
    pub is_far_below: bool,
}

/// From the highest down. There are none unless one levels off below `whole`, the sum of all `members`.
pub fn bands<'a>(members: &Members<'a>, whole: &Evidence, design: Design) -> Option<Vec<Band<'a>>> {
    let usual = whole.ceiling()?.c() * Profile::new(&whole.histogram, design).per_effort;
    let (mut bands, mut differ) = (Vec::<Band>::new(), false);
    for members in by_height(members, whole.totals) {
        let (histogram, independent) = members.sum(|_, _| 1.0);
        let evidence = members.evidence(histogram, independent, design);
        let Some(ceiling) = evidence.ceiling() else {
            bands.last_mut()?.members.cells.extend(members.cells);
            continue;
        };
        let profile = Profile::new(&evidence.histogram, design);
        let [median, highest] = [0.5, SURELY].map(|level| ceiling.posterior.quantile(level));
        // Without a plateau, the band may just lack pure rows.
        let is_below = ceiling.has_plateau && highest * profile.per_effort < usual;
        differ |= is_below;
        let is_far_below = is_below && median * profile.per_effort < FAR_BELOW * usual;
        bands.push(Band { members, c: frequency_for_effort(&profile.total, profile.hidden(median)), is_far_below });
    }
    differ.then_some(bands)
}

/// Parts with about equally many labels. A cell's height reads none of its labels, so each part is a fair sample.
fn by_height<'a>(members: &Members<'a>, all: Totals) -> Vec<Members<'a>> {
    let top = all.labeled as f64 / all.rows as f64 / 2.0;
    let height = |&(cell, totals): &(usize, Totals)| ((members.histogram)(cell).0.bin_at(top), (cell, totals));
    let mut cells = parallel::map(members.cells.len() * 64, members.cells.iter(), height);
    cells.sort_by_key(|cell| cell.0);

    let (enough, mut labels, mut left) = ((all.labeled / MOST_BANDS).max(FEWEST_LABELS), 0, all.labeled);
    let parts = cells.split_inclusive(|(_, (_, totals))| {
        (labels, left) = (labels + totals.labeled, left.saturating_sub(totals.labeled));
        let is_full = labels >= enough && left >= FEWEST_LABELS;
        labels *= u64::from(!is_full);
        is_full
    });
    parts.map(|part| Members { cells: part.iter().map(|cell| cell.1).collect(), ..*members }).collect()
}
