//! Printing floats against `snprintf("%g")`, and an elided print against the tensor's size.

mod support;

use std::fmt::Write;
use std::hint::black_box;

use llmdump::print::Printer;
use llmdump::{DType, Tensor};
use support::{race, time};

const ELEMENTS: usize = 100_000;

fn main() {
    let mut state = 1u64;
    let mut random = || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 32) as u32
    };
    let activations: Vec<f32> = (0..ELEMENTS).map(|_| random() as i32 as f32 / 5e8).collect();
    let bf16: Vec<f32> = activations.iter().map(|value| f32::from_bits(value.to_bits() & 0xffff_0000)).collect();
    let any_bits: Vec<f32> = (0..ELEMENTS).map(|_| f32::from_bits(random())).collect();
    let whole: Vec<f32> = (0..ELEMENTS).map(|_| (random() % 256) as f32).collect();
    for (name, values) in [("activations", activations), ("bf16", bf16), ("any bits", any_bits), ("whole", whole)] {
        against_snprintf(name, &values);
    }
    elided();
}

fn against_snprintf(name: &str, values: &[f32]) {
    let printer = Printer::new(Tensor::new(values, &[values.len()])).unelided();
    let (mut text, mut bytes) = (String::with_capacity(16 * ELEMENTS), vec![0u8; 16 * ELEMENTS]);
    let mut ours = || {
        text.clear();
        time(|| write!(text, "{}", black_box(&printer)).unwrap())
    };
    let mut theirs = || {
        time(|| {
            let mut rest = &mut bytes[..];
            for &value in black_box(values) {
                // SAFETY: the pointer and length are the buffer's, and the format takes one double.
                let length =
                    unsafe { libc::snprintf(rest.as_mut_ptr().cast(), rest.len(), c"%g".as_ptr(), f64::from(value)) };
                rest = &mut rest[length as usize..];
            }
        })
    };
    let [ours, theirs] = race(15, [&mut ours, &mut theirs]).map(|seconds| seconds * 1e9 / ELEMENTS as f64);
    println!(
        "{ELEMENTS} floats, {name}: {ours:.0} ns each, snprintf {theirs:.0} ns: {:.2}x faster (target: at least 1.5x)",
        theirs / ours
    );
}

fn elided() {
    const PRINTS: usize = 1000;
    let data = 1.25f32.to_le_bytes().repeat(16 << 20);
    let contender = |elements: usize| {
        let printer = Printer::new(Tensor::from_bytes(DType::F32, &data[..4 * elements], &[elements]));
        move || time(|| (0..PRINTS).for_each(|_| drop(black_box(printer.to_string()))))
    };
    let [small, large] = race(15, [&mut contender(16), &mut contender(16 << 20)]);
    println!(
        "elided, 16 Mi elements: {:.0} ns, {:.2}x the time of 16 elements (target: about 1x)",
        large * 1e9 / PRINTS as f64,
        large / small
    );
}
