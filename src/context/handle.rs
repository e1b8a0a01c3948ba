//! The handle that outlives an info.

use core::fmt;

use super::{Context, MAX_PATH, PATH_TOO_LONG, joined};
use crate::value::{Error, Origin};

/// A name, an id and the parent's path name, by value.
///
/// It borrows nothing, so it can wait in a queue after its info has ended. It has no pointer and no
/// padding, and any bytes are safe to read as one, so C can hold it as 64 `uint64_t`. All zeros is the default.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub struct NameAndId {
    id: u64,
    parent_length: u16,
    name_length: u16,
    path: [u8; MAX_PATH],
}

impl NameAndId {
    /// From all three parts. An error if the path name is over [`MAX_PATH`].
    pub fn new(name: &str, id: u64, parent_path: &str) -> Result<Self, Error> {
        let mut handle = Self::from_id(id);
        let mut rest = &mut handle.path[..];
        for piece in joined(parent_path, name) {
            rest.split_off_mut(..piece.len()).ok_or(PATH_TOO_LONG)?.copy_from_slice(piece.as_bytes());
        }
        (handle.parent_length, handle.name_length) = (parent_path.len() as u16, name.len() as u16);
        Ok(handle)
    }

    /// A name alone, with id 0.
    pub fn from_name(name: &str) -> Result<Self, Error> {
        Self::new(name, 0, "")
    }

    /// An id alone.
    pub const fn from_id(id: u64) -> Self {
        Self { id, parent_length: 0, name_length: 0, path: [0; MAX_PATH] }
    }

    /// The same id, with `name` added to the path name.
    pub fn name_and_id(&self, name: &str) -> Result<Self, Error> {
        Self::new(name, self.id, self.path())
    }

    /// A context under this one, at the caller's file and line.
    #[track_caller]
    pub fn context<'a>(&'a self, name: &'a str) -> Context<'a> {
        Context::under(self.id, Some(self.path()), name)
    }

    /// The id of the info that it stands for, or 0.
    pub const fn id(&self) -> u64 {
        self.id
    }

    /// Its own name.
    pub fn name(&self) -> &str {
        self.text(self.name_start(), self.name_length.into())
    }

    /// The path name without its own name.
    pub fn parent_path(&self) -> &str {
        self.text(0, self.parent_length.into())
    }

    /// The names from the root, joined by `/`.
    pub fn path(&self) -> &str {
        self.text(0, self.name_start() + usize::from(self.name_length))
    }

    fn name_start(&self) -> usize {
        usize::from(self.parent_length) + usize::from(self.parent_length > 0 && self.name_length > 0)
    }

    fn text(&self, start: usize, length: usize) -> &str {
        self.path.get(start..start + length).and_then(|bytes| str::from_utf8(bytes).ok()).unwrap_or_default()
    }
}

impl Default for NameAndId {
    fn default() -> Self {
        Self::from_id(0)
    }
}

impl fmt::Debug for NameAndId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NameAndId").field("id", &self.id).field("path", &self.path()).finish()
    }
}

/// A name-and-id has no location. The record with its id has.
impl<'a> From<&'a NameAndId> for Origin<'a> {
    fn from(handle: &'a NameAndId) -> Self {
        Self::new(handle.id, handle.path())
    }
}
