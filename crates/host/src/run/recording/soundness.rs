//! Which dumps of a cache can be rebuilt, found from their changes without rebuilding any.

use std::collections::HashMap;
use std::ops::Range;

use anyhow::Result;
use llmdump::store::recording::parts::{MAX_CHAIN, Spans};

use super::file::Recording;

/// Positions that a record holds in its own data.
struct Held {
    offset: u64,
    positions: Range<usize>,
    is_sound: bool,
}

/// What is known of one cache from its dumps so far.
#[derive(Default)]
struct History {
    /// In the order of the file.
    held: Vec<Held>,
    last: Last,
}

#[derive(Default)]
struct Last {
    offset: u64,
    positions: usize,
    /// No position is followed back through more records than this.
    links: u64,
    /// In order.
    broken: Vec<Range<usize>>,
}

/// Takes the offsets of all dumps of one name and chunk, in order. Says of each whether it can be rebuilt, or `None`
/// where only rebuilding tells, as when spans point where the library's writer never points them.
pub fn check_caches(recording: &Recording, offsets: impl Iterator<Item = u64>) -> Result<Vec<Option<bool>>> {
    let mut histories = HashMap::<_, History>::new();
    let check = |offset| {
        let Some(dump) = recording.spans(offset) else { return Ok(None) };
        let is_sound = recording.own_data(offset, dump.frame)?.is_some();
        let history = histories.entry((dump.geometry.outer, dump.geometry.row_bytes)).or_default();
        history.last = history.follow(recording, &dump, is_sound);
        Ok(if history.last.broken.is_empty() { (history.last.links <= MAX_CHAIN).then_some(true) } else { Some(false) })
    };
    recording.if_unchanged(offsets.map(check).collect())
}

impl History {
    fn follow(&mut self, recording: &Recording, dump: &Spans, is_sound: bool) -> Last {
        let mut now = Last { offset: dump.offset, positions: dump.geometry.positions, ..Last::default() };
        let mut guess = 0;
        for located in &dump.spans {
            let (positions, span) = (located.positions(), located.span);
            let Some(from) = span.from else {
                match self.held.last_mut() {
                    Some(held) if (held.offset, held.positions.end) == (dump.offset, positions.start) => {
                        held.positions.end = positions.end;
                    }
                    _ => self.held.push(Held { offset: dump.offset, positions: positions.clone(), is_sound }),
                }
                now.note(0, positions, is_sound);
                continue;
            };
            let start = from.position as usize;
            let end = start.saturating_add(if span.repeats { 1 } else { positions.len() });
            let holds =
                |held: &&Held| held.offset == from.offset && held.positions.start <= start && end <= held.positions.end;
            // Where a dump points at each earlier one in turn, a search for each would cost more than all else.
            if self.held.get(guess).filter(holds).is_none() {
                guess = self.held.partition_point(|held| (held.offset, held.positions.end) <= (from.offset, start));
            }
            if let Some(held) = self.held.get(guess).filter(holds) {
                now.note(1, positions, held.is_sound);
                guess += 1;
            } else if from.offset == self.last.offset && end <= self.last.positions {
                now.note(self.last.links.saturating_add(1), positions.clone(), true);
                let broken = &self.last.broken[self.last.broken.partition_point(|broken| broken.end <= start)..];
                for broken in broken.iter().take_while(|broken| broken.start < end) {
                    let moved = |position: usize| position.clamp(start, end) - start + positions.start;
                    now.note(
                        0,
                        if span.repeats { positions.clone() } else { moved(broken.start)..moved(broken.end) },
                        false,
                    );
                }
            } else {
                now.note(u64::MAX, positions, recording.spans(from.offset).is_some());
            }
        }
        now
    }
}

impl Last {
    fn note(&mut self, links: u64, positions: Range<usize>, may_be_sound: bool) {
        match self.broken.last_mut() {
            _ if may_be_sound => self.links = self.links.max(links),
            Some(last) if last.end == positions.start => last.end = positions.end,
            _ => self.broken.push(positions),
        }
    }
}
