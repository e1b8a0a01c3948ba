//! Any other system that has `std`, such as Windows. Files get the folder's own permissions.

use core::ops::{Deref, DerefMut};
use std::io::{ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};
use std::vec::Vec;
use std::{fs, io};

use super::{Access, Named, Space};
use crate::value::{Cause, Error};

const LOCK_FILE: &str = "llmdump.lock";

fn os_error(error: io::Error) -> Error {
    let (cause, message) = match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => (Cause::DiskFull, "the disk is full"),
        ErrorKind::PermissionDenied => (Cause::Io, "permission denied"),
        ErrorKind::NotFound => (Cause::Io, "no such file or folder"),
        ErrorKind::NotADirectory => (Cause::Io, "a file or a symlink is where a folder should be"),
        _ => (Cause::Io, "a file operation failed"),
    };
    Error::new(cause, message).with_os_code(error.raw_os_error().unwrap_or(0))
}

/// Turns the one failure that the caller expects into `None`.
fn unless<T>(expected: ErrorKind, result: io::Result<T>) -> Result<Option<T>, Error> {
    match result {
        Err(error) if error.kind() == expected => Ok(None),
        result => result.map(Some).map_err(os_error),
    }
}

pub(crate) struct Dir {
    path: PathBuf,
    lock: Option<fs::File>,
}

impl Dir {
    pub fn create_all(path: &str) -> Result<Self, Error> {
        fs::create_dir_all(path).map_err(os_error)?;
        Self::open(path)
    }

    pub fn open(path: &str) -> Result<Self, Error> {
        fs::read_dir(path).map_err(os_error)?;
        Ok(Self { path: std::path::absolute(path).map_err(os_error)?, lock: None })
    }

    fn entry(&self, name: &str) -> Result<PathBuf, Error> {
        if name.contains(['\\', ':']) {
            return Err(Error::new(
                Cause::BadName,
                "the name holds a `\\` or a `:`, which would leave its folder here",
            ));
        }
        Ok(self.path.join(name))
    }

    pub fn make_dir(&self, name: &str, _access: Access) -> Result<bool, Error> {
        Ok(unless(ErrorKind::AlreadyExists, fs::create_dir(self.entry(name)?))?.is_some())
    }

    pub fn open_dir(&self, name: &str) -> Result<Self, Error> {
        let path = self.entry(name)?;
        if !fs::symlink_metadata(&path).map_err(os_error)?.is_dir() {
            return Err(os_error(ErrorKind::NotADirectory.into()));
        }
        Ok(Self { path, lock: None })
    }

    pub fn create_file(&self, name: &str) -> Result<Option<File>, Error> {
        Ok(unless(ErrorKind::AlreadyExists, fs::File::create_new(self.entry(name)?))?.map(File))
    }

    pub fn open_file(&self, name: &str) -> Result<Option<File>, Error> {
        Ok(unless(ErrorKind::NotFound, fs::File::open(self.entry(name)?))?.map(File))
    }

    pub fn reopen_file(&self, name: &str) -> Result<File, Error> {
        fs::File::options().read(true).write(true).open(self.entry(name)?).map(File).map_err(os_error)
    }

    pub fn is_closed(&self) -> bool {
        false
    }

    pub fn look_up(&self, name: &str) -> Result<Named, Error> {
        let found = unless(ErrorKind::NotFound, fs::symlink_metadata(self.entry(name)?))?;
        Ok(found.map_or(Named::Nothing, |found| if found.is_dir() { Named::Folder } else { Named::Other }))
    }

    pub fn rename(&self, name: &str, to: &Self, new_name: &str) -> Result<(), Error> {
        fs::rename(self.entry(name)?, to.entry(new_name)?).map_err(os_error)
    }

    pub fn remove_file(&self, name: &str) -> Result<(), Error> {
        fs::remove_file(self.entry(name)?).map_err(os_error)
    }

    pub fn remove_dir(&self, name: &str) -> Result<(), Error> {
        fs::remove_dir(self.entry(name)?).map_err(os_error)
    }

    pub fn reopen(&self) -> Result<Self, Error> {
        Ok(Self { path: self.path.clone(), lock: None })
    }

    pub fn is_writable(&self) -> bool {
        fs::metadata(&self.path).is_ok_and(|metadata| !metadata.permissions().readonly())
    }

    /// The lock file stays afterwards: removing it could let two processes each lock their own.
    pub fn try_lock(&mut self) -> bool {
        let file = fs::File::options().create(true).truncate(false).write(true).open(self.path.join(LOCK_FILE));
        self.lock = file.ok().filter(|file| file.try_lock().is_ok());
        self.lock.is_some()
    }

    pub fn unlock(&mut self) {
        self.lock = None;
    }

    pub fn space(&self) -> Option<Space> {
        None
    }

    pub fn for_each_entry(&self, visit: &mut dyn FnMut(Option<&str>) -> Result<(), Error>) -> Result<(), Error> {
        fs::read_dir(&self.path)
            .map_err(os_error)?
            .try_for_each(|entry| visit(entry.map_err(os_error)?.file_name().to_str()))
    }
}

pub(crate) struct File(fs::File);

impl File {
    pub fn create(path: &str) -> Result<Self, Error> {
        fs::File::create(path).map(Self).map_err(os_error)
    }

    pub fn len(&self) -> Result<u64, Error> {
        self.0.metadata().map(|metadata| metadata.len()).map_err(os_error)
    }

    pub fn open(path: &str) -> Result<Self, Error> {
        fs::File::open(path).map(Self).map_err(os_error)
    }

    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<usize, Error> {
        (&self.0).seek(SeekFrom::Start(offset)).and_then(|_| (&self.0).read(buffer)).map_err(os_error)
    }

    pub fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<(), Error> {
        (&self.0).seek(SeekFrom::Start(offset)).and_then(|_| (&self.0).write_all(bytes)).map_err(os_error)
    }

    pub fn truncate(&self, length: u64) -> Result<(), Error> {
        self.0.set_len(length).map_err(os_error)
    }

    pub fn reserve(&self, _offset: u64, _length: u64) {}

    pub fn is_deleted(&self) -> bool {
        false
    }

    pub fn size_limit() -> u64 {
        u64::MAX
    }
}

pub(crate) struct Memory(Vec<u8>);

impl Memory {
    pub fn publish(&mut self, offset: usize, value: u32) {
        self.0[offset..offset + 4].copy_from_slice(&value.to_le_bytes());
    }

    pub fn zeroed(length: usize) -> Result<Self, Error> {
        let mut memory = Self(Vec::new());
        memory.grow(length, 0).map(|()| memory)
    }

    pub fn grow(&mut self, length: usize, _kept: usize) -> Result<(), Error> {
        self.0.try_reserve_exact(length - self.0.len()).map_err(|_| Error::new(Cause::Io, "out of memory"))?;
        self.0.resize(length, 0);
        Ok(())
    }

    pub fn of_file(_file: &File, _length: usize) -> Result<Self, Error> {
        Err(Error::new(Cause::Unsupported, "files cannot be mapped here"))
    }
}

impl Deref for Memory {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl DerefMut for Memory {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}

pub(crate) fn env<R>(name: &str, read: impl FnOnce(&[u8]) -> R) -> Option<R> {
    std::env::var_os(name).map(|value| read(value.as_encoded_bytes()))
}

pub(crate) fn process_id() -> u32 {
    std::process::id()
}

pub(crate) fn process_name() -> heapless::String<255> {
    let program = std::env::current_exe().unwrap_or_default();
    program.file_stem().and_then(|stem| stem.to_str()?.try_into().ok()).unwrap_or_default()
}

pub(crate) fn now_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as u64)
}

pub(crate) fn at_exit(hook: extern "C" fn()) {
    unsafe extern "C" {
        fn atexit(hook: extern "C" fn()) -> core::ffi::c_int;
    }
    // SAFETY: `std` links a C runtime, and the hook is a function of this library.
    unsafe { atexit(hook) };
}

/// A number that is not 0, and that no other running thread has.
pub fn thread_id() -> usize {
    std::thread_local!(static MARK: u8 = const { 0 });
    MARK.with(|mark| core::ptr::from_ref(mark).addr())
}

pub(crate) fn fork_generation() -> usize {
    0
}

pub(crate) fn back_off(attempts: u32) -> bool {
    if attempts < 200 {
        std::thread::yield_now();
    } else {
        std::thread::sleep(Duration::from_micros(50));
    }
    true
}
