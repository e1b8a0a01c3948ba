//! Loops that the compiler vectorizes by itself, for any processor.

use crate::value::summary::Tally;

/// What an E4M3 is worth over the `f16` that [`widen_minifloats`] makes of it.
pub(super) const E4M3_FACTOR: f64 = 256.0;

/// Moves each 8-bit float's fields to their places in an `f16`.
#[inline(always)]
pub(super) fn widen_minifloats(bytes: &[u8], is_e4m3: bool, halves: &mut [u8]) {
    for (half, &byte) in halves.as_chunks_mut().0.iter_mut().zip(bytes) {
        let top = u16::from(byte) << 8;
        let nan = if top & 0x7f00 == 0x7f00 { 0x4000 } else { 0 };
        *half = if is_e4m3 { top & 0x8000 | (top & 0x7f00) >> 1 | nan } else { top }.to_le_bytes();
    }
}

/// The tally of some 32-bit integers.
#[inline(always)]
pub(super) fn integers(data: &[u8], is_unsigned: bool) -> Tally {
    let (elements, bias) = (data.as_chunks().0, if is_unsigned { i32::MIN } else { 0 });
    let (mut min, mut max, mut zeros, mut at_limits) = (i32::MAX, i32::MIN, 0u32, 0u32);
    // A square takes all of 64 bits, so its halves are summed apart.
    let (mut sum, mut low_squares, mut high_squares) = (0i64, 0u64, 0u64);
    for &element in elements {
        let stored = i32::from_le_bytes(element);
        let value = stored ^ bias;
        (min, max) = (min.min(value), max.max(value));
        zeros += u32::from(stored == 0);
        at_limits += u32::from(value == i32::MIN || value == i32::MAX);
        sum += i64::from(value);
        let square = u64::from(if is_unsigned { stored as u32 } else { stored.unsigned_abs() }).pow(2);
        (low_squares, high_squares) = (low_squares + (square & 0xffff_ffff), high_squares + (square >> 32));
    }
    Tally {
        min: f64::from(min) - f64::from(bias),
        max: f64::from(max) - f64::from(bias),
        sum: (sum - i64::from(bias) * elements.len() as i64) as f64,
        squares: high_squares as f64 * (1u64 << 32) as f64 + low_squares as f64,
        finite: elements.len() as u64,
        zeros: zeros.into(),
        saturated: (at_limits - if is_unsigned { zeros } else { 0 }).into(),
        ..Tally::new(1.0)
    }
}
