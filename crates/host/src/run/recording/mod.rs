//! Recordings, through the parts of the library's reader.

mod file;
mod follow;
mod scan;
mod screen;
mod soundness;

use std::path::Path;

use anyhow::Result;
use llmdump::store::Record;
use llmdump::store::recording::parts::{Extent, HEADER_BYTES, Raw};

use super::catalog::{Catalog, Ending, Identity};
pub use file::Recording;
pub use follow::{Follower, Window};
pub use scan::whole_length;
pub use screen::has_finite_scales;
pub use soundness::check_caches;

/// Without `expects_tail`, it was written with none.
pub fn open(path: &Path, screens: bool, expects_tail: bool) -> Result<(Catalog, Recording)> {
    let mut recording = Recording::open(path)?;
    let mut catalog = recording.if_unchanged(scan::catalog(&recording, screens))?;
    recording.is_closed = catalog.ending == Ending::Clean;
    catalog.bytes = recording.length() + recording.tail_length.unwrap_or(0);
    catalog.has_parts = recording.extent.has_parts;
    if expects_tail && !catalog.has_parts && !recording.is_closed && recording.tail_length.is_none() {
        let name = path.file_name().unwrap_or_default().display();
        let what = format_args!("it was not closed and has no {name}.tail, so its newest dumps may be missing");
        catalog.problems.add("the end", what);
    }
    Ok((catalog, recording))
}

pub(super) fn identity(first_bytes: &[u8]) -> Option<Identity> {
    let start = Raw::at(HEADER_BYTES as u64, first_bytes.get(HEADER_BYTES..)?)?;
    match start.record().ok()?? {
        Record::Start(run) => Some(run.into()),
        _ => None,
    }
}

pub(super) fn has_parts(first_bytes: &[u8]) -> bool {
    Extent::new(first_bytes, first_bytes.len() as u64, None, true).is_ok_and(|(extent, _)| extent.has_parts)
}
