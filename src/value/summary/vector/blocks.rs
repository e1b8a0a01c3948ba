//! Tallies GGML's blocks without decoding them.
//!
//! A group's elements are `scale * code + offset`. Where `f32` holds those exactly, their tally follows from a few
//! figures of the codes, which are bytes. The loops over a batch's groups are written for the compiler to vectorize.

use core::array::from_fn;

use super::native;
use crate::value::GgmlType;
use crate::value::ggml::{BATCH, Batch, GROUP, NO_OFFSET};
use crate::value::summary::Tally;

/// What a kernel finds in the codes of each group.
#[derive(Default)]
pub(super) struct Codes {
    pub min: [i32; BATCH],
    pub max: [i32; BATCH],
    /// How many are the low byte of the one that was sought.
    pub matches: [i32; BATCH],
    pub sum: [i32; BATCH],
    pub squares: [i32; BATCH],
}

/// Adds whole batches from the start of `data` for as long as they are exact, and says how many elements those were.
///
/// # Safety
/// The processor has the kernels' features.
#[inline(never)] // Keeps its buffers off the stack of other types.
pub(super) unsafe fn add(tally: &mut Tally, ggml: GgmlType, data: &[u8]) -> usize {
    let (mut batch, mut codes, mut totals) = (Batch::default(), Codes::default(), Totals::new());
    for blocks in data.chunks_exact(ggml.batch_bytes()) {
        // SAFETY: the caller vouches for the features.
        let added = ggml.unpack(blocks, &mut batch).is_some()
            && unsafe {
                native::compiled(
                    #[inline(always)]
                    || {
                        native::look_ahead(blocks);
                        match batch
                            .offsets
                            .iter()
                            .fold(true, |all, offset| all & (offset.to_bits() == NO_OFFSET.to_bits()))
                        {
                            true => totals.add::<false>(&batch, &mut codes),
                            false => totals.add::<true>(&batch, &mut codes),
                        }
                    },
                )
            };
        if !added {
            break;
        }
    }
    if totals.elements > 0 {
        tally.merge(&totals.tally());
    }
    totals.elements
}

/// The one byte that can stand for zero, unless the scale is zero. Adding 1.5 * 2^23 rounds it into the lowest bits.
#[inline(always)]
fn zero_code(scale: f32, offset: f32) -> i32 {
    ((12_582_912.0 - offset / scale).to_bits() as i8).into()
}

/// Makes a float's bits order as the float does, with -0 before 0. It undoes itself.
#[inline(always)]
fn ordered(bits: i32) -> i32 {
    bits ^ (bits >> 31 & i32::MAX)
}

struct Totals {
    elements: usize,
    min: i32,
    max: i32,
    zeros: i32,
    sums: [f64; BATCH],
    squares: [f64; BATCH],
}

impl Totals {
    fn new() -> Self {
        Self { elements: 0, min: i32::MAX, max: i32::MIN, zeros: 0, sums: [0.0; BATCH], squares: [0.0; BATCH] }
    }

    /// Adds nothing, and says so, if an element may be rounded or is not finite.
    ///
    /// # Safety
    /// The processor has the kernels' features.
    #[inline(always)]
    unsafe fn add<const HAS_OFFSETS: bool>(&mut self, batch: &Batch, codes: &mut Codes) -> bool {
        let zero_codes =
            from_fn(|group| if HAS_OFFSETS { zero_code(batch.scales[group], batch.offsets[group]) } else { 0 });
        // SAFETY: the caller vouches for the features.
        unsafe { native::codes(batch, &zero_codes, codes) };
        let (mut min, mut max, mut zeros, mut is_exact) = (self.min, self.max, self.zeros, true);
        for (group, &zero_code) in zero_codes.iter().enumerate() {
            let (scale, offset) = (batch.scales[group], if HAS_OFFSETS { batch.offsets[group] } else { NO_OFFSET });
            let (least, greatest) = (codes.min[group], codes.max[group]);
            // What adding the bound does not round is a multiple of its last place, and then so is every element.
            let bound = scale.abs() * greatest.max(-least).max(1) as f32 + offset.abs();
            let survives = |part: f32| (part.abs() + bound) - bound == part.abs();
            is_exact &= survives(scale) & (!HAS_OFFSETS || survives(offset));
            let element = |code: i32| scale * code as f32 + offset;
            let (first, last) = (ordered(element(least).to_bits() as i32), ordered(element(greatest).to_bits() as i32));
            (min, max) = (min.min(first.min(last)), max.max(first.max(last)));
            let alike = if scale == 0.0 { GROUP as i32 } else { codes.matches[group] };
            zeros += if !HAS_OFFSETS || element(zero_code) == 0.0 { alike } else { 0 };
        }
        if is_exact {
            (self.min, self.max, self.zeros, self.elements) = (min, max, zeros, self.elements + BATCH * GROUP);
            for group in 0..BATCH {
                let (scale, offset) = (f64::from(batch.scales[group]), f64::from(batch.offsets[group]));
                let scaled = scale * f64::from(codes.sum[group]);
                let (mut sum, mut squares) = (scaled, scale * scale * f64::from(codes.squares[group]));
                if HAS_OFFSETS {
                    sum += offset * GROUP as f64;
                    squares += offset * (scaled + sum);
                }
                self.sums[group] += sum;
                self.squares[group] += squares;
            }
        }
        is_exact
    }

    fn tally(&self) -> Tally {
        let value = |key| f64::from(f32::from_bits(ordered(key) as u32));
        Tally {
            min: value(self.min),
            max: value(self.max),
            sum: self.sums.iter().sum(),
            squares: self.squares.iter().sum(),
            finite: self.elements as u64,
            zeros: self.zeros as u64,
            ..Tally::new(1.0)
        }
    }
}
