//! Files that are written for their owner only, since they hold the prompt.

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

/// Comparing again replaces a report, but a slip of the hand must not cost another file.
pub fn check_target(path: &Path, is_ours: impl Fn(&[u8]) -> bool, what: &str, option: &str) -> Result<()> {
    let Ok(existing) = path.symlink_metadata() else { return Ok(()) };
    let mut start = Vec::new();
    let was_read =
        existing.is_file() && File::open(path).and_then(|file| file.take(1024).read_to_end(&mut start)).is_ok();
    ensure!(
        was_read && (start.is_empty() || is_ours(&start)),
        "{} exists and is not {what} that llmdump wrote; choose another {option}",
        path.display()
    );
    Ok(())
}

pub fn replace(path: &Path, content: &[u8]) -> Result<()> {
    let write = || -> Result<File> {
        let mut file = NamedTempFile::with_prefix_in(".llmdump-partial-", path.parent().unwrap_or(path))?;
        file.write_all(content)?;
        Ok(file.persist(path)?)
    };
    write().map(drop).with_context(|| format!("cannot write {}", path.display()))
}
