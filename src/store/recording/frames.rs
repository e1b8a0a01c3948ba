//! Finds where a recording's records lie. The caller reads the bytes, from memory or from a file.

use xxhash_rust::xxh3::xxh3_64;

use super::damage::{Damage, OpenError};
use super::layout::{FRAME_BYTES, Frame, HEADER_BYTES, VERSION, header, tail};
use super::raw::Raw;
use crate::store::{Record, Version};

/// How far a recording's file reaches, and where its tail goes on.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    file_end: u64,
    /// Never before `file_end`.
    pub tail_offset: u64,
    end: u64,
    has_header: bool,
    /// There is a tail that claims to have records, but is damaged or of another run.
    has_bad_tail: bool,
    /// The run goes on in the parts beside this file.
    pub has_parts: bool,
}

impl Extent {
    /// `start` holds at least the first record of the file, which has `length` bytes. Also gives the tail's records.
    /// The root of a run in parts is refused, unless the caller `reads_parts`.
    pub fn new<'a>(
        start: &[u8],
        length: u64,
        tail: Option<&'a [u8]>,
        reads_parts: bool,
    ) -> Result<(Self, &'a [u8]), OpenError> {
        let (found, first) = start.split_at(start.len().min(HEADER_BYTES));
        let has_parts = reads_parts && found == header(Version::InParts as u32);
        if !has_parts && !header(VERSION).starts_with(found) {
            let version = found.get(8..).and_then(<[u8]>::first_chunk).map_or(0, |bytes| u32::from_le_bytes(*bytes));
            if version > VERSION && found == header(version) {
                return Err(OpenError::NewerVersion(version));
            }
            // With a sound record after it, the header is only damaged.
            Frame::decode(first, HEADER_BYTES as u64).ok_or(OpenError::NotARecording)?;
        }
        let has_records =
            |tail: &&[u8]| tail.get(tail::LENGTH_AT..tail::HEADER_BYTES).is_some_and(|length| length[..4] != [0; 4]);
        let tail = tail.filter(has_records).map(|tail| read_tail(tail, first, length));
        let (has_header, has_bad_tail) = (has_parts || found == header(VERSION), tail == Some(None));
        // A file that reaches the tail's end has had those records drained into it since.
        let (tail_offset, records) =
            tail.flatten().filter(|(offset, records)| offset + records.len() as u64 > length).unwrap_or((length, &[]));
        let (file_end, end) = (length.min(tail_offset), tail_offset + records.len() as u64);
        Ok((Self { file_end, tail_offset, end, has_header, has_bad_tail, has_parts }, records))
    }

    /// How many bytes lie between `offset` and the end of the file or the tail that it is in.
    pub fn left(&self, offset: u64) -> u64 {
        if offset < self.tail_offset { self.file_end } else { self.end }.saturating_sub(offset)
    }

    /// The frames from `offset` on, which is 0 or where a record starts.
    pub fn frames_from(self, offset: u64) -> Frames {
        Frames { extent: self, offset }
    }
}

/// Where the tail's records belong, and those. `first` starts with the file's first record.
fn read_tail<'a>(bytes: &'a [u8], first: &[u8], file_length: u64) -> Option<(u64, &'a [u8])> {
    let (header, records) = bytes.split_first_chunk::<{ tail::HEADER_BYTES }>()?;
    let run = u64::from_le_bytes(*header[tail::RUN_AT..].first_chunk()?);
    let offset = u64::from_le_bytes(*header[tail::BASE_AT..].first_chunk()?);
    let stored_length = u32::from_le_bytes(*header[tail::LENGTH_AT..].first_chunk()?);
    let length = (stored_length << 1 >> 1) as usize;
    let start = Raw::at(HEADER_BYTES as u64, first).and_then(|raw| raw.record().ok()?);
    let is_foreign = matches!(start, Some(Record::Start(info)) if xxh3_64(info.id.as_bytes()) != run);
    // Its first frame vouches for the offset, unless the file ends just there anyway.
    let is_placed = Frame::decode(records, offset).is_some() || offset == file_length;
    let is_sound = header.starts_with(tail::MAGIC) && tail::with_parity(length) == stored_length && offset < 1 << 63;
    (is_sound && is_placed && !is_foreign).then_some((offset, &records[..records.len().min(length)]))
}

/// A walk over the records whose bytes are all there, and over the damage between them.
#[derive(Clone, Debug)]
pub struct Frames {
    extent: Extent,
    offset: u64,
}

impl Frames {
    /// `read` fills a buffer with the bytes at an offset, which are [`Extent::left`], and says whether it could.
    pub fn next(&mut self, mut read: impl FnMut(u64, &mut [u8]) -> bool) -> Option<Result<(u64, Frame), Damage>> {
        if self.offset == 0 && self.extent.has_header {
            self.offset = HEADER_BYTES as u64;
        }
        let (offset, Extent { tail_offset, end, .. }) = (self.offset, self.extent);
        if offset >= end {
            let bad_tail = Damage { offset: end, length: 0, torn: false, newer: false };
            return core::mem::take(&mut self.extent.has_bad_tail).then_some(Err(bad_tail));
        }
        let (left, part_end) = (self.extent.left(offset), if offset < tail_offset { tail_offset } else { end });
        let mut bytes = [0; FRAME_BYTES];
        let (next, torn) = if offset == 0 {
            (end.min(HEADER_BYTES as u64), end < HEADER_BYTES as u64)
        } else if left < FRAME_BYTES as u64 || !read(offset, &mut bytes) {
            (part_end, true)
        } else {
            match Frame::decode(&bytes, offset) {
                Some(frame) if frame.record_len() <= left => {
                    self.offset += frame.record_len();
                    return Some(Ok((offset, frame)));
                }
                Some(_) => (part_end, true),
                None => (find_frame(offset + 1, offset + left, read).unwrap_or(part_end), false),
            }
        };
        self.offset = next;
        Some(Err(Damage { offset, length: next - offset, torn, newer: false }))
    }
}

/// The first sound frame that lies within `from..to`.
pub fn find_frame(mut from: u64, to: u64, mut read: impl FnMut(u64, &mut [u8]) -> bool) -> Option<u64> {
    let mut buffer = [0; 4096];
    while to.saturating_sub(from) >= FRAME_BYTES as u64 {
        let bytes = &mut buffer[..(to - from).min(4096) as usize];
        read(from, bytes).then_some(())?;
        let mut frames = (from..).zip(bytes.windows(FRAME_BYTES));
        if let Some((offset, _)) = frames.find(|(offset, frame)| Frame::decode(frame, *offset).is_some()) {
            return Some(offset);
        }
        from += (bytes.len() - FRAME_BYTES + 1) as u64;
    }
    None
}
