//! Running totals, and the scalar way to add to them.

use core::ops::Range;

use super::Summary;
use crate::value::{DType, Scalar};

/// Squares of values between the reciprocal of this and itself add up safely in `f64`.
const SAFE_MAGNITUDE: f64 = 1e100;
/// 2^600. It, or its reciprocal, brings the squares of all other values into range.
const RESCALE: f64 = f64::from_bits((1023 + 600) << 52);

/// What a [`Summary`] is made from.
#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    pub min: f64,
    pub max: f64,
    /// A power of two that multiplies each value before it goes into `sum` and `squares`.
    pub scale: f64,
    pub sum: f64,
    pub squares: f64,
    pub finite: u64,
    pub nans: u64,
    pub positive_infinities: u64,
    pub negative_infinities: u64,
    pub zeros: u64,
    pub saturated: u64,
}

impl Tally {
    pub fn new(scale: f64) -> Self {
        Self { min: f64::INFINITY, max: f64::NEG_INFINITY, scale, ..Self::default() }
    }

    /// Adds these elements of dense `data`, one at a time.
    pub fn add_each(&mut self, dtype: DType, data: &[u8], elements: Range<usize>) {
        let unused_bits = 64usize.saturating_sub(dtype.block().map_or(64, |(_, bits)| bits));
        for element in elements.map_while(|index| Scalar::read(dtype, data, index)) {
            self.saturated += u64::from(match element {
                Scalar::Int(value) => value == i64::MIN >> unused_bits || value == i64::MAX >> unused_bits,
                Scalar::UInt(value) => value == u64::MAX >> unused_bits,
                _ => false,
            });
            self.add_value(element.to_f64());
        }
    }

    fn add_value(&mut self, value: f64) {
        if value.is_finite() {
            let scaled = value * self.scale;
            self.sum += scaled;
            self.squares += scaled * scaled;
            self.finite += 1;
            self.zeros += u64::from(value == 0.0);
            self.widen(value, value);
        } else if value.is_nan() {
            self.nans += 1;
        } else if value > 0.0 {
            self.positive_infinities += 1;
        } else {
            self.negative_infinities += 1;
        }
    }

    /// Takes -0 to be less than 0, so that the result does not depend on the order of the elements.
    fn widen(&mut self, min: f64, max: f64) {
        if min.total_cmp(&self.min).is_lt() {
            self.min = min;
        }
        if max.total_cmp(&self.max).is_gt() {
            self.max = max;
        }
    }

    /// Adds a tally of the same scale.
    pub fn merge(&mut self, other: &Self) {
        self.widen(other.min, other.max);
        self.sum += other.sum;
        self.squares += other.squares;
        self.finite += other.finite;
        self.nans += other.nans;
        self.positive_infinities += other.positive_infinities;
        self.negative_infinities += other.negative_infinities;
        self.zeros += other.zeros;
        self.saturated += other.saturated;
    }

    /// The tally of the same elements, each multiplied by a power of two.
    #[allow(dead_code)] // Only the vector kernels need it.
    pub fn times(self, factor: f64) -> Self {
        let [min, max, sum] = [self.min, self.max, self.sum].map(|value| value * factor);
        Self { min, max, sum, squares: self.squares * factor * factor, ..self }
    }

    fn magnitude(&self) -> f64 {
        self.min.abs().max(self.max.abs())
    }

    /// The scale to count again with, if squares may have overflowed or vanished.
    pub fn better_scale(&self) -> Option<f64> {
        match self.magnitude() {
            _ if self.finite == self.zeros => None,
            magnitude if magnitude > SAFE_MAGNITUDE => Some(1.0 / RESCALE),
            magnitude if magnitude < 1.0 / SAFE_MAGNITUDE => Some(RESCALE),
            _ => None,
        }
    }

    pub fn finish(&self, hash: u64) -> Summary {
        let Self { nans, positive_infinities, negative_infinities, zeros, saturated, .. } = *self;
        let [min, max, mean, rms] = if self.finite == 0 {
            [f64::NAN; 4]
        } else {
            let count = self.finite as f64;
            let (mean, rms) = (self.sum / count / self.scale, square_root(self.squares / count) / self.scale);
            // Rounding must not put either outside its bounds, which also makes both exact for a constant.
            let mean = mean.max(self.min).min(self.max);
            [self.min, self.max, mean, rms.max(mean.abs()).min(self.magnitude())]
        };
        Summary { min, max, mean, rms, nans, positive_infinities, negative_infinities, zeros, saturated, hash }
    }
}

/// Newton's method, since `core` has no square root. Halving the exponent is within 7% of the root
/// of a normal number, and each round doubles the digits.
pub(super) fn square_root(square: f64) -> f64 {
    if square == 0.0 {
        return 0.0;
    }
    let guess = f64::from_bits((square.to_bits() >> 1) + (1023 << 51));
    (0..5).fold(guess, |root, _| 0.5 * (root + square / root))
}
