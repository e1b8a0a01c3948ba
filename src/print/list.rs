//! A flat list: elided in the middle, and wrapped when it is long.

use core::fmt::{self, Write};

pub(super) const ITEMS_PER_LINE: usize = 10;

/// Writes the item that has this index.
pub(super) type WriteItem<'a> = &'a dyn Fn(&mut dyn Write, usize) -> fmt::Result;

/// The indices that are shown before the `...`, and those after it: none if nothing is elided.
pub(super) fn shown(length: usize, edge_items: usize) -> [core::ops::Range<usize>; 2] {
    if length > edge_items.saturating_mul(2) { [0..edge_items, length - edge_items..length] } else { [0..length, 0..0] }
}

pub(super) fn write(out: &mut dyn Write, length: usize, edge_items: usize, item: WriteItem<'_>) -> fmt::Result {
    let [head, tail] = shown(length, edge_items);
    let wraps = head.len() + tail.len() > ITEMS_PER_LINE;
    let put = |out: &mut dyn Write, index: usize, starts_line: bool| {
        if wraps && starts_line {
            out.write_str("\n  ")?;
        }
        item(out, index)?;
        if wraps || index + 1 < length { out.write_str(", ") } else { Ok(()) }
    };
    out.write_char('[')?;
    for index in head {
        put(out, index, index.is_multiple_of(ITEMS_PER_LINE))?;
    }
    if !tail.is_empty() {
        out.write_str(if wraps { "\n  ...," } else { "..., " })?;
    }
    // The tail's short line is its first, so that the list ends on a full one.
    for index in tail.clone() {
        put(out, index, index == tail.start || (length - index).is_multiple_of(ITEMS_PER_LINE))?;
    }
    out.write_str(if wraps { "\n]" } else { "]" })
}
