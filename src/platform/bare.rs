//! No operating system: the program supplies the settings and a sink.

use core::ops::{Deref, DerefMut};

use super::{Access, Named, Space};
use crate::value::{Cause, Error};

const NO_OS: Error = Error::new(Cause::Unsupported, "this build has no files: give the dumper a sink");

pub(crate) enum Dir {}

impl Dir {
    pub fn open(_path: &str) -> Result<Self, Error> {
        Err(NO_OS)
    }
    pub fn create_all(_path: &str) -> Result<Self, Error> {
        Err(NO_OS)
    }
    pub fn make_dir(&self, _name: &str, _access: Access) -> Result<bool, Error> {
        match *self {}
    }
    pub fn open_dir(&self, _name: &str) -> Result<Self, Error> {
        match *self {}
    }
    pub fn create_file(&self, _name: &str) -> Result<Option<File>, Error> {
        match *self {}
    }
    pub fn open_file(&self, _name: &str) -> Result<Option<File>, Error> {
        match *self {}
    }
    pub fn reopen_file(&self, _name: &str) -> Result<File, Error> {
        match *self {}
    }
    pub fn is_closed(&self) -> bool {
        match *self {}
    }
    pub fn look_up(&self, _name: &str) -> Result<Named, Error> {
        match *self {}
    }
    pub fn rename(&self, _name: &str, _to: &Self, _new_name: &str) -> Result<(), Error> {
        match *self {}
    }
    pub fn remove_file(&self, _name: &str) -> Result<(), Error> {
        match *self {}
    }
    pub fn remove_dir(&self, _name: &str) -> Result<(), Error> {
        match *self {}
    }
    pub fn reopen(&self) -> Result<Self, Error> {
        match *self {}
    }
    pub fn is_writable(&self) -> bool {
        match *self {}
    }
    pub fn try_lock(&mut self) -> bool {
        match *self {}
    }
    pub fn unlock(&mut self) {
        match *self {}
    }
    pub fn space(&self) -> Option<Space> {
        match *self {}
    }
    pub fn for_each_entry(&self, _visit: &mut dyn FnMut(Option<&str>) -> Result<(), Error>) -> Result<(), Error> {
        match *self {}
    }
}

pub(crate) enum File {}

impl File {
    pub fn create(_path: &str) -> Result<Self, Error> {
        Err(NO_OS)
    }
    pub fn len(&self) -> Result<u64, Error> {
        match *self {}
    }
    pub fn open(_path: &str) -> Result<Self, Error> {
        Err(NO_OS)
    }
    pub fn read_at(&self, _offset: u64, _buffer: &mut [u8]) -> Result<usize, Error> {
        match *self {}
    }
    pub fn write_at(&self, _offset: u64, _bytes: &[u8]) -> Result<(), Error> {
        match *self {}
    }
    pub fn truncate(&self, _length: u64) -> Result<(), Error> {
        match *self {}
    }
    pub fn reserve(&self, _offset: u64, _length: u64) {
        match *self {}
    }
    pub fn is_deleted(&self) -> bool {
        match *self {}
    }
    pub fn size_limit() -> u64 {
        u64::MAX
    }
}

pub(crate) enum Memory {}

impl Memory {
    pub fn publish(&mut self, _offset: usize, _value: u32) {
        match *self {}
    }
    pub fn zeroed(_length: usize) -> Result<Self, Error> {
        Err(NO_OS)
    }
    pub fn grow(&mut self, _length: usize, _kept: usize) -> Result<(), Error> {
        match *self {}
    }
    pub fn of_file(file: &File, _length: usize) -> Result<Self, Error> {
        match *file {}
    }
}

impl Deref for Memory {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match *self {}
    }
}

impl DerefMut for Memory {
    fn deref_mut(&mut self) -> &mut [u8] {
        match *self {}
    }
}

pub(crate) fn env<R>(_name: &str, _read: impl FnOnce(&[u8]) -> R) -> Option<R> {
    None
}

pub(crate) fn process_id() -> u32 {
    0
}

pub(crate) fn process_name() -> heapless::String<255> {
    heapless::String::new()
}

pub(crate) fn now_ms() -> u64 {
    0
}

pub(crate) fn at_exit(_hook: extern "C" fn()) {}

/// There is one thread.
pub fn thread_id() -> usize {
    1
}

pub(crate) fn fork_generation() -> usize {
    0
}

/// The holder may be the code that this interrupt stopped, so waiting cannot help.
pub(crate) fn back_off(_attempts: u32) -> bool {
    false
}
