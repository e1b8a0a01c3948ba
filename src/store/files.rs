//! A store in a folder, in either format.

use super::recording::Recording;
use super::{Room, RunInfo, Store, Tree};
use crate::platform::Dir;
use crate::settings::Format;
use crate::value::Error;

/// The format version, which is the lowest that says what a reader has to know.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Version {
    Whole = 1,
    /// The run goes on in the parts beside it.
    InParts = 2,
}

#[allow(clippy::large_enum_variant)] // There is no heap to box one in.
pub(crate) enum Files {
    Tree(Tree),
    Recording(Recording),
}

impl Files {
    #[inline(never)]
    pub fn create(
        format: Format,
        folder: Dir,
        run: &RunInfo<'_>,
        version: Version,
        room: &mut Room,
        scratch: &mut [u8],
    ) -> Result<Self, Error> {
        if format == Format::Tree {
            return Tree::create_in(folder, run, version, room).map(Self::Tree);
        }
        let mut recording = Recording::create_in(folder, run, version, room)?;
        // The root of a run in parts gets few records.
        if version == Version::Whole {
            recording.add_tail(run.id, room, scratch);
        }
        Ok(Self::Recording(recording))
    }

    pub fn store(&mut self) -> &mut dyn Store {
        match self {
            Self::Tree(tree) => tree,
            Self::Recording(recording) => recording,
        }
    }

    pub fn is_deleted(&self) -> bool {
        match self {
            Self::Tree(tree) => tree.is_deleted(),
            Self::Recording(recording) => recording.is_deleted(),
        }
    }
}
