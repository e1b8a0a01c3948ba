//! Printing, templates and model folders.

use std::sync::LazyLock;

use serde_json::json;

use crate::outcome::{Outcome, program};
use crate::toolchain::{Link, Program, is_minimal};

static C: LazyLock<Program> = LazyLock::new(|| program("libraries.c", "c99", Link::Shared));

const METADATA: &str = r#"{"Requirements": {"TargetDeviceType": "GPU"}, "Model": {"Inputs": [{"shape": [null, 8]}]}}"#;

pub fn folder_of_models() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("model")).unwrap();
    for (file, content) in
        [("model/a.params", "weights"), ("model/a.meta", METADATA), ("empty.gguf", ""), ("broken.meta", "{")]
    {
        std::fs::write(folder.path().join(file), content).unwrap();
    }
    folder
}

#[test]
fn templates_expand_whole_or_not_at_all() {
    let outcome = Outcome::of(&C, "templates", "WORD=set");
    let made: Vec<_> = outcome.folder.path().read_dir().unwrap().map(|entry| entry.unwrap().file_name()).collect();
    assert_eq!(made, ["made"]);
}

#[test]
fn metadata_and_demangling_work_or_are_unsupported() {
    Outcome::within(folder_of_models(), &C, if is_minimal() { "minimal_build" } else { "full_build" }, "");
}

/// The run against the minimal library skips these by name.
mod full_build {
    use super::*;

    #[test]
    fn printing_into_a_buffer_a_sink_and_a_string() {
        Outcome::of(&C, "printing", "").assert_left_nothing();
        Outcome::of(&crate::contexts::CPP, "printing", "").assert_left_nothing();
    }

    #[test]
    fn a_run_records_the_model_that_c_identifies() {
        let outcome = Outcome::within(folder_of_models(), &C, "models", "LEVEL=1");
        assert!(outcome.stdout.contains("a.params 7\n"));
        let fingerprint = outcome.stdout.lines().find_map(|line| line.strip_prefix("fingerprint ")).unwrap();
        assert!(outcome.index().contains(&json!({"fact": "model.fingerprint", "value": fingerprint})));
    }

    #[test]
    fn the_header_has_every_backend_under_its_code() {
        let header = include_str!("../../include/llmdump.h").to_lowercase();
        let defined: Vec<_> = header.lines().filter_map(|line| line.strip_prefix("#define llmdump_backend_")).collect();
        assert_eq!(Vec::from_iter(Outcome::of(&C, "backend_names", "").stdout.lines()), defined);
    }
}
