//! The kernels for x86-64 with AVX2, FMA and F16C.
//!
//! A comparison gives -1 in each lane where it holds, so subtracting it counts.

use core::arch::x86_64::*;
use core::sync::atomic::{AtomicU8, Ordering};

use super::runs::{BF16, F16, F32, Floats, Integers, Specials, Vector};

pub(super) const VECTOR_BYTES: usize = 32;

/// Asks the processor once: under a hypervisor `cpuid` takes microseconds.
pub(super) fn is_available() -> bool {
    const UNKNOWN: u8 = 2;
    // Relaxed is enough, since every thread that asks gets the same answer.
    static AVAILABLE: AtomicU8 = AtomicU8::new(UNKNOWN);
    if AVAILABLE.load(Ordering::Relaxed) == UNKNOWN {
        AVAILABLE.store(ask_processor().into(), Ordering::Relaxed);
    }
    AVAILABLE.load(Ordering::Relaxed) == 1
}

#[cold]
fn ask_processor() -> bool {
    // In leaf 1: FMA, POPCNT, OSXSAVE, AVX and F16C.
    const BASICS: u32 = 1 << 12 | 1 << 23 | 1 << 27 | 1 << 28 | 1 << 29;
    const AVX2: u32 = 1 << 5;
    const SYSTEM_SAVES_VECTORS: u64 = 0b110;
    // SAFETY: every x86-64 has `cpuid`, and `xgetbv` runs only once OSXSAVE says that it may.
    unsafe {
        __cpuid(0).eax >= 7
            && __cpuid(1).ecx & BASICS == BASICS
            && __cpuid_count(7, 0).ebx & AVX2 != 0
            && _xgetbv(0) & SYSTEM_SAVES_VECTORS == SYSTEM_SAVES_VECTORS
    }
}

/// The same 32 bytes as another type: a vector, or an array of its lanes.
macro_rules! cast {
    ($value:expr, $from:ty => $to:ty) => {{
        let value: $from = $value;
        // SAFETY: both types are plain numbers, for which every bit pattern is valid.
        unsafe { core::mem::transmute::<$from, $to>(value) }
    }};
}

/// Folds a vector's lanes, each widened to `$wide`.
macro_rules! reduce {
    ($vector:expr, $lane:ty => $wide:ty, $fold:expr) => {{
        let [first, rest @ ..] = cast!($vector, __m256i => [$lane; VECTOR_BYTES / size_of::<$lane>()]);
        rest.into_iter().fold(<$wide>::from(first), |folded, lane| $fold(folded, <$wide>::from(lane)))
    }};
}

#[target_feature(enable = "avx2,fma,f16c,popcnt")]
pub(super) fn floats<const INFINITY: u32>(run: &[Vector]) -> Floats {
    /// Does `$wide` to the lanes of `f32`, and `$narrow` to those of the other types.
    macro_rules! lanes {
        ($wide:ident | $narrow:ident, $($argument:expr),*) => {
            if INFINITY == F32 { $wide($($argument),*) } else { $narrow($($argument),*) }
        };
    }
    let (lane_bytes, sign) = if INFINITY == F32 { (4, 1 << 31) } else { (2, 1 << 15) };
    let splat = |bits: u32| _mm256_set1_epi32((if INFINITY == F32 { bits } else { bits << 16 | bits }) as i32);
    let equal = |vector, bits| lanes!(_mm256_cmpeq_epi32 | _mm256_cmpeq_epi16, vector, splat(bits));
    let count = |mask| _mm256_movemask_epi8(mask).count_ones() / lane_bytes;

    let (mut signed_max, mut unsigned_min) = (_mm256_set1_epi8(-1), _mm256_set1_epi8(-1));
    let (mut unsigned_max, mut zeros) = (_mm256_setzero_si256(), _mm256_setzero_si256());
    let mut specials = Specials::default();
    // Several of each, so that an addition need not wait for the one before it.
    let (mut sums, mut squares) = ([_mm256_setzero_pd(); 4], [_mm256_setzero_pd(); 4]);
    for vector in run {
        let bits = cast!(*vector, Vector => __m256i);
        let magnitude = _mm256_andnot_si256(splat(sign), bits);
        zeros = lanes!(_mm256_sub_epi32 | _mm256_sub_epi16, zeros, equal(magnitude, 0));
        let special = lanes!(_mm256_cmpgt_epi32 | _mm256_cmpgt_epi16, magnitude, splat(INFINITY - 1));
        // A lane that is not finite becomes whichever of these changes nothing.
        let (mut or_zeros, mut or_ones) = (bits, bits);
        if _mm256_movemask_epi8(special) != 0 {
            specials.all += count(special);
            specials.positive_infinities += count(equal(bits, INFINITY));
            specials.negative_infinities += count(equal(bits, sign | INFINITY));
            (or_zeros, or_ones) = (_mm256_andnot_si256(special, bits), _mm256_or_si256(special, bits));
        }
        signed_max = lanes!(_mm256_max_epi32 | _mm256_max_epi16, signed_max, or_ones);
        unsigned_min = lanes!(_mm256_min_epu32 | _mm256_min_epu16, unsigned_min, or_ones);
        unsigned_max = lanes!(_mm256_max_epu32 | _mm256_max_epu16, unsigned_max, or_zeros);

        let mut add = |slot: usize, singles: __m256| {
            for (half, singles) in
                [_mm256_castps256_ps128(singles), _mm256_extractf128_ps::<1>(singles)].into_iter().enumerate()
            {
                let doubles = _mm256_cvtps_pd(singles);
                sums[slot + half] = _mm256_add_pd(sums[slot + half], doubles);
                squares[slot + half] = _mm256_fmadd_pd(doubles, doubles, squares[slot + half]);
            }
        };
        match INFINITY {
            F16 => {
                add(0, _mm256_cvtph_ps(_mm256_castsi256_si128(or_zeros)));
                add(2, _mm256_cvtph_ps(_mm256_extracti128_si256::<1>(or_zeros)));
            }
            BF16 => {
                add(0, _mm256_castsi256_ps(_mm256_slli_epi32::<16>(or_zeros)));
                add(2, _mm256_castsi256_ps(_mm256_and_si256(or_zeros, _mm256_set1_epi32(-1 << 16))));
            }
            _ => add(0, _mm256_castsi256_ps(or_zeros)),
        }
    }

    let total = |[a, b, c, d]: [__m256d; 4]| {
        let [a, b, c, d] = cast!(_mm256_add_pd(_mm256_add_pd(a, b), _mm256_add_pd(c, d)), __m256d => [f64; 4]);
        (a + b) + (c + d)
    };
    macro_rules! found {
        ($signed:ty, $unsigned:ty) => {
            Floats {
                signed_max: reduce!(signed_max, $signed => i32, i32::max),
                unsigned_max: reduce!(unsigned_max, $unsigned => u32, u32::max),
                unsigned_min: reduce!(unsigned_min, $unsigned => u32, u32::min),
                zeros: reduce!(zeros, $unsigned => u32, u32::wrapping_add),
                specials,
                sum: total(sums),
                squares: total(squares),
            }
        };
    }
    if INFINITY == F32 { found!(i32, u32) } else { found!(i16, u16) }
}

#[target_feature(enable = "avx2")]
pub(super) fn words(run: &[Vector], bias: u16) -> Integers {
    let (least, greatest, zero) = (_mm256_set1_epi16(i16::MIN), _mm256_set1_epi16(i16::MAX), _mm256_setzero_si256());
    let (mut min, mut max) = (greatest, least);
    let [mut zeros, mut at_limits, mut sum, mut squares] = [zero; 4];
    for vector in run {
        let stored = cast!(*vector, Vector => __m256i);
        let values = _mm256_xor_si256(stored, _mm256_set1_epi16(bias as i16));
        (min, max) = (_mm256_min_epi16(min, values), _mm256_max_epi16(max, values));
        zeros = _mm256_sub_epi16(zeros, _mm256_cmpeq_epi16(stored, zero));
        let at_limit = _mm256_or_si256(_mm256_cmpeq_epi16(values, least), _mm256_cmpeq_epi16(values, greatest));
        at_limits = _mm256_sub_epi16(at_limits, at_limit);
        sum = _mm256_add_epi32(sum, _mm256_madd_epi16(values, _mm256_set1_epi16(1)));
        // Two squares reach 2^31, so these lanes are unsigned.
        let pairs = _mm256_madd_epi16(values, values);
        let fours = _mm256_add_epi64(_mm256_srli_epi64::<32>(pairs), _mm256_blend_epi32::<0xaa>(pairs, zero));
        squares = _mm256_add_epi64(squares, fours);
    }
    Integers {
        min: reduce!(min, i16 => i32, i32::min),
        max: reduce!(max, i16 => i32, i32::max),
        zeros: reduce!(zeros, u16 => u32, u32::wrapping_add),
        at_limits: reduce!(at_limits, u16 => u32, u32::wrapping_add),
        sum: reduce!(sum, i32 => i64, i64::wrapping_add),
        squares: reduce!(squares, u64 => u64, u64::wrapping_add),
    }
}

#[target_feature(enable = "avx2")]
pub(super) fn bytes(run: &[Vector], bias: u8) -> Integers {
    let (least, greatest, zero) = (_mm256_set1_epi8(i8::MIN), _mm256_set1_epi8(i8::MAX), _mm256_setzero_si256());
    let (mut min, mut max) = (greatest, least);
    let [mut zeros, mut at_limits, mut sum, mut squares] = [zero; 4];
    for vector in run {
        let stored = cast!(*vector, Vector => __m256i);
        let values = _mm256_xor_si256(stored, _mm256_set1_epi8(bias as i8));
        (min, max) = (_mm256_min_epi8(min, values), _mm256_max_epi8(max, values));
        zeros = _mm256_sub_epi8(zeros, _mm256_cmpeq_epi8(stored, zero));
        let at_limit = _mm256_or_si256(_mm256_cmpeq_epi8(values, least), _mm256_cmpeq_epi8(values, greatest));
        at_limits = _mm256_sub_epi8(at_limits, at_limit);
        let (even, odd) = (_mm256_maddubs_epi16(_mm256_set1_epi16(1), values), _mm256_srai_epi16::<8>(values));
        sum = _mm256_add_epi16(sum, _mm256_add_epi16(even, odd));
        squares =
            _mm256_add_epi32(squares, _mm256_add_epi32(_mm256_madd_epi16(even, even), _mm256_madd_epi16(odd, odd)));
    }
    Integers {
        min: reduce!(min, i8 => i32, i32::min),
        max: reduce!(max, i8 => i32, i32::max),
        zeros: reduce!(zeros, u8 => u32, u32::wrapping_add),
        at_limits: reduce!(at_limits, u8 => u32, u32::wrapping_add),
        sum: reduce!(sum, i16 => i32, i32::wrapping_add).into(),
        squares: reduce!(squares, u32 => u32, u32::wrapping_add).into(),
    }
}
