//! Seeded randomness. It is fixed here, so that no update of a dependency can move a published number.

const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;

/// A key that looks unrelated for every pair of inputs (the SplitMix64 finaliser).
#[inline(always)]
pub fn mix(key: u64, salt: u64) -> u64 {
    let mut x = key.wrapping_add(salt.wrapping_add(1).wrapping_mul(GOLDEN));
    x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ (x >> 31)
}

/// A key as a number in [0, 1).
#[inline(always)]
pub fn fraction(key: u64) -> f64 {
    (key >> 11) as f64 / (1u64 << 53) as f64
}

pub struct Random {
    seed: u64,
    drawn: u64,
}

impl Random {
    pub fn new(seed: u64) -> Self {
        Self { seed: mix(seed, 0), drawn: 0 }
    }

    #[inline(always)]
    pub fn bits(&mut self) -> u64 {
        self.drawn += 1;
        mix(self.seed, self.drawn)
    }

    #[inline(always)]
    pub fn below(&mut self, limit: usize) -> usize {
        (((self.bits() >> 32) * limit as u64) >> 32) as usize
    }
}
