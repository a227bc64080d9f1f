//! Sums of floats that come out the same in any order.

/// A sum in fixed point, of terms from 0 to `largest`.
#[derive(Clone, Copy)]
pub struct ExactSum {
    largest: f64,
    units: u128,
}

const UNITS: f64 = (1u64 << 62) as f64;

impl ExactSum {
    pub fn new(largest: f64) -> Self {
        Self { largest: largest.max(f64::MIN_POSITIVE), units: 0 }
    }

    pub fn of(largest: f64, terms: impl Iterator<Item = f64>) -> f64 {
        let mut sum = Self::new(largest);
        terms.for_each(|term| sum.add(term));
        sum.value()
    }

    #[inline(always)]
    pub fn add(&mut self, term: f64) {
        self.units += (term / self.largest * UNITS) as i64 as u128;
    }

    pub fn value(self) -> f64 {
        self.units as f64 / UNITS * self.largest
    }
}
