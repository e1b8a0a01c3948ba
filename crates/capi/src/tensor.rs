//! Tensors as C describes them.

use core::ffi::c_void;
use core::mem::offset_of;

use llmdump::__private::plain_dtype;
use llmdump::{Cause, DType, Error, MAX_RANK, Quantization, Tensor, TokenAxis};

use crate::argument::{bad_argument, slice};
use crate::size_prefixed::{self, SizePrefixed};

/// The type of a tensor's elements: one of `LLMDUMP_DTYPE_*`.
pub type llmdump_dtype = u32;

pub const LLMDUMP_DTYPE_F64: llmdump_dtype = 1;
pub const LLMDUMP_DTYPE_F32: llmdump_dtype = 2;
pub const LLMDUMP_DTYPE_F16: llmdump_dtype = 3;
pub const LLMDUMP_DTYPE_BF16: llmdump_dtype = 4;
pub const LLMDUMP_DTYPE_F8E4M3: llmdump_dtype = 5;
pub const LLMDUMP_DTYPE_F8E5M2: llmdump_dtype = 6;
pub const LLMDUMP_DTYPE_I64: llmdump_dtype = 7;
pub const LLMDUMP_DTYPE_I32: llmdump_dtype = 8;
pub const LLMDUMP_DTYPE_I16: llmdump_dtype = 9;
pub const LLMDUMP_DTYPE_I8: llmdump_dtype = 10;
pub const LLMDUMP_DTYPE_U64: llmdump_dtype = 11;
pub const LLMDUMP_DTYPE_U32: llmdump_dtype = 12;
pub const LLMDUMP_DTYPE_U16: llmdump_dtype = 13;
pub const LLMDUMP_DTYPE_U8: llmdump_dtype = 14;
/// One byte each; any but 0 is true.
pub const LLMDUMP_DTYPE_BOOL: llmdump_dtype = 15;
/// Packed, like the other 4- and 2-bit types: the first element is in a byte's lowest bits.
pub const LLMDUMP_DTYPE_I4: llmdump_dtype = 16;
pub const LLMDUMP_DTYPE_U4: llmdump_dtype = 17;
pub const LLMDUMP_DTYPE_I2: llmdump_dtype = 18;
pub const LLMDUMP_DTYPE_U2: llmdump_dtype = 19;
/// `dtype_code` is any `enum ggml_type`, plain or block. List the axes outermost first, which reverses `ne`; blocks run
/// along the last.
pub const LLMDUMP_DTYPE_GGML: llmdump_dtype = 254;
/// A type that only the runtime knows. Its bytes are kept, with `dtype_code`.
pub const LLMDUMP_DTYPE_OTHER: llmdump_dtype = 255;

/// The most axes that a tensor may have.
pub const LLMDUMP_MAX_RANK: usize = 8;
const _: () = assert!(LLMDUMP_MAX_RANK == MAX_RANK);

/// A view of a tensor. Zero it, then set `struct_size` and the fields that apply.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct llmdump_tensor {
    /// `sizeof(llmdump_tensor)`.
    pub struct_size: usize,
    pub dtype: llmdump_dtype,
    /// Only for `LLMDUMP_DTYPE_GGML` and `LLMDUMP_DTYPE_OTHER`.
    pub dtype_code: u32,
    /// The lowest address that the view reaches, at any alignment.
    pub data: *const c_void,
    /// The bytes at `data`: exactly what the shape covers or, with strides, at least what they reach.
    pub bytes: usize,
    /// How many axes there are. 0 is a scalar.
    pub rank: usize,
    /// The size of each axis, outermost first.
    pub shape: *const i64,
    /// The stride of each axis in elements, which may be 0 or negative. Null: dense and row-major.
    pub strides: *const i64,
    /// 0: not quantized. 1: one scale for the whole tensor. More: one for each index of `scale_axis`.
    pub scale_count: usize,
    pub scale_axis: usize,
    /// A real value is `(stored - zero_point) * scale`.
    pub scales: *const f32,
    /// As many as there are scales. Null: all are 0.
    pub zero_points: *const i32,
    /// Not 0 if `token_axis` runs over tokens. Runs are aligned by it, and caches stored by their changes.
    pub has_token_axis: u32,
    pub token_axis: u32,
    /// The position in the sequence of the first token that is not padding.
    pub first_position: u64,
    /// How many indices at the start of the token axis hold no token.
    pub padding_before: usize,
    /// How many indices at its end hold no token.
    pub padding_after: usize,
    /// Says that this step wrote a cache only at `written_count` indices of the token axis, from this one on. A
    /// recording then reads those and a rotating share of the rest, and stores any other write up to 64 steps late.
    pub written_first: usize,
    /// 0: anything may have changed.
    pub written_count: usize,
}

// SAFETY: it starts with its size, and holds only integers and raw pointers.
unsafe impl SizePrefixed for llmdump_tensor {
    const FIRST_SIZE: usize = offset_of!(Self, padding_after) + size_of::<usize>();
}

/// C counts the plain types from 1, so that a zeroed struct has none.
fn plain(dtype: llmdump_dtype, unknown: &'static str) -> Result<DType, Error> {
    plain_dtype(dtype.wrapping_sub(1) as usize).ok_or(bad_argument(unknown))
}

const fn bad_tensor(message: &'static str) -> Error {
    Error::new(Cause::BadTensor, message)
}

/// `count` elements of a type that needs no code, as one axis.
///
/// # Safety
/// `data` is null, or stays readable for `count` elements of `dtype` during `'a`.
pub(crate) unsafe fn flat<'a>(dtype: llmdump_dtype, data: *const c_void, count: usize) -> Result<Tensor<'a>, Error> {
    let dtype = plain(dtype, "the dtype is unknown, or is one that only a tensor can have")?;
    let info = llmdump::TensorInfo::new(dtype, &[count])?;
    // SAFETY: the caller vouches for `count` elements.
    Tensor::from_info(info, unsafe { slice(data.cast(), info.byte_len().unwrap_or(0), "the data is null") }?)
}

/// Checks a caller's tensor.
///
/// # Safety
/// `tensor` is null or a struct, and what it points to lasts for `'a`.
pub(crate) unsafe fn view<'a>(tensor: *const llmdump_tensor) -> Result<Tensor<'a>, Error> {
    // SAFETY: the caller vouches for the struct, and for what it points to.
    let (tensor, mut view, quantization) = unsafe {
        let tensor = size_prefixed::read(tensor, "the tensor is null")?;
        (tensor, tensor.elements()?, tensor.quantization()?)
    };
    if let Some(quantization) = quantization {
        view = view.with_quantization(quantization)?;
    }
    if tensor.has_token_axis != 0 {
        let tokens = TokenAxis::new(tensor.token_axis as usize, tensor.first_position);
        view = view.with_tokens(tokens.padded(tensor.padding_before, tensor.padding_after))?;
    }
    if tensor.written_count != 0 {
        view = view.with_written(tensor.written_first..tensor.written_first.saturating_add(tensor.written_count))?;
    }
    Ok(view)
}

impl llmdump_tensor {
    unsafe fn elements<'a>(&self) -> Result<Tensor<'a>, Error> {
        let dtype = match self.dtype {
            LLMDUMP_DTYPE_GGML => DType::from_ggml(self.dtype_code),
            LLMDUMP_DTYPE_OTHER => DType::Other(self.dtype_code),
            other => plain(other, "the dtype is unknown")?,
        };
        if self.rank > MAX_RANK {
            return Err(bad_tensor("the rank is over 8, or is not that of the strides"));
        }
        // SAFETY: the caller vouches for `bytes` bytes and `rank` sizes.
        let (data, sizes) = unsafe {
            (
                slice(self.data.cast(), self.bytes, "the data is null")?,
                slice(self.shape, self.rank, "the shape is null")?,
            )
        };
        let shape = &narrow(sizes).ok_or(bad_tensor("a size is negative, or too large"))?[..self.rank];
        if self.strides.is_null() {
            return Tensor::from_bytes(dtype, data, shape);
        }
        // SAFETY: the caller vouches for `rank` strides.
        let strides = narrow(unsafe { slice(self.strides, self.rank, "") }?);
        Tensor::strided(dtype, data, shape, &strides.ok_or(bad_tensor("a stride is too large"))?[..self.rank])
    }

    unsafe fn quantization<'a>(&self) -> Result<Option<Quantization<'a>>, Error> {
        let zero_point_count = if self.zero_points.is_null() { 0 } else { self.scale_count };
        // SAFETY: the caller vouches for `scale_count` of each.
        let (scales, zero_points) = unsafe {
            (
                slice(self.scales, self.scale_count, "the scales are null")?,
                slice(self.zero_points, zero_point_count, "")?,
            )
        };
        match scales {
            [] if self.scales.is_null() => Ok(None),
            [] => Err(bad_argument("there are scales, but scale_count is 0")),
            [scale] => Ok(Some(Quantization::per_tensor(*scale, zero_points.first().copied().unwrap_or(0)))),
            _ => Ok(Some(Quantization::per_axis(self.scale_axis, scales, zero_points))),
        }
    }
}

/// At most [`MAX_RANK`] numbers, in a type of this machine's width.
fn narrow<T: TryFrom<i64> + Copy + Default>(numbers: &[i64]) -> Option<[T; MAX_RANK]> {
    let mut narrowed = [T::default(); MAX_RANK];
    for (narrowed, &number) in narrowed.iter_mut().zip(numbers) {
        *narrowed = number.try_into().ok()?;
    }
    Some(narrowed)
}
