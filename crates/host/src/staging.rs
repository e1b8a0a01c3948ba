//! Output that appears whole or not at all, for its owner only, and never in place of something else.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use llmdump::__private::is_litter;
use tempfile::TempDir;

/// A place to write in, which is deleted unless it is published.
pub struct Staging {
    /// Beside the target, or inside it if that is an empty folder, so that publishing is a rename.
    _scratch: TempDir,
    fills_folder: bool,
    path: PathBuf,
    target: PathBuf,
}

impl Staging {
    /// For a folder that is new or empty.
    pub fn folder(target: &Path) -> Result<Self> {
        let is_litter = |entry: fs::DirEntry| entry.file_name().to_str().is_some_and(is_litter);
        let is_empty = fs::read_dir(target).is_ok_and(|mut entries| entries.all(|entry| entry.is_ok_and(is_litter)));
        let staging = if is_empty { Self::within(target, target)? } else { Self::file(target)? };
        fs::create_dir(&staging.path)?;
        Ok(staging)
    }

    /// For a file that is new.
    pub fn file(target: &Path) -> Result<Self> {
        require_absent(target)?;
        Self::within(target.parent().unwrap_or(target), target)
    }

    fn within(parent: &Path, target: &Path) -> Result<Self> {
        let scratch = fs::create_dir_all(parent).and_then(|()| TempDir::with_prefix_in(".llmdump-partial-", parent));
        let scratch = scratch.with_context(|| format!("cannot write {}", target.display()))?;
        make_private(scratch.path())?;
        Ok(Self {
            path: scratch.path().join("output"),
            _scratch: scratch,
            fills_folder: parent == target,
            target: target.to_owned(),
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn publish(self) -> Result<()> {
        let publish = |from: &Path, to: &Path| {
            make_private(from)?;
            require_absent(to)?;
            fs::rename(from, to).with_context(|| format!("cannot write {}", to.display()))
        };
        if !self.fills_folder {
            return publish(&self.path, &self.target);
        }
        for entry in fs::read_dir(&self.path)?.collect::<Result<Vec<_>, _>>()? {
            publish(&entry.path(), &self.target.join(entry.file_name()))?;
        }
        Ok(())
    }
}

fn require_absent(path: &Path) -> Result<()> {
    let shown = path.display();
    ensure!(path.symlink_metadata().is_err(), "{shown} exists, and llmdump never overwrites; choose another --out");
    Ok(())
}

/// Prompts are private. Elsewhere than on Unix, a file has the rights of its folder.
fn make_private(path: &Path) -> std::io::Result<()> {
    #[cfg(unix)]
    fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(if path.is_dir() { 0o700 } else { 0o600 }))?;
    #[cfg(not(unix))]
    let _ = path;
    Ok(())
}
