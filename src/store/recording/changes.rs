//! Finds what is new in a cache since its last dump.
//!
//! Nothing is assumed about how the runtime moves positions. Every byte is hashed, and a position
//! is stored unless the last dump had one with the same hash, wherever that was.

use xxhash_rust::xxh3::xxh3_64;

use super::cache_memory::{CacheMemory, Remembered, Slot, SlotBytes};
use super::layout::{Geometry, MAX_CHAIN, Place, Span};
use crate::settings::RawCacheLayout;
use crate::store::{Entry, Put};
use crate::value::{Error, Tensor};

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
    past: Remembered<'a>,
    hashes: &'a [[u8; 8]],
    /// For each position, its equal in the last dump, or [`NEW`] or [`AGAIN`].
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
        let (hashes, rest) = core::mem::take(&mut past.work).split_at_mut(positions * 8);
        let (sources, rest) = rest.split_at_mut(positions * 4);
        let (hashes, sources) = (hashes.as_chunks_mut().0, sources.as_chunks_mut().0);
        hash_positions(tensor, geometry, scratch, hashes);
        match_positions(&past.slots[..past.history.positions], hashes, sources, rest.as_chunks_mut().0);
        let bounds = list_new_runs(sources, rest.as_chunks_mut().0);
        Some(Self { geometry, past, hashes, sources, work: rest, bounds })
    }

    fn source(&self, position: usize) -> Option<u32> {
        Some(u32::from_ne_bytes(self.sources[position])).filter(|&source| source < AGAIN)
    }

    fn is(&self, position: usize, mark: u32) -> bool {
        self.sources[position] == mark.to_ne_bytes()
    }

    /// A dump usually points into the one before it, which takes few spans. Before that chain gets
    /// too long, one points straight at the records that hold the bytes.
    fn reference(&self, position: usize) -> Option<Place> {
        self.source(position).map(|source| match self.past.history.dumps % MAX_CHAIN {
            0 => Slot::load(&self.past.slots[source as usize]).place,
            _ => Place { offset: self.past.history.last_offset, position: source },
        })
    }

    pub fn spans(&self) -> impl Iterator<Item = Span> {
        let mut start = 0;
        core::iter::from_fn(move || {
            let rest = start + 1..self.geometry.positions;
            let from = (start < rest.end).then(|| self.reference(start))?;
            let repeats =
                from.map_or(self.is(start, AGAIN), |_| !rest.is_empty() && self.reference(rest.start) == from);
            let continues = |&position: &usize| match from {
                None => self.sources[position] == self.sources[start],
                Some(from) => {
                    let step = if repeats { 0 } else { (position - start) as u32 };
                    self.reference(position) == Some(Place { position: from.position + step, ..from })
                }
            };
            let count = 1 + rest.take_while(continues).count();
            start += count;
            Some(Span { count: count as u32, from, repeats })
        })
    }

    pub fn new_bytes(&self) -> usize {
        (0..self.geometry.positions).filter(|&position| self.is(position, NEW)).count() * self.geometry.position_bytes()
    }

    /// Hands `put` the new positions, as `[outer, new positions, row_bytes]`.
    pub fn put_new(&self, tensor: &Tensor<'_>, scratch: &mut [u8], put: Put<'_>) -> Result<(), Error> {
        let Geometry { outer, positions, row_bytes } = self.geometry;
        for plane in 0..outer {
            for run in self.work.as_chunks::<4>().0[..self.bounds].as_chunks::<2>().0 {
                let [mut start, end] =
                    run.map(|bound| (plane * positions + u32::from_ne_bytes(bound) as usize) * row_bytes);
                while start < end {
                    let piece = tensor.dense_piece(start, end - start, scratch);
                    start += piece.len();
                    put(piece)?;
                }
            }
        }
        Ok(())
    }

    /// Remembers the cache as the record at `offset` holds it. Called only once that record is
    /// whole, so that no later one can point at rows that are missing.
    pub fn commit(mut self, offset: u64) {
        let positions = self.geometry.positions;
        for position in 0..positions {
            let place = match self.source(position) {
                Some(source) => Slot::load(&self.past.slots[source as usize]).place,
                None => Place { offset, position: position as u32 },
            };
            Slot { hash: u64::from_ne_bytes(self.hashes[position]), place }
                .store(&mut self.work.as_chunks_mut().0[position]);
        }
        self.past.slots[..positions].copy_from_slice(self.work.as_chunks().0);
        let history = &mut self.past.history;
        (history.positions, history.last_offset, history.dumps) = (positions, offset, history.dumps + 1);
        history.store(self.past.history_bytes);
    }
}

/// One-to-one in each argument, so a change to a single row's hash always changes the position's.
fn absorb(hash: &mut [u8; 8], row: u64) {
    let product = (u64::from_ne_bytes(*hash) ^ row).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    *hash = (product ^ product >> 32).to_ne_bytes();
}

fn hash_positions(tensor: &Tensor<'_>, geometry: Geometry, scratch: &mut [u8], hashes: &mut [[u8; 8]]) {
    let Geometry { outer, positions, row_bytes } = geometry;
    hashes.fill(*b"position");
    let reach = if tensor.dense_bytes().is_some() { usize::MAX } else { scratch.len() };
    for plane in 0..outer {
        let mut position = 0;
        while position < positions {
            let start = (plane * positions + position) * row_bytes;
            let rows = (reach / row_bytes).min(positions - position);
            let hashes = &mut hashes[position..];
            if rows == 0 {
                for done in (0..row_bytes).step_by(reach) {
                    absorb(&mut hashes[0], xxh3_64(tensor.dense_piece(start + done, row_bytes - done, scratch)));
                }
            } else if row_bytes == 2 {
                // A transposed 16-bit cache: too little in a row to be worth hashing first.
                let values = tensor.dense_piece(start, rows * 2, scratch).as_chunks().0;
                values.iter().zip(hashes).for_each(|(&value, hash)| absorb(hash, u16::from_ne_bytes(value).into()));
            } else {
                let piece = tensor.dense_piece(start, rows * row_bytes, scratch);
                piece.chunks_exact(row_bytes).zip(hashes).for_each(|(row, hash)| absorb(hash, xxh3_64(row)));
            }
            position += rows.max(1);
        }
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
