//! What a run holds, and the reader of a [`recording`].
//!
//! A runtime needs none of this; a [`Dumper`](crate::Dumper) stores its runs, as a recording or as a tree of files.

mod buffered;
pub(crate) mod drops;
mod entry;
mod files;
pub(crate) mod flight;
mod folder;
pub(crate) mod parts;
pub mod recording;
mod room;
pub(crate) mod tree;

pub(crate) use drops::Drops;
pub use entry::{Entry, Record, RunInfo};
pub(crate) use entry::{RunId, check_name};
pub(crate) use files::{Files, Version};
pub(crate) use flight::{Begins, Flight, outlives_step};
pub(crate) use folder::{claim_folder, holds_run, release_folder};
pub(crate) use room::Room;
pub(crate) use tree::Tree;

use crate::platform::Dir;
use crate::settings::RawCacheLayout;
use crate::value::{Cause, Error, Tensor};

const OCCUPIED: Error = Error::new(Cause::BadFolder, "the folder already holds a run");

/// Takes the next bytes of something that is being written.
type Put<'a> = &'a mut dyn FnMut(&[u8]) -> Result<(), Error>;

/// What became of a dump that was stored.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stored {
    Plainly,
    /// It took the place of an earlier dump, which is lost.
    Replacing,
    /// It is a cache whose changes should have been found, but all of it was stored.
    AsWholeCache,
}

/// What a store needs from its run for one write.
pub(crate) struct Resources<'a> {
    pub room: &'a mut Room,
    /// At least 2 KiB.
    pub scratch: &'a mut [u8],
    pub raw_caches: Option<RawCacheLayout>,
}

impl Resources<'_> {
    fn reborrow(&mut self) -> Resources<'_> {
        Resources { room: self.room, scratch: self.scratch, raw_caches: self.raw_caches }
    }
}

/// Where a run goes. Once a method returns `Ok`, what it wrote survives the death of the process;
/// after an error, nothing of it reads as data. Dropping a store writes nothing, so that a forked
/// child can let go of its parent's.
pub(crate) trait Store {
    /// `data` is `None` when the entry's summary stands in for it.
    fn dump(&mut self, entry: &Entry<'_>, data: Option<&Tensor<'_>>, with: Resources<'_>) -> Result<Stored, Error>;

    fn fact(&mut self, key: &str, value: &str, room: &mut Room) -> Result<(), Error>;

    /// Keeps the latest counts, even where there is no room, and then in bounded space.
    fn drops(&mut self, drops: &Drops, room: &mut Room) -> Result<(), Error>;

    /// Marks the run as having ended cleanly. More may still be written, and ended again.
    fn end(&mut self) -> Result<(), Error>;

    /// Opens anew each file and folder that it keeps open, since the host may have closed any of them.
    fn reopen(&mut self, root: Dir) -> Result<(), Error>;

    /// Whether someone has deleted the run, so that writing on would be in vain.
    fn is_deleted(&self) -> bool;
}
