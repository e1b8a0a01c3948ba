//! Puts a cache back together from the records that hold its positions.

use core::borrow::Borrow;
use core::ops::Range;
use std::collections::BTreeMap;
use std::vec::Vec;

use super::damage::{BROKEN_CACHE, damaged};
use super::head::decode_span;
use super::layout::{Frame, Geometry, MAX_CHAIN, Place, Span};
use super::varint::Decoder;
use crate::value::Error;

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
pub struct Located {
    pub span: Span,
    start: usize,
    stored_start: usize,
}

impl Located {
    /// The positions of its record that it covers.
    pub fn positions(&self) -> Range<usize> {
        self.start..self.start + self.span.count as usize
    }
}

/// Where each position of one dump of a cache is.
pub struct Spans {
    /// Its record's.
    pub offset: u64,
    pub frame: Frame,
    pub geometry: Geometry,
    pub spans: Vec<Located>,
}

impl Spans {
    /// `None` unless they cover the positions, and the record's data has those that they call new.
    pub(super) fn new(offset: u64, frame: Frame, geometry: Geometry, mut encoded: Decoder<'_>) -> Option<Self> {
        let (mut spans, mut start, mut stored) = (Vec::new(), 0, 0);
        while start < geometry.positions {
            let span = decode_span(&mut encoded, offset)?;
            if span.count as usize > geometry.positions - start || span.from.is_none() && span.repeats && stored == 0 {
                return None;
            }
            spans.push(Located { span, start, stored_start: stored });
            start += span.count as usize;
            stored += if span.from.is_none() && !span.repeats { span.count as usize } else { 0 };
        }
        (frame.data_len == (stored * geometry.position_bytes()) as u64).then_some(Self {
            offset,
            frame,
            geometry,
            spans,
        })
    }
}

/// Positions of the result that lie in one record's data.
#[derive(Clone, Copy)]
pub struct Piece(Want);

impl Piece {
    /// From that `data` to `out`, which has `geometry`.
    pub fn copy(&self, data: &[u8], geometry: Geometry, out: &mut [u8]) {
        let (Geometry { outer, positions, row_bytes }, Want { from, to, count, repeats, .. }) = (geometry, self.0);
        let (stored, length) = (data.len() / geometry.position_bytes(), if repeats { 1 } else { count } * row_bytes);
        for plane in 0..outer {
            let rows = &data[(plane * stored + from) * row_bytes..][..length];
            let target = &mut out[(plane * positions + to) * row_bytes..][..count * row_bytes];
            target.chunks_exact_mut(length).for_each(|target| target.copy_from_slice(rows));
        }
    }
}

/// Finds `geometry`'s positions from `first` on, and tells `found` of each record that holds some. Spans are followed
/// back, newest record first, so that `read` is asked for each once.
pub fn trace<S: Borrow<Spans>, E: From<Error>>(
    first: Place,
    geometry: Geometry,
    mut read: impl FnMut(u64) -> Option<S>,
    mut found: impl FnMut(&Spans, &[Piece]) -> Result<(), E>,
) -> Result<(), E> {
    let all = Want { from: first.position as usize, to: 0, count: geometry.positions, repeats: false, links: 0 };
    let (mut pending, mut pieces) = (BTreeMap::from([(first.offset, std::vec![all])]), Vec::new());
    while let Some((offset, wants)) = pending.pop_last() {
        let record = read(offset).ok_or(BROKEN_CACHE)?;
        let record = record.borrow();
        if (record.geometry.outer, record.geometry.row_bytes) != (geometry.outer, geometry.row_bytes) {
            return Err(BROKEN_CACHE.into());
        }
        for mut want in wants {
            while want.count > 0 {
                let index = record.spans.partition_point(|span| span.positions().end <= want.from);
                let Located { span, start, stored_start } = record.spans.get(index).ok_or(BROKEN_CACHE)?;
                let skip = want.from - start;
                let count = if want.repeats { want.count } else { want.count.min(span.count as usize - skip) };
                let (to, repeats, links) = (want.to, want.repeats || span.repeats, want.links + 1);
                if let Some(place) = span.from {
                    if links > MAX_CHAIN {
                        return Err(damaged("the cache points back through more than 64 records").into());
                    }
                    let from = (place.position as usize).saturating_add(if span.repeats { 0 } else { skip });
                    pending.entry(place.offset).or_default().push(Want { from, to, count, repeats, links });
                } else {
                    let from = if span.repeats { stored_start - 1 } else { stored_start + skip };
                    pieces.push(Piece(Want { from, to, count, repeats, links }));
                }
                want = Want { from: want.from + count, to: to + count, count: want.count - count, ..want };
            }
        }
        if !pieces.is_empty() {
            found(record, &pieces)?;
            pieces.clear();
        }
    }
    Ok(())
}
