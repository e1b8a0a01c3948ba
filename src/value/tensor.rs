use core::ops::Range;

use super::dtype::bytes_of;
use super::info::bad_tensor;
use super::scalar::packed;
use super::{DType, Element, Error, MAX_RANK, Quantization, Scalar, TensorInfo, TokenAxis};

/// A borrowed view of a tensor. Its bounds are checked once, when it is made.
///
/// ```
/// use llmdump::{DType, Scalar, Tensor};
///
/// let transposed = Tensor::strided(DType::U8, &[0, 1, 2, 3, 4, 5], &[3, 2], &[1, 3])?;
/// assert_eq!(transposed.get(1), Some(Scalar::UInt(3)));
/// # Ok::<(), llmdump::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Tensor<'a> {
    info: TensorInfo<'a>,
    data: &'a [u8],
    /// In elements. `None` when the data is dense and in row-major order.
    strides: Option<[isize; MAX_RANK]>,
    /// The element of `data` at index 0 of every axis; not 0 only with negative strides.
    first: usize,
    /// The start and end of the indices that [`with_written`](Self::with_written) gave.
    written: Option<(usize, usize)>,
}

impl<'a> Tensor<'a> {
    /// A row-major tensor of exactly these elements.
    pub fn new<T: Element>(elements: &'a [T], shape: &[usize]) -> Result<Self, Error> {
        Self::from_bytes(T::DTYPE, bytes_of(elements), shape)
    }

    /// A row-major tensor of exactly these bytes, at any alignment.
    pub fn from_bytes(dtype: DType, data: &'a [u8], shape: &[usize]) -> Result<Self, Error> {
        Self::from_info(TensorInfo::new(dtype, shape)?, data)
    }

    /// A row-major tensor of exactly these bytes, as `info` describes it.
    pub fn from_info(info: TensorInfo<'a>, data: &'a [u8]) -> Result<Self, Error> {
        match info.byte_len() {
            Some(needed) if needed > data.len() => Err(bad_tensor("the shape needs more bytes than the buffer has")),
            Some(needed) if needed < data.len() => Err(bad_tensor("the buffer has more bytes than the shape covers")),
            _ => Ok(Self { info, data, strides: None, first: 0, written: None }),
        }
    }

    /// A view with `strides` counted in elements, which may be zero or negative. `data` starts at
    /// the lowest address that the view reaches, and may go on past the highest.
    ///
    /// For a block type the last stride is 1, and the others are whole blocks.
    pub fn strided(dtype: DType, data: &'a [u8], shape: &[usize], strides: &[isize]) -> Result<Self, Error> {
        const OUTSIDE: Error = bad_tensor("the strides reach outside the buffer");
        let info = TensorInfo::new(dtype, shape)?;
        let (per_block, bits) = dtype.block().ok_or(bad_tensor("an unknown dtype cannot have strides"))?;
        if strides.len() != shape.len() {
            return Err(bad_tensor("there is not one stride for each axis"));
        }
        if info.elements() == 0 {
            return Self::from_info(info, &[]);
        }
        let (mut first, mut last, mut dense_stride, mut dense) = (0usize, 0isize, 1isize, true);
        let mut kept = [0; MAX_RANK];
        for (axis, (&size, &stride)) in shape.iter().zip(strides).enumerate().rev() {
            if size == 1 {
                continue;
            }
            let whole_blocks = if axis + 1 == shape.len() { stride == 1 } else { stride % per_block as isize == 0 };
            if per_block > 1 && !whole_blocks {
                return Err(bad_tensor("the strides split the dtype's blocks"));
            }
            let reach = stride.checked_mul(size as isize - 1).and_then(isize::checked_abs).ok_or(OUTSIDE)?;
            last = last.checked_add(reach).ok_or(OUTSIDE)?;
            first += if stride < 0 { reach.unsigned_abs() } else { 0 };
            dense &= stride == dense_stride;
            dense_stride *= size as isize;
            kept[axis] = stride;
        }
        let blocks = (last.unsigned_abs() / per_block) as u64 + 1;
        let needed = usize::try_from(blocks.saturating_mul(bits as u64).div_ceil(8)).map_err(|_| OUTSIDE)?;
        let data = data.get(..needed).ok_or(OUTSIDE)?;
        Ok(Self { info, data, strides: (!dense).then_some(kept), first, written: None })
    }

    pub(crate) fn flat<T: Element>(elements: &'a [T]) -> Self {
        Self::flat_bytes(T::DTYPE, elements.len(), bytes_of(elements))
    }

    pub(super) const fn flat_bytes(dtype: DType, elements: usize, data: &'a [u8]) -> Self {
        Self { info: TensorInfo::flat(dtype, elements, data.len()), data, strides: None, first: 0, written: None }
    }

    /// Adds a scale and zero point.
    pub fn with_quantization(mut self, quantization: Quantization<'a>) -> Result<Self, Error> {
        self.info.set_quantization(quantization)?;
        Ok(self)
    }

    /// Marks the token axis.
    pub fn with_tokens(mut self, tokens: TokenAxis) -> Result<Self, Error> {
        self.info.set_tokens(tokens)?;
        self.written = None;
        Ok(self)
    }

    /// Says that this step wrote a cache only at these indices of its token axis, which must be marked first.
    ///
    /// A recording then reads those and a rotating share of the rest, instead of the whole cache. It still stores any
    /// other write, but up to 64 steps late. It reads everything unless it has the cache's dump of the step before.
    ///
    /// ```
    /// use llmdump::{Kind, Tensor, TokenAxis};
    ///
    /// let (keys, position) = ([0.0f32; 512 * 64], 7);
    /// let cache = Tensor::new(&keys, &[512, 64])?.with_tokens(TokenAxis::new(0, 0))?;
    /// llmdump::dump!(Kind::Cache, "k", cache.with_written(position..position + 1)?);
    /// # Ok::<(), llmdump::Error>(())
    /// ```
    pub fn with_written(mut self, indices: Range<usize>) -> Result<Self, Error> {
        let tokens =
            self.info.tokens().ok_or(bad_tensor("only a tensor with a token axis can say what was written"))?;
        if indices.start > indices.end || indices.end > self.info.shape()[tokens.axis] {
            return Err(bad_tensor("what was written is not a range within the token axis"));
        }
        self.written = Some((indices.start, indices.end));
        Ok(self)
    }

    pub(crate) fn without_written(&self) -> Self {
        Self { written: None, ..*self }
    }

    pub(crate) fn written(&self) -> Option<Range<usize>> {
        self.written.map(|(start, end)| start..end)
    }

    /// The dtype, shape, quantization and token axis.
    pub const fn info(&self) -> &TensorInfo<'a> {
        &self.info
    }

    /// How many bytes the elements take without gaps.
    pub fn byte_len(&self) -> usize {
        self.info.byte_len().unwrap_or(self.data.len())
    }

    /// The bytes, if they are in row-major order without gaps.
    pub fn dense_bytes(&self) -> Option<&'a [u8]> {
        self.strides.is_none().then_some(self.data)
    }

    /// The stored value of the element that is `index`th in row-major order; for a GGML type, with
    /// its block's scale applied. `None` past the end, and for a dtype that cannot be decoded.
    pub fn get(&self, index: usize) -> Option<Scalar> {
        if index >= self.info.elements() {
            return None;
        }
        Scalar::read(self.info.dtype(), self.data, self.locate(index))
    }

    /// As [`get`](Self::get), with the scale and zero point applied.
    pub fn dequantized(&self, index: usize) -> Option<f64> {
        let stored = self.get(index)?.to_f64();
        let Some(quantization) = self.info.quantization() else { return Some(stored) };
        let shape = self.info.shape();
        let channel =
            quantization.axis().map_or(0, |axis| index / shape[axis + 1..].iter().product::<usize>() % shape[axis]);
        let (scale, zero_point) = quantization.get(channel);
        Some((stored - f64::from(zero_point)) * f64::from(scale))
    }

    /// Which element of `data` is the `index`th in row-major order.
    fn locate(&self, mut index: usize) -> usize {
        let Some(strides) = &self.strides else { return index };
        let mut element = self.first;
        for (&size, &stride) in self.info.shape().iter().zip(strides).rev() {
            element = element.wrapping_add_signed((index % size) as isize * stride);
            index /= size;
        }
        element
    }

    /// Bytes `start..` of the dense row-major form, at most `limit` of them and at least one
    /// while any remain: borrowed if the tensor is dense, else gathered into `scratch`.
    #[inline]
    pub(crate) fn dense_piece<'s>(&'s self, start: usize, limit: usize, scratch: &'s mut [u8]) -> &'s [u8] {
        let length = limit.min(self.byte_len().saturating_sub(start));
        if self.strides.is_none() {
            return self.data.get(start..start + length).unwrap_or_default();
        }
        let length = length.min(scratch.len());
        self.gather(start, &mut scratch[..length]);
        &scratch[..length]
    }

    /// Hands `take` the whole dense row-major form, in order.
    pub(crate) fn for_each_piece(
        &self,
        scratch: &mut [u8],
        take: &mut dyn FnMut(&[u8]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut done = 0;
        while done < self.byte_len() {
            let piece = self.dense_piece(done, usize::MAX, scratch);
            done += piece.len();
            take(piece)?;
        }
        Ok(())
    }

    /// Fills `out` with bytes `start..` of a strided tensor's dense form.
    fn gather(&self, start: usize, mut out: &mut [u8]) {
        let (Some(strides), Some((per_block, bits))) = (&self.strides, self.info.dtype().block()) else { return };
        if bits < 8 {
            return self.gather_packed(start, out, bits);
        }
        let block_bytes = bits / 8;
        // A row runs along the innermost axis that is longer than 1.
        let mut axes = self.info.shape().iter().zip(strides).rev();
        let (row_elements, step) = axes.find(|axis| *axis.0 > 1).map_or((1, 1), |axis| (*axis.0, *axis.1));
        let row_blocks = row_elements / per_block;
        let (mut block, mut skip) = (start / block_bytes, start % block_bytes);
        while !out.is_empty() {
            let mut from = self.locate(block * per_block) / per_block;
            let in_row = row_blocks - block % row_blocks;
            let (copies, copy_bytes) = if step == 1 { (1, in_row * block_bytes) } else { (in_row, block_bytes) };
            let done = match (skip, block_bytes) {
                _ if step == 1 => 0,
                (0, 1) => copy_apart::<1>(self.data, from, step, copies, out),
                (0, 2) => copy_apart::<2>(self.data, from, step, copies, out),
                (0, 4) => copy_apart::<4>(self.data, from, step, copies, out),
                _ => 0,
            };
            (out, from) = (&mut out[done * copy_bytes..], from.wrapping_add_signed(done as isize * step));
            for _ in done..copies {
                let length = (copy_bytes - skip).min(out.len());
                let (head, rest) = out.split_at_mut(length);
                head.copy_from_slice(&self.data[from * block_bytes + skip..][..length]);
                (out, skip, from) = (rest, 0, from.wrapping_add_signed(step));
                if out.is_empty() {
                    return;
                }
            }
            block += in_row;
        }
    }

    fn gather_packed(&self, start: usize, out: &mut [u8], bits: usize) {
        let per_byte = 8 / bits;
        for (offset, byte) in out.iter_mut().enumerate() {
            let first = (start + offset) * per_byte;
            *byte = (first..self.info.elements().min(first + per_byte)).fold(0, |byte, index| {
                byte | packed(self.data, self.locate(index), bits).unwrap_or(0) << ((index - first) * bits)
            });
        }
    }
}

/// Copies up to `count` elements that lie `step` apart, and says how many fitted. A fixed size saves a call for each.
fn copy_apart<const N: usize>(data: &[u8], mut from: usize, step: isize, count: usize, out: &mut [u8]) -> usize {
    let (elements, out) = (data.as_chunks::<N>().0, out.as_chunks_mut().0);
    for element in out.iter_mut().take(count) {
        *element = elements[from];
        from = from.wrapping_add_signed(step);
    }
    count.min(out.len())
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use super::*;

    fn gathered(tensor: &Tensor<'_>, scratch_bytes: usize) -> Vec<u8> {
        let mut bytes = Vec::new();
        let mut take = |piece: &[u8]| {
            bytes.extend_from_slice(piece);
            Ok(())
        };
        tensor.for_each_piece(&mut std::vec![0; scratch_bytes], &mut take).unwrap();
        bytes
    }

    #[test]
    fn pieces_may_end_inside_an_element_or_a_block() {
        let data: Vec<u8> = (0..=255).collect();
        let views: [(DType, &[usize], &[isize]); 4] = [
            (DType::F32, &[3, 5], &[1, -3]),
            (DType::F64, &[2, 3, 1], &[-4, 1, 9]),
            (DType::I2, &[3, 7], &[0, 5]),
            (DType::from_ggml(2), &[3, 64], &[-96, 1]),
        ];
        for (dtype, shape, strides) in views {
            let tensor = Tensor::strided(dtype, &data, shape, strides).unwrap();
            let whole = gathered(&tensor, 1024);
            assert_eq!(whole.len(), tensor.byte_len());
            for scratch_bytes in 1..40 {
                assert_eq!(gathered(&tensor, scratch_bytes), whole, "{dtype} in pieces of {scratch_bytes}");
            }
        }
    }
}
