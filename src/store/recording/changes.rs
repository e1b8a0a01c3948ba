//! Finds what is new in a cache since its last dump.
//!
//! Nothing is assumed about how the runtime moves positions. Every byte is hashed, and a position
//! is stored unless the last dump had one with the same hash, wherever that was. A [`hint`] narrows
//! that to a window, outside which every position is what it was.

use core::ops::Range;

use xxhash_rust::xxh3::xxh3_64;

use super::cache_memory::{CacheMemory, Remembered, Slot, SlotBytes};
use super::hashes::hash_positions;
use super::hint::{self, Hint};
use super::layout::{Geometry, MAX_CHAIN, Place, Span};
use crate::settings::RawCacheLayout;
use crate::store::{Entry, Put};
use crate::value::{Error, Position, Tensor};

const NEW: u32 = u32::MAX;
/// New too, but equal to the position before it, as most of a cache is while it is still empty.
const AGAIN: u32 = u32::MAX - 1;

/// From the tensor's token axis, or else from `dumpkv`. `None` if neither divides it into rows.
pub(super) fn geometry(tensor: &Tensor<'_>, raw: Option<RawCacheLayout>) -> Option<Geometry> {
    let (info, bytes) = (tensor.info(), tensor.byte_len());
    let geometry = match info.tokens() {
        Some(tokens) => {
            let (outer, rest) = info.shape().split_at(tokens.axis);
            let (outer, positions) = (outer.iter().product::<usize>(), rest[0]);
            Geometry::new(outer, positions, bytes.checked_div(outer * positions)?)
        }
        None => raw.and_then(|raw| Geometry::new(raw.outer, bytes / (raw.outer * raw.row_bytes), raw.row_bytes)),
    };
    geometry.filter(|geometry| geometry.positions * geometry.position_bytes() == bytes)
}

/// A cache, compared with its last dump.
pub(super) struct Changes<'a> {
    pub geometry: Geometry,
    /// A position changed that the hint left out.
    pub has_stray_write: bool,
    past: Remembered<'a>,
    window: Range<usize>,
    /// For each position of the window.
    hashes: &'a [[u8; 8]],
    /// For each of those, its equal in the last dump, counted from the window's start; or [`NEW`] or [`AGAIN`].
    sources: &'a [[u8; 4]],
    /// In turn the lookup table, the bounds of the runs of new positions, and the next slots.
    work: &'a mut [u8],
    bounds: usize,
}

impl<'a> Changes<'a> {
    /// `None` if there is no memory to remember the cache in.
    pub fn find(
        memory: &'a mut CacheMemory,
        entry: &Entry<'_>,
        tensor: &Tensor<'_>,
        geometry: Geometry,
        scratch: &mut [u8],
    ) -> Option<Self> {
        let Geometry { outer, positions, row_bytes } = geometry;
        let key = [entry.position.chunk, outer as u64, row_bytes as u64]
            .into_iter()
            .fold(xxh3_64(entry.name.as_bytes()), |key, part| {
                xxh3_64(&(u128::from(key) << 64 | u128::from(part)).to_le_bytes())
            });
        let mut past = memory.get(key, positions, positions * (8 + 4 + size_of::<SlotBytes>()))?;
        let hint = hint::check(&past, entry.position, tensor, geometry, scratch);
        let (window, old) = match &hint {
            Hint::Holds(window) => (window.clone(), window.start..window.end.min(past.history.positions)),
            Hint::None | Hint::Broken => (0..positions, 0..past.history.positions),
        };
        let (hashes, rest) = core::mem::take(&mut past.work).split_at_mut(window.len() * 8);
        let (sources, rest) = rest.split_at_mut(window.len() * 4);
        let (hashes, sources) = (hashes.as_chunks_mut().0, sources.as_chunks_mut().0);
        let work = &mut rest[..window.len() * size_of::<SlotBytes>()];
        hash_positions(tensor, geometry, window.start, scratch, hashes);
        match_positions(&past.slots[old], hashes, sources, work.as_chunks_mut().0);
        let bounds = list_new_runs(sources, work.as_chunks_mut().0);
        let has_stray_write = matches!(hint, Hint::Broken);
        Some(Self { geometry, has_stray_write, past, window, hashes, sources, work, bounds })
    }

    /// The position's equal in the last dump, or [`NEW`] or [`AGAIN`].
    fn mark(&self, position: usize) -> u32 {
        match self.sources.get(position.wrapping_sub(self.window.start)).map(|&mark| u32::from_ne_bytes(mark)) {
            None => position as u32,
            Some(mark @ (NEW | AGAIN)) => mark,
            Some(source) => source + self.window.start as u32,
        }
    }

    fn source(&self, position: usize) -> Option<u32> {
        Some(self.mark(position)).filter(|&source| source < AGAIN)
    }

    /// A dump usually points into the one before it, which takes few spans. Before that chain gets
    /// too long, one points straight at the records that hold the bytes.
    fn is_chained(&self) -> bool {
        !self.past.history.dumps.is_multiple_of(MAX_CHAIN)
    }

    fn reference(&self, position: usize) -> Option<Place> {
        self.source(position).map(|source| match self.is_chained() {
            true => Place { offset: self.past.history.last_offset, position: source },
            false => Slot::load(&self.past.slots[source as usize]).place,
        })
    }

    fn span_at(&self, start: usize) -> Span {
        let (from, positions) = (self.reference(start), self.geometry.positions);
        if self.is_chained() && !self.window.contains(&start) {
            let end = if start < self.window.start { self.window.start } else { positions };
            return Span { count: (end - start) as u32, from, repeats: false };
        }
        let rest = start + 1..if self.is_chained() { self.window.end } else { positions };
        let repeats =
            from.map_or(self.mark(start) == AGAIN, |_| !rest.is_empty() && self.reference(rest.start) == from);
        let continues = |&position: &usize| match from {
            None => self.mark(position) == self.mark(start),
            Some(from) => {
                let step = if repeats { 0 } else { (position - start) as u32 };
                self.reference(position) == Some(Place { position: from.position + step, ..from })
            }
        };
        Span { count: 1 + rest.take_while(continues).count() as u32, from, repeats }
    }

    pub fn spans(&self) -> impl Iterator<Item = Span> {
        let mut start = 0;
        core::iter::from_fn(move || {
            let span = (start < self.geometry.positions).then(|| self.span_at(start))?;
            start += span.count as usize;
            Some(span)
        })
    }

    pub fn new_bytes(&self) -> usize {
        self.sources.iter().filter(|&&mark| mark == NEW.to_ne_bytes()).count() * self.geometry.position_bytes()
    }

    /// Hands `put` the new positions, as `[outer, new positions, row_bytes]`.
    pub fn put_new(&self, tensor: &Tensor<'_>, scratch: &mut [u8], put: Put<'_>) -> Result<(), Error> {
        let Geometry { outer, positions, row_bytes } = self.geometry;
        // A transposed cache comes a few bytes at a time, and each `put` costs more than collecting them.
        let mut collected = heapless::Vec::<u8, 512>::new();
        for plane in 0..outer {
            for run in self.work.as_chunks::<4>().0[..self.bounds].as_chunks::<2>().0 {
                let first = plane * positions + self.window.start;
                let [mut start, end] = run.map(|bound| (first + u32::from_ne_bytes(bound) as usize) * row_bytes);
                while start < end {
                    let piece = tensor.dense_piece(start, end - start, scratch);
                    start += piece.len();
                    if piece.len() > 32 || collected.extend_from_slice(piece).is_err() {
                        put(&collected).and_then(|()| put(piece))?;
                        collected.clear();
                    }
                }
            }
        }
        put(&collected)
    }

    /// Remembers the cache as the record at `offset` holds it. Called only once that record is
    /// whole, so that no later one can point at rows that are missing.
    pub fn commit(mut self, offset: u64, at: Position) {
        for (index, position) in self.window.clone().enumerate() {
            let place = match self.source(position) {
                Some(source) => Slot::load(&self.past.slots[source as usize]).place,
                None => Place { offset, position: position as u32 },
            };
            Slot { hash: u64::from_ne_bytes(self.hashes[index]), place }.store(&mut self.work.as_chunks_mut().0[index]);
        }
        self.past.slots[self.window].copy_from_slice(self.work.as_chunks().0);
        let history = &mut self.past.history;
        (history.positions, history.last_offset, history.dumps) = (self.geometry.positions, offset, history.dumps + 1);
        (history.sequence, history.step) = (at.sequence, at.step);
        history.store(self.past.history_bytes);
    }
}

/// Finds each position among the `old` ones, preferring what lengthens the current span.
fn match_positions(old: &[SlotBytes], hashes: &[[u8; 8]], sources: &mut [[u8; 4]], table: &mut [[u8; 4]]) {
    let old_hash = |position: u32| old.get(position as usize).map(|slot| Slot::load(slot).hash);
    // Where `hash` is in the table, or the empty bucket where it would be.
    let probe = |table: &[[u8; 4]], hash: u64| {
        let mut bucket = (((hash >> 32) * table.len() as u64) >> 32) as usize;
        while old_hash(u32::from_ne_bytes(table[bucket])).is_some_and(|found| found != hash) {
            bucket = if bucket + 1 == table.len() { 0 } else { bucket + 1 };
        }
        bucket
    };
    table.fill(NEW.to_ne_bytes());
    // The table stays half empty. Only a cache that shrank to under 40% has more old positions.
    for position in 0..old.len().min(table.len() / 2) as u32 {
        let bucket = probe(table, Slot::load(&old[position as usize]).hash);
        if table[bucket] == NEW.to_ne_bytes() {
            table[bucket] = position.to_ne_bytes();
        }
    }
    let (mut previous, mut previous_hash) = (NEW, None);
    for (position, (hash, source)) in hashes.iter().zip(sources).enumerate() {
        let hash = u64::from_ne_bytes(*hash);
        let nearby = [previous.saturating_add(1), previous, position as u32]
            .into_iter()
            .find(|&near| old_hash(near) == Some(hash));
        previous = nearby.unwrap_or_else(|| u32::from_ne_bytes(table[probe(table, hash)]));
        let is_again = previous_hash.replace(hash) == Some(hash) && previous == NEW;
        *source = if is_again { AGAIN } else { previous }.to_ne_bytes();
    }
}

/// Writes the start and end of each run of new positions, and returns how many bounds that is.
/// They are listed once because a transposed cache has thousands of rows to each position.
fn list_new_runs(sources: &[[u8; 4]], bounds: &mut [[u8; 4]]) -> usize {
    let mut count = 0usize;
    for position in 0..=sources.len() {
        let is_new = sources.get(position) == Some(&NEW.to_ne_bytes());
        if is_new == count.is_multiple_of(2) {
            bounds[count] = (position as u32).to_ne_bytes();
            count += 1;
        }
    }
    count
}
