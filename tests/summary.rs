//! Summaries against their definitions.

mod views;

use half::{bf16, f16};
use llmdump::{DType, Element, Quantization, Scalar, Summary, Tensor};
use proptest::prelude::*;
use views::{seeded, views};
use xxhash_rust::xxh3::xxh3_64;

fn summary_of<T: Element>(elements: &[T]) -> Summary {
    Summary::of(&Tensor::new(elements, &[elements.len()]).unwrap())
}

fn summary_of_bytes(dtype: DType, data: &[u8], elements: usize) -> Summary {
    Summary::of(&Tensor::from_bytes(dtype, data, &[elements]).unwrap())
}

fn statistics(summary: &Summary) -> [f64; 4] {
    [summary.min, summary.max, summary.mean, summary.rms]
}

#[track_caller]
fn assert_near(found: f64, expected: f64, tolerance: f64) {
    assert!((found - expected).abs() <= tolerance, "{found:e} is not {expected:e}");
}

fn is_saturated(dtype: DType, element: Scalar) -> bool {
    let bits = dtype.block().unwrap().1;
    match element {
        Scalar::Int(value) => [-(1 << (bits - 1)), (1 << (bits - 1)) - 1].contains(&i128::from(value)),
        Scalar::UInt(value) => u128::from(value) + 1 == 1 << bits,
        _ => false,
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn every_dtype_and_view_meets_the_definitions(view in views()) {
        let dense = view.dense();
        let elements: Vec<Scalar> = (0..).map_while(|index| dense.get(index)).collect();
        let count = |test: &dyn Fn(f64) -> bool| elements.iter().filter(|element| test(element.to_f64())).count() as u64;
        let mut finite: Vec<f64> = elements.iter().map(|element| element.to_f64()).filter(|value| value.is_finite()).collect();
        finite.sort_by(f64::total_cmp);

        for summary in [Summary::of(&dense), Summary::of(&view.strided())] {
            prop_assert_eq!(summary.hash, xxh3_64(&view.dense));
            prop_assert_eq!(summary.nans, count(&f64::is_nan));
            prop_assert_eq!(summary.positive_infinities, count(&|value| value == f64::INFINITY));
            prop_assert_eq!(summary.negative_infinities, count(&|value| value == f64::NEG_INFINITY));
            prop_assert_eq!(summary.zeros, count(&|value| value == 0.0));
            prop_assert_eq!(summary.saturated, elements.iter().filter(|element| is_saturated(view.dtype, **element)).count() as u64);
            let (Some(&min), Some(&max)) = (finite.first(), finite.last()) else {
                prop_assert!(statistics(&summary).iter().all(|value| value.is_nan()));
                continue;
            };
            prop_assert_eq!((summary.min.to_bits(), summary.max.to_bits()), (min.to_bits(), max.to_bits()));
            let (unit, length) = (max.max(-min).max(f64::MIN_POSITIVE), finite.len() as f64);
            let mean = finite.iter().map(|value| value / unit).sum::<f64>() / length * unit;
            let rms = (finite.iter().map(|value| (value / unit).powi(2)).sum::<f64>() / length).sqrt() * unit;
            let tolerance = rms * if view.dtype == DType::F16 { 1e-6 } else { 1e-9 };
            assert_near(summary.mean, mean, tolerance);
            assert_near(summary.rms, rms, tolerance);
        }
    }
}

#[test]
fn one_outlier_is_seen_wherever_it_is() {
    for place in (0..2563).step_by(61).chain([1023, 1024, 1280, 2562]) {
        let mut values = [0.0f32; 2563];
        values[place] = 100.0;
        let summary = summary_of(&values);
        assert_eq!((summary.min, summary.max, summary.mean, summary.zeros), (0.0, 100.0, 100.0 / 2563.0, 2562));
    }
}

#[test]
fn a_mask_has_no_nan_and_no_overflow() {
    let summary = summary_of(&[0.0, f32::NEG_INFINITY, f32::NEG_INFINITY].repeat(100));
    assert_eq!((summary.nans, summary.positive_infinities, summary.negative_infinities), (0, 0, 200));
    assert_eq!(statistics(&summary), [0.0; 4]);
}

#[test]
fn without_a_finite_element_there_are_no_statistics() {
    let unknown = summary_of_bytes(DType::Other(7), &[1, 2, 3], 100);
    assert_eq!(unknown.hash, xxh3_64(&[1, 2, 3]));
    for summary in [summary_of::<f32>(&[]), summary_of(&[f32::NAN; 99]), summary_of(&[f64::INFINITY]), unknown] {
        assert!(statistics(&summary).iter().all(|value| value.is_nan()), "{summary:?}");
    }
}

#[test]
fn huge_and_tiny_values_keep_their_mean_and_rms() {
    let check = |summary: Summary, unit: f64| {
        assert_near(summary.mean / unit, -3.0, 1e-12);
        assert_near(summary.rms / unit, 5.0, 1e-12);
    };
    let values = |unit: f64| [unit, -7.0 * unit].repeat(3000).into_iter();
    let power = |exponent: i32| 2f64.powi(exponent / 2) * 2f64.powi(exponent - exponent / 2);
    for unit in [1020, 600, 400, 300, -300, -400, -600, -1022, -1074].map(power) {
        check(summary_of(&values(unit).collect::<Vec<_>>()), unit);
    }
    for unit in [125, 70, -70, -126, -149].map(power) {
        check(summary_of(&values(unit).map(|value| value as f32).collect::<Vec<_>>()), unit);
    }
    for unit in [125, -133].map(power) {
        let data: Vec<u8> = values(unit).flat_map(|value| bf16::from_f64(value).to_le_bytes()).collect();
        check(summary_of_bytes(DType::BF16, &data, 6000), unit);
    }
    for unit in [13, -24].map(power) {
        let data: Vec<u8> = values(unit).flat_map(|value| f16::from_f64(value).to_le_bytes()).collect();
        check(summary_of_bytes(DType::F16, &data, 6000), unit);
    }
}

#[test]
fn a_constant_is_its_own_mean() {
    for value in [0.1, f64::MAX, 5e-324] {
        assert_eq!(statistics(&summary_of(&[-value; 999])), [-value, -value, -value, value]);
    }
}

#[test]
fn a_small_mean_survives_beside_large_values() {
    let values: Vec<f32> = [1e7, 0.25, -1e7].repeat(100_000);
    assert_eq!(summary_of(&values).mean, 0.25 / 3.0);
}

#[test]
fn only_integers_at_a_limit_are_saturated() {
    assert_eq!(summary_of(&[i8::MIN, -127, 0, 126, i8::MAX].repeat(50)).saturated, 100);
    assert_eq!(summary_of(&[0, 127, 128, u8::MAX].repeat(50)).saturated, 50);
    // These neighbours are all the same as `f64`.
    assert_eq!(summary_of(&[i64::MIN, i64::MIN + 1, i64::MAX - 1, i64::MAX]).saturated, 2);
    assert_eq!(summary_of(&[true, false]).saturated, 0);
}

#[test]
fn the_padding_of_a_packed_byte_is_not_an_element() {
    let summary = summary_of_bytes(DType::U2, &[0b0101_0101, 0b1111_0001], 5);
    assert_eq!((statistics(&summary), summary.zeros, summary.saturated), ([1.0; 4], 0, 0));
}

#[test]
fn the_scale_and_zero_point_are_not_applied() {
    let tensor = Tensor::new(&[3i8, 5], &[2]).unwrap();
    assert_eq!(Summary::of(&tensor.with_quantization(Quantization::per_tensor(0.5, 3)).unwrap()), Summary::of(&tensor));
}
