//! The string table: a chained hash set that lives in one run of bytes.
//!
//! The first eighth holds the buckets, and entries follow in the order of their indices. An entry is
//! three words (the next in its chain, its index, its length) and its text. Offset 0 ends a chain.

use xxhash_rust::xxh3::xxh3_64;

use crate::platform::Memory;
use crate::value::{Cause, Error};

/// Stands for each string that found no room. There is always room for this one.
const NO_ROOM: &str = "<string table full>";

const WORD: usize = 4;
const ENTRY_HEADER: usize = 3 * WORD;
const MIN_BYTES: usize = 64;
const MAX_BYTES: usize = 1 << 30;

enum Bytes<'a> {
    Given(&'a mut [u8]),
    Growing(Memory),
}

pub(super) struct Table<'a> {
    bytes: Bytes<'a>,
    buckets: usize,
    /// Where the next entry goes.
    end: usize,
    count: u32,
    overflowed: bool,
}

impl<'a> Table<'a> {
    pub fn within(storage: &'a mut [u8]) -> Result<Self, Error> {
        if storage.len() < MIN_BYTES {
            return Err(Error::new(Cause::BadArgument, "a string table needs at least 64 bytes"));
        }
        let length = storage.len().min(MAX_BYTES);
        storage[..length / 8].fill(0);
        Ok(Self::empty(Bytes::Given(&mut storage[..length]), length))
    }

    pub fn growing() -> Result<Self, Error> {
        Self::mapped(16 << 10)
    }

    fn mapped(length: usize) -> Result<Self, Error> {
        Memory::zeroed(length).map(|memory| Self::empty(Bytes::Growing(memory), length))
    }

    fn empty(bytes: Bytes<'a>, length: usize) -> Self {
        let buckets = length / 8 / WORD;
        Self { bytes, buckets, end: buckets * WORD, count: 0, overflowed: false }
    }

    /// The index of `text`, which is added if it is new, or that of [`NO_ROOM`].
    pub fn intern(&mut self, text: &str) -> u32 {
        let mut entry = self.word(self.bucket(text.as_bytes()));
        while entry != 0 {
            if self.text(entry) == text.as_bytes() {
                return self.word(entry + WORD) as u32;
            }
            entry = self.word(entry);
        }
        if text == NO_ROOM || self.make_room(2 * ENTRY_HEADER + text.len() + NO_ROOM.len()) {
            return self.insert(text.as_bytes());
        }
        self.overflowed = true;
        self.intern(NO_ROOM)
    }

    /// An error if a string has found no room since the last call.
    pub fn take_overflow(&mut self) -> Result<(), Error> {
        if core::mem::take(&mut self.overflowed) {
            return Err(Error::new(Cause::TooLong, "the string table is full, so some contexts lost their names"));
        }
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.count as usize
    }

    /// The strings, in the order of their indices.
    pub fn strings(&self) -> impl Iterator<Item = &str> {
        let mut entry = self.buckets * WORD;
        (0..self.count).map(move |_| {
            let text = self.text(entry);
            entry += ENTRY_HEADER + text.len();
            str::from_utf8(text).unwrap_or_default()
        })
    }

    fn make_room(&mut self, needed: usize) -> bool {
        let length = self.bytes().len();
        if needed <= length - self.end {
            return true;
        }
        let wanted = length.saturating_add(needed).saturating_mul(2).min(MAX_BYTES);
        if matches!(self.bytes, Bytes::Given(_)) || needed + self.end - self.buckets * WORD > wanted - wanted / 8 {
            return false;
        }
        let Ok(mut larger) = Self::mapped(wanted) else { return false };
        for text in self.strings() {
            larger.insert(text.as_bytes());
        }
        larger.overflowed = self.overflowed;
        *self = larger;
        true
    }

    /// The caller has made room.
    fn insert(&mut self, text: &[u8]) -> u32 {
        let (bucket, entry, index) = (self.bucket(text), self.end, self.count);
        let header = [self.word(bucket) as u32, index, text.len() as u32].map(u32::to_le_bytes);
        self.put(entry, header.as_flattened());
        self.put(entry + ENTRY_HEADER, text);
        self.put(bucket, &(entry as u32).to_le_bytes());
        self.end += ENTRY_HEADER + text.len();
        self.count += 1;
        index
    }

    fn bucket(&self, text: &[u8]) -> usize {
        xxh3_64(text) as usize % self.buckets * WORD
    }

    fn text(&self, entry: usize) -> &[u8] {
        &self.bytes()[entry + ENTRY_HEADER..][..self.word(entry + 2 * WORD)]
    }

    fn word(&self, offset: usize) -> usize {
        self.bytes()[offset..].first_chunk().map_or(0, |word| u32::from_le_bytes(*word) as usize)
    }

    fn bytes(&self) -> &[u8] {
        match &self.bytes {
            Bytes::Given(bytes) => bytes,
            Bytes::Growing(memory) => memory,
        }
    }

    fn put(&mut self, offset: usize, part: &[u8]) {
        let bytes: &mut [u8] = match &mut self.bytes {
            Bytes::Given(bytes) => bytes,
            Bytes::Growing(memory) => memory,
        };
        bytes[offset..][..part.len()].copy_from_slice(part);
    }
}
