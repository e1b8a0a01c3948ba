//! Reading the files of a run that somebody else made.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use memmap2::Mmap;

use super::details::Bytes;

/// Below this, reading a file costs less than mapping it.
const MAP_FROM_BYTES: u64 = 128 << 10;

/// Whether `relative`, joined to a folder, stays inside it on this system.
pub fn stays_inside(relative: &str) -> bool {
    let plain = |part: &str| {
        let mut components = Path::new(part).components();
        matches!((components.next(), components.next()), (Some(Component::Normal(_)), None))
    };
    !relative.contains('\0') && relative.split('/').all(plain)
}

/// What macOS leaves beside the files that it copies, and in the folders that it shows.
fn is_litter(path: &str) -> bool {
    path.rsplit('/').next().is_some_and(|name| name.starts_with("._") || name == ".DS_Store")
}

/// A run's folder. No name and no link leads out of it.
pub struct Folder(PathBuf);

impl Folder {
    pub fn new(path: &Path) -> Result<Self> {
        path.canonicalize().map(Self).map_err(explain)
    }

    /// Whether a process is writing a run here, and so holds the folder's lock.
    pub fn is_in_use(&self) -> bool {
        File::open(&self.0).is_ok_and(|folder| matches!(folder.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    pub fn read(&self, relative: &str) -> Result<Bytes<'static>> {
        ensure!(stays_inside(relative), "its file name leads out of the run");
        let mut path = self.0.join(relative);
        // Resolving asks about every folder from the root down, so it waits for a sign of a link.
        let is_plain = |part: &Path| part.symlink_metadata().is_ok_and(|metadata| !metadata.is_symlink());
        if !path.ancestors().take_while(|part| *part != self.0).all(is_plain) {
            path = path.canonicalize().map_err(explain)?;
            ensure!(path.starts_with(&self.0), "its file is a link that leads out of the run");
        }
        read(&path)
    }

    /// Calls `visit` with the `/`-separated path and the length of each file under `relative`, which need not exist.
    pub fn walk(&self, relative: &str, visit: &mut dyn FnMut(&str, u64)) -> Result<()> {
        let mut pending = vec![relative.to_owned()];
        pending.retain(|folder| self.0.join(folder).is_dir());
        while let Some(folder) = pending.pop() {
            for entry in fs::read_dir(self.0.join(&folder)).map_err(|error| explain(error).context(folder.clone()))? {
                let entry = entry?;
                let path = format!("{folder}/{}", entry.file_name().to_string_lossy());
                if is_litter(&path) {
                    continue;
                } else if entry.file_type()?.is_dir() {
                    pending.push(path);
                } else {
                    visit(&path, entry.metadata().map_or(0, |file| file.len()));
                }
            }
        }
        Ok(())
    }
}

/// The file and its length.
pub fn open(path: &Path) -> Result<(File, u64)> {
    let metadata = path.metadata().map_err(explain)?;
    // Opening a pipe would hang.
    ensure!(metadata.is_file(), "it is not a regular file");
    Ok((File::open(path).map_err(explain)?, metadata.len()))
}

pub fn read(path: &Path) -> Result<Bytes<'static>> {
    let (file, length) = open(path)?;
    if length < MAP_FROM_BYTES {
        let mut bytes = Vec::with_capacity(length as usize);
        file.take(length).read_to_end(&mut bytes)?;
        return Ok(Bytes::Owned(bytes));
    }
    // SAFETY: a run's writer leaves mapped bytes alone, but for a recording's last count of drops, which is
    // checksummed and lends no text. Its cut of a failed write can at worst end this process with SIGBUS.
    Ok(Bytes::Mapped(unsafe { Mmap::map(&file) }?))
}

/// Says what to do about the errors that users meet.
pub fn explain(error: io::Error) -> anyhow::Error {
    match error.kind() {
        io::ErrorKind::PermissionDenied => {
            anyhow!(error).context("a run's files are for their owner only; read it as that user, or `chown -R` it")
        }
        io::ErrorKind::NotFound => anyhow!("there is no such file or folder"),
        _ => error.into(),
    }
}
