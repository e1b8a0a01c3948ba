//! The lines of a tree's index. An exported safetensors file holds the same lines.

use std::path::Path;

use anyhow::{Result, ensure};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::catalog::{Catalog, Dump, Ending, Format, Identity, Stored};
use super::details::Bytes;
use super::files;
use super::index_line::DumpLine;

pub const VERSION: u32 = 1;

/// Far above a line with a scale for each of a million channels.
const MAX_LINE_BYTES: usize = 32 << 20;

/// The first line.
#[derive(Deserialize, Serialize)]
pub struct StartLine {
    pub llmdump: String,
    pub version: u32,
    #[serde(flatten)]
    pub identity: Identity,
}

/// Any later line that is not a dump's.
#[derive(Deserialize)]
struct OtherLine {
    dump: Option<IgnoredAny>,
    fact: Option<String>,
    value: Option<String>,
    #[serde(default)]
    end: bool,
}

/// A dump's locator is the offset of its line.
pub struct Index {
    text: Bytes<'static>,
    /// The hash of each committed file's name with its dump's number, sorted.
    files: Vec<(u64, usize)>,
}

impl Index {
    pub fn open(path: &Path) -> Result<Self> {
        Self::read(files::read(path)?, "the index", &mut Catalog::new(Format::Tree, Ending::Unclosed))
    }

    /// Fills `catalog`. Damage costs only its line, and is reported under `name`.
    pub(super) fn read(text: Bytes<'static>, name: &str, catalog: &mut Catalog) -> Result<Self> {
        let (mut files, mut start) = (Vec::new(), 0);
        for (number, end) in (1u64..).zip(memchr::memchr_iter(b'\n', &text)) {
            let line = &text[start..end];
            if line.len() > MAX_LINE_BYTES {
                catalog.problems.add(format_args!("{name}, line {number}"), "it is over the limit of 32 MiB");
            } else if number == 1 {
                read_start(line, name, catalog)?;
            } else if let Err(error) = read_line(line, start, catalog, &mut files) {
                catalog.problems.add(format_args!("{name}, line {number}"), format_args!("it is damaged: {error}"));
            }
            start = end + 1;
        }
        if start < text.len() || text.is_empty() {
            catalog.problems.add(name, "its last line is torn");
        }
        files.sort_unstable();
        for pair in files.windows(2).filter(|pair| pair[0].0 == pair[1].0) {
            catalog.dumps[pair[0].1].stored = Stored::Replaced;
        }
        Ok(Self { text, files })
    }

    pub fn line(&self, dump: &Dump) -> Result<DumpLine<'_>> {
        let rest = &self.text[dump.locator as usize..];
        Ok(serde_json::from_slice(&rest[..memchr::memchr(b'\n', rest).unwrap_or(rest.len())])?)
    }

    pub fn commits(&self, file: &str) -> bool {
        self.files.binary_search_by_key(&xxh3_64(file.as_bytes()), |file| file.0).is_ok()
    }
}

pub(super) fn identity(first_bytes: &[u8]) -> Option<Identity> {
    let line = first_bytes.split(|&byte| byte == b'\n').next()?;
    serde_json::from_slice::<StartLine>(line).ok().map(|start| start.identity)
}

fn read_start(line: &[u8], name: &str, catalog: &mut Catalog) -> Result<()> {
    let Ok(StartLine { version, identity, .. }) = serde_json::from_slice(line) else {
        catalog.problems.add(format_args!("{name}, line 1"), "it does not describe the run");
        return Ok(());
    };
    ensure!(version <= VERSION, "it has format version {version}, and this llmdump reads up to {VERSION}: update it");
    catalog.identity = identity;
    Ok(())
}

fn read_line(line: &[u8], offset: usize, catalog: &mut Catalog, files: &mut Vec<(u64, usize)>) -> Result<()> {
    if line.trim_ascii().is_empty() {
        return Ok(());
    }
    catalog.ending = Ending::Unclosed;
    match serde_json::from_slice::<DumpLine>(line) {
        Ok(dump) => {
            let (Some(kind), Some(form)) = (dump.kind(), dump.form()) else { return Ok(()) };
            let stored = if dump.file.is_some() { Stored::Data } else { Stored::Summary };
            files.extend(dump.file.as_ref().map(|file| (xxh3_64(file.as_bytes()), catalog.dumps.len())));
            catalog.bytes = catalog.bytes.saturating_add(dump.bytes.unwrap_or(0));
            catalog.add(kind, dump.position(), &dump.dump, form, stored, offset as u64);
        }
        Err(error) => match serde_json::from_slice(line)? {
            OtherLine { dump: Some(_), .. } => return Err(error.into()),
            OtherLine { fact: Some(key), value: Some(value), .. } => drop(catalog.facts.insert(key, value)),
            OtherLine { end: true, .. } => catalog.ending = Ending::Clean,
            _ => {}
        },
    }
    Ok(())
}
