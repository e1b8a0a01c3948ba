//! Puts a cache back together from the records that hold its positions.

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

/// Follows spans back, newest record first, so that each is opened once. Only the data of records
/// that hold a wanted position is touched.
pub(super) fn rebuild(reader: &Reader<'_>, offset: u64, geometry: Geometry) -> Result<Vec<u8>, Error> {
    const BROKEN: Error = damaged("a record that this cache depends on is damaged");
    let Geometry { outer, positions, row_bytes } = geometry;
    let mut cache = Vec::new();
    let mut pending =
        BTreeMap::from([(offset, std::vec![Want { from: 0, to: 0, count: positions, repeats: false, links: 0 }])]);
    while let Some((offset, wants)) = pending.pop_last() {
        let raw = reader.raw(offset).ok_or(BROKEN)?;
        let Some((Storage::Changes(source, spans), _)) = raw.storage() else { return Err(BROKEN) };
        let (spans, stored) = locate(spans, offset, source.positions).ok_or(BROKEN)?;
        if (source.outer, source.row_bytes) != (outer, row_bytes) {
            return Err(BROKEN);
        }
        let mut checked_data = None;
        for mut want in wants {
            while want.count > 0 {
                let index = spans.partition_point(|located| located.start + located.span.count as usize <= want.from);
                let Located { span, start, stored_start } = spans.get(index).ok_or(BROKEN)?;
                let skip = want.from - start;
                let count = if want.repeats { want.count } else { want.count.min(span.count as usize - skip) };
                if let Some(place) = span.from {
                    let from = (place.position as usize).saturating_add(if span.repeats { 0 } else { skip });
                    let (repeats, links) = (want.repeats || span.repeats, want.links + 1);
                    if links > MAX_CHAIN {
                        return Err(damaged("the cache points back through more than 64 records"));
                    }
                    pending.entry(place.offset).or_default().push(Want { from, to: want.to, count, repeats, links });
                } else {
                    checked_data = checked_data.or_else(|| raw.data());
                    let data =
                        checked_data.filter(|data| data.len() == stored * geometry.position_bytes()).ok_or(BROKEN)?;
                    allocate(&mut cache, positions * geometry.position_bytes())?;
                    let first =
                        if span.repeats { stored_start.checked_sub(1).ok_or(BROKEN)? } else { stored_start + skip };
                    let length = if want.repeats || span.repeats { row_bytes } else { count * row_bytes };
                    for plane in 0..outer {
                        let rows = &data[(plane * stored + first) * row_bytes..][..length];
                        let target = &mut cache[(plane * positions + want.to) * row_bytes..][..count * row_bytes];
                        target.chunks_exact_mut(length).for_each(|target| target.copy_from_slice(rows));
                    }
                }
                want = Want { from: want.from + count, to: want.to + count, count: want.count - count, ..want };
            }
        }
    }
    Ok(cache)
}

fn allocate(cache: &mut Vec<u8>, length: usize) -> Result<(), Error> {
    if cache.is_empty() {
        cache.try_reserve_exact(length).map_err(|_| Error::new(Cause::Io, "out of memory"))?;
        cache.resize(length, 0);
    }
    Ok(())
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
