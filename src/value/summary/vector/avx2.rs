//! The kernels for x86-64 with AVX2, FMA and F16C.
//!
//! A comparison gives -1 in each lane where it holds, so subtracting it counts.

use core::arch::x86_64::*;
use core::sync::atomic::{AtomicU8, Ordering};

use super::blocks::Codes;
use super::runs::{BF16, F16, F16_BATCH, F32, Floats, Integers, Specials, Vector};
use crate::value::ggml::{BATCH, Batch};
use crate::value::summary::PIECE_BYTES;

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
    // In leaf 1: FMA, OSXSAVE, AVX and F16C.
    const BASICS: u32 = 1 << 12 | 1 << 27 | 1 << 28 | 1 << 29;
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

/// Runs `work`, which the compiler may vectorize with the kernels' features as far as it is inlined.
#[inline]
#[target_feature(enable = "avx2,fma,f16c")]
pub(super) fn compiled<T>(work: impl FnOnce() -> T) -> T {
    work()
}

/// Asks for the memory that comes a piece after `bytes`, since nothing is read while this one is hashed.
#[inline]
#[target_feature(enable = "avx2")]
pub(super) fn look_ahead(bytes: &[u8]) {
    for line in bytes.chunks(64) {
        _mm_prefetch::<_MM_HINT_T0>(line.as_ptr().wrapping_add(PIECE_BYTES).cast());
    }
}

#[inline]
#[target_feature(enable = "avx2")]
fn load(vector: &Vector) -> __m256i {
    look_ahead(vector);
    // SAFETY: it reads the vector's 32 bytes, and needs no alignment.
    unsafe { _mm256_loadu_si256(vector.as_ptr().cast()) }
}

/// Combines all the lanes of a vector with `$combine`, a half at a time.
macro_rules! reduce {
    ($vector:expr, $combine:ident, $lane:ty) => {{
        let mut vector = $vector;
        vector = $combine(vector, _mm256_permute2x128_si256::<1>(vector, vector));
        vector = $combine(vector, _mm256_bsrli_epi128::<8>(vector));
        if <$lane>::BITS <= 32 {
            vector = $combine(vector, _mm256_bsrli_epi128::<4>(vector));
        }
        if <$lane>::BITS <= 16 {
            vector = $combine(vector, _mm256_bsrli_epi128::<2>(vector));
        }
        if <$lane>::BITS <= 8 {
            vector = $combine(vector, _mm256_bsrli_epi128::<1>(vector));
        }
        _mm256_extract_epi64::<0>(vector) as $lane
    }};
}

/// The sum of counters that are each below 256, however wide their lanes are.
#[inline]
#[target_feature(enable = "avx2")]
fn total_count(counters: __m256i) -> u32 {
    reduce!(_mm256_sad_epu8(counters, _mm256_setzero_si256()), _mm256_add_epi64, u64) as u32
}

#[inline]
#[target_feature(enable = "avx2")]
fn total_sum([a, b, c, d]: [__m256d; 4]) -> f64 {
    let lanes = _mm256_add_pd(_mm256_add_pd(a, b), _mm256_add_pd(c, d));
    let pairs = _mm_add_pd(_mm256_castpd256_pd128(lanes), _mm256_extractf128_pd::<1>(lanes));
    _mm_cvtsd_f64(_mm_hadd_pd(pairs, pairs))
}

#[inline]
#[target_feature(enable = "avx2")]
fn widen(singles: __m256) -> [__m256d; 2] {
    [_mm256_cvtps_pd(_mm256_castps256_ps128(singles)), _mm256_cvtps_pd(_mm256_extractf128_ps::<1>(singles))]
}

#[target_feature(enable = "avx2,fma,f16c")]
pub(super) fn floats<const INFINITY: u32, const BATCHED: bool>(run: &[Vector]) -> Floats {
    /// Does `$wide` to the lanes of `f32`, and `$narrow` to those of the other types.
    macro_rules! lanes {
        ($wide:ident | $narrow:ident, $($argument:expr),*) => {
            if INFINITY == F32 { $wide($($argument),*) } else { $narrow($($argument),*) }
        };
    }
    let sign = if INFINITY == F32 { 1 << 31 } else { 1 << 15 };
    let splat = |bits: u32| _mm256_set1_epi32((if INFINITY == F32 { bits } else { bits << 16 | bits }) as i32);
    let equal = |vector, bits| lanes!(_mm256_cmpeq_epi32 | _mm256_cmpeq_epi16, vector, splat(bits));
    let count = |counters, mask| lanes!(_mm256_sub_epi32 | _mm256_sub_epi16, counters, mask);

    let (mut signed_max, mut unsigned_min) = (_mm256_set1_epi8(-1), _mm256_set1_epi8(-1));
    let [mut unsigned_max, mut zeros, mut all, mut positive, mut negative] = [_mm256_setzero_si256(); 5];
    // Notes the counts and extremes of a vector, and gives its finite lanes.
    let mut sift = |vector| {
        let bits = load(vector);
        let magnitude = _mm256_andnot_si256(splat(sign), bits);
        zeros = count(zeros, equal(magnitude, 0));
        let special = lanes!(_mm256_cmpgt_epi32 | _mm256_cmpgt_epi16, magnitude, splat(INFINITY - 1));
        // A lane that is not finite becomes whichever of these changes nothing.
        let (mut or_zeros, mut or_ones) = (bits, bits);
        if _mm256_movemask_epi8(special) != 0 {
            all = count(all, special);
            positive = count(positive, equal(bits, INFINITY));
            negative = count(negative, equal(bits, sign | INFINITY));
            (or_zeros, or_ones) = (_mm256_andnot_si256(special, bits), _mm256_or_si256(special, bits));
        }
        signed_max = lanes!(_mm256_max_epi32 | _mm256_max_epi16, signed_max, or_ones);
        unsigned_min = lanes!(_mm256_min_epu32 | _mm256_min_epu16, unsigned_min, or_ones);
        unsigned_max = lanes!(_mm256_max_epu32 | _mm256_max_epu16, unsigned_max, or_zeros);
        or_zeros
    };

    // Several of each, so that an addition need not wait for the one before it.
    let (mut sums, mut squares) = ([_mm256_setzero_pd(); 4], [_mm256_setzero_pd(); 4]);
    if BATCHED {
        for batch in run.chunks(F16_BATCH) {
            let (mut sum, mut square) = (_mm256_setzero_ps(), _mm256_setzero_ps());
            for vector in batch {
                let finite = sift(vector);
                let low = _mm256_cvtph_ps(_mm256_castsi256_si128(finite));
                let high = _mm256_cvtph_ps(_mm256_extracti128_si256::<1>(finite));
                sum = _mm256_add_ps(sum, _mm256_add_ps(low, high));
                square = _mm256_add_ps(square, _mm256_fmadd_ps(low, low, _mm256_mul_ps(high, high)));
            }
            for half in 0..2 {
                sums[half] = _mm256_add_pd(sums[half], widen(sum)[half]);
                squares[half] = _mm256_add_pd(squares[half], widen(square)[half]);
            }
        }
    } else {
        let mut add = |slot: usize, singles| {
            let [low, high] = widen(_mm256_castsi256_ps(singles));
            sums[slot] = _mm256_add_pd(sums[slot], low);
            sums[slot + 1] = _mm256_add_pd(sums[slot + 1], high);
            squares[slot] = _mm256_fmadd_pd(low, low, squares[slot]);
            squares[slot + 1] = _mm256_fmadd_pd(high, high, squares[slot + 1]);
        };
        for vector in run {
            let finite = sift(vector);
            match INFINITY {
                BF16 => {
                    add(0, _mm256_slli_epi32::<16>(finite));
                    add(2, _mm256_and_si256(finite, _mm256_set1_epi32(-1 << 16)));
                }
                F16 => {
                    add(0, _mm256_castps_si256(_mm256_cvtph_ps(_mm256_castsi256_si128(finite))));
                    add(2, _mm256_castps_si256(_mm256_cvtph_ps(_mm256_extracti128_si256::<1>(finite))));
                }
                _ => add(0, finite),
            }
        }
    }

    let (signed_max, unsigned_max, unsigned_min) = match INFINITY {
        F32 => (
            reduce!(signed_max, _mm256_max_epi32, i32),
            reduce!(unsigned_max, _mm256_max_epu32, u32),
            reduce!(unsigned_min, _mm256_min_epu32, u32),
        ),
        _ => (
            reduce!(signed_max, _mm256_max_epi16, i16).into(),
            reduce!(unsigned_max, _mm256_max_epu16, u16).into(),
            reduce!(unsigned_min, _mm256_min_epu16, u16).into(),
        ),
    };
    let (zeros, sum, squares) = (total_count(zeros), total_sum(sums), total_sum(squares));
    let specials = Specials {
        all: total_count(all),
        positive_infinities: total_count(positive),
        negative_infinities: total_count(negative),
    };
    Floats { signed_max, unsigned_max, unsigned_min, zeros, specials, sum, squares }
}

#[target_feature(enable = "avx2")]
pub(super) fn words(run: &[Vector], bias: u16) -> Integers {
    let (least, greatest, zero) = (_mm256_set1_epi16(i16::MIN), _mm256_set1_epi16(i16::MAX), _mm256_setzero_si256());
    let (mut min, mut max) = (greatest, least);
    let [mut zeros, mut at_limits, mut sum, mut squares] = [zero; 4];
    for vector in run {
        let stored = load(vector);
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
        min: reduce!(min, _mm256_min_epi16, i16).into(),
        max: reduce!(max, _mm256_max_epi16, i16).into(),
        zeros: total_count(zeros),
        at_limits: total_count(at_limits),
        sum: reduce!(sum, _mm256_add_epi32, i32).into(),
        squares: reduce!(squares, _mm256_add_epi64, u64),
    }
}

/// Reads the bits of each byte that `mask` keeps, once it is shifted left.
#[target_feature(enable = "avx2")]
pub(super) fn bytes(run: &[Vector], bias: u8, shift: u8, mask: u8) -> Integers {
    let (least, greatest) = (_mm256_set1_epi8(i8::MIN), _mm256_set1_epi8(i8::MAX & mask as i8));
    let (zero, shift) = (_mm256_setzero_si256(), _mm256_set1_epi32(shift.into()));
    let (mut min, mut max) = (greatest, least);
    let [mut zeros, mut at_limits, mut sum, mut squares] = [zero; 4];
    for vector in run {
        let stored = _mm256_and_si256(_mm256_sllv_epi32(load(vector), shift), _mm256_set1_epi8(mask as i8));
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
        min: reduce!(min, _mm256_min_epi8, i8).into(),
        max: reduce!(max, _mm256_max_epi8, i8).into(),
        zeros: total_count(zeros),
        at_limits: total_count(at_limits),
        sum: reduce!(_mm256_madd_epi16(sum, _mm256_set1_epi16(1)), _mm256_add_epi32, i32).into(),
        squares: reduce!(squares, _mm256_add_epi32, u32).into(),
    }
}

/// Eight groups at a time, turned so that each has a lane to itself in four vectors.
#[inline]
#[target_feature(enable = "avx2")]
pub(super) fn codes(batch: &Batch, sought: &[i32; BATCH], out: &mut Codes) {
    let (ones, zero) = (_mm256_set1_epi8(1), _mm256_setzero_si256());
    let add_pairs = |words| _mm256_madd_epi16(words, _mm256_set1_epi16(1));
    for first in (0..BATCH).step_by(8) {
        // SAFETY: `first + 8` is within each array, and none of these needs alignment.
        let (rows, sought) = unsafe {
            let row =
                |at: usize| _mm256_loadu2_m128i(batch.codes[at + 4].as_ptr().cast(), batch.codes[at].as_ptr().cast());
            (
                [row(first), row(first + 1), row(first + 2), row(first + 3)],
                _mm256_loadu_si256(sought[first..].as_ptr().cast()),
            )
        };
        let sought = _mm256_mullo_epi32(_mm256_and_si256(sought, _mm256_set1_epi32(0xff)), ones);
        let (a, b) = (_mm256_unpacklo_epi32(rows[0], rows[1]), _mm256_unpacklo_epi32(rows[2], rows[3]));
        let (c, d) = (_mm256_unpackhi_epi32(rows[0], rows[1]), _mm256_unpackhi_epi32(rows[2], rows[3]));
        let columns = [
            _mm256_unpacklo_epi64(a, b),
            _mm256_unpackhi_epi64(a, b),
            _mm256_unpacklo_epi64(c, d),
            _mm256_unpackhi_epi64(c, d),
        ];
        let (mut min, mut max) = (_mm256_set1_epi8(i8::MAX), _mm256_set1_epi8(i8::MIN));
        let [mut matches, mut sum, mut squares] = [zero; 3];
        for column in columns {
            let values = _mm256_sub_epi8(column, _mm256_set1_epi8(batch.zero));
            (min, max) = (_mm256_min_epi8(min, values), _mm256_max_epi8(max, values));
            matches = _mm256_sub_epi8(matches, _mm256_cmpeq_epi8(values, sought));
            let (even, odd) = (_mm256_maddubs_epi16(_mm256_set1_epi16(1), values), _mm256_srai_epi16::<8>(values));
            sum = _mm256_add_epi16(sum, _mm256_add_epi16(even, odd));
            squares =
                _mm256_add_epi32(squares, _mm256_add_epi32(_mm256_madd_epi16(even, even), _mm256_madd_epi16(odd, odd)));
        }
        (min, max) =
            (_mm256_min_epi8(min, _mm256_slli_epi32::<16>(min)), _mm256_max_epi8(max, _mm256_slli_epi32::<16>(max)));
        (min, max) =
            (_mm256_min_epi8(min, _mm256_slli_epi32::<8>(min)), _mm256_max_epi8(max, _mm256_slli_epi32::<8>(max)));
        for (field, lanes) in [
            (&mut out.min, _mm256_srai_epi32::<24>(min)),
            (&mut out.max, _mm256_srai_epi32::<24>(max)),
            (&mut out.matches, add_pairs(_mm256_maddubs_epi16(ones, matches))),
            (&mut out.sum, add_pairs(sum)),
            (&mut out.squares, squares),
        ] {
            // SAFETY: as above.
            unsafe { _mm256_storeu_si256(field[first..].as_mut_ptr().cast(), lanes) };
        }
    }
}
