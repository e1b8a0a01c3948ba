//! The bytes around records, as `docs/recording.md` describes them.

use xxhash_rust::xxh3::xxh3_64;

pub(super) const MAGIC: &[u8; 8] = b"\x89LLMDUMP";
pub(super) const VERSION: u32 = 1;
pub const HEADER_BYTES: usize = 16;

/// The version's complement tells a newer file from a damaged one.
pub(super) fn header(version: u32) -> [u8; HEADER_BYTES] {
    let mut header = [0; HEADER_BYTES];
    header[..8].copy_from_slice(MAGIC);
    header[8..12].copy_from_slice(&version.to_le_bytes());
    header[12..].copy_from_slice(&(!version).to_le_bytes());
    header
}

pub(super) mod record_type {
    pub const START: u8 = 1;
    pub const DUMP: u8 = 2;
    pub const FACT: u8 = 3;
    pub const DROPS: u8 = 4;
    pub const END: u8 = 5;
}

pub(super) mod tail {
    pub const MAGIC: &[u8; 8] = b"\x89LLMTAIL";
    /// Where the header has a hash of the run's id.
    pub const RUN_AT: usize = 8;
    /// Where it has the offset in the recording at which the tail's records belong.
    pub const BASE_AT: usize = 16;
    /// Where it has their length.
    pub const LENGTH_AT: usize = 24;
    pub const HEADER_BYTES: usize = 32;

    /// The length as it is stored: its top bit makes the number of ones even, so that a flip shows.
    pub fn with_parity(length: usize) -> u32 {
        length as u32 | length.count_ones() << 31
    }
}

const MARKER: &[u8; 3] = b"\xd7LD";
pub const FRAME_BYTES: usize = 20;
pub const CHECKSUM_BYTES: usize = 8;

/// The start of a record. Its head and its data follow, each with a checksum after it.
#[derive(Clone, Copy)]
pub struct Frame {
    pub record_type: u8,
    pub head_len: u32,
    pub data_len: u64,
}

impl Frame {
    /// The check covers `offset`, so that a recording which is itself dumped, or stale bytes in a
    /// tail, never pass for records.
    pub fn encode(&self, offset: u64) -> [u8; FRAME_BYTES] {
        let mut frame = [0; FRAME_BYTES + 4];
        frame[..3].copy_from_slice(MARKER);
        frame[3] = self.record_type;
        frame[4..8].copy_from_slice(&self.head_len.to_le_bytes());
        frame[8..16].copy_from_slice(&self.data_len.to_le_bytes());
        frame[16..].copy_from_slice(&offset.to_le_bytes());
        let check = xxh3_64(&frame) as u32;
        frame[16..FRAME_BYTES].copy_from_slice(&check.to_le_bytes());
        core::array::from_fn(|index| frame[index])
    }

    #[cfg(feature = "std")]
    pub fn decode(bytes: &[u8], offset: u64) -> Option<Self> {
        let bytes = bytes.first_chunk::<FRAME_BYTES>().filter(|bytes| bytes.starts_with(MARKER))?;
        let frame = Self {
            record_type: bytes[3],
            head_len: u32::from_le_bytes(*bytes[4..].first_chunk()?),
            data_len: u64::from_le_bytes(*bytes[8..].first_chunk()?),
        };
        (frame.encode(offset) == *bytes).then_some(frame)
    }

    /// Where in the record its data starts.
    #[cfg(feature = "std")]
    pub fn data_start(&self) -> u64 {
        u64::from(self.head_len) + (FRAME_BYTES + CHECKSUM_BYTES) as u64
    }

    /// How much of the record it takes to describe it: all but a dump's data.
    #[cfg(feature = "std")]
    pub fn described_len(&self) -> u64 {
        if self.record_type == record_type::DUMP && self.data_len > 0 { self.data_start() } else { self.record_len() }
    }

    /// The length of the whole record.
    pub fn record_len(&self) -> u64 {
        self.data_len.saturating_add(u64::from(self.head_len) + (FRAME_BYTES + 2 * CHECKSUM_BYTES) as u64)
    }
}

/// The most bytes, and positions, of a cache that is stored by its changes. They bound what a
/// reader allocates; a larger cache is stored whole.
pub(super) const MAX_CACHE_BYTES: usize = 1 << 30;
pub(super) const MAX_CACHE_POSITIONS: usize = 1 << 17;

/// The most records that a cache's position may be followed back through.
pub const MAX_CHAIN: u64 = 64;

/// A cache's bytes as `[outer, positions, row_bytes]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    pub outer: usize,
    pub positions: usize,
    pub row_bytes: usize,
}

impl Geometry {
    /// `None` if it is empty, or over the limits.
    pub fn new(outer: usize, positions: usize, row_bytes: usize) -> Option<Self> {
        let bytes = outer.checked_mul(positions)?.checked_mul(row_bytes)?;
        ((1..=MAX_CACHE_BYTES).contains(&bytes) && positions <= MAX_CACHE_POSITIONS).then_some(Self {
            outer,
            positions,
            row_bytes,
        })
    }

    /// The bytes of the whole cache.
    #[cfg(feature = "std")]
    pub fn byte_len(&self) -> usize {
        self.positions * self.position_bytes()
    }

    /// The bytes of one position, in all its rows.
    pub fn position_bytes(&self) -> usize {
        self.outer * self.row_bytes
    }
}

/// A position of the cache in the record at `offset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub offset: u64,
    pub position: u32,
}

/// Where the next `count` positions of a cache are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub count: u32,
    /// `None`: they are in this record's data.
    pub from: Option<Place>,
    /// They all equal one position: the one at `from`, or else the last one in the data so far.
    pub repeats: bool,
}
