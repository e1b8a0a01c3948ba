//! Our own trees, read by their index.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use llmdump::Form;
use serde::Deserialize;
use serde::de::IgnoredAny;
use xxhash_rust::xxh3::xxh3_64;

use super::catalog::{Catalog, Dump, Ending, Format, Problems, Stored};
use super::details::{Bytes, Details, Loaded};
use super::files::Folder;
use super::index_line::DumpLine;
use super::{Source, npy, numbers};

pub const INDEX: &str = "meta/index.jsonl";
const DROPS: &str = "meta/drops.json";
const VERSION: u32 = 1;

/// Far above a line with a scale for each of a million channels.
const MAX_LINE_BYTES: usize = 32 << 20;

/// The index's first line.
#[derive(Deserialize)]
struct Start {
    llmdump: String,
    version: u32,
    id: Option<String>,
    started_ms: Option<u64>,
    pid: Option<u32>,
    process: Option<String>,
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
pub struct Tree {
    folder: Folder,
    index: Bytes<'static>,
    /// The hash of each committed file's path, sorted.
    files: Vec<u64>,
}

pub fn open(path: &Path) -> Result<(Catalog, Tree)> {
    let folder = Folder::new(path)?;
    let index = folder.read(INDEX).context(INDEX)?;
    let mut catalog = Catalog::new(Format::Tree, Ending::Unclosed);
    catalog.bytes = index.len() as u64;

    let mut files = Vec::new();
    let mut start = 0;
    for (number, end) in (1u64..).zip(memchr::memchr_iter(b'\n', &index)) {
        let line = &index[start..end];
        let read = if number == 1 {
            read_start(line, &mut catalog)?
        } else {
            read_line(line, start, &mut catalog, &mut files)
        };
        if let Err(error) = read {
            catalog.problems.add(format_args!("{INDEX}, line {number}"), error);
        }
        start = end + 1;
    }
    if start < index.len() || index.is_empty() {
        catalog.problems.add(INDEX, "its last line is torn");
    }

    files.sort_unstable();
    for pair in files.windows(2).filter(|pair| pair[0].0 == pair[1].0) {
        catalog.dumps[pair[0].1].stored = Stored::Replaced;
    }
    if path.join(DROPS).exists() {
        match folder.read(DROPS).and_then(|drops| Ok(serde_json::from_slice(&drops)?)) {
            Ok(drops) => catalog.drops = drops,
            Err(error) => catalog.problems.add(DROPS, error),
        }
    }
    Ok((catalog, Tree { folder, index, files: files.iter().map(|file| file.0).collect() }))
}

/// The outer error refuses the run; the inner one is damage, which costs only this line.
fn read_start(line: &[u8], catalog: &mut Catalog) -> Result<Result<()>> {
    let Ok(start) = serde_json::from_slice::<Start>(line) else {
        return Ok(Err(anyhow::anyhow!("it does not describe the run")));
    };
    ensure!(
        start.llmdump == "tree" && start.version <= VERSION,
        "it is a {} of version {}, and this tool reads trees up to version {VERSION}; update llmdump",
        start.llmdump,
        start.version
    );
    (catalog.id, catalog.started_ms, catalog.pid, catalog.process) =
        (start.id, start.started_ms, start.pid, start.process);
    Ok(Ok(()))
}

fn read_line(line: &[u8], offset: usize, catalog: &mut Catalog, files: &mut Vec<(u64, usize)>) -> Result<()> {
    ensure!(line.len() <= MAX_LINE_BYTES, "it is longer than the limit of 32 MiB");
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

impl Tree {
    fn line(&self, dump: &Dump) -> Result<DumpLine<'_>> {
        let rest = &self.index[dump.locator as usize..];
        Ok(serde_json::from_slice(&rest[..memchr::memchr(b'\n', rest).unwrap_or(rest.len())])?)
    }
}

impl Source for Tree {
    fn describe(&self, dump: &Dump) -> Result<Details> {
        self.line(dump)?.into_details()
    }

    fn load(&self, dump: &Dump) -> Result<Loaded<'_>> {
        let mut line = self.line(dump)?;
        let name = line.file.take().context("it has no file")?;
        let file = self.folder.read(&name)?;
        if let Some(expected) = line.bytes {
            ensure!(file.len() as u64 == expected, "its file has {} bytes, but {expected} were written", file.len());
        }
        let details = line.into_details()?;
        let info = details.info();
        if matches!(details.form, Form::Number | Form::List) {
            let numbers = numbers::parse(&file, info.dtype())?;
            return Loaded::new(details, Bytes::Owned(numbers), 0);
        }
        let mut start = 0;
        if name.ends_with(".npy") {
            let header = npy::Header::parse(&file)?;
            let agrees =
                header.is_native() && (header.info.dtype(), header.info.shape()) == (info.dtype(), info.shape());
            ensure!(agrees, "its .npy header does not agree with the index");
            start = header.data_start;
        }
        Loaded::new(details, file, start)
    }

    fn find_uncommitted(&self, problems: &mut Problems) -> Result<()> {
        let mut visit = |file: &str, _| {
            let is_dump = [".npy", ".bin", ".txt"].iter().any(|extension| file.ends_with(extension));
            if is_dump && self.files.binary_search(&xxh3_64(file.as_bytes())).is_err() {
                problems.add(file, "it has no line in the index, so it may be torn");
            }
        };
        self.folder.walk("prompt", &mut visit)?;
        self.folder.walk("inference", &mut visit)
    }
}
