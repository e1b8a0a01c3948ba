//! Safetensors files as `export` writes them: the metadata holds a tree's index, whose `file` is a tensor's key.
//!
//! The `safetensors` crate reads each entry, but not the file: it refuses one that is cut short, whose other tensors
//! are whole, and it took 220 MiB of heap for a header of 250,000 tensors.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use safetensors::tensor::TensorInfo;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::bytes::Bytes;
use super::catalog::{Catalog, Dump, Ending, Format};
use super::details::{Details, Loaded};
use super::index::{self, Index};
use super::input::{Input, OVERWRITTEN, Stamp};
use super::source::Source;

/// The format's own limit.
pub const MAX_HEADER_BYTES: u64 = 100_000_000;
pub const INDEX_KEY: &str = "llmdump.index";
pub const DROPS_KEY: &str = "llmdump.drops";

#[derive(Deserialize, PartialEq, Eq, Hash)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

pub struct Safetensors {
    file: Input,
    /// A dump's locator is the offset of its line.
    index: String,
    /// Where each key's data is in `file`.
    places: HashMap<Box<str>, Range<u64>>,
}

pub(super) fn looks_like_one(first_bytes: &[u8]) -> bool {
    first_bytes
        .split_first_chunk()
        .is_some_and(|(length, rest)| u64::from_le_bytes(*length) <= MAX_HEADER_BYTES && rest.starts_with(b"{"))
}

pub(super) fn open(path: &Path) -> Result<(Catalog, Safetensors)> {
    let (file, mut length) = (Input::open(path)?, [0; 8]);
    file.at(0).read_exact(&mut length).context("it is too short for a safetensors file")?;
    let data_start = u64::from_le_bytes(length).saturating_add(8);
    ensure!(data_start <= file.stamp.length, "its header is cut short");
    let header = Bytes::read(file.at(8), data_start - 8)?;
    let mut entries: HashMap<Key, &RawValue> = serde_json::from_slice(&header).context("its header is damaged")?;
    let metadata = entries.remove(&Key("__metadata__".into())).map_or("{}", RawValue::get);

    let mut places = HashMap::with_capacity(entries.len());
    for (Key(key), entry) in entries {
        // An entry that cannot be read costs only its own dump.
        let Ok(TensorInfo { data_offsets, .. }) = serde_json::from_str(entry.get()) else { continue };
        let [start, end] = <[_; 2]>::from(data_offsets).map(|offset| data_start.saturating_add(offset as u64));
        places.insert(key.into(), start..end);
    }
    let mut metadata: HashMap<String, String> = serde_json::from_str(metadata).context("its metadata is damaged")?;
    let index =
        metadata.remove(INDEX_KEY).context("`llmdump export` did not write it; for a model, try `llmdump model`")?;

    let mut catalog = Catalog::new(Format::Safetensors, Ending::Unclosed);
    Index::read(index.as_bytes(), INDEX_KEY, &mut catalog)?;
    catalog.bytes = file.stamp.length;
    match serde_json::from_str(metadata.get(DROPS_KEY).map_or("{}", String::as_str)) {
        Ok(drops) => catalog.drops = drops,
        Err(error) => catalog.problems.add(DROPS_KEY, error),
    }
    catalog.note_size(places.values().map(|place| place.end.saturating_sub(place.start)).max().unwrap_or(0));
    if places.values().any(|place| place.end > file.stamp.length) {
        catalog.problems.add("the end", "the file is cut short");
    }
    Ok((catalog, Safetensors { file, index, places }))
}

impl Source for Safetensors {
    fn describe(&self, dump: &Dump) -> Result<Details> {
        index::dump_line(&self.index.as_bytes()[dump.locator as usize..])?.into_details()
    }

    fn load(&self, dump: &Dump) -> Result<Loaded<'static>> {
        let line = index::dump_line(&self.index.as_bytes()[dump.locator as usize..])?;
        let place = line.file.as_deref().and_then(|key| self.places.get(key)).context("its tensor is missing")?;
        ensure!(place.start <= place.end, "its tensor ends before it starts");
        ensure!(place.end <= self.file.stamp.length, "its data is past the end of the file");
        let bytes = Bytes::read(self.file.at(place.start), place.end - place.start);
        ensure!(Stamp::from(self.file.metadata()?) == self.file.stamp, OVERWRITTEN);
        Loaded::new(line.into_details()?, bytes?)
    }
}
