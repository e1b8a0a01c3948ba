//! Finds a new run a folder of its own, without destroying or mixing with any other.

use core::fmt::Write;

use super::{RunId, recording, tree};
use crate::platform::{Access, Dir};
use crate::value::{Cause, Error};

const RUNS: &str = "runs";

/// A run's folder under `runs/`: its id, and a number if that is taken.
pub(crate) type RunName = heapless::String<64>;

/// Locks `dump_dir` and moves any earlier run in it to `runs/`. If it is in use or holds files
/// that are not ours, makes and locks `runs/<id>` instead, and returns that name too.
pub(crate) fn claim_folder(mut dump_dir: Dir, id: &RunId, scratch: &mut [u8]) -> Result<(Dir, Option<RunName>), Error> {
    if dump_dir.try_lock() {
        if make_way(&dump_dir, scratch) == Ok(true) {
            return Ok((dump_dir, None));
        }
        dump_dir.unlock();
    }
    let (mut folder, name) = folder_under_runs(&dump_dir, id, &|_| false)?;
    folder.try_lock();
    Ok((folder, Some(name)))
}

/// Removes `runs/<name>` again, if it is still empty.
pub(crate) fn release_folder(dump_dir: &Dir, name: &str) {
    let _ = dump_dir.open_dir(RUNS).and_then(|runs| runs.remove_dir(name));
}

/// `false` if the folder holds something that we may not move.
fn make_way(dump_dir: &Dir, scratch: &mut [u8]) -> Result<bool, Error> {
    type Identify = fn(&Dir, &mut [u8]) -> Result<Option<RunId>, Error>;
    let formats: [(&[&str], Identify); 2] =
        [(&tree::ENTRIES, tree::earlier_run), (&recording::ENTRIES, recording::earlier_run)];
    let mut earlier = [None, None];
    for ((entries, identify), earlier) in formats.iter().zip(&mut earlier) {
        if entries.iter().any(|name| dump_dir.has(name)) {
            let Some(id) = identify(dump_dir, scratch)? else { return Ok(false) };
            *earlier = Some((id, *entries));
        }
    }
    for (id, entries) in earlier.iter().flatten() {
        let present = || entries.iter().filter(|name| dump_dir.has(name));
        // A move that was cut short left the run's first entries there, and none of the rest.
        let is_half_moved =
            |target: &Dir| entries.iter().any(|name| target.has(name)) && !present().any(|name| target.has(name));
        let (target, _) = folder_under_runs(dump_dir, id, &is_half_moved)?;
        present().try_for_each(|name| dump_dir.rename(name, &target, name))?;
    }
    Ok(true)
}

fn folder_under_runs(dump_dir: &Dir, id: &RunId, may_reuse: &dyn Fn(&Dir) -> bool) -> Result<(Dir, RunName), Error> {
    dump_dir.make_dir(RUNS, Access::Umask)?;
    let runs = dump_dir.open_dir(RUNS)?;
    for attempt in 1..10_000 {
        let mut name = RunName::new();
        let _ = if attempt == 1 { name.write_str(id.as_str()) } else { write!(name, "{}-{attempt}", id.as_str()) };
        if runs.make_dir(&name, Access::Owner)? {
            return Ok((runs.open_dir(&name)?, name));
        }
        if let Some(folder) = runs.open_dir(&name).ok().filter(may_reuse) {
            return Ok((folder, name));
        }
    }
    Err(Error::new(Cause::BadFolder, "too many runs have the same id"))
}
