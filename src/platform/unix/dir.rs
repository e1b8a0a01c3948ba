use core::ffi::c_int;
use core::mem::MaybeUninit;

use super::{Fd, File, c_string, call, entries, large, os_error};
use crate::platform::{Access, MAX_PATH, Named, Space};
use crate::value::Error;

/// `NAME_MAX` and a NUL.
const NAME_BYTES: usize = 256;
const DIRECTORY: c_int = libc::O_RDONLY | libc::O_DIRECTORY;

/// An open folder. Its methods take the name of one entry, and never follow a symlink.
pub(crate) struct Dir(Fd);

impl Dir {
    pub fn open(path: &str) -> Result<Self, Error> {
        Fd::open(libc::AT_FDCWD, &c_string::<{ MAX_PATH + 1 }>(path)?, DIRECTORY).map(Self).map_err(os_error)
    }

    /// Opens `path`, making what is missing of it as `mkdir -p` does.
    pub fn create_all(path: &str) -> Result<Self, Error> {
        let mut failure = match Self::open(path) {
            Ok(dir) => return Ok(dir),
            Err(error) => error,
        };
        // By path, because a process may pass through folders that it may not open.
        for end in path.match_indices('/').map(|slash| slash.0).chain([path.len()]).filter(|&end| end > 0) {
            let prefix = c_string::<{ MAX_PATH + 1 }>(&path[..end])?;
            // SAFETY: the path ends in a NUL.
            match call(|| unsafe { libc::mkdirat(libc::AT_FDCWD, prefix.as_ptr(), 0o777) }) {
                Ok(_) | Err(libc::EEXIST | libc::ENOENT) => {}
                Err(code) => failure = os_error(code),
            }
        }
        Self::open(path).map_err(|_| failure)
    }

    /// The same folder again, without its lock.
    pub fn reopen(&self) -> Result<Self, Error> {
        self.open_dir(".")
    }

    /// Whether the host has closed it, which also gives up its lock.
    pub fn is_closed(&self) -> bool {
        self.0.get() < 0
    }

    pub fn is_writable(&self) -> bool {
        // SAFETY: the name ends in a NUL.
        unsafe { libc::faccessat(self.0.get(), c".".as_ptr(), libc::W_OK, 0) == 0 }
    }

    /// Makes a subfolder. `false` if the name is taken.
    pub fn make_dir(&self, name: &str, access: Access) -> Result<bool, Error> {
        let name = c_string::<NAME_BYTES>(name)?;
        let mode = if access == Access::Owner { 0o700 } else { 0o777 };
        // SAFETY: the name ends in a NUL.
        let made = call(|| unsafe { libc::mkdirat(self.0.get(), name.as_ptr(), mode) });
        Ok(unless(libc::EEXIST, made)?.is_some())
    }

    pub fn open_dir(&self, name: &str) -> Result<Self, Error> {
        Fd::open(self.0.get(), &c_string::<NAME_BYTES>(name)?, DIRECTORY | libc::O_NOFOLLOW).map(Self).map_err(os_error)
    }

    /// Makes a file for its owner alone. `None` if the name is taken.
    pub fn create_file(&self, name: &str) -> Result<Option<File>, Error> {
        let flags = libc::O_RDWR | libc::O_CREAT | libc::O_EXCL;
        Ok(unless(libc::EEXIST, Fd::open(self.0.get(), &c_string::<NAME_BYTES>(name)?, flags))?.map(File))
    }

    /// Opens a file for reading. `None` if there is none.
    pub fn open_file(&self, name: &str) -> Result<Option<File>, Error> {
        // Opening a FIFO would otherwise wait for a writer.
        let flags = libc::O_RDONLY | libc::O_NOFOLLOW | libc::O_NONBLOCK;
        Ok(unless(libc::ENOENT, Fd::open(self.0.get(), &c_string::<NAME_BYTES>(name)?, flags))?.map(File))
    }

    /// Opens a file that this process made, to go on writing it.
    pub fn reopen_file(&self, name: &str) -> Result<File, Error> {
        let flags = libc::O_RDWR | libc::O_NOFOLLOW | libc::O_NONBLOCK;
        Fd::open(self.0.get(), &c_string::<NAME_BYTES>(name)?, flags).map(File).map_err(os_error)
    }

    pub fn look_up(&self, name: &str) -> Result<Named, Error> {
        match self.open_dir(name).map_err(|error| (error.os_code(), error)) {
            Ok(_) => Ok(Named::Folder),
            Err((Some(libc::ENOENT), _)) => Ok(Named::Nothing),
            Err((Some(libc::ENOTDIR | libc::ELOOP), _)) => Ok(Named::Other),
            Err((_, error)) => Err(error),
        }
    }

    /// Moves an entry into `to`, replacing any file of that name.
    pub fn rename(&self, name: &str, to: &Self, new_name: &str) -> Result<(), Error> {
        let (name, new_name) = (c_string::<NAME_BYTES>(name)?, c_string::<NAME_BYTES>(new_name)?);
        // SAFETY: both names end in a NUL.
        call(|| unsafe { libc::renameat(self.0.get(), name.as_ptr(), to.0.get(), new_name.as_ptr()) })
            .map(drop)
            .map_err(os_error)
    }

    pub fn remove_file(&self, name: &str) -> Result<(), Error> {
        self.unlink(name, 0)
    }

    /// Removes a subfolder that is empty.
    pub fn remove_dir(&self, name: &str) -> Result<(), Error> {
        self.unlink(name, libc::AT_REMOVEDIR)
    }

    fn unlink(&self, name: &str, flags: c_int) -> Result<(), Error> {
        let name = c_string::<NAME_BYTES>(name)?;
        // SAFETY: the name ends in a NUL.
        call(|| unsafe { libc::unlinkat(self.0.get(), name.as_ptr(), flags) }).map(drop).map_err(os_error)
    }

    /// Claims the folder until [`unlock`](Self::unlock) or the death of the process. `false` if
    /// someone else has it, or the file system cannot tell.
    pub fn try_lock(&mut self) -> bool {
        // SAFETY: `flock` only acts on the descriptor.
        call(|| unsafe { libc::flock(self.0.get(), libc::LOCK_EX | libc::LOCK_NB) }).is_ok()
    }

    /// Closing is not enough: a forked child's copy of the descriptor would keep the lock.
    pub fn unlock(&mut self) {
        // SAFETY: `flock` only acts on the descriptor.
        unsafe { libc::flock(self.0.get(), libc::LOCK_UN) };
    }

    #[allow(clippy::unnecessary_cast)] // The fields' widths differ between systems.
    pub fn space(&self) -> Option<Space> {
        let mut stats = MaybeUninit::<large::statvfs>::zeroed();
        // SAFETY: the pointer is to a whole `statvfs`.
        call(|| unsafe { large::fstatvfs(self.0.get(), stats.as_mut_ptr()) }).ok()?;
        // SAFETY: it holds only integers, and was zeroed.
        let stats = unsafe { stats.assume_init() };
        let bytes = |blocks: u64| blocks.saturating_mul(stats.f_frsize as u64);
        (stats.f_blocks != 0).then(|| Space {
            total: bytes(stats.f_blocks as u64),
            free: bytes(stats.f_bavail as u64),
            block: bytes(1),
        })
    }

    /// Calls `visit` with the name of each entry, or `None` for a name that is not UTF-8.
    pub fn for_each_entry(&self, visit: &mut dyn FnMut(Option<&str>) -> Result<(), Error>) -> Result<(), Error> {
        let fd = Fd::open_briefly(self.0.get(), c".", DIRECTORY).map_err(os_error)?;
        entries::for_each(fd, &mut |name| {
            if name == c"." || name == c".." { Ok(()) } else { visit(name.to_str().ok()) }
        })
    }
}

/// Turns the one failure that the caller expects into `None`.
fn unless<T>(expected: c_int, result: Result<T, c_int>) -> Result<Option<T>, Error> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(code) if code == expected => Ok(None),
        Err(code) => Err(os_error(code)),
    }
}
