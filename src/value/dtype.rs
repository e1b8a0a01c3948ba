use core::fmt;
use core::str::FromStr;

use super::scalar::{bf16_to_f32, e4m3_to_f32, e5m2_to_f32, element, f16_to_f32};
use super::{Cause, Error, GgmlType, Scalar};

/// Makes [`DType`], and all that depends on which plain type it is, from the table below.
macro_rules! dtypes {
    ($(
        $(#[$doc:meta])*
        $dtype:ident: $name:literal, $bits:literal, $numpy:expr, $mantissa_bits:expr, |$bytes:pat_param| $value:expr;
    )*) => {
        /// The type of a tensor's elements. Its text form, such as `bf16` or `ggml_q4_0`, parses back.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        #[allow(missing_docs)]
        pub enum DType {
            $($(#[$doc])* $dtype,)*
            /// A GGML block type. Blocks run along the last axis.
            Ggml(GgmlType),
            /// A type that only the runtime knows. Its bytes are kept, with this code.
            Other(u32),
        }

        /// The types that need no further code, with their names.
        const PLAIN: &[(DType, &str)] = &[$((DType::$dtype, $name)),*];

        impl DType {
            /// How many elements make the smallest whole piece, and how many bits that piece takes:
            /// `(1, 4)` for `i4`, `(32, 144)` for `ggml_q4_0`. `None` for [`DType::Other`].
            pub fn block(self) -> Option<(usize, usize)> {
                let bits = match self {
                    $(Self::$dtype => $bits,)*
                    Self::Ggml(ggml) => return Some((ggml.block_elements(), ggml.block_bytes() * 8)),
                    Self::Other(_) => return None,
                };
                Some((1, bits))
            }

            /// NumPy's name for the type in a `.npy` header, if it has one.
            pub const fn numpy(self) -> Option<&'static str> {
                match self {
                    $(Self::$dtype => $numpy,)*
                    Self::Ggml(_) | Self::Other(_) => None,
                }
            }

            /// How many bits of its mantissa a [float](Self::is_float) stores: 10 for `f16`. `None` for any other type.
            #[inline]
            pub const fn mantissa_bits(self) -> Option<u8> {
                match self {
                    $(Self::$dtype => $mantissa_bits,)*
                    Self::Ggml(_) | Self::Other(_) => None,
                }
            }
        }

        impl Scalar {
            /// Reads element `index` of densely stored `data`.
            pub(crate) fn read(dtype: DType, data: &[u8], index: usize) -> Option<Self> {
                Some(match dtype {
                    $(DType::$dtype => {
                        let $bytes = element::<{ usize::div_ceil($bits, 8) }>(data, index, $bits)?;
                        $value
                    })*
                    DType::Ggml(ggml) => {
                        let mut value = [0.0];
                        ggml.decode(data, index, &mut value)?;
                        Self::F32(value[0])
                    }
                    DType::Other(_) => return None,
                })
            }
        }
    };
}

// Each plain type: its name, its bits, NumPy's name, a float's mantissa bits, and the value of one element's bytes.
// A row's place is the type's number in a recording, and one less than its number in C, so a new row goes last.
dtypes! {
    F64: "f64", 64, Some("<f8"), Some(52), |bytes| Scalar::F64(f64::from_le_bytes(bytes));
    F32: "f32", 32, Some("<f4"), Some(23), |bytes| Scalar::F32(f32::from_le_bytes(bytes));
    F16: "f16", 16, Some("<f2"), Some(10), |bytes| Scalar::F32(f16_to_f32(u16::from_le_bytes(bytes)));
    BF16: "bf16", 16, None, Some(7), |bytes| Scalar::F32(bf16_to_f32(u16::from_le_bytes(bytes)));
    /// 8-bit float with no infinities (`float8_e4m3fn`).
    F8E4M3: "f8e4m3", 8, None, Some(3), |[byte]| Scalar::F32(e4m3_to_f32(byte));
    F8E5M2: "f8e5m2", 8, None, Some(2), |[byte]| Scalar::F32(e5m2_to_f32(byte));
    I64: "i64", 64, Some("<i8"), None, |bytes| Scalar::Int(i64::from_le_bytes(bytes));
    I32: "i32", 32, Some("<i4"), None, |bytes| Scalar::Int(i32::from_le_bytes(bytes).into());
    I16: "i16", 16, Some("<i2"), None, |bytes| Scalar::Int(i16::from_le_bytes(bytes).into());
    I8: "i8", 8, Some("|i1"), None, |bytes| Scalar::Int(i8::from_le_bytes(bytes).into());
    U64: "u64", 64, Some("<u8"), None, |bytes| Scalar::UInt(u64::from_le_bytes(bytes));
    U32: "u32", 32, Some("<u4"), None, |bytes| Scalar::UInt(u32::from_le_bytes(bytes).into());
    U16: "u16", 16, Some("<u2"), None, |bytes| Scalar::UInt(u16::from_le_bytes(bytes).into());
    U8: "u8", 8, Some("|u1"), None, |[byte]| Scalar::UInt(byte.into());
    /// One byte each; any but 0 is true.
    Bool: "bool", 8, Some("|b1"), None, |[byte]| Scalar::Bool(byte != 0);
    /// Packed, like the other 4- and 2-bit types: the first element is in a byte's lowest bits.
    I4: "i4", 4, None, None, |[bits]| Scalar::Int(((bits << 4) as i8 >> 4).into());
    U4: "u4", 4, None, None, |[bits]| Scalar::UInt(bits.into());
    I2: "i2", 2, None, None, |[bits]| Scalar::Int(((bits << 6) as i8 >> 6).into());
    U2: "u2", 2, None, None, |[bits]| Scalar::UInt(bits.into());
}

const GGML_NUMBER: u8 = 254;
const OTHER_NUMBER: u8 = 255;

/// The plain type that has this number in a recording.
pub fn plain_dtype(number: usize) -> Option<DType> {
    PLAIN.get(number).map(|plain| plain.0)
}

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

    /// Whether each element is a floating-point number of its own, as those of GGML's blocks are not.
    #[inline]
    pub const fn is_float(self) -> bool {
        self.mantissa_bits().is_some()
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
            _ => plain_dtype(number.into()).unwrap_or(Self::Other(number.into())),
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
