//! What a dump call is given.

use super::dtype::bytes_of;
use super::{DType, Element, Error, Tensor};

/// How a value is meant, which decides the file that it becomes in a tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[repr(u8)]
pub enum Form {
    /// Text, which may be a fragment of UTF-8, in a `.txt` file.
    Text = 0,
    /// One number, in a `.txt` file.
    Number = 1,
    /// Numbers, as `{1, 2, 3}` in a `.txt` file.
    List = 2,
    /// Raw bytes, in a `.bin` file.
    Bytes = 3,
    /// A tensor, in a `.npy` file where NumPy has the dtype, else in a `.bin` file.
    Tensor = 4,
}

impl Form {
    /// Every form, in the order of their numbers.
    pub const ALL: &'static [Form] = &[Form::Text, Form::Number, Form::List, Form::Bytes, Form::Tensor];

    pub(crate) const fn has_numbers(self) -> bool {
        !matches!(self, Form::Text | Form::Bytes)
    }

    /// Whether the data is bulk, which a cache's changes may stand in for.
    pub(crate) const fn is_binary(self) -> bool {
        matches!(self, Form::Bytes | Form::Tensor)
    }

    /// The name that an index uses, such as `list`.
    pub const fn name(self) -> &'static str {
        match self {
            Form::Text => "text",
            Form::Number => "number",
            Form::List => "list",
            Form::Bytes => "bytes",
            Form::Tensor => "tensor",
        }
    }
}

/// Something to dump. Strings, numbers, slices of numbers and tensors convert by themselves.
#[derive(Clone, Copy, Debug)]
pub struct Value<'a> {
    form: Form,
    tensor: Tensor<'a>,
    /// A number is passed by value, so there is nothing for `tensor` to borrow.
    inline: Option<[u8; 8]>,
}

impl<'a> Value<'a> {
    /// Text that need not be whole UTF-8, such as one token's piece.
    pub fn text(text: &'a [u8]) -> Self {
        Self::new(Form::Text, Tensor::flat(text))
    }

    /// Raw bytes.
    pub fn bytes(bytes: &'a [u8]) -> Self {
        Self::new(Form::Bytes, Tensor::flat(bytes))
    }

    /// A tensor's elements in any form. Text and bytes take `u8`, and a number takes one element.
    pub fn with_form(form: Form, tensor: Tensor<'a>) -> Result<Self, Error> {
        let info = tensor.info();
        let decodable = info.dtype().block().is_some_and(|(per_block, _)| per_block == 1);
        let fits = match form {
            Form::Text | Form::Bytes => info.dtype() == DType::U8,
            Form::Number => decodable && info.elements() == 1,
            Form::List => decodable,
            Form::Tensor => true,
        };
        if !fits {
            return Err(super::info::bad_tensor("the dtype or shape does not suit text, bytes, a number or a list"));
        }
        Ok(Self::new(form, tensor))
    }

    const fn new(form: Form, tensor: Tensor<'a>) -> Self {
        Self { form, tensor, inline: None }
    }

    fn number<T: Element>(number: T) -> Self {
        let mut inline = [0; 8];
        inline[..size_of::<T>()].copy_from_slice(bytes_of(&[number]));
        let placeholder = Tensor::flat_bytes(T::DTYPE, 1, &[0; 8][..size_of::<T>()]);
        Self { form: Form::Number, tensor: placeholder, inline: Some(inline) }
    }

    /// How the value is meant.
    pub const fn form(&self) -> Form {
        self.form
    }

    /// The value's elements. Text and bytes are `u8`, and a number is one element.
    pub fn tensor(&self) -> Tensor<'_> {
        match &self.inline {
            Some(inline) => Tensor::flat_bytes(self.tensor.info().dtype(), 1, &inline[..self.tensor.byte_len()]),
            None => self.tensor,
        }
    }
}

/// Converts into a [`Value`]. A `Result` converts too, so that a tensor which could not be made
/// is counted and logged like any other failed dump.
pub trait IntoValue<'a> {
    /// The value, or why there is none.
    fn into_value(self) -> Result<Value<'a>, Error>;
}

impl<'a> IntoValue<'a> for Value<'a> {
    fn into_value(self) -> Result<Value<'a>, Error> {
        Ok(self)
    }
}

impl<'a> IntoValue<'a> for Tensor<'a> {
    fn into_value(self) -> Result<Value<'a>, Error> {
        Ok(Value::new(Form::Tensor, self))
    }
}

impl<'a, T: IntoValue<'a>> IntoValue<'a> for Result<T, Error> {
    fn into_value(self) -> Result<Value<'a>, Error> {
        self?.into_value()
    }
}

impl<'a> IntoValue<'a> for &'a str {
    fn into_value(self) -> Result<Value<'a>, Error> {
        Ok(Value::text(self.as_bytes()))
    }
}

impl<'a, T: Element> IntoValue<'a> for &'a [T] {
    fn into_value(self) -> Result<Value<'a>, Error> {
        Ok(Value::new(Form::List, Tensor::flat(self)))
    }
}

impl<'a, T: Element, const N: usize> IntoValue<'a> for &'a [T; N] {
    fn into_value(self) -> Result<Value<'a>, Error> {
        self.as_slice().into_value()
    }
}

#[cfg(feature = "std")]
impl<'a> IntoValue<'a> for &'a std::string::String {
    fn into_value(self) -> Result<Value<'a>, Error> {
        self.as_str().into_value()
    }
}

#[cfg(feature = "std")]
impl<'a, T: Element> IntoValue<'a> for &'a std::vec::Vec<T> {
    fn into_value(self) -> Result<Value<'a>, Error> {
        self.as_slice().into_value()
    }
}

macro_rules! numbers {
    ($($number:ty),*) => {$(
        impl<'a> IntoValue<'a> for $number {
            fn into_value(self) -> Result<Value<'a>, Error> {
                Ok(Value::number(self))
            }
        }
    )*};
}

numbers!(f64, f32, bool, i64, i32, i16, i8, u64, u32, u16, u8, usize);
