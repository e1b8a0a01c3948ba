//! Everything about a tensor but its elements.

use super::{Cause, DType, Error, Quantization};

/// The most axes that a tensor may have.
pub const MAX_RANK: usize = 8;

/// The most bytes in one tensor. It bounds the time that a mistaken broadcast can cost.
const MAX_BYTES: u64 = 16 << 30;

pub(super) const fn bad_tensor(message: &'static str) -> Error {
    Error::new(Cause::BadTensor, message)
}

/// Marks the axis of a tensor that runs over tokens, so that runs can be aligned by position
/// and a cache can be stored by its changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TokenAxis {
    /// Which axis it is.
    pub axis: usize,
    /// The position in the sequence of the first token that is not padding.
    pub first_position: u64,
    /// How many indices at the start of the axis hold no token.
    pub padding_before: usize,
    /// How many indices at its end hold no token.
    pub padding_after: usize,
}

impl TokenAxis {
    /// An axis with no padding.
    pub const fn new(axis: usize, first_position: u64) -> Self {
        Self { axis, first_position, padding_before: 0, padding_after: 0 }
    }

    /// The same axis, with padding at its ends.
    #[must_use]
    pub const fn padded(self, before: usize, after: usize) -> Self {
        Self { padding_before: before, padding_after: after, ..self }
    }
}

/// A tensor's dtype, shape, quantization and token axis, checked against each other.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TensorInfo<'a> {
    dtype: DType,
    rank: usize,
    shape: [usize; MAX_RANK],
    elements: usize,
    byte_len: Option<usize>,
    quantization: Option<Quantization<'a>>,
    tokens: Option<TokenAxis>,
}

impl<'a> TensorInfo<'a> {
    /// Describes a tensor of at most [`MAX_RANK`] axes and 16 GiB. An empty shape is a scalar.
    pub fn new(dtype: DType, shape: &[usize]) -> Result<Self, Error> {
        const TOO_LARGE: Error = bad_tensor("the shape overflows, or is over the limit of 16 GiB");
        let mut sizes = [1; MAX_RANK];
        sizes.get_mut(..shape.len()).ok_or(bad_tensor("the shape has more than 8 axes"))?.copy_from_slice(shape);
        // Skipping zeros makes every partial product safe to compute, in an empty tensor too.
        let volume = shape
            .iter()
            .try_fold(1isize, |volume, &size| volume.checked_mul(size.max(1).try_into().ok()?))
            .ok_or(TOO_LARGE)?;
        let elements = if shape.contains(&0) { 0 } else { volume.unsigned_abs() };
        let byte_len = match dtype.block() {
            None => None,
            Some((per_block, bits)) => {
                if per_block > 1 && shape.last().is_none_or(|size| size % per_block != 0) {
                    return Err(bad_tensor("the last axis is not a whole number of blocks"));
                }
                let bytes = ((elements / per_block) as u64).saturating_mul(bits as u64).div_ceil(8);
                if bytes > MAX_BYTES.min(isize::MAX as u64) {
                    return Err(TOO_LARGE);
                }
                Some(bytes as usize)
            }
        };
        Ok(Self { dtype, rank: shape.len(), shape: sizes, elements, byte_len, quantization: None, tokens: None })
    }

    /// One axis over a buffer that exists, and so cannot overflow.
    pub(super) const fn flat(dtype: DType, elements: usize, bytes: usize) -> Self {
        let mut shape = [1; MAX_RANK];
        shape[0] = elements;
        Self { dtype, rank: 1, shape, elements, byte_len: Some(bytes), quantization: None, tokens: None }
    }

    /// Adds a scale and zero point.
    pub fn with_quantization(mut self, quantization: Quantization<'a>) -> Result<Self, Error> {
        self.set_quantization(quantization)?;
        Ok(self)
    }

    pub(super) fn set_quantization(&mut self, quantization: Quantization<'a>) -> Result<(), Error> {
        if !quantization.fits(self.shape()) {
            return Err(bad_tensor("the scales or zero points do not match their axis"));
        }
        self.quantization = Some(quantization);
        Ok(())
    }

    /// Marks the token axis.
    pub fn with_tokens(mut self, tokens: TokenAxis) -> Result<Self, Error> {
        self.set_tokens(tokens)?;
        Ok(self)
    }

    pub(super) fn set_tokens(&mut self, tokens: TokenAxis) -> Result<(), Error> {
        let size = self.shape().get(tokens.axis).ok_or(bad_tensor("the token axis is not an axis of the tensor"))?;
        if tokens.padding_before.saturating_add(tokens.padding_after) > *size {
            return Err(bad_tensor("the padding is longer than the token axis"));
        }
        self.tokens = Some(tokens);
        Ok(())
    }

    /// The type of the elements.
    pub const fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of each axis, outermost first.
    pub fn shape(&self) -> &[usize] {
        &self.shape[..self.rank]
    }

    /// How many elements there are.
    pub const fn elements(&self) -> usize {
        self.elements
    }

    /// How many bytes the elements take without gaps. Not known for [`DType::Other`].
    pub const fn byte_len(&self) -> Option<usize> {
        self.byte_len
    }

    /// The scale and zero point, if there are any.
    pub const fn quantization(&self) -> Option<Quantization<'a>> {
        self.quantization
    }

    /// The token axis, if one is marked.
    pub const fn tokens(&self) -> Option<TokenAxis> {
        self.tokens
    }
}
