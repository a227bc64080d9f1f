//! How many rows a set has, and how many of them are labelled.

use std::iter::Sum;
use std::ops::{Add, AddAssign, Sub};

use serde::{Deserialize, Serialize};

use super::wilson;

/// Kernels count in 32 bits, which hold any group in memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Count<T = u32> {
    pub rows: T,
    pub labeled: T,
}

/// The size of a group that may be far larger than memory.
pub type Totals = Count<u64>;

impl<T: Copy + Sub<Output = T>> Count<T> {
    pub fn unlabeled(self) -> T {
        self.rows - self.labeled
    }
}

impl<T: Add<Output = T>> Add for Count<T> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { rows: self.rows + other.rows, labeled: self.labeled + other.labeled }
    }
}

impl<T: Sub<Output = T>> Sub for Count<T> {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { rows: self.rows - other.rows, labeled: self.labeled - other.labeled }
    }
}

impl<T: Copy + Add<Output = T>> AddAssign for Count<T> {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Count {
    #[inline(always)]
    pub fn of_row(labeled: bool) -> Self {
        Self { rows: 1, labeled: labeled.into() }
    }

    pub fn rate(self) -> f64 {
        Totals::from(self).rate()
    }

    /// Wilson's lower limit for the label rate, `z` standard errors down.
    pub fn lowest_rate(self, z: f64) -> f64 {
        wilson(self.rate(), f64::from(self.rows.max(1)), -z)
    }
}

impl Totals {
    pub fn rate(self) -> f64 {
        self.labeled as f64 / self.rows.max(1) as f64
    }

    /// These totals, with each class cut down as it is from `whole` to `part`.
    pub fn scaled(self, part: Count, whole: Count) -> Self {
        let scale = |total: u64, part: u32, whole: u32| {
            (u128::from(total) * u128::from(part) / u128::from(whole.max(1))) as u64
        };
        let labeled = scale(self.labeled, part.labeled, whole.labeled);
        Self { rows: labeled + scale(self.unlabeled(), part.unlabeled(), whole.unlabeled()), labeled }
    }
}

/// Expected counts, as where a stretch of a ranking ends inside a tie.
impl Count<f64> {
    pub fn rate(self) -> f64 {
        if self.rows > 0.0 { (self.labeled / self.rows).min(1.0) } else { 0.0 }
    }

    /// The log of the binomial likelihood ratio of the count's own rate to `rate`.
    pub fn surprise(self, rate: f64) -> f64 {
        let term = |count: f64, share: f64| {
            if count > 1e-9 && self.rows > 0.0 { count * libm::log(count / (self.rows * share)) } else { 0.0 }
        };
        term(self.labeled, rate) + term(self.unlabeled(), 1.0 - rate)
    }

    pub fn from_classes([unlabeled, labeled]: [f64; 2]) -> Self {
        Self { rows: unlabeled + labeled, labeled }
    }

    /// The unlabelled and the labelled part.
    pub fn classes(self) -> [f64; 2] {
        [self.unlabeled(), self.labeled]
    }

    /// Each class times a factor of its own.
    pub fn times(self, [unlabeled, labeled]: [f64; 2]) -> Self {
        Self::from_classes([self.unlabeled() * unlabeled, self.labeled * labeled])
    }

    /// Each class over the same class of `other`, or 1 where that is empty.
    pub fn over(self, other: Self) -> [f64; 2] {
        let (own, other) = (self.classes(), other.classes());
        [0, 1].map(|class| if other[class] > 0.0 { own[class] / other[class] } else { 1.0 })
    }

    pub fn rounded(self) -> Totals {
        Totals { rows: self.rows.round() as u64, labeled: self.labeled.round() as u64 }
    }
}

impl From<Count> for Count<f64> {
    fn from(count: Count) -> Self {
        Totals::from(count).into()
    }
}

impl From<Totals> for Count<f64> {
    fn from(count: Totals) -> Self {
        Self { rows: count.rows as f64, labeled: count.labeled as f64 }
    }
}

impl<T: Default + Add<Output = T>> Sum for Count<T> {
    fn sum<I: Iterator<Item = Self>>(counts: I) -> Self {
        counts.fold(Self::default(), Add::add)
    }
}

impl From<Count> for Totals {
    fn from(count: Count) -> Self {
        Self { rows: count.rows.into(), labeled: count.labeled.into() }
    }
}

impl FromIterator<bool> for Count {
    fn from_iter<I: IntoIterator<Item = bool>>(labels: I) -> Self {
        labels.into_iter().map(Self::of_row).sum()
    }
}
