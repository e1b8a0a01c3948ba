//! A dump's elements as users want them: real values, or the stored ones, and their statistics.

use std::fmt::{self, Display};

use anyhow::Result;
use llmdump::print::Printer;
use llmdump::{DType, Summary, Tensor, TensorInfo};

use super::{Bytes, Details, Dump, Loaded, Run, Stored};

/// A dense tensor with no scale, each of whose elements takes whole bytes.
pub struct Values<'a> {
    /// Its dtype and shape.
    pub info: TensorInfo<'static>,
    /// Its elements, row-major and little-endian.
    pub bytes: Bytes<'a>,
}

impl<'a> Values<'a> {
    /// With scales and zero points applied and blocks decoded, unless `raw`. What cannot be decoded stays bytes.
    pub fn of(loaded: &'a Loaded<'_>, raw: bool) -> Result<Self> {
        let (tensor, bytes) = (loaded.tensor(), loaded.bytes());
        let info = Self::layout(tensor.info(), bytes.len(), raw)?;
        let stored = tensor.info().dtype();
        if info.dtype() == DType::F32 && (stored != DType::F32 || !raw && tensor.info().quantization().is_some()) {
            return Self::as_f32(&tensor);
        }
        if stored.block().is_some_and(|(_, bits)| bits < 8) {
            let widened = Bytes::build(info.elements(), |out| {
                let values = (0..).map_while(|index| tensor.get(index));
                out.iter_mut().zip(values).for_each(|(byte, value)| *byte = value.to_f64() as i8 as u8);
                Ok(())
            });
            return Ok(Self { info, bytes: widened? });
        }
        Ok(Self { info, bytes: bytes.into() })
    }

    /// As [`Values::of`], with NumPy's name for their dtype. NumPy has no bf16 or fp8, and f32 holds them exactly.
    pub fn for_numpy(loaded: &'a Loaded<'_>, raw: bool) -> Result<(Self, &'static str)> {
        let values = Self::of(loaded, raw)?;
        match values.info.dtype().numpy() {
            Some(dtype) => Ok((values, dtype)),
            None => Ok((Self::as_f32(&values.tensor()?)?, "<f4")),
        }
    }

    /// The dtype and shape that [`Values::of`] gives.
    pub fn layout(stored: &TensorInfo<'_>, byte_len: usize, raw: bool) -> Result<TensorInfo<'static>> {
        let (dtype, mut shape) = (stored.dtype(), stored.shape().to_vec());
        let is_quantized = stored.quantization().is_some() || matches!(dtype, DType::Ggml(_));
        let dtype = match (dtype, dtype.block()) {
            _ if is_quantized && dtype.is_decodable() && !raw => DType::F32,
            (DType::I4 | DType::I2, _) => DType::I8,
            (DType::U4 | DType::U2, _) => DType::U8,
            (_, Some((1, ..8))) => DType::F32,
            (_, Some((1, _))) => dtype,
            (_, Some((per_block, bits))) => {
                shape.last_mut().into_iter().for_each(|row| *row = *row / per_block * (bits / 8));
                DType::U8
            }
            (_, None) => {
                shape = vec![byte_len];
                DType::U8
            }
        };
        Ok(TensorInfo::new(dtype, &shape)?)
    }

    /// The real values, whatever the dtype.
    fn as_f32(tensor: &Tensor<'_>) -> Result<Self> {
        const PIECE: usize = 1024;
        let info = TensorInfo::new(DType::F32, tensor.info().shape())?;
        let bytes = Bytes::build(info.elements() * size_of::<f32>(), |out| {
            let mut values = [0.0; PIECE];
            for (index, out) in out.as_chunks_mut().0.chunks_mut(PIECE).enumerate() {
                tensor.dequantize_into(index * PIECE, &mut values[..out.len()])?;
                out.iter_mut().zip(values).for_each(|(out, value)| *out = value.to_le_bytes());
            }
            Ok(())
        })?;
        Ok(Self { info, bytes })
    }

    /// The same as a view.
    pub fn tensor(&self) -> Result<Tensor<'_>> {
        Ok(Tensor::from_info(self.info, &self.bytes)?)
    }
}

/// Statistics of a dump's real values; `saturated` and `hash` are of the stored ones. `None` if it has no numbers.
pub fn statistics(run: &Run, dump: &Dump, details: &Details) -> Result<Option<Summary>> {
    if !details.is_numeric() || dump.stored == Stored::Replaced {
        return Ok(None);
    }
    if dump.stored == Stored::Summary {
        return Ok(scaled_summary(details));
    }
    let loaded = run.load(dump)?;
    let stored = Summary::of(&loaded.tensor());
    if details.info().quantization().is_none() {
        return Ok(Some(stored));
    }
    let mut real = Summary::of(&Values::of(&loaded, false)?.tensor()?);
    (real.saturated, real.hash) = (stored.saturated, stored.hash);
    Ok(Some(real))
}

/// A stored summary is of the stored values. One scale carries over to it; one for each channel does not.
pub fn scaled_summary(details: &Details) -> Option<Summary> {
    let mut summary = details.counted_summary()?;
    let Some(quantization) = details.info().quantization().filter(|scales| scales.axis().is_none()) else {
        return Some(summary);
    };
    let (scale, zero_point) = quantization.get(0);
    let (scale, zero_point) = (f64::from(scale), f64::from(zero_point));
    let [low, high, mean] = [summary.min, summary.max, summary.mean].map(|value| (value - zero_point) * scale);
    let square = summary.rms.powi(2) - 2.0 * zero_point * summary.mean + zero_point.powi(2);
    summary.rms = square.clamp(0.0, f64::INFINITY).sqrt() * scale.abs();
    (summary.min, summary.max, summary.mean) = (low.min(high), low.max(high), mean);
    Some(summary)
}

/// `3 NaN, 1 +inf`: the counts that call for a look. Empty if there are none.
pub fn alarms(summary: &Summary) -> String {
    let counts = [
        (summary.nans, "NaN"),
        (summary.positive_infinities, "+inf"),
        (summary.negative_infinities, "-inf"),
        (summary.saturated, "saturated"),
    ];
    let present = counts.iter().filter(|(count, _)| *count > 0);
    present.map(|(count, what)| format!("{count} {what}")).collect::<Vec<_>>().join(", ")
}

/// Six significant digits, and `-` for none. Honours a width.
pub struct Short(pub f64);

impl Display for Short {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_nan() { f.pad("-") } else { f.pad(Printer::new(self.0).to_string().trim_end_matches('.')) }
    }
}
