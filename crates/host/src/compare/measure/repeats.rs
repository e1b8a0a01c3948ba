//! Each dump of a cache repeats the tokens before it. Keeping them all would take memory as the square of the steps.

use std::collections::HashMap;

use super::figures::Cell;

/// A few megabytes of cells. Up to here, each dump counts in full.
const MAX_KEPT: usize = 1 << 15;

#[derive(Default)]
pub struct Repeats {
    /// The figures last seen at each position and head.
    last: HashMap<(u64, Option<u32>), [u32; 5]>,
    count: usize,
}

impl Repeats {
    /// Whether no more repeats will be kept, so that none needs to be measured.
    pub fn is_full(&self) -> bool {
        self.count >= MAX_KEPT
    }

    /// Whether to keep `cell`. One that is new, or has changed, always is.
    pub fn admits(&mut self, cell: &Cell) -> bool {
        let direct = cell.baseline.map_or(f32::NAN, |(_, direct)| direct.error).to_bits();
        let figures =
            [cell.gap.norm.to_bits(), cell.gap.error.to_bits(), direct, cell.violations, cell.is_broken.into()];
        if self.last.insert((cell.position, cell.head), figures) != Some(figures) {
            return true;
        }
        self.count = self.count.saturating_add(1);
        self.count <= MAX_KEPT
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_decode_keeps_what_is_new_and_a_bounded_rest() {
        let (mut repeats, steps) = (Repeats::default(), 400);
        let cells =
            (0..steps).flat_map(|step| (0..=step).map(move |position| Cell { step, position, ..Cell::default() }));
        assert_eq!(cells.filter(|cell| repeats.admits(cell)).count(), steps as usize + MAX_KEPT);

        let mut overwritten = Cell { step: steps, position: 3, ..Cell::default() };
        overwritten.gap.error = 1.0;
        assert_eq!([repeats.admits(&overwritten), repeats.admits(&overwritten)], [true, false]);
    }
}
