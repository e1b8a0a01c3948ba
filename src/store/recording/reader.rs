//! Reads a recording from memory. It does no I/O, and trusts no length.

use core::fmt;
use std::borrow::Cow;
use std::vec::Vec;

use super::damage::{BAD_RECORD, BROKEN_CACHE, Damage, OpenError, damaged};
use super::frames::{Extent, Frames};
use super::layout::Place;
use super::raw::{Holding, Raw};
use super::rebuild::{Spans, trace};
use crate::store::Record;
use crate::value::{Cause, Error};

/// A recording, with its tail if it has one.
///
/// Only rebuilding a cache allocates: at most 1 GiB for its bytes, and 40 MiB more.
///
/// ```
/// use llmdump::store::{Record, recording::Reader};
///
/// fn list(file: &[u8], tail: Option<&[u8]>) -> Result<(), Box<dyn std::error::Error>> {
///     let reader = Reader::new(file, tail)?;
///     for (offset, record) in reader.records().flatten() {
///         if let (Record::Dump(entry), Ok(Some(data))) = (record, reader.data(offset)) {
///             println!("{}: {} bytes", entry.path(), data.len());
///         }
///     }
///     Ok(())
/// }
/// ```
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    file: &'a [u8],
    tail: &'a [u8],
    extent: Extent,
}

impl fmt::Debug for Reader<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").field("extent", &self.extent).finish_non_exhaustive()
    }
}

impl<'a> Reader<'a> {
    /// Takes the bytes of `recording.llmdump`, and of `recording.llmdump.tail` if there is one.
    /// A tail from another run counts as damage. Of a live run, copy the tail first.
    /// A run with `dumpkeep=last` is refused, as version 2; each recording under its `kept.llmdump/` opens.
    pub fn new(file: &'a [u8], tail: Option<&'a [u8]>) -> Result<Self, OpenError> {
        let (extent, tail) = Extent::new(file, file.len() as u64, tail, false)?;
        Ok(Self { file, tail, extent })
    }

    /// Each record with its offset, in order, and each stretch of damage. Dumps' data is not
    /// looked at: [`data`](Self::data) checks it. Record types from later versions are skipped.
    pub fn records(&self) -> Records<'a> {
        Records { reader: *self, frames: self.extent.frames_from(0) }
    }

    /// The record at `offset`.
    pub fn record(&self, offset: u64) -> Result<Record<'a>, Error> {
        self.raw(offset).and_then(|raw| raw.record().ok()?).ok_or(damaged("the record is damaged"))
    }

    /// The dense row-major data of the dump at `offset`, once its checksums are found right.
    /// `None` if only a summary was stored.
    pub fn data(&self, offset: u64) -> Result<Option<Cow<'a, [u8]>>, Error> {
        let raw = self.raw(offset).ok_or(BAD_RECORD)?;
        match raw.holding()? {
            Holding::Nothing => raw.data().map(|_| None),
            Holding::Whole => raw.data().map(|data| Some(Cow::Borrowed(data))),
            Holding::Changes(spans) => self.rebuild(&spans).map(|bytes| Some(Cow::Owned(bytes))),
        }
    }

    /// Every position is found and checked first, so that damage costs no allocation.
    fn rebuild(&self, &Spans { offset, geometry, .. }: &Spans) -> Result<Vec<u8>, Error> {
        let mut found = Vec::new();
        let spans = |offset| match self.raw(offset)?.holding() {
            Ok(Holding::Changes(spans)) => Some(spans),
            _ => None,
        };
        trace(Place { offset, position: 0 }, geometry, spans, |holder, pieces| {
            let data = self.raw(holder.offset).and_then(|raw| raw.data().ok()).ok_or(BROKEN_CACHE)?;
            found.extend(pieces.iter().map(|piece| (*piece, data)));
            Ok(())
        })?;
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(geometry.byte_len()).map_err(|_| Error::new(Cause::Io, "out of memory"))?;
        bytes.resize(geometry.byte_len(), 0);
        found.iter().for_each(|(piece, data)| piece.copy(data, geometry, &mut bytes));
        Ok(bytes)
    }

    /// The bytes from `offset` to the end of the file or the tail that it is in.
    fn bytes_at(&self, offset: u64) -> &'a [u8] {
        let (bytes, start) =
            offset.checked_sub(self.extent.tail_offset).map_or((self.file, offset), |start| (self.tail, start));
        let left = self.extent.left(offset) as usize;
        if left == 0 { &[] } else { &bytes[start as usize..][..left] }
    }

    fn raw(&self, offset: u64) -> Option<Raw<'a>> {
        Raw::at(offset, self.bytes_at(offset)).filter(|raw| raw.frame.record_len() <= self.extent.left(offset))
    }
}

/// The iterator of [`Reader::records`].
#[derive(Clone, Debug)]
pub struct Records<'a> {
    reader: Reader<'a>,
    frames: Frames,
}

impl<'a> Iterator for Records<'a> {
    type Item = Result<(u64, Record<'a>), Damage>;

    fn next(&mut self) -> Option<Self::Item> {
        let Self { reader, frames } = self;
        loop {
            let found = frames.next(|offset, out| {
                out.copy_from_slice(&reader.bytes_at(offset)[..out.len()]);
                true
            });
            let (offset, frame) = match found? {
                Ok(found) => found,
                Err(damage) => return Some(Err(damage)),
            };
            if let Some(record) = Raw::new(offset, frame, reader.bytes_at(offset))?.record().transpose() {
                return Some(record.map(|record| (offset, record)));
            }
        }
    }
}
