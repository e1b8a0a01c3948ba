//! Builds the library, and C and C++ programs against it, as docs/c-api.md tells users to.
//!
//! `CC`, `CXX`, `CFLAGS` and `CXXFLAGS` choose the compilers. `LLMDUMP_TEST_BUILD` picks the library
//! (`debug`, `release` or `minimal`), and `LLMDUMP_TEST_RUNNER` is put before each program, for valgrind.

use std::ffi::OsStr;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::OnceLock;

pub const CRATE: &str = env!("CARGO_MANIFEST_DIR");
pub const MANUAL: &str = include_str!("../../../../docs/c-api.md");

pub const WARNINGS: &str = "-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wundef -Werror";

#[derive(Clone, Copy, Hash)]
pub enum Link {
    Static,
    Shared,
    /// `-DLLMDUMP_DISABLE`, and no library.
    Disabled,
}

pub fn build() -> String {
    std::env::var("LLMDUMP_TEST_BUILD").unwrap_or(if cfg!(debug_assertions) { "debug" } else { "release" }.into())
}

pub fn is_minimal() -> bool {
    build() == "minimal"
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
        let scratch = Path::new(env!("CARGO_TARGET_TMPDIR"));
        // The slow builds go where a user's would, to be made once. The debug one would disturb the outer cargo's.
        let (arguments, target) = match &*build() {
            "debug" => ("", scratch.join("capi")),
            "release" => ("--release", scratch.parent().unwrap().into()),
            "minimal" => ("--profile minimal --no-default-features", scratch.parent().unwrap().into()),
            other => panic!("LLMDUMP_TEST_BUILD names no build: {other}"),
        };
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["build", "--quiet", "-p", "llmdump-capi", "--target-dir"]).arg(&target);
        succeed(cargo.args(arguments.split_whitespace()).current_dir(CRATE).env_remove("CARGO_BUILD_TARGET"));
        target.join(build())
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

/// The compiler and its options. C++ is built as the MediaTek SDK is.
fn compiler(standard: &str) -> Vec<String> {
    let (mut words, flags, own) = match standard.starts_with("c++") {
        true => {
            (words_of("CXX", "c++"), words_of("CXXFLAGS", ""), "-fno-exceptions -fno-rtti -fvisibility-inlines-hidden")
        }
        false => (words_of("CC", "cc"), words_of("CFLAGS", ""), ""),
    };
    words.extend(flags);
    let options = format!("{own} {WARNINGS} -std={standard} -fvisibility=hidden -pthread");
    words.extend(options.split_whitespace().map(String::from));
    words
}

/// A folder in the tests' scratch space that depends only on `key`.
fn place_for(key: impl Hash) -> PathBuf {
    let mut hasher = DefaultHasher::new();
    key.hash(&mut hasher);
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("capi/programs/{:x}", hasher.finish()));
    std::fs::create_dir_all(&folder).unwrap();
    folder
}

/// Runs a compiler. Its output is renamed into place, since another test may be using the last one.
fn make(output: &Path, compiler: &mut Command) {
    let fresh = tempfile::NamedTempFile::new_in(output.parent().unwrap()).unwrap().into_temp_path();
    succeed(compiler.arg("-o").arg(&fresh));
    fresh.persist(output).unwrap();
}

/// Compiles `source`, unless a run against another build of the library has compiled the very same text.
fn object(source: &Path, compiler: &[String]) -> PathBuf {
    let text = succeed(command_of(compiler).arg("-E").arg(source)).stdout;
    let object = place_for((text, compiler)).join("object.o");
    if !object.exists() {
        make(&object, command_of(compiler).arg("-c").arg(source));
    }
    object
}

/// A compiled program, or shared library.
pub struct Program {
    pub path: PathBuf,
}

impl Program {
    /// `standard` is such as `c99` or `c++11`.
    pub fn compile(source: &Path, standard: &str, link: Link, flags: &[&str]) -> Self {
        let all_flags = Vec::from_iter(flags.iter().map(|&flag| flag.into()).chain(documented_flags(link)));
        let for_compiling = |flag: &&String| ["-I", "-D", "-O", "-f"].iter().any(|start| flag.starts_with(start));
        let mut compiling = compiler(standard);
        compiling.extend(all_flags.iter().filter(for_compiling).cloned());
        let path = place_for((source.file_name(), standard, link, flags, build())).join(source.file_stem().unwrap());
        make(&path, command_of(&compiler(standard)).arg(object(source, &compiling)).args(all_flags));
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
