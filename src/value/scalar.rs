use core::fmt;

/// One element of a tensor, widened without loss.
///
/// It displays as text dumps store it: floats in the fewest digits that read back exactly.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Scalar {
    Bool(bool),
    Int(i64),
    UInt(u64),
    /// Also every narrower float, and the elements of GGML's blocks.
    F32(f32),
    F64(f64),
}

impl Scalar {
    /// The nearest `f64`.
    pub fn to_f64(self) -> f64 {
        match self {
            Self::Bool(value) => f64::from(u8::from(value)),
            Self::Int(value) => value as f64,
            Self::UInt(value) => value as f64,
            Self::F32(value) => value.into(),
            Self::F64(value) => value,
        }
    }
}

/// The `N` bytes of element `index` of dense `data`. An element of fewer than 8 `bits` comes in a byte's lowest.
#[inline(always)] // `bits` is a constant, so only one branch is left.
pub(super) fn element<const N: usize>(data: &[u8], index: usize, bits: usize) -> Option<[u8; N]> {
    if bits < 8 { Some([packed(data, index, bits)?; N]) } else { whole_element(data, index) }
}

fn whole_element<const N: usize>(data: &[u8], index: usize) -> Option<[u8; N]> {
    data.as_chunks().0.get(index).copied()
}

/// Element `index` of `bits`-wide values, packed from each byte's lowest bits up.
pub(super) fn packed(data: &[u8], index: usize, bits: usize) -> Option<u8> {
    let per_byte = 8 / bits;
    Some((data.get(index / per_byte)? >> (index % per_byte * bits)) & ((1 << bits) - 1))
}

/// Both cases are computed and one is chosen, so that a loop over this vectorizes.
#[inline]
pub(super) fn f16_to_f32(bits: u16) -> f32 {
    let (sign, magnitude) = (u32::from(bits & 0x8000) << 16, u32::from(bits & 0x7fff));
    let (finite, special) = (minifloat(magnitude, 10, 15).to_bits(), magnitude << 13 | f32::INFINITY.to_bits());
    f32::from_bits(sign | if magnitude < 0x7c00 { finite } else { special })
}

#[inline]
pub(super) fn bf16_to_f32(bits: u16) -> f32 {
    f32::from_bits(u32::from(bits) << 16)
}

#[inline]
pub(super) fn e5m2_to_f32(bits: u8) -> f32 {
    f16_to_f32(u16::from(bits) << 8)
}

#[inline]
pub(super) fn e4m3_to_f32(bits: u8) -> f32 {
    let magnitude = match bits & 0x7f {
        0x7f => f32::NAN,
        finite => minifloat(finite.into(), 3, 7),
    };
    if bits & 0x80 == 0 { magnitude } else { -magnitude }
}

/// A finite, positive float with fewer bits than `f32`. No step is subnormal in `f32`, since
/// runtimes often set the CPU to flush those to zero.
#[inline]
fn minifloat(bits: u32, mantissa_bits: u32, bias: u32) -> f32 {
    if bits >> mantissa_bits == 0 {
        bits as f32 * f32::from_bits((128 - bias - mantissa_bits) << 23)
    } else {
        f32::from_bits((bits << (23 - mantissa_bits)) + ((127 - bias) << 23))
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // `Debug` keeps the dot in `1.0` and uses an exponent for very large and small values.
        match self {
            Self::Bool(value) => write!(f, "{}", u8::from(*value)),
            Self::Int(value) => write!(f, "{value}"),
            Self::UInt(value) => write!(f, "{value}"),
            Self::F32(value) => write!(f, "{value:?}"),
            Self::F64(value) => write!(f, "{value:?}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_f16_agrees_with_the_half_crate() {
        for bits in 0..=u16::MAX {
            let (ours, theirs) = (f16_to_f32(bits), half::f16::from_bits(bits).to_f32());
            assert!(ours.to_bits() == theirs.to_bits() || ours.is_nan() && theirs.is_nan(), "{bits:#x}");
        }
    }

    #[test]
    fn e4m3_reaches_448_and_has_no_infinity() {
        assert_eq!([0x01, 0x08, 0x38, 0x7e, 0xfe].map(e4m3_to_f32), [0.001953125, 0.015625, 1.0, 448.0, -448.0]);
        assert!(e4m3_to_f32(0x7f).is_nan());
    }
}
