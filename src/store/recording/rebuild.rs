//! Puts a cache back together from the records that hold its positions.

use core::cell::LazyCell;
use std::collections::BTreeMap;
use std::vec::Vec;

use super::head::{Storage, decode_span};
use super::layout::{Geometry, MAX_CHAIN, Span};
use super::reader::{Reader, damaged};
use super::varint::Decoder;
use crate::value::{Cause, Error};

/// Positions of the result that are to come from some record. Wants never overlap in the result,
/// so there are never more of them than positions.
#[derive(Clone, Copy)]
struct Want {
    /// The first position in that record.
    from: usize,
    /// The first position in the result.
    to: usize,
    count: usize,
    repeats: bool,
    /// How many records it has been followed back through.
    links: u64,
}

/// A span, with where it starts among its record's positions and among its record's data.
struct Located {
    span: Span,
    start: usize,
    stored_start: usize,
}

/// Positions of the result, and the checked data of the record that holds them.
#[derive(Debug)]
struct Piece<'a> {
    /// `[outer, stored, row_bytes]`.
    data: &'a [u8],
    stored: usize,
    /// The first position in `data`.
    from: usize,
    /// The first position in the result.
    to: usize,
    count: usize,
    repeats: bool,
}

/// A cache, all of whose positions have been found and checked, so that damage costs no allocation.
#[derive(Debug)]
pub struct Cache<'a> {
    geometry: Geometry,
    pieces: Vec<Piece<'a>>,
}

impl<'a> Cache<'a> {
    /// Follows spans back, newest record first, so that each is opened once. Only the data of records
    /// that hold a wanted position is touched.
    pub(super) fn gather(reader: &Reader<'a>, offset: u64, geometry: Geometry) -> Result<Self, Error> {
        const BROKEN: Error = damaged("a record that this cache depends on is damaged");
        let all = Want { from: 0, to: 0, count: geometry.positions, repeats: false, links: 0 };
        let (mut pending, mut pieces) = (BTreeMap::from([(offset, std::vec![all])]), Vec::new());
        while let Some((offset, wants)) = pending.pop_last() {
            let raw = reader.raw(offset).ok_or(BROKEN)?;
            let Some((Storage::Changes(source, spans), _)) = raw.storage() else { return Err(BROKEN) };
            let (spans, stored) = locate(spans, offset, source.positions).ok_or(BROKEN)?;
            if (source.outer, source.row_bytes) != (geometry.outer, geometry.row_bytes) {
                return Err(BROKEN);
            }
            let data = LazyCell::new(|| raw.data().filter(|data| data.len() == stored * geometry.position_bytes()));
            for mut want in wants {
                while want.count > 0 {
                    let index = spans.partition_point(|found| found.start + found.span.count as usize <= want.from);
                    let Located { span, start, stored_start } = spans.get(index).ok_or(BROKEN)?;
                    let skip = want.from - start;
                    let count = if want.repeats { want.count } else { want.count.min(span.count as usize - skip) };
                    let (to, repeats, links) = (want.to, want.repeats || span.repeats, want.links + 1);
                    if let Some(place) = span.from {
                        if links > MAX_CHAIN {
                            return Err(damaged("the cache points back through more than 64 records"));
                        }
                        let from = (place.position as usize).saturating_add(if span.repeats { 0 } else { skip });
                        pending.entry(place.offset).or_default().push(Want { from, to, count, repeats, links });
                    } else {
                        let from =
                            if span.repeats { stored_start.checked_sub(1).ok_or(BROKEN)? } else { stored_start + skip };
                        pieces.push(Piece { data: data.ok_or(BROKEN)?, stored, from, to, count, repeats });
                    }
                    want = Want { from: want.from + count, to: to + count, count: want.count - count, ..want };
                }
            }
        }
        Ok(Self { geometry, pieces })
    }

    /// The length of the dense row-major bytes.
    pub fn byte_len(&self) -> usize {
        self.geometry.positions * self.geometry.position_bytes()
    }

    /// Fills `out`, which must have [`byte_len`](Self::byte_len) bytes.
    pub fn copy_to(&self, out: &mut [u8]) {
        let Geometry { outer, positions, row_bytes } = self.geometry;
        for &Piece { data, stored, from, to, count, repeats } in &self.pieces {
            let length = if repeats { row_bytes } else { count * row_bytes };
            for plane in 0..outer {
                let rows = &data[(plane * stored + from) * row_bytes..][..length];
                let target = &mut out[(plane * positions + to) * row_bytes..][..count * row_bytes];
                target.chunks_exact_mut(length).for_each(|target| target.copy_from_slice(rows));
            }
        }
    }

    pub(super) fn to_vec(&self) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(self.byte_len()).map_err(|_| Error::new(Cause::Io, "out of memory"))?;
        bytes.resize(self.byte_len(), 0);
        self.copy_to(&mut bytes);
        Ok(bytes)
    }
}

/// A record's spans, and how many positions its data holds. `None` unless they cover `positions`.
fn locate(mut encoded: Decoder<'_>, offset: u64, positions: usize) -> Option<(Vec<Located>, usize)> {
    let (mut spans, mut start, mut stored) = (Vec::new(), 0, 0);
    while start < positions {
        let span = decode_span(&mut encoded, offset).filter(|span| span.count as usize <= positions - start)?;
        spans.push(Located { span, start, stored_start: stored });
        start += span.count as usize;
        stored += if span.from.is_none() && !span.repeats { span.count as usize } else { 0 };
    }
    Some((spans, stored))
}
