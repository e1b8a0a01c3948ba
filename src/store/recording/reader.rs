//! Reads a recording from memory. It does no I/O, and trusts no length.

use core::fmt;
use std::borrow::Cow;

use xxhash_rust::xxh3::xxh3_64;

use super::head::{self, Storage};
use super::layout::{CHECKSUM_BYTES, FRAME_BYTES, Frame, HEADER_BYTES, VERSION, header, record_type, tail};
use super::rebuild::Cache;
use super::varint::Decoder;
use crate::store::Record;
use crate::value::{Cause, Error};

pub(super) const fn damaged(message: &'static str) -> Error {
    Error::new(Cause::Damaged, message)
}

/// Why a file cannot be read as a recording at all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OpenError {
    /// It does not start as a recording does.
    NotARecording,
    /// It has this format version, which is newer than the reader.
    NewerVersion(u32),
}

impl fmt::Display for OpenError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotARecording => f.write_str("this is not an llmdump recording"),
            Self::NewerVersion(version) => {
                write!(
                    f,
                    "the recording has format version {version}, and this llmdump reads up to {VERSION}: update it"
                )
            }
        }
    }
}

impl core::error::Error for OpenError {}

/// Bytes that hold no readable record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Damage {
    /// Where they start.
    pub offset: u64,
    /// How many there are; 0 for a tail that could not be used.
    pub length: u64,
    /// The file ends in the middle of a record here, as when the process died while writing it.
    pub torn: bool,
    /// They are a sound dump, but of a kind, form or storage that only a later version knows.
    pub newer: bool,
}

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
    /// The offset at which `tail` goes on; never inside `file`.
    tail_offset: u64,
    tail: &'a [u8],
    /// There is a tail that claims to have records, but is damaged or of another run.
    has_bad_tail: bool,
}

impl fmt::Debug for Reader<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").field("bytes", &self.end()).finish_non_exhaustive()
    }
}

/// A record whose frame is sound and whose bytes are all there.
#[derive(Clone, Copy)]
pub(super) struct Raw<'a> {
    frame: Frame,
    head: &'a [u8],
    data: &'a [u8],
}

/// `section` without the checksum at its end, if that is right.
fn checked(section: &[u8]) -> Option<&[u8]> {
    let (bytes, checksum) = section.split_last_chunk::<CHECKSUM_BYTES>()?;
    (xxh3_64(bytes) == u64::from_le_bytes(*checksum)).then_some(bytes)
}

fn check_length(expected: Option<usize>, length: usize) -> Result<(), Error> {
    if expected.is_none_or(|expected| expected == length) {
        return Ok(());
    }
    Err(damaged("the dump's data does not fit its shape"))
}

impl<'a> Raw<'a> {
    /// `Some(None)` for a type, or a sort of dump, from a later version.
    #[inline(always)] // As `decode_dump`.
    fn record(&self) -> Option<Option<Record<'a>>> {
        let head = Decoder(checked(self.head)?);
        let record = match self.frame.record_type {
            record_type::DUMP => return Some(head::decode_dump(head)?.map(|(entry, _)| Record::Dump(entry))),
            record_type::START => Some(Record::Start(head::decode_start(head)?)),
            record_type::FACT => Some(head::decode_fact(head).map(|(key, value)| Record::Fact { key, value })?),
            record_type::DROPS => Some(Record::Drops(head::decode_drops(head)?)),
            record_type::END => Some(Record::End),
            _ => None,
        };
        checked(self.data).map(|_| record)
    }

    /// How a dump is stored, and how many bytes its dtype and shape call for.
    pub fn storage(&self) -> Option<(Storage<Decoder<'a>>, Option<usize>)> {
        let head = checked(self.head).filter(|_| self.frame.record_type == record_type::DUMP)?;
        head::decode_dump(Decoder(head))?.map(|(entry, storage)| (storage, entry.info.byte_len()))
    }

    pub fn data(&self) -> Option<&'a [u8]> {
        checked(self.data)
    }
}

impl<'a> Reader<'a> {
    /// Takes the bytes of `recording.llmdump`, and of `recording.llmdump.tail` if there is one.
    /// A tail from another run counts as damage. Of a live run, copy the tail first.
    pub fn new(file: &'a [u8], tail: Option<&'a [u8]>) -> Result<Self, OpenError> {
        let mut reader = Self { file, tail_offset: file.len() as u64, tail: &[], has_bad_tail: false };
        let start = &file[..file.len().min(HEADER_BYTES)];
        if !header(VERSION).starts_with(start) {
            let version = start.get(8..).and_then(<[u8]>::first_chunk).map_or(0, |bytes| u32::from_le_bytes(*bytes));
            if version > VERSION && start == header(version) {
                return Err(OpenError::NewerVersion(version));
            }
            // With a sound record after it, the header is only damaged.
            reader.frame_at(HEADER_BYTES as u64).ok_or(OpenError::NotARecording)?;
        }
        let has_records =
            |tail: &&[u8]| tail.get(tail::LENGTH_AT..tail::HEADER_BYTES).is_some_and(|length| length[..4] != [0; 4]);
        match tail.filter(has_records).map(|tail| reader.read_tail(tail)) {
            Some(None) => reader.has_bad_tail = true,
            Some(Some((offset, records))) if offset + records.len() as u64 > file.len() as u64 => {
                (reader.file, reader.tail_offset, reader.tail) =
                    (&file[..offset.min(file.len() as u64) as usize], offset, records);
            }
            // A file that reaches the tail's end has had those records drained into it since.
            _ => {}
        }
        Ok(reader)
    }

    fn read_tail(&self, bytes: &'a [u8]) -> Option<(u64, &'a [u8])> {
        let (header, records) = bytes.split_first_chunk::<{ tail::HEADER_BYTES }>()?;
        let run = u64::from_le_bytes(*header[tail::RUN_AT..].first_chunk()?);
        let offset = u64::from_le_bytes(*header[tail::BASE_AT..].first_chunk()?);
        let stored_length = u32::from_le_bytes(*header[tail::LENGTH_AT..].first_chunk()?);
        let length = (stored_length << 1 >> 1) as usize;
        let is_foreign =
            matches!(self.record(HEADER_BYTES as u64), Ok(Record::Start(info)) if xxh3_64(info.id.as_bytes()) != run);
        // Its first frame vouches for the offset, unless the file ends just there anyway.
        let is_placed = Frame::decode(records, offset).is_some() || offset == self.file.len() as u64;
        let is_sound =
            header.starts_with(tail::MAGIC) && tail::with_parity(length) == stored_length && offset < 1 << 63;
        (is_sound && is_placed && !is_foreign).then_some((offset, &records[..records.len().min(length)]))
    }

    /// Each record with its offset, in order, and each stretch of damage. Dumps' data is not
    /// looked at: [`data`](Self::data) checks it. Record types from later versions are skipped.
    pub fn records(&self) -> Records<'a> {
        self.records_from(0)
    }

    /// As [`records`](Self::records), from the record at `offset` on, so that threads can share a long scan.
    #[doc(hidden)]
    pub fn records_from(&self, offset: u64) -> Records<'a> {
        Records { reader: *self, offset }
    }

    /// The record at `offset`.
    pub fn record(&self, offset: u64) -> Result<Record<'a>, Error> {
        self.raw(offset).and_then(|raw| raw.record()?).ok_or(damaged("the record is damaged"))
    }

    /// The dense row-major data of the dump at `offset`, once its checksums are found right.
    /// `None` if only a summary was stored.
    pub fn data(&self, offset: u64) -> Result<Option<Cow<'a, [u8]>>, Error> {
        let (raw, storage, expected) = self.dump_at(offset)?;
        if matches!(storage, Storage::Changes(..)) {
            return self.cache(offset)?.map(|cache| cache.to_vec().map(Cow::Owned)).transpose();
        }
        let data = raw.data().ok_or(damaged("the dump's data fails its checksum"))?;
        match storage {
            Storage::NoData => Ok(None),
            _ => check_length(expected, data.len()).map(|()| Some(Cow::Borrowed(data))),
        }
    }

    /// The dump at `offset`, checked, if it is a cache that is stored by its changes: for a caller
    /// that has a better place to rebuild it in than the heap.
    #[doc(hidden)]
    pub fn cache(&self, offset: u64) -> Result<Option<Cache<'a>>, Error> {
        let (_, Storage::Changes(geometry, _), expected) = self.dump_at(offset)? else { return Ok(None) };
        check_length(expected, geometry.positions * geometry.position_bytes())?;
        Cache::gather(self, offset, geometry).map(Some)
    }

    /// Whether [`data`](Self::data) would give `Ok(None)`, without the cost of reading any that there is.
    #[doc(hidden)]
    pub fn has_no_data(&self, offset: u64) -> bool {
        matches!(self.dump_at(offset), Ok((raw, Storage::NoData, _)) if raw.data().is_some())
    }

    fn dump_at(&self, offset: u64) -> Result<(Raw<'a>, Storage<Decoder<'a>>, Option<usize>), Error> {
        let found = self.raw(offset).and_then(|raw| raw.storage().map(|(storage, length)| (raw, storage, length)));
        found.ok_or(damaged("the dump's record is damaged"))
    }

    /// The bytes that the record at `offset` itself holds (of a cache, only the new positions),
    /// unchecked. They serve a quick search, whose find [`data`](Self::data) must then confirm.
    #[doc(hidden)]
    pub fn unchecked_bytes(&self, offset: u64) -> Option<&'a [u8]> {
        Some(self.raw(offset)?.data.split_last_chunk::<CHECKSUM_BYTES>()?.0)
    }

    fn end(&self) -> u64 {
        self.tail_offset + self.tail.len() as u64
    }

    /// The bytes from `offset` to the end of the file or the tail that it is in.
    fn bytes_at(&self, offset: u64) -> &'a [u8] {
        let (bytes, start) =
            offset.checked_sub(self.tail_offset).map_or((self.file, offset), |start| (self.tail, start));
        usize::try_from(start).ok().and_then(|start| bytes.get(start..)).unwrap_or_default()
    }

    fn frame_at(&self, offset: u64) -> Option<Frame> {
        Frame::decode(self.bytes_at(offset), offset)
    }

    pub(super) fn raw(&self, offset: u64) -> Option<Raw<'a>> {
        let frame = self.frame_at(offset)?;
        let body = self.bytes_at(offset).get(FRAME_BYTES..usize::try_from(frame.record_len()).ok()?)?;
        let (head, data) = body.split_at_checked((frame.head_len as usize).checked_add(CHECKSUM_BYTES)?)?;
        Some(Raw { frame, head, data })
    }

    /// The next sound frame after `offset`, or the end of the file or the tail.
    fn resynchronize(&self, offset: u64) -> u64 {
        let bytes = self.bytes_at(offset);
        let next = (1..bytes.len()).find(|&skip| Frame::decode(&bytes[skip..], offset + skip as u64).is_some());
        next.map_or_else(|| self.segment_end(offset), |skip| offset + skip as u64)
    }

    fn segment_end(&self, offset: u64) -> u64 {
        if offset < self.tail_offset { self.tail_offset } else { self.end() }
    }
}

/// The iterator of [`Reader::records`].
#[derive(Clone, Debug)]
pub struct Records<'a> {
    reader: Reader<'a>,
    offset: u64,
}

impl<'a> Iterator for Records<'a> {
    type Item = Result<(u64, Record<'a>), Damage>;

    fn next(&mut self) -> Option<Self::Item> {
        let reader = self.reader;
        while self.offset < reader.end() {
            let offset = self.offset;
            let mut newer = false;
            let (next, torn) = if offset == 0 {
                self.offset = HEADER_BYTES as u64;
                if reader.file.starts_with(&header(VERSION)) {
                    continue;
                }
                (self.offset.min(reader.end()), reader.end() < self.offset)
            } else if let Some(raw) = reader.raw(offset) {
                self.offset += raw.frame.record_len();
                match raw.record() {
                    Some(Some(record)) => return Some(Ok((offset, record))),
                    Some(None) if raw.frame.record_type != record_type::DUMP => continue,
                    // A dump is never passed over in silence.
                    unreadable => newer = unreadable.is_some(),
                }
                (self.offset, false)
            } else if reader.frame_at(offset).is_some() || reader.bytes_at(offset).len() < FRAME_BYTES {
                (reader.segment_end(offset), true)
            } else {
                (reader.resynchronize(offset), false)
            };
            self.offset = next;
            return Some(Err(Damage { offset, length: next - offset, torn, newer }));
        }
        core::mem::take(&mut self.reader.has_bad_tail).then_some(Err(Damage {
            offset: reader.end(),
            length: 0,
            torn: false,
            newer: false,
        }))
    }
}
