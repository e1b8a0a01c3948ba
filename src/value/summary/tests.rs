//! The vector kernels against the scalar one. `tests/summary.rs` checks both against definitions.

use std::vec::Vec;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::tally::square_root;
use super::*;

const KERNEL_DTYPES: [DType; 15] = {
    use DType::*;
    [F32, F16, BF16, F8E4M3, F8E5M2, I32, U32, I16, U16, I8, U8, I4, U4, I2, U2]
};

/// Of a packed type, the tests take a byte's worth for an element.
fn element_bytes(dtype: DType) -> usize {
    whole_bytes(dtype).unwrap().1
}

/// Zeros, limits, subnormals, infinities, NaNs and their neighbours, for any type of this width.
fn edges(bytes: usize) -> Vec<u32> {
    let sign = 1u32 << (8 * bytes - 1);
    let infinities: &[u32] = [&[0x7c][..], &[0x7c00, 0x7f80], &[0x7f80_0000]][bytes / 2];
    let near_infinities = infinities.iter().flat_map(|bits| [bits - 1, *bits, bits + 1]);
    [0, 1, sign - 2, sign - 1].into_iter().chain(near_infinities).flat_map(|bits| [bits, bits | sign]).collect()
}

fn assert_kernels_agree(dtype: DType, elements: &[u32], misalignment: usize) {
    let mut buffer = std::vec![0; misalignment];
    for bits in elements {
        buffer.extend_from_slice(&bits.to_le_bytes()[..element_bytes(dtype)]);
    }
    assert_kernels_agree_on_bytes(dtype, &buffer[misalignment..]);
}

fn assert_kernels_agree_on_bytes(dtype: DType, data: &[u8]) {
    let (unit_elements, unit_bytes) = whole_bytes(dtype).unwrap();
    let tensor = Tensor::from_bytes(dtype, data, &[data.len() / unit_bytes * unit_elements]).unwrap();
    let [scalar, vector] = [None, Kernels::detect()].map(|kernels| Summary::with_kernels(&tensor, &mut [], kernels));
    // As text, NaN equals itself and the two zeros differ.
    let exact = |summary| std::format!("{:?}", Summary { mean: 0.0, rms: 0.0, ..summary });
    assert_eq!(exact(scalar), exact(vector), "{dtype}");
    for (expected, found) in [(scalar.mean, vector.mean), (scalar.rms, vector.rms)] {
        let close = (expected - found).abs() <= scalar.rms * if dtype == DType::F16 { 1e-6 } else { 1e-12 };
        assert!(close || expected.is_nan() && found.is_nan(), "{dtype}: {scalar:?} against {vector:?}");
    }
}

#[test]
fn kernels_are_found_and_used_where_std_finds_their_features() {
    cfg_if::cfg_if! {
        if #[cfg(target_arch = "x86_64")] {
            use std::is_x86_feature_detected as has;
            let expected = has!("avx2") && has!("fma") && has!("f16c");
        } else {
            let expected = cfg!(target_arch = "aarch64");
        }
    }
    for dtype in KERNEL_DTYPES {
        let done = Kernels::detect().map(|kernels| kernels.add(&mut Tally::new(1.0), dtype, &[0; 68]));
        let per_byte = whole_bytes(dtype).unwrap().0;
        assert_eq!(done, expected.then_some(64 * per_byte / element_bytes(dtype)), "{dtype}");
    }
}

#[test]
fn a_long_run_of_any_edge_overflows_no_lane() {
    for dtype in KERNEL_DTYPES {
        for edge in edges(element_bytes(dtype)) {
            assert_kernels_agree(dtype, &std::vec![edge; 2 * PIECE_BYTES + 1], 0);
        }
    }
}

#[test]
fn any_edge_among_any_other_is_seen_in_any_lane() {
    let mut lanes = (0..64).cycle().step_by(7);
    for dtype in KERNEL_DTYPES {
        let edges = edges(element_bytes(dtype));
        for (&common, &rare) in edges.iter().flat_map(|common| edges.iter().map(move |rare| (common, rare))) {
            let mut elements = [common; 64];
            elements[lanes.next().unwrap()] = rare;
            assert_kernels_agree(dtype, &elements, 0);
        }
    }
}

#[test]
fn every_16_bit_pattern_agrees() {
    let patterns: Vec<u32> = (0..1 << 16).collect();
    for dtype in [DType::F16, DType::BF16, DType::I16, DType::U16] {
        patterns.chunks(64).for_each(|neighbours| assert_kernels_agree(dtype, neighbours, 1));
    }
}

/// Each decodable block type, and where its block has its floats.
const BLOCK_TYPES: [(&str, &[usize]); 15] = [
    ("q4_0", &[0]),
    ("q4_1", &[0, 2]),
    ("q5_0", &[0]),
    ("q5_1", &[0, 2]),
    ("q8_0", &[0]),
    ("q8_1", &[0]),
    ("q2_k", &[80, 82]),
    ("q3_k", &[108]),
    ("q4_k", &[0, 2]),
    ("q5_k", &[0, 2]),
    ("q6_k", &[208]),
    ("q8_k", &[0, 2]),
    ("iq4_nl", &[0]),
    ("iq4_xs", &[0]),
    ("mxfp4", &[0]),
];

/// Blocks of `filling`, but for their floats, which take `halves` in turn.
fn blocks((name, floats): (&str, &[usize]), count: usize, filling: &[u8], halves: &[u16]) -> (DType, Vec<u8>) {
    let dtype: DType = std::format!("ggml_{name}").parse().unwrap();
    let mut data: Vec<u8> = filling.iter().copied().cycle().take(count * element_bytes(dtype)).collect();
    let mut halves = halves.iter().cycle();
    for block in data.chunks_mut(element_bytes(dtype)) {
        floats.iter().for_each(|&at| block[at..at + 2].copy_from_slice(&halves.next().unwrap().to_le_bytes()));
    }
    (dtype, data)
}

#[test]
fn blocks_with_like_scales_are_not_decoded() {
    for block_type in BLOCK_TYPES {
        let (dtype, data) = blocks(block_type, 16, &[1, 77, 128, 255, 30], &[0x4000, 0x3c00]);
        let done = Kernels::detect().map(|kernels| kernels.add(&mut Tally::new(1.0), dtype, &data));
        assert!(done.is_none_or(|done| done == 16 * dtype.block().unwrap().0), "{dtype}");
    }
}

/// Scales of which elements are exact, and often zero; then scales that round them, or are not finite.
fn halves() -> impl Strategy<Value = Vec<u16>> {
    let round = select(&[0, 0x8000, 0x3c00, 0xbc00, 0x4000, 0xc200, 0xc800][..]);
    prop_oneof![
        vec(round, 1..6),
        vec((0x2c00..0x3400u16, any::<bool>()).prop_map(|(bits, sign)| bits | u16::from(sign) << 15), 1..50),
        vec(any::<u16>(), 1..4),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn random_tensors_agree(
        dtype in select(&KERNEL_DTYPES[..]),
        length in prop_oneof![0..100usize, 0..10_000usize],
        pool in vec(any::<u32>(), 1..200),
        planted in vec((any::<usize>(), any::<usize>()), 0..20),
        // Some cases have one sign throughout.
        (clear_sign, set_sign) in any::<(bool, bool)>(),
        misalignment in 0..32usize,
    ) {
        let (edges, sign) = (edges(element_bytes(dtype)), 1 << (8 * element_bytes(dtype) - 1));
        let mut elements: Vec<u32> = pool.into_iter().cycle().take(length).collect();
        for (place, edge) in planted.into_iter().take(length) {
            elements[place % length] = edges[edge % edges.len()];
        }
        for bits in &mut elements {
            *bits = *bits & !(sign * u32::from(clear_sign)) | (sign * u32::from(set_sign));
        }
        assert_kernels_agree(dtype, &elements, misalignment);
    }

    #[test]
    fn random_blocks_agree(
        block_type in select(&BLOCK_TYPES[..]),
        elements in 0..6000usize,
        filling in prop_oneof![vec(any::<u8>(), 1..3), vec(any::<u8>(), 100..200)],
        halves in halves(),
    ) {
        let per_block = blocks(block_type, 0, &[], &[]).0.block().unwrap().0;
        let (dtype, data) = blocks(block_type, elements / per_block, &filling, &halves);
        assert_kernels_agree_on_bytes(dtype, &data);
    }

    #[test]
    fn square_roots_are_within_one_bit(square in prop::num::f64::POSITIVE | prop::num::f64::NORMAL, root: f32) {
        prop_assert!(square_root(square).to_bits().abs_diff(square.sqrt().to_bits()) <= 1);
        prop_assert_eq!(square_root(f64::from(root).powi(2)), f64::from(root).abs());
    }
}
