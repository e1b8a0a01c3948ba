//! The facts that every Unix gives.

use core::ffi::CStr;

use super::ZonedTime;
use crate::value::{Cause, Error};

pub(crate) fn parent_id() -> u32 {
    // SAFETY: `getppid` has no preconditions.
    unsafe { libc::getppid() }.unsigned_abs()
}

pub(crate) fn group_id() -> u32 {
    // SAFETY: `getpgid` has no preconditions.
    unsafe { libc::getpgid(0) }.try_into().unwrap_or(0)
}

pub(crate) fn session_id() -> u32 {
    // SAFETY: `getsid` has no preconditions.
    unsafe { libc::getsid(0) }.try_into().unwrap_or(0)
}

/// Writes the current folder at the start of `buffer`, and returns its length.
pub(crate) fn current_dir(buffer: &mut [u8]) -> Result<usize, Error> {
    // SAFETY: the pointer and length are the buffer's.
    let failed = unsafe { libc::getcwd(buffer.as_mut_ptr().cast(), buffer.len()) }.is_null();
    match CStr::from_bytes_until_nul(buffer) {
        Ok(path) if !failed => Ok(path.count_bytes()),
        _ => Err(Error::new(Cause::Io, "the current folder has been deleted, or its path is too long")),
    }
}

pub(super) fn local_time(unix_seconds: i64) -> ZonedTime {
    // SAFETY: a `tm` holds integers and a pointer that may be null, and both pointers passed are to
    // whole values. A zone's name is a C string that libc keeps.
    unsafe {
        let mut local: libc::tm = core::mem::zeroed();
        if libc::localtime_r(&(unix_seconds as _), &mut local).is_null() || local.tm_zone.is_null() {
            return ZonedTime::new(unix_seconds, 0, b"UTC");
        }
        ZonedTime::new(unix_seconds, local.tm_gmtoff as _, CStr::from_ptr(local.tm_zone).to_bytes())
    }
}
