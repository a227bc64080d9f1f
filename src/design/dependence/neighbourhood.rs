//! The rows around a labelled row, in rings: its twins, the next neighbours, and those beyond.

use super::Cell;
use crate::stats::Count;

/// The next neighbours are this many times as many as the twins, and at least this many.
const NEXT_PER_TWIN: usize = 5;
pub const FEWEST_NEXT: usize = 20;

pub struct Neighbour {
    /// 0 only for the rows that are identical to the probe.
    pub distance: u32,
    pub cell: u32,
    pub count: Count,
}

/// The rows around one labelled row, the nearest first.
pub struct Neighbourhood {
    pub probe: u32,
    pub neighbours: Vec<Neighbour>,
    /// The sum of the counts before each neighbour, and of all.
    sums: Vec<Count>,
    /// The distance to the nearest probe before this one. Within it, the two would count the same twins.
    overlap: u32,
}

impl Neighbourhood {
    pub fn new(probe: usize, nearest: Vec<(u32, u32)>, pool: &[Cell]) -> Self {
        let own = Neighbour { distance: 0, cell: probe as u32, count: pool[probe].count - Count::of_row(true) };
        let others = nearest.into_iter();
        let others =
            others.map(|(distance, cell)| Neighbour { distance: distance + 1, cell, count: pool[cell as usize].count });
        let neighbours: Vec<Neighbour> = std::iter::once(own).chain(others).collect();
        let mut sums = vec![Count::default(); neighbours.len() + 1];
        neighbours.iter().enumerate().for_each(|(index, neighbour)| sums[index + 1] = sums[index] + neighbour.count);
        let earlier = neighbours.iter().find(|neighbour| neighbour.cell < probe as u32);
        Self {
            probe: probe as u32,
            overlap: earlier.map_or(u32::MAX, |neighbour| neighbour.distance),
            neighbours,
            sums,
        }
    }

    pub fn within(&self, radius: u32) -> &[Neighbour] {
        &self.neighbours[..self.neighbours.partition_point(|neighbour| neighbour.distance <= radius)]
    }

    /// Where the twins, the next neighbours and those beyond end.
    pub fn ends(&self, radius: u32) -> [usize; 3] {
        let inner = self.within(radius).len();
        let outer = inner + (NEXT_PER_TWIN * inner).max(FEWEST_NEXT);
        [inner, outer, NEXT_PER_TWIN * outer].map(|end| end.min(self.neighbours.len()))
    }

    /// `None` if an earlier probe stands for this one, or if nothing lies beyond `radius`.
    pub fn rings(&self, radius: u32) -> Option<Rings> {
        let [inner, outer, last] = self.ends(radius);
        (radius < self.overlap && outer > inner).then(|| Rings {
            twins: self.sums[inner],
            next: (self.sums[outer] - self.sums[inner]).rate(),
            beyond: (self.sums[last] - self.sums[outer]).rate(),
            distances: [inner / 2, inner.midpoint(outer)].map(|middle| self.neighbours[middle].distance),
        })
    }
}

/// One probe's twins, the label rates of its next neighbours and of those beyond, and the median distances of the first two.
pub struct Rings {
    pub twins: Count,
    pub next: f64,
    pub beyond: f64,
    pub distances: [u32; 2],
}
