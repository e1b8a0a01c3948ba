//! `llmdump diagnose`, with a script in Python's place.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::page::page_data;
use crate::support::{Desk, Outcome};

const BIN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/tool/json/bin");

/// Python will give diagnosis.json, with `changes` in place of its keys.
fn with_document(changes: Value) -> Desk {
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

fn diagnose(desk: &Desk, arguments: &str) -> Outcome {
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
    diagnose(
        &desk,
        "--weights=-w --map=-m --torch-device=-d --describe=--advise --sequence 2 --advise -- -run --model",
    );
    let passed = fs::read_to_string(desk.path("arguments")).unwrap().replace('\n', " ");
    assert_eq!(
        passed,
        "--weights=-w --map=-m --torch-device=-d --describe=--advise --sequence=2 --advise -- -run --model "
    );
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

#[test]
fn the_text_says_where_then_what_to_look_at_then_why() {
    let text = diagnose(&with_document(json!({})), "run model").stdout;
    let text = text.split(' ').filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    let mut rest = text.strip_prefix("Diverged: the run first goes wrong in layers 2-3.\n").expect(&text);
    for part in [
        "look at where `rope_theta` is read",
        "cause RoPE's base is 10,000, not 100,000 (confirmed)",
        r#"tokens "=1+1" "\u{1b}[2J""#,
        "the ids are one too high (not confirmed)",
        r#"the run went on " three""#,
        "likeliest 75% of the time",
        "tokens passed",
        "weights not checked",
        "layers failed",
        "head passed",
        "sampler failed",
        r"--tensor-type '^blk\.3\.ffn_down=q8_0'",
        "noise the error that rounding alone causes",
    ] {
        rest = rest.split_once(part).unwrap_or_else(|| panic!("{part:?} in {text}")).1;
    }
    assert!(!text.contains('\x1b'));
}

#[test]
fn a_match_says_what_it_would_have_seen_and_draws_nothing_as_wrong() {
    let desk = with_document(json!({"verdict": "match", "first": null, "also": []}));
    diagnose(&desk, "run model --html page.html").prints(&["by 0.40% or more (1.0% in layers 0-1)"]);
    assert_eq!(page_data(&desk)["chart"]["rows"][1]["mark"], "over");
    assert!(!page_data(&desk)["chart"].to_string().contains("wrong"));
}

#[test]
fn a_stage_in_doubt_has_not_passed() {
    let stages =
        json!([{"stage": "layer", "text": "Replayed.", "is_in_doubt": true}, {"stage": "head", "text": "Right."}]);
    let reasons = json!([{"code": "late_start", "text": "the run starts late"}]);
    let changes =
        json!({"verdict": "inconclusive", "first": null, "also": [], "reasons": reasons, "view": {"stages": stages}});
    let text = diagnose(&with_document(changes), "run model").stdout;
    assert!(text.starts_with("Cannot tell: the run starts late.\n") && !text.contains("would have been seen"));
    assert!(text.contains("cannot tell  Replayed.") && text.contains("passed       Right."), "{text}");
}

#[test]
fn the_chart_and_the_table_have_the_figure_of_the_evidence_and_a_formula_stays_text() {
    let desk = with_document(json!({}));
    diagnose(&desk, "run model --html page.html --csv table.csv");
    assert_eq!(page_data(&desk)["chart"]["rows"][1]["figures"], "7.5 (limit 1.25)");
    let table = fs::read_to_string(desk.path("table.csv")).unwrap();
    let wrong = r#""layer","layers 2-3",1,2,3,"wrong","replay",7.5,1.25,0.03,0.004,0.004,1,6,"""=1+1""",9.0"#;
    assert_eq!(table.lines().nth(2), Some(wrong));
    assert!(table.lines().all(|line| line.matches(',').count() == 15), "{table}");
}

#[test]
fn a_long_run_makes_a_short_page_that_keeps_its_one_wrong_token() {
    let row = |layer: u64| {
        let excess = |position| if (layer, position) == (300, 1234) { 9.0 } else { 1.0 };
        let cell = |position| json!({"position": position, "step": 0, "excess": excess(position), "limit": 3.0});
        let cells = Vec::from_iter((0..2000).step_by(if layer == 300 { 1 } else { 31 }).map(cell));
        json!({"label": format!("layer {layer}"), "cells": cells})
    };
    let view = json!({"rows": Vec::from_iter((0..400).map(row)), "texts": [["prompt", "é".repeat(1 << 20)]]});
    let desk = with_document(json!({"view": view}));
    assert!(diagnose(&desk, "run model --html page.html").stdout.len() < 5000);
    assert!(desk.path("page.html").metadata().unwrap().len() < 1 << 20);
    assert!(page_data(&desk)["chart"].to_string().contains(r#"["wrong",9.0,3.0,null,1234,"#));
}

#[test]
#[ignore = "needs python3 on the PATH; .ci/steps/70-diff.sh runs it"]
fn python_imports_nothing_from_the_current_folder() {
    let desk = with_document(json!({}));
    desk.write("site/llmdump/__init__.py", "");
    desk.write("site/llmdump_torch/__init__.py", "");
    desk.write("site/llmdump_torch/_diagnose/__main__.py", "import json; print(open('document.json').read())");
    for trap in ["json.py", "runpy.py", "llmdump_torch/__init__.py"] {
        desk.write(trap, "raise SystemExit('imported from the current folder')");
    }
    let mut command = command(&desk, "run model");
    let outcome = Outcome::of(command.env("LLMDUMP_PYTHON", "python3").env("PYTHONPATH", desk.path("site")));
    assert!(outcome.code == 1 && outcome.stdout.starts_with("Diverged"), "{outcome:#?}");
}
