//! One record's bytes, checked as they are used.

use xxhash_rust::xxh3::xxh3_64;

use super::damage::{BAD_RECORD, BROKEN_CACHE, Damage, damaged};
use super::head::{self, Storage};
use super::layout::{CHECKSUM_BYTES, FRAME_BYTES, Frame, record_type};
use super::rebuild::Spans;
use super::varint::Decoder;
use crate::store::Record;
use crate::value::Error;

/// `section` without the checksum at its end, if that is right.
pub fn checked(section: &[u8]) -> Option<&[u8]> {
    let (bytes, checksum) = section.split_last_chunk::<CHECKSUM_BYTES>()?;
    (xxh3_64(bytes) == u64::from_le_bytes(*checksum)).then_some(bytes)
}

/// How a dump's data is to be had.
pub enum Holding {
    /// Only a summary was stored.
    Nothing,
    /// It is the record's own.
    Whole,
    /// It is a cache, whose positions may be in earlier records.
    Changes(Spans),
}

/// A record whose frame is sound. A dump's data may be left out.
#[derive(Clone, Copy)]
pub struct Raw<'a> {
    offset: u64,
    pub frame: Frame,
    head: &'a [u8],
    data: &'a [u8],
}

impl<'a> Raw<'a> {
    /// `bytes` are those from `offset` on, and reach at least to the end of the head.
    pub fn at(offset: u64, bytes: &'a [u8]) -> Option<Self> {
        Self::new(offset, Frame::decode(bytes, offset)?, bytes)
    }

    /// The same, with the frame that they start with.
    pub fn new(offset: u64, frame: Frame, bytes: &'a [u8]) -> Option<Self> {
        let record = &bytes[..frame.record_len().min(bytes.len() as u64) as usize];
        let (start, data) = record.split_at_checked(usize::try_from(frame.data_start()).ok()?)?;
        Some(Self { offset, frame, head: &start[FRAME_BYTES..], data })
    }

    /// `None` for a type from a later version. A dump is never passed over in silence.
    #[inline(always)] // As `decode_dump`.
    pub fn record(&self) -> Result<Option<Record<'a>>, Damage> {
        let damage = |newer| Damage { offset: self.offset, length: self.frame.record_len(), torn: false, newer };
        let head = Decoder(checked(self.head).ok_or(damage(false))?);
        let record = match self.frame.record_type {
            record_type::DUMP => {
                let (entry, _) = head::decode_dump(head).ok_or(damage(false))?.ok_or(damage(true))?;
                return Ok(Some(Record::Dump(entry)));
            }
            record_type::START => head::decode_start(head).map(Record::Start).map(Some),
            record_type::FACT => head::decode_fact(head).map(|(key, value)| Some(Record::Fact { key, value })),
            record_type::DROPS => head::decode_drops(head).map(Record::Drops).map(Some),
            record_type::END => Some(Some(Record::End)),
            _ => Some(None),
        };
        checked(self.data).and(record).ok_or(damage(false))
    }

    /// Fails unless this is a dump whose stored size fits its dtype and shape.
    pub fn holding(&self) -> Result<Holding, Error> {
        let head = checked(self.head).filter(|_| self.frame.record_type == record_type::DUMP);
        let (entry, storage) = head.and_then(|head| head::decode_dump(Decoder(head))?).ok_or(BAD_RECORD)?;
        let (length, holding) = match storage {
            Storage::NoData => return Ok(Holding::Nothing),
            Storage::Whole => (self.frame.data_len, Holding::Whole),
            Storage::Changes(geometry, spans) => {
                let spans = Spans::new(self.offset, self.frame, geometry, spans).ok_or(BROKEN_CACHE)?;
                (geometry.byte_len() as u64, Holding::Changes(spans))
            }
        };
        let fits = entry.info.byte_len().is_none_or(|expected| expected as u64 == length);
        if fits { Ok(holding) } else { Err(damaged("the dump's data does not fit its shape")) }
    }

    /// The bytes that the record itself holds, if their checksum is right.
    pub fn data(&self) -> Result<&'a [u8], Error> {
        checked(self.data).ok_or(damaged("the dump's data fails its checksum"))
    }
}
