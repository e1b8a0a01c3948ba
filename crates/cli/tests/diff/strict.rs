//! `--exact`, `--atol`, `--rtol`, and the figures for each pair.

use llmdump::settings::Key;
use llmdump::{Kind, Tensor};
use serde_json::json;

use crate::model::*;
use crate::support::{Desk, dumper};
use crate::{diff, first};

#[test]
fn exact_sees_one_bit_and_a_fork() {
    let mut run = healthy(EXACT);
    let desk = desk_with(&run);
    diff(&desk, "run reference --exact", "match");
    run.tokens[9] = 0;
    run.save(&desk, "forked");
    assert_eq!(first(&diff(&desk, "forked reference --exact", "diverged")), (2, None, "input_tokens"));
    run.stages[5][8 * WIDTH] = run.stages[5][8 * WIDTH].next_up();
    run.save(&desk, "bit");
    diff(&desk, "bit reference", "match");
    assert_eq!(first(&diff(&desk, "bit reference --exact", "diverged")), (1, Some(4), "output"));
}

#[test]
fn exact_sees_digits_that_f32_lacks_and_raw_bytes() {
    let desk = Desk::new();
    for (name, value, byte) in [("a", 1.0, 0), ("digit", 1.0 + 1e-12, 0), ("byte", 1.0, 1)] {
        let dumper = dumper(&desk.path(name), "tree");
        dumper.dump(Kind::ChunkOutput, "output", Tensor::new(&[value, 2.0f64], &[1, 2])).unwrap();
        dumper.dump(Kind::ChunkOutput, "state", llmdump::Value::bytes(&[byte])).unwrap();
        dumper.close().unwrap();
    }
    assert_eq!(first(&diff(&desk, "digit a --exact", "diverged")).2, "output");
    assert_eq!(first(&diff(&desk, "byte a --exact", "diverged")).2, "state");
    diff(&desk, "byte a", "inconclusive");
    assert_eq!(diff(&desk, "digit a", "match")["pairs"][1]["identical"], false);
}

#[test]
fn only_equal_values_are_called_identical() {
    let desk = Desk::new();
    for (name, value) in [("zero", 0.0), ("tiny", 1e-30), ("nan", f32::NAN)] {
        desk.write(&format!("{name}/inference/0/chunk_0/output.npy"), npy(&[value, 1.0], &[1, 2]));
    }
    assert_eq!(diff(&desk, "tiny zero", "match")["pairs"][0]["identical"], false);
    let pair = &diff(&desk, "zero nan", "inconclusive")["pairs"][0];
    assert_eq!([&pair["identical"], &pair["max_error"], &pair["cosine"]], [&json!(false), &json!(null), &json!(null)]);
}

#[test]
fn text_and_ids_are_compared_where_they_mean_the_same() {
    let desk = Desk::new();
    for (name, steps, prompt) in [
        ("whole", &STEPS[..], "Hi"),
        ("split", &[0..4, 4..8], "Hi"),
        ("other", &[0..4, 4..8], "Ho"),
        ("empty", &STEPS, ""),
    ] {
        let dumper = dumper(&desk.path(name), "tree");
        dumper.dump(Kind::Prompt, "text", prompt).unwrap();
        healthy(EXACT).dump(&dumper, steps, |dumper, _, span| {
            dumper.dump(Kind::Inputs, "position_ids", &span.clone().map(|at| at as i32).collect::<Vec<_>>()).unwrap();
        });
    }
    diff(&desk, "split whole --exact", "match");
    for run in ["other", "empty"] {
        assert_eq!(diff(&desk, &format!("{run} whole --exact"), "diverged")["first"]["path"], "prompt/text");
    }
}

#[test]
fn a_summary_is_outside_a_tolerance_of_zeros() {
    let desk = Desk::new();
    for (name, value) in [("ones", 1f32), ("zeros", 0.0)] {
        let dumper = dumper(&desk.path(name), "tree");
        dumper.pin(Key::Data, "summary").unwrap();
        dumper.dump(Kind::ChunkOutput, "output", Tensor::new(&[value; 2], &[1, 2])).unwrap();
        dumper.close().unwrap();
    }
    diff(&desk, "ones zeros --atol 0.5", "diverged");
}

#[test]
fn tolerances_and_figures_are_as_in_numpy() {
    let desk = Desk::new();
    desk.write("run/inference/0/chunk_0/output.npy", npy(&[3.0, 4.5], &[1, 2]));
    desk.write("reference/inference/0/chunk_0/output.npy", npy(&[3.0, 4.0], &[1, 2]));
    for (flags, verdict) in [
        ("--atol 0.49", "diverged"),
        ("--rtol 0.12", "diverged"),
        ("--rtol 0.125", "match"),
        ("--atol 0.11 --rtol 0.1", "match"),
    ] {
        diff(&desk, &format!("run reference {flags}"), verdict);
    }
    let pair = &diff(&desk, "run reference --atol 0.5", "match")["pairs"][0];
    for (key, right) in [("cosine", 27.0 / 5.0 / 29.25f64.sqrt()), ("sqnr_db", 20.0), ("max_error", 0.5)] {
        assert!((pair[key].as_f64().unwrap() - right).abs() < 1e-6, "{key} in {pair}");
    }
    desk.run("diff run reference --atol -1").fails(&["0 or more"]);
    desk.run("diff run reference --rtol nan").fails(&["0 or more"]);
}
