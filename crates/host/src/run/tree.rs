//! Our own trees, read by their index.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use llmdump::Form;

use super::catalog::{Catalog, Dump, Ending, Format, Problems};
use super::details::{Bytes, Details, Loaded};
use super::files::Folder;
use super::index::Index;
use super::{Source, npy, numbers};

pub const INDEX: &str = "meta/index.jsonl";
pub const DROPS: &str = "meta/drops.json";

pub struct Tree {
    folder: Folder,
    index: Index,
}

pub fn open(path: &Path) -> Result<(Catalog, Tree)> {
    let folder = Folder::new(path)?;
    let text = folder.read(INDEX).context(INDEX)?;
    let mut catalog = Catalog::new(Format::Tree, Ending::Unclosed);
    catalog.bytes = text.len() as u64;
    let index = Index::read(text, INDEX, &mut catalog)?;
    if path.join(DROPS).exists() {
        match folder.read(DROPS).and_then(|drops| Ok(serde_json::from_slice(&drops)?)) {
            Ok(drops) => catalog.drops = drops,
            Err(error) => catalog.problems.add(DROPS, error),
        }
    }
    Ok((catalog, Tree { folder, index }))
}

impl Source for Tree {
    fn describe(&self, dump: &Dump) -> Result<Details> {
        self.index.line(dump)?.into_details()
    }

    fn load(&self, dump: &Dump) -> Result<Loaded<'_>> {
        let mut line = self.index.line(dump)?;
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
        // The writer has gone on since the index was read.
        if self.folder.is_in_use() {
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
