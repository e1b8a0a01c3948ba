//! A block of neighbouring channels has more error than the others. Noise ignores a channel's index.

use std::ops::Range;

use super::pattern;
use super::sign::Sign;
use crate::compare::limits::CHANNEL_BLOCK;
use crate::compare::measure::{Measured, View};

pub static SIGN: Sign = Sign {
    name: "channels",
    // The median channel of the block has three times the typical energy on top of its own.
    limit: 2.0,
    test: |found| pattern::in_channels(&SIGN, found, |view| found.meter(view).blocks().into_iter().reduce(f32::max)),
    evidence: |it, pair| it.says(pair, "a block of channels has {value} times the {error} of the others"),
    ..Sign::USUAL
};

/// The channels of the worst block and its like, if it is over the limit.
pub fn wrong(measured: &Measured<'_>, view: View) -> Option<Range<usize>> {
    let blocks = measured.meter(view).blocks();
    let (worst, most) = blocks.iter().copied().enumerate().max_by(|a, b| a.1.total_cmp(&b.1))?;
    let alike = |block: &&f32| **block > (most / SIGN.limit).max(SIGN.limit.sqrt());
    let first = worst - blocks[..worst].iter().rev().take_while(alike).count();
    let last = worst + blocks[worst + 1..].iter().take_while(alike).count();
    (most > SIGN.limit).then_some(first * CHANNEL_BLOCK..(last + 1) * CHANNEL_BLOCK)
}

#[cfg(test)]
mod tests {
    use super::super::fixture::Toy;

    #[test]
    fn a_lost_tile() {
        Toy::default()
            .shows(&super::SIGN, 3, |_, update| update.chunks_mut(Toy::WIDTH).for_each(|row| row[96..].fill(0.0)));
    }
}
