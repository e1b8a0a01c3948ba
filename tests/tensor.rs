//! The tensor view: its bounds, its order and its values.

mod views;

use llmdump::{Cause, DType, Error, MAX_RANK, Quantization, Scalar, Summary, Tensor, TensorInfo, TokenAxis};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use views::{dtypes, seeded, views};

fn values(tensor: &Tensor<'_>) -> Vec<f64> {
    (0..tensor.info().elements()).map_while(|index| tensor.dequantized(index)).collect()
}

/// Bits that are equal for equal values, tell the two zeros apart, and are the same for any NaN.
fn bits(values: impl IntoIterator<Item = f64>) -> Vec<u64> {
    values.into_iter().map(|value| if value.is_nan() { u64::MAX } else { value.to_bits() }).collect()
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T, Error>, words: &str) {
    let error = result.unwrap_err();
    assert_eq!(error.cause(), Cause::BadTensor);
    assert!(error.to_string().contains(words), "{error}");
}

fn extreme_sizes() -> impl Strategy<Value = usize> {
    prop_oneof![4 => 0..4usize, 1 => (0..usize::BITS).prop_map(|bit| 1 << bit), 1 => select(vec![usize::MAX, usize::MAX / 2])]
}

fn extreme_strides() -> impl Strategy<Value = isize> {
    prop_oneof![3 => -3..4isize, 1 => extreme_sizes().prop_map(usize::cast_signed), 1 => any::<isize>()]
}

proptest! {
    #![proptest_config(seeded(160))]

    #[test]
    fn a_view_reads_as_its_dense_copy(view in views()) {
        let (strided, dense) = (view.strided(), view.dense());
        prop_assert_eq!(bits(values(&strided)), bits(values(&dense)));
        prop_assert_eq!(strided.get(strided.info().elements()), None);
        prop_assert_eq!(strided.byte_len(), view.dense.len());
        prop_assert!(strided.dense_bytes().is_none_or(|bytes| bytes == view.dense));
        // The hash is of the bytes that a store would write.
        prop_assert_eq!(Summary::of(&strided).hash, xxhash_rust::xxh3::xxh3_64(&view.dense));
    }

    #[test]
    fn a_view_needs_exactly_the_bytes_that_it_reaches(view in views()) {
        if let Some((_, short)) = view.data.split_last() {
            assert_refused(Tensor::strided(view.dtype, short, &view.shape, &view.strides), "outside the buffer");
        }
        let long = [&view.data[..], &[0xa5; 9]].concat();
        let padded = Tensor::strided(view.dtype, &long, &view.shape, &view.strides).unwrap();
        prop_assert_eq!(Summary::of(&padded).hash, xxhash_rust::xxh3::xxh3_64(&view.dense));
    }

    #[test]
    fn any_range_decodes_in_bulk_as_it_does_one_by_one(
        view in views().prop_filter("undecodable", |view| view.dtype.is_decodable()),
        (from, to, axis) in any::<(Index, Index, Index)>(),
        scheme in 0..4,
        channels in vec((-4.0..4.0f32, prop_oneof![-200..200, any::<i32>()]), 1..8),
    ) {
        let axis = axis.index(view.shape.len().max(1));
        let size = view.shape.get(axis).copied();
        let (scales, zero_points): (Vec<f32>, Vec<i32>) = channels.iter().copied().cycle().take(size.unwrap_or(0)).unzip();
        let quantization = match (scheme, size) {
            (0, _) => None,
            (1, _) | (_, None) => Some(Quantization::per_tensor(channels[0].0, channels[0].1)),
            (2, _) => Some(Quantization::per_axis(axis, &scales, &[])),
            _ => Some(Quantization::per_axis(axis, &scales, &zero_points)),
        };
        for plain in [view.strided(), view.dense()] {
            let tensor = quantization.map_or(plain, |quantization| plain.with_quantization(quantization).unwrap());
            let expected = values(&tensor);
            let mut range = [from, to].map(|index| index.index(expected.len() + 1));
            range.sort_unstable();
            for [start, end] in [range, [0, expected.len()]] {
                let mut bulk = vec![f32::MAX; end - start];
                tensor.dequantize_into(start, &mut bulk).unwrap();
                let rounded = expected[start..end].iter().map(|&value| f64::from(value as f32));
                prop_assert_eq!(bits(bulk.into_iter().map(f64::from)), bits(rounded));
            }
        }
    }
}

proptest! {
    #![proptest_config(seeded(2000))]

    /// The bounds are worked out again here, in integers too wide to overflow.
    #[test]
    fn extreme_sizes_and_strides_are_refused_or_readable(
        dtype in select(dtypes().into_iter().filter(|dtype| dtype.block().unwrap().0 == 1).collect::<Vec<_>>()),
        axes in vec((extreme_sizes(), extreme_strides()), 0..4),
    ) {
        let (shape, strides): (Vec<usize>, Vec<isize>) = axes.iter().copied().unzip();
        let (data, bits) = ([0; 64], dtype.block().unwrap().1 as u128);
        let volume = shape.iter().fold(1u128, |volume, &size| volume.saturating_mul(size.max(1) as u128));
        let reach = axes.iter().fold(1u128, |reach, &(size, stride)| {
            reach.saturating_add(size.saturating_sub(1) as u128 * stride.unsigned_abs() as u128)
        });
        let most_bits = 8 * (16 << 30).min(isize::MAX as u128);
        let fits = volume <= isize::MAX as u128
            && (shape.contains(&0) || volume * bits <= most_bits && reach.saturating_mul(bits) <= 8 * 64);

        let tensor = Tensor::strided(dtype, &data, &shape, &strides);
        prop_assert_eq!(tensor.is_ok(), fits, "{:?}", tensor);
        if let Ok(tensor) = tensor && let Some(last) = tensor.info().elements().checked_sub(1) {
            for index in [0, last / 2, last] {
                let mut value = [1.0];
                tensor.dequantize_into(index, &mut value).unwrap();
                prop_assert_eq!((tensor.dequantized(index), value), (Some(0.0), [0.0]));
            }
        }
    }
}

#[test]
fn a_transposed_view_is_read_in_its_own_order() {
    let transposed = Tensor::strided(DType::U8, &[0, 1, 2, 3, 4, 5], &[3, 2], &[1, 3]).unwrap();
    assert_eq!(values(&transposed), [0.0, 3.0, 1.0, 4.0, 2.0, 5.0]);
    assert_eq!(transposed.dense_bytes(), None);
}

#[test]
fn row_major_strides_make_a_dense_view_whatever_the_axes_of_size_1_say() {
    let tensor = Tensor::strided(DType::U8, &[7; 10], &[2, 1, 3], &[3, isize::MIN, 1]).unwrap();
    assert_eq!(tensor.dense_bytes(), Some(&[7; 6][..]));
}

#[test]
fn narrow_types_have_the_right_sizes_and_values() {
    let cases: [(DType, &[u8], &[f64]); 9] = [
        (DType::I16, &[0x00, 0x80, 0xff, 0x7f], &[-32768.0, 32767.0]),
        (DType::Bool, &[0, 1, 0x80], &[0.0, 1.0, 1.0]),
        (DType::BF16, &[0x80, 0x3f, 0x80, 0xff], &[1.0, f64::NEG_INFINITY]),
        (DType::F8E4M3, &[0x38, 0xfe], &[1.0, -448.0]),
        (DType::F8E5M2, &[0x3c, 0x7b, 0x7c], &[1.0, 57344.0, f64::INFINITY]),
        (DType::I4, &[0x78, 0x0f], &[-8.0, 7.0, -1.0]),
        (DType::U4, &[0x78, 0x0f], &[8.0, 7.0, 15.0]),
        (DType::I2, &[0b1110_0100, 0b01], &[0.0, 1.0, -2.0, -1.0, 1.0]),
        (DType::U2, &[0b1110_0100, 0b01], &[0.0, 1.0, 2.0, 3.0, 1.0]),
    ];
    for (dtype, data, expected) in cases {
        assert_eq!(values(&Tensor::from_bytes(dtype, data, &[expected.len()]).unwrap()), expected, "{dtype}");
    }
}

#[test]
fn wide_integers_lose_nothing() {
    assert_eq!(Tensor::new(&[u64::MAX], &[]).unwrap().get(0), Some(Scalar::UInt(u64::MAX)));
    let quantization = Quantization::per_tensor(0.5, i32::MAX - 3);
    let mut value = [0.0];
    let tensor = Tensor::new(&[i32::MAX], &[1]).unwrap().with_quantization(quantization).unwrap();
    tensor.dequantize_into(0, &mut value).unwrap();
    assert_eq!(value, [1.5]);
}

#[test]
fn an_unknown_dtype_is_kept_as_bytes_with_its_code() {
    let tensor = Tensor::from_bytes(DType::from_ggml(999), &[1, 2, 3], &[2, 4]).unwrap();
    assert_eq!(tensor.info().dtype().to_string(), "other_999");
    assert_eq!((tensor.dense_bytes(), tensor.get(0)), (Some(&[1, 2, 3][..]), None));
    assert_eq!(tensor.dequantize_into(0, &mut []).unwrap_err().cause(), Cause::Unsupported);
    assert_refused(Tensor::strided(DType::Other(999), &[1, 2, 3], &[3], &[1]), "unknown dtype");
}

#[test]
fn each_channel_has_its_own_scale_and_zero_point() {
    let tensor = Tensor::new(&[10i8; 8], &[2, 2, 2]).unwrap();
    let along = |axis| values(&tensor.with_quantization(Quantization::per_axis(axis, &[1.0, 0.5], &[0, 4])).unwrap());
    assert_eq!(along(0), [10.0, 10.0, 10.0, 10.0, 3.0, 3.0, 3.0, 3.0]);
    assert_eq!(along(1), [10.0, 10.0, 3.0, 3.0, 10.0, 10.0, 3.0, 3.0]);
    assert_eq!(along(2), [10.0, 3.0, 10.0, 3.0, 10.0, 3.0, 10.0, 3.0]);
}

#[test]
fn a_range_past_the_end_is_refused_and_writes_nothing() {
    let tensor = Tensor::new(&[1.0f32; 4], &[4]).unwrap();
    for start in [3, 5, usize::MAX] {
        let mut out = [9.0; 2];
        assert_eq!(tensor.dequantize_into(start, &mut out).unwrap_err().cause(), Cause::BadArgument);
        assert_eq!(out, [9.0; 2]);
    }
}

#[test]
fn each_broken_rule_is_named() {
    let q4_0 = DType::from_ggml(2);
    assert_refused(Tensor::new(&[0u8; 5], &[2, 3]), "needs more bytes");
    assert_refused(Tensor::new(&[0u8; 7], &[2, 3]), "has more bytes");
    assert_refused(Tensor::new(&[0u8], &[1; MAX_RANK + 1]), "more than 8 axes");
    assert_refused(TensorInfo::new(DType::U8, &[0, usize::MAX, 2]), "overflows");
    assert_refused(Tensor::strided(DType::F32, &[0; 4], &[1 << 17, 1 << 16], &[0, 0]), "16 GiB");
    assert_refused(Tensor::strided(DType::U8, &[0; 4], &[2, 2], &[1]), "one stride for each axis");
    assert_refused(Tensor::from_bytes(q4_0, &[0; 18], &[32, 1]), "whole number of blocks");
    assert_refused(Tensor::from_bytes(q4_0, &[0; 18], &[]), "whole number of blocks");
    assert_refused(Tensor::strided(q4_0, &[0; 99], &[2, 32], &[16, 1]), "split");
    assert_refused(Tensor::strided(q4_0, &[0; 99], &[32], &[-1]), "split");

    let tensor = Tensor::new(&[0i8; 6], &[2, 3]).unwrap();
    assert_refused(tensor.with_quantization(Quantization::per_axis(1, &[1.0; 2], &[])), "do not match");
    assert_refused(tensor.with_quantization(Quantization::per_axis(2, &[1.0], &[])), "do not match");
    assert_refused(tensor.with_quantization(Quantization::per_axis(0, &[1.0; 2], &[0])), "do not match");
    assert_refused(tensor.with_tokens(TokenAxis::new(2, 0)), "not an axis");
    assert_refused(tensor.with_tokens(TokenAxis::new(0, 0).padded(usize::MAX, 1)), "padding");
}
