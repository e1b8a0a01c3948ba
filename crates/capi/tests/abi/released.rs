//! What has been released stays as it is, and nothing is released without being pinned.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use crate::outcome::{Outcome, program, source};
use crate::toolchain::{CRATE, Link, WARNINGS, succeed};

const HEADER: &str = include_str!("../../include/llmdump.h");
const PINS: &str = include_str!("../programs/released.c");

/// Each symbol of exports.txt, and whether it works only in the full build.
pub fn exports() -> BTreeMap<&'static str, bool> {
    let lines = include_str!("../../exports.txt").lines().filter(|line| !line.starts_with('#'));
    lines.map(|line| line.strip_suffix(" full").map_or((line, false), |name| (name, true))).collect()
}

fn code_lines(source: &str) -> impl Iterator<Item = &str> {
    source.lines().filter(|line| !line.trim_start().starts_with("//"))
}

fn words<'a>(lines: impl Iterator<Item = &'a str>) -> BTreeSet<&'a str> {
    lines.flat_map(|line| line.split(|letter: char| !letter.is_alphanumeric() && letter != '_')).collect()
}

#[test]
fn c_layouts_codes_and_signatures_hold_in_the_full_build() {
    Outcome::of(&program("released.c", "c11", Link::Shared), "", "");
}

#[test]
#[ignore = "needs clang, or LLMDUMP_TEST_CLANG to name it; .ci/steps/40-capi.sh runs it"]
fn c_layouts_codes_and_signatures_hold_on_every_android_abi() {
    let clang = std::env::var("LLMDUMP_TEST_CLANG").unwrap_or("clang".into());
    for target in ["aarch64-linux-android", "armv7a-linux-androideabi", "x86_64-linux-android", "i686-linux-android"] {
        let mut compiler = Command::new(&clang);
        compiler.args(["-target", target, "-std=c11", "-ffreestanding", "-nostdlibinc", "-fsyntax-only"]);
        succeed(compiler.args(WARNINGS.split(' ')).arg(format!("-I{CRATE}/include")).arg(source("released.c")));
    }
}

#[test]
fn cpp_names_and_signatures_hold() {
    Outcome::of(&program("released.cpp", "c++11", Link::Shared), "", "").assert_left_nothing();
}

#[test]
fn every_public_name_of_the_header_is_pinned() {
    let pinned = words(code_lines(PINS));
    let undefined = words(HEADER.lines().filter(|line| line.starts_with("#undef")));
    let is_public = |name: &&str| {
        let lowercase = name.to_lowercase();
        lowercase.starts_with("llmdump_") && !lowercase.contains("private") && !undefined.contains(name)
    };
    let unpinned = words(code_lines(HEADER)).into_iter().filter(is_public).filter(|name| !pinned.contains(name));
    assert_eq!(Vec::from_iter(unpinned), ["LLMDUMP_DISABLE", "LLMDUMP_H"]);

    for definition in HEADER.split("\ntypedef struct ").skip(1) {
        let (name, rest) = definition.split_once(" {\n").unwrap();
        let fields = code_lines(rest).take_while(|line| !line.starts_with('}')).count();
        assert_eq!(PINS.matches(&format!("\nFIELD({name},")).count(), fields, "the fields of {name}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn the_shared_library_has_its_name_and_exports_just_the_listed_symbols() {
    let library = crate::toolchain::library_folder().join("libllmdump.so");
    let read = |tool, flags: &[&str]| String::from_utf8(succeed(Command::new(tool).args(flags).arg(&library)).stdout);
    let symbols = read("nm", &["--dynamic", "--defined-only"]).unwrap();
    let exported = BTreeSet::from_iter(symbols.lines().filter_map(|line| line.rsplit(' ').next()));
    let listed = BTreeSet::from_iter(exports().into_keys());
    assert_eq!(Vec::from_iter(exported.symmetric_difference(&listed)), [&""; 0], "see crates/capi/exports.txt");
    let dynamic = read("readelf", &["--dynamic"]).unwrap();
    assert!(dynamic.lines().any(|line| line.contains("(SONAME)") && line.ends_with("[libllmdump.so]")), "{dynamic}");
}

#[test]
fn the_header_numbers_each_plain_dtype_as_the_library_does() {
    let dtypes = (0..).map_while(llmdump::__private::plain_dtype).zip(1..);
    let expected = dtypes.map(|(dtype, number)| format!("{} {number}", dtype.to_string().to_uppercase()));
    let defined = HEADER.lines().filter_map(|line| line.strip_prefix("#define LLMDUMP_DTYPE_"));
    assert_eq!(Vec::from_iter(defined), Vec::from_iter(expected.chain(["GGML 254".into(), "OTHER 255".into()])));
}
