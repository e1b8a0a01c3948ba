//! Statistics that stand in for a tensor's data.

mod tally;
#[cfg(test)]
mod tests;
#[allow(unsafe_code)]
mod vector;

use core::ops::Range;

use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

use super::decode::{decode, whole_bytes};
use super::dtype::bytes_of;
use super::{DType, Tensor};
use tally::Tally;
use vector::Kernels;

/// A piece is read for its statistics and then for its hash, so it should stay in the first cache.
const PIECE_BYTES: usize = 4096;

/// Statistics of every stored element of a tensor, before any scale and zero point.
///
/// `min`, `max`, `mean` and `rms` cover the finite elements, and are NaN when there are none or
/// the dtype cannot be decoded. A GGML block's own scale is part of its elements.
///
/// Sums never overflow or vanish. Only the rounding of `mean` and `rms` depends on the processor or
/// on the strides: each is off by less than 1e-6 of `rms` for `f16`, and 1e-9 for other types.
///
/// ```
/// use llmdump::{Summary, Tensor};
///
/// let summary = Summary::of(&Tensor::new(&[1.0f32, -7.0, f32::NAN], &[3])?);
/// assert_eq!((summary.min, summary.mean, summary.rms, summary.nans), (-7.0, -3.0, 5.0, 1));
/// # Ok::<(), llmdump::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Summary {
    /// The smallest finite element.
    pub min: f64,
    /// The largest finite element.
    pub max: f64,
    /// The mean of the finite elements.
    pub mean: f64,
    /// The root mean square of the finite elements.
    pub rms: f64,
    /// How many elements are NaN.
    pub nans: u64,
    /// How many are +∞.
    pub positive_infinities: u64,
    /// How many are −∞.
    pub negative_infinities: u64,
    /// How many are zero.
    pub zeros: u64,
    /// How many integers are at a limit of their type. An unsigned 0 does not count.
    pub saturated: u64,
    /// XXH3-64 of the dense row-major bytes.
    pub hash: u64,
}

impl Summary {
    /// Summarises `tensor`.
    pub fn of(tensor: &Tensor<'_>) -> Self {
        Self::with_scratch(tensor, &mut [0; PIECE_BYTES])
    }

    /// Gathers a strided tensor through `scratch`, which has at least 1024 bytes.
    pub(crate) fn with_scratch(tensor: &Tensor<'_>, scratch: &mut [u8]) -> Self {
        Self::with_kernels(tensor, scratch, Kernels::detect())
    }

    fn with_kernels(tensor: &Tensor<'_>, scratch: &mut [u8], kernels: Option<Kernels>) -> Self {
        let (mut summary, mut scale) = (Self::default(), 1.0);
        // Only `f64` data can be so large or small that it needs the second pass.
        for _ in 0..2 {
            let (tally, hash) = scan(tensor, scratch, kernels, scale);
            summary = tally.finish(hash);
            let Some(better) = tally.better_scale() else { break };
            scale = better;
        }
        summary
    }

    /// Raw bytes have a hash and nothing else.
    pub(crate) fn of_bytes(bytes: &[u8]) -> Self {
        Tally::new(1.0).finish(xxh3_64(bytes))
    }
}

/// Reads the whole tensor once, for its tally and its hash.
fn scan(tensor: &Tensor<'_>, scratch: &mut [u8], kernels: Option<Kernels>, scale: f64) -> (Tally, u64) {
    let dtype = tensor.info().dtype();
    let (unit_elements, unit_bytes) = whole_bytes(dtype).unwrap_or((1, 1));
    let stride = match dtype {
        DType::Ggml(ggml) => ggml.batch_bytes(),
        _ => unit_bytes,
    };
    let room = if tensor.dense_bytes().is_some() { PIECE_BYTES } else { scratch.len().min(PIECE_BYTES) };
    let (mut total, mut hasher) = (Tally::new(scale), Xxh3Default::new());
    let mut elements_left = if dtype.is_decodable() { tensor.info().elements() } else { 0 };
    let mut start = 0;
    loop {
        let piece = tensor.dense_piece(start, room / stride * stride, scratch);
        if piece.is_empty() {
            return (total, hasher.digest());
        }
        // The last byte of a packed tensor may be part padding.
        let elements = elements_left.min(piece.len() / unit_bytes * unit_elements);
        // Summing each piece by itself keeps the rounding errors of a long tensor small.
        let mut tally = Tally::new(scale);
        let whole_units = &piece[..elements / unit_elements * unit_bytes];
        let done = kernels.map_or(0, |kernels| kernels.add(&mut tally, dtype, whole_units));
        match dtype {
            DType::Ggml(_) if done < elements => add_as_f32(&mut tally, dtype, piece, done..elements, kernels),
            _ => tally.add_each(dtype, piece, done..elements),
        }
        total.merge(&tally);
        hasher.update(piece);
        (start, elements_left) = (start + piece.len(), elements_left - elements);
    }
}

/// For blocks, which are quicker to decode in bulk than to read one by one.
#[inline(never)]
fn add_as_f32(tally: &mut Tally, dtype: DType, data: &[u8], elements: Range<usize>, kernels: Option<Kernels>) {
    const BATCH: usize = 256;
    let mut batch = [0.0; BATCH];
    for start in elements.clone().step_by(BATCH) {
        let values = &mut batch[..BATCH.min(elements.end - start)];
        if decode(dtype, data, start, values).is_some() {
            let done = kernels.map_or(0, |kernels| kernels.add(tally, DType::F32, bytes_of(values)));
            tally.add_each(DType::F32, bytes_of(values), done..values.len());
        }
    }
}
