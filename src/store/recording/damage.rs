//! What a reader finds wrong with a recording.

use core::fmt;

use crate::store::Version;
use crate::value::{Cause, Error};

pub(super) const fn damaged(message: &'static str) -> Error {
    Error::new(Cause::Damaged, message)
}

/// A dump's own frame or head is not sound.
pub const BAD_RECORD: Error = damaged("the dump's record is damaged");
/// Some position of a cache cannot be had.
pub const BROKEN_CACHE: Error = damaged("a record that this cache depends on is damaged");

/// Why a file cannot be read as a recording at all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OpenError {
    /// It does not start as a recording does.
    NotARecording,
    /// It has this format version, which is newer than the reader.
    NewerVersion(u32),
}

impl fmt::Display for OpenError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotARecording => f.write_str("this is not an llmdump recording"),
            &Self::NewerVersion(version) if version == Version::InParts as u32 => f.write_str(
                "the recording has format version 2, and goes on in other files: read it with the llmdump tool",
            ),
            Self::NewerVersion(version) => {
                let newest = Version::InParts as u32;
                write!(
                    f,
                    "the recording has format version {version}, and this llmdump reads up to {newest}: update it"
                )
            }
        }
    }
}

impl core::error::Error for OpenError {}

/// Bytes that hold no readable record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Damage {
    /// Where they start.
    pub offset: u64,
    /// How many there are; 0 for a tail that could not be used.
    pub length: u64,
    /// The file ends in the middle of a record here, as when the process died while writing it.
    pub torn: bool,
    /// They are a sound dump, but of a kind, form or storage that only a later version knows.
    pub newer: bool,
}
