//! Turns many elements at once into `f32`.

use super::scalar::{bf16_to_f32, e4m3_to_f32, e5m2_to_f32, f16_to_f32};
use super::{Cause, DType, Error, Quantization, Scalar, Tensor};

const UNDECODABLE: Error = Error::new(Cause::Unsupported, "the dtype's elements cannot be decoded");

/// Room to gather part of a strided tensor in. It holds the largest block.
const GATHER_BYTES: usize = 1024;

impl DType {
    /// Whether elements of this type can be read as numbers. Those of [`DType::Other`] and of some
    /// [GGML types](crate::GgmlType) cannot.
    pub fn is_decodable(self) -> bool {
        match self {
            Self::Ggml(ggml) => ggml.is_decodable(),
            Self::Other(_) => false,
            _ => true,
        }
    }
}

impl Tensor<'_> {
    /// Fills `out` with elements `start..` in row-major order: for each, the `f32` nearest to
    /// [`dequantized`](Self::dequantized).
    ///
    /// It fails, and leaves `out` alone, if the dtype [cannot be decoded](DType::is_decodable) or
    /// the tensor ends before `out` does.
    ///
    /// ```
    /// use llmdump::{Quantization, Tensor};
    ///
    /// let tensor = Tensor::new(&[10u8, 12, 14, 16], &[2, 2])?.with_quantization(Quantization::per_tensor(0.5, 12))?;
    /// let mut values = [0.0; 3];
    /// tensor.dequantize_into(1, &mut values)?;
    /// assert_eq!(values, [0.0, 1.0, 2.0]);
    /// # Ok::<(), llmdump::Error>(())
    /// ```
    pub fn dequantize_into(&self, start: usize, out: &mut [f32]) -> Result<(), Error> {
        let info = self.info();
        if !info.dtype().is_decodable() {
            return Err(UNDECODABLE);
        }
        if start.checked_add(out.len()).is_none_or(|end| end > info.elements()) {
            return Err(Error::new(Cause::BadArgument, "the range of elements ends after the tensor does"));
        }
        let fits_f32 = !matches!(info.dtype(), DType::F64 | DType::I64 | DType::U64 | DType::I32 | DType::U32);
        match info.quantization() {
            None => self.stored_into(start, out),
            Some(quantization) if fits_f32 => {
                self.stored_into(start, out).map(|()| rescale(quantization, info.shape(), start, out))
            }
            // Rounding to `f32` before the zero point is taken off could lose all of the value.
            Some(_) => (start..).zip(out).try_for_each(|(index, value)| {
                *value = self.dequantized(index)? as f32;
                Some(())
            }),
        }
        .ok_or(UNDECODABLE)
    }

    fn stored_into(&self, mut start: usize, mut out: &mut [f32]) -> Option<()> {
        let dtype = self.info().dtype();
        if let Some(data) = self.dense_bytes() {
            return decode(dtype, data, start, out);
        }
        let (unit_elements, unit_bytes) = whole_bytes(dtype)?;
        let mut scratch = [0; GATHER_BYTES];
        while !out.is_empty() {
            let skip = start % unit_elements;
            let units = (skip + out.len()).div_ceil(unit_elements).min(GATHER_BYTES / unit_bytes);
            let piece = self.dense_piece(start / unit_elements * unit_bytes, units * unit_bytes, &mut scratch);
            let (head, rest) = out.split_at_mut(out.len().min(units * unit_elements - skip));
            decode(dtype, piece, skip, head)?;
            (start, out) = (start + head.len(), rest);
        }
        Some(())
    }
}

/// The fewest elements that fill whole bytes, and how many bytes those are.
pub(super) fn whole_bytes(dtype: DType) -> Option<(usize, usize)> {
    let (elements, bits) = dtype.block()?;
    Some(if bits < 8 { (8 / bits, 1) } else { (elements, bits / 8) })
}

/// Fills `out` with elements `start..` of densely stored `data`.
pub(super) fn decode(dtype: DType, data: &[u8], start: usize, out: &mut [f32]) -> Option<()> {
    fn each<const N: usize>(data: &[u8], start: usize, out: &mut [f32], read: impl Fn([u8; N]) -> f32) -> Option<()> {
        let elements = data.as_chunks().0.get(start..)?.get(..out.len())?;
        for (value, element) in out.iter_mut().zip(elements) {
            *value = read(*element);
        }
        Some(())
    }
    match dtype {
        DType::F32 => each(data, start, out, f32::from_le_bytes),
        DType::F16 => each(data, start, out, |bytes| f16_to_f32(u16::from_le_bytes(bytes))),
        DType::BF16 => each(data, start, out, |bytes| bf16_to_f32(u16::from_le_bytes(bytes))),
        DType::F8E4M3 => each(data, start, out, |[byte]| e4m3_to_f32(byte)),
        DType::F8E5M2 => each(data, start, out, |[byte]| e5m2_to_f32(byte)),
        DType::I16 => each(data, start, out, |bytes| i16::from_le_bytes(bytes).into()),
        DType::U16 => each(data, start, out, |bytes| u16::from_le_bytes(bytes).into()),
        DType::I8 => each(data, start, out, |bytes| i8::from_le_bytes(bytes).into()),
        DType::U8 => each(data, start, out, |[byte]| byte.into()),
        DType::Ggml(ggml) => ggml.decode(data, start, out),
        _ => (start..).zip(out).try_for_each(|(index, value)| {
            *value = Scalar::read(dtype, data, index)?.to_f64() as f32;
            Some(())
        }),
    }
}

/// Applies the scale and zero point to `values`, which are stored elements `start..`.
fn rescale(quantization: Quantization<'_>, shape: &[usize], start: usize, mut values: &mut [f32]) {
    if values.is_empty() {
        return;
    }
    // A run is the neighbouring elements that share a channel.
    let run: usize = shape[quantization.axis().map_or(0, |axis| axis + 1)..].iter().product();
    let channels = quantization.channels();
    let (mut channel, mut left_in_run) = (start / run % channels, run - start % run);
    while !values.is_empty() {
        let (head, rest) = values.split_at_mut(left_in_run.min(values.len()));
        let (scale, zero_point) = quantization.get(channel);
        for value in head {
            *value = ((f64::from(*value) - f64::from(zero_point)) * f64::from(scale)) as f32;
        }
        channel = if channel + 1 == channels { 0 } else { channel + 1 };
        (values, left_in_run) = (rest, run);
    }
}
