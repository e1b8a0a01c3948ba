//! Prints values byte for byte as ExecuTorch's value printer does.
//!
//! A [`Printer`] implements [`Display`], needs neither `std` nor a heap, and reads only the elements that it shows. Its
//! methods are the options; width and precision in a format string have no effect.
//!
//! ```
//! use llmdump::print::Printer;
//! use llmdump::{DType, Quantization, Tensor};
//!
//! let tokens = [1, 450, 7483, 310, 3444, 338, 3681];
//! assert_eq!(Printer::new(&tokens).to_string(), "(len=7)[1, 450, 7483, ..., 3444, 338, 3681]");
//!
//! // Six 4-bit weights in three bytes.
//! let weights = Tensor::from_bytes(DType::I4, &[0x10, 0xf2, 0x78], &[2, 3])?
//!     .with_quantization(Quantization::per_tensor(0.5, 0))?;
//! assert_eq!(Printer::new(weights).to_string(), "tensor(sizes=[2, 3], [0, 1, 2, -1, -8, 7])");
//! assert_eq!(
//!     Printer::new(weights).dequantized().nested().to_string(),
//!     "tensor(sizes=[2, 3],
//!   [[  0.,  0.5,   1.],
//!    [-0.5,  -4.,  3.5]])"
//! );
//! # Ok::<(), llmdump::Error>(())
//! ```
//!
//! # Values
//!
//! | Value | Made with | Text |
//! |---|---|---|
//! | none | `Printer::none()`, `Printer::optional(None)` | `None` |
//! | bool, integer | `Printer::new(true)` | `True`, `-7` |
//! | float | `Printer::new(2.0)` | `2.`, `0.333333`, `1e+06`, `-inf`, `-nan` |
//! | text | `Printer::new("a\"b")`, `Value::text` | `"a\"b"` |
//! | list | `Printer::new(&[1, 2])` | `(len=2)[1, 2]` |
//! | bytes | `Value::bytes` | `(len=2)[0x00, 0xff]` |
//! | tensor | `Printer::new(tensor)` | `tensor(sizes=[1, 2], [1., 2.])` |
//! | tensors, optional tensors | `tensor_list(printers)` | `(len=2)[`, then `  [0]: …,` on a line each |
//! | a runtime's own kind | `Printer::unknown(10)` | `<Unknown EValue tag 10>` |
//!
//! A float is printed as C's `%g`, with a dot where that text equals the truncated integer's: 3.0000001 is `3.` and
//! 2.9999999 is `3`. That is six digits, so text dumps do not use it: their floats read back exactly.
//!
//! A tensor shows its elements in row-major order, whatever its strides, in any dtype that [`Tensor::get`] decodes.
//! That includes fp8, packed 4- and 2-bit integers and GGML blocks.
//!
//! # Bad input
//!
//! - In text that is not UTF-8, each stray byte is written like `\xe4`. A real backslash is doubled, so the two cannot
//!   be confused.
//! - Control characters are written as they are, as in ExecuTorch, unless [`Printer::for_log`] is set.
//! - A tensor whose dtype cannot be decoded prints like `tensor(sizes=[2], [<unhandled scalar type 23>])`.
//! - An `Err` prints like `<invalid value: the shape has more than 8 axes>`.
//! - If the writer is full, printing stops and returns the writer's error.
//!
//! # In dumps
//!
//! `setprop debug.llm.dumpecho 3`, or `LLMDUMP_ECHO=3`, also prints each dump to the log, with [`Printer::for_log`] and
//! that many edge items. Quantized tensors show their stored values there.

mod float;
mod list;
mod nested;
mod string;

use core::fmt::{self, Display, Write};

use crate::value::{Cause, DType, Error, Form, IntoValue, Scalar, Tensor, Value};

const DEFAULT_EDGE_ITEMS: usize = 3;

/// How many bytes of a text count as one item, where text is elided.
const TEXT_BYTES_PER_ITEM: usize = 80;

/// A value and how to show it. It is printed through [`Display`].
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Printer<'a> {
    subject: Subject<'a>,
    sizes: Option<&'a [usize]>,
    edge_items: usize,
    nested: bool,
    dequantized: bool,
    for_log: bool,
}

#[derive(Clone, Copy, Debug)]
#[allow(clippy::large_enum_variant)] // There is no heap to box it in.
enum Subject<'a> {
    None,
    Unknown(i64),
    Invalid(Error),
    Value(Value<'a>),
}

impl<'a> Printer<'a> {
    /// Prints whatever can be dumped: a bool, a number, text, bytes, a slice or a tensor.
    /// An `Err` prints as `<invalid value: why>`.
    pub fn new(value: impl IntoValue<'a>) -> Self {
        Self::of(value.into_value().map_or_else(Subject::Invalid, Subject::Value))
    }

    /// Prints `None`.
    pub const fn none() -> Self {
        Self::of(Subject::None)
    }

    /// Prints the value, or `None`.
    pub fn optional(value: Option<impl IntoValue<'a>>) -> Self {
        value.map_or(Self::none(), Self::new)
    }

    /// Stands for a kind of value that only the runtime knows.
    pub const fn unknown(tag: i64) -> Self {
        Self::of(Subject::Unknown(tag))
    }

    const fn of(subject: Subject<'a>) -> Self {
        Self { subject, sizes: None, edge_items: DEFAULT_EDGE_ITEMS, nested: false, dequantized: false, for_log: false }
    }

    /// Shows this many items at each end of a list, around `...`. Zero or less means the default, 3.
    ///
    /// More than ten items wrap at ten to a line. A tensor's sizes and a list of tensors are never elided.
    pub fn edge_items(self, count: i64) -> Self {
        let edge_items = if count > 0 { count.try_into().unwrap_or(usize::MAX) } else { DEFAULT_EDGE_ITEMS };
        Self { edge_items, ..self }
    }

    /// Shows every item.
    pub const fn unelided(self) -> Self {
        Self { edge_items: usize::MAX, ..self }
    }

    /// Lays a tensor out as NumPy does: brackets for each axis, aligned columns, and each axis
    /// elided by itself.
    ///
    /// A scalar, an empty tensor and one of over 32 axes stay flat.
    pub const fn nested(self) -> Self {
        Self { nested: true, ..self }
    }

    /// Shows `(stored - zero_point) * scale` if the tensor has a scale.
    pub const fn dequantized(self) -> Self {
        Self { dequantized: true, ..self }
    }

    /// Makes text fit for a log or a terminal.
    ///
    /// Control characters, Unicode's line breaks and direction overrides are escaped, as `\n` or `\u{1b}`. Long text
    /// keeps 80 bytes for each edge item at each end, as in `(len=900)"Once"..."end."`.
    pub const fn for_log(self) -> Self {
        Self { for_log: true, ..self }
    }

    /// Shows a tensor under these sizes, which may be more than [`MAX_RANK`](crate::MAX_RANK).
    /// It fails unless the value is a tensor with as many elements as they cover.
    pub fn with_sizes(self, sizes: &'a [usize]) -> Result<Self, Error> {
        let product = || sizes.iter().try_fold(1usize, |product, &size| product.checked_mul(size));
        let elements = if sizes.contains(&0) { Some(0) } else { product() };
        match &self.subject {
            Subject::Value(value)
                if value.form() == Form::Tensor && elements == Some(value.tensor().info().elements()) =>
            {
                Ok(Self { sizes: Some(sizes), ..self })
            }
            Subject::Invalid(error) => Err(*error),
            _ => Err(Error::new(Cause::BadTensor, "the sizes do not cover exactly the elements of a tensor")),
        }
    }

    fn write_value(&self, out: &mut dyn Write, value: &Value<'_>) -> fmt::Result {
        let tensor = value.tensor();
        let length = tensor.info().elements();
        let byte = |index| match tensor.get(index) {
            Some(Scalar::UInt(byte)) => byte as u8,
            _ => 0,
        };
        match value.form() {
            Form::Text if self.for_log => {
                string::write_for_log(out, length, &byte, self.edge_items.saturating_mul(TEXT_BYTES_PER_ITEM))
            }
            Form::Text => string::write(out, length, &byte),
            Form::Number => self.write_element(out, &tensor, 0),
            Form::List => {
                write!(out, "(len={length})")?;
                self.write_elements(out, &tensor)
            }
            Form::Bytes => {
                write!(out, "(len={length})")?;
                list::write(out, length, self.edge_items, &|out, index| write!(out, "{:#04x}", byte(index)))
            }
            Form::Tensor => self.write_tensor(out, &tensor),
        }
    }

    fn write_tensor(&self, out: &mut dyn Write, tensor: &Tensor<'_>) -> fmt::Result {
        let info = tensor.info();
        let sizes = self.sizes.unwrap_or(info.shape());
        out.write_str("tensor(sizes=")?;
        list::write(out, sizes.len(), usize::MAX, &|out, axis| write!(out, "{}", sizes[axis]))?;
        if let DType::Other(code) = info.dtype() {
            write!(out, ", [<unhandled scalar type {code}>]")?;
        } else if info.elements() > 0 && tensor.get(0).is_none() {
            write!(out, ", [<unhandled scalar type {}>]", info.dtype())?;
        } else if self.nested && info.elements() > 0 && (1..=nested::MAX_AXES).contains(&sizes.len()) {
            out.write_char(',')?;
            nested::write(out, sizes, self.edge_items, &|out, index| self.write_element(out, tensor, index))?;
        } else {
            out.write_str(", ")?;
            self.write_elements(out, tensor)?;
        }
        out.write_char(')')
    }

    fn write_elements(&self, out: &mut dyn Write, tensor: &Tensor<'_>) -> fmt::Result {
        let length = tensor.info().elements();
        list::write(out, length, self.edge_items, &|out, index| self.write_element(out, tensor, index))
    }

    fn write_element(&self, out: &mut dyn Write, tensor: &Tensor<'_>, index: usize) -> fmt::Result {
        let scaled = self.dequantized && tensor.info().quantization().is_some();
        match if scaled { tensor.dequantized(index).map(Scalar::F64) } else { tensor.get(index) } {
            Some(Scalar::Bool(value)) => out.write_str(if value { "True" } else { "False" }),
            Some(Scalar::F32(value)) => float::write(out, float::widen(value)),
            Some(Scalar::F64(value)) => float::write(out, value),
            Some(integer) => write!(out, "{integer}"),
            None => out.write_char('?'),
        }
    }
}

impl Display for Printer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.subject {
            Subject::None => f.write_str("None"),
            Subject::Unknown(tag) => write!(f, "<Unknown EValue tag {tag}>"),
            Subject::Invalid(error) => write!(f, "<invalid value: {error}>"),
            Subject::Value(value) => self.write_value(f, value),
        }
    }
}

/// Prints a list of tensors or optional tensors, one to a line. The list itself is never elided.
///
/// ```
/// use llmdump::Tensor;
/// use llmdump::print::{Printer, tensor_list};
///
/// let outputs = [Some(Tensor::new(&[7], &[1])?), None];
/// let text = tensor_list(outputs.map(Printer::optional)).to_string();
/// assert_eq!(text, "(len=2)[\n  [0]: tensor(sizes=[1], [7]),\n  [1]: None,\n]");
/// # Ok::<(), llmdump::Error>(())
/// ```
pub fn tensor_list<'a, I>(items: I) -> impl Display
where
    I: IntoIterator<Item = Printer<'a>, IntoIter: ExactSizeIterator + Clone>,
{
    let items = items.into_iter();
    fmt::from_fn(move |f| {
        let one_to_a_line = items.len() > 1;
        write!(f, "(len={})[", items.len())?;
        for (index, item) in items.clone().enumerate() {
            if one_to_a_line { write!(f, "\n  [{index}]: {item},") } else { item.fmt(f) }?;
        }
        f.write_str(if one_to_a_line { "\n]" } else { "]" })
    })
}

/// A dump's value as the log shows it.
pub(crate) fn echo<'a>(value: &'a Value<'a>, edge_items: usize) -> impl Display + 'a {
    Printer::new(*value).edge_items(edge_items.try_into().unwrap_or(i64::MAX)).for_log()
}
