//! How far to trust a runtime that says which positions of a cache it wrote.

use core::ops::Range;

use super::cache_memory::{Remembered, Slot};
use super::hashes::hash_positions;
use super::layout::Geometry;
use crate::value::{Position, Tensor};

/// Every position is read once in this many steps. Attention reads them all at each step, so this adds little to it.
const CHECKED_WITHIN: usize = 64;
/// The fact that says so.
pub(super) const CHECKED_WITHIN_FACT: (&str, &str) = ("cache.checked_within_steps", "64");
/// The fact that says where a hint first proved wrong.
pub(super) const STRAY_WRITE_FACT: &str = "cache.stray_write";

/// Neighbours that are checked together. In a transposed 16-bit cache they share a line of the processor's cache.
const BLOCK: usize = 32;

pub(super) enum Hint {
    /// There is none, or the steps since the last dump are not all accounted for.
    None,
    /// As far as was checked, only these positions changed.
    Holds(Range<usize>),
    Broken,
}

pub(super) fn check(
    past: &Remembered<'_>,
    at: Position,
    tensor: &Tensor<'_>,
    geometry: Geometry,
    scratch: &mut [u8],
) -> Hint {
    let (history, positions) = (&past.history, geometry.positions);
    let follows = history.positions > 0 && history.sequence == at.sequence && at.step.wrapping_sub(history.step) == 1;
    let Some(mut window) = tensor.written().filter(|_| follows) else { return Hint::None };
    if positions > history.positions {
        window = window.start.min(history.positions)..positions;
    }
    let mut hashes = [[0; 8]; BLOCK];
    let turn = (at.step % CHECKED_WITHIN as u64) as usize;
    for first in (turn * BLOCK..positions).step_by(CHECKED_WITHIN * BLOCK) {
        let hashes = &mut hashes[..BLOCK.min(positions - first)];
        hash_positions(tensor, geometry, first, scratch, hashes);
        let is_stray = |(position, hash): (usize, &[u8; 8])| {
            !window.contains(&position) && Slot::load(&past.slots[position]).hash != u64::from_ne_bytes(*hash)
        };
        if (first..).zip(&*hashes).any(is_stray) {
            return Hint::Broken;
        }
    }
    Hint::Holds(window)
}
