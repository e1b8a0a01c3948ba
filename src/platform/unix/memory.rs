use core::ffi::c_int;
use core::ops::{Deref, DerefMut};
use core::sync::atomic::{AtomicU32, Ordering, compiler_fence};

use super::{File, call, os_error};
use crate::value::Error;

/// Pages straight from the kernel, so that the host's allocator is never involved.
pub(crate) struct Memory {
    start: *mut u8,
    length: usize,
}

// SAFETY: it owns its mapping, as a `Box<[u8]>` owns its bytes.
unsafe impl Send for Memory {}

impl Memory {
    /// `length` zeroed bytes.
    pub fn zeroed(length: usize) -> Result<Self, Error> {
        Self::map(length, libc::MAP_PRIVATE | libc::MAP_ANON, -1)
    }

    /// The first `length` bytes of `file`, shared, so that stores outlive the process. The file
    /// must have been written that far: a store into a hole raises `SIGBUS` on a full disk.
    pub fn of_file(file: &File, length: usize) -> Result<Self, Error> {
        Self::map(length, libc::MAP_SHARED, file.0.get())
    }

    /// Moves the first `kept` bytes to a longer mapping, in pieces, so that they are never in memory twice.
    pub fn grow(&mut self, length: usize, mut kept: usize) -> Result<(), Error> {
        /// A multiple of every page size.
        const PIECE: usize = 1 << 20;
        let mut old = core::mem::replace(self, Self::zeroed(length)?);
        while kept > PIECE {
            let start = (kept - 1) / PIECE * PIECE;
            self[start..kept].copy_from_slice(&old[start..kept]);
            // The rest of the old mapping becomes a value of its own, which unmaps it.
            drop(Self { start: old.start.wrapping_add(start), length: old.length - start });
            (old.length, kept) = (start, start);
        }
        self[..kept].copy_from_slice(&old[..kept]);
        Ok(())
    }

    /// Stores `value` at once, after every earlier store and before every later one, so that the
    /// file makes sense whenever the process dies.
    pub fn publish(&mut self, offset: usize, value: u32) {
        let Some(word) = self.get_mut(offset..offset + 4).filter(|_| offset.is_multiple_of(4)) else { return };
        // SAFETY: the four bytes are borrowed exclusively, and aligned since a mapping starts a page.
        unsafe { AtomicU32::from_ptr(word.as_mut_ptr().cast()) }.store(value, Ordering::Release);
        compiler_fence(Ordering::SeqCst);
    }

    fn map(length: usize, flags: c_int, fd: c_int) -> Result<Self, Error> {
        let mut start = core::ptr::null_mut();
        call(|| {
            // SAFETY: with no address given, a new mapping replaces nothing.
            start =
                unsafe { libc::mmap(core::ptr::null_mut(), length, libc::PROT_READ | libc::PROT_WRITE, flags, fd, 0) };
            if start == libc::MAP_FAILED { -1 } else { 0 }
        })
        .map_err(os_error)?;
        Ok(Self { start: start.cast(), length })
    }
}

impl Deref for Memory {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: `length` bytes stay mapped until the drop, and only this value writes to them.
        unsafe { core::slice::from_raw_parts(self.start, self.length) }
    }
}

impl DerefMut for Memory {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`, and this value is borrowed exclusively.
        unsafe { core::slice::from_raw_parts_mut(self.start, self.length) }
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and nothing borrows it any more.
        unsafe { libc::munmap(self.start.cast(), self.length) };
    }
}
