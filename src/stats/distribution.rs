//! A distribution that is uniform between the points of a grid.

use super::ratio;

pub struct Distribution {
    pub edges: Vec<f64>,
    /// The chance of a value below each edge.
    pub cumulative: Vec<f64>,
}

impl Distribution {
    pub fn quantile(&self, level: f64) -> f64 {
        let cell = self.cumulative.partition_point(|&below| below < level).clamp(1, self.edges.len() - 1) - 1;
        let within = ratio(level - self.cumulative[cell], self.cumulative[cell + 1] - self.cumulative[cell]);
        self.edges[cell] + within.clamp(0.0, 1.0) * (self.edges[cell + 1] - self.edges[cell])
    }

    /// The lower limit, the median and the upper limit.
    pub fn summary(&self, tail: f64) -> [f64; 3] {
        [tail, 0.5, 1.0 - tail].map(|level| self.quantile(level))
    }

    /// The middle of each cell of the grid, and its chance.
    pub fn cells(&self) -> impl Iterator<Item = (f64, f64)> + Clone {
        let cells = self.edges.windows(2).zip(self.cumulative.windows(2));
        cells.map(|(edges, below)| (edges[0].midpoint(edges[1]), below[1] - below[0]))
    }
}
