//! The library's structure, as docs/architecture.md states it.

use std::fs;
use std::path::{Path, PathBuf};

/// The modules of `src/`. Each may use only those before it.
const ORDER: [&str; 12] = [
    "value", "platform", "text", "print", "template", "settings", "context", "model", "store", "dumper", "global",
    "private",
];

struct Source {
    /// Relative to `src/`.
    path: PathBuf,
    /// Without comments, whose links may point anywhere, and without the unit tests at its end.
    code: String,
}

impl Source {
    fn module(&self) -> &str {
        self.path.iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs")
    }
}

fn sources() -> Vec<Source> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (mut pending, mut found) = (vec![root.clone()], Vec::new());
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|extension| extension == "rs") && path != root.join("lib.rs") {
            let text = fs::read_to_string(&path).unwrap();
            let lines = text.lines().take_while(|line| *line != "mod tests {");
            let code = lines.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n");
            found.push(Source { path: path.strip_prefix(&root).unwrap().into(), code });
        }
    }
    assert!(found.len() > ORDER.len());
    found
}

#[test]
fn each_module_uses_only_those_before_it() {
    for source in sources() {
        let own = ORDER.iter().position(|module| *module == source.module());
        let allowed = &ORDER[..=own.unwrap_or_else(|| panic!("{:?} has no place in ORDER", source.path))];
        // A macro's `$crate` is expanded in the caller's code.
        for rest in source.code.replace("$crate::", "").split("crate::").skip(1) {
            let used = rest.split(|letter: char| !letter.is_alphanumeric() && letter != '_').next().unwrap();
            assert!(allowed.contains(&used), "{:?} uses crate::{}", source.path, rest.lines().next().unwrap());
        }
        let way_out = "super::".repeat(source.path.iter().count() - usize::from(source.path.ends_with("mod.rs")));
        assert!(!source.code.contains(&way_out), "{:?} leaves its module through {way_out}", source.path);
    }
}

#[test]
fn only_the_platform_layer_knows_the_operating_system() {
    for source in sources().iter().filter(|source| source.module() != "platform") {
        for line in source.code.lines() {
            let has = |signs: &[&str]| signs.iter().any(|sign| line.contains(sign));
            let chooses = has(&["cfg"]) && has(&["target_os", "unix", "windows"]);
            assert!(!chooses && !has(&["libc::", "ndk_sys::", "android_logger::"]), "{:?}: {line}", source.path);
        }
    }
}

/// `lib.rs` denies `unsafe`, so these are all its places but the platform layer.
#[test]
fn unsafe_is_allowed_only_for_views_of_numbers_and_the_vector_kernels() {
    let allowing = sources().into_iter().filter(|source| source.code.contains("unsafe_code"));
    let mut paths: Vec<_> = allowing.map(|source| source.path).collect();
    paths.sort();
    assert_eq!(paths, ["value/dtype.rs", "value/summary/mod.rs"].map(PathBuf::from));
}
