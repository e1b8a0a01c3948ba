//! Debug contexts, from C and C++.

use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::outcome::{Outcome, program, source};
use crate::toolchain::{Link, Program};

static C: LazyLock<Program> = LazyLock::new(|| program("contexts.c", "c99", Link::Shared));
pub static CPP: LazyLock<Program> = LazyLock::new(|| program("contexts.cpp", "c++11", Link::Shared));

/// The context that a dump should carry, if it began on the line of `file` that has `comment`.
fn context_at(id: u64, path: &str, file: &str, function: &str, comment: &str) -> Value {
    let text = std::fs::read_to_string(source(file)).unwrap();
    let line = 1 + text.lines().position(|line| line.ends_with(comment)).unwrap();
    json!({"id": id, "path": path, "file": source(file), "function": function, "line": line})
}

/// The stream's records in order, each with its name looked up.
fn records(outcome: &Outcome) -> Vec<Value> {
    let stream = std::fs::read(outcome.folder.path().join("contexts.json")).unwrap();
    let document: Value = serde_json::from_slice(&stream).unwrap();
    let mut records = document["contexts"].as_array().unwrap().clone();
    for record in &mut records {
        record["name"] = document["stringTable"][record["name"].as_u64().unwrap() as usize].clone();
        record.as_object_mut().unwrap().remove("location");
    }
    records
}

#[test]
fn c_scopes_reach_dumps_and_the_stream() {
    let outcome = Outcome::of(&C, "scopes", "LEVEL=1");
    let inner = context_at(2, "outer/inner", "contexts.c", "dump_in_a_scope", "// the line of \"inner\"");
    assert_eq!(outcome.entry("in_inner")["context"], inner);
    assert_eq!(outcome.entry("in_outer")["context"]["path"], "outer");
    assert_eq!(outcome.entry("in_none").get("context"), None);
    let mask = json!({"shape": [1, -576], "causal": true});
    let outer = json!({"id": 1, "layer": "runtime", "name": "outer", "mask": mask, "heads": 9, "piece": "a\u{fffd}"});
    assert_eq!(records(&outcome), [json!({"id": 2, "layer": "kernel", "name": "inner", "parentId": 1}), outer]);
}

#[test]
fn misuse_is_an_error_and_harms_no_other_dump() {
    let outcome = Outcome::of(&C, "misuse", "LEVEL=1");
    assert_eq!(outcome.entry("after_outer_ended")["context"]["path"], "first/<invalid>");
}

#[test]
fn a_sink_takes_the_stream() {
    let outcome = Outcome::of(&C, "sink", "");
    outcome.assert_left_nothing();
    let hex = outcome.stdout.lines().next().unwrap();
    let bytes: Vec<u8> =
        (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect();
    let document: Value = ciborium::from_reader(&bytes[..]).unwrap();
    let name = document["contexts"][0]["name"].as_u64().unwrap();
    assert_eq!(document["stringTable"][name as usize], "only");
}

#[test]
fn cpp_scopes_reach_their_own_thread_and_handles_reach_others() {
    for program in [&CPP, &program("contexts.cpp", "c++17", Link::Shared)] {
        let outcome = Outcome::of(program, "scopes", "LEVEL=1");
        let context = |name| outcome.entry(name)["context"].clone();
        let path = "model/a_name_in_a_temporary_7";
        let layer = context_at(2, path, "contexts.cpp", "scopes", "// the line of the layer");
        assert_eq!([context("through_mtk"), context("still_scoped")], [layer.clone(), layer]);
        let aside = json!({"id": 3, "path": "model/aside", "file": "model.py", "function": "forward", "line": 12});
        assert_eq!(context("explicit"), aside);
        assert_eq!(context("other_thread"), Value::Null);
        assert_eq!(context("by_handle")["path"], format!("{path}/queued"));
        assert_eq!(context("in_worker")["path"], format!("{path}/queued/worker"));

        let records = records(&outcome);
        assert_eq!(Vec::from_iter(records.iter().map(|record| &record["id"])), [3, 2, 1, 4]);
        assert_eq!(records[1]["name"], "a_name_in_a_temporary_7");
        assert_eq!(records[2]["mixed"], json!([1, -2.5, "three", false, u64::MAX, [0.5]]));
        assert_eq!(records[2]["nested"], json!({"shape": [1, 576], "more": {"k": "v"}}));
        assert_eq!(records[3]["parentId"], 2);
    }
}

#[test]
fn path_names_skip_empty_names() {
    Outcome::of(&CPP, "paths", "").assert_left_nothing();
}

#[test]
fn disabled_contexts_need_no_library() {
    for (file, standard) in [("contexts.c", "c99"), ("contexts.cpp", "c++11")] {
        Outcome::of(&program(file, standard, Link::Disabled), "scopes", "LEVEL=1").assert_left_nothing();
    }
}
