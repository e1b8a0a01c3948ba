//! Runs that hold the same tokens in different ways.

use llmdump::settings::Key;
use llmdump::{Kind, Tensor, TokenAxis};
use serde_json::json;

use crate::model::*;
use crate::support::{Desk, dumper};
use crate::{codes, diff, first, mentions};

#[test]
fn positions_count_and_not_steps() {
    let desk = with_reference();
    let run = trace(EIGHT_BITS, 2, |_, update| update[5 * WIDTH..6 * WIDTH].fill(0.0));
    let one_by_one: Vec<_> = (0..TOKENS).map(|position| position..position + 1).collect();
    run.save_plain(&desk, "decoded", &one_by_one);
    run.dump(&dumper(&desk.path("batched"), "recording"), &[0..4, 4..10], |_, _, _| ());
    assert_eq!(first(&diff(&desk, "decoded reference", "diverged")), (5, Some(2), "output"));
    assert_eq!(first(&diff(&desk, "batched reference", "diverged")), (1, Some(2), "output"));
}

#[test]
fn steps_that_were_not_dumped_shift_nothing() {
    let desk = with_reference();
    healthy(EIGHT_BITS).save_plain(&desk, "run", &STEPS);
    for step in 0..2 {
        std::fs::remove_dir_all(desk.path(&format!("run/inference/{step}"))).unwrap();
    }
    let report = diff(&desk, "run reference", "match");
    assert_eq!(report["compared"]["token_count"], 1);
    mentions(&report["unmatched"], "9 rows with no counterpart in the run");
}

#[test]
fn a_last_row_belongs_to_the_last_token() {
    let (desk, run) = (with_reference(), healthy(EIGHT_BITS));
    run.save_plain(&desk, "run", &STEPS);
    let file = "run/inference/0/chunk_5/output.npy";
    desk.write(file, npy(run.rows(6, &(7..8)), &[1, 1, WIDTH]));
    diff(&desk, "run reference", "match");
    desk.write(file, npy(run.rows(6, &(0..1)), &[1, 1, WIDTH]));
    assert_eq!(diff(&desk, "run reference", "diverged")["first"]["positions"], json!([7]));
}

#[test]
fn a_fault_in_missing_layers_is_given_as_an_interval() {
    let desk = with_reference();
    let dumper = dumper(&desk.path("run"), "tree");
    dumper.pin(Key::Chunks, "0-1,4").unwrap();
    trace(EIGHT_BITS, 2, scale(1.5)).dump(&dumper, &STEPS, |_, _, _| ());
    let report = diff(&desk, "run reference", "diverged");
    assert_eq!((first(&report).1, &report["first"]["layers"]), (Some(4), &json!([2, 4])));
    assert_eq!(report["unmatched"][0]["chunks"], json!([2, 3, 5]));
}

/// Raw int16, three layers a chunk, and each step padded on the left to 12 tokens.
fn save_as_npu(desk: &Desk, name: &str, trace: &Trace) {
    for (step, span) in STEPS.iter().enumerate() {
        let tokens: Vec<String> = trace.tokens[span.clone()].iter().map(i32::to_string).collect();
        desk.write(&format!("{name}/inference/{step}/input_tokens.txt"), format!("{{{}}}", tokens.join(", ")));
        for chunk in 0..2 {
            let padding = std::iter::repeat_n(9.0, (12 - span.len()) * WIDTH);
            let values = padding.chain(trace.rows(3 * chunk + 3, span).iter().copied());
            let bytes: Vec<u8> = values.flat_map(|value| ((value * 1000.0).round() as i16).to_le_bytes()).collect();
            desk.write(&format!("{name}/inference/{step}/chunk_{chunk}/hidden.bin"), bytes);
        }
    }
}

#[test]
fn a_padded_int16_run_with_chunks_of_several_layers() {
    let desk = with_reference();
    let rule = |steps, padding| {
        format!(
            "[[tensor]]\nname = 'hidden'\nsteps = '{steps}'\ndtype = 'i16'\nshape = [1, 12, {WIDTH}]\nscale = 0.001\n\
             token_axis = 1\npadding_before = {padding}\n"
        )
    };
    desk.write("raw.toml", rule("0", 4) + &rule("1-", 11));
    desk.write("map.toml", "[names]\nhidden = 'output'\n");
    desk.write("given.toml", "\u{feff}Layers_Per_Chunk = [3, 3]\r\n[names]\r\nhidden = 'output'\r\n");
    save_as_npu(&desk, "good", &healthy(EIGHT_BITS));
    save_as_npu(&desk, "early", &trace(EIGHT_BITS, 0, scale(9.0)));
    save_as_npu(&desk, "late", &trace(EIGHT_BITS, 4, scale(1.5)));
    for map in ["map.toml", "given.toml"] {
        let arguments = |run| format!("{run} reference --describe raw.toml --map {map}");
        mentions(&diff(&desk, &arguments("good"), "match")["notes"], "0→2, 1→5");
        assert_eq!(diff(&desk, &arguments("early"), "diverged")["first"]["layers"], json!([0, 2]));
        let report = diff(&desk, &arguments("late"), "diverged");
        assert_eq!((first(&report), &report["first"]["layers"]), ((0, Some(1), "hidden"), &json!([3, 5])));
    }
    mentions(&diff(&desk, "good reference --map map.toml --atol 1", "inconclusive")["reasons"], "--describe");
    assert_eq!(diff(&desk, "late reference --map map.toml", "diverged")["first"]["layers"], json!([3, 5]));

    let inferred = diff(&desk, "good reference --map map.toml --save-description saved.toml", "match");
    let saved = diff(&desk, "good reference --map map.toml --describe saved.toml", "match");
    mentions(&inferred["inferred"]["description"], "layers_per_chunk = [3, 3]");
    assert_eq!((&saved["inferred"], &saved["compared"]), (&json!(null), &inferred["compared"]));
    assert_eq!([&inferred, &saved].map(|report| codes(&report["warnings"])), [["scales_fitted"]; 2]);

    let far = format!("good/inference/0/chunk_{}", u64::MAX);
    desk.write(&format!("{far}/hidden.bin"), [1; 2 * 12 * WIDTH]);
    mentions(&diff(&desk, "good reference --map map.toml", "inconclusive")["reasons"], "no model has a chunk like");
}

#[test]
fn the_chunks_of_a_description_are_not_forced_on_the_other_runs() {
    let desk = with_reference();
    let mut grouped = trace(EIGHT_BITS, 5, scale(1.1));
    grouped.stages = [0, 3, 6].map(|stage| grouped.stages[stage].clone()).into();
    grouped.save(&desk, "run");
    healthy(EIGHT_BITS).save(&desk, "good");
    desk.write("d.toml", "layers_per_chunk = 3");
    let with_baseline = |more| diff(&desk, &format!("run reference --baseline good{more}"), "diverged");
    assert_eq!(with_baseline(" --describe d.toml")["first"], with_baseline("")["first"]);

    let exact = healthy(EXACT);
    exact.dump(&dumper(&desk.path("with_head"), "tree"), &STEPS, |dumper, layer, span| {
        if layer == 0 {
            dumper.dump(Kind::Response, "logits", exact.tensor(6, span)).unwrap();
        }
    });
    Trace { stages: [0, 3, 6].map(|stage| exact.stages[stage].clone()).into(), ..exact }.save(&desk, "ends_in_logits");
    desk.write("d.toml", "layers_per_chunk = 3\nlogits_chunk = 1");
    assert_eq!(diff(&desk, "ends_in_logits with_head --describe d.toml", "match")["logits"]["top1_agreement"], 1.0);
}

#[test]
fn nothing_after_a_fork_is_compared() {
    let mut run = healthy(EIGHT_BITS);
    run.tokens[9] = 1;
    run.stages.iter_mut().for_each(|stage| stage[9 * WIDTH..].reverse());
    let desk = desk_with(&run);
    let report = diff(&desk, "run reference", "match");
    assert_eq!((&report["fork"]["step"], &report["compared"]["token_count"]), (&json!(2), &json!(9)));
    desk.run("diff run reference").prints(&["at position 9 the run has token 1 and the reference 109"]);
}

#[test]
fn a_padded_vocabulary_is_compared_as_far_as_it_goes() {
    let desk = Desk::new();
    for (name, width, gain) in [("reference", 100, 1.0), ("padded", 104, 1.0), ("wrong", 104, 1.5)] {
        let logits: Vec<f32> = Random(2).values(width).iter().map(|value| value * gain).collect();
        healthy(EXACT).dump(&dumper(&desk.path(name), "tree"), &STEPS, |dumper, layer, _| {
            if layer == 0 {
                dumper.dump(Kind::Response, "logits", Tensor::new(&logits, &[width])).unwrap();
            }
        });
    }
    diff(&desk, "padded reference", "match");
    assert_eq!(first(&diff(&desk, "wrong reference", "diverged")), (0, None, "logits"));
}

#[test]
fn a_write_that_a_hint_left_out_is_warned_about() {
    let desk = Desk::new();
    for name in ["true", "false"] {
        let dumper = dumper(&desk.path(name), "recording");
        healthy(EXACT).dump(&dumper, &STEPS, |dumper, layer, positions| {
            if layer == 0 {
                let cache = [if name == "true" { 1.0 } else { positions.end as f32 }; 4096];
                let tensor = Tensor::new(&cache, &[4096]).unwrap().with_tokens(TokenAxis::new(0, 0).padded(0, 4096));
                dumper.dump(Kind::Cache, "k", tensor.unwrap().with_written(0..1)).unwrap();
            }
        });
    }
    let is_warned = |name: &str| {
        let verdict = diff(&desk, &format!("{name} {name}"), "match");
        verdict["warnings"].as_array().unwrap().iter().any(|warning| warning["code"] == "stray_write")
    };
    assert_eq!([is_warned("true"), is_warned("false")], [false, true]);
}

#[test]
fn different_models_are_warned_about() {
    let desk = Desk::new();
    for (name, fingerprint, heads) in [("a", "11", 4), ("converted", "22", 4), ("other", "33", 8)] {
        let dumper = dumper(&desk.path(name), "tree");
        dumper.set_fact("model.fingerprint", fingerprint).unwrap();
        dumper.set_fact("model.heads", &heads.to_string()).unwrap();
        healthy(EXACT).dump(&dumper, &STEPS, |_, _, _| ());
    }
    assert_eq!(diff(&desk, "a a", "match")["warnings"], json!([]));
    mentions(&diff(&desk, "a converted", "match")["warnings"], "converted or quantized");
    mentions(&diff(&desk, "a other", "match")["warnings"], "the models differ");
}
