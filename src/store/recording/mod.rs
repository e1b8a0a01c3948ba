//! A run as one append-only, checksummed file. `docs/recording.md` gives the format.

mod cache_memory;
mod changes;
#[cfg(feature = "std")]
mod damage;
#[cfg(feature = "std")]
mod frames;
mod hashes;
mod head;
mod hint;
#[allow(missing_docs, missing_debug_implementations)] // Public only as `parts`.
mod layout;
mod output;
mod packed;
#[cfg(feature = "std")]
#[allow(missing_docs, missing_debug_implementations)] // Public only as `parts`.
mod raw;
#[cfg(feature = "std")]
mod reader;
#[cfg(feature = "std")]
#[allow(missing_docs, missing_debug_implementations)] // Public only as `parts`.
mod rebuild;
mod staged_file;
mod varint;
mod writer;

pub(crate) use packed::{PACKED_NAME, Pack};
pub(crate) use writer::{HEAD_BUFFER, Recording};
#[cfg(feature = "std")]
pub use {
    damage::{Damage, OpenError},
    reader::{Reader, Records},
};

use super::parts::KEPT;
use super::{Put, RunId};
use crate::platform::Dir;
use crate::value::Error;

/// The parts of [`Reader`], for the tool, which reads a file that it cannot safely map.
#[cfg(feature = "std")]
#[doc(hidden)]
pub mod parts {
    pub use super::damage::{BAD_RECORD, BROKEN_CACHE};
    pub use super::frames::{Extent, find_frame};
    pub use super::layout::{CHECKSUM_BYTES, Frame, Geometry, HEADER_BYTES, MAX_CHAIN, Place};
    pub use super::packed::{PACKED_NAME, Packed, unpack};
    pub use super::raw::{Holding, Raw, checked};
    pub use super::rebuild::{Spans, trace};
}

/// The recording's name in a dump folder.
pub const FILE_NAME: &str = "recording.llmdump";

/// The file beside it that has its newest records, while the run is live or after it died.
pub const TAIL_NAME: &str = "recording.llmdump.tail";

/// The recording is last, so that a move which is cut short can be finished.
pub(super) const ENTRIES: [&str; 3] = [KEPT, TAIL_NAME, FILE_NAME];

/// Supplies all the bytes of something, in order.
type Fill<'a> = &'a mut dyn FnMut(Put<'_>) -> Result<(), Error>;

/// The id of the recording in `folder`, if it and any tail are ours.
pub(super) fn earlier_run(folder: &Dir, scratch: &mut [u8]) -> Result<Option<RunId>, Error> {
    let mut id = RunId::parse_prefix(b"unnamed");
    for (name, magic) in [(TAIL_NAME, layout::tail::MAGIC), (FILE_NAME, layout::MAGIC)] {
        let Some(file) = folder.open_file(name)? else { continue };
        let length = file.read_at(0, scratch)?;
        let start = &scratch[..length];
        if !start.starts_with(magic) {
            return Ok(None);
        }
        // The first record's head begins with the id, after its length.
        if let (FILE_NAME, Some([length, rest @ ..])) = (name, start.get(layout::HEADER_BYTES + layout::FRAME_BYTES..))
        {
            id = rest.get(..usize::from(*length)).and_then(RunId::parse_prefix).or(id);
        }
    }
    Ok(id)
}
