//! Builds the library, and C and C++ programs against it, as docs/c-api.md tells users to.
//!
//! `CC`, `CXX`, `CFLAGS` and `CXXFLAGS` choose the compilers. `LLMDUMP_TEST_BUILD=minimal` picks the
//! minimal library, and `LLMDUMP_TEST_RUNNER` is put before each program, for valgrind.

use std::ffi::OsStr;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::OnceLock;

pub const CRATE: &str = env!("CARGO_MANIFEST_DIR");
pub const MANUAL: &str = include_str!("../../../../docs/c-api.md");

const WARNINGS: &str = "-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wundef -Werror";

#[derive(Clone, Copy, Hash)]
pub enum Link {
    Static,
    Shared,
    /// `-DLLMDUMP_DISABLE`, and no library.
    Disabled,
}

pub fn is_minimal() -> bool {
    std::env::var("LLMDUMP_TEST_BUILD").is_ok_and(|build| build == "minimal")
}

/// Runs a command that must succeed.
#[track_caller]
pub fn succeed(command: &mut Command) -> Output {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}\n{}", output.status, String::from_utf8_lossy(&output.stderr));
    output
}

/// The folder with libllmdump.a and libllmdump.so. Cargo does not build those for a test, so this does.
pub fn library_folder() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| {
        let (arguments, folder) = match (is_minimal(), cfg!(debug_assertions)) {
            (true, _) => ("--profile minimal --no-default-features", "minimal"),
            (false, true) => ("", "debug"),
            (false, false) => ("--release", "release"),
        };
        // A folder of its own, since the outer cargo may be building for another target.
        let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("capi");
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["build", "--quiet", "-p", "llmdump-capi", "--target-dir"]).arg(&target);
        succeed(cargo.args(arguments.split_whitespace()).current_dir(CRATE).env_remove("CARGO_BUILD_TARGET"));
        target.join(folder)
    })
}

fn words_of(variable: &str, default: &str) -> Vec<String> {
    std::env::var(variable).unwrap_or(default.into()).split_whitespace().map(String::from).collect()
}

fn command_of(words: &[String]) -> Command {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    command
}

/// The flags after the source file in the manual's command for `link`.
fn documented_flags(link: Link) -> Vec<String> {
    let label = match link {
        Link::Static => "# static",
        Link::Shared => "# shared",
        Link::Disabled => "# compiled away",
    };
    let command = MANUAL.lines().find_map(|line| line.strip_suffix(label)).expect(label);
    let flags = command.split_whitespace().skip_while(|word| *word != "main.c").skip(1);
    let library = || library_folder().to_str().unwrap();
    let include = format!("{CRATE}/include");
    flags
        .map(
            |flag| if flag.contains("$LIB") { flag.replace("$LIB", library()) } else { flag.replace("$INC", &include) },
        )
        .collect()
}

/// A compiled program, or shared library.
pub struct Program {
    pub path: PathBuf,
}

impl Program {
    /// `standard` is such as `c99` or `c++11`. C++ is built as the MediaTek SDK is.
    pub fn compile(source: &Path, standard: &str, link: Link, flags: &[&str]) -> Self {
        // Named after how it is built, so that the next run replaces it.
        let mut variant = DefaultHasher::new();
        (source.file_name(), standard, link, flags).hash(&mut variant);
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("capi/programs/{:x}", variant.finish()));
        std::fs::create_dir_all(&folder).unwrap();
        let path = folder.join(source.file_stem().unwrap());
        let is_cpp = standard.starts_with("c++");
        let mut compiler = command_of(&if is_cpp { words_of("CXX", "c++") } else { words_of("CC", "cc") });
        compiler.args(words_of(if is_cpp { "CXXFLAGS" } else { "CFLAGS" }, ""));
        if is_cpp {
            compiler.args(["-fno-exceptions", "-fno-rtti", "-fvisibility-inlines-hidden"]);
        }
        compiler.args(WARNINGS.split(' ')).args([&format!("-std={standard}"), "-fvisibility=hidden", "-pthread"]);
        // Renamed into place, since another test process may be running the last build.
        let fresh = tempfile::NamedTempFile::new_in(&folder).unwrap().into_temp_path();
        succeed(compiler.arg("-o").arg(&fresh).arg(source).args(flags).args(documented_flags(link)));
        fresh.persist(&path).unwrap();
        Self { path }
    }

    /// A command that runs it in `folder`, with none of the user's own settings.
    pub fn command(&self, folder: &Path, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Command {
        let mut words = words_of("LLMDUMP_TEST_RUNNER", "");
        words.push(self.path.to_str().unwrap().into());
        let mut command = command_of(&words);
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("LLMDUMP_")) {
            command.env_remove(name);
        }
        // Cargo's search path holds other builds of libllmdump.so.
        command.args(arguments).current_dir(folder).env_remove("LD_LIBRARY_PATH");
        command
    }
}
