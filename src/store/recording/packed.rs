//! Tokens in a few bytes each, so that a run can keep them all. `docs/recording.md` gives the layout.

use xxhash_rust::xxh3::xxh3_64;

use super::head::{self, Storage};
use super::varint::Encoder;
use crate::store::Entry;
use crate::value::{TensorInfo, TokenAxis};

/// The name of a dump that holds packed ones.
pub const PACKED_NAME: &str = "packed";

/// With its head, a full pack takes one write, which a death does not tear.
const CAPACITY: usize = 896;
const SLOTS: usize = 7;
/// In place of a slot, it ends a part.
const END_OF_PART: u64 = SLOTS as u64;
const NUMBER_BYTES: usize = 10;
/// Below a value: its slot, and whether a head follows.
const LOW_BITS: u32 = 4;
/// Holds any head that has no scales, context or summary.
const HEAD_BYTES: usize = 448;

/// What is kept of `entry`, as the same dump would have it `steps` later.
fn advanced<'a>(entry: &Entry<'a>, steps: u64) -> Entry<'a> {
    let mut info = TensorInfo::new(entry.info.dtype(), entry.info.shape()).unwrap_or(entry.info);
    if let Some(axis) = entry.info.tokens() {
        let first_position = axis.first_position.wrapping_add(steps);
        info = info.with_tokens(TokenAxis { first_position, ..axis }).unwrap_or(info);
    }
    let mut next = Entry::new(entry.kind, entry.position, entry.name, entry.form, info);
    next.position.step = next.position.step.wrapping_add(steps);
    next
}

fn encode_head<'b>(entry: &Entry<'_>, steps: u64, has_data: bool, buffer: &'b mut [u8]) -> &'b [u8] {
    let mut discard = |_: &[u8]| Ok(());
    let mut out = Encoder::new(buffer, &mut discard);
    head::encode_dump(&mut out, &advanced(entry, steps), if has_data { Storage::Whole } else { Storage::NoData }, 0);
    let length = out.len() as usize;
    buffer.get(..length).unwrap_or_default()
}

pub(crate) struct Pack {
    bytes: [u8; CAPACITY],
    filled: usize,
    /// For each slot, the hash of the head that its next dump is likely to have.
    expected: [u64; SLOTS],
    heads: usize,
}

impl Pack {
    pub const fn new() -> Self {
        Self { bytes: [0; CAPACITY], filled: 0, expected: [0; SLOTS], heads: 0 }
    }

    /// The bytes of a dump as one number, if they are few enough.
    pub fn value_of(data: &[u8]) -> Option<u64> {
        let mut value = [0; 8];
        value.get_mut(..data.len())?.copy_from_slice(data);
        Some(u64::from_le_bytes(value)).filter(|value| value.leading_zeros() >= LOW_BITS)
    }

    /// Adds a dump, or without a value only its head. `false` if the pack is full.
    pub fn push(&mut self, entry: &Entry<'_>, value: Option<u64>, scratch: &mut [u8]) -> bool {
        let scratch = &mut scratch[..HEAD_BYTES];
        let next = xxh3_64(encode_head(entry, 1, value.is_some(), scratch));
        let head = encode_head(entry, 0, value.is_some(), scratch);
        let hash = xxh3_64(head);
        let known = self.expected.iter().position(|&expected| expected == hash);
        let space = &mut self.bytes[self.filled..];
        if space.len() < 2 * NUMBER_BYTES + known.map_or(2 + head.len(), |_| 0) {
            return false;
        }
        let (slot, mut discard) = (known.unwrap_or(self.heads % SLOTS), |_: &[u8]| Ok(()));
        let mut out = Encoder::new(space, &mut discard);
        out.number(value.unwrap_or(0) << LOW_BITS | (slot as u64) << 1 | u64::from(known.is_none()));
        if known.is_none() {
            out.number(head.len() as u64);
            out.bytes(head);
            self.heads += 1;
        }
        (self.filled, self.expected[slot]) = (self.filled + out.len() as usize, next);
        true
    }

    /// `dumps` is how many the run's steps have had so far, other than tokens. `false` if the pack is full.
    pub fn end_part(&mut self, dumps: u64) -> bool {
        let (space, mut discard) = (&mut self.bytes[self.filled..], |_: &[u8]| Ok(()));
        let has_room = space.len() >= NUMBER_BYTES;
        if has_room {
            let mut out = Encoder::new(space, &mut discard);
            out.number(dumps << LOW_BITS | END_OF_PART << 1);
            self.filled += out.len() as usize;
        }
        has_room
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.filled]
    }

    pub fn clear(&mut self) {
        (self.filled, self.expected) = (0, [0; SLOTS]);
    }
}

/// One thing in a pack.
#[cfg(feature = "std")]
#[derive(Debug)]
pub enum Packed<'a> {
    /// A dump with its bytes, or without them a tensor that only says where its step is.
    Dump(&'a Entry<'a>, Option<[u8; 8]>),
    /// With how many dumps the steps have had up to here, other than tokens.
    EndOfPart(u64),
}

/// `None` if the pack breaks the format.
#[cfg(feature = "std")]
pub fn unpack(pack: &[u8], mut found: impl FnMut(Packed<'_>)) -> Option<()> {
    use super::varint::Decoder;

    let (mut rest, mut slots) = (Decoder(pack), [None; SLOTS]);
    while !rest.0.is_empty() {
        let number: u64 = rest.number()?;
        let Some(slot) = slots.get_mut((number % (1 << LOW_BITS) / 2) as usize) else {
            found(Packed::EndOfPart(number >> LOW_BITS));
            continue;
        };
        if number & 1 == 1 {
            let length = rest.number()?;
            let (entry, storage) = head::decode_dump(Decoder(rest.bytes(length)?))??;
            *slot = Some((entry, matches!(storage, Storage::Whole)));
        }
        let (entry, has_data) = slot.as_mut()?;
        found(Packed::Dump(entry, has_data.then_some((number >> LOW_BITS).to_le_bytes())));
        *entry = advanced(entry, 1);
    }
    Some(())
}
