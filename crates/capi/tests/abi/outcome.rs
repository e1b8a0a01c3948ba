//! What a test program left behind.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::toolchain::{CRATE, Link, Program, succeed};

/// Compiles a file of tests/programs.
pub fn program(file: &str, standard: &str, link: Link) -> Program {
    Program::compile(&source(file), standard, link, &[])
}

pub fn source(file: &str) -> PathBuf {
    Path::new(CRATE).join("tests/programs").join(file)
}

/// Every file under `folder`, by its path from there.
pub fn files_under(folder: &Path) -> BTreeMap<String, Vec<u8>> {
    let mut files = BTreeMap::new();
    let mut pending = vec![folder.to_path_buf()];
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        } else if path.exists() {
            let name = path.strip_prefix(folder).unwrap().to_str().unwrap();
            files.insert(name.into(), std::fs::read(&path).unwrap());
        }
    }
    files
}

/// A run of a program that passed its own checks.
pub struct Outcome {
    pub folder: tempfile::TempDir,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// Runs one scenario in an empty folder. `settings` are such as `LEVEL=1 FORMAT=recording`.
    #[track_caller]
    pub fn of(program: &Program, scenario: &str, settings: &str) -> Self {
        Self::within(tempfile::tempdir().unwrap(), program, scenario, settings)
    }

    #[track_caller]
    pub fn within(folder: tempfile::TempDir, program: &Program, scenario: &str, settings: &str) -> Self {
        let mut command = program.command(folder.path(), scenario.split_whitespace());
        for (key, value) in settings.split_whitespace().map(|setting| setting.split_once('=').unwrap()) {
            command.env(format!("LLMDUMP_{key}"), value);
        }
        let output = succeed(&mut command);
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { folder, stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    /// The files of the dump folder, without `meta/`.
    pub fn dumps(&self) -> BTreeMap<String, Vec<u8>> {
        let mut files = files_under(&self.folder.path().join("llm_dump"));
        files.retain(|name, _| !name.starts_with("meta/"));
        files
    }

    #[track_caller]
    pub fn assert_dumps(&self, expected: &[(&str, &str)]) {
        let dumps = self.dumps();
        let found: BTreeMap<_, _> =
            dumps.iter().map(|(name, bytes)| (&**name, str::from_utf8(bytes).unwrap())).collect();
        assert_eq!(found, expected.iter().copied().collect());
    }

    #[track_caller]
    pub fn assert_left_nothing(&self) {
        assert_eq!(self.folder.path().read_dir().unwrap().count(), 0);
        assert_eq!(self.stderr, "");
    }

    pub fn index(&self) -> Vec<Value> {
        let text = std::fs::read_to_string(self.folder.path().join("llm_dump/meta/index.jsonl")).unwrap();
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The index's line for a dump.
    #[track_caller]
    pub fn entry(&self, name: &str) -> Value {
        self.index().into_iter().find(|line| line["dump"] == name).unwrap_or_else(|| panic!("no dump is called {name}"))
    }
}
