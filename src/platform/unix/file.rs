use super::descriptor::stat;
use super::{Fd, c_string, call, large, os_error};
use crate::platform::MAX_PATH;
use crate::value::Error;

/// An open file. Every call names its offset, so a forked child cannot move its parent's.
pub(crate) struct File(pub(super) Fd);

impl File {
    /// Opens a file for reading. It must not be kept from one call of the library to the next.
    pub fn open(path: &str) -> Result<Self, Error> {
        // Opening a FIFO would otherwise wait for a writer.
        let flags = libc::O_RDONLY | libc::O_NONBLOCK;
        Fd::open_briefly(libc::AT_FDCWD, &c_string::<{ MAX_PATH + 1 }>(path)?, flags).map(Self).map_err(os_error)
    }

    /// Makes a file for its owner alone, or empties the one that is there.
    pub fn create(path: &str) -> Result<Self, Error> {
        let flags = libc::O_RDWR | libc::O_CREAT | libc::O_TRUNC | libc::O_NONBLOCK;
        Fd::open(libc::AT_FDCWD, &c_string::<{ MAX_PATH + 1 }>(path)?, flags).map(Self).map_err(os_error)
    }

    pub fn len(&self) -> Result<u64, Error> {
        stat(self.0.get()).map(|stats| stats.st_size as u64).map_err(os_error)
    }

    /// Reads some bytes, and returns how many: 0 at the end.
    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<usize, Error> {
        // SAFETY: the pointer and length are the buffer's.
        call(|| unsafe { large::pread(self.0.get(), buffer.as_mut_ptr().cast(), buffer.len(), offset as _) })
            .map(isize::unsigned_abs)
            .map_err(os_error)
    }

    pub fn write_at(&self, mut offset: u64, mut bytes: &[u8]) -> Result<(), Error> {
        while !bytes.is_empty() {
            let length = bytes.len().min(1 << 30); // macOS refuses more than `INT_MAX`.
            // SAFETY: `bytes` has at least `length` bytes.
            match call(|| unsafe { large::pwrite(self.0.get(), bytes.as_ptr().cast(), length, offset as _) }) {
                Ok(0) => return Err(os_error(libc::ENOSPC)),
                Ok(written) => (offset, bytes) = (offset + written as u64, &bytes[written as usize..]),
                Err(code) => return Err(os_error(code)),
            }
        }
        Ok(())
    }

    pub fn truncate(&self, length: u64) -> Result<(), Error> {
        // SAFETY: `ftruncate` only acts on the descriptor.
        call(|| unsafe { large::ftruncate(self.0.get(), length as _) }).map(drop).map_err(os_error)
    }

    /// Sets blocks aside for a coming write without changing the length, where the system can.
    /// One allocation is quicker than the one for each page that a write makes.
    pub fn reserve(&self, _offset: u64, _length: u64) {
        #[cfg(any(target_os = "android", all(target_os = "linux", target_env = "gnu")))]
        // SAFETY: `fallocate` only acts on the descriptor.
        let _ =
            call(|| unsafe { libc::fallocate64(self.0.get(), libc::FALLOC_FL_KEEP_SIZE, _offset as _, _length as _) });
    }

    /// Whether the file has been deleted since it was opened.
    pub fn is_deleted(&self) -> bool {
        stat(self.0.get()).is_ok_and(|stats| stats.st_nlink == 0)
    }

    /// The longest file that this process may write. Going past it would raise `SIGXFSZ`.
    #[allow(clippy::unnecessary_cast)] // `rlim_t` is signed on some systems.
    pub fn size_limit() -> u64 {
        let mut limit = large::rlimit { rlim_cur: !0, rlim_max: !0 };
        // SAFETY: the pointer is to a whole `rlimit`.
        unsafe { large::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
        limit.rlim_cur as u64
    }
}
