//! Unix, through libc alone.

mod descriptor;
mod dir;
mod entries;
mod file;
mod memory;
mod process;

use core::ffi::c_int;

use descriptor::Fd;
pub(crate) use dir::Dir;
pub(crate) use file::File;
pub(crate) use memory::Memory;
pub use process::thread_id;
pub(crate) use process::{at_exit, back_off, env, fork_generation, now_ms, process_id, process_name};

use super::Uncancellable;
use crate::value::{Cause, Error};

cfg_if::cfg_if! {
    if #[cfg(any(target_os = "android", target_os = "netbsd", target_os = "openbsd"))] {
        use libc::__errno as errno_location;
    } else if #[cfg(any(target_vendor = "apple", target_os = "freebsd"))] {
        use libc::__error as errno_location;
    } else {
        use libc::__errno_location as errno_location;
    }
}

/// The calls whose offsets and sizes have 64 bits on every ABI.
mod large {
    cfg_if::cfg_if! {
        if #[cfg(any(target_os = "android", all(target_os = "linux", target_env = "gnu")))] {
            pub use libc::{O_LARGEFILE, ftruncate64 as ftruncate, lseek64 as lseek, pread64 as pread, pwrite64 as pwrite};
        } else {
            pub use libc::{ftruncate, lseek, pread, pwrite};
            pub const O_LARGEFILE: core::ffi::c_int = 0;
        }
    }
    cfg_if::cfg_if! {
        if #[cfg(all(target_os = "linux", target_env = "gnu"))] {
            pub use libc::{fstat64 as fstat, fstatvfs64 as fstatvfs, stat64 as stat, statvfs64 as statvfs};
            pub use libc::{getrlimit64 as getrlimit, rlimit64 as rlimit};
        } else if #[cfg(all(target_os = "android", target_pointer_width = "32"))] {
            pub use libc::{fstat, fstatvfs, getrlimit64 as getrlimit, rlimit64 as rlimit, stat, statvfs};
        } else {
            pub use libc::{fstat, fstatvfs, getrlimit, rlimit, stat, statvfs};
        }
    }
}

/// Runs a call that returns -1 on failure, again if a signal interrupts it. The error is `errno`.
fn call<T: PartialEq + From<i8>>(mut system_call: impl FnMut() -> T) -> Result<T, c_int> {
    let _uncancellable = Uncancellable::begin();
    loop {
        let result = system_call();
        if result != T::from(-1) {
            return Ok(result);
        }
        // SAFETY: libc returns the address of this thread's `errno`.
        match unsafe { *errno_location() } {
            libc::EINTR => {}
            code => return Err(code),
        }
    }
}

fn os_error(code: c_int) -> Error {
    let (cause, message) = match code {
        libc::ENOSPC | libc::EDQUOT => (Cause::DiskFull, "the disk is full"),
        libc::EACCES | libc::EPERM => (Cause::Io, "permission denied"),
        libc::EROFS => (Cause::Io, "the file system is read-only"),
        libc::ENOENT => (Cause::Io, "no such file or folder"),
        libc::ENOTDIR | libc::ELOOP => (Cause::Io, "a file or a symlink is where a folder should be"),
        libc::EISDIR => (Cause::Io, "a folder is where a file should be"),
        libc::EMFILE | libc::ENFILE => (Cause::Io, "too many files are open"),
        libc::EFBIG => (Cause::Io, "the file is over the size limit of the process or the file system"),
        libc::EBADF => (Cause::Io, "the program has closed the library's descriptor"),
        libc::ENOMEM => (Cause::Io, "out of memory"),
        libc::ENAMETOOLONG => (Cause::TooLong, "a file name is too long"),
        _ => (Cause::Io, "a file operation failed"),
    };
    Error::new(cause, message).with_os_code(code)
}

/// `text` with a NUL at its end, in at most `N` bytes.
fn c_string<const N: usize>(text: &str) -> Result<heapless::CString<N>, Error> {
    if text.contains('\0') {
        return Err(Error::new(Cause::BadName, "a path holds a NUL"));
    }
    let mut string = heapless::CString::new();
    string.extend_from_bytes(text.as_bytes()).map_err(|_| os_error(libc::ENAMETOOLONG))?;
    Ok(string)
}
