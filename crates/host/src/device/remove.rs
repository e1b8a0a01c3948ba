//! Deleting a run from the device, only if it is finished and is exactly what was copied.

use std::fmt::Write;
use std::fs::{self, File};
use std::io;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::adb::{Device, quote};
use super::copy::{Copied, entries, select_existing};
use super::runs::DeviceRun;
use crate::run::Format;
use crate::run::parts::KEPT;

const LIVE: &str = "it is still being written";
const DIFFERS: &str = "it differs from the copy";

pub fn remove(device: &Device, run: &DeviceRun, copied: &Copied, copy: &Path) -> Result<()> {
    ensure!(run.format != Format::PlainTree, "another program wrote it, and nothing says that it has finished");
    ensure!(run.live != Some(true), LIVE);
    ensure!(run.live.is_some(), "the device cannot tell whether it has finished");
    ensure!(!copied.may_lack_files, DIFFERS);
    // A file is lost with its name, which is in its folder.
    let synced = sync_all(copy).and_then(|()| sync_folder(&copy.join("..")));
    synced.context("the copy cannot be synced to disk")?;

    let refuse = |why: &str| format!("{{ echo {} >&2; exit 1; }}", quote(why));
    let mut script = format!("cd {} || exit\n{{\n", quote(&run.folder));
    // The lock lasts to the end of the block, and keeps a process that starts meanwhile out of the folder.
    if run.has_lock {
        writeln!(script, "flock -n -x 0 || {}", refuse(LIVE))?;
    }
    for transfer in &copied.transfers {
        let hash = format!("$({{ {}; }} 2>/dev/null | md5sum)", transfer.command);
        writeln!(script, "hash={hash}; [ \"${{hash%% *}}\" = {} ] || {}", transfer.md5, refuse(DIFFERS))?;
    }
    writeln!(
        script,
        "{}",
        select_existing(&[entries(run.format), run.keeps_last.then_some(KEPT).as_slice()].concat())
    )?;
    // The copy leaves out links and the like, and the steps that a process was deleting when it died.
    let given_up = quote(&format!(r"^{KEPT}/old-[0-9]+/.*\.(npy|bin|txt|jsonl?|llmdump|tail)$"));
    let count = format!("$(find \"$@\" ! -type d | grep -v -E {given_up} | wc -l)");
    writeln!(script, "[ {count} -eq {} ] || {}", copied.listed_lines, refuse(DIFFERS))?;
    writeln!(script, "rm -rf \"$@\" || exit\n}} <.")?;
    if run.folder.rsplit('/').nth(1) == Some("runs") {
        writeln!(script, "rmdir \"$PWD\"; true")?;
    }
    device.output(&script).map(drop)
}

/// The copy is about to be the only one.
fn sync_all(folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() { sync_all(&path)? } else { File::options().write(true).open(path)?.sync_all()? }
    }
    sync_folder(folder)
}

/// Windows and some network file systems cannot sync a folder.
fn sync_folder(folder: &Path) -> io::Result<()> {
    use io::ErrorKind::{InvalidInput, PermissionDenied, Unsupported};
    match File::open(folder).and_then(|folder| folder.sync_all()) {
        Err(error) if matches!(error.kind(), InvalidInput | PermissionDenied | Unsupported) => Ok(()),
        synced => synced,
    }
}
