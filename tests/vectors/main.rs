//! Runs every case in the folder that `LLMDUMP_VECTORS` names, and lists the ids that fail.

mod artifacts;
mod dump;
mod format;
mod template;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use serde_json::Value;

/// Checks that `run` gives `expect` for each case of `file`.
fn check(file: &str, run: impl Fn(&Value) -> Value) {
    check_with(file, |case| {
        let found = run(case);
        if found == case["expect"] { Ok(()) } else { Err(format!("expected {}, found {found}", case["expect"])) }
    });
}

/// Checks that `passes` accepts each case of `file`.
fn check_with(file: &str, passes: impl Fn(&Value) -> Result<(), String>) {
    let default = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/vectors");
    let path = std::env::var_os("LLMDUMP_VECTORS").map_or(default, PathBuf::from).join(file);
    let text = std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    let cases: Vec<Value> =
        text.lines().filter(|line| !line.trim().is_empty()).map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(!cases.is_empty(), "{} has no cases", path.display());
    let failures: Vec<String> = cases
        .iter()
        .filter_map(|case| {
            let why = catch_unwind(AssertUnwindSafe(|| passes(case))).unwrap_or(Err("panicked".into())).err()?;
            Some(format!("{}: {why}", case["id"].as_str().unwrap()))
        })
        .collect();
    assert!(failures.is_empty(), "{} of {} cases failed:\n{}", failures.len(), cases.len(), failures.join("\n"));
}
