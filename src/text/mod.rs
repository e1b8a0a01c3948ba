//! Text, without a heap.

pub(crate) mod glob;
pub(crate) mod json;
pub(crate) mod unicode;

use core::fmt;

/// Takes a warning from code that must not log by itself, because a lock is held.
pub(crate) type Warn<'a> = &'a mut dyn FnMut(fmt::Arguments<'_>);

/// Whether a file is one that macOS leaves beside those that it copies, or in a folder that it shows.
pub fn is_litter(name: &str) -> bool {
    name.starts_with("._") || name == ".DS_Store"
}
