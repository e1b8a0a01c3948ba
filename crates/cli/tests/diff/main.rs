//! `llmdump diff`, run as a user runs it.

mod alignment;
mod bad_input;
mod caches;
#[cfg(unix)]
mod diagnose;
mod faults;
mod model;
mod names;
mod no_match;
mod page;
mod redone;
mod strict;
#[allow(dead_code)]
#[path = "../tool/support.rs"]
mod support;

use serde_json::Value;
use support::Desk;

/// The JSON of `llmdump diff ARGUMENTS`, whose exit status must agree with `verdict`.
#[track_caller]
fn diff(desk: &Desk, arguments: &str, verdict: &str) -> Value {
    let outcome = desk.run(&format!("diff {arguments} --json"));
    let mut report: Value = serde_json::from_str(&outcome.stdout).unwrap_or_else(|_| panic!("{outcome:#?}"));
    let code = [("match", 0), ("diverged", 1), ("inconclusive", 3)].iter().find(|known| known.0 == verdict).unwrap().1;
    if (report["verdict"].as_str(), outcome.code) != (Some(verdict), code) {
        report["pairs"] = Value::Null;
        panic!("expected {verdict}, got exit status {} and {report}", outcome.code);
    }
    assert_eq!(report["first"].is_null(), verdict != "diverged");
    report
}

/// The step, chunk and name of the first wrong dump.
fn first(report: &Value) -> (u64, Option<u64>, &str) {
    let first = &report["first"];
    (first["step"].as_u64().unwrap(), first["chunk"].as_u64(), first["name"].as_str().unwrap())
}

/// The codes of a list of remarks.
fn codes(remarks: &Value) -> Vec<&str> {
    remarks.as_array().unwrap().iter().map(|remark| remark["code"].as_str().unwrap()).collect()
}

#[track_caller]
fn mentions(value: &Value, part: &str) {
    assert!(value.to_string().contains(part), "{part:?} in {value}");
}
