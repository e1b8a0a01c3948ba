//! Turns many small pieces into few writes.

use core::fmt::{self, Display, Write};

use crate::platform::File;
use crate::value::{Cause, Error};

/// Writes to a file from some offset on. Nothing is certain to be there until [`finish`](Self::finish).
pub(super) struct Buffered<'a> {
    file: &'a File,
    offset: u64,
    buffer: &'a mut [u8],
    filled: usize,
}

impl<'a> Buffered<'a> {
    pub fn new(file: &'a File, offset: u64, buffer: &'a mut [u8]) -> Self {
        Self { file, offset, buffer, filled: 0 }
    }

    pub fn put(&mut self, bytes: &[u8]) -> Result<(), Error> {
        if bytes.len() > self.buffer.len() - self.filled {
            self.flush()?;
        }
        match self.buffer.get_mut(self.filled..self.filled + bytes.len()) {
            Some(space) => {
                space.copy_from_slice(bytes);
                self.filled += bytes.len();
            }
            None => {
                self.file.write_at(self.offset, bytes)?;
                self.offset += bytes.len() as u64;
            }
        }
        Ok(())
    }

    pub fn put_text(&mut self, text: &dyn Display) -> Result<(), Error> {
        let mut failure = Error::new(Cause::Io, "text could not be formatted");
        write!(Pieces(&mut |piece| self.put(piece.as_bytes()).map_err(|error| failure = error).is_ok()), "{text}")
            .map_err(|_| failure)
    }

    fn flush(&mut self) -> Result<(), Error> {
        self.file.write_at(self.offset, &self.buffer[..self.filled])?;
        self.offset += core::mem::take(&mut self.filled) as u64;
        Ok(())
    }

    /// Returns the offset after the last byte.
    pub fn finish(mut self) -> Result<u64, Error> {
        self.flush().map(|()| self.offset)
    }
}

/// How many bytes `text` has.
pub(super) fn text_len(text: &dyn Display) -> u64 {
    let mut length = 0;
    let mut count = |piece: &str| {
        length += piece.len() as u64;
        true
    };
    let _ = write!(Pieces(&mut count), "{text}");
    length
}

struct Pieces<'a>(&'a mut dyn FnMut(&str) -> bool);

impl Write for Pieces<'_> {
    fn write_str(&mut self, piece: &str) -> fmt::Result {
        if (self.0)(piece) { Ok(()) } else { Err(fmt::Error) }
    }
}
