//! The names in a folder.

use core::ffi::CStr;

use super::{Fd, os_error};
use crate::value::Error;

type Visit<'a> = &'a mut dyn FnMut(&CStr) -> Result<(), Error>;

/// With the system call itself, since `fdopendir` allocates.
#[cfg(any(target_os = "linux", target_os = "android"))]
pub(super) fn for_each(folder: Fd, visit: Visit<'_>) -> Result<(), Error> {
    /// Where a `linux_dirent64` has its length and its name.
    const LENGTH_AT: usize = 16;
    const NAME_AT: usize = 19;
    // The longest entry takes 280 bytes, and callers recurse.
    let mut buffer = [0u8; 384];
    loop {
        // SAFETY: the descriptor is open, and the pointer and length are the buffer's.
        let read = || unsafe { libc::syscall(libc::SYS_getdents64, folder.get(), buffer.as_mut_ptr(), buffer.len()) };
        let filled = super::call(read).map_err(os_error)?;
        let mut entries = buffer.get(..filled as usize).unwrap_or_default();
        if entries.is_empty() {
            return Ok(());
        }
        while let Some(&[low, high]) = entries.get(LENGTH_AT..LENGTH_AT + 2)
            && let Some((entry, rest)) = entries.split_at_checked(u16::from_ne_bytes([low, high]).into())
            && let Some(Ok(name)) = entry.get(NAME_AT..).map(CStr::from_bytes_until_nul)
        {
            visit(name)?;
            entries = rest;
        }
    }
}

#[cfg(not(any(target_os = "linux", target_os = "android")))]
pub(super) fn for_each(folder: Fd, visit: Visit<'_>) -> Result<(), Error> {
    // SAFETY: the descriptor is an open folder.
    let stream = unsafe { libc::fdopendir(folder.get()) };
    if stream.is_null() {
        return Err(os_error(libc::ENOMEM));
    }
    core::mem::forget(folder); // The stream owns it now.
    let mut result = Ok(());
    while result.is_ok() {
        // SAFETY: the stream is open, and only this thread has it.
        let entry = unsafe { libc::readdir(stream) };
        if entry.is_null() {
            break;
        }
        // SAFETY: an entry's name ends in a NUL, and lives until the next `readdir`.
        result = visit(unsafe { CStr::from_ptr((&raw const (*entry).d_name).cast()) });
    }
    // SAFETY: the stream is open, and is not used again.
    unsafe { libc::closedir(stream) };
    result
}
