//! Each dump of a cache repeats the positions before it. Only those that changed in some run are compared again.

use std::ops::Range;

use super::figures::Totals;
use super::readers::Readers;
use crate::compare::align::Piece;

/// What the comparison of a cache's last dump leaves for the next.
#[derive(Default)]
pub struct Changes {
    /// Its positions, the first that a later step does again, and which other runs had a twin of it.
    last: Option<(Range<u64>, u64, [bool; 2])>,
    /// A binary tree of sums. The second half is the leaves: a position's, at its remainder by their number.
    sums: Vec<Totals>,
}

impl Changes {
    /// Moves `readers` on to `piece`. Gives, in order, those of `positions` whose sums must be [`set`](Self::set) anew.
    pub fn advance<'a>(
        &mut self,
        readers: &mut Readers<'a>,
        piece: &'a Piece<'a>,
        positions: Range<u64>,
        redone_from: u64,
    ) -> Vec<Range<u64>> {
        let all = || vec![positions.clone()];
        let (mut stale, mut twins) = (readers.run.cursor.follow(piece).map_or_else(all, Vec::from), [false; 2]);
        for (other, has_twin) in [&mut readers.reference].into_iter().chain(&mut readers.baseline).zip(&mut twins) {
            // Without a twin, a position's row always comes from the same dump.
            if let Some(twin) = other.cursor.twin(piece) {
                stale.extend(other.cursor.follow(twin).map_or_else(all, Vec::from));
                *has_twin = true;
            }
        }
        let needed = 2 * (positions.end.saturating_sub(positions.start) as usize).next_power_of_two();
        if needed > self.sums.len() {
            (self.sums, self.last) = (vec![Totals::default(); needed], None);
        }
        match self.last.replace((positions.clone(), redone_from, twins)) {
            Some((known, final_to, last_twins)) if last_twins == twins => {
                stale.extend([0..known.start, known.end..u64::MAX, final_to..redone_from]);
            }
            _ => return all(),
        }
        stale.sort_by_key(|range| range.start);
        let mut reached = positions.start;
        for range in &mut stale {
            *range = range.start.max(reached)..range.end.min(positions.end);
            reached = if range.is_empty() { reached } else { range.end };
        }
        stale
    }

    /// For a dump that was not compared to its end.
    pub fn forget(&mut self) {
        self.last = None;
    }

    pub fn set(&mut self, position: u64, totals: Totals) {
        let mut node = self.leaf(position);
        self.sums[node] = totals;
        while node > 1 {
            node /= 2;
            self.sums[node] = add(self.sums[2 * node], self.sums[2 * node + 1]);
        }
    }

    /// Nothing is ever subtracted, so a NaN or a huge value that has left the cache leaves no trace.
    pub fn sum(&self, positions: Range<u64>) -> Totals {
        let (mut sum, mut position) = (Totals::default(), positions.start);
        while position < positions.end {
            let leaf = self.leaf(position);
            let height = leaf.trailing_zeros().min((positions.end - position).ilog2());
            sum = add(sum, self.sums[leaf >> height]);
            position += 1 << height;
        }
        sum
    }

    fn leaf(&self, position: u64) -> usize {
        let leaves = self.sums.len() / 2;
        leaves + (position % leaves as u64) as usize
    }
}

fn add(a: Totals, b: Totals) -> Totals {
    Totals {
        tokens: a.tokens + b.tokens,
        differs: a.differs || b.differs,
        largest_error: a.largest_error.max(b.largest_error),
        run_energy: a.run_energy + b.run_energy,
        reference_energy: a.reference_energy + b.reference_energy,
        error_energy: a.error_energy + b.error_energy,
        ..a
    }
}
