//! Safetensors files as `export` writes them: the metadata holds a tree's index, whose `file` is a tensor's key.
//!
//! The `safetensors` crate reads each entry, but not the file: it refuses one that is cut short, whose other tensors
//! are whole, and it took 220 MiB of heap for a header of 250,000 tensors.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use safetensors::tensor::TensorInfo;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::catalog::{Catalog, Dump, Ending, Format};
use super::details::{Bytes, Details, Loaded};
use super::index::Index;
use super::{Source, files};

/// The format's own limit.
pub const MAX_HEADER_BYTES: u64 = 100_000_000;
pub const INDEX_KEY: &str = "llmdump.index";
pub const DROPS_KEY: &str = "llmdump.drops";

#[derive(Deserialize, PartialEq, Eq, Hash)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

pub struct Safetensors {
    file: Bytes<'static>,
    index: Index,
    /// Where each key's data is in `file`.
    places: HashMap<Box<str>, Range<usize>>,
}

pub(super) fn looks_like_one(first_bytes: &[u8]) -> bool {
    first_bytes
        .split_first_chunk()
        .is_some_and(|(length, rest)| u64::from_le_bytes(*length) <= MAX_HEADER_BYTES && rest.starts_with(b"{"))
}

pub(super) fn open(path: &Path) -> Result<(Catalog, Safetensors)> {
    let file = files::read(path)?;
    let (length, rest) = file.split_first_chunk().context("it is too short for a safetensors file")?;
    let header = rest.get(..u64::from_le_bytes(*length) as usize).context("its header is cut short")?;
    let data_start = length.len() + header.len();
    let mut entries: HashMap<Key, &RawValue> = serde_json::from_slice(header).context("its header is damaged")?;
    let metadata = entries.remove(&Key("__metadata__".into())).map_or("{}", RawValue::get);

    let mut places = HashMap::with_capacity(entries.len());
    for (Key(key), entry) in entries {
        let TensorInfo { data_offsets, .. } = serde_json::from_str(entry.get()).context("its header is damaged")?;
        let [start, end] = <[_; 2]>::from(data_offsets).map(|offset| offset.saturating_add(data_start));
        places.insert(key.into(), start..end);
    }
    let mut metadata: HashMap<String, String> = serde_json::from_str(metadata).context("its metadata is damaged")?;
    let index =
        metadata.remove(INDEX_KEY).context("`llmdump export` did not write it; for a model, try `llmdump model`")?;

    let mut catalog = Catalog::new(Format::Safetensors, Ending::Unclosed);
    let index = Index::read(Bytes::Owned(index.into_bytes()), INDEX_KEY, &mut catalog)?;
    catalog.bytes = file.len() as u64;
    match serde_json::from_str(metadata.get(DROPS_KEY).map_or("{}", String::as_str)) {
        Ok(drops) => catalog.drops = drops,
        Err(error) => catalog.problems.add(DROPS_KEY, error),
    }
    if places.values().any(|place| place.end > file.len()) {
        catalog.problems.add("the end", "the file is cut short");
    }
    Ok((catalog, Safetensors { file, index, places }))
}

impl Source for Safetensors {
    fn describe(&self, dump: &Dump) -> Result<Details> {
        self.index.line(dump)?.into_details()
    }

    fn load(&self, dump: &Dump) -> Result<Loaded<'_>> {
        let line = self.index.line(dump)?;
        let place = line.file.as_deref().and_then(|key| self.places.get(key)).context("its tensor is missing")?;
        ensure!(place.start <= place.end, "its tensor ends before it starts");
        let bytes = self.file.get(place.clone()).context("its data is past the end of the file")?;
        Loaded::new(line.into_details()?, Bytes::Borrowed(bytes), 0)
    }
}
