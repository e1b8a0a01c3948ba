//! The kernels for 64-bit Arm. They use nothing newer than Armv8.0.
//!
//! A comparison gives -1 in each lane where it holds, so subtracting it counts.

use core::arch::aarch64::*;
use core::arch::asm;

use super::blocks::Codes;
use super::runs::{F16, F16_BATCH, F32, Floats, Integers, Specials, Vector};
use crate::value::ggml::{BATCH, Batch};

pub(super) const VECTOR_BYTES: usize = 16;

/// This file is only built for targets that require NEON.
pub(super) fn is_available() -> bool {
    true
}

/// Runs `work`, which the compiler may vectorize.
#[inline]
#[target_feature(enable = "neon")]
pub(super) fn compiled<T>(work: impl FnOnce() -> T) -> T {
    work()
}

/// What a phone's cores gain from a prefetch has not been measured, so there is none.
#[inline]
pub(super) fn look_ahead(_: &[u8]) {}

#[inline]
fn load(vector: &Vector) -> uint8x16_t {
    // SAFETY: it reads the vector's 16 bytes, and needs no alignment.
    unsafe { vld1q_u8(vector.as_ptr()) }
}

/// The intrinsics for this are newer than the minimum Rust version.
#[inline]
fn widen_f16(halves: uint16x8_t) -> [float32x4_t; 2] {
    let (low, high);
    // SAFETY: both instructions are part of NEON, and touch only the registers that are named.
    unsafe {
        asm!(
            "fcvtl {low:v}.4s, {halves:v}.4h",
            "fcvtl2 {high:v}.4s, {halves:v}.8h",
            halves = in(vreg) halves,
            low = out(vreg) low,
            high = lateout(vreg) high,
            options(pure, nomem, nostack),
        );
    }
    [low, high]
}

/// Sums and sums of squares. There are several of each, so that an addition need not wait for the
/// one before it.
struct Moments {
    sums: [float64x2_t; 4],
    squares: [float64x2_t; 4],
}

impl Moments {
    #[inline]
    #[target_feature(enable = "neon")]
    fn add(&mut self, slot: usize, singles: float32x4_t) {
        let (low, high) = (vcvt_f64_f32(vget_low_f32(singles)), vcvt_high_f64_f32(singles));
        self.sums[slot] = vaddq_f64(self.sums[slot], low);
        self.sums[slot + 1] = vaddq_f64(self.sums[slot + 1], high);
        self.squares[slot] = vfmaq_f64(self.squares[slot], low, low);
        self.squares[slot + 1] = vfmaq_f64(self.squares[slot + 1], high, high);
    }

    #[inline]
    #[target_feature(enable = "neon")]
    fn add_f16_batch(&mut self, batch: impl Iterator<Item = uint16x8_t>) {
        let (mut sum, mut square) = (vdupq_n_f32(0.0), vdupq_n_f32(0.0));
        for [low, high] in batch.map(widen_f16) {
            sum = vaddq_f32(sum, vaddq_f32(low, high));
            square = vaddq_f32(square, vfmaq_f32(vmulq_f32(high, high), low, low));
        }
        self.sums[0] = vaddq_f64(self.sums[0], vcvt_f64_f32(vget_low_f32(sum)));
        self.sums[1] = vaddq_f64(self.sums[1], vcvt_high_f64_f32(sum));
        self.squares[0] = vaddq_f64(self.squares[0], vcvt_f64_f32(vget_low_f32(square)));
        self.squares[1] = vaddq_f64(self.squares[1], vcvt_high_f64_f32(square));
    }
}

#[target_feature(enable = "neon")]
pub(super) fn floats<const INFINITY: u32, const BATCHED: bool>(run: &[Vector]) -> Floats {
    let mut moments = Moments { sums: [vdupq_n_f64(0.0); 4], squares: [vdupq_n_f64(0.0); 4] };
    let total = |[a, b, c, d]: [float64x2_t; 4]| vaddvq_f64(vaddq_f64(vaddq_f64(a, b), vaddq_f64(c, d)));

    /// The kernel, given the operations for one width of lane. `$add_all` calls `$sift` on each vector,
    /// which notes its counts and extremes, and gives its finite lanes.
    macro_rules! kernel {
        (
            $lane:ty, $view:ident, $splat:ident, $equal:ident, $at_least:ident, $clear:ident, $or:ident, $sub:ident,
            $min:ident, $max:ident, $min_of:ident, $max_of:ident, $sum_of:ident,
            signed: $signed:ident, $signed_max:ident, $signed_max_of:ident,
            |$sift:ident| $add_all:expr
        ) => {{
            let (infinity, sign) = (INFINITY as $lane, 1 << (<$lane>::BITS - 1));
            let (mut signed_max, mut unsigned_min) = ($signed($splat(<$lane>::MAX)), $splat(<$lane>::MAX));
            let [mut unsigned_max, mut zeros, mut specials, mut positive, mut negative] = [$splat(0); 5];
            let mut $sift = |vector| {
                let bits = $view(load(vector));
                let magnitude = $clear(bits, $splat(sign));
                zeros = $sub(zeros, $equal(magnitude, $splat(0)));
                let special = $at_least(magnitude, $splat(infinity));
                // A lane that is not finite becomes whichever of these changes nothing.
                let (mut or_zeros, mut or_ones) = (bits, bits);
                if $max_of(special) != 0 {
                    specials = $sub(specials, special);
                    positive = $sub(positive, $equal(bits, $splat(infinity)));
                    negative = $sub(negative, $equal(bits, $splat(sign | infinity)));
                    (or_zeros, or_ones) = ($clear(bits, special), $or(bits, special));
                }
                signed_max = $signed_max(signed_max, $signed(or_ones));
                unsigned_min = $min(unsigned_min, or_ones);
                unsigned_max = $max(unsigned_max, or_zeros);
                or_zeros
            };
            $add_all;
            Floats {
                signed_max: $signed_max_of(signed_max).into(),
                unsigned_max: $max_of(unsigned_max).into(),
                unsigned_min: $min_of(unsigned_min).into(),
                zeros: $sum_of(zeros).into(),
                specials: Specials {
                    all: $sum_of(specials).into(),
                    positive_infinities: $sum_of(positive).into(),
                    negative_infinities: $sum_of(negative).into(),
                },
                sum: total(moments.sums),
                squares: total(moments.squares),
            }
        }};
    }

    match INFINITY {
        F32 => kernel! {
            u32, vreinterpretq_u32_u8, vdupq_n_u32, vceqq_u32, vcgeq_u32, vbicq_u32, vorrq_u32, vsubq_u32,
            vminq_u32, vmaxq_u32, vminvq_u32, vmaxvq_u32, vaddvq_u32,
            signed: vreinterpretq_s32_u32, vmaxq_s32, vmaxvq_s32,
            |sift| run.iter().for_each(|vector| moments.add(0, vreinterpretq_f32_u32(sift(vector))))
        },
        _ => kernel! {
            u16, vreinterpretq_u16_u8, vdupq_n_u16, vceqq_u16, vcgeq_u16, vbicq_u16, vorrq_u16, vsubq_u16,
            vminq_u16, vmaxq_u16, vminvq_u16, vmaxvq_u16, vaddvq_u16,
            signed: vreinterpretq_s16_u16, vmaxq_s16, vmaxvq_s16,
            |sift| if BATCHED {
                run.chunks(F16_BATCH).for_each(|batch| moments.add_f16_batch(batch.iter().map(&mut sift)));
            } else if INFINITY == F16 {
                for [low, high] in run.iter().map(&mut sift).map(widen_f16) {
                    moments.add(0, low);
                    moments.add(2, high);
                }
            } else {
                for finite in run.iter().map(&mut sift) {
                    moments.add(0, vreinterpretq_f32_u32(vshll_n_u16::<16>(vget_low_u16(finite))));
                    moments.add(2, vreinterpretq_f32_u32(vshll_high_n_u16::<16>(finite)));
                }
            }
        },
    }
}

#[target_feature(enable = "neon")]
pub(super) fn words(run: &[Vector], bias: u16) -> Integers {
    let (least, greatest) = (vdupq_n_s16(i16::MIN), vdupq_n_s16(i16::MAX));
    let (mut min, mut max) = (greatest, least);
    let [mut zeros, mut at_limits] = [vdupq_n_u16(0); 2];
    let (mut sum, mut squares) = (vdupq_n_s32(0), vdupq_n_u64(0));
    for vector in run {
        let stored = vreinterpretq_s16_u8(load(vector));
        let values = veorq_s16(stored, vdupq_n_s16(bias as i16));
        (min, max) = (vminq_s16(min, values), vmaxq_s16(max, values));
        zeros = vsubq_u16(zeros, vceqzq_s16(stored));
        at_limits = vsubq_u16(at_limits, vorrq_u16(vceqq_s16(values, least), vceqq_s16(values, greatest)));
        sum = vpadalq_s16(sum, values);
        // Two squares reach 2^31, so these lanes are unsigned.
        let pairs = vmlal_high_s16(vmull_s16(vget_low_s16(values), vget_low_s16(values)), values, values);
        squares = vpadalq_u32(squares, vreinterpretq_u32_s32(pairs));
    }
    Integers {
        min: vminvq_s16(min).into(),
        max: vmaxvq_s16(max).into(),
        zeros: vaddlvq_u16(zeros),
        at_limits: vaddlvq_u16(at_limits),
        sum: vaddlvq_s32(sum),
        squares: vaddvq_u64(squares),
    }
}

/// Reads the bits of each byte that `mask` keeps, once it is shifted left.
#[target_feature(enable = "neon")]
pub(super) fn bytes(run: &[Vector], bias: u8, shift: u8, mask: u8) -> Integers {
    let (least, greatest) = (vdupq_n_s8(i8::MIN), vdupq_n_s8(i8::MAX & mask as i8));
    let (mut min, mut max) = (greatest, least);
    let [mut zeros, mut at_limits] = [vdupq_n_u8(0); 2];
    let (mut sum, mut squares) = (vdupq_n_s16(0), vdupq_n_u32(0));
    for vector in run {
        let stored = vreinterpretq_s8_u8(vandq_u8(vshlq_u8(load(vector), vdupq_n_s8(shift as i8)), vdupq_n_u8(mask)));
        let values = veorq_s8(stored, vdupq_n_s8(bias as i8));
        (min, max) = (vminq_s8(min, values), vmaxq_s8(max, values));
        zeros = vsubq_u8(zeros, vceqzq_s8(stored));
        at_limits = vsubq_u8(at_limits, vorrq_u8(vceqq_s8(values, least), vceqq_s8(values, greatest)));
        sum = vpadalq_s8(sum, values);
        // Two squares reach 2^15, so these lanes are unsigned.
        let pairs = vmlal_high_s8(vmull_s8(vget_low_s8(values), vget_low_s8(values)), values, values);
        squares = vpadalq_u16(squares, vreinterpretq_u16_s16(pairs));
    }
    Integers {
        min: vminvq_s8(min).into(),
        max: vmaxvq_s8(max).into(),
        zeros: vaddlvq_u8(zeros).into(),
        at_limits: vaddlvq_u8(at_limits).into(),
        sum: vaddlvq_s16(sum).into(),
        squares: vaddlvq_u32(squares),
    }
}

#[inline]
#[target_feature(enable = "neon")]
pub(super) fn codes(batch: &Batch, sought: &[i32; BATCH], out: &mut Codes) {
    for (group, codes) in batch.codes.iter().enumerate() {
        let values = vsubq_s8(vreinterpretq_s8_u8(load(codes)), vdupq_n_s8(batch.zero));
        let matches = vshrq_n_u8::<7>(vceqq_s8(values, vdupq_n_s8(sought[group] as i8)));
        // Two squares reach 2^15, so these lanes are unsigned.
        let pairs = vmlal_high_s8(vmull_s8(vget_low_s8(values), vget_low_s8(values)), values, values);
        (out.min[group], out.max[group]) = (vminvq_s8(values).into(), vmaxvq_s8(values).into());
        (out.matches[group], out.sum[group]) = (vaddvq_u8(matches).into(), vaddlvq_s8(values).into());
        out.squares[group] = vaddlvq_u16(vreinterpretq_u16_s16(pairs)) as i32;
    }
}
