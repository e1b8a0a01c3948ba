//! How large an export will be, and whether that fits.

use std::path::Path;

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use llmdump::{DType, Form};

use crate::progress;
use crate::run::values::Values;
use crate::run::{Details, Dump, Run, Stored};
use crate::words::counted;

/// About what a dump's line of the index takes, or its `.npy` header.
const DESCRIPTION_BYTES: u64 = 256;

/// The bytes of a dump's data in a tree. A number takes at most 24 characters and a separator.
pub fn as_stored(details: &Details) -> Option<usize> {
    let info = details.info();
    if matches!(details.form, Form::Number | Form::List) { Some(info.elements() * 26) } else { info.byte_len() }
}

/// The bytes of its values. NumPy has no bf16 or fp8, so `for_numpy` they are f32.
pub fn as_values(details: &Details, raw: bool, for_numpy: bool) -> Option<usize> {
    let layout = Values::layout(&details.info(), details.info().byte_len()?, raw).ok()?;
    let dtype = if for_numpy && layout.dtype().numpy().is_none() { DType::F32 } else { layout.dtype() };
    Some(layout.elements() * (dtype.block()?.1 / 8))
}

/// Says how many bytes `dumps` will take in `folder`, and fails if it has not as many free. A recording's caches
/// make this far more than the run itself takes.
pub fn require_room(
    run: &Run,
    dumps: &[&Dump],
    folder: &Path,
    is_one_file: bool,
    data_bytes: impl Fn(&Details) -> Option<usize> + Sync,
) -> Result<()> {
    // A file system that does not say is given the benefit of the doubt.
    let volume = fs4::statvfs(folder).ok().filter(|volume| volume.total_space() > 0);
    let block = volume.as_ref().filter(|_| !is_one_file).map_or(1, |volume| volume.allocation_granularity().max(1));
    let bytes = |dump: &Dump| {
        let data = run.describe(dump).ok().filter(|_| dump.stored == Stored::Data).and_then(|found| data_bytes(&found));
        DESCRIPTION_BYTES + data.map_or(0, |data| (data as u64).next_multiple_of(block))
    };
    let mut total = 0u64;
    run.for_each_in_order(dumps, &progress::items("Measuring", dumps.len()), bytes, |_, bytes| {
        total = total.saturating_add(bytes);
        Ok(())
    })?;
    let size = format!("{} will take about {}", counted(dumps.len(), "dump"), ByteSize(total));
    let free = volume.map_or(u64::MAX, |volume| volume.available_space());
    ensure!(
        total <= free,
        "{size}, and the disk has {} free; choose fewer with --steps, --chunks or --names, or another --out",
        ByteSize(free)
    );
    log::info!("{size}");
    Ok(())
}
