//! NumPy's `.npy` files: versions 1 to 3, either byte order, either axis order.
//!
//! `npyz` 0.9 does not serve: its parser's time doubles with each nested bracket, so that a damaged header of 105 bytes
//! took 2 s, and it refuses the `3L` that Python 2 wrote.

use std::io::Read;

use anyhow::{Context, Result, bail, ensure};
use llmdump::{DType, Form, TensorInfo};

use super::bytes::Bytes;
use super::details::{Details, Loaded};

const MAGIC: &[u8] = b"\x93NUMPY";

pub struct Header {
    pub info: TensorInfo<'static>,
    big_endian: bool,
    fortran_order: bool,
}

impl Header {
    /// Reads up to the data, and checks that the file's `length` is the one that the header implies.
    pub fn read(file: impl Read, length: u64) -> Result<Self> {
        const CUT: &str = "the .npy header is cut short";
        let (mut file, mut start) = (file.take(length), Vec::with_capacity(10));
        file.by_ref().take(10).read_to_end(&mut start)?;
        let mut high = [0; 2];
        let text_length = match *start.strip_prefix(MAGIC).context("it is not a .npy file")? {
            [1, _, a, b] => u32::from_le_bytes([a, b, 0, 0]),
            [2 | 3, _, a, b] if file.read_exact(&mut high).is_ok() => u32::from_le_bytes([a, b, high[0], high[1]]),
            [version @ 4..=255, ..] => bail!(".npy version {version} is newer than this tool"),
            _ => bail!(CUT),
        };
        let held = file.limit().checked_sub(text_length.into()).context(CUT)?;
        let dictionary = Bytes::read(file, text_length.into())?;
        let dictionary = str::from_utf8(&dictionary).context("the .npy header is not text")?;

        let (dtype, big_endian) = dtype(field(dictionary, "descr")?)?;
        let shape = shape(field(dictionary, "shape")?).context("the .npy header's shape is not a tuple of sizes")?;
        let info = TensorInfo::new(dtype, &shape)?;
        let needed = info.byte_len().unwrap_or(0);
        ensure!(needed as u64 == held, "{dtype} {shape:?} takes {needed} bytes, but the file holds {held}");
        let fortran_order = field(dictionary, "fortran_order")?.starts_with("True");
        Ok(Self { info, big_endian, fortran_order })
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

pub(super) fn load(mut file: impl Read, length: u64) -> Result<Loaded<'static>> {
    let header = Header::read(&mut file, length)?;
    let data = Bytes::read(file, header.info.byte_len().unwrap_or(0) as u64)?;
    let details = Details::new(Form::Tensor, header.info);
    if header.is_native() || header.info.elements() == 0 {
        return Loaded::new(details, data);
    }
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
    Loaded::new(details, converted)
}

/// Where column-major order keeps the element that is `index`th in row-major order.
fn column_major(mut index: usize, shape: &[usize]) -> usize {
    shape.iter().rev().fold(0, |offset, size| {
        let along = index % size;
        index /= size;
        offset * size + along
    })
}
