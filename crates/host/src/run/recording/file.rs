//! A recording and its tail, read a record at a time.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail};
use llmdump::store::Record;
use llmdump::store::recording::parts::{
    BAD_RECORD, BROKEN_CACHE, CHECKSUM_BYTES, Extent, Frame, Holding, Place, Raw, Spans, checked, trace,
};

use crate::run::bytes::Bytes;
use crate::run::catalog::Dump;
use crate::run::details::{Details, Loaded};
use crate::run::input::Input;
use crate::run::source::Source;

/// Far above any tail that the library writes.
const MAX_TAIL_BYTES: u64 = 64 << 20;
/// Holds nearly any record's head.
pub const HEAD_BYTES: u64 = 512;

/// A dump's locator is the offset of its record.
pub struct Recording {
    main: Input,
    first_bytes: Vec<u8>,
    pub extent: Extent,
    /// The records of the tail, and the length of its file if there is one.
    tail: Vec<u8>,
    pub tail_length: Option<u64>,
    pub is_closed: bool,
}

impl Recording {
    pub fn open(path: &Path) -> Result<Self> {
        // A live run moves records from the tail to the main file, so the tail comes first, and is copied.
        let tail_path = path.with_added_extension("tail");
        let tail = read_tail(&tail_path).with_context(|| tail_path.display().to_string())?;
        Self::with_tail(path, tail)
    }

    pub fn with_tail(path: &Path, tail: Option<Vec<u8>>) -> Result<Self> {
        let main = Input::open(path)?;
        let mut first_bytes = main.first_bytes()?;
        let (extent, records) = Extent::new(&first_bytes, main.stamp.length, tail.as_deref(), true)?;
        // The header, the first frame and the run's id. What follows may be a count of drops, which is rewritten.
        first_bytes.truncate(64);
        let tail_length = tail.as_ref().map(|tail| tail.len() as u64);
        Ok(Self { main, first_bytes, extent, tail: records.into(), tail_length, is_closed: false })
    }

    /// That of the main file.
    pub fn length(&self) -> u64 {
        self.main.stamp.length
    }

    /// `result` of reading, unless the file has been overwritten: another run's records would pass every checksum.
    pub fn if_unchanged<T>(&self, result: Result<T>) -> Result<T> {
        self.main.require_continued(self.main.metadata()?.into(), &self.first_bytes, self.is_closed).and(result)
    }

    /// The bytes from `offset` to the end of the file or the tail that it is in.
    pub fn at(&self, offset: u64) -> impl Read {
        let in_tail = offset.checked_sub(self.extent.tail_offset);
        let in_file = if in_tail.is_some() { 0 } else { self.extent.left(offset) };
        let tail = in_tail.and_then(|start| self.tail.get(usize::try_from(start).ok()?..));
        self.main.at(offset).take(in_file).chain(tail.unwrap_or_default())
    }

    /// What `read` makes of the record at `offset`, which may lack its data.
    fn with_head<T>(&self, offset: u64, read: impl FnOnce(Raw<'_>) -> Result<T>) -> Result<T> {
        let (mut start, left) = ([0; HEAD_BYTES as usize], self.extent.left(offset));
        let start = &mut start[..left.min(HEAD_BYTES) as usize];
        self.at(offset).read_exact(start)?;
        let frame = Frame::decode(start, offset).filter(|frame| frame.record_len() <= left).ok_or(BAD_RECORD)?;
        match Raw::new(offset, frame, start) {
            Some(raw) => read(raw),
            None => {
                read(Raw::new(offset, frame, &Bytes::read(self.at(offset), frame.data_start())?).ok_or(BAD_RECORD)?)
            }
        }
    }

    /// `None` unless the record at `offset` is a sound head of a cache that is stored by its changes.
    pub fn spans(&self, offset: u64) -> Option<Spans> {
        match self.with_head(offset, |raw| Ok(raw.holding()?)) {
            Ok(Holding::Changes(spans)) => Some(spans),
            _ => None,
        }
    }

    /// The bytes that a record itself holds. `None` if they fail their checksum.
    pub fn own_data(&self, offset: u64, frame: Frame) -> Result<Option<Bytes<'static>>> {
        let data = Bytes::read(self.at(offset + frame.data_start()), frame.data_len + CHECKSUM_BYTES as u64)?;
        Ok(checked(&data).map(<[u8]>::len).map(|length| data.truncated(length)))
    }

    fn read(&self, offset: u64) -> Result<Loaded<'static>> {
        let (details, holding, frame) = self.with_head(offset, |raw| Ok((details(raw)?, raw.holding()?, raw.frame)))?;
        let bytes = match holding {
            Holding::Nothing => bail!("it has no data"),
            Holding::Whole => self.own_data(offset, frame)?.context("the dump's data fails its checksum")?,
            Holding::Changes(Spans { geometry, .. }) => Bytes::build(geometry.byte_len(), |out| {
                trace(
                    Place { offset, position: 0 },
                    geometry,
                    |offset| self.spans(offset),
                    |holder, pieces| {
                        let data = self.own_data(holder.offset, holder.frame)?.ok_or(BROKEN_CACHE)?;
                        pieces.iter().for_each(|piece| piece.copy(&data, geometry, out));
                        Ok(())
                    },
                )
            })?,
        };
        Loaded::new(details, bytes)
    }
}

fn details(raw: Raw<'_>) -> Result<Details> {
    let Ok(Some(Record::Dump(entry))) = raw.record() else { return Err(BAD_RECORD.into()) };
    Details::of_entry(&entry)
}

fn read_tail(path: &Path) -> Result<Option<Vec<u8>>> {
    let mut tail = Vec::new();
    match Input::open(path).and_then(|file| Ok(file.at(0).take(MAX_TAIL_BYTES).read_to_end(&mut tail)?)) {
        Ok(_) => Ok(Some(tail)),
        Err(_) if !path.exists() => Ok(None),
        Err(error) => Err(error),
    }
}

impl Source for Recording {
    fn describe(&self, dump: &Dump) -> Result<Details> {
        self.if_unchanged(self.with_head(dump.locator, details))
    }

    fn load(&self, dump: &Dump) -> Result<Loaded<'static>> {
        self.if_unchanged(self.read(dump.locator))
    }
}
