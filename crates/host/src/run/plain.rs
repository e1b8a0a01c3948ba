//! Trees with no index, such as the MediaTek LLM SDK or a NumPy script writes.

use std::path::Path;

use anyhow::Result;
use llmdump::{DType, Form, TensorInfo};

use super::catalog::{Catalog, Dump, Ending, Format, Stored};
use super::details::{Bytes, Details, Loaded};
use super::files::Folder;
use super::{Source, address, npy, numbers};

/// A dump's locator is the offset of its path in `paths`, where each ends in a NUL.
pub struct PlainTree {
    folder: Folder,
    paths: String,
}

pub fn open(path: &Path) -> Result<(Catalog, PlainTree)> {
    let folder = Folder::new(path)?;
    let mut catalog = Catalog::new(Format::PlainTree, Ending::Unknown);
    let mut paths = String::new();
    let mut visit = |file: &str, bytes: u64| {
        let Some((address, extension)) = file.rsplit_once('.') else {
            if path.join(file).is_dir() {
                catalog.problems.add(file, "it is a link to a folder, which is not followed");
                return;
            }
            return catalog.unread.add(file);
        };
        let Some((kind, position, name)) = address::parse(address) else { return catalog.unread.add(file) };
        let form = match extension.to_ascii_lowercase().as_str() {
            "npy" => Form::Tensor,
            "bin" => Form::Bytes,
            "txt" => folder.read(file).ok().and_then(|text| numbers::guess(&text)).map_or(Form::Text, |guess| guess.0),
            _ => return catalog.unread.add(file),
        };
        catalog.bytes = catalog.bytes.saturating_add(bytes);
        catalog.add(kind, position, name, form, Stored::Data, paths.len() as u64);
        paths.extend([file, "\0"]);
    };
    folder.walk("prompt", &mut visit)?;
    folder.walk("inference", &mut visit)?;

    catalog.sort_as_made();
    Ok((catalog, PlainTree { folder, paths }))
}

impl PlainTree {
    fn read(&self, dump: &Dump) -> Result<Bytes<'static>> {
        self.folder.read(self.paths[dump.locator as usize..].split('\0').next().unwrap_or_default())
    }
}

impl Source for PlainTree {
    fn describe(&self, dump: &Dump) -> Result<Details> {
        match dump.form {
            Form::Tensor => Ok(Details::new(Form::Tensor, npy::Header::parse(&self.read(dump)?)?.info)),
            _ => Ok(self.load(dump)?.details().clone()),
        }
    }

    fn load(&self, dump: &Dump) -> Result<Loaded<'_>> {
        let file = self.read(dump)?;
        if dump.form == Form::Tensor {
            return npy::load(file);
        }
        match matches!(dump.form, Form::Number | Form::List).then(|| numbers::guess(&file)).flatten() {
            Some((form, dtype, count)) => {
                let details = Details::new(form, TensorInfo::new(dtype, &[count])?);
                Loaded::new(details, Bytes::Owned(numbers::parse(&file, dtype)?), 0)
            }
            None => Loaded::new(Details::flat(dump.form, DType::U8, file.len())?, file, 0),
        }
    }
}
