//! The runs with `dumpkeep=last`: two prompts of 100 steps, of which only the last few are whole.

use serde_json::{Value, json};

use super::{assert_holds, desk, hash_of};
use crate::support::{Desk, paths};

fn show(desk: &Desk, run: &str, sequence: u64, path: &str) -> Value {
    desk.json(&format!("show {run} {path} --sequence {sequence}"))
}

fn assert_whole(run: &str, format: &str, ending: &str, oldest: u64) {
    let desk = desk();
    let drops = json!({"bad_name": 1, "given_up": 2 * (100 + oldest)});
    let readable = 2 * (1 + 200) + 2 * (100 - oldest);
    let whole = json!({"whole": true, "format": format, "ending": ending, "readable_count": readable, "drops": drops});
    assert_holds(&desk.json(&format!("verify {run}")), &whole, run);

    for (sequence, text, oldest) in [(0, "First", 100), (1, "Second", oldest)] {
        let of_step = |step| {
            let whole = ["chunk_4/output", "chunk_4/cache_outputs/k"].into_iter().filter(move |_| step >= oldest);
            let names = ["input_tokens"].into_iter().chain(whole).chain(["response/sampled_token"]);
            names.map(move |name| format!("inference/{step}/{name}"))
        };
        let expected: Vec<_> = ["prompt/text".into()].into_iter().chain((0..100).flat_map(of_step)).collect();
        assert_eq!(paths(&desk.json(&format!("ls {run} -l --sequence {sequence}"))), expected);
        let overview = json!({
            "facts": {"runtime": "stored"}, "steps": {"count": 100}, "token_only_steps": {"ranges": [[0, oldest - 1]]},
        });
        assert_holds(&desk.json(&format!("ls {run} --sequence {sequence}")), &overview, run);

        assert_eq!(show(&desk, run, sequence, "prompt/text")["text"], text);
        let tokens = |positions: std::ops::Range<u64>| positions.map(|at| 1000 * at + sequence).collect::<Vec<_>>();
        for (step, positions) in [(0, 0..3), (1, 3..4), (57, 59..60)] {
            let fed =
                json!({"dtype": "i32", "tokens": {"first_position": positions.start}, "values": tokens(positions)});
            assert_holds(&show(&desk, run, sequence, &format!("{step}/input_tokens")), &fed, run);
        }
        let chosen = json!({"form": "number", "values": tokens(60..61)});
        assert_holds(&show(&desk, run, sequence, "57/response/sampled_token"), &chosen, run);
        for step in [oldest, 99].into_iter().filter(|_| oldest < 100) {
            let [output, keys] = ["output", "cache_outputs/k"].map(|name| format!("{step}/chunk_4/{name}"));
            assert_eq!(show(&desk, run, sequence, &keys)["values"], json!(tokens(0..step + 3)));
            assert_eq!(show(&desk, run, sequence, &output)["values"], json!(vec![step as f32; 64]));
        }
    }
}

#[test]
fn the_tree_of_version_2_is_whole() {
    assert_whole("v2/tree", "tree", "clean", 97);
}

#[test]
fn the_recording_of_version_2_is_whole() {
    assert_whole("v2/recording", "recording", "clean", 80);
    assert_whole("v2/recording/recording.llmdump", "recording", "clean", 80);
}

#[test]
fn the_unclosed_recording_of_version_2_is_whole() {
    assert_whole("v2/unclosed", "recording", "unclosed", 80);
}

#[test]
fn both_formats_compare_as_equal_in_the_steps_that_they_share_and_say_that_it_is_only_those() {
    let verdict = desk().json("diff v2/tree v2/recording --exact");
    assert_eq!(verdict["verdict"], "match");
    assert!(verdict["warnings"].as_array().unwrap().iter().any(|warning| warning["code"] == "steps_given_up"));
}

#[test]
fn a_tree_that_is_exported_still_says_which_steps_were_given_up() {
    let desk = desk();
    desk.json("export v2/recording --to tree --out exported");
    let [original, exported] = ["v2/recording", "exported"].map(|run| desk.json(&format!("ls {run}")));
    for key in ["token_only_steps", "drops", "facts"] {
        assert_eq!(exported[key], original[key]);
    }
}

#[test]
fn the_files_of_version_2_are_unchanged() {
    assert_eq!(
        hash_of("v2"),
        0x1407_12fd_7828_f4f0,
        "tests/stored/v2 stands for runs that users keep: restore it, and mend the reader"
    );
}
