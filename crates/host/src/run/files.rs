//! Reading the files of a run that somebody else made.

use std::fs::{self, File, Metadata, TryLockError};
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Result, ensure};
use llmdump::__private::is_litter;

use super::input::{Input, OVERWRITTEN, Stamp, explain};

/// Whether `relative`, joined to a folder, stays inside it on this system.
pub fn stays_inside(relative: &str) -> bool {
    let plain = |part: &str| {
        let mut components = Path::new(part).components();
        matches!((components.next(), components.next()), (Some(Component::Normal(_)), None))
    };
    !relative.contains('\0') && relative.split('/').all(plain)
}

/// A run's folder. No name and no link leads out of it.
pub struct Folder {
    pub path: PathBuf,
    /// When the run's files were listed. One that was written later is not the one that was meant.
    listed: Option<SystemTime>,
}

impl Folder {
    pub fn new(path: &Path) -> Result<Self> {
        Ok(Self { path: path.canonicalize().map_err(explain)?, listed: None })
    }

    pub fn listed_now(self) -> Self {
        Self { listed: Some(SystemTime::now()), ..self }
    }

    /// Whether a process is writing a run here, and so holds the folder's lock.
    pub fn is_in_use(&self) -> bool {
        File::open(&self.path).is_ok_and(|folder| matches!(folder.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// What `read` makes of a file, unless that changes meanwhile or has done since the listing.
    pub fn read<T>(&self, relative: &str, read: impl FnOnce(&Input) -> Result<T>) -> Result<T> {
        let file = self.open(relative)?;
        let (result, now) = (read(&file), file.metadata()?);
        // A time in the future is another clock's, and says nothing.
        let is_later =
            self.listed.zip(last_change(&now)).is_some_and(|(listed, at)| at > listed && at.elapsed().is_ok());
        ensure!(!is_later && Stamp::from(now) == file.stamp, OVERWRITTEN);
        result
    }

    pub fn open(&self, relative: &str) -> Result<Input> {
        ensure!(stays_inside(relative), "its file name leads out of the run");
        let mut path = self.path.join(relative);
        // Resolving asks about every folder from the root down, so it waits for a sign of a link.
        let is_plain = |part: &Path| part.symlink_metadata().is_ok_and(|metadata| !metadata.is_symlink());
        if !path.ancestors().take_while(|part| *part != self.path).all(is_plain) {
            path = path.canonicalize().map_err(explain)?;
            ensure!(path.starts_with(&self.path), "its file is a link that leads out of the run");
        }
        Input::open(&path)
    }

    /// Calls `visit` with the `/`-separated path and the length of each file under `relative`, which need not exist.
    pub fn walk(&self, relative: &str, visit: &mut dyn FnMut(&str, u64)) -> Result<()> {
        self.walk_to(relative, usize::MAX, visit)
    }

    /// As [`Folder::walk`], leaving out the files that have more than `depth` folders in their path.
    pub fn walk_to(&self, relative: &str, depth: usize, visit: &mut dyn FnMut(&str, u64)) -> Result<()> {
        let mut pending = vec![relative.to_owned()];
        pending.retain(|folder| self.path.join(folder).is_dir());
        while let Some(folder) = pending.pop() {
            for entry in
                fs::read_dir(self.path.join(&folder)).map_err(|error| explain(error).context(folder.clone()))?
            {
                let entry = entry?;
                let name = entry.file_name();
                let path = format!("{folder}{}{}", if folder.is_empty() { "" } else { "/" }, name.display());
                if name.to_str().is_some_and(is_litter) {
                    continue;
                } else if entry.file_type()?.is_dir() {
                    pending.extend((path.matches('/').count() < depth).then_some(path));
                } else {
                    visit(&path, entry.metadata().map_or(0, |file| file.len()));
                }
            }
        }
        Ok(())
    }
}

/// Unlike the time of modification, which `cp -p` keeps, the inode's cannot be set.
fn last_change(file: &Metadata) -> Option<SystemTime> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        let since_1970 = std::time::Duration::new(file.ctime().try_into().ok()?, file.ctime_nsec() as u32);
        SystemTime::UNIX_EPOCH.checked_add(since_1970)
    }
    #[cfg(not(unix))]
    file.modified().ok()
}
