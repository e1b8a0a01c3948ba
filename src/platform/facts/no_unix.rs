//! Without Unix there are no process groups and no time zone.

use super::ZonedTime;
use crate::value::{Cause, Error};

pub(crate) fn parent_id() -> u32 {
    0
}

pub(crate) use {parent_id as group_id, parent_id as session_id};

/// Writes the current folder at the start of `buffer`, and returns its length.
#[cfg(feature = "std")]
pub(crate) fn current_dir(buffer: &mut [u8]) -> Result<usize, Error> {
    const UNKNOWN: Error = Error::new(Cause::Io, "the current folder has been deleted, or its path is too long");
    let path = std::env::current_dir().map_err(|_| UNKNOWN)?;
    let path = path.as_os_str().as_encoded_bytes();
    buffer.get_mut(..path.len()).ok_or(UNKNOWN)?.copy_from_slice(path);
    Ok(path.len())
}

#[cfg(not(feature = "std"))]
pub(crate) fn current_dir(_buffer: &mut [u8]) -> Result<usize, Error> {
    Err(Error::new(Cause::Unsupported, "this build has no current folder"))
}

pub(super) fn local_time(unix_seconds: i64) -> ZonedTime {
    ZonedTime::new(unix_seconds, 0, b"UTC")
}
