//! Dumping through llmdump.hpp.

use std::sync::LazyLock;

use serde_json::json;

use crate::outcome::{Outcome, program};
use crate::toolchain::{Link, Program};

static CPP11: LazyLock<Program> = LazyLock::new(|| program("dump.cpp", "c++11", Link::Shared));

#[test]
fn values_convert_by_themselves() {
    for program in [&CPP11, &program("dump.cpp", "c++17", Link::Shared)] {
        Outcome::of(program, "values", "LEVEL=2").assert_dumps(&[
            ("prompt/literal.txt", "text"),
            ("prompt/string.txt", "more"),
            ("prompt/view.txt", "part"),
            ("inference/1/float.txt", "0.1"),
            ("inference/1/largest.txt", "18446744073709551615"),
            ("inference/1/truth.txt", "1"),
            ("inference/1/vector.txt", "{1, -2}"),
            ("inference/1/array.txt", "{1, 2}"),
            ("inference/1/list.txt", "{0.5}"),
            ("inference/3/chunk_8/bytes.bin", "abc"),
            ("inference/1/chunk_2/cache_outputs/queued.txt", "5"),
        ]);
    }
}

#[test]
fn tensors_keep_their_description() {
    let outcome = Outcome::of(&CPP11, "tensors", "LEVEL=1");
    let quantized = outcome.entry("quantized");
    assert_eq!((&quantized["dtype"], &quantized["shape"]), (&json!("i16"), &json!([2, 3])));
    assert_eq!(quantized["quantization"], json!({"axis": null, "scales": [0.5], "zero_points": [3]}));
    assert_eq!(quantized["tokens"], json!({"axis": 1, "first_position": 10, "padding_before": 0, "padding_after": 1}));
    assert_eq!(outcome.entry("transposed")["quantization"]["axis"], 0);
    assert!(outcome.dumps()["inference/0/transposed.npy"].ends_with(&[0, 0, 3, 0, 1, 0, 4, 0, 2, 0, 5, 0]));
    assert_eq!(outcome.entry("half")["dtype"], "f16");
    assert_eq!(outcome.entry("scalar")["shape"], json!([]));
}

#[test]
fn off_and_disabled_skip_arguments() {
    Outcome::of(&CPP11, "off_skips_arguments", "").assert_left_nothing();
    let disabled = program("dump.cpp", "c++11", Link::Disabled);
    for scenario in ["values", "off_skips_arguments"] {
        Outcome::of(&disabled, scenario, "LEVEL=2").assert_left_nothing();
    }
}
