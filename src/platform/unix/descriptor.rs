//! A descriptor that notices when the host has closed it, as `closefrom` does, and perhaps has a
//! file of its own under that number.

use core::ffi::{CStr, c_int, c_uint};
use core::mem::MaybeUninit;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use super::{Uncancellable, call, large};

/// How to tell our descriptor from another with its number.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Proof {
    /// It is only read, and is closed before the call that opened it returns.
    Unneeded,
    /// Its offset, which no read or write of ours uses. An inode would prove less: the host may open
    /// the same file, and a new file often gets the number of a deleted one.
    Offset(u32),
    /// For what keeps no offset, such as `/dev/null`.
    Inode(u64),
}

/// It is closed when dropped, if it is still ours.
pub(super) struct Fd {
    number: c_int,
    proof: Proof,
}

impl Fd {
    pub fn open(parent: c_int, name: &CStr, flags: c_int) -> Result<Self, c_int> {
        let mut fd = Self::open_briefly(parent, name, flags)?;
        let mark = next_mark();
        let has_offset = seek(fd.number, mark, libc::SEEK_SET) == Some(mark);
        fd.proof = if has_offset { Proof::Offset(mark) } else { Proof::Inode(inode(fd.number)?) };
        Ok(fd)
    }

    /// For reading, within one call of the library. Its offset is 0.
    pub fn open_briefly(parent: c_int, name: &CStr, flags: c_int) -> Result<Self, c_int> {
        let (flags, own) =
            (flags | libc::O_CLOEXEC | large::O_LARGEFILE, |number| Self { number, proof: Proof::Unneeded });
        // SAFETY: the name ends in a NUL, and the mode is passed as the `unsigned` that `openat` reads.
        let fd = call(|| unsafe { libc::openat(parent, name.as_ptr(), flags, 0o600 as c_uint) }).map(own)?;
        if fd.number > libc::STDERR_FILENO {
            return Ok(fd);
        }
        // The process has closed a standard stream, and whatever it still prints would land in this file.
        // SAFETY: `fcntl` only acts on the descriptor.
        let moved = call(|| unsafe { libc::fcntl(fd.number, libc::F_DUPFD_CLOEXEC, libc::STDERR_FILENO + 1) });
        if moved.is_err() && flags & libc::O_EXCL != 0 {
            // SAFETY: the name ends in a NUL.
            unsafe { libc::unlinkat(parent, name.as_ptr(), 0) };
        }
        moved.map(own)
    }

    /// The number, to use at once. If the descriptor is no longer ours it is -1, on which every call fails with `EBADF`.
    pub fn get(&self) -> c_int {
        let is_ours = match self.proof {
            Proof::Unneeded => true,
            Proof::Offset(mark) => seek(self.number, 0, libc::SEEK_CUR) == Some(mark),
            Proof::Inode(ours) => inode(self.number) == Ok(ours),
        };
        if is_ours { self.number } else { -1 }
    }
}

impl Drop for Fd {
    fn drop(&mut self) {
        if let number @ 0.. = self.get() {
            let _uncancellable = Uncancellable::begin();
            // SAFETY: the descriptor has just been found to be this value's.
            unsafe { libc::close(number) };
        }
    }
}

pub(super) fn stat(number: c_int) -> Result<large::stat, c_int> {
    let mut stats = MaybeUninit::<large::stat>::zeroed();
    // SAFETY: the pointer is to a whole `stat`.
    call(|| unsafe { large::fstat(number, stats.as_mut_ptr()) })?;
    // SAFETY: it holds only integers, and was zeroed.
    Ok(unsafe { stats.assume_init() })
}

#[allow(clippy::unnecessary_cast)] // The fields' widths differ between systems.
fn inode(number: c_int) -> Result<u64, c_int> {
    stat(number).map(|stats| (stats.st_dev as u64).rotate_left(32) ^ stats.st_ino as u64)
}

fn seek(number: c_int, offset: u32, whence: c_int) -> Option<u32> {
    // SAFETY: `lseek` only acts on the descriptor.
    unsafe { large::lseek(number, offset as _, whence) }.try_into().ok()
}

/// An offset from 1 to 2 GiB, which every file system allows. The counter's address keeps the
/// marks of two copies of the library apart.
fn next_mark() -> u32 {
    static OPENED: AtomicU32 = AtomicU32::new(0);
    let copy = ((&raw const OPENED).addr() as u32).wrapping_mul(0x9e37_79b9) >> 2;
    1 << 30 | copy.wrapping_add(OPENED.fetch_add(1, Relaxed)) & ((1 << 30) - 1)
}
