//! Finds a new run a folder of its own, without destroying or mixing with any other.

use core::fmt::Write;

use super::parts::KEPT;
use super::{RunId, recording, tree};
use crate::platform::{Access, Dir, Named};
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
    let (mut folder, name) = folder_under_runs(&dump_dir, id, &|_| Ok(false))?;
    folder.try_lock();
    Ok((folder, Some(name)))
}

/// Removes `runs/<name>` again, if it is still empty.
pub(crate) fn release_folder(dump_dir: &Dir, name: &str) {
    let _ = dump_dir.open_dir(RUNS).and_then(|runs| runs.remove_dir(name));
}

/// Whether the run `id` is still in `folder`, which anyone could claim while it was not locked.
pub(crate) fn holds_run(folder: &Dir, id: &RunId, scratch: &mut [u8]) -> bool {
    [tree::earlier_run, recording::earlier_run]
        .iter()
        .any(|identify| matches!(identify(folder, scratch), Ok(Some(found)) if found.as_str() == id.as_str()))
}

/// A bit for each of `entries` that `folder` has.
pub(super) fn present(folder: &Dir, entries: &[&str]) -> Result<u8, Error> {
    entries.iter().rev().try_fold(0, |bits, name| Ok(bits << 1 | u8::from(folder.look_up(name)? != Named::Nothing)))
}

/// `false` if the folder holds something that we may not move.
fn make_way(dump_dir: &Dir, scratch: &mut [u8]) -> Result<bool, Error> {
    type Identify = fn(&Dir, &mut [u8]) -> Result<Option<RunId>, Error>;
    let formats: [(&[&str], Identify); 2] =
        [(&tree::ENTRIES, tree::earlier_run), (&recording::ENTRIES, recording::earlier_run)];
    remove_empty_start(dump_dir);
    // The folder of parts is the first entry of both. It is a tree's if there is one, and else a recording's.
    let has_tree = present(dump_dir, &tree::ENTRIES[1..])? != 0;
    let masks = if has_tree { [!0, !1] } else { [0, !0] };
    let mut earlier = [None, None];
    for (((entries, identify), mask), earlier) in formats.iter().zip(masks).zip(&mut earlier) {
        if let here @ 1.. = present(dump_dir, entries)? & mask {
            let Some(id) = identify(dump_dir, scratch)? else { return Ok(false) };
            *earlier = Some((id, *entries, here));
        }
    }
    for (id, entries, here) in earlier.iter().flatten() {
        move_aside(dump_dir, id, entries, *here)?;
    }
    Ok(true)
}

/// A process that dies as its run opens leaves an empty file or folder, with nothing to show whose
/// it is. It would keep every later run out.
fn remove_empty_start(dump_dir: &Dir) {
    let remove_if_empty = |folder: &Dir, name| {
        if matches!(folder.open_file(name), Ok(Some(file)) if file.len() == Ok(0)) {
            let _ = folder.remove_file(name);
        }
    };
    recording::ENTRIES[1..].iter().for_each(|name| remove_if_empty(dump_dir, name));
    if present(dump_dir, &[recording::FILE_NAME, tree::META]) == Ok(0) {
        let _ = dump_dir.remove_dir(KEPT);
    }
    if let Ok(meta) = dump_dir.open_dir(tree::META) {
        tree::META_FILES.iter().for_each(|name| remove_if_empty(&meta, name));
        let _ = dump_dir.remove_dir(tree::META);
    }
}

/// Moves those of `entries` that are `here` under `runs/`: all of them, or none.
fn move_aside(dump_dir: &Dir, id: &RunId, entries: &[&str], here: u8) -> Result<(), Error> {
    // A move that was cut short left the run's first entries there, and none of the rest.
    let is_half_moved = |target: &Dir| present(target, entries).map(|there| there != 0 && there & here == 0);
    let (target, target_name) = folder_under_runs(dump_dir, id, &is_half_moved)?;
    for (index, name) in entries.iter().enumerate() {
        if here >> index & 1 == 1
            && let Err(error) = dump_dir.rename(name, &target, name)
        {
            entries[..index].iter().for_each(|name| _ = target.rename(name, dump_dir, name));
            release_folder(dump_dir, &target_name);
            return Err(error);
        }
    }
    Ok(())
}

type MayReuse<'a> = &'a dyn Fn(&Dir) -> Result<bool, Error>;

fn folder_under_runs(dump_dir: &Dir, id: &RunId, may_reuse: MayReuse<'_>) -> Result<(Dir, RunName), Error> {
    dump_dir.make_dir(RUNS, Access::Umask)?;
    let runs = dump_dir.open_dir(RUNS)?;
    for attempt in 1..10_000 {
        let mut name = RunName::new();
        let _ = if attempt == 1 { name.write_str(id.as_str()) } else { write!(name, "{}-{attempt}", id.as_str()) };
        if runs.make_dir(&name, Access::Owner)? {
            return Ok((runs.open_dir(&name).inspect_err(|_| _ = runs.remove_dir(&name))?, name));
        }
        if runs.look_up(&name) == Ok(Named::Folder) && may_reuse(&runs.open_dir(&name)?)? {
            return Ok((runs.open_dir(&name)?, name));
        }
    }
    Err(Error::new(Cause::BadFolder, "too many runs have the same id"))
}
