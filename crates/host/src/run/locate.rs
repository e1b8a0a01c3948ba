//! From the path that a user gives to a run and its format.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::catalog::{Format, Identity};
use super::input::{Input, explain};
use super::{INDEX, RECORDING, TAIL, index, recording, safetensors};
use crate::words::counted;

impl Identity {
    /// From the start of a tree's index, or of a recording.
    pub(crate) fn from_first_bytes(format: Format, bytes: &[u8]) -> Self {
        match format {
            Format::Recording => recording::identity(bytes),
            _ => index::identity(bytes),
        }
        .unwrap_or_default()
    }
}

/// From the start of a tree's index, or of a recording: whether the run goes on in parts.
pub(crate) fn has_parts(format: Format, first_bytes: &[u8]) -> bool {
    if format == Format::Recording { recording::has_parts(first_bytes) } else { index::has_parts(first_bytes) }
}

/// A run's format, and its folder or, for a format that is one file, that file.
pub struct Location {
    pub format: Format,
    pub path: PathBuf,
}

pub fn locate(path: &Path) -> Result<Location> {
    if !path.metadata().map_err(explain)?.is_dir() {
        let is_safetensors = safetensors::looks_like_one(&Input::open(path)?.first_bytes()?);
        let format = if is_safetensors { Format::Safetensors } else { Format::Recording };
        let path = if path.ends_with(TAIL) { path.with_extension("") } else { path.to_owned() };
        return Ok(Location { format, path });
    }
    let others = runs_under(&path.join("runs"));
    let newest = others.iter().max_by_key(|other| (other.started_ms(), &other.path));
    match (in_folder(path)?, newest) {
        (Some(own), Some(newest)) if newest.started_ms() > own.started_ms() => {
            log::info!("there is a newer run than this one in {}", newest.path.display());
            Ok(own)
        }
        (Some(own), _) => Ok(own),
        (None, Some(newest)) => {
            let (count, shown) = (counted(others.len(), "run"), newest.path.display());
            log::info!("reading {shown}, the newest of {count} in that folder");
            Ok(Location { format: newest.format, path: newest.path.clone() })
        }
        (None, None) => bail!(
            "it is not a run, for it has no {RECORDING}, {INDEX}, prompt/ or inference/; {}",
            match runs_under(path).iter().max_by_key(|run| run.started_ms()) {
                Some(run) => format!("did you mean {}?", run.path.display()),
                None => "give a dump folder, the folder that `llmdump pull` made, or --describe with [[file]] patterns"
                    .into(),
            }
        ),
    }
}

/// Whether `path` is a folder with none of our own index or recording, whose files a pattern may name.
pub fn is_foreign_folder(path: &Path) -> bool {
    path.is_dir() && in_folder(path).is_ok_and(|found| found.is_none_or(|it| it.format == Format::PlainTree))
}

fn in_folder(folder: &Path) -> Result<Option<Location>> {
    let has = |name: &str| {
        folder.join(name).metadata().map(|_| true).or_else(|error| match error.kind() {
            std::io::ErrorKind::PermissionDenied => Err(explain(error)),
            _ => Ok(false),
        })
    };
    Ok(if has(RECORDING)? {
        Some(Location { format: Format::Recording, path: folder.join(RECORDING) })
    } else if has(INDEX)? {
        Some(Location { format: Format::Tree, path: folder.to_owned() })
    } else if folder.join("prompt").is_dir() || folder.join("inference").is_dir() {
        Some(Location { format: Format::PlainTree, path: folder.to_owned() })
    } else {
        None
    })
}

fn runs_under(folder: &Path) -> Vec<Location> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| in_folder(&entry.path()).ok()?).collect()
}

impl Location {
    fn started_ms(&self) -> Option<u64> {
        let file = if self.format == Format::Recording { self.path.clone() } else { self.path.join(INDEX) };
        Identity::from_first_bytes(self.format, &Input::open(&file).ok()?.first_bytes().ok()?).started_ms
    }
}
