//! Every exported function, where a runtime would least like it to fail. CI runs these under valgrind too.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use crate::libraries::folder_of_models;
use crate::outcome::{Outcome, program};
use crate::released::exports;
use crate::toolchain::{Link, Program, build, is_minimal};

static C: LazyLock<Program> = LazyLock::new(|| program("every_function.c", "c99", Link::Shared));

/// Runs a scenario, and checks that each of `callers` called all of exports.txt, which tells what this build lacks.
fn check(scenario: &str, settings: &str, callers: usize) {
    let build = if build() == "debug" { "UNOPTIMISED=1" } else { "" };
    let outcome = Outcome::within(folder_of_models(), &C, scenario, &format!("LEVEL=2 ECHO=2 {build} {settings}"));
    let mut calls = BTreeMap::<_, BTreeSet<_>>::new();
    for (caller, call) in outcome.stdout.lines().map(|line| line.split_once(' ').unwrap()) {
        calls.entry(caller).or_default().insert(call.to_string());
    }
    let functions = exports().into_iter().filter(|export| export.0 != "llmdump_gate");
    let expected: BTreeSet<_> = functions
        .map(|(name, needs_full)| format!("{name} {}", if needs_full && is_minimal() { "unsupported" } else { "ok" }))
        .collect();
    assert_eq!(calls.len(), callers);
    for made in calls.values() {
        assert_eq!(Vec::from_iter(made.symmetric_difference(&expected)), [""; 0]);
    }
}

#[test]
fn from_several_threads_with_64_kib_stacks() {
    check("threads", "FORMAT=tree", 4);
    check("threads", "FORMAT=recording DATA=nan", 4);
}

#[test]
fn from_inside_the_log_callback_on_a_64_kib_stack() {
    check("log_callback", "FORMAT=tree", 1);
    check("log_callback", "FORMAT=recording", 1);
    // Without optimisation, opening a run in parts takes a few KiB more than is left here.
    if build() != "debug" {
        check("log_callback", "FORMAT=tree KEEP=last", 1);
        check("log_callback", "FORMAT=recording KEEP=last", 1);
    }
}
