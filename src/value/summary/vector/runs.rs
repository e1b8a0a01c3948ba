//! What the kernels of every processor share: each reads a run of vectors, and what it finds
//! becomes a tally here.

use super::native::{self, VECTOR_BYTES};
use super::{blocks, portable};
use crate::value::summary::Tally;
use crate::value::{DType, Scalar};

/// The most vectors in a run. It keeps the kernels' narrow counters and sums from overflowing.
const RUN_VECTORS: usize = 128;

/// How many vectors of `f16` a `BATCHED` kernel sums in `f32` before the sums are widened, which is the slow
/// part. `f32` holds every `f16`'s square exactly, and so few additions cost under 1e-6 of the RMS.
pub(super) const F16_BATCH: usize = 8;

/// The bytes of one vector, at any alignment.
pub(super) type Vector = [u8; VECTOR_BYTES];

// A float kernel is chosen by the bits of its type's +∞.
pub(super) const F32: u32 = 0x7f80_0000;
pub(super) const F16: u32 = 0x7c00;
pub(super) const BF16: u32 = 0x7f80;

/// Proof that this processor can run the kernels.
#[derive(Clone, Copy)]
pub(in crate::value::summary) struct Kernels(());

impl Kernels {
    pub fn detect() -> Option<Self> {
        native::is_available().then_some(Self(()))
    }

    /// Adds the whole vectors at the start of `data` to a tally of scale 1, and says how many
    /// elements those were: none, if `dtype` has no kernel.
    pub fn add(self, tally: &mut Tally, dtype: DType, data: &[u8]) -> usize {
        if let DType::Ggml(ggml) = dtype {
            // SAFETY: as below.
            return unsafe { blocks::add(tally, ggml, data) };
        }
        let mut done = 0;
        for run in data.as_chunks().0.chunks(RUN_VECTORS) {
            let bytes = size_of_val(run);
            // SAFETY: `self` exists, so the processor has the features that the kernels enable.
            let (elements, found) = unsafe {
                match dtype {
                    DType::F32 => (bytes / 4, native::floats::<F32, false>(run).tally(dtype, bytes / 4)),
                    DType::F16 => (bytes / 2, native::floats::<F16, true>(run).tally(dtype, bytes / 2)),
                    DType::BF16 => (bytes / 2, native::floats::<BF16, false>(run).tally(dtype, bytes / 2)),
                    DType::I16 | DType::U16 => {
                        let bias = if dtype == DType::U16 { 0x8000 } else { 0 };
                        (bytes / 2, native::words(run, bias).tally(bias, bytes / 2))
                    }
                    DType::I8 | DType::U8 => fields(run, 8, dtype == DType::U8),
                    DType::I4 | DType::U4 => fields(run, 4, dtype == DType::U4),
                    DType::I2 | DType::U2 => fields(run, 2, dtype == DType::U2),
                    DType::F8E4M3 | DType::F8E5M2 => (bytes, minifloats(run, dtype)),
                    DType::I32 | DType::U32 => {
                        (bytes / 4, native::compiled(|| portable::integers(run.as_flattened(), dtype == DType::U32)))
                    }
                    _ => break,
                }
            };
            tally.merge(&found);
            done += elements;
        }
        done
    }
}

/// Integers of `bits` each, a byte's worth or less. Each field of the bytes is read in turn as their top bits.
///
/// # Safety
/// The processor has the kernels' features.
unsafe fn fields(run: &[Vector], bits: u8, is_unsigned: bool) -> (usize, Tally) {
    let (bias, mut tally) = (if is_unsigned { 0x80 } else { 0 }, Tally::new(1.0));
    for shift in (0..8).step_by(bits.into()) {
        // SAFETY: the caller vouches for the features.
        let found = unsafe { native::bytes(run, bias, shift, u8::MAX << (8 - bits)) };
        tally.merge(&found.tally(bias.into(), size_of_val(run)));
    }
    (tally.finite as usize, tally.times(f64::from(1u16 << bits) / 256.0))
}

/// 8-bit floats, as `f16`.
///
/// # Safety
/// The processor has the kernels' features.
#[inline(never)] // Keeps its buffer off the stack of other types.
unsafe fn minifloats(run: &[Vector], dtype: DType) -> Tally {
    const BUFFER_BYTES: usize = 4096;
    let (mut buffer, mut tally) = ([0; BUFFER_BYTES], Tally::new(1.0));
    let is_e4m3 = dtype == DType::F8E4M3;
    for part in run.as_flattened().chunks(BUFFER_BYTES / 2) {
        let halves = &mut buffer[..2 * part.len()];
        // SAFETY: the caller vouches for the features.
        let found = unsafe {
            native::look_ahead(part);
            native::compiled(|| portable::widen_minifloats(part, is_e4m3, halves));
            native::floats::<F16, false>(halves.as_chunks().0)
        };
        tally.merge(&found.tally(DType::F16, part.len()));
    }
    tally.times(if is_e4m3 { portable::E4M3_FACTOR } else { 1.0 })
}

/// What a float kernel finds. It compares the finite elements' bits as integers, which needs no
/// widening and orders the two zeros.
pub(super) struct Floats {
    /// The largest element, if any is positive; else negative.
    pub signed_max: i32,
    /// The smallest element, if any is negative.
    pub unsigned_max: u32,
    /// The element nearest to zero, if all have one sign.
    pub unsigned_min: u32,
    pub zeros: u32,
    pub specials: Specials,
    pub sum: f64,
    pub squares: f64,
}

/// Counts of the elements that are not finite.
pub(super) struct Specials {
    pub all: u32,
    pub positive_infinities: u32,
    pub negative_infinities: u32,
}

impl Floats {
    fn tally(&self, dtype: DType, elements: usize) -> Tally {
        let Specials { all, positive_infinities, negative_infinities } = self.specials;
        let mut tally = Tally {
            sum: self.sum,
            squares: self.squares,
            finite: elements as u64 - u64::from(all),
            nans: (all - positive_infinities - negative_infinities).into(),
            positive_infinities: positive_infinities.into(),
            negative_infinities: negative_infinities.into(),
            zeros: self.zeros.into(),
            ..Tally::new(1.0)
        };
        if tally.finite > 0 {
            let value = |bits: u32| Scalar::read(dtype, &bits.to_le_bytes(), 0).map_or(f64::NAN, Scalar::to_f64);
            let any_negative = self.unsigned_max >> if dtype == DType::F32 { 31 } else { 15 } != 0;
            tally.min = value(if any_negative { self.unsigned_max } else { self.unsigned_min });
            tally.max = value(u32::try_from(self.signed_max).unwrap_or(self.unsigned_min));
        }
        tally
    }
}

/// What an integer kernel finds. It makes unsigned elements signed by taking a bias off each.
pub(super) struct Integers {
    pub min: i32,
    pub max: i32,
    /// Counted before the bias comes off.
    pub zeros: u32,
    /// How many are the least or the greatest value of their type.
    pub at_limits: u32,
    pub sum: i64,
    pub squares: u64,
}

impl Integers {
    fn tally(&self, bias: u16, elements: usize) -> Tally {
        let (wide_bias, count) = (i64::from(bias), elements as i64);
        Tally {
            min: (self.min + i32::from(bias)).into(),
            max: (self.max + i32::from(bias)).into(),
            sum: (self.sum + wide_bias * count) as f64,
            squares: (self.squares as i64 + wide_bias * (2 * self.sum + wide_bias * count)) as f64,
            finite: elements as u64,
            zeros: self.zeros.into(),
            saturated: (self.at_limits - if bias == 0 { 0 } else { self.zeros }).into(),
            ..Tally::new(1.0)
        }
    }
}
