//! Turns dumps into records.

use core::fmt::Write;

use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

use super::cache_memory::CacheMemory;
use super::changes::{self, Changes};
use super::head::{self, Storage};
use super::hint::{CHECKED_WITHIN_FACT, STRAY_WRITE_FACT};
use super::layout::{Frame, record_type};
use super::output::{Output, Stream};
use super::staged_file::StagedFile;
use super::varint::Encoder;
use crate::platform::Dir;
use crate::store::{Drops, Entry, Put, Resources, Room, RunInfo, Store, Stored, Version};
use crate::value::{Cause, Error, Kind, Sink, Tensor};

/// Enough for a usual head. A longer one is encoded twice: to measure it, and to write it.
pub(crate) const HEAD_BUFFER: usize = 512;

/// Large data is hashed in pieces of this size, each while it is still in the processor's cache.
const HASH_PIECE: usize = 1 << 20;

/// A record's data.
enum Data<'a> {
    Slice(&'a [u8]),
    Pieces(usize, &'a mut dyn FnMut(Put<'_>) -> Result<(), Error>),
}

/// Whether a record is kept, and at whose cost.
enum Keep<'a> {
    Within(&'a mut Room),
    /// It says what became of the run, and so may use what is kept back for that.
    Always,
    UntilNextRecord,
}

pub(crate) struct Recording {
    output: Output,
    caches: CacheMemory,
    /// What the last record that will stay counts.
    reported: Drops,
    /// Counts that are newer than any record that will stay.
    unreported: Option<Drops>,
    has_taken_hints: bool,
    pub has_met_stray_write: bool,
}

impl Recording {
    fn new(output: Output, cache_memory: Option<&'static mut [u8]>) -> Self {
        Self {
            output,
            caches: CacheMemory::new(cache_memory),
            reported: Drops::new(),
            unreported: None,
            has_taken_hints: false,
            has_met_stray_write: false,
        }
    }

    pub fn create_in(folder: Dir, run: &RunInfo<'_>, version: Version, room: &mut Room) -> Result<Self, Error> {
        let mut this = Self::new(Output::File(StagedFile::create(folder, version)?), None);
        let started = this.start(run, room);
        if let Some(file) = this.output.file() {
            started.inspect_err(|_| file.discard())?;
        }
        Ok(this)
    }

    pub fn add_tail(&mut self, run_id: &str, room: &mut Room, scratch: &mut [u8]) {
        if let Some(file) = self.output.file() {
            file.add_tail(run_id, room, scratch);
        }
    }

    /// Nothing is written until [`start`](Self::start).
    pub fn over_sink(sink: &'static mut (dyn Sink + Send), cache_memory: &'static mut [u8]) -> Self {
        Self::new(Output::Stream(Stream::new(sink)), Some(cache_memory))
    }

    pub fn start(&mut self, run: &RunInfo<'_>, room: &mut Room) -> Result<(), Error> {
        self.write_plain(record_type::START, &|out| head::encode_start(out, run), Keep::Always)?;
        room.spend(self.output.len());
        Ok(())
    }

    fn write_plain(&mut self, record_type: u8, head: &dyn Fn(&mut Encoder<'_>), keep: Keep<'_>) -> Result<(), Error> {
        write_record(&mut self.output, record_type, head, Data::Slice(&[]), keep, &mut [0; 256])
    }

    #[cold]
    #[inline(never)] // Keeps its buffer off the stack of every other dump.
    pub fn note_stray_write(&mut self, found_in: &Entry<'_>, room: &mut Room) {
        let mut path = heapless::String::<336>::new();
        let _ = write!(path, "{}", found_in.path());
        self.has_met_stray_write = self.fact(STRAY_WRITE_FACT, &path, room).is_ok();
    }

    /// Writes the newest counts for good. If that fails, a file shows them until its next record.
    fn report_drops(&mut self, keep: Keep<'_>) -> Result<(), Error> {
        let Some(drops) = self.unreported else { return Ok(()) };
        let head = |out: &mut Encoder<'_>| head::encode_drops(out, &drops);
        self.write_plain(record_type::DROPS, &head, keep).inspect_err(|_| {
            let _ = self.write_plain(record_type::DROPS, &head, Keep::UntilNextRecord);
        })?;
        (self.reported, self.unreported) = (drops, None);
        Ok(())
    }
}

impl Store for Recording {
    fn dump(&mut self, entry: &Entry<'_>, data: Option<&Tensor<'_>>, with: Resources<'_>) -> Result<Stored, Error> {
        let Resources { room, scratch, raw_caches } = with;
        if self.unreported.is_some() {
            self.report_drops(Keep::Within(room))?;
        }
        if !self.has_taken_hints && entry.kind == Kind::Cache && data.and_then(Tensor::written).is_some() {
            self.fact(CHECKED_WITHIN_FACT.0, CHECKED_WITHIN_FACT.1, room)?;
            self.has_taken_hints = true;
        }
        let (head_buffer, scratch) = scratch.split_at_mut(HEAD_BUFFER);
        let offset = self.output.len();
        let mut write = |head: &dyn Fn(&mut Encoder<'_>), data: Data<'_>| {
            write_record(&mut self.output, record_type::DUMP, head, data, Keep::Within(room), head_buffer)
        };
        let Some(tensor) = data else {
            return write(&|out| head::encode_dump(out, entry, Storage::NoData, offset), Data::Slice(&[]))
                .map(|()| Stored::Plainly);
        };
        let mut stored = Stored::Plainly;
        if entry.kind == Kind::Cache && entry.form.is_binary() {
            let geometry = changes::geometry(tensor, raw_caches);
            if let Some(changes) =
                geometry.and_then(|geometry| Changes::find(&mut self.caches, entry, tensor, geometry, scratch))
            {
                let head = |out: &mut Encoder<'_>| {
                    head::encode_dump(out, entry, Storage::Changes(changes.geometry, &mut changes.spans()), offset);
                };
                write(&head, Data::Pieces(changes.new_bytes(), &mut |put| changes.put_new(tensor, scratch, put)))?;
                let is_first_stray = changes.has_stray_write && !self.has_met_stray_write;
                changes.commit(offset, entry.position);
                if is_first_stray {
                    self.note_stray_write(entry, room);
                }
                return Ok(stored);
            }
            if tensor.byte_len() > 0 && (raw_caches.is_some() || entry.info.tokens().is_some()) {
                stored = Stored::AsWholeCache;
            }
        }
        let mut pieces = |put: Put<'_>| tensor.for_each_piece(scratch, put);
        let data = tensor.dense_bytes().map_or(Data::Pieces(tensor.byte_len(), &mut pieces), Data::Slice);
        write(&|out| head::encode_dump(out, entry, Storage::Whole, offset), data).map(|()| stored)
    }

    fn fact(&mut self, key: &str, value: &str, room: &mut Room) -> Result<(), Error> {
        self.report_drops(Keep::Within(room))?;
        self.write_plain(record_type::FACT, &|out| head::encode_fact(out, key, value), Keep::Within(room))
    }

    fn drops(&mut self, drops: &Drops, room: &mut Room) -> Result<(), Error> {
        if *drops == self.reported {
            return Ok(());
        }
        self.unreported = Some(*drops);
        // If this fails, the count is kept for the next record or the end.
        let _ = self.report_drops(Keep::Within(room));
        // A sink can take nothing back, so without room it only hears of each new cause and each doubling.
        let has_new_cause = drops.iter().count() > self.reported.iter().count();
        let has_doubled = drops.total() / 2 >= self.reported.total();
        match self.output {
            Output::Stream(_) if has_new_cause || has_doubled => self.report_drops(Keep::Always),
            _ => Ok(()),
        }
    }

    fn end(&mut self) -> Result<(), Error> {
        self.report_drops(Keep::Always)?;
        self.write_plain(record_type::END, &|_| {}, Keep::Always)?;
        self.output.file().map_or(Ok(()), StagedFile::settle)
    }

    fn reopen(&mut self, root: Dir) -> Result<(), Error> {
        self.output.file().map_or(Ok(()), |file| file.reopen(root))
    }

    fn is_deleted(&self) -> bool {
        matches!(&self.output, Output::File(file) if file.is_deleted())
    }
}

fn write_record(
    output: &mut Output,
    record_type: u8,
    head: &dyn Fn(&mut Encoder<'_>),
    mut data: Data<'_>,
    keep: Keep<'_>,
    head_buffer: &mut [u8],
) -> Result<(), Error> {
    let mut discard = |_: &[u8]| Ok(());
    let mut measured = Encoder::new(head_buffer, &mut discard);
    head(&mut measured);
    let head_len = u32::try_from(measured.len())
        .map_err(|_| Error::new(Cause::TooLong, "the dump's description is over 4 GiB"))?;
    let data_len = match &data {
        Data::Slice(bytes) => bytes.len(),
        Data::Pieces(length, _) => *length,
    };
    let frame = Frame { record_type, head_len, data_len: data_len as u64 };
    let (offset, length) = (output.len(), frame.record_len());
    let mut fill = |put: Put<'_>| {
        put(&frame.encode(offset))?;
        match head_buffer.get(..head_len as usize) {
            Some(whole) => put_checksummed(&mut Data::Slice(whole), put),
            None => {
                let mut encode_again = |put: Put<'_>| {
                    let mut out = Encoder::new(head_buffer, put);
                    head(&mut out);
                    out.finish()
                };
                put_checksummed(&mut Data::Pieces(head_len as usize, &mut encode_again), put)
            }
        }?;
        put_checksummed(&mut data, put)
    };
    match keep {
        Keep::Within(room) => {
            room.check(length, length, offset + length)?;
            output.append(length, Some(room.spare(length, offset + length)), &mut fill).map(|()| room.spend(length))
        }
        Keep::Always => output.append(length, None, &mut fill),
        Keep::UntilNextRecord => output.file().map_or(Ok(()), |file| file.preview(length, &mut fill)),
    }
}

fn put_checksummed(data: &mut Data<'_>, put: Put<'_>) -> Result<(), Error> {
    let checksum = match data {
        Data::Slice(bytes) if bytes.len() <= HASH_PIECE => put(bytes).map(|()| xxh3_64(bytes))?,
        Data::Slice(bytes) => put_hashing(&mut |put| put(bytes), put)?,
        Data::Pieces(_, pieces) => put_hashing(*pieces, put)?,
    };
    put(&checksum.to_le_bytes())
}

#[inline(never)] // Keeps the hasher's state off the stack of small records.
fn put_hashing(pieces: super::Fill<'_>, put: Put<'_>) -> Result<u64, Error> {
    let mut hasher = Xxh3Default::new();
    pieces(&mut |bytes| bytes.chunks(HASH_PIECE).try_for_each(|piece| put(piece).map(|()| hasher.update(piece))))?;
    Ok(hasher.digest())
}
