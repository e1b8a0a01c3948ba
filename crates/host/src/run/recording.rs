//! Recordings, through the library's reader.

use std::borrow::Cow;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail};
use llmdump::Kind;
use llmdump::store::recording::Reader;
use llmdump::store::{Record, RunInfo};

use super::catalog::{Catalog, Dump, Ending, Identity};
use super::details::{Bytes, Details, Loaded};
use super::{Source, files, scan};

/// Far above any tail that the library writes.
const MAX_TAIL_BYTES: u64 = 64 << 20;

struct Files {
    main: Bytes<'static>,
    tail: Option<Vec<u8>>,
}

self_cell::self_cell! {
    /// A dump's locator is the offset of its record.
    pub struct Recording {
        owner: Files,
        #[covariant]
        dependent: Reader,
    }
}

pub fn open(path: &Path, screens: bool) -> Result<(Catalog, Recording)> {
    // A live run moves records from the tail to the main file, so the tail comes first, and is copied.
    let tail_path = path.with_added_extension("tail");
    let tail = read_tail(&tail_path).with_context(|| tail_path.display().to_string())?;
    let files = Files { tail, main: files::read(path)? };
    let recording = Recording::try_new(files, |files| Reader::new(&files.main, files.tail.as_deref()))?;
    let Files { main, tail } = recording.borrow_owner();

    let mut catalog = scan::catalog(recording.borrow_dependent(), main.len() as u64, screens);
    catalog.bytes = (main.len() + tail.as_ref().map_or(0, Vec::len)) as u64;
    if catalog.ending == Ending::Unclosed && tail.is_none() {
        let name = tail_path.file_name().unwrap_or_default().display();
        catalog
            .problems
            .add("the end", format_args!("it was not closed and has no {name}, so its newest dumps may be missing"));
    }
    Ok((catalog, recording))
}

fn read_tail(path: &Path) -> Result<Option<Vec<u8>>> {
    let mut tail = Vec::new();
    match files::open(path).and_then(|(file, _)| Ok(file.take(MAX_TAIL_BYTES).read_to_end(&mut tail)?)) {
        Ok(_) => Ok(Some(tail)),
        Err(_) if !path.exists() => Ok(None),
        Err(error) => Err(error),
    }
}

pub(super) fn identity(first_bytes: &[u8]) -> Option<Identity> {
    match Reader::new(first_bytes, None).ok()?.records().flatten().next()? {
        (_, Record::Start(run)) => Some(run.into()),
        _ => None,
    }
}

impl From<RunInfo<'_>> for Identity {
    fn from(RunInfo { id, started_ms, pid, process, .. }: RunInfo<'_>) -> Self {
        Self { id: Some(id.into()), started_ms: Some(started_ms), pid: Some(pid), process: Some(process.into()) }
    }
}

impl Source for Recording {
    fn describe(&self, dump: &Dump) -> Result<Details> {
        let Record::Dump(entry) = self.borrow_dependent().record(dump.locator)? else {
            bail!("its record has changed")
        };
        Details::of_entry(&entry)
    }

    fn load(&self, dump: &Dump) -> Result<Loaded<'_>> {
        let (reader, details) = (self.borrow_dependent(), self.describe(dump)?);
        if dump.kind == Kind::Cache
            && let Some(cache) = reader.cache(dump.locator)?
        {
            let rebuilt = Bytes::build(cache.byte_len(), |out| {
                cache.copy_to(out);
                Ok(())
            });
            return Loaded::new(details, rebuilt?, 0);
        }
        let bytes = match reader.data(dump.locator)?.context("it has no data")? {
            Cow::Borrowed(bytes) => Bytes::Borrowed(bytes),
            Cow::Owned(bytes) => Bytes::Owned(bytes),
        };
        Loaded::new(details, bytes, 0)
    }
}
