//! llmdump.h, from C99.

use std::sync::LazyLock;

use serde_json::json;

use crate::outcome::{Outcome, program};
use crate::toolchain::{Link, Program};

static STATIC: LazyLock<Program> = LazyLock::new(|| program("dump.c", "c99", Link::Static));
static SHARED: LazyLock<Program> = LazyLock::new(|| program("dump.c", "c99", Link::Shared));

#[test]
fn each_form_lands_in_its_place() {
    for program in [&STATIC, &SHARED] {
        let outcome = Outcome::of(program, "forms", "LEVEL=2");
        outcome.assert_dumps(&[
            ("prompt/text.txt", "Hello"),
            ("inference/3/tokens.txt", "{0, 1, 2}"),
            ("inference/3/floats.txt", "{0.5, -2.0}"),
            ("inference/3/empty.txt", "{}"),
            ("inference/3/chunk_7/attention/raw.bin", "abc"),
            ("inference/3/chunk_7/cache_outputs/k.bin", "key"),
            ("inference/3/response/token.txt", "-17"),
            ("inference/3/response/chance.txt", "0.1"),
            ("inference/3/response/piece.txt", "world"),
            ("inference/3/chunk_7/queued.txt", "{0, 1, 2, 3, 4, 5}"),
            ("inference/4/chunk_7/worker.txt", "{0, 1, 2, 3, 4, 5}"),
        ]);
        assert_eq!(outcome.stdout, "");
    }
}

#[test]
fn tensors_keep_their_description() {
    let outcome = Outcome::of(&SHARED, "tensors", "LEVEL=1");
    let transposed = [0, 3, 1, 4, 2, 5].map(i32::to_le_bytes);
    assert!(outcome.dumps()["inference/0/transposed.npy"].ends_with(transposed.as_flattened()));
    let quantized = outcome.entry("quantized");
    assert_eq!(quantized["quantization"], json!({"axis": 0, "scales": [0.5, 0.25], "zero_points": [1, -1]}));
    assert_eq!(quantized["tokens"], json!({"axis": 1, "first_position": 40, "padding_before": 2, "padding_after": 0}));
    assert_eq!(outcome.entry("ggml")["dtype"], "ggml_q8_0");
    assert_eq!(outcome.entry("other")["dtype"], "other_8");
    let plain: Vec<_> = outcome.index().into_iter().filter(|line| line["kind"] == "response").collect();
    assert_eq!(plain.len(), 19);
    for line in plain {
        assert_eq!(line["dtype"], line["dump"].as_str().unwrap().to_lowercase());
    }
}

#[test]
fn bad_input_is_counted_and_logged_once_for_each_cause() {
    let outcome = Outcome::of(&SHARED, "bad_input", "LEVEL=1");
    outcome.assert_dumps(&[("inference/0/after.txt", "1")]);
    let complaints: Vec<_> =
        outcome.stderr.lines().filter(|line| line.contains("warning") || line.contains("error")).collect();
    assert_eq!(complaints.len(), 3, "{}", outcome.stderr);
    assert!(complaints[0].starts_with("llmdump: ") && complaints[0].contains("the name is null"));
}

#[test]
fn structs_from_a_later_header_work_until_they_use_a_new_field() {
    assert_eq!(
        Vec::from_iter(Outcome::of(&SHARED, "later_header", "LEVEL=1").dumps().into_keys()),
        ["inference/0/x.npy"]
    );
}

#[test]
fn pins_facts_and_status() {
    let outcome = Outcome::of(&SHARED, "pins_and_status", "");
    outcome.assert_dumps(&[("inference/0/kept.txt", "1"), ("inference/1/second.txt", "3")]);
    assert_eq!(outcome.entry("second")["sequence"], 1);
    assert!(outcome.index().contains(&json!({"fact": "runtime", "value": "test"})));
    assert_eq!(outcome.index().last(), Some(&json!({"end": true})));
}

#[test]
fn the_inlined_gate_follows_the_property() {
    for program in [&STATIC, &SHARED] {
        Outcome::of(program, "switched_while_running", "PROPS=props").assert_dumps(&[
            ("inference/1/x.txt", "1"),
            ("inference/2/x.txt", "2"),
            ("inference/2/chunk_0/cache_outputs/x.txt", "2"),
            ("prompt/x.txt", "4"),
        ]);
    }
}

#[test]
fn off_skips_arguments_and_leaves_nothing() {
    Outcome::of(&SHARED, "off_skips_arguments", "").assert_left_nothing();
    Outcome::of(&SHARED, "forms", "").assert_left_nothing();
}

#[test]
fn disabled_needs_no_library_and_ignores_the_level() {
    let disabled = program("dump.c", "c99", Link::Disabled);
    for scenario in ["forms", "tensors", "off_skips_arguments"] {
        Outcome::of(&disabled, scenario, "LEVEL=2").assert_left_nothing();
    }
}

#[test]
fn a_log_callback_may_dump() {
    let outcome = Outcome::of(&SHARED, "log_callback", "LEVEL=1 ECHO=3");
    let heard = |level, words| outcome.stdout.lines().any(|line| line.starts_with(level) && line.contains(words));
    assert!(heard("3 ", "answer") && heard("2 ", "the name is null"), "{}", outcome.stdout);
    assert!(!outcome.stdout.contains("unheard") && outcome.stderr.contains("unheard"));
    assert!(String::from_utf8_lossy(&outcome.dumps()["inference/0/log.txt"]).contains("the name is null"));
}

#[test]
fn threads_keep_their_own_positions_and_messages() {
    let dumps = Outcome::of(&SHARED, "threads", "LEVEL=1").dumps();
    assert_eq!(dumps.len(), 40 * 20);
    for (path, content) in dumps {
        assert!(path.ends_with(&format!("/chunk_{}/x.txt", str::from_utf8(&content).unwrap())), "{path}");
    }
}
