//! Bytes that nothing else can change. A run's own files are never mapped: reading one that was cut would be a signal.

use std::io::{self, Read, Write};
use std::ops::Deref;

use anyhow::{Context, Result};
use memmap2::MmapMut;

/// More than this go to a temporary file, which the system can page out.
pub const MAX_ON_HEAP: usize = 16 << 20;

const NO_ROOM: &str = "cannot write a temporary file; set TMPDIR to a folder with room";

/// Bytes, wherever they are cheapest to have.
pub struct Bytes<'a>(Home<'a>);

enum Home<'a> {
    Borrowed(&'a [u8]),
    Heap(Vec<u8>),
    /// With how many of its bytes count.
    Temporary(MmapMut, usize),
}

impl Bytes<'_> {
    /// `length` bytes that `fill` writes.
    pub(crate) fn build(length: usize, fill: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<Self> {
        if length <= MAX_ON_HEAP {
            let mut bytes = vec![0; length];
            return fill(&mut bytes).map(|()| bytes.into());
        }
        // Written, not just sized, so that a full disk is an error here and not a signal later.
        let mut bytes = spill(io::repeat(0), length as u64)?;
        fill(&mut bytes).map(|()| Self(Home::Temporary(bytes, length)))
    }

    /// Only the first `length`.
    pub(crate) fn truncated(mut self, length: usize) -> Self {
        match &mut self.0 {
            Home::Borrowed(bytes) => *bytes = &bytes[..length],
            Home::Heap(bytes) => bytes.truncate(length),
            Home::Temporary(_, kept) => *kept = length,
        }
        self
    }

    /// The next `length` bytes of `source`.
    pub(crate) fn read(mut source: impl Read, length: u64) -> Result<Self> {
        if length > MAX_ON_HEAP as u64 {
            return spill(source, length).map(|bytes| Self(Home::Temporary(bytes, length as usize)));
        }
        Self::build(length as usize, |out| Ok(source.read_exact(out)?))
    }
}

fn spill(mut source: impl Read, mut left: u64) -> Result<MmapMut> {
    let (mut file, mut buffer) = (tempfile::tempfile().context(NO_ROOM)?, vec![0; 256 << 10]);
    while left > 0 {
        let length = left.min(buffer.len() as u64);
        source.read_exact(&mut buffer[..length as usize])?;
        file.write_all(&buffer[..length as usize]).context(NO_ROOM)?;
        left -= length;
    }
    // SAFETY: the file has no name, so nothing else can change it.
    Ok(unsafe { MmapMut::map_mut(&file) }?)
}

impl From<Vec<u8>> for Bytes<'_> {
    fn from(bytes: Vec<u8>) -> Self {
        Self(Home::Heap(bytes))
    }
}

impl<'a> From<&'a [u8]> for Bytes<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Self(Home::Borrowed(bytes))
    }
}

impl Deref for Bytes<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &self.0 {
            Home::Borrowed(bytes) => bytes,
            Home::Heap(bytes) => bytes,
            Home::Temporary(bytes, length) => &bytes[..*length],
        }
    }
}
