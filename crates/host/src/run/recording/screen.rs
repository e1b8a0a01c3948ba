//! Ruling out NaN and infinity at the speed of memory.

use llmdump::store::Entry;
use llmdump::{DType, Form, TensorInfo};

/// Says whether whole elements are all finite.
pub type Test<'a> = &'a (dyn Fn(&[u8]) -> bool + Sync);

/// `true` only if the dump is numbers, with no NaN or +inf among them.
pub fn is_finite(entry: &Entry<'_>, data_passes: impl FnOnce(Test<'_>) -> bool) -> bool {
    let dtype = entry.info.dtype();
    if entry.form == Form::Bytes || !dtype.is_decodable() || !has_finite_scales(&entry.info) {
        return false;
    }
    if let Some(summary) = &entry.summary {
        return summary.nans == 0 && summary.positive_infinities == 0;
    }
    !matches!(dtype, DType::Ggml(_)) && data_passes(&|bytes| all_finite(dtype, bytes))
}

/// A scale that is NaN or infinite makes real values so, whatever is stored.
pub fn has_finite_scales(info: &TensorInfo<'_>) -> bool {
    info.quantization().is_none_or(|scales| (0..scales.channels()).all(|channel| scales.get(channel).0.is_finite()))
}

/// Whether no element has every bit of its exponent set.
fn all_finite(dtype: DType, bytes: &[u8]) -> bool {
    // The exponents' bits within eight bytes.
    let exponents: u64 = match dtype {
        DType::F64 => 0x7ff0_0000_0000_0000,
        DType::F32 => 0x7f80_0000_7f80_0000,
        DType::F16 => 0x7c00_7c00_7c00_7c00,
        DType::BF16 => 0x7f80_7f80_7f80_7f80,
        DType::F8E5M2 => 0x7c7c_7c7c_7c7c_7c7c,
        DType::F8E4M3 => 0x7f7f_7f7f_7f7f_7f7f,
        _ => return !dtype.is_float(),
    };
    // Adding one to a full exponent carries into the sign's place. With no branch, this becomes vector code.
    let (ones, signs) = (exponents & !(exponents << 1), exponents << 1 & !exponents);
    let (words, rest) = bytes.as_chunks();
    let mut last = [0; 8];
    last[..rest.len()].copy_from_slice(rest);
    let carry = |word: &[u8; 8]| (u64::from_le_bytes(*word) & exponents) + ones;
    words.iter().fold(carry(&last), |carries, word| carries | carry(word)) & signs == 0
}

#[cfg(test)]
mod tests {
    use llmdump::Tensor;

    use super::*;

    #[test]
    fn exactly_the_finite_values_pass_wherever_they_lie() {
        for dtype in [DType::F64, DType::F32, DType::F16, DType::BF16, DType::F8E5M2, DType::F8E4M3] {
            let width = dtype.block().unwrap().1 / 8;
            for top in (0..=u16::MAX).step_by(13) {
                let element = &(u64::from(top) << 48).to_le_bytes()[8 - width..];
                let value = Tensor::from_bytes(dtype, element, &[]).unwrap().get(0).unwrap().to_f64();
                let mut bytes = vec![0; 11 * width];
                bytes[usize::from(top) % 11 * width..][..width].copy_from_slice(element);
                assert_eq!(all_finite(dtype, &bytes), value.is_finite(), "{dtype} {top:#x}");
            }
        }
    }
}
