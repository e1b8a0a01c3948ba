//! A file that is read by position, and may change meanwhile.

use std::fmt::{self, Display};
use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::path::Path;
use std::time::SystemTime;

use anyhow::{Result, anyhow, ensure};
use llmdump::__private::to_utf8;

/// The error for a file that is no longer what it was when the run was opened. That is not damage.
#[derive(Debug)]
pub struct Changed(pub &'static str);

pub const OVERWRITTEN: Changed = Changed("the run changed while it was being read; try again once nothing writes it");

impl Display for Changed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

impl std::error::Error for Changed {}

/// What any write to a file changes.
#[derive(Clone, Copy, PartialEq)]
pub struct Stamp {
    pub length: u64,
    pub modified: Option<SystemTime>,
}

impl From<Metadata> for Stamp {
    fn from(metadata: Metadata) -> Self {
        Self { length: metadata.len(), modified: metadata.modified().ok() }
    }
}

pub struct Input {
    file: File,
    /// As it was on opening.
    pub stamp: Stamp,
}

impl Input {
    pub fn open(path: &Path) -> Result<Self> {
        // Opening a pipe would hang.
        ensure!(path.metadata().map_err(explain)?.is_file(), "it is not a regular file");
        let file = File::open(path).map_err(explain)?;
        Ok(Self { stamp: file.metadata()?.into(), file })
    }

    pub fn metadata(&self) -> io::Result<Metadata> {
        self.file.metadata()
    }

    /// The bytes from `offset` to where the file ended on opening. Threads may each have one.
    pub fn at(&self, offset: u64) -> io::Take<At<'_>> {
        At { file: &self.file, offset }.take(self.stamp.length.saturating_sub(offset))
    }

    /// For one thread only.
    pub fn seekable(&self) -> &File {
        &self.file
    }

    /// Enough to tell a run's format, and which run it is.
    pub fn first_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(4096);
        self.at(0).take(4096).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// For a file that its writer only adds to: fails unless `now` is the same file, perhaps longer. While it is
    /// open, a writer may also rewrite its count of drops in place.
    pub fn require_continued(&self, now: Stamp, first_bytes: &[u8], is_closed: bool) -> Result<()> {
        let may_have_grown = now.length > self.stamp.length || now.length == self.stamp.length && !is_closed;
        ensure!(now == self.stamp || may_have_grown && self.first_bytes()?.starts_with(first_bytes), OVERWRITTEN);
        Ok(())
    }
}

pub struct At<'a> {
    file: &'a File,
    offset: u64,
}

impl Read for At<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        #[cfg(unix)]
        let length = std::os::unix::fs::FileExt::read_at(self.file, out, self.offset)?;
        #[cfg(windows)]
        let length = std::os::windows::fs::FileExt::seek_read(self.file, out, self.offset)?;
        self.offset += length as u64;
        Ok(length)
    }
}

/// The text of a file that the user names, which may be a pipe. It is UTF-8, or UTF-16 with a byte order mark.
pub fn read_text(path: &Path, max_mib: u64) -> Result<String> {
    let (mut bytes, limit) = (Vec::new(), max_mib << 20);
    File::open(path).map_err(explain)?.take(limit + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= limit, "it is over the limit of {max_mib} MiB");
    Ok(String::from_utf8_lossy(&to_utf8(&bytes)).into_owned())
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
