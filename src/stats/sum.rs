//! Sums of floats that come out the same in any order.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

/// A float's 53 bits lie within three digits of this size, and a limb holds 2^38 of them.
const DIGIT_BITS: u32 = 26;
const LIMBS: usize = 4;

/// A sum of finite terms that are 0 or more, by Demmel and Nguyen's (2015) binned accumulator.
///
/// Terms are cut into digits at fixed binary places. Only the highest places are kept, and nothing is carried between them.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct ExactSum {
    /// The place of the first limb.
    top: u32,
    limbs: [u64; LIMBS],
}

impl ExactSum {
    pub fn of(terms: impl Iterator<Item = f64>) -> f64 {
        let mut sum = Self::default();
        terms.for_each(|term| sum.add(term));
        sum.value()
    }

    #[inline(always)]
    pub fn add(&mut self, term: f64) {
        let (exponent, fraction) = ((term.abs().to_bits() >> 52) as u32, term.to_bits() & ((1 << 52) - 1));
        let significand = u128::from(fraction | u64::from(exponent > 0) << 52) << (exponent.max(1) % DIGIT_BITS);
        let digit = |place: u32| (significand >> (DIGIT_BITS * place)) as u64 & ((1 << DIGIT_BITS) - 1);
        *self += Self { top: exponent / DIGIT_BITS + 2, limbs: [digit(2), digit(1), digit(0), 0] };
    }

    pub fn value(self) -> f64 {
        let exponent = |limb: usize| (self.top as i32 - limb as i32) * DIGIT_BITS as i32 - 1075;
        (0..LIMBS).rev().map(|limb| libm::scalbn(self.limbs[limb] as f64, exponent(limb))).sum()
    }
}

impl AddAssign for ExactSum {
    #[inline(always)]
    fn add_assign(&mut self, mut other: Self) {
        if other.top > self.top {
            std::mem::swap(self, &mut other);
        }
        let aligned = self.limbs.iter_mut().skip((self.top - other.top) as usize);
        aligned.zip(other.limbs).for_each(|(limb, more)| *limb += more);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::random::{Random, fraction};

    #[test]
    fn any_order_gives_the_same_sum_at_any_scale() {
        let mut random = Random::new(0);
        let mut terms: Vec<f64> = (0..1000).map(|_| libm::exp(200.0 * fraction(random.bits()) - 100.0)).collect();
        let sum = ExactSum::of(terms.iter().copied());
        terms.sort_by(f64::total_cmp);
        assert_eq!(ExactSum::of(terms.iter().copied()), sum);
        assert!((sum / terms.iter().sum::<f64>() - 1.0).abs() < 1e-14);
        assert_eq!(ExactSum::of([0.0, 0.5, 3.0, 1e6].into_iter()), 1_000_003.5);
    }
}
