//! The blocks that c was fitted to, as shares and rates of the whole group, for drawing.

use super::curve::Segment;
use super::histogram::Histogram;
use super::prior::BLOCK_ENDS;
use super::{Profile, curve_of};
use crate::options::Design;
use crate::stats::{Count, wilson};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Block {
    /// The share of the rows that rank above it.
    pub start: f64,
    pub end: f64,
    pub rate: f64,
    /// Wilson's limits for the rate.
    pub limits: [f64; 2],
}

/// The fit's blocks, and then the rows below them. `observed` counts the sample that the bins were filled from.
pub fn blocks(histogram: &Histogram, observed: Count<f64>, design: Design, z: f64) -> Vec<Block> {
    let curve = curve_of(histogram, observed, design);
    let mut segments: Vec<Segment> = BLOCK_ENDS.windows(2).map(|ends| curve.shares(ends[0], ends[1])).collect();
    let fitted: Segment = segments.iter().copied().sum();
    let rest =
        Segment { rows: curve.count.rows - fitted.rows, labeled: (curve.count.labeled - fitted.labeled).max(0.0) };
    // Less than half a row is rounding error.
    segments.extend((rest.rows >= 0.5).then_some(rest));

    let stands_for = Profile::new(histogram, design).total.count.over(observed);
    let all_rows: f64 = segments.iter().map(|segment| segment.times(stands_for).rows).sum();
    let mut end = 0.0;
    let block = |segment: &Segment| {
        let start = end;
        end += segment.times(stands_for).rows / all_rows;
        let [low, rate, high] =
            [-z, 0.0, z].map(|z| curve.sampling.to_population(wilson(segment.rate(), segment.rows, z)));
        Block { start, end, rate, limits: [low, high] }
    };
    segments.iter().map(block).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::evidence::histogram::Bin;

    #[test]
    fn a_sample_widens_the_limits_and_moves_nothing() {
        let bins = [(3000.0, 1200.0), (7000.0, 0.0)].map(|(rows, labeled)| Bin::plain(Count { rows, labeled }));
        let histogram = Histogram { bins: bins.to_vec() };
        let [all, sampled] = [[8800.0, 1200.0], [880.0, 600.0]]
            .map(|observed| blocks(&histogram, Count::from_classes(observed), Design::Single, 1.96));
        for found in [&all, &sampled] {
            let labels: f64 = found.iter().map(|block| (block.end - block.start) * block.rate).sum();
            assert!((labels - 0.12).abs() < 1e-9 && (found[0].rate - 0.4).abs() < 1e-9);
            assert!((found[found.len() - 1].end - 1.0).abs() < 1e-9);
        }
        assert!((all[3].end - sampled[3].end).abs() < 1e-9 && sampled[3].limits[1] > all[3].limits[1]);
    }
}
