//! The lines of a tree's index. An exported safetensors file holds the same lines.

use std::io::{self, BufRead, BufReader, Read};
use std::mem;
use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use super::catalog::{Catalog, Ending, Format, Identity, Stored};
use super::index_line::DumpLine;
use super::input::Input;

/// That of a run in one piece, and that of the root of a tree in parts.
pub const VERSION: u32 = 1;
const IN_PARTS: u32 = 2;

/// Far above a line with a scale for each of a million channels.
const MAX_LINE_BYTES: u64 = 32 << 20;

/// The first line.
#[derive(Deserialize, Serialize)]
pub struct StartLine {
    pub llmdump: String,
    pub version: u32,
    #[serde(flatten)]
    pub identity: Identity,
}

/// All that every version's first line has in common.
#[derive(Deserialize)]
struct Versioned {
    version: u64,
}

/// Any further line that is not a dump's. A later version's lines may use these keys with other types.
#[derive(Default, Deserialize)]
#[serde(default)]
struct OtherLine {
    dump: Option<IgnoredAny>,
    fact: Value,
    value: Value,
    end: Value,
}

/// A dump's locator is the offset of its line.
pub struct Index {
    /// Where its last whole line ends.
    pub end: u64,
    /// The hash of each committed file's name with its dump's number, sorted. An unknown dump has `usize::MAX`.
    files: Vec<(u64, usize)>,
}

impl Index {
    pub fn open(path: &Path) -> Result<Self> {
        Self::read(Input::open(path)?.at(0), "the index", &mut Catalog::new(Format::Tree, Ending::Unclosed))
    }

    /// Fills `catalog`. Damage costs only its line, and is reported under `name`.
    pub(super) fn read(text: impl Read, name: &str, catalog: &mut Catalog) -> Result<Self> {
        let (mut text, mut line) = (BufReader::with_capacity(64 << 10, text), Vec::new());
        let (mut files, mut end) = (Vec::new(), 0);
        for number in 1u64.. {
            let Some(length) = next_line(&mut text, &mut line)? else { break };
            if length > MAX_LINE_BYTES {
                catalog.problems.add(format_args!("{name}, line {number}"), "it is over the limit of 32 MiB");
            } else if number == 1 {
                read_start(&line, name, catalog)?;
            } else if let Err(error) = read_line(line.trim_ascii_end(), end, catalog, &mut files) {
                catalog.problems.add(format_args!("{name}, line {number}"), error);
            }
            end += length;
        }
        if !line.is_empty() || end == 0 {
            catalog.problems.add(name, "its last line is torn");
        }
        files.sort_unstable();
        for pair in files.windows(2).filter(|pair| pair[0].0 == pair[1].0) {
            catalog.dumps.get_mut(pair[0].1).into_iter().for_each(|dump| dump.stored = Stored::Replaced);
        }
        Ok(Self { end, files })
    }

    /// How many dumps took the file of an earlier one.
    pub fn replaced_count(&self) -> usize {
        self.files.windows(2).filter(|pair| pair[0].0 == pair[1].0).count()
    }

    pub fn commits(&self, file: &str) -> bool {
        self.files.binary_search_by_key(&xxh3_64(file.as_bytes()), |file| file.0).is_ok()
    }
}

/// Reads a line, of which `line` gets no more than the limit, and gives its length. `None` if it has no end.
pub(super) fn next_line(text: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<Option<u64>> {
    let mut length = 0;
    loop {
        line.clear();
        let read = text.take(MAX_LINE_BYTES).read_until(b'\n', line)? as u64;
        length += read;
        if line.ends_with(b"\n") || read < MAX_LINE_BYTES {
            return Ok(line.ends_with(b"\n").then_some(length));
        }
    }
}

/// The dump's line that `text` starts with.
pub(super) fn dump_line(text: &[u8]) -> Result<DumpLine<'_>> {
    Ok(serde_json::from_slice(&text[..memchr::memchr(b'\n', text).unwrap_or(text.len())])?)
}

pub(super) fn identity(first_bytes: &[u8]) -> Option<Identity> {
    let line = first_bytes.split(|&byte| byte == b'\n').next()?;
    serde_json::from_slice::<StartLine>(line).ok().map(|start| start.identity)
}

pub(super) fn has_parts(first_bytes: &[u8]) -> bool {
    let line = first_bytes.split(|&byte| byte == b'\n').next().unwrap_or_default();
    serde_json::from_slice(line).is_ok_and(|Versioned { version }| version == u64::from(IN_PARTS))
}

fn read_start(line: &[u8], name: &str, catalog: &mut Catalog) -> Result<()> {
    let version = serde_json::from_slice(line).map_or(0, |Versioned { version }| version);
    let newest = if catalog.format == Format::Tree { IN_PARTS } else { VERSION };
    ensure!(
        version <= newest.into(),
        "it has format version {version}, and this llmdump reads up to {newest}: update it"
    );
    catalog.has_parts = version == u64::from(IN_PARTS);
    match identity(line) {
        Some(identity) => catalog.identity = identity,
        None => catalog.problems.add(format_args!("{name}, line 1"), "it does not describe the run"),
    }
    Ok(())
}

fn read_line(line: &[u8], offset: u64, catalog: &mut Catalog, files: &mut Vec<(u64, usize)>) -> Result<()> {
    if line.trim_ascii().is_empty() {
        return Ok(());
    }
    let ending = mem::replace(&mut catalog.ending, Ending::Unclosed);
    let damaged = |error| anyhow!("it is damaged: {error}");
    match serde_json::from_slice::<DumpLine>(line) {
        Ok(dump) => {
            let known = dump.kind().and_then(|kind| Ok((kind, dump.form()?)));
            let number = if known.is_ok() { catalog.dumps.len() } else { usize::MAX };
            files.extend(dump.file.as_ref().map(|file| (xxh3_64(file.as_bytes()), number)));
            let (kind, form) = known?;
            let stored = if dump.file.is_some() { Stored::Data } else { Stored::Summary };
            catalog.bytes = catalog.bytes.saturating_add(dump.bytes.unwrap_or(0));
            catalog.note_size(dump.bytes.unwrap_or(0));
            catalog.add(kind, dump.position(), &dump.dump, form, stored, offset);
        }
        Err(error) => match serde_json::from_slice(line).map_err(damaged)? {
            OtherLine { dump: Some(_), .. } => return Err(damaged(error)),
            OtherLine { fact: Value::String(key), value: Value::String(value), .. } => {
                drop(catalog.facts.insert(key, value))
            }
            OtherLine { end: Value::Bool(true), .. } => catalog.ending = Ending::Clean,
            _ => catalog.ending = ending,
        },
    }
    Ok(())
}
