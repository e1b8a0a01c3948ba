//! C's `%g`, with a dot after a whole number.

use core::fmt::{self, Write};

const PRECISION: usize = 6;
/// The least and one past the greatest number of [`PRECISION`] digits.
const LEAST: u32 = 100_000;
const PAST_GREATEST: u32 = 1_000_000;

/// The powers of ten that an `f64` holds exactly.
const POWERS: [f64; 23] = {
    let (mut powers, mut index) = ([1.0; 23], 1);
    while index < powers.len() {
        powers[index] = powers[index - 1] * 10.0;
        index += 1;
    }
    powers
};

/// A positive number rounded to `digits` × 10^(`exponent` − 5), with exactly six digits.
struct Rounded {
    digits: u32,
    exponent: i32,
}

/// Keeps subnormals and a NaN's sign, which a cast loses on a CPU that is set to flush to zero.
pub(super) fn widen(value: f32) -> f64 {
    const LEAST_SUBNORMAL: f64 = f32::from_bits(1) as f64;
    let bits = value.to_bits() & (u32::MAX >> 1);
    let subnormal = bits < f32::MIN_POSITIVE.to_bits();
    let magnitude = if subnormal { f64::from(bits) * LEAST_SUBNORMAL } else { f64::from(value).abs() };
    if value.is_sign_negative() { -magnitude } else { magnitude }
}

pub(super) fn write(out: &mut dyn Write, value: f64) -> fmt::Result {
    let magnitude = value.abs();
    let mut text = Text { bytes: [b'-'; 16], length: value.is_sign_negative().into() };
    if value.is_nan() {
        text.push(b"nan");
    } else if value.is_infinite() {
        text.push(b"inf");
    } else if magnitude.to_bits() == 0 {
        text.push(b"0.");
    } else {
        text.push_finite(magnitude, round_quickly(magnitude).unwrap_or_else(|| round_exactly(magnitude)));
    }
    out.write_str(str::from_utf8(&text.bytes[..text.length]).map_err(|_| fmt::Error)?)
}

/// Rounds in floating point. `None` where its error could decide the last digit.
fn round_quickly(magnitude: f64) -> Option<Rounded> {
    /// Scaling takes at most 16 roundings, which move a number below 10^6 by less than 10^-8.
    const MARGIN: f64 = 1e-7;
    let bits = magnitude.to_bits();
    let binary_exponent = (bits >> 52) as i32 - 1023;
    if binary_exponent == -1023 {
        return None;
    }
    // 78913 / 2^18 is log10(2), so this is the decimal exponent or one less.
    let mut exponent = (binary_exponent * 78913) >> 18;
    let mut scaled = scale(magnitude, 5 - exponent);
    if scaled >= f64::from(PAST_GREATEST) {
        exponent += 1;
        scaled = scale(magnitude, 5 - exponent);
    }
    let floor = scaled as u32;
    let past_half = scaled - f64::from(floor) - 0.5;
    // Ties are common in 16-bit floats. An `f32`'s 24 bits times 5^12 or less fit an `f64` exactly.
    let exact = bits.trailing_zeros() >= 29 && (0..=12).contains(&(5 - exponent));
    if past_half.abs() < MARGIN && !exact {
        return None;
    }
    let digits = floor + u32::from(past_half > 0.0 || past_half == 0.0 && floor % 2 == 1);
    Some(if digits == PAST_GREATEST {
        Rounded { digits: LEAST, exponent: exponent + 1 }
    } else {
        Rounded { digits, exponent }
    })
}

/// `value` × 10^`power`.
fn scale(mut value: f64, power: i32) -> f64 {
    let mut left = power.unsigned_abs() as usize;
    while left > 0 {
        let step = left.min(POWERS.len() - 1);
        value = if power > 0 { value * POWERS[step] } else { value / POWERS[step] };
        left -= step;
    }
    value
}

#[cold]
fn round_exactly(magnitude: f64) -> Rounded {
    let mut text = heapless::String::<16>::new();
    // The longest is `1.00000e-308`, so this cannot fail.
    let _ = write!(text, "{magnitude:.5e}");
    let (digits, exponent) = text.as_bytes().split_at_checked(PRECISION + 1).unwrap_or_default();
    let number = |text: &[u8]| {
        text.iter().filter(|byte| byte.is_ascii_digit()).fold(0, |number, digit| number * 10 + u32::from(digit - b'0'))
    };
    let sign = if exponent.starts_with(b"e-") { -1 } else { 1 };
    Rounded { digits: number(digits), exponent: sign * number(exponent) as i32 }
}

/// Room for the longest, `-1.00001e-308`.
struct Text {
    bytes: [u8; 16],
    length: usize,
}

impl Text {
    fn push(&mut self, bytes: &[u8]) {
        for (slot, &byte) in self.bytes[self.length..].iter_mut().zip(bytes) {
            *slot = byte;
            self.length += 1;
        }
    }

    fn push_finite(&mut self, magnitude: f64, Rounded { digits, exponent }: Rounded) {
        let all = [100_000, 10_000, 1000, 100, 10, 1].map(|unit| b'0' + (digits / unit % 10) as u8);
        let significant = all.iter().rposition(|&digit| digit != b'0').map_or(1, |last| last + 1);
        match exponent {
            -4..0 => {
                self.push(&b"0.000"[..1 + exponent.unsigned_abs() as usize]);
                self.push(&all[..significant]);
            }
            0..6 => {
                let whole = exponent as usize + 1;
                self.push(&all[..whole]);
                // 2.9999999 prints as `3`, which is not its truncation and so has no dot.
                if significant > whole || magnitude >= f64::from(digits) / POWERS[PRECISION - whole] {
                    self.push(b".");
                }
                self.push(&all[whole..significant.max(whole)]);
            }
            _ => {
                self.push(&[all[0], b'.'][..significant.min(2)]);
                self.push(&all[1..significant]);
                self.push(if exponent < 0 { b"e-" } else { b"e+" });
                let power = [100, 10, 1].map(|unit| b'0' + (exponent.unsigned_abs() / unit % 10) as u8);
                self.push(&power[usize::from(power[0] == b'0')..]);
            }
        }
    }
}
