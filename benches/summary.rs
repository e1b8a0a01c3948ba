//! A summary of 16 MiB, hash included, against copying those bytes; and the speed of decoding.

mod support;

use std::hint::black_box;

use half::{bf16, f16};
use llmdump::{DType, Summary, Tensor};
use support::{race, time};

const BYTES: usize = 16 << 20;
const ROW: usize = 2048;

/// Seeded values between -1 and 1.
fn noise() -> impl Iterator<Item = f32> {
    let states = std::iter::successors(Some(1u32), |state| Some(state.wrapping_mul(1_664_525).wrapping_add(1)));
    states.map(|state| state as i32 as f32 / i32::MAX as f32)
}

/// Rows of zeros and then -∞, as in an attention mask.
fn mask() -> impl Iterator<Item = f32> {
    (0..).map(|index| if index % ROW <= index / ROW % ROW { 0.0 } else { f32::NEG_INFINITY })
}

fn encode<const N: usize>(values: impl Iterator<Item = f32>, element: impl Fn(f32) -> [u8; N]) -> Vec<u8> {
    values.flat_map(element).take(BYTES).collect()
}

/// As many whole rows as `data` holds.
fn matrix(dtype: DType, data: &[u8]) -> Tensor<'_> {
    let (per_block, bits) = dtype.block().unwrap();
    let row_bytes = ROW / per_block * bits / 8;
    let rows = data.len() / row_bytes;
    Tensor::from_bytes(dtype, &data[..rows * row_bytes], &[rows, ROW]).unwrap()
}

/// Blocks of noise, but for the `f16` at each of `scales`, which is near its value in a real model.
fn blocks(dtype: DType, noise: &[u8], scales: &[(usize, f32)]) -> Vec<u8> {
    let mut data = noise.to_vec();
    for block in data.chunks_exact_mut(dtype.block().unwrap().1 / 8) {
        for &(at, usual) in scales {
            let scale = f16::from_f32(usual * (0.5 + f32::from(block[at]) / 256.0));
            block[at..at + 2].copy_from_slice(&scale.to_le_bytes());
        }
    }
    data
}

fn report(name: &str, tensor: &Tensor<'_>, data: &[u8], target: f64) {
    let (mut copy, mut values) = (vec![1; BYTES], [0.0; ROW]);
    let elements = tensor.info().elements();
    let mut copy = || time(|| black_box(&mut copy).copy_from_slice(black_box(data)));
    let mut summarise = || time(|| _ = black_box(Summary::of(black_box(tensor))));
    let [copying, summarising] = race(31, [&mut copy, &mut summarise]);
    let mut decode_row = |start| tensor.dequantize_into(start, black_box(&mut values)).unwrap();
    let [decoding] = race(3, [&mut || time(|| (0..elements).step_by(ROW).for_each(&mut decode_row))]);
    let ratio = summarising / copying;
    let verdict = format!("at most {target}x: {}", if ratio <= target { "met" } else { "MISSED" });
    let (copying, summarising, decoding) = (copying * 1e3, summarising * 1e3, decoding * 1e9 / elements as f64);
    println!("{name:<16}{copying:>7.2} ms{summarising:>9.2} ms{ratio:>8.2}x  {verdict:<20}{decoding:>6.2} ns");
}

fn main() {
    println!(
        "{:<16}{:>10}{:>12}{:>9}  {:<14}{:>15}",
        "16 MiB of", "copy", "summary", "ratio", "target", "decode, each"
    );
    let singles = encode(noise(), f32::to_le_bytes);
    let octets = encode(noise(), |value| ((value * 130.0) as i8).to_le_bytes());
    let to_f16 = |value| f16::from_f32(value).to_le_bytes();
    let dense = |name, dtype, data: &[u8], target| report(name, &matrix(dtype, data), data, target);

    dense("f32", DType::F32, &singles, 2.0);
    dense("f16", DType::F16, &encode(noise(), to_f16), 2.0);
    dense("bf16", DType::BF16, &encode(noise(), |value| bf16::from_f32(value).to_le_bytes()), 2.0);
    for dtype in [DType::I16, DType::U16, DType::I8, DType::U8] {
        report(&dtype.to_string(), &matrix(dtype, &octets), &octets, 2.0);
    }
    dense("f32, a mask", DType::F32, &encode(mask(), f32::to_le_bytes), 2.0);
    dense("f16, a mask", DType::F16, &encode(mask(), to_f16), 2.0);

    // Without the top bit of its exponent, each is finite.
    let minifloats: Vec<u8> = octets.iter().map(|byte| byte & !0x40).collect();
    dense("f8e4m3", DType::F8E4M3, &minifloats, 3.0);
    dense("f8e5m2", DType::F8E5M2, &minifloats, 3.0);
    for dtype in [DType::I32, DType::I4, DType::I2] {
        report(&dtype.to_string(), &matrix(dtype, &octets), &octets, 3.0);
    }
    let strided = |name, shape: &[usize], strides: &[isize]| {
        report(name, &Tensor::strided(DType::F32, &singles, shape, strides).unwrap(), &singles, 3.0);
    };
    strided("f32, by heads", &[32, ROW, 64], &[64, ROW as isize, 1]);
    strided("f32, each head", &[1024, 64, 64], &[4096, 1, 64]);
    strided("f32, transposed", &[ROW, ROW], &[1, ROW as isize]);
    let layouts: [(_, &[_]); 5] = [
        ("ggml_q8_0", &[(0, 1e-3)]),
        ("ggml_q4_0", &[(0, 1e-2)]),
        ("ggml_q4_1", &[(0, 1e-2), (2, -8e-2)]),
        ("ggml_q4_k", &[(0, 2e-4), (2, 2e-3)]),
        ("ggml_q6_k", &[(208, 2e-5)]),
    ];
    for (name, scales) in layouts {
        let dtype = name.parse().unwrap();
        report(name, &matrix(dtype, &blocks(dtype, &octets, scales)), &octets, 3.0);
    }
}
