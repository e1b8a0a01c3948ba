//! Keeps a relative path leading to the same place after the process has changed its folder.

use super::MAX_PATH;
use super::facts::{current_dir, is_absolute};

/// Bare metal has no folders, and no memory to spare.
const CAPACITY: usize = if cfg!(feature = "os") { MAX_PATH } else { 0 };

/// The folder that relative paths start from. Until it is fixed, that is whichever is current.
pub(crate) struct Anchor(heapless::String<CAPACITY>);

impl Anchor {
    pub const fn new() -> Self {
        Self(heapless::String::new())
    }

    /// Takes the current folder, unless it has one already, or that has no path that it can keep.
    #[inline(never)]
    pub fn fix(&mut self) {
        if self.0.is_empty() {
            let _ = self.0.push_str(current(&mut [0; CAPACITY]).unwrap_or_default());
        }
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// What leads to `path` now. While the process stays in the folder that is `path` itself, which
    /// works even where the folders above are closed to it.
    pub fn resolve<'a>(&self, path: &'a str, buffer: &'a mut [u8]) -> &'a str {
        if self.0.is_empty() || is_absolute(path.as_bytes()) || current(buffer) == Some(&self.0) {
            return path;
        }
        let (mut length, parts) = (0, [self.0.trim_end_matches('/'), "/", path]);
        for part in parts {
            let Some(space) = buffer.get_mut(length..length + part.len()) else { return path };
            space.copy_from_slice(part.as_bytes());
            length += part.len();
        }
        str::from_utf8(&buffer[..length]).unwrap_or(path)
    }
}

fn current(buffer: &mut [u8]) -> Option<&str> {
    let length = current_dir(buffer).ok()?;
    str::from_utf8(buffer.get(..length)?).ok()
}
