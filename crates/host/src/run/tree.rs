//! Our own trees, read by their index.

use std::collections::HashSet;
use std::io::{BufReader, Read};
use std::path::Path;
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use llmdump::Form;
use xxhash_rust::xxh3::xxh3_64;

use super::bytes::Bytes;
use super::catalog::{Catalog, Dump, Ending, Format, Problems};
use super::details::{Details, Loaded};
use super::files::Folder;
use super::index::{self, Index};
use super::index_line::DumpLine;
use super::input::{Changed, Input, OVERWRITTEN, Stamp};
use super::source::Source;
use super::{npy, numbers};

pub const INDEX: &str = "meta/index.jsonl";
pub const DROPS: &str = "meta/drops.json";
/// Where a writer keeps a new file until its line is written.
const REPLACEMENT: &str = "meta/replacement";

const NEXT_PROMPT: Changed = Changed(
    "the run changed while it was being read: its next prompt replaced this one's files; \
     try again while it is idle, or dump with `--format recording`, which keeps every prompt",
);

pub struct Tree {
    folder: Folder,
    index: Index,
    index_file: Input,
    first_bytes: Vec<u8>,
    is_closed: bool,
    /// How far the lines that came after opening have been read, and the hashes of their files' names.
    later: Mutex<(u64, HashSet<u64>)>,
}

pub fn open(path: &Path) -> Result<(Catalog, Tree)> {
    let folder = Folder::new(path)?;
    let index_file = folder.open(INDEX).context(INDEX)?;
    let (folder, first_bytes) = (folder.listed_now(), index_file.first_bytes()?);
    let mut catalog = Catalog::new(Format::Tree, Ending::Unclosed);
    catalog.bytes = index_file.stamp.length;
    let index = Index::read(index_file.at(0), INDEX, &mut catalog)?;
    if path.join(DROPS).exists() {
        match folder.open(DROPS).and_then(|drops| Ok(serde_json::from_reader(BufReader::new(drops.at(0)))?)) {
            Ok(drops) => catalog.drops = drops,
            Err(error) => catalog.problems.add(DROPS, error),
        }
    }
    let (is_closed, later) = (catalog.ending == Ending::Clean, Mutex::new((index.end, HashSet::new())));
    let tree = Tree { folder, index, index_file, first_bytes, is_closed, later };
    tree.require_same_index()?;
    Ok((catalog, tree))
}

impl Tree {
    fn require_same_index(&self) -> Result<()> {
        self.index_file.require_continued(self.index_file.metadata()?.into(), &self.first_bytes, self.is_closed)
    }

    fn line(&self, dump: &Dump) -> Result<Vec<u8>> {
        let mut line = Vec::with_capacity(512);
        index::next_line(&mut BufReader::with_capacity(512, self.index_file.at(dump.locator)), &mut line)?;
        self.require_same_index().map(|()| line)
    }

    fn parse<'a>(&self, text: &'a [u8]) -> Result<DumpLine<'a>> {
        let mut line = index::dump_line(text)?;
        let dtype_of = |file: &Input| Ok(npy::Header::read(file.at(0), file.stamp.length)?.info.dtype());
        line.type_by_file(|name| self.folder.read(name, dtype_of))?;
        Ok(line)
    }

    /// A writer adds a dump's line before its file takes the place of another. So if what was read as `file` was a
    /// later dump's, the index now says so.
    fn require_not_replaced(&self, file: &str) -> Result<()> {
        // By its path, since a process that starts moves the earlier run away and takes its folder.
        let now = self.folder.path.join(INDEX).metadata().map_err(|_| OVERWRITTEN)?;
        if Stamp::from(now) == self.index_file.stamp {
            return Ok(());
        }
        let now = self.folder.open(INDEX).map_err(|_| OVERWRITTEN)?;
        ensure!(now.first_bytes()?.starts_with(&self.first_bytes), OVERWRITTEN);
        let (end, files) = &mut *self.later.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        let (mut text, mut line) = (BufReader::new(now.at(*end)), Vec::new());
        while let Some(length) = index::next_line(&mut text, &mut line)? {
            files.extend(index::dump_line(&line).ok().and_then(|line| Some(xxh3_64(line.file?.as_bytes()))));
            *end += length;
        }
        ensure!(!files.contains(&xxh3_64(file.as_bytes())), NEXT_PROMPT);
        Ok(())
    }
}

fn load_file(file: &Input, is_npy: bool, written: Option<u64>, details: Details) -> Result<Loaded<'static>> {
    let (mut content, length, info) = (file.at(0), file.stamp.length, details.info());
    if let Some(expected) = written {
        ensure!(length == expected, "its file has {length} bytes, but {expected} were written");
    }
    if matches!(details.form, Form::Number | Form::List) {
        let numbers = numbers::parse(&Bytes::read(content, length)?, info.dtype())?;
        return Loaded::new(details, numbers);
    }
    if is_npy {
        let header = npy::Header::read(content.by_ref(), length)?;
        let agrees = header.is_native() && (header.info.dtype(), header.info.shape()) == (info.dtype(), info.shape());
        ensure!(agrees, "its .npy header does not agree with the index");
    }
    let left = content.limit();
    Loaded::new(details, Bytes::read(content, left)?)
}

impl Source for Tree {
    fn describe(&self, dump: &Dump) -> Result<Details> {
        self.parse(&self.line(dump)?)?.into_details()
    }

    fn load(&self, dump: &Dump) -> Result<Loaded<'static>> {
        let text = self.line(dump)?;
        let mut line = self.parse(&text)?;
        let name = line.file.take().context("it has no file")?;
        let loaded =
            self.folder.read(&name, |file| load_file(file, name.ends_with(".npy"), line.bytes, line.into_details()?));
        // For a moment neither the old file nor the new one is in place.
        ensure!(
            loaded.is_ok() || !(self.folder.path.join(REPLACEMENT).exists() && self.folder.is_in_use()),
            NEXT_PROMPT
        );
        self.require_not_replaced(&name).and(loaded)
    }

    fn find_uncommitted(&self, problems: &mut Problems) -> Result<()> {
        // The writer has gone on since the index was read.
        if self.folder.is_in_use() || Stamp::from(self.index_file.metadata()?) != self.index_file.stamp {
            return Ok(());
        }
        let mut visit = |file: &str, _| {
            let is_dump = [".npy", ".bin", ".txt"].iter().any(|extension| file.ends_with(extension));
            if is_dump && !self.index.commits(file) {
                problems.add(file, "it has no line in the index, so it may be torn");
            }
        };
        self.folder.walk("prompt", &mut visit)?;
        self.folder.walk("inference", &mut visit)
    }
}
