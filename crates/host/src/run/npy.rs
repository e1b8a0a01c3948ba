//! NumPy's `.npy` files: versions 1 to 3, either byte order, either axis order.
//!
//! `npyz` 0.9 does not serve: its parser's time doubles with each nested bracket, so that a damaged header of 105 bytes
//! took 2 s, and it refuses the `3L` that Python 2 wrote.

use anyhow::{Context, Result, bail, ensure};
use llmdump::{DType, Form, TensorInfo};

use super::details::{Bytes, Details, Loaded};

const MAGIC: &[u8] = b"\x93NUMPY";

pub struct Header {
    pub info: TensorInfo<'static>,
    big_endian: bool,
    fortran_order: bool,
    pub data_start: usize,
}

impl Header {
    /// Reads the header, and checks that `file` has the length that it implies.
    pub fn parse(file: &[u8]) -> Result<Self> {
        const CUT: &str = "the .npy header is cut short";
        let (length, rest) = match file.strip_prefix(MAGIC).context("it is not a .npy file")? {
            [1, _, a, b, rest @ ..] => (u32::from_le_bytes([*a, *b, 0, 0]), rest),
            [2 | 3, _, a, b, c, d, rest @ ..] => (u32::from_le_bytes([*a, *b, *c, *d]), rest),
            [version @ 4..=255, ..] => bail!(".npy version {version} is newer than this tool"),
            _ => bail!(CUT),
        };
        let (dictionary, data) = rest.split_at_checked(length as usize).context(CUT)?;
        let dictionary = str::from_utf8(dictionary).context("the .npy header is not text")?;

        let (dtype, big_endian) = dtype(field(dictionary, "descr")?)?;
        let shape = shape(field(dictionary, "shape")?).context("the .npy header's shape is not a tuple of sizes")?;
        let info = TensorInfo::new(dtype, &shape)?;
        let needed = info.byte_len().unwrap_or(0);
        ensure!(needed == data.len(), "{dtype} {shape:?} takes {needed} bytes, but the file holds {}", data.len());
        let fortran_order = field(dictionary, "fortran_order")?.starts_with("True");
        Ok(Self { info, big_endian, fortran_order, data_start: file.len() - data.len() })
    }

    /// Whether the data is as the library stores it.
    pub fn is_native(&self) -> bool {
        !self.big_endian && !self.fortran_order
    }
}

/// The rest of the header, from the value of `key` on.
fn field<'a>(dictionary: &'a str, key: &str) -> Result<&'a str> {
    let value = dictionary.split_once(key).and_then(|(_, rest)| rest.split_once(':'));
    Ok(value.with_context(|| format!("the .npy header has no `{key}`"))?.1.trim_start())
}

fn shape(text: &str) -> Option<Vec<usize>> {
    let sizes = text.strip_prefix('(')?.split_once(')')?.0.trim();
    // Python 2 wrote `3L`.
    sizes.split_terminator(',').map(|size| size.trim().trim_end_matches('L').parse().ok()).collect()
}

fn dtype(text: &str) -> Result<(DType, bool)> {
    use DType::*;
    let quoted = text.strip_prefix(['\'', '"']).and_then(|text| text.split(['\'', '"']).next());
    let descr = quoted.context("structured arrays are not supported")?;
    let code = descr.trim_start_matches(['<', '>', '|', '=']);
    let known = [F32, F16, F64, I8, I16, I32, I64, U8, U16, U32, U64, Bool]
        .into_iter()
        .find(|dtype| dtype.numpy().is_some_and(|name| name[1..] == *code));
    let dtype = known.with_context(|| format!("NumPy's dtype {descr} is not supported; save it as float32"))?;
    Ok((dtype, descr.starts_with('>')))
}

pub(super) fn load(file: Bytes<'static>) -> Result<Loaded<'static>> {
    let header = Header::parse(&file)?;
    let details = Details::new(Form::Tensor, header.info);
    if header.is_native() || header.info.elements() == 0 {
        return Loaded::new(details, file, header.data_start);
    }
    let data = &file[header.data_start..];
    let (shape, width) = (header.info.shape(), data.len() / header.info.elements());
    let converted = Bytes::build(data.len(), |out| {
        for (index, element) in out.chunks_exact_mut(width).enumerate() {
            let from = if header.fortran_order { column_major(index, shape) } else { index };
            element.copy_from_slice(&data[from * width..][..width]);
            if header.big_endian {
                element.reverse();
            }
        }
        Ok(())
    })?;
    Loaded::new(details, converted, 0)
}

/// Where column-major order keeps the element that is `index`th in row-major order.
fn column_major(mut index: usize, shape: &[usize]) -> usize {
    shape.iter().rev().fold(0, |offset, size| {
        let along = index % size;
        index /= size;
        offset * size + along
    })
}
