//! A raw cache's layout. From one step to the next, only the right one leaves each earlier entry as it was.

use llmdump::DType;

use super::expected::Expected;
use super::likeness::is_natural;
use super::raw::{Pad, Raw, RawDump, decode, size_of};
use crate::compare::align::Span;

/// `[outer, positions, inner]`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Layout {
    pub dtype: DType,
    pub outer: usize,
    pub inner: usize,
    pub pad: Pad,
}

impl Layout {
    fn row_bytes(self) -> usize {
        self.inner * size_of(self.dtype)
    }

    pub fn dumpkv(self) -> String {
        format!("{}x{}", self.outer, self.row_bytes())
    }

    /// Each outer part's bytes of `position`, in a cache whose tokens end at `end`.
    fn entry(self, cache: &[u8], end: u64, position: u64) -> Option<impl Iterator<Item = &[u8]>> {
        let part = cache.len() / self.outer;
        let length = part / self.row_bytes();
        let index = match self.pad {
            Pad::Left => length.checked_sub((end - position) as usize)?,
            Pad::Right => Some(position as usize).filter(|index| *index < length)?,
        };
        Some(cache.chunks_exact(part).map(move |part| &part[index * self.row_bytes()..][..self.row_bytes()]))
    }

    /// Whether `after` is `before` with the entries of `span` added. With no `before`, the cache was all zeros.
    fn explains(self, before: Option<&[u8]>, after: &[u8], span: Span) -> bool {
        let is_whole = |cache: &[u8]| !cache.is_empty() && cache.len().is_multiple_of(self.outer * self.row_bytes());
        if !is_whole(after) || !before.is_none_or(is_whole) {
            return false;
        }
        let filled = |bytes: &[u8]| bytes.iter().filter(|byte| **byte != 0).count();
        let entry = |position| self.entry(after, span.end(), position).map(Vec::from_iter);
        let Some(newest) = entry(span.end() - 1) else { return false };
        // What was there before, had this layout's entries stayed in place.
        let replaced = before.and_then(|before| self.entry(before, span.end(), span.end() - 1)).map(Vec::from_iter);
        let is_new =
            |(at, row): &(usize, &&[u8])| filled(row) > 0 && replaced.as_ref().is_none_or(|it| it[*at] != **row);
        let is_kept = match before {
            None => {
                let counts = (span.start..span.end()).filter_map(entry).map(|rows| rows.into_iter().map(filled).sum());
                counts.clone().all(|count: usize| count > 0) && counts.sum::<usize>() == filled(after)
            }
            Some(before) => (0..span.start).all(|position| {
                entry(position).zip(self.entry(before, span.start, position)).is_none_or(|(now, was)| was.eq(now))
            }),
        };
        // A cache that grows has nothing in place to differ from.
        let grows = before.is_some_and(|before| before.len() < after.len());
        is_kept && (grows || newest.iter().enumerate().filter(is_new).count() * 2 > self.outer)
    }
}

/// One for each cache. `layers` are by chunk, where known.
pub fn layouts(caches: &[Raw<'_>], expected: &Expected, layers: &[usize]) -> Vec<Option<Layout>> {
    let Some((heads, head_dim)) = expected.heads else { return vec![None; caches.len()] };
    let layout = |raw: &Raw<'_>| {
        let chunk = raw.series.key.chunk;
        // Several layers, or keys and values, may share a buffer.
        let siblings = caches.iter().filter(|other| other.series.key.chunk == chunk).count();
        let stacked = layers.get(chunk as usize).map_or(1, |layers| (2 * layers / siblings).max(1));
        let shapes = [(heads, head_dim), (1, heads * head_dim), (heads * head_dim, 1)];
        let mut all = Vec::new();
        for (outer, inner) in shapes.into_iter().flat_map(|(outer, inner)| [(outer, inner), (stacked * outer, inner)]) {
            for dtype in [DType::I16, DType::I8, DType::F32] {
                all.extend(Pad::BOTH.map(|pad| Layout { dtype, outer, inner, pad }));
            }
        }
        find(raw, &all)
    };
    caches.iter().map(layout).collect()
}

/// Tries the newest step and the earliest, as a fault may spoil one of them.
fn find(raw: &Raw<'_>, layouts: &[Layout]) -> Option<Layout> {
    let follows = |pair: &&[RawDump<'_>]| pair[0].span.end() == pair[1].span.start && pair[1].span.count > 0;
    let mut pairs = raw.dumps.windows(2).filter(follows).map(|pair| (Some(&pair[0]), &pair[1]));
    let first = raw.dumps.first().filter(|dump| dump.span.start == 0 && dump.span.count > 0).map(|dump| (None, dump));
    [pairs.next(), pairs.next_back(), first].into_iter().flatten().find_map(|(before, dump)| {
        let (before, after) = (before.map(|it| raw.load(it)).map_or(Some(None), |it| it.map(Some))?, raw.load(dump)?);
        let (before, after, end) = (before.as_ref().map(|loaded| loaded.bytes()), after.bytes(), dump.span.end());
        let mut fitting: Vec<Layout> =
            layouts.iter().copied().filter(|it| it.explains(before, after, dump.span)).collect();
        // Of two that fit, the smaller sees only a part of each entry.
        let most = fitting.iter().map(|it| it.outer * it.row_bytes()).max()?;
        fitting.retain(|it| it.outer * it.row_bytes() == most);
        let layout = *fitting.first()?;
        let is_full = after.len() as u64 == end * most as u64 && before.is_some();
        fitting.iter().all(|it| it.dumpkv() == layout.dumpkv() && (it.pad == layout.pad || is_full)).then_some(())?;
        let newest = (end.saturating_sub(8)..end).filter_map(|position| layout.entry(after, end, position));
        let bytes: Vec<u8> = newest.flatten().flatten().copied().collect();
        let dtypes = [DType::I16, DType::F16, DType::BF16, DType::I8, DType::F32];
        let is_type =
            |dtype: &DType| size_of(*dtype) == size_of(layout.dtype) && is_natural(&decode(&bytes, *dtype), *dtype);
        match dtypes.into_iter().filter(is_type).collect::<Vec<_>>()[..] {
            [dtype] => Some(Layout { dtype, ..layout }),
            _ => None,
        }
    })
}

/// The layout of most caches, and of the first of those if several are as common.
pub fn usual(layouts: &[Option<Layout>]) -> Option<Layout> {
    let count = |layout: &Layout| layouts.iter().filter(|other| **other == Some(*layout)).count();
    layouts.iter().rev().flatten().copied().max_by_key(count)
}

pub fn note(layouts: &[Option<Layout>]) -> Option<String> {
    layouts.first()?;
    let Some(layout @ Layout { dtype, outer, inner, pad }) = usual(layouts) else {
        return Some("no one layout explains how the raw caches change, so they were not read".into());
    };
    let count = layouts.iter().filter(|other| **other == Some(layout)).count();
    let which = if count == layouts.len() { "the".into() } else { format!("{count} of the {}", layouts.len()) };
    let order = if pad == Pad::Left { "the newest at the end" } else { "from the start" };
    Some(format!(
        "{which} caches are {dtype} [{outer}, positions, {inner}], {order}; with dumpkv={} a recording stores only \
         their changes. Their values were checked only through the outputs that read them",
        layout.dumpkv()
    ))
}
