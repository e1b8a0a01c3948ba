//! What a recording remembers of each cache: for every position a hash and a place, never the data.

use super::layout::Place;
use crate::platform::Memory;

/// A program that names its caches by step would otherwise be remembered without end.
const MAX_CACHES: usize = 4096;

/// One position: its hash, then the place that holds its bytes.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub hash: u64,
    pub place: Place,
}

pub(super) type SlotBytes = [u8; 20];

fn field<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    core::array::from_fn(|index| bytes[at + index])
}

impl Slot {
    pub fn load(bytes: &SlotBytes) -> Self {
        let place =
            Place { offset: u64::from_ne_bytes(field(bytes, 8)), position: u32::from_ne_bytes(field(bytes, 16)) };
        Self { hash: u64::from_ne_bytes(field(bytes, 0)), place }
    }

    pub fn store(self, bytes: &mut SlotBytes) {
        bytes[..8].copy_from_slice(&self.hash.to_ne_bytes());
        bytes[8..16].copy_from_slice(&self.place.offset.to_ne_bytes());
        bytes[16..].copy_from_slice(&self.place.position.to_ne_bytes());
    }
}

/// What comes before a cache's slots.
#[derive(Clone, Copy, Default)]
pub(super) struct History {
    key: u64,
    capacity: usize,
    /// How many slots its last dump filled.
    pub positions: usize,
    /// The record of its last dump.
    pub last_offset: u64,
    /// How many of its dumps were stored.
    pub dumps: u64,
    /// The sequence and step of the last.
    pub sequence: u32,
    pub step: u64,
}

const HISTORY_BYTES: usize = 56;

impl History {
    fn load(bytes: &[u8]) -> Self {
        let word = |index: usize| u64::from_ne_bytes(field(bytes, index * 8));
        Self {
            key: word(0),
            capacity: word(1) as usize,
            positions: word(2) as usize,
            last_offset: word(3),
            dumps: word(4),
            sequence: word(5) as u32,
            step: word(6),
        }
    }

    pub fn store(&self, bytes: &mut [u8]) {
        let Self { key, capacity, positions, last_offset, dumps, sequence, step } = *self;
        let words = [key, capacity as u64, positions as u64, last_offset, dumps, sequence.into(), step];
        bytes.as_chunks_mut().0.iter_mut().zip(words).for_each(|(bytes, word)| *bytes = word.to_ne_bytes());
    }

    fn block_len(&self) -> usize {
        HISTORY_BYTES + self.capacity * size_of::<SlotBytes>()
    }
}

/// One cache's memory, and space to work in.
pub(super) struct Remembered<'a> {
    pub history: History,
    pub history_bytes: &'a mut [u8],
    pub slots: &'a mut [SlotBytes],
    pub work: &'a mut [u8],
}

enum Pool {
    Given(&'static mut [u8]),
    Mapped(Option<Memory>),
}

/// The caches' blocks, end to end, with the work space after the last.
pub(super) struct CacheMemory {
    pool: Pool,
    used: usize,
    caches: usize,
    /// The block after the one that was last asked for. Each step dumps its caches in the same order.
    next: usize,
}

impl CacheMemory {
    /// Uses only `given`, or else maps what it needs.
    pub fn new(given: Option<&'static mut [u8]>) -> Self {
        Self { pool: given.map_or(Pool::Mapped(None), Pool::Given), used: 0, caches: 0, next: 0 }
    }

    fn bytes(&mut self) -> &mut [u8] {
        match &mut self.pool {
            Pool::Given(bytes) => bytes,
            Pool::Mapped(memory) => memory.as_deref_mut().unwrap_or_default(),
        }
    }

    fn find(&mut self, key: u64) -> Option<(usize, History)> {
        let mut start = self.next;
        for _ in 0..self.caches {
            start = if start == self.used { 0 } else { start };
            let history = History::load(&self.bytes()[start..]);
            if history.key == key {
                return Some((start, history));
            }
            start += history.block_len();
        }
        None
    }

    /// The cache called `key`, with slots for `positions`. `None` if there is no memory for it.
    pub fn get(&mut self, key: u64, positions: usize, work_bytes: usize) -> Option<Remembered<'_>> {
        let (start, found) = self.find(key).map_or((self.used, None), |(start, history)| (start, Some(history)));
        if found.is_none() && self.caches == MAX_CACHES {
            return None;
        }
        let mut history = found.unwrap_or(History { key, capacity: positions, ..History::default() });
        if positions > history.capacity {
            history.capacity = positions + positions / 4;
        }
        let (old_end, end) = (start + found.map_or(0, |old| old.block_len()), start + history.block_len());
        let (old_used, used) = (self.used, self.used + end - old_end);
        self.ensure(used + work_bytes)?;
        (self.used, self.caches, self.next) = (used, self.caches + usize::from(found.is_none()), end);
        let (blocks, work) = self.bytes().split_at_mut(used);
        if end != old_end {
            blocks.copy_within(old_end..old_used, end);
        }
        let (history_bytes, slots) = blocks[start..end].split_at_mut(HISTORY_BYTES);
        history.store(history_bytes);
        Some(Remembered { history, history_bytes, slots: slots.as_chunks_mut().0, work: &mut work[..work_bytes] })
    }

    fn ensure(&mut self, length: usize) -> Option<()> {
        if length > self.bytes().len() {
            let Pool::Mapped(memory) = &mut self.pool else { return None };
            // Pages that are never touched cost nothing, so doubling only saves moves.
            let length = length.checked_mul(2)?;
            match memory {
                Some(memory) => memory.grow(length, self.used).ok()?,
                None => *memory = Some(Memory::zeroed(length).ok()?),
            }
        }
        Some(())
    }
}
