//! The page's layer-by-token map, at a size that does not grow with the run.

use std::ops::Range;

use serde::Serialize;

use super::limits::MARGIN;
use super::measure::Cell;
use super::signs::{self, Peers};
use super::timeline::Timeline;

const MAX_COLUMNS: u64 = 96;

/// The positions on the map, in columns of equal size.
#[derive(Clone, Copy, Serialize)]
pub struct Columns {
    pub first: u64,
    pub size: u64,
    pub count: u64,
}

/// The most suspect token of a column.
#[derive(Clone, Copy, Serialize)]
pub struct Spot {
    step: u64,
    position: u64,
    token: Option<i64>,
    head: Option<u32>,
    /// How many times the error that noise explains. `None` for NaN and infinity.
    excess: Option<f32>,
    error: f32,
    update_error: f32,
    baseline_update_error: Option<f32>,
}

impl Columns {
    pub fn new(positions: Range<u64>) -> Self {
        let length = positions.end.saturating_sub(positions.start).max(1);
        let size = length.div_ceil(MAX_COLUMNS);
        Self { first: positions.start, size, count: length.div_ceil(size) }
    }

    pub fn spots(&self, cells: &[Cell], has_history: bool, timeline: &Timeline) -> Vec<Option<Spot>> {
        let peers = Peers::of(cells, has_history);
        let mut worst: Vec<Option<(f32, &Cell)>> = vec![None; self.count as usize];
        for cell in cells {
            let column = (cell.position.saturating_sub(self.first) / self.size).min(self.count - 1);
            let (slot, excess) = (&mut worst[column as usize], excess(cell, &peers));
            if slot.is_none_or(|(most, _)| excess > most) {
                *slot = Some((excess, cell));
            }
        }
        let spot = |(excess, cell): (f32, &Cell)| Spot {
            step: cell.step,
            position: cell.position,
            token: timeline.tokens.get(&cell.position).copied(),
            head: cell.head,
            excess: (!cell.is_broken).then_some(excess.min(f32::MAX)),
            error: cell.gap.relative_error(),
            update_error: cell.gap.update_error(),
            baseline_update_error: cell.baseline.map(|gaps| gaps.noise.update_error()),
        };
        worst.into_iter().map(|worst| worst.map(spot)).collect()
    }
}

/// Shows where an error arises, not everywhere that it is passed on.
fn excess(cell: &Cell, peers: &Peers) -> f32 {
    match (cell.baseline, peers.has_history) {
        _ if cell.is_broken => f32::INFINITY,
        (Some(_), true) => signs::spike(cell),
        (Some(_), false) => signs::level(cell),
        (None, true) => signs::growth(&cell.gap).max(0.0),
        (None, false) => peers
            .outlier(cell, &cell.gap, &peers.run)
            .max(cell.gap.relative_error() / super::limits::COARSEST_NOISE / MARGIN),
    }
}
