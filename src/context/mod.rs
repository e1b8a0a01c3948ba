#![doc = include_str!("../../docs/contexts.md")]

mod document;
mod handle;
mod info;
mod place;
mod storage;
mod streamer;
mod table;
mod value;

pub use document::Format;
pub use handle::NameAndId;
pub use info::Info;
pub use place::{Context, Location};
pub use streamer::{Streamer, streamer};
pub use value::{Slot, ToValue, Value};

use crate::value::{Cause, Error};

/// The longest path name, in bytes.
pub const MAX_PATH: usize = 500;

/// How many lists and maps may lie inside each other.
pub const MAX_DEPTH: usize = 32;

/// The most keys in one info, and in one map.
pub const MAX_KEYS: usize = 4096;

const PATH_TOO_LONG: Error = Error::new(Cause::TooLong, "a context's path name is over 500 bytes");

/// The pieces of a path name, which skips empty names.
#[inline]
fn joined<'a>(parent: &'a str, name: &'a str) -> [&'a str; 3] {
    [parent, if parent.is_empty() || name.is_empty() { "" } else { "/" }, name]
}
