//! Broken runs that show no sign of a fault in any layer.

use std::fs;
use std::ops::Range;

use llmdump::settings::Key;
use llmdump::{Kind, Tensor, TokenAxis};
use serde_json::json;

use crate::model::*;
use crate::support::{Desk, dumper};
use crate::{codes, diff, first, mentions};

const VOCABULARY: usize = 512;

/// What a runtime dumps of a trace, with caches made from each layer's input and the last token's logits.
struct Port<'a> {
    names: &'a str,
    steps: &'a [Range<usize>],
    data: &'a str,
    change_logits: fn(&mut Vec<f32>),
}

const WHOLE: Port = Port { names: "*,-k,-v", steps: &STEPS, data: "full", change_logits: |_| () };

fn project(seed: u64, rows: &[f32], width: usize) -> Vec<f32> {
    let weights = Random(seed).values(width * WIDTH);
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
    rows.chunks(WIDTH).flat_map(|row| weights.chunks(WIDTH).map(move |w| dot(w, row) / dot(row, row).sqrt())).collect()
}

impl Port<'_> {
    fn save(&self, desk: &Desk, name: &str, trace: &Trace) {
        let dumper = dumper(&desk.path(name), "recording");
        dumper.pin(Key::Names, self.names).unwrap();
        dumper.pin(Key::Data, self.data).unwrap();
        trace.dump(&dumper, self.steps, |dumper, layer, span| {
            for (seed, name) in [(20, "k"), (40, "v")] {
                let cache = project(seed + layer as u64, trace.rows(layer, &(0..span.end)), 32);
                let cache = Tensor::new(&cache, &[span.end, 2, 16]).unwrap().with_tokens(TokenAxis::new(0, 0));
                dumper.dump(Kind::Cache, name, cache).unwrap();
            }
            if layer + 1 == LAYERS {
                let mut logits = project(9, trace.rows(LAYERS, &(span.end - 1..span.end)), VOCABULARY);
                // Like a real model's, they are mostly a mean and a slope.
                logits.iter_mut().enumerate().for_each(|(id, logit)| *logit += 9.0 - id as f32 / 100.0);
                (self.change_logits)(&mut logits);
                dumper.dump(Kind::Response, "logits", Tensor::new(&logits, &[logits.len()])).unwrap();
            }
        });
    }
}

fn with_whole_reference() -> Desk {
    let desk = Desk::new();
    Port { names: "*", ..WHOLE }.save(&desk, "reference", &healthy(EXACT));
    desk
}

#[test]
fn wrong_logits_at_four_bits() {
    let desk = with_whole_reference();
    type Change = fn(&mut Vec<f32>);
    let faults: [(&str, Change); 5] = [
        ("shift", |logits| logits.rotate_right(1)),
        ("shift", |logits| logits.rotate_left(3)),
        ("zeros", |logits| logits[VOCABULARY * 9 / 10..].fill(0.0)),
        ("zeros", |logits| logits.iter_mut().step_by(10).for_each(|logit| *logit = 0.0)),
        ("", |logits| logits.reverse()),
    ];
    for (index, (cause, change_logits)) in faults.into_iter().enumerate() {
        Port { change_logits, ..WHOLE }.save(&desk, &index.to_string(), &healthy(FOUR_BITS));
        let found = &diff(&desk, &format!("{index} reference"), "diverged")["first"];
        assert_eq!(
            [&found["stage"], &found["name"], &found["chunk"]],
            [&json!("head"), &json!("logits"), &json!(null)]
        );
        assert!(cause.is_empty() || found["cause"]["code"] == cause && found["cause"]["confirmed"] == false, "{found}");
    }
    WHOLE.save(&desk, "healthy", &healthy(FOUR_BITS));
    let report = diff(&desk, "healthy reference", "match");
    assert_eq!(report["unchecked"], json!(["tokens", "weights", "sampler"]));
    let kl = |key: &str| report["logits"][key].as_f64().unwrap();
    assert!(0.0 < kl("kl_mean") && kl("kl_mean") <= kl("kl_max") && kl("kl_max") < 0.1, "{}", report["logits"]);
    assert_eq!(
        diff(&desk, "reference reference", "match")["logits"],
        json!({"top1_agreement": 1.0, "kl_mean": 0.0, "kl_max": 0.0})
    );
}

#[test]
fn missing_logits_are_no_match_unless_they_are_padding() {
    let desk = with_whole_reference();
    Port { change_logits: |logits| logits.truncate(480), ..WHOLE }.save(&desk, "cut", &healthy(EXACT));
    Port { change_logits: |logits| logits.resize(544, -3.0), ..WHOLE }.save(&desk, "padded", &healthy(EXACT));
    for arguments in ["cut reference", "cut reference --atol 1", "cut reference --exact", "padded reference --exact"] {
        assert_eq!(codes(&diff(&desk, arguments, "inconclusive")["reasons"])[0], "shape_mismatch");
    }
    diff(&desk, "padded reference --atol 1", "match");
    diff(&desk, "reference padded", "match");
    // Untrained rows are all alike, so they share one error.
    Port { change_logits: |logits| logits.resize(544, 0.0), ..WHOLE }.save(&desk, "coarse", &healthy(FOUR_BITS));
    diff(&desk, "coarse padded", "match");
}

#[test]
fn a_run_that_died() {
    let desk = with_reference();
    // The step in which it died, and the first layer that it did not finish.
    for (step, layer, reason) in
        [(0, 0, "no_layer_compared"), (0, 3, "unseen_layers"), (2, 0, "stops_early"), (2, 3, "stops_early")]
    {
        let name = format!("died_{step}_{layer}");
        healthy(EXACT).save_plain(&desk, &name, &STEPS[..=step]);
        (layer..LAYERS).for_each(|chunk| {
            fs::remove_dir_all(desk.path(&format!("{name}/inference/{step}/chunk_{chunk}"))).unwrap()
        });
        for runs in [format!("{name} reference"), format!("{name} reference --exact"), format!("reference {name}")] {
            assert_eq!(codes(&diff(&desk, &runs, "inconclusive")["reasons"])[0], reason, "{runs}");
        }
    }
    mentions(&diff(&desk, "died_0_0 died_0_0 --exact", "inconclusive")["unchecked"], "layer");
    healthy(EXACT).save_plain(&desk, "short", &STEPS[..2]);
    diff(&desk, "short reference", "match");
    assert_eq!(codes(&diff(&desk, "short reference --exact", "inconclusive")["reasons"]), ["stops_early"]);
}

#[test]
fn layers_that_were_left_out_by_choice_are_a_warning() {
    let desk = with_reference();
    let dumper = dumper(&desk.path("run"), "tree");
    dumper.pin(Key::Chunks, "0-2").unwrap();
    healthy(EIGHT_BITS).dump(&dumper, &STEPS, |_, _, _| ());
    assert_eq!(codes(&diff(&desk, "run reference", "match")["warnings"]), ["unseen_layers"]);
}

#[test]
fn logits_alone_vouch_for_the_layers_only_when_they_are_close() {
    let (desk, port) = (with_whole_reference(), Port { names: "input_tokens,logits", ..WHOLE });
    port.save(&desk, "noisy", &healthy(Noise { weights: 0.3, ..FOUR_BITS }));
    port.save(&desk, "close", &healthy(Noise { weights: 0.001, ..EXACT }));
    assert_eq!(codes(&diff(&desk, "noisy reference", "inconclusive")["reasons"]), ["unseen_layers"]);
    diff(&desk, "noisy close", "inconclusive");
    mentions(&diff(&desk, "close reference", "match")["unchecked"], "layer");
}

#[test]
fn caches_name_the_layer_before_them() {
    let (desk, port) = (with_whole_reference(), Port { names: "input_tokens,k,v,logits", ..WHOLE });
    port.save(&desk, "healthy", &healthy(EIGHT_BITS));
    diff(&desk, "healthy reference", "match");
    for layer in 0..LAYERS {
        port.save(&desk, &layer.to_string(), &trace(EIGHT_BITS, layer, scale(2.0)));
        let found = &diff(&desk, &format!("{layer} reference"), "diverged")["first"];
        let is_last = layer + 1 == LAYERS;
        assert_eq!(found["layers"], json!([layer, if is_last { layer } else { layer + 1 }]), "{found}");
        assert_eq!(found["chunk"], if is_last { json!(null) } else { json!(layer) });
    }
    port.save(&desk, "decoding", &trace(EIGHT_BITS, 2, |_, update| update[9 * WIDTH..].reverse()));
    let report = diff(&desk, "decoding reference", "diverged");
    assert_eq!((first(&report).0, first(&report).1), (2, Some(2)));
}

#[test]
fn nan_and_zeros_need_no_reference() {
    let desk = with_whole_reference();
    Port { steps: &STEPS[..2], ..WHOLE }.save(&desk, "short", &healthy(EXACT));
    for (cause, value, data) in
        [("nan", f32::NAN, "full"), ("overflow", f32::INFINITY, "summary"), ("zeros", 0.0, "full")]
    {
        let mut run = healthy(EXACT);
        run.stages[4..].iter_mut().for_each(|stage| stage[9 * WIDTH..].fill(value));
        run.tokens[8] = 1;
        Port { data, ..WHOLE }.save(&desk, &format!("{cause}_forked"), &run);
        run.tokens = healthy(EXACT).tokens;
        Port { data, ..WHOLE }.save(&desk, cause, &run);
        for runs in [format!("{cause}_forked reference"), format!("{cause} short"), format!("{cause} short --exact")] {
            let report = diff(&desk, &runs, "diverged");
            assert_eq!(
                (first(&report), &report["first"]["cause"]["code"]),
                ((2, Some(3), "output"), &json!(cause)),
                "{runs}"
            );
        }
    }
}

#[test]
fn two_runs_that_are_broken_alike() {
    let desk = Desk::new();
    for (index, value) in [0.0, f32::INFINITY, f32::NEG_INFINITY].into_iter().enumerate() {
        for data in ["full", "summary"] {
            let (mut run, name) = (healthy(EXACT), format!("{data}_{index}"));
            run.stages[3 * (index % 2)..].iter_mut().for_each(|stage| stage.fill(value));
            Port { names: "input_tokens,embeddings,output", data, ..WHOLE }.save(&desk, &name, &run);
            for flags in ["", " --exact"] {
                assert_eq!(
                    codes(&diff(&desk, &format!("{name} {name}{flags}"), "inconclusive")["reasons"]),
                    ["reference_broken"]
                );
            }
        }
    }
    desk.write("cache/inference/0/chunk_0/cache_outputs/k.npy", npy(&[0.0; 8], &[1, 1, 2, 4]));
    diff(&desk, "cache cache", "inconclusive");
}

#[test]
fn files_that_were_not_read_are_named() {
    let desk = with_reference();
    healthy(EXACT).save_plain(&desk, "run", &STEPS[..1]);
    desk.write("run/inference/0/notes.md", "");
    mentions(&diff(&desk, "run reference", "match")["warnings"], "notes.md");
    for chunk in 0..LAYERS {
        let file = desk.path(&format!("run/inference/0/chunk_{chunk}/output.npy"));
        fs::rename(&file, file.with_extension("pt")).unwrap();
    }
    for runs in ["run reference", "run run --exact"] {
        mentions(&diff(&desk, runs, "inconclusive")["reasons"], "output.pt");
    }
}

#[test]
fn one_shared_token_names_no_layer() {
    let mut run = trace(EIGHT_BITS, 2, scale(3.0));
    run.tokens[1] = 7;
    assert_eq!(codes(&diff(&desk_with(&run), "run reference", "inconclusive")["reasons"])[0], "different_prompts");
    run.tokens[1] = 101;
    run.tokens[6] = 7;
    assert_eq!(first(&diff(&desk_with(&run), "run reference", "diverged")).1, Some(2));
}

#[test]
fn a_slight_gain_at_four_bits_is_only_a_doubt() {
    let desk = desk_with(&trace(FOUR_BITS, 0, scale(1.085)));
    assert_eq!(codes(&diff(&desk, "run reference", "inconclusive")["reasons"]), ["borderline"]);
    assert_eq!(first(&diff(&desk_with(&trace(FOUR_BITS, 0, scale(1.3))), "run reference", "diverged")).1, Some(0));
}
