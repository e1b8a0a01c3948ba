//! Caches, and tensors inside a layer.

use std::ops::Range;

use llmdump::{Dumper, Kind, Tensor, TokenAxis};
use serde_json::json;

use crate::model::*;
use crate::support::{Desk, dumper};
use crate::{diff, first, mentions};

fn save_cache(desk: &Desk, name: &str, values: &[f32], shape: &[usize]) {
    desk.write(&format!("{name}/inference/0/chunk_0/cache_outputs/k.npy"), npy(values, shape));
}

#[test]
fn zeros_in_a_cache_are_placed_by_head_and_position() {
    let (desk, mut cache) = (Desk::new(), Random(1).values(64));
    save_cache(&desk, "reference", &cache, &[1, 2, 8, 4]);
    cache[32..40].fill(0.0);
    save_cache(&desk, "run", &cache, &[1, 2, 8, 4]);
    let found = &diff(&desk, "run reference", "diverged")["first"];
    assert_eq!((&found["heads"], &found["positions"]), (&json!([1]), &json!([0, 1])));
    assert_eq!(found["cause"]["code"], "zeros");
    assert!(desk.run("diff run reference").stdout.contains("attention head 1, token positions 0-1"));
}

#[test]
fn a_reordered_head_is_called_permuted() {
    let desk = Desk::new();
    save_cache(&desk, "reference", &[0.0, 1.0, 2.0, 3.0], &[1, 1, 1, 4]);
    save_cache(&desk, "run", &[0.0, 2.0, 1.0, 3.0], &[1, 1, 1, 4]);
    mentions(&diff(&desk, "run reference", "diverged")["first"]["cause"]["text"], "permuted");
}

#[test]
fn a_mask_of_minus_infinity_is_no_overflow() {
    let desk = Desk::new();
    for (name, masked) in [("run", f32::NEG_INFINITY), ("same", f32::NEG_INFINITY), ("lowest", f32::MIN)] {
        desk.write(&format!("{name}/inference/0/mask.npy"), npy(&[0.0, masked, 0.0, 0.0], &[2, 2]));
    }
    diff(&desk, "run same", "match");
    diff(&desk, "run lowest", "match");
}

const HEAD: usize = 16;

/// Dumps a layer's input as if it were its K projection and K cache, in PyTorch's names or in llama.cpp's.
fn dump_keys(dumper: &Dumper, keys: &[f32], span: &Range<usize>, as_llama: bool) {
    let interleaved = |head: &[f32]| (0..HEAD).map(|at| head[at / 2 + at % 2 * HEAD / 2]).collect::<Vec<_>>();
    let keys: Vec<f32> = if as_llama { keys.chunks(HEAD).flat_map(interleaved).collect() } else { keys.to_vec() };
    let new = Tensor::new(&keys[span.start * WIDTH..span.end * WIDTH], &[span.len(), WIDTH]).unwrap();
    let name = if as_llama { "Kcur" } else { "self_attn.k_proj" };
    dumper.dump(Kind::ChunkOutput, name, new.with_tokens(TokenAxis::new(0, span.start as u64))).unwrap();
    let bytes: Vec<u8> = keys.iter().flat_map(|value| value.to_le_bytes()).collect();
    let (shape, strides, axis) = match as_llama {
        true => ([TOKENS, WIDTH / HEAD, HEAD], [WIDTH, HEAD, 1], 0),
        false => ([WIDTH / HEAD, TOKENS, HEAD], [HEAD, WIDTH, 1], 1),
    };
    let cache = Tensor::strided(llmdump::DType::F32, &bytes, &shape, &strides.map(|stride| stride as isize)).unwrap();
    dumper.dump(Kind::Cache, "k", cache.with_tokens(TokenAxis::new(axis, 0).padded(0, TOKENS - span.end))).unwrap();
}

fn save_with_keys(desk: &Desk, name: &str, trace: &Trace, change: impl Fn(usize, &Range<usize>, &mut [f32])) {
    let (dumper, as_llama) = (dumper(&desk.path(name), "recording"), name != "reference");
    dumper.set_fact("runtime", if as_llama { "llama.cpp" } else { "pytorch" }).unwrap();
    dumper.set_fact("model.head_dim", &HEAD.to_string()).unwrap();
    trace.dump(&dumper, &STEPS, |dumper, layer, span| {
        let mut keys = trace.stages[layer].clone();
        change(layer, span, &mut keys);
        dump_keys(dumper, &keys, span, as_llama);
    });
}

#[test]
fn llama_cpp_names_and_rotary_order_need_no_mapping() {
    let desk = Desk::new();
    save_with_keys(&desk, "reference", &healthy(EXACT), |_, _, _| ());
    save_with_keys(&desk, "run", &healthy(EIGHT_BITS), |_, _, _| ());
    for arguments in ["run reference", "reference run"] {
        let report = diff(&desk, arguments, "match");
        assert_eq!(report["unmatched"], json!([]));
        mentions(&report["notes"], "rotary order");
    }

    let scaled =
        |layer: usize, _: &Range<usize>, keys: &mut [f32]| scale(if layer == 3 { 1.2 } else { 1.0 })(&[], keys);
    save_with_keys(&desk, "inner", &trace(EIGHT_BITS, 3, scale(1.2)), scaled);
    let report = diff(&desk, "inner reference", "diverged");
    assert_eq!(first(&report), (0, Some(3), "Kcur"));
    assert_eq!(report["also"].as_array().unwrap().last().unwrap()["name"], "output");

    save_with_keys(&desk, "stale", &healthy(EIGHT_BITS), |layer, span, keys| {
        if (layer, span.start) == (2, 9) {
            keys[4 * WIDTH + 5 * HEAD..][..HEAD].iter_mut().for_each(|value| *value = -*value);
        }
    });
    let report = diff(&desk, "stale reference", "diverged");
    assert_eq!(first(&report), (2, Some(2), "k"));
    assert_eq!((&report["first"]["heads"], &report["first"]["positions"]), (&json!([5]), &json!([4])));
}

/// 300 steps of a sliding window of 64 positions, which is far more repeats than are measured again.
fn save_long_decode(desk: &Desk, name: &str, format: &str, noise: f32, stray_write: bool) {
    let (dumper, mut random, mut errors, mut cache) = (dumper(&desk.path(name), format), Random(1), Random(2), vec![]);
    for step in 0..300u64 {
        dumper.set_step(step);
        dumper.dump(Kind::Inputs, "input_tokens", &[step]).unwrap();
        cache.extend(random.values(32).iter().zip(errors.values(32)).map(|(value, error)| value + noise * error));
        if stray_write && step == 280 {
            cache[250 * 32 + 8..][..8].fill(0.0);
        }
        let first = step.saturating_sub(63);
        let window = &cache[first as usize * 32..];
        let keys = Tensor::new(window, &[window.len() / 32, 4, 8]).unwrap().with_tokens(TokenAxis::new(0, first));
        dumper.dump(Kind::Cache, "k", keys).unwrap();
    }
    dumper.close().unwrap();
}

#[test]
fn a_long_cache_gives_the_same_figures_by_its_changes_as_whole() {
    let desk = Desk::new();
    for format in ["tree", "recording"] {
        save_long_decode(&desk, &format!("{format}/clean"), format, 0.0, false);
        save_long_decode(&desk, &format!("{format}/stray"), format, 1e-4, true);
    }
    for (run, reference) in [("stray", "clean"), ("clean", "stray")] {
        let whole = diff(&desk, &format!("tree/{run} tree/{reference}"), "diverged");
        let by_changes = diff(&desk, &format!("recording/{run} recording/{reference}"), "diverged");
        assert_eq!((first(&by_changes), &by_changes["first"]["positions"]), ((280, Some(0), "k"), &json!([250])));
        assert_eq!(by_changes["pairs"], whole["pairs"]);
    }
}
