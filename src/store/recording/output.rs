//! Where a recording's records go: a file, or the program's own sink.

use super::Fill;
use super::layout::{HEADER_BYTES, VERSION, header};
use super::staged_file::StagedFile;
use crate::value::{Error, Sink, write_all};

pub(super) enum Output {
    File(StagedFile),
    Stream(Stream),
}

impl Output {
    /// The offset of the next record.
    pub fn len(&self) -> u64 {
        match self {
            Self::File(file) => file.len(),
            Self::Stream(stream) => stream.next_record,
        }
    }

    pub fn append(&mut self, length: u64, spare: Option<u64>, fill: Fill<'_>) -> Result<(), Error> {
        match self {
            Self::File(file) => file.append(length, spare, fill),
            Self::Stream(stream) => stream.append(length, fill),
        }
    }

    pub fn file(&mut self) -> Option<&mut StagedFile> {
        match self {
            Self::File(file) => Some(file),
            Self::Stream(_) => None,
        }
    }
}

/// A sink, which cannot take back what a failed record left.
pub(super) struct Stream {
    sink: &'static mut (dyn Sink + Send),
    taken: u64,
    /// Past `taken` while the header, or the rest of a failed record, is still owed.
    next_record: u64,
}

impl Stream {
    pub fn new(sink: &'static mut (dyn Sink + Send)) -> Self {
        Self { sink, taken: 0, next_record: HEADER_BYTES as u64 }
    }

    fn append(&mut self, length: u64, fill: Fill<'_>) -> Result<(), Error> {
        if self.taken < HEADER_BYTES as u64 {
            write_all(self.sink, &header(VERSION)[self.taken as usize..], &mut self.taken)?;
        }
        // Readers step over a record by its length, so a failed one is filled up with zeros.
        while self.taken < self.next_record {
            let owed = (self.next_record - self.taken).min(64) as usize;
            write_all(self.sink, &[0; 64][..owed], &mut self.taken)?;
        }
        let start = self.taken;
        let result = fill(&mut |bytes| write_all(self.sink, bytes, &mut self.taken));
        if self.taken > start {
            self.next_record = start + length;
        }
        result
    }
}
