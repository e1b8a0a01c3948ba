//! A tensor laid out as NumPy does, with brackets for each axis.

use core::fmt::{self, Write};

use super::list::{ITEMS_PER_LINE, WriteItem, shown};

/// Bounds the recursion.
pub(super) const MAX_AXES: usize = 32;

const MARGIN: usize = 2;

/// Starts on a new line. There are 1 to [`MAX_AXES`] sizes, and none is 0.
pub(super) fn write(out: &mut dyn Write, sizes: &[usize], edge_items: usize, item: WriteItem<'_>) -> fmt::Result {
    let width_of = |index| {
        let mut counter = Counter(0);
        item(&mut counter, index).map(|()| counter.0)
    };
    let mut width = 0;
    Layout { sizes, edge_items }.write_axis(&mut Counter(0), 0, 0, &mut |_, index| {
        width = width.max(width_of(index)?);
        Ok(())
    })?;
    new_line(out, 1, 0)?;
    Layout { sizes, edge_items }.write_axis(out, 0, 0, &mut |out, index| {
        repeat(out, ' ', width.saturating_sub(width_of(index)?))?;
        item(out, index)
    })
}

struct Layout<'a> {
    sizes: &'a [usize],
    edge_items: usize,
}

impl Layout<'_> {
    /// `outer` is the row-major index over the axes before `axis`.
    fn write_axis(
        &self,
        out: &mut dyn Write,
        axis: usize,
        outer: usize,
        item: &mut dyn FnMut(&mut dyn Write, usize) -> fmt::Result,
    ) -> fmt::Result {
        let Some(&size) = self.sizes.get(axis) else { return item(out, outer) };
        let inner_axes = self.sizes.len() - axis - 1;
        let [head, tail] = shown(size, self.edge_items);
        let gap = (!tail.is_empty()).then_some(None);
        let wraps = head.len() + tail.len() > ITEMS_PER_LINE;
        out.write_char('[')?;
        for (place, index) in head.map(Some).chain(gap).chain(tail.map(Some)).enumerate() {
            if place > 0 && (inner_axes > 0 || wraps && place.is_multiple_of(ITEMS_PER_LINE)) {
                out.write_char(',')?;
                new_line(out, inner_axes.max(1), axis + 1)?;
            } else if place > 0 {
                out.write_str(", ")?;
            }
            match index {
                Some(index) => self.write_axis(out, axis + 1, outer * size + index, item)?,
                None => out.write_str("...")?,
            }
        }
        out.write_char(']')
    }
}

fn new_line(out: &mut dyn Write, breaks: usize, indent: usize) -> fmt::Result {
    repeat(out, '\n', breaks)?;
    repeat(out, ' ', MARGIN + indent)
}

fn repeat(out: &mut dyn Write, character: char, count: usize) -> fmt::Result {
    (0..count).try_for_each(|_| out.write_char(character))
}

struct Counter(usize);

impl Write for Counter {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0 = self.0.saturating_add(text.len());
        Ok(())
    }
}
