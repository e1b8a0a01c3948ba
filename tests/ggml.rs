//! GGML's block types. `ggml_references.rs` compares them with libggml itself.

use half::f16;
use llmdump::{Cause, DType, Scalar, Summary, Tensor};

fn ggml(name: &str) -> DType {
    format!("ggml_{name}").parse().unwrap()
}

fn half(value: f32) -> [u8; 2] {
    f16::from_f32(value).to_le_bytes()
}

fn decode(dtype: DType, data: &[u8]) -> Vec<f32> {
    let (per_block, bits) = dtype.block().unwrap();
    let mut values = vec![0.0; data.len() * 8 / bits * per_block];
    Tensor::from_bytes(dtype, data, &[values.len()]).unwrap().dequantize_into(0, &mut values).unwrap();
    values
}

fn seeded_blocks(dtype: DType, blocks: usize) -> Vec<u8> {
    let states = std::iter::successors(Some(1u32), |state| Some(state.wrapping_mul(1_664_525).wrapping_add(1)));
    states.skip(1).map(|state| (state >> 24) as u8).take(blocks * dtype.block().unwrap().1 / 8).collect()
}

#[test]
fn q4_0_has_its_low_nibbles_first() {
    let codes: Vec<u8> = (0..16).map(|low| 0xf0 | low).collect();
    let values = decode(ggml("q4_0"), &[&half(0.5)[..], &codes].concat());
    assert_eq!(values[..3], [-4.0, -3.5, -3.0]);
    assert_eq!(values[16..], [3.5; 16]);
}

#[test]
fn q5_1_takes_each_top_bit_from_its_own_place() {
    for element in 0..32 {
        let block = [&half(2.0)[..], &half(-1.0), &(1u32 << element).to_le_bytes(), &[0; 16]].concat();
        let mut expected = [-1.0; 32];
        expected[element] = 31.0;
        assert_eq!(decode(ggml("q5_1"), &block), expected);
    }
}

#[test]
fn q8_1_skips_its_sum() {
    let codes: Vec<u8> = (-16..16i8).map(i8::cast_unsigned).collect();
    let block = [&half(0.25)[..], &half(-4.0), &codes].concat();
    let tensor = Tensor::from_bytes(ggml("q8_1"), &block, &[32]).unwrap();
    assert_eq!([0, 31, 32].map(|index| tensor.get(index)), [Some(Scalar::F32(-4.0)), Some(Scalar::F32(3.75)), None]);
}

/// Each checksum is of what libggml's `dequantize_row_*` makes of the same 16 blocks, without NaNs.
#[test]
fn seeded_blocks_decode_as_in_libggml() {
    let checksums: &[(&str, u64)] = &[
        ("q4_0", 0x9dc4952946ad6793),
        ("q4_1", 0xccc8636479011da7),
        ("q5_0", 0x7623ba7de6300bb6),
        ("q5_1", 0xcf3759ca44d1b890),
        ("q8_0", 0xeb61caf8ea3b96ae),
        ("q2_k", 0x9c17d35ed4cc35f4),
        ("q3_k", 0x3e65830fd62fac6c),
        ("q4_k", 0x49b3dee85d01db8d),
        ("q5_k", 0xae96a614b8a0fceb),
        ("q6_k", 0xa786841807c6697d),
        ("q8_k", 0x72b6524bf6a0fae5),
        ("iq4_nl", 0x3595aee8f275a715),
        ("iq4_xs", 0x18c1245bc08f83f1),
        ("mxfp4", 0x5ddf88a91fb5ec96),
    ];
    for &(name, expected) in checksums {
        let values = decode(ggml(name), &seeded_blocks(ggml(name), 16));
        let bytes = values.into_iter().filter(|value| !value.is_nan()).flat_map(f32::to_le_bytes);
        assert_eq!(bytes.fold(0u64, |sum, byte| sum.wrapping_mul(257).wrapping_add(byte.into())), expected, "{name}");
    }
}

#[test]
fn a_type_without_a_decoder_keeps_its_bytes_and_says_so() {
    let dtype = ggml("iq2_xxs");
    let data = seeded_blocks(dtype, 2);
    let tensor = Tensor::from_bytes(dtype, &data, &[2, 256]).unwrap();
    assert!(!dtype.is_decodable());
    assert_eq!((tensor.get(0), tensor.dense_bytes()), (None, Some(&data[..])));
    assert_eq!(tensor.dequantize_into(0, &mut [0.0; 4]).unwrap_err().cause(), Cause::Unsupported);
    assert!(Summary::of(&tensor).mean.is_nan());
}
