//! The examples of docs/c-api.md, docs/mediatek.md and `examples/`.

use std::path::Path;

use crate::outcome::Outcome;
use crate::toolchain::{CRATE, Link, MANUAL, Program};

const MEDIATEK: &str = include_str!("../../../../docs/mediatek.md");

/// Runs each example in `language`, which must print the `text` block that follows it.
fn check_examples(page: &str, language: &str, standard: &str) {
    let blocks: Vec<_> = page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap()).collect();
    let examples: Vec<_> = (0..blocks.len()).filter(|&index| blocks[index].0 == language).collect();
    assert!(!examples.is_empty());
    let source = Path::new(env!("CARGO_TARGET_TMPDIR")).join("example").with_extension(language);
    for index in examples {
        let code = blocks[index].1;
        std::fs::write(&source, code).unwrap();
        let outcome = Outcome::of(&Program::compile(&source, standard, Link::Shared, &[]), "", "LEVEL=2");
        // An example that prints nothing is followed by the files that it dumps.
        let files = || outcome.dumps().into_keys().map(|file| file + "\n").collect();
        let shown = if outcome.stdout.is_empty() { files() } else { outcome.stdout.clone() };
        assert_eq!(blocks[index + 1], ("text", &*shown), "{code}");
    }
}

#[test]
fn c_examples_do_what_the_manual_shows() {
    check_examples(MANUAL, "c", "c99");
}

#[test]
fn cpp_examples_do_what_the_manual_shows() {
    check_examples(MANUAL, "cpp", "c++11");
    check_examples(MEDIATEK, "cpp", "c++11");
}

#[test]
fn example_files_print_what_they_say() {
    for (name, standard) in [("errors.c", "c99"), ("libraries.c", "c99"), ("contexts.cpp", "c++11")] {
        let source = Path::new(CRATE).join("examples").join(name);
        let code = std::fs::read_to_string(&source).unwrap();
        let shown: String = code.split_inclusive('\n').filter_map(|line| line.strip_prefix("//> ")).collect();
        assert_eq!(Outcome::of(&Program::compile(&source, standard, Link::Shared, &[]), "", "LEVEL=2").stdout, shown);
    }
}
