//! What goes into a dump's file.

use core::fmt::{Display, from_fn};

use crate::store::buffered::{Buffered, text_len};
use crate::value::{Error, Form, Tensor};

const NPY_MAGIC: &[u8] = b"\x93NUMPY\x01\x00";
/// NumPy starts the data at a multiple of this, so that it can be mapped.
const NPY_ALIGNMENT: usize = 64;

pub(super) struct Content<'a> {
    pub form: Form,
    pub tensor: &'a Tensor<'a>,
}

impl Content<'_> {
    pub fn len(&self) -> u64 {
        match self.form {
            Form::Number | Form::List => text_len(&self.numbers()),
            _ => self.npy_header().map_or(0, |header| npy_data_offset(&header) as u64) + self.tensor.byte_len() as u64,
        }
    }

    pub fn write(&self, out: &mut Buffered<'_>, scratch: &mut [u8]) -> Result<(), Error> {
        if matches!(self.form, Form::Number | Form::List) {
            return out.put_text(&self.numbers());
        }
        if let Some(header) = self.npy_header() {
            let padded = npy_data_offset(&header) - NPY_MAGIC.len() - 2;
            out.put(NPY_MAGIC)?;
            out.put(&(padded as u16).to_le_bytes())?;
            out.put_text(&header)?;
            out.put(&[b' '; NPY_ALIGNMENT][..padded - 1 - text_len(&header) as usize])?;
            out.put(b"\n")?;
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

    fn npy_header(&self) -> Option<impl Display> {
        let info = self.tensor.info();
        let descr = info.dtype().numpy().filter(|_| self.form == Form::Tensor)?;
        Some(from_fn(move |f| {
            write!(f, "{{'descr': '{descr}', 'fortran_order': False, 'shape': (")?;
            for (axis, size) in info.shape().iter().enumerate() {
                write!(f, "{}{size}", if axis == 0 { "" } else { ", " })?;
            }
            f.write_str(if info.shape().len() == 1 { ",), }" } else { "), }" })
        }))
    }
}

/// After the magic, the header's length, the header and a newline.
fn npy_data_offset(header: &dyn Display) -> usize {
    (NPY_MAGIC.len() + 2 + text_len(header) as usize + 1).next_multiple_of(NPY_ALIGNMENT)
}
