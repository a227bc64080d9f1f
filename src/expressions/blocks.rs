//! The blocks that c was fitted to, as shares and rates of the whole group, for drawing.

use super::estimate;
use crate::design::chunk::Chunk;
use crate::error::Result;
use crate::fit::{Fit, Task};
use crate::infer::BLOCK_ENDS;
use crate::infer::cell::Estimate;
use crate::infer::profile::Profile;
use crate::options::Options;
use crate::stats::curve::Segment;
use crate::stats::{Count, wilson};
use crate::table::Group;

pub struct Fitted {
    pub blocks: Vec<Block>,
    pub c: Option<f64>,
    pub estimate: Estimate,
}

pub fn fitted_blocks(group: &Group, options: &Options) -> Result<Fitted> {
    // Paper has no ranking, so its c is drawn over a forest's.
    let forest =
        if options.is_forest() { options.clone() } else { Options { method: Options::default().method, ..*options } };
    let fit = Fit::of_group(&Chunk::of(group), &forest, Task::default())?;
    let pool = fit.pool(vec![0]);
    let estimate =
        if options.is_forest() { fit.table(pool.as_ref()).cells[0].estimate } else { estimate(group, options)? };
    let labeled = estimate.totals.labeled as f64;
    let c = match options.is_forest() {
        true => pool.as_ref().and_then(|pool| Some(pool.posterior.as_ref().ok()?.c())),
        false => estimate.hidden_positives.map(|hidden| labeled / (labeled + hidden)),
    };
    let ranked = pool.filter(|pool| pool.profile.bins.len() > 1 && pool.profile.weight().labeled > 0.0);
    Ok(Fitted { blocks: ranked.map_or(Vec::new(), |pool| blocks(&pool.profile, options.z())), c, estimate })
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Block {
    /// The share of the rows that rank above it.
    pub start: f64,
    pub end: f64,
    pub rate: f64,
    /// Wilson's limits for the rate.
    pub limits: [f64; 2],
}

/// The fit's blocks, and then the rows below them.
fn blocks(profile: &Profile, z: f64) -> Vec<Block> {
    let curve = profile.curve();
    let mut segments: Vec<Segment> = BLOCK_ENDS.windows(2).map(|ends| curve.shares(ends[0], ends[1])).collect();
    let fitted: Segment = segments.iter().copied().sum();
    let rest =
        Segment { rows: curve.count.rows - fitted.rows, labeled: (curve.count.labeled - fitted.labeled).max(0.0) };
    // Less than half a row is rounding error.
    segments.extend((rest.rows >= 0.5).then_some(rest));

    let stands_for = profile.trials().sum::<Count<f64>>().over(curve.count);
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

    #[test]
    fn a_sample_widens_the_limits_and_moves_nothing() {
        let profile = Profile::of_counts(&[[1800.0, 1200.0], [7000.0, 0.0]]);
        let [all, sampled] = [1.0, 4.0].map(|effect| blocks(&profile.clone().with_design_effect(effect), 1.96));
        for found in [&all, &sampled] {
            let labels: f64 = found.iter().map(|block| (block.end - block.start) * block.rate).sum();
            assert!((labels - 0.12).abs() < 1e-9 && (found[0].rate - 0.4).abs() < 1e-9);
            assert!((found[found.len() - 1].end - 1.0).abs() < 1e-9);
        }
        assert!((all[3].end - sampled[3].end).abs() < 1e-9 && sampled[3].limits[1] > all[3].limits[1]);
    }
}
