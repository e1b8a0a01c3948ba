//! How well a reading fits: against the model's values, and by itself.

use std::collections::BTreeMap;

use llmdump::DType;

use crate::compare::math::{dot, norm};

/// A row with no mean and of length 1, so that no scale matters. One that is not finite is all zeros.
pub struct Profile(Vec<f32>);

impl Profile {
    /// By square roots, as a few large channels are much the same in every token and layer.
    pub fn of_hidden(row: &[f32]) -> Self {
        Self::of_logits(&row.iter().map(|value| value.abs().sqrt().copysign(*value)).collect::<Vec<_>>())
    }

    pub fn of_logits(row: &[f32]) -> Self {
        let mean = row.iter().sum::<f32>() / row.len() as f32;
        let mut row: Vec<f32> = row.iter().map(|value| value - mean).collect();
        let length = norm(&row);
        row.iter_mut().for_each(|value| *value = if length.is_normal() { *value / length } else { 0.0 });
        Self(row)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    fn correlation(&self, other: &Self) -> f32 {
        dot(&self.0[..self.len().min(other.len())], &other.0)
    }
}

/// The mean correlation of some rows with the model's: 1 for the same values at any scale, and 0 for unrelated ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct Likeness(f32);

impl Likeness {
    pub fn of(ours: &BTreeMap<u64, Profile>, theirs: &BTreeMap<u64, Profile>) -> Self {
        let both: Vec<f32> = ours.iter().filter_map(|(at, row)| Some(row.correlation(theirs.get(at)?))).collect();
        Self((both.iter().sum::<f32>() / both.len().max(1) as f32).clamp(0.0, 1.0))
    }

    pub fn best(all: impl IntoIterator<Item = Self>) -> Self {
        Self(all.into_iter().fold(0.0, |best, each| each.0.max(best)))
    }

    /// Another token's row, or that of a distant layer, stays under this.
    pub fn fits(self) -> bool {
        self.0 >= 0.6
    }

    /// The share of a row that the model's does not explain. Differences below a hundredth are rounding.
    pub fn misfit(self) -> f32 {
        (1.0 - self.0 * self.0).sqrt().max(0.01)
    }

    pub fn beats(self, other: Self) -> bool {
        self.misfit() < 0.8 * other.misfit() || self.0 > other.0 + 0.15
    }
}

/// Whether a row read as `dtype` is spread around zero as activations are, which even a faulty layer's stay.
///
/// The upper quartile of the positive values is 3.6 times the lower one for a bell. A float's bits read as an integer,
/// or as a float with fewer bits of exponent, are a logarithm, and bunch up. The other way round they fly apart, and
/// small negative integers become NaN.
pub fn is_natural(row: &[f32], dtype: DType) -> bool {
    let mut sizes: Vec<f32> = row.iter().copied().filter(|value| *value > 0.0).collect();
    if sizes.len() < 4 || !row.iter().all(|value| value.is_finite()) {
        return false;
    }
    sizes.sort_unstable_by(f32::total_cmp);
    let (lower, upper) = (sizes[sizes.len() / 4], sizes[sizes.len() * 3 / 4]);
    let are_few_levels = matches!(dtype, DType::I16 | DType::I8) && lower <= 4.0;
    (are_few_levels || upper > 1.7 * lower) && upper < 30.0 * lower
}

/// Whether most of a row is what f16 arithmetic gives for NaN or infinity. As int16, those are no special numbers.
pub fn is_broken_f16(bytes: &[u8]) -> bool {
    let is_broken = |value: &&[u8; 2]| matches!(u16::from_le_bytes(**value) & 0x7fff, 0x7c00 | 0x7e00);
    bytes.as_chunks().0.iter().filter(is_broken).count() * 4 > bytes.len()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compare::infer::raw::decode;

    #[test]
    fn only_the_type_that_a_row_was_stored_in_makes_it_natural() {
        let bell = |index: usize| (1..=4).map(|term| ((index * index * term) as f32).sin()).sum::<f32>() / 1.4;
        let to_f16 = |value: f32| (value * 2f32.powi(-112)).to_bits() >> 13 & 0x7fff | value.to_bits() >> 16 & 0x8000;
        type Store<'a> = &'a dyn Fn(f32) -> u16;
        let stores: [(DType, Store<'_>, [f32; 3]); 3] = [
            (DType::I16, &|value| value.round() as i16 as u16, [1.0, 100.0, 8000.0]),
            (DType::F16, &|value| to_f16(value) as u16, [0.01, 1.0, 1000.0]),
            (DType::BF16, &|value| (value.to_bits() >> 16) as u16, [0.01, 1.0, 1000.0]),
        ];
        for (stored, store, sizes) in stores {
            for size in sizes {
                let bytes: Vec<u8> = (0..512).flat_map(|index| store(bell(index) * size).to_le_bytes()).collect();
                for (read, ..) in stores {
                    assert_eq!(is_natural(&decode(&bytes, read), read), read == stored, "{stored} {size} as {read}");
                }
            }
        }
    }
}
