//! `llmdump diagnose`, with a script in Python's place.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Desk, Outcome};

const BIN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/tool/json/bin");

/// Python will give diagnosis.json, with `changes` in place of its keys.
pub fn with_document(changes: Value) -> Desk {
    let (desk, mut document) = (Desk::new(), serde_json::from_str::<Value>(include_str!("diagnosis.json")).unwrap());
    changes.as_object().unwrap().iter().for_each(|(key, value)| document[key] = value.clone());
    desk.write("document.json", document.to_string());
    desk
}

fn command(desk: &Desk, arguments: &str) -> Command {
    let mut command = desk.command(&format!("diagnose {arguments}"));
    command.env("LLMDUMP_PYTHON", format!("{BIN}/python3"));
    command
}

pub fn diagnose(desk: &Desk, arguments: &str) -> Outcome {
    Outcome::of(&mut command(desk, arguments))
}

#[test]
fn the_json_has_the_verdict_but_not_the_view() {
    for (verdict, code) in [("match", 0), ("diverged", 1), ("inconclusive", 3)] {
        let desk = with_document(json!({"verdict": verdict}));
        let outcome = diagnose(&desk, "run model --json");
        assert_eq!((outcome.code, outcome.stderr.as_str()), (code, "Replaying\n"));
        let mut given: Value = serde_json::from_slice(&fs::read(desk.path("document.json")).unwrap()).unwrap();
        given.as_object_mut().unwrap().remove("view");
        for (key, value) in
            [("fork", json!(null)), ("tolerance", json!(null)), ("unmatched", json!([])), ("pairs", json!([]))]
        {
            given[key] = value;
        }
        assert_eq!(serde_json::from_str::<Value>(&outcome.stdout).unwrap(), given);
    }
}

#[test]
fn a_value_that_starts_with_a_dash_stays_a_value() {
    let desk = with_document(json!({}));
    diagnose(&desk, "--weights=-w --map=-m --device=-d --describe=--advise --sequence 2 --advise -- -run --model");
    let passed = fs::read_to_string(desk.path("arguments")).unwrap().replace('\n', " ");
    assert_eq!(passed, "--weights=-w --map=-m --device=-d --describe=--advise --sequence=2 --advise -- -run --model ");
}

#[test]
fn python_is_the_named_one_or_else_that_on_the_path() {
    let desk = with_document(json!({}));
    let run = |named: &str, path: &str| {
        Outcome::of(command(&desk, "run model").env("LLMDUMP_PYTHON", named).env("PATH", path))
    };
    let path = format!("{BIN}:/usr/bin:/bin");
    assert_eq!(run("", &path).code, 1);
    run("false", &path).fails(&["tried false;", "pip install \"CLONE[torch]\""]);
    let none = run("", "/nowhere");
    none.fails(&["tried python3 and python;", "pip install \"CLONE[torch]\""]);
    assert_eq!(none.stderr.lines().count(), 1);
}

#[test]
fn a_python_that_fails_gives_no_verdict() {
    let desk = Desk::new();
    let refused = diagnose(&desk, "run model");
    assert!(refused.code == 2 && refused.stdout.is_empty() && !refused.stderr.contains("error:"), "{refused:#?}");
    // A traceback ends with 1, which would pass for a divergence.
    Outcome::of(command(&desk, "run model").env("STATUS", "1")).fails(&["ended without a verdict"]);
    desk.write("document.json", r#"{"verdict": "match"}"#);
    diagnose(&desk, "run model").fails(&["cannot read the verdict"]);
}
