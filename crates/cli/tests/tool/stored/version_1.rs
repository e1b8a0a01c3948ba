//! What the stored runs of format version 1 hold, in the order dumped. No expectation here may ever change.

use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

/// `more` has the keys that differ from those of a plain dump of sequence 0.
fn dump(path: &str, form: &str, dtype: &str, shape: &[usize], values: Value, more: Value) -> Value {
    let mut dump = json!({
        "path": path, "sequence": 0, "form": form, "dtype": dtype, "shape": shape, "values": values,
        "stored": if values.is_null() { "summary" } else { "data" },
        "quantization": null, "tokens": null, "context": null, "summary": null,
    });
    dump.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
    dump
}

fn plain(path: &str, form: &str, dtype: &str, values: Value) -> Value {
    dump(path, form, dtype, &[values.as_array().unwrap().len()], values, json!({}))
}

fn tokens(axis: usize, first_position: u64, before: usize, after: usize) -> Value {
    json!({"axis": axis, "first_position": first_position, "padding_before": before, "padding_after": after})
}

pub fn dumps(with_long_cache: bool) -> Vec<Value> {
    let long_cache = (100..166).filter(|_| with_long_cache).map(|step| {
        let path = format!("inference/{step}/chunk_9/cache_outputs/long");
        dump(&path, "tensor", "u8", &[3], json!([1, step, 3]), json!({"tokens": tokens(0, 0, 0, 0)}))
    });
    [forms(), dtypes(), views(), caches(), summaries(), long_cache.collect(), second_prompt()].concat()
}

fn forms() -> Vec<Value> {
    vec![
        dump(
            "prompt/text",
            "text",
            "u8",
            &[5],
            json!(b"First"),
            json!({"kind": "prompt", "step": null, "chunk": null}),
        ),
        plain("prompt/piece", "text", "u8", json!([0xe4, 0xb8])),
        plain("prompt/nothing", "text", "u8", json!([])),
        dump("inference/0/input_tokens", "list", "i32", &[3], json!([1, 15043, -1]), json!({"kind": "inputs"})),
        plain("inference/0/floats", "list", "f32", json!([f64::from(0.1f32), "NaN", "inf", "-inf"])),
        plain("inference/0/flags", "list", "bool", json!([true, false])),
        plain("inference/0/seed", "number", "u64", json!([18_446_744_073_709_551_615u64])),
        plain("inference/0/temperature", "number", "f64", json!([0.7])),
        plain("inference/0/层 ☃", "bytes", "u8", json!([0, 13, 10, 255])),
    ]
}

fn dtypes() -> Vec<Value> {
    let halves = |numbers: &mut dyn Iterator<Item = i32>| numbers.map(|n| f64::from(n) / 2.0).collect::<Value>();
    let decoded = [
        ("f64", json!([1e300, -0.1])),
        ("f32", json!([1.5, -2.0])),
        ("i64", json!([-9_223_372_036_854_775_808i64, 1])),
        ("i32", json!([-2_147_483_648, 1])),
        ("i16", json!([-32768, 1])),
        ("i8", json!([-128, 1])),
        ("u64", json!([18_446_744_073_709_551_615u64, 1])),
        ("u32", json!([4_294_967_295u32, 1])),
        ("u16", json!([65535, 1])),
        ("u8", json!([255, 1])),
        ("bool", json!([false, true])),
        ("f16", json!([1.5, -2.0])),
        ("bf16", json!([1.5, -2.0])),
        ("f8e4m3", json!([1.5, -2.0])),
        ("f8e5m2", json!([1.5, -2.0])),
        ("i4", json!([1, -1, -8])),
        ("u4", json!([1, 15, 8])),
        ("i2", json!([0, 1, -2, -1, 1])),
        ("u2", json!([0, 1, 2, 3, 1])),
        ("ggml_q8_0", halves(&mut (-16..16))),
        ("ggml_q4_0", halves(&mut (-8..8).chain([7; 16]))),
    ];
    let path = |dtype| format!("inference/0/dtypes/{dtype}");
    let decoded = decoded.map(|(dtype, values)| plain(&path(dtype), "tensor", dtype, values));
    let kept = [("ggml_tq2_0", 256, (0..66).collect()), ("other_1000", 5, json!([9, 8, 7]))];
    // As bytes, also for a later version that can decode them.
    let kept =
        kept.map(|(dtype, length, bytes)| dump(&path(dtype), "tensor", dtype, &[length], bytes, json!({"raw": true})));
    [&decoded[..], &kept].concat()
}

fn views() -> Vec<Value> {
    let view = |name: &str, shape: &[usize], values, more| {
        dump(&format!("inference/0/chunk_7/{name}"), "tensor", "u8", shape, values, more)
    };
    let (six, none) = (|| json!([0, 1, 2, 3, 4, 5]), || json!({}));
    let per_tensor = json!({"quantization": {"axis": null, "scales": [0.25], "zero_points": [-2]}});
    let per_axis = json!({"quantization": {"axis": 0, "scales": [0.5, -2.0], "zero_points": [1, 3]}});
    let marked = json!({
        "name": "output", "kind": "chunk_output", "step": 0, "chunk": 7, "tokens": tokens(1, 1_099_511_627_776, 2, 1),
        "context": {
            "id": 18_446_744_073_709_551_614u64, "path": "decode/layer",
            "function": "Model::forward(int)", "file": "src/model.cc", "line": 70_000,
        },
    });
    vec![
        view("scalar", &[], json!([5]), none()),
        view("empty", &[0, 3], json!([]), none()),
        view("eight_axes", &[1, 1, 2, 1, 1, 3, 1, 1], six(), none()),
        view("transposed", &[3, 2], json!([0, 3, 1, 4, 2, 5]), none()),
        view("reversed_twice", &[2, 3], json!([4, 2, 0, 4, 2, 0]), none()),
        view("per_tensor", &[2, 3], json!([0.5, 0.75, 1.0, 1.25, 1.5, 1.75]), per_tensor),
        view("per_axis", &[2, 3], json!([-0.5, 0.0, 0.5, 0.0, -2.0, -4.0]), per_axis),
        view("output", &[1, 6, 1], six(), marked),
    ]
}

fn caches() -> Vec<Value> {
    let path = |step: u64, name: &str| format!("inference/{step}/chunk_7/cache_outputs/{name}");
    let keys = |step, positions, values| {
        let more = json!({"kind": "cache", "tokens": tokens(1, 0, 0, 0)});
        dump(&path(step, "k"), "tensor", "i16", &[2, positions, 1], values, more)
    };
    vec![
        keys(0, 4, json!([1, 0, 0, 0, -1, 0, 0, 0])),
        plain(&path(0, "raw"), "bytes", "u8", json!([1, 2, 3, 0, 5, 6, 7, 8])),
        keys(1, 4, json!([1, 2, 0, 0, -1, -2, 0, 0])),
        plain(&path(1, "raw"), "bytes", "u8", json!([1, 2, 3, 1, 5, 6, 7, 8])),
        keys(2, 4, json!([2, 3, 3, 3, -2, -3, -3, -3])),
        keys(3, 6, json!([3, 2, 2, 2, 4, 4, -3, -2, -2, -2, -4, -4])),
        plain(&path(3, "whole"), "bytes", "u8", json!([1, 2, 3])),
    ]
}

/// `figures` are the minimum, maximum, mean and RMS; `counts` are of NaN, +inf, -inf, zeros and saturated integers.
fn summary(figures: Option<[f64; 4]>, counts: [u64; 5], bytes: &[u8]) -> Value {
    let figure = |index: usize| figures.map(|figures| figures[index]);
    json!({
        "min": figure(0), "max": figure(1), "mean": figure(2), "rms": figure(3),
        "nans": counts[0], "positive_infinities": counts[1], "negative_infinities": counts[2],
        "zeros": counts[3], "saturated": counts[4], "hash": format!("{:016x}", xxh3_64(bytes)),
    })
}

fn summaries() -> Vec<Value> {
    let (nan, inf) = (f32::from_bits(0x7fc0_0000), f32::INFINITY);
    let floats = |path: &str, of: &[f32], figures, counts, values| {
        let bytes: Vec<_> = of.iter().flat_map(|value| value.to_le_bytes()).collect();
        dump(path, "tensor", "f32", &[of.len()], values, json!({"summary": summary(figures, counts, &bytes)}))
    };
    let watched = |step: u64, second: f64, values| {
        let figures = [1.0, second, (1.0 + second) / 2.0, ((1.0 + second * second) / 2.0).sqrt()];
        floats(&format!("inference/{step}/watched"), &[1.0, second as f32], Some(figures), [0; 5], values)
    };
    let mixed = [-8.0, 6.0, 0.0, 0.0, nan, inf, inf, inf, -inf, -inf, -inf, -inf];
    let clipped = json!({
        "quantization": {"axis": null, "scales": [0.5], "zero_points": [5]},
        "summary": summary(Some([255.0; 4]), [0, 0, 0, 0, 2], &[255, 255]),
        "statistics": {"min": 125.0, "max": 125.0, "mean": 125.0, "rms": 125.0},
    });
    vec![
        floats("inference/4/mixed", &mixed, Some([-8.0, 6.0, -0.5, 5.0]), [1, 3, 4, 2, 0], Value::Null),
        floats("inference/4/all_nan", &[nan], None, [1, 0, 0, 0, 0], Value::Null),
        dump("inference/4/clipped", "tensor", "u8", &[2], Value::Null, clipped),
        dump("inference/4/raw", "bytes", "u8", &[3], Value::Null, json!({"summary": summary(None, [0; 5], b"abc")})),
        watched(5, 2.0, Value::Null),
        floats("inference/6/watched", &[1.0, nan], Some([1.0; 4]), [1, 0, 0, 0, 0], json!([1.0, "NaN"])),
        watched(7, 3.0, json!([1.0, 3.0])),
        watched(8, 4.0, Value::Null),
    ]
}

fn second_prompt() -> Vec<Value> {
    let text = "Hello,\r\n世界\n";
    let token = |token: u32| {
        let more = json!({"sequence": 1, "kind": "response", "step": 5_000_000_000u64, "chunk": null});
        dump("inference/5000000000/response/token", "number", "u32", &[1], json!([token]), more)
    };
    vec![
        dump("prompt/text", "text", "u8", &[text.len()], json!(text.as_bytes()), json!({"sequence": 1, "text": text})),
        dump(
            "inference/5000000000/chunk_6000000000/output",
            "tensor",
            "f32",
            &[1],
            json!([0.25]),
            json!({"sequence": 1}),
        ),
        token(7),
        token(8),
    ]
}
