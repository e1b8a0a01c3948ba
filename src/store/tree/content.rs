//! What goes into a dump's file.

use core::fmt::{Display, from_fn};

use crate::store::buffered::{Buffered, text_len};
use crate::value::{Error, Form, Tensor};

/// NumPy starts the data at a multiple of 64 bytes, so that it can be mapped.
const NPY_PADDING: &str = "                                                               \n";

pub(super) struct Content<'a> {
    pub form: Form,
    pub tensor: &'a Tensor<'a>,
}

impl Content<'_> {
    pub fn len(&self) -> u64 {
        match self.form {
            Form::Number | Form::List => text_len(&self.numbers()),
            _ => {
                self.npy_header().map_or(0, |(start, text)| start.len() as u64 + text_len(&text))
                    + self.tensor.byte_len() as u64
            }
        }
    }

    pub fn write(&self, out: &mut Buffered<'_>, scratch: &mut [u8]) -> Result<(), Error> {
        if matches!(self.form, Form::Number | Form::List) {
            return out.put_text(&self.numbers());
        }
        if let Some((start, text)) = self.npy_header() {
            out.put(&start)?;
            out.put_text(&text)?;
        }
        self.tensor.for_each_piece(scratch, &mut |piece| out.put(piece))
    }

    fn numbers(&self) -> impl Display {
        from_fn(|f| {
            let (open, close) = if self.form == Form::List { ("{", "}") } else { ("", "") };
            f.write_str(open)?;
            for (index, number) in (0..).map_while(|index| self.tensor.get(index)).enumerate() {
                write!(f, "{}{number}", if index == 0 { "" } else { ", " })?;
            }
            f.write_str(close)
        })
    }

    fn npy_header(&self) -> Option<([u8; 10], impl Display)> {
        let info = self.tensor.info();
        Some(npy_header(info.dtype().numpy().filter(|_| self.form == Form::Tensor)?, info.shape()))
    }
}

/// The version 1 header of a row-major array, as the bytes that start it and the text that follows them.
pub fn npy_header(descr: &str, shape: &[usize]) -> ([u8; 10], impl Display) {
    let dictionary = from_fn(move |f| {
        write!(f, "{{'descr': '{descr}', 'fortran_order': False, 'shape': (")?;
        for (axis, size) in shape.iter().enumerate() {
            write!(f, "{}{size}", if axis == 0 { "" } else { ", " })?;
        }
        f.write_str(if shape.len() == 1 { ",), }" } else { "), }" })
    });
    let (mut start, length) = (*b"\x93NUMPY\x01\0\0\0", text_len(&dictionary) as usize);
    let padding = NPY_PADDING.get((start.len() + length) % NPY_PADDING.len()..).unwrap_or_default();
    [start[8], start[9]] = ((length + padding.len()) as u16).to_le_bytes();
    (start, from_fn(move |f| write!(f, "{dictionary}{padding}")))
}
