//! The test: is a labelled row's twin labelled more often than the neighbours that come next?

use super::axis::Axis;
use super::neighbourhood::{FEWEST_NEXT, Neighbour, Neighbourhood, Rings};
use super::space::Space;
use super::{Cell, peak};
use crate::stats::curve::Sampling;
use crate::stats::{Count, median};

/// Twins that are labelled this often are copies, if chance would do it only once in e^this tables.
const ALWAYS: f64 = 0.95;
const SURPRISE: f64 = 9.0;
/// Where more than this share of all neighbours is labelled, hardly anything is hidden, and copies do no harm.
const NOT_ALWAYS: f64 = 0.92;
/// Many twins must also beat that share, by this log-likelihood ratio.
const BEYOND_A_CLASS: f64 = 3.0;
/// Twins that agree less might just share their class. They must beat the next neighbours by this factor, in this many
/// places. A class fades at every scale, so the rate must also fall this many times further than it does after them.
const LEAST_RATIO: f64 = 1.2;
const FEWEST_PLACES: f64 = 10.0;
const LEVELLING: f64 = 2.0;
/// That takes measurements that tell this much, along which the chance of a label changes smoothly. Coarser ones do for
/// identical rows that come in heaps.
const FINE_BITS: f32 = 4.5;
const COARSE_BITS: f32 = 1.5;
const FEWEST_IN_HEAP: usize = 8;
/// In two of them, twins differ by at most this share of what the next neighbours do.
const NEARER: f64 = 0.8;
/// Chance seldom puts this many rows close to one.
const FEWEST_OF_MANY_TWINS: usize = 5;
/// Twins that always agree must be this many times nearer than the next neighbours, and many twins of a few people this many.
const LEAST_GAP: [f64; 2] = [1.7, 2.2];

/// Sums over the probes that have twins within a radius.
#[derive(Clone, Copy, Default, Debug)]
pub struct Agreement {
    radius: u32,
    places: f64,
    count: Count,
    twins: f64,
    next: f64,
    beyond: f64,
    square_excess: f64,
    /// Of the twins and of the next neighbours.
    distances: [f64; 2],
    /// Whether the probes with many twins show it by themselves.
    pub are_many: bool,
}

impl Agreement {
    /// The agreement at the radius where it falls off, if at any radius it is more than independent labels give.
    pub fn beyond_chance(around: &[Neighbourhood], space: &Space, sampling: Sampling, least_z: f64) -> Option<Self> {
        let mut pairs: Vec<&Neighbour> = around.iter().flat_map(|around| around.within(space.reach + 1)).collect();
        pairs.retain(|pair| pair.count.rows > 0);
        pairs.sort_by_key(|pair| pair.distance);
        let ranks = std::iter::successors(Some(0), |rank| Some(rank + 1 + rank / 2));
        let mut radii: Vec<u32> = ranks.map_while(|rank| Some(pairs.get(rank)?.distance)).collect();
        radii.dedup();

        let (mut unanimous, mut widespread) = (Vec::new(), Vec::new());
        for radius in radii {
            let mut rings: Vec<Rings> = around.iter().filter_map(|around| around.rings(radius)).collect();
            // One probe's own next neighbours may lie across the edge of its class.
            let usual = median(&mut rings.iter().map(|rings| rings.next).collect::<Vec<_>>());
            rings.retain(|rings| rings.twins.rows > 0);
            // Coarse features put several people in the larger clusters, so the smaller ones are also tried alone.
            rings.sort_by_key(|rings| rings.twins.rows);
            let mut sums = Self { radius, ..Self::default() };
            for of_a_size in rings.chunk_by(|a, b| a.twins.rows == b.twins.rows) {
                of_a_size.iter().for_each(|rings| sums.add(rings, space));
                // One loose cluster is a class, however far off the rest lie.
                let is_tight = radius <= space.short_reach || (sums.places >= FEWEST_PLACES && !space.is_narrow());
                let stand_apart = radius <= space.visit + 1 || (is_tight && sums.has_gap(LEAST_GAP[0]));
                unanimous.extend((stand_apart && sums.is_unanimous(usual, sampling)).then_some(sums));
            }
            // A few people who come very often are lost among the pairs that chance makes, so the larger are tried alone too.
            let mut large = Self { radius, are_many: true, ..Self::default() };
            for of_a_size in rings.chunk_by(|a, b| a.twins.rows == b.twins.rows).rev() {
                if radius > space.short_reach || (of_a_size[0].twins.rows as usize) < FEWEST_OF_MANY_TWINS {
                    break;
                }
                of_a_size.iter().for_each(|rings| large.add(rings, space));
                // A tight class that is mostly labelled must not pass, whatever lies next to it.
                let count = Count::<f64>::from(large.count);
                let is_sure = count.surprise(sampling.to_sample(NOT_ALWAYS)) >= BEYOND_A_CLASS;
                unanimous.extend(
                    (is_sure && large.has_gap(LEAST_GAP[1]) && large.is_unanimous(usual, sampling)).then_some(large),
                );
            }
            let are_heaps = radius == 0 && sums.size() >= FEWEST_IN_HEAP && space.scales(COARSE_BITS).count() >= 2;
            let is_measured = are_heaps || space.scales(FINE_BITS).count() >= 2;
            widespread.extend((is_measured && sums.is_widespread(sampling, least_z)).then_some(sums));
        }
        let (are_copies, are_many) = (!unanimous.is_empty(), unanimous.iter().any(|sums| sums.are_many));
        let found = unanimous.into_iter().chain(widespread).max_by(|a, b| a.strength().total_cmp(&b.strength()))?;
        let borderline = found.borderline();
        let excess = pairs.iter().map(|pair| (pair.distance, pair.count.rate() - borderline));
        let found = Self { radius: peak(excess).unwrap_or(found.radius), are_many, ..found };
        (are_copies || found.are_measured_alike(around, space)).then_some(found)
    }

    /// Whether twins are nearer than the next neighbours in two measurements. People who share a code are not.
    fn are_measured_alike(&self, around: &[Neighbourhood], space: &Space) -> bool {
        let mut pairs = [Vec::new(), Vec::new()];
        for around in around {
            let [inner, outer, _] = around.ends(self.radius);
            for (pairs, ring) in pairs.iter_mut().zip([0..inner, inner..outer]) {
                let others = around.neighbours[ring].iter().filter(|other| other.count.rows > 0);
                pairs.extend(others.map(|other| [around.probe, other.cell]));
            }
        }
        let is_alike = |axis: &&Axis| axis.mean_gap(&pairs[0]) < NEARER * axis.mean_gap(&pairs[1]);
        space.scales(COARSE_BITS).filter(is_alike).count() >= 2
    }

    fn add(&mut self, rings: &Rings, space: &Space) {
        let (twins, next) = (rings.twins.rate(), rings.next);
        self.places += 1.0;
        self.count += rings.twins;
        self.twins += twins;
        self.next += next;
        self.beyond += rings.beyond;
        self.square_excess += (twins - next) * (twins - next);
        for (sum, distance) in self.distances.iter_mut().zip(rings.distances) {
            *sum += f64::from(distance.saturating_sub(space.jitter));
        }
    }

    /// The mean label rates of the twins and of the next neighbours.
    fn rates(&self) -> [f64; 2] {
        [self.twins / self.places, self.next / self.places]
    }

    fn has_gap(&self, factor: f64) -> bool {
        self.distances[1] >= factor * self.distances[0]
    }

    fn is_unanimous(&self, usual: f64, sampling: Sampling) -> bool {
        let [twins, next] = self.rates();
        // Laplace's rule, since a few neighbours without a label don't show a rate of 0.
        let seen = self.places * FEWEST_NEXT as f64;
        let by_chance = (next.max(usual) * seen + 1.0) / (seen + 2.0);
        sampling.to_population(twins) >= ALWAYS
            && twins > by_chance
            && sampling.to_population(by_chance) <= NOT_ALWAYS
            && Count::<f64>::from(self.count).surprise(by_chance) >= SURPRISE
    }

    fn is_widespread(&self, sampling: Sampling, least_z: f64) -> bool {
        let [twins, next] = self.rates();
        let variance = (self.square_excess / self.places - (twins - next) * (twins - next)) / (self.places - 1.0);
        self.places >= FEWEST_PLACES
            && twins - next > least_z * variance.max(0.0).sqrt()
            && sampling.to_population(twins) >= LEAST_RATIO * sampling.to_population(next)
            && twins - next > LEVELLING * (next - self.beyond / self.places)
    }

    /// Grows with the number of places at first, and then only with the contrast.
    fn strength(&self) -> f64 {
        (self.twins - self.next) / (self.places + 1.0)
    }

    /// The label rate that is as likely among twins as among the next neighbours.
    pub fn borderline(&self) -> f64 {
        let [twins, next] = self.rates().map(|rate| rate.clamp(1e-3, 1.0 - 1e-3));
        let twins = twins.min(ALWAYS.max(next).midpoint(1.0));
        let against = libm::log((1.0 - next) / (1.0 - twins));
        against / (against + libm::log(twins / next)).max(f64::MIN_POSITIVE)
    }

    /// The mean rows of a probe and its twins.
    pub fn size(&self) -> usize {
        1 + (f64::from(self.count.rows) / self.places.max(1.0)) as usize
    }

    /// Pairs of a probe's row and that of a labelled twin, which is the same row for identical ones.
    pub fn labeled_twins(&self, around: &[Neighbourhood], pool: &[Cell]) -> Vec<[u32; 2]> {
        let pairs = around.iter().flat_map(|around| {
            around.within(self.radius).iter().flat_map(|twin| {
                let pair = [around.probe, twin.cell].map(|cell| pool[cell as usize].row);
                std::iter::repeat_n(pair, (twin.count.labeled as usize).min(FEWEST_NEXT))
            })
        });
        pairs.collect()
    }
}
