use core::fmt;
use core::str::FromStr;

use super::{Cause, Error, GgmlType};

/// The type of a tensor's elements. Its text form, such as `bf16` or `ggml_q4_0`, parses back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum DType {
    F64,
    F32,
    F16,
    BF16,
    /// 8-bit float with no infinities (`float8_e4m3fn`).
    F8E4M3,
    F8E5M2,
    I64,
    I32,
    I16,
    I8,
    U64,
    U32,
    U16,
    U8,
    /// One byte each; any but 0 is true.
    Bool,
    /// Packed, like the other 4- and 2-bit types: the first element is in a byte's lowest bits.
    I4,
    U4,
    I2,
    U2,
    /// A GGML block type. Blocks run along the last axis.
    Ggml(GgmlType),
    /// A type that only the runtime knows. Its bytes are kept, with this code.
    Other(u32),
}

/// The types that need no further code. A type's place here is its number in a recording.
const PLAIN: [(DType, &str); 19] = [
    (DType::F64, "f64"),
    (DType::F32, "f32"),
    (DType::F16, "f16"),
    (DType::BF16, "bf16"),
    (DType::F8E4M3, "f8e4m3"),
    (DType::F8E5M2, "f8e5m2"),
    (DType::I64, "i64"),
    (DType::I32, "i32"),
    (DType::I16, "i16"),
    (DType::I8, "i8"),
    (DType::U64, "u64"),
    (DType::U32, "u32"),
    (DType::U16, "u16"),
    (DType::U8, "u8"),
    (DType::Bool, "bool"),
    (DType::I4, "i4"),
    (DType::U4, "u4"),
    (DType::I2, "i2"),
    (DType::U2, "u2"),
];
const GGML_NUMBER: u8 = 254;
const OTHER_NUMBER: u8 = 255;

impl DType {
    /// The type that `enum ggml_type` calls `id`, as [`DType::Other`] if it is not known.
    pub fn from_ggml(id: u32) -> Self {
        match id {
            0 => Self::F32,
            1 => Self::F16,
            24 => Self::I8,
            25 => Self::I16,
            26 => Self::I32,
            27 => Self::I64,
            28 => Self::F64,
            30 => Self::BF16,
            43 => Self::F8E4M3,
            _ => GgmlType::from_id(id).map_or(Self::Other(id), Self::Ggml),
        }
    }

    /// How many elements make the smallest whole piece, and how many bits that piece takes:
    /// `(1, 4)` for `i4`, `(32, 144)` for `ggml_q4_0`. `None` for [`DType::Other`].
    pub fn block(self) -> Option<(usize, usize)> {
        let bits = match self {
            Self::F64 | Self::I64 | Self::U64 => 64,
            Self::F32 | Self::I32 | Self::U32 => 32,
            Self::F16 | Self::BF16 | Self::I16 | Self::U16 => 16,
            Self::F8E4M3 | Self::F8E5M2 | Self::I8 | Self::U8 | Self::Bool => 8,
            Self::I4 | Self::U4 => 4,
            Self::I2 | Self::U2 => 2,
            Self::Ggml(ggml) => return Some((ggml.block_elements(), ggml.block_bytes() * 8)),
            Self::Other(_) => return None,
        };
        Some((1, bits))
    }

    /// NumPy's name for the type in a `.npy` header, if it has one.
    pub const fn numpy(self) -> Option<&'static str> {
        Some(match self {
            Self::F64 => "<f8",
            Self::F32 => "<f4",
            Self::F16 => "<f2",
            Self::I64 => "<i8",
            Self::I32 => "<i4",
            Self::I16 => "<i2",
            Self::I8 => "|i1",
            Self::U64 => "<u8",
            Self::U32 => "<u4",
            Self::U16 => "<u2",
            Self::U8 => "|u1",
            Self::Bool => "|b1",
            _ => return None,
        })
    }

    /// The type's number and code in a recording.
    pub(crate) fn to_wire(self) -> (u8, u32) {
        match self {
            Self::Ggml(ggml) => (GGML_NUMBER, ggml.id()),
            Self::Other(code) => (OTHER_NUMBER, code),
            plain => (PLAIN.iter().take_while(|(dtype, _)| *dtype != plain).count() as u8, 0),
        }
    }

    /// A type from a later version comes back as [`DType::Other`], so that its bytes still open.
    #[cfg(feature = "std")]
    pub(crate) fn from_wire(number: u8, code: u32) -> Self {
        match number {
            GGML_NUMBER => Self::from_ggml(code),
            OTHER_NUMBER => Self::Other(code),
            _ => PLAIN.get(usize::from(number)).map_or(Self::Other(number.into()), |plain| plain.0),
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ggml(ggml) => write!(f, "ggml_{}", ggml.name()),
            Self::Other(code) => write!(f, "other_{code}"),
            plain => f.write_str(PLAIN[usize::from(plain.to_wire().0)].1),
        }
    }
}

impl FromStr for DType {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let plain = PLAIN.iter().find(|plain| plain.1 == name).map(|plain| plain.0);
        plain
            .or_else(|| GgmlType::from_name(name.strip_prefix("ggml_")?).map(Self::Ggml))
            .or_else(|| name.strip_prefix("other_")?.parse().ok().map(Self::Other))
            .ok_or(Error::new(Cause::BadArgument, "no dtype has that name"))
    }
}

/// A Rust number that can be a tensor's element. For other types, see
/// [`Tensor::from_bytes`](crate::Tensor::from_bytes).
pub trait Element: Copy + sealed::Plain {
    /// The type's [`DType`].
    const DTYPE: DType;
}

mod sealed {
    /// Has no padding, so every byte of it may be read.
    pub trait Plain {}
}

macro_rules! elements {
    ($($rust:ty => $dtype:expr),*) => {$(
        impl sealed::Plain for $rust {}
        impl Element for $rust {
            const DTYPE: DType = $dtype;
        }
    )*};
}

elements! {
    f64 => DType::F64, f32 => DType::F32, bool => DType::Bool,
    i64 => DType::I64, i32 => DType::I32, i16 => DType::I16, i8 => DType::I8,
    u64 => DType::U64, u32 => DType::U32, u16 => DType::U16, u8 => DType::U8,
    usize => if usize::BITS == 64 { DType::U64 } else { DType::U32 }
}

#[allow(unsafe_code)]
pub(super) fn bytes_of<T: Element>(elements: &[T]) -> &[u8] {
    // SAFETY: `Plain` is sealed to primitives, which have no padding; the length is the slice's own.
    unsafe { core::slice::from_raw_parts(elements.as_ptr().cast(), size_of_val(elements)) }
}
