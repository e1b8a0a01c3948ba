//! llmdump/mtk/dump.h.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde_json::{Map, Value, json};

use crate::outcome::{Outcome, files_under, program, source};
use crate::toolchain::{CRATE, Link, Program, succeed};

static CPP11: LazyLock<Program> = LazyLock::new(|| program("mtk.cpp", "c++11", Link::Static));
static CPP17: LazyLock<Program> = LazyLock::new(|| program("mtk.cpp", "c++17", Link::Shared));

#[test]
fn call_sites_compile_unchanged() {
    for program in [&CPP11, &CPP17] {
        Outcome::of(program, "call_sites", "LEVEL=2").assert_dumps(&[
            ("prompt/text.txt", "Hello"),
            ("inference/2/chunk_5/cache_outputs/k.bin", "key"),
            ("inference/2/chunk_5/cache_outputs/v.txt", "-1"),
            ("inference/2/tokens.txt", "{1, -2}"),
            ("inference/2/built.txt", "2"),
            ("inference/2/explicit.txt", "7"),
            ("inference/2/braced.txt", "{3, 4}"),
            ("inference/2/response/piece_1.txt", "a literal"),
        ]);
    }
}

#[test]
fn each_argument_is_evaluated_once_and_no_string_is_built() {
    for scenario in ["arguments_once", "no_allocation"] {
        Outcome::of(&CPP11, scenario, "").assert_left_nothing();
        assert_eq!(Outcome::of(&CPP11, scenario, "LEVEL=2").dumps().len(), 4);
    }
}

#[test]
fn disabled_needs_no_library_and_still_evaluates_arguments() {
    let disabled = program("mtk.cpp", "c++11", Link::Disabled);
    for scenario in ["call_sites", "arguments_once"] {
        Outcome::of(&disabled, scenario, "LEVEL=2").assert_left_nothing();
    }
}

#[test]
fn each_thread_has_its_own_kind() {
    Outcome::of(&CPP17, "kinds_across_threads", "LEVEL=2").assert_dumps(&[
        ("inference/0/chunk_0/cache_outputs/kind.txt", "cache"),
        ("inference/0/response/kind.txt", "response"),
    ]);
}

#[test]
fn a_program_and_its_runtime_share_the_position_and_the_kind() {
    let source = source("mtk_runtime.cpp");
    let runtime = Program::compile(&source, "c++11", Link::Shared, &["-DBUILD_RUNTIME", "-shared", "-fPIC"]);
    // A program that was built with an earlier release shares the kind only under this name.
    assert!(holds(&std::fs::read(&runtime.path).unwrap(), "_ZZN7llmdump6detail10ThreadKind4typeEvE4last"));
    let program = Program::compile(&source, "c++11", Link::Shared, &[runtime.path.to_str().unwrap()]);
    Outcome::of(&program, "", "LEVEL=1")
        .assert_dumps(&[("inference/9/chunk_4/from_runtime.txt", "1"), ("inference/9/chunk_4/from_program.txt", "2")]);
}

fn holds(bytes: &[u8], text: &str) -> bool {
    bytes.windows(text.len()).any(|window| window == text.as_bytes())
}

#[test]
fn a_recording_ends_as_one_file_without_a_close() {
    for program in [&CPP11, &CPP17] {
        let files = Outcome::of(program, "exits_without_close", "LEVEL=1 FORMAT=recording").dumps();
        assert_eq!(Vec::from_iter(files.keys()), ["recording.llmdump"]);
        let recording = &files["recording.llmdump"];
        assert!(holds(recording, "the text of step 0") && holds(recording, "the text of step 2"));
        assert!(recording.len() < 2048, "the recording has slack: {} bytes", recording.len());
    }
}

#[test]
fn a_dump_from_a_static_destructor_joins_the_run() {
    let files = Outcome::of(&CPP11, "dumps_while_exiting", "LEVEL=1 FORMAT=recording").dumps();
    assert_eq!(Vec::from_iter(files.keys()), ["recording.llmdump"]);
    assert!(["the text of step 0", "from a destructor"].iter().all(|text| holds(&files["recording.llmdump"], text)));
}

#[test]
fn vectors_pass_as_cpp11() {
    check_vectors("c++11");
}

#[test]
fn vectors_pass_as_cpp17() {
    check_vectors("c++17");
}

fn check_vectors(standard: &str) {
    // A relative folder is meant from the workspace, as it is for the library's own runner.
    let folder = std::env::var_os("LLMDUMP_VECTORS").map_or("tests/vectors".into(), PathBuf::from);
    let text = std::fs::read_to_string(Path::new(CRATE).join("../..").join(folder).join("dump.jsonl")).unwrap();
    let cases: Vec<Value> = serde_json::Deserializer::from_str(&text).into_iter().map(Result::unwrap).collect();
    assert!(!cases.is_empty());
    let program = program("vectors.cpp", standard, Link::Shared);
    let failures: Vec<String> = cases
        .iter()
        .map(|case| (case, run_case(&program, case)))
        .filter(|(case, found)| *found != case["expect"])
        .map(|(case, found)| format!("{}: expected {}, found {found}", case["id"], case["expect"]))
        .collect();
    assert!(failures.is_empty(), "{} of {} cases failed:\n{}", failures.len(), cases.len(), failures.join("\n"));
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// An op as vectors.cpp reads it.
fn op_line(op: &Value) -> String {
    let word = |key: &str| op[key].as_str().map(String::from);
    let text = |key: &str| word(key).map(|text| format!("x{}", hex(text.as_bytes())));
    let numbers = op.get("value").into_iter().chain(op["values"].as_array().into_iter().flatten());
    let words =
        [word("op"), word("type"), text("name"), text("text"), word("hex").map(|hex| format!("x{hex}")), word("dtype")];
    Vec::from_iter(words.into_iter().flatten().chain(numbers.map(Value::to_string))).join(" ") + "\n"
}

fn run_case(program: &Program, case: &Value) -> Value {
    let folder = tempfile::tempdir().unwrap();
    let ops = folder.path().join("ops.txt");
    std::fs::write(&ops, String::from_iter(case["ops"].as_array().unwrap().iter().map(op_line))).unwrap();
    let mut command = program.command(folder.path(), [""; 0]);
    let output = succeed(command.envs(case["level"].as_str().map(|level| ("LLMDUMP_LEVEL", level))));
    std::fs::remove_file(ops).unwrap();

    let results: Vec<_> = str::from_utf8(&output.stdout).unwrap().lines().collect();
    let should_dump: Vec<bool> = results.iter().filter_map(|result| result.parse().ok()).collect();
    let refused: Vec<_> = (0..results.len()).filter(|&op| results[op] == "refused").collect();
    let mut files = Map::new();
    for (path, bytes) in files_under(folder.path()).into_iter().filter(|file| !file.0.starts_with("llm_dump/meta/")) {
        let content = if path.ends_with(".bin") { hex(&bytes) } else { String::from_utf8(bytes).unwrap() };
        files.insert(path.strip_prefix("llm_dump/").map_or(format!("../{path}"), String::from), content.into());
    }
    json!({"files": files, "should_dump": should_dump, "refused": refused})
}
