//! Where expanded text goes.

use super::{Put, split_run};
use crate::value::{Cause, Error};

/// The caller's buffer. It takes pieces without failing, and reports an overflow at the end.
pub(super) struct Buffer<'a> {
    bytes: &'a mut [u8],
    /// What was put, which is more than `bytes` holds after an overflow.
    length: usize,
}

impl<'a> Buffer<'a> {
    pub fn new(bytes: &'a mut [u8]) -> Self {
        Self { bytes, length: 0 }
    }

    pub fn put(&mut self, piece: &[u8]) {
        let end = self.length.saturating_add(piece.len());
        if let Some(room) = self.bytes.get_mut(self.length..end) {
            room.copy_from_slice(piece);
        }
        self.length = end;
    }

    pub fn text(&self) -> Result<&[u8], Error> {
        self.bytes.get(..self.length).ok_or(DOES_NOT_FIT)
    }

    pub fn clear(&mut self) {
        self.length = 0;
    }

    /// The text. After an overflow the buffer is zeroed, so that no cut path is left in it.
    pub fn finish(self) -> Result<&'a [u8], Error> {
        if self.length > self.bytes.len() {
            return Err(self.abandon(DOES_NOT_FIT));
        }
        Ok(&self.bytes[..self.length])
    }

    pub fn abandon(self, error: Error) -> Error {
        self.bytes.fill(0);
        error
    }
}

pub(super) const DOES_NOT_FIT: Error = Error::new(Cause::TooLong, "the expanded template does not fit its buffer");

const OPENER_BYTES: usize = "$env{".len();
const MAX_NAME: usize = 255;

/// Holds text back while it may be the name of a variable, and drops the separators that follow a
/// missing argument.
pub(super) struct Output<'a> {
    put: Put<'a>,
    /// The variables that are open, outermost first, as in `$env{GPU_$env{RA`. Any other byte
    /// makes plain text of the innermost and so of them all, which keeps expansion linear.
    open: heapless::Vec<u8, { OPENER_BYTES + MAX_NAME }>,
    /// Bit 0: separators are being dropped. Above it, the same for each enclosing text, of which
    /// `open` has room for 52.
    dropping: u64,
    name_too_long: bool,
    /// Whether something that began like a variable has been kept as text.
    pub kept_variable: bool,
}

impl<'a> Output<'a> {
    pub fn new(put: Put<'a>) -> Self {
        Self { put, open: heapless::Vec::new(), dropping: 0, name_too_long: false, kept_variable: false }
    }

    pub fn put(&mut self, mut piece: &[u8]) {
        if self.dropping & 1 == 1 {
            piece = split_run(piece, |byte| matches!(byte, b'-' | b'/' | b'_')).1;
            self.dropping &= !u64::from(!piece.is_empty());
        }
        if !self.open.is_empty() {
            if piece.iter().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_')) {
                return self.hold(piece);
            }
            self.release();
        }
        if !piece.is_empty() {
            (self.put)(piece);
        }
    }

    pub fn drop_separators(&mut self) {
        self.dropping |= 1;
    }

    pub fn open_variable(&mut self, opener: &[u8]) {
        self.hold(opener);
        self.dropping <<= 1;
    }

    /// Ends the innermost variable at a `}`, and returns its name and whether it takes the `%`
    /// that follows. `None` if the brace is only text.
    pub fn close_variable(&mut self, percent_follows: bool) -> Option<(heapless::Vec<u8, MAX_NAME>, bool)> {
        let name_start = self.open.iter().rposition(|&byte| byte == b'{')? + 1;
        let start = name_start.checked_sub(OPENER_BYTES)?;
        let needs_percent = self.open[start] == b'%';
        let name = heapless::Vec::from_slice(&self.open[name_start..]).ok()?;
        if name.is_empty() || needs_percent && !percent_follows {
            return None;
        }
        self.open.truncate(start);
        self.dropping >>= 1;
        Some((name, needs_percent))
    }

    pub fn finish(&mut self) -> Result<(), Error> {
        if self.name_too_long {
            return Err(Error::new(Cause::TooLong, "a variable's name in the template is over 255 bytes"));
        }
        if !self.open.is_empty() {
            self.release();
        }
        Ok(())
    }

    fn hold(&mut self, piece: &[u8]) {
        self.name_too_long |= self.open.extend_from_slice(piece).is_err();
    }

    fn release(&mut self) {
        (self.put)(&self.open);
        self.open.clear();
        self.dropping = 0;
        self.kept_variable = true;
    }
}
