//! Hands text back to C.

use core::ffi::c_char;
use core::fmt::{self, Display, Write};
use core::mem::MaybeUninit;

use llmdump::{Cause, Error};

use crate::argument::{slice_mut, zeroed};

/// A caller's buffer. It ends up with the whole result and a NUL, or with an empty string.
pub(crate) struct Output<'a> {
    buffer: &'a mut [MaybeUninit<u8>],
    reported_length: Option<&'a mut MaybeUninit<usize>>,
    /// Goes on counting past the end of the buffer.
    length: usize,
}

impl Output<'_> {
    /// Empties the buffer, so that it holds a string whatever fails later.
    ///
    /// # Safety
    /// `buffer, capacity, length` is an output, for as long as the result lives.
    pub unsafe fn new(buffer: *mut c_char, capacity: usize, length: *mut usize) -> Result<Self, Error> {
        // SAFETY: the caller vouches for the length, if there is one.
        let mut reported_length = unsafe { slice_mut(length.cast(), usize::from(!length.is_null()), "") }?.first_mut();
        if let Some(length) = &mut reported_length {
            **length = MaybeUninit::new(0);
        }
        // SAFETY: the caller vouches for `capacity` bytes.
        let buffer = unsafe { slice_mut(buffer.cast(), capacity, "the buffer is null") }?;
        let mut output = Self { buffer, reported_length, length: 0 };
        output.terminate(0);
        Ok(output)
    }

    fn terminate(&mut self, at: usize) -> bool {
        self.buffer.get_mut(at).map(|end| end.write(0)).is_some()
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let end = self.length.saturating_add(bytes.len());
        if let Some(room) = self.buffer.get_mut(self.length..end) {
            room.write_copy_of_slice(bytes);
        }
        self.length = end;
    }

    /// Ends the text, and reports its length whether or not it fitted.
    pub fn finish(mut self) -> Result<(), Error> {
        if let Some(length) = &mut self.reported_length {
            length.write(self.length);
        }
        if !self.terminate(self.length) {
            return Err(Error::new(Cause::TooLong, "the result does not fit the buffer"));
        }
        self.length = 0;
        Ok(())
    }

    /// Lets `fill` write the whole result itself, and say how long it is.
    pub fn give_with(mut self, fill: &mut dyn FnMut(&mut [u8]) -> Result<usize, Error>) -> Result<(), Error> {
        let room = self.buffer.len().saturating_sub(1);
        let filled = fill(zeroed(&mut self.buffer[..room]));
        self.length = filled.inspect_err(|_| _ = self.terminate(0))?;
        self.finish()
    }

    /// Makes `text` the whole result.
    pub fn give(mut self, text: &dyn Display) -> Result<(), Error> {
        write!(self, "{text}").map_err(|_| Error::new(Cause::BadArgument, "the value cannot be written"))?;
        self.finish()
    }
}

impl Drop for Output<'_> {
    /// Takes back a result that was not finished.
    fn drop(&mut self) {
        if self.length != 0 {
            self.terminate(0);
        }
    }
}

impl Write for Output<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.push(text.as_bytes());
        Ok(())
    }
}

/// A message of at most `N` bytes. What does not fit is left out, in whole characters.
pub(crate) struct Clipped<const N: usize> {
    bytes: [u8; N],
    length: usize,
}

impl<const N: usize> Clipped<N> {
    pub const fn new() -> Self {
        Self { bytes: [0; N], length: 0 }
    }

    pub fn clear(&mut self) {
        self.length = 0;
    }

    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.bytes[..self.length]).unwrap_or_default()
    }

    /// `text` as a C string, which lasts until this changes.
    pub fn c_string(&mut self, text: &str) -> *const c_char {
        self.clear();
        self.push(text, 1);
        self.push("\0", 0);
        self.bytes.as_ptr().cast()
    }

    /// Adds as much as leaves `spare` bytes free, and returns the rest.
    pub fn push<'t>(&mut self, text: &'t str, spare: usize) -> &'t str {
        let (fits, rest) = text.split_at(text.floor_char_boundary((N - self.length).saturating_sub(spare)));
        self.bytes[self.length..][..fits.len()].copy_from_slice(fits.as_bytes());
        self.length += fits.len();
        rest
    }
}

impl<const N: usize> Write for Clipped<N> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.push(text, 0).is_empty() { Ok(()) } else { Err(fmt::Error) }
    }
}
