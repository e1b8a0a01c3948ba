//! Floats against the C library's `%g`.
#![cfg(unix)]

use std::ffi::CStr;

use llmdump::print::Printer;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// ExecuTorch's rule, on top of `snprintf`.
fn reference(value: f64) -> String {
    let mut buffer = [0u8; 32];
    // SAFETY: the pointer and length are the buffer's, and the format takes one double.
    unsafe { libc::snprintf(buffer.as_mut_ptr().cast(), buffer.len(), c"%g".as_ptr(), value) };
    let text = CStr::from_bytes_until_nul(&buffer).unwrap().to_str().unwrap();
    let whole = value == 0.0 || text == (value as i64).to_string();
    format!("{text}{}", if whole { "." } else { "" })
}

fn check(value: f64) {
    // C libraries differ on a NaN's sign, which the vectors cover.
    if !value.is_nan() {
        assert_eq!(Printer::new(value).to_string(), reference(value), "{value:e}");
    }
}

fn check_single(value: f32) {
    if !value.is_nan() {
        assert_eq!(Printer::new(value).to_string(), reference(value.into()), "{value:e}");
    }
}

fn check_around(decimal: &str) {
    let value: f64 = decimal.parse().unwrap();
    [value.next_down(), value, value.next_up(), -value].into_iter().for_each(check);
    let single = value as f32;
    [single.next_down(), single, single.next_up()].into_iter().for_each(check_single);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 5000,
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_bit_pattern(double: u64, single: u32) {
        check(f64::from_bits(double));
        check_single(f32::from_bits(single));
    }

    #[test]
    fn halfway_between_two_results(digits in 100_000..1_000_000, exponent in prop_oneof![-16..4, -330..304]) {
        check_around(&format!("{digits}.5e{exponent}"));
    }

    #[test]
    fn near_a_whole_number(whole in prop_oneof![1..100i32, 1..2_000_000], nudge in -1e-5..1e-5f64) {
        check_around(&whole.to_string());
        check(f64::from(whole) * (1.0 + nudge));
    }
}

#[test]
fn near_every_power_of_ten() {
    for exponent in -324..=308 {
        check_around(&format!("1e{exponent}"));
        check_around(&format!("9.999995e{exponent}"));
    }
}

#[test]
fn every_16_bit_float() {
    for bits in 0..=u16::MAX {
        check_single(half::f16::from_bits(bits).to_f32());
        check_single(half::bf16::from_bits(bits).to_f32());
    }
}
