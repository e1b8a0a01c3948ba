//! Following a cache from dump to dump, at the cost of what changes.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Result, ensure};
use llmdump::store::recording::parts::{BROKEN_CACHE, Geometry, Place, Spans, trace};

use super::file::Recording;
use crate::run::bytes::Bytes;

/// How many spans are remembered: some 8 MiB, or twice as many as the longest head has.
const MAX_SPANS: usize = 1 << 18;
/// What a head counts for beside its spans, so that at most a thousand are remembered.
const HEAD_WEIGHT: usize = 256;

/// Where the tokens are in a tensor that is seen as `[outer, length, inner]`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Window {
    /// The product of the sizes before the token axis.
    pub outer: usize,
    /// The size of that axis.
    pub length: usize,
    /// The index along it of the first token.
    pub skip: usize,
    /// The tokens' positions in the sequence.
    pub positions: Range<u64>,
}

impl Window {
    fn index(&self, position: u64) -> usize {
        self.skip + (position - self.positions.start) as usize
    }

    /// The positions at those of `indices` that hold tokens.
    fn positions_at(&self, indices: Range<usize>) -> Range<u64> {
        let position = |index: usize| {
            self.positions.start.saturating_add(index.saturating_sub(self.skip) as u64).min(self.positions.end)
        };
        position(indices.start)..position(indices.end)
    }
}

/// A position keeps its bytes for as long as a dump points at the same position of the dump before, or at the same
/// place as that one did. So nothing needs to be read to tell.
#[derive(Default)]
pub struct Follower {
    open: Option<(Arc<Spans>, Window)>,
    /// Where each position of the window pointed when it last changed, at its remainder by the length.
    places: Vec<Option<Place>>,
    pub changed: Vec<Range<u64>>,
    heads: HashMap<u64, Arc<Spans>>,
    heads_weight: usize,
    /// The offset, length and data, if that is sound, of two records: the longest, which is the prompt's, and the latest.
    data: [Option<(u64, u64, Option<Bytes<'static>>)>; 2],
}

impl Follower {
    /// `false` unless the dump at `offset` is stored by its changes along the window's axis.
    pub fn open(&mut self, recording: &Recording, offset: u64, window: Window, is_like_last: bool) -> bool {
        let before = self.open.take();
        let count = window.positions.end.saturating_sub(window.positions.start);
        let fits = |dump: &Arc<Spans>| {
            (dump.geometry.outer, dump.geometry.positions) == (window.outer, window.length)
                && count.saturating_add(window.skip as u64) <= window.length as u64
        };
        let Some(dump) = self.head(recording, offset).filter(fits) else { return false };
        let before = before.filter(|_| is_like_last);
        if count > self.places.len() as u64 {
            let longer = vec![None; (count as usize).next_power_of_two()];
            let shorter = std::mem::replace(&mut self.places, longer);
            for position in before.iter().flat_map(|(_, window)| window.positions.clone()) {
                *self.place(position) = shorter[position as usize & (shorter.len() - 1)];
            }
        }
        self.changed.clear();
        let known = before.as_ref().map_or(0..0, |(_, window)| window.positions.clone());
        for located in &dump.spans {
            let (indices, span) = (located.positions(), located.span);
            let positions = window.positions_at(indices.clone());
            let source = |position: u64| {
                let index = window.index(position);
                let along = if span.repeats { 0 } else { (index - indices.start) as u32 };
                let moved = |from: Place| Place { position: from.position.saturating_add(along), ..from };
                span.from.map_or(Place { offset, position: index as u32 }, moved)
            };
            let both = positions.start.max(known.start)..positions.end.min(known.end);
            let is_kept = |(dump, window): &(Arc<Spans>, Window)| {
                !both.is_empty()
                    && !span.repeats
                    && source(both.start) == Place { offset: dump.offset, position: window.index(both.start) as u32 }
            };
            let kept = if before.as_ref().is_some_and(is_kept) { both } else { positions.end..positions.end };
            for position in (positions.start..kept.start).chain(kept.end..positions.end) {
                let source = Some(source(position));
                if std::mem::replace(self.place(position), source) != source || !known.contains(&position) {
                    match self.changed.last_mut() {
                        Some(last) if last.end == position => last.end += 1,
                        _ => self.changed.push(position..position + 1),
                    }
                }
            }
        }
        self.open = Some((dump, window));
        true
    }

    fn place(&mut self, position: u64) -> &mut Option<Place> {
        let mask = self.places.len() - 1;
        &mut self.places[position as usize & mask]
    }

    fn head(&mut self, recording: &Recording, offset: u64) -> Option<Arc<Spans>> {
        if let Some(head) = self.heads.get(&offset) {
            return Some(head.clone());
        }
        let head = Arc::new(recording.spans(offset)?);
        if self.heads_weight > MAX_SPANS {
            (self.heads, self.heads_weight) = Default::default();
        }
        self.heads_weight += head.spans.len() + HEAD_WEIGHT;
        self.heads.insert(offset, head.clone());
        Some(head)
    }

    /// Fills `out` with the `[outer, row bytes]` of one position of the open dump.
    pub fn read(&mut self, recording: &Recording, position: u64, out: &mut Vec<u8>) -> Result<()> {
        let open = self.open.as_ref().filter(|(_, window)| window.positions.contains(&position));
        let geometry = open.map(|(dump, _)| Geometry { positions: 1, ..dump.geometry });
        ensure!(geometry.is_some(), "it has no position {position}");
        let (geometry, place) = geometry.zip(*self.place(position)).ok_or(BROKEN_CACHE)?;
        out.resize(geometry.byte_len(), 0);
        let mut data = std::mem::take(&mut self.data);
        let traced = trace(
            place,
            geometry,
            |offset| self.head(recording, offset),
            |holder, pieces| {
                let &Spans { offset, frame, .. } = holder;
                let is_longest =
                    data[0].as_ref().is_none_or(|longest| longest.0 == offset || longest.1 < frame.data_len);
                let slot = &mut data[usize::from(!is_longest)];
                let kept = match slot.take().filter(|kept| kept.0 == offset) {
                    Some(kept) => kept,
                    None => (offset, frame.data_len, recording.own_data(offset, frame)?),
                };
                let data = slot.insert(kept).2.as_ref().ok_or(BROKEN_CACHE)?;
                pieces.iter().for_each(|piece| piece.copy(data, geometry, out));
                Ok(())
            },
        );
        self.data = data;
        recording.if_unchanged(traced)
    }
}
