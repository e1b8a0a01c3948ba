//! A recording's file, behind a shared mapping that makes small records cheap and still lets
//! them outlive the process.

use xxhash_rust::xxh3::xxh3_64;

use super::layout::{header, tail};
use super::{FILE_NAME, Fill, TAIL_NAME};
use crate::platform::{Dir, File, Memory};
use crate::store::buffered::Buffered;
use crate::store::{Room, Version};
use crate::value::{Cause, Error};

/// Small enough to stay in a core's own cache, and large enough that a drain's fixed cost is lost.
const TAIL_BYTES: usize = 256 << 10;
const SMALLEST_TAIL: usize = 4 << 10;
/// From this length on, a copy into the tail costs more than the system calls that it saves.
const DIRECT_FROM: u64 = 64 << 10;
/// Left free by dumps, so that drops can be counted while the disk is full.
const SLACK: usize = 1024;
const RESERVE_AHEAD: u64 = 8 << 20;

pub(super) struct StagedFile {
    folder: Dir,
    file: File,
    /// The length of the file's whole records.
    drained: u64,
    /// Blocks are set aside up to here.
    reserved: u64,
    /// How far ahead they may be.
    spare: u64,
    /// A failed write left bytes after `drained`, and could not take them back.
    has_debris: bool,
    /// The record after `drained` is one that the next is to overwrite.
    has_preview: bool,
    /// `None` after the end, or where it could not be made: each record is then written at once.
    tail: Option<Memory>,
    staged: usize,
}

impl StagedFile {
    pub fn create(folder: Dir, version: Version) -> Result<Self, Error> {
        let file = folder
            .create_file(FILE_NAME)?
            .ok_or(Error::new(Cause::BadFolder, "the folder already holds a recording"))?;
        let mut this = Self {
            folder,
            file,
            drained: 0,
            reserved: 0,
            spare: 0,
            has_debris: false,
            has_preview: false,
            tail: None,
            staged: 0,
        };
        let header = header(version as u32);
        this.file.write_at(0, &header).inspect_err(|_| this.discard())?;
        this.drained = header.len() as u64;
        Ok(this)
    }

    /// Removes a file that never became a run.
    pub fn discard(&self) {
        let _ = self.folder.remove_file(FILE_NAME);
    }

    /// Starts staging, if there is room. `zeros` is scratch space.
    pub fn add_tail(&mut self, run_id: &str, room: &mut Room, zeros: &mut [u8]) {
        let length = room.for_staging().min(TAIL_BYTES as u64);
        if length < SMALLEST_TAIL as u64 || room.check(length, length, length).is_err() {
            return;
        }
        let Ok(Some(file)) = self.folder.create_file(TAIL_NAME) else { return };
        // Written out, because only blocks that exist cannot fail a store with SIGBUS.
        zeros.fill(0);
        let written = file.write_at(0, tail::MAGIC).and_then(|()| {
            (tail::MAGIC.len() as u64..length)
                .step_by(zeros.len())
                .try_for_each(|offset| file.write_at(offset, &zeros[..zeros.len().min((length - offset) as usize)]))
        });
        match written.and_then(|()| Memory::of_file(&file, length as usize)) {
            Ok(mut memory) => {
                memory[tail::RUN_AT..][..8].copy_from_slice(&xxh3_64(run_id.as_bytes()).to_le_bytes());
                self.tail = Some(memory);
                room.add_staging(length);
            }
            Err(_) => drop(self.folder.remove_file(TAIL_NAME)),
        }
    }

    pub fn len(&self) -> u64 {
        self.drained + self.staged as u64
    }

    /// The tail needs no descriptor.
    pub fn reopen(&mut self, folder: Dir) -> Result<(), Error> {
        (self.file, self.folder) = (folder.reopen_file(FILE_NAME)?, folder);
        Ok(())
    }

    pub fn is_deleted(&self) -> bool {
        self.file.is_deleted()
    }

    fn capacity(&self) -> usize {
        self.tail.as_ref().map_or(0, |tail| tail.len() - tail::HEADER_BYTES)
    }

    /// Adds a record of `length` bytes, which `fill` supplies. `spare` is how much more the run has
    /// room for after it, or `None` for a record that must be kept, which may use the slack.
    pub fn append(&mut self, length: u64, spare: Option<u64>, fill: Fill<'_>) -> Result<(), Error> {
        self.spare = spare.unwrap_or(0);
        self.clear_debris()?;
        let usable = self.capacity().saturating_sub(spare.map_or(0, |_| SLACK)) as u64;
        if length >= DIRECT_FROM || length > usable || self.has_preview {
            return self.write_directly(length, fill);
        }
        if self.staged as u64 + length > usable {
            self.drain()?;
        }
        self.stage(length as usize, fill)?;
        self.staged += length as usize;
        Ok(())
    }

    /// Shows a record to readers until the next one, which must be no shorter, takes its place. In the
    /// file one call swaps them, so a death leaves one or the other. The tail serves on a full disk.
    pub fn preview(&mut self, length: u64, fill: Fill<'_>) -> Result<(), Error> {
        match self.clear_debris().and_then(|()| self.write_directly(length, fill)) {
            Ok(()) => (self.drained, self.has_preview) = (self.drained - length, true),
            Err(_) if self.staged as u64 + length <= self.capacity() as u64 => self.stage(length as usize, fill)?,
            Err(error) => return Err(error),
        }
        Ok(())
    }

    fn clear_debris(&mut self) -> Result<(), Error> {
        if self.has_debris {
            self.file.truncate(self.drained)?;
            self.has_debris = false;
        }
        Ok(())
    }

    fn stage(&mut self, length: usize, fill: Fill<'_>) -> Result<(), Error> {
        let Some(memory) = &mut self.tail else { return Ok(()) };
        memory.publish(tail::LENGTH_AT, tail::with_parity(self.staged));
        if self.staged == 0 {
            memory[tail::BASE_AT..][..8].copy_from_slice(&self.drained.to_le_bytes());
        }
        let mut space = &mut memory[tail::HEADER_BYTES + self.staged..][..length];
        fill(&mut |bytes| {
            let next =
                space.split_off_mut(..bytes.len()).ok_or(Error::new(Cause::Io, "a record outgrew its length"))?;
            next.copy_from_slice(bytes);
            Ok(())
        })?;
        memory.publish(tail::LENGTH_AT, tail::with_parity(self.staged + length));
        Ok(())
    }

    /// If this fails, the tail still has the records, and the file at most a start of the same bytes.
    fn drain(&mut self) -> Result<(), Error> {
        self.reserve(self.staged as u64);
        let Some(memory) = self.tail.as_mut().filter(|_| self.staged > 0) else { return Ok(()) };
        self.file.write_at(self.drained, &memory[tail::HEADER_BYTES..][..self.staged])?;
        memory.publish(tail::LENGTH_AT, 0);
        self.drained += core::mem::take(&mut self.staged) as u64;
        Ok(())
    }

    #[inline(never)] // Keeps its buffer off the stack of staged records.
    fn write_directly(&mut self, length: u64, fill: Fill<'_>) -> Result<(), Error> {
        self.drain()?;
        self.reserve(length);
        let mut small = [0; 1024];
        let buffer = match &mut self.tail {
            Some(memory) if length > small.len() as u64 => {
                memory.publish(tail::LENGTH_AT, 0);
                let end = memory.len().min(DIRECT_FROM as usize / 2);
                &mut memory[tail::HEADER_BYTES..end]
            }
            _ => &mut small[..],
        };
        self.has_preview = false;
        let mut out = Buffered::new(&self.file, self.drained, buffer);
        match fill(&mut |bytes| out.put(bytes)).and_then(|()| out.finish()) {
            Ok(end) => self.drained = end,
            Err(error) => {
                (self.has_debris, self.reserved) = (true, self.drained);
                let _ = self.clear_debris();
                return Err(error);
            }
        }
        Ok(())
    }

    /// Sets blocks aside for `length` more bytes, and a share of the file's length beyond them.
    fn reserve(&mut self, length: u64) {
        let end = self.drained + length;
        if end > self.reserved && length >= DIRECT_FROM {
            self.reserved = end + (self.drained / 16).min(RESERVE_AHEAD).min(self.spare);
            self.file.reserve(self.drained, self.reserved - self.drained);
        }
    }

    /// Leaves the one file, with no slack.
    pub fn settle(&mut self) -> Result<(), Error> {
        self.drain()?;
        if core::mem::take(&mut self.reserved) > self.drained {
            self.file.truncate(self.drained)?;
        }
        self.tail.take().map_or(Ok(()), |_| self.folder.remove_file(TAIL_NAME))
    }
}
