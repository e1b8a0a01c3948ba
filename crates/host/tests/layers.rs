//! The library's structure, as docs/architecture.md states it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// The path of a module from the crate's root.
type Module = Vec<String>;

/// In each list, a module may use only those before it.
const ORDERS: [(&[&str], &[&str]); 2] = [
    (&[], &["words", "progress", "staging", "run", "inspect", "export", "device", "verdict", "compare"]),
    (&["compare"], &["limits", "math", "align", "infer", "measure", "signs", "judge", "cause", "report"]),
];

/// Each module's code, without comments, whose links may point anywhere, and without its unit tests.
fn sources() -> BTreeMap<Module, String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (mut pending, mut found) = (vec![root.clone()], BTreeMap::new());
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let name = path.strip_prefix(&root).unwrap().with_extension("");
            let parts = name.iter().map(|part| part.to_str().unwrap().to_owned());
            let text = fs::read_to_string(&path).unwrap();
            let lines = text.lines().take_while(|line| *line != "mod tests {");
            let code = lines.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n");
            found.insert(parts.filter(|part| part != "mod" && part != "lib").collect(), code);
        }
    }
    found
}

/// The paths that start with `crate::` or `super::`, from the root. One with braces gives each word in them.
fn paths_in(module: &Module, code: &str) -> Vec<Module> {
    let is_word = |letter: char| letter.is_alphanumeric() || letter == '_';
    let starts = code.match_indices("crate::").chain(code.match_indices("super::"));
    let mut paths = Vec::new();
    for (at, _) in starts.filter(|(at, _)| !code[..*at].ends_with(':')) {
        let (plain, rest) = code[at..].split_at(code[at..].find(|letter| !is_word(letter) && letter != ':').unwrap());
        let mut path = module.clone();
        for part in plain.split_terminator("::") {
            match part {
                "crate" => path.clear(),
                "super" => drop(path.pop()),
                _ => path.push(part.into()),
            }
        }
        let list = rest.strip_prefix('{').map_or("", |rest| rest.split(';').next().unwrap());
        paths.extend(list.split(|letter| !is_word(letter)).map(|word| [&path[..], &[word.into()]].concat()));
    }
    paths
}

/// For each folder, which of its modules uses which.
fn uses() -> BTreeMap<Module, BTreeSet<(String, String)>> {
    let (sources, mut uses) = (sources(), BTreeMap::<_, BTreeSet<_>>::new());
    for (module, code) in &sources {
        for path in paths_in(module, code) {
            let shared = module.iter().zip(&path).take_while(|(a, b)| a == b).count();
            if shared < module.len().min(path.len()) && sources.contains_key(&path[..=shared]) {
                uses.entry(path[..shared].to_vec()).or_default().insert((module[shared].clone(), path[shared].clone()));
            }
        }
    }
    uses
}

#[test]
fn data_flows_one_way() {
    let uses = uses();
    for (folder, order) in ORDERS {
        let place =
            |name: &str| order.iter().position(|it| *it == name).unwrap_or_else(|| panic!("{name} has no place"));
        for (user, used) in &uses[&folder.iter().map(|part| (*part).to_owned()).collect::<Module>()] {
            assert!(place(used) < place(user), "{user} uses {used}");
        }
    }
}

#[test]
fn no_modules_use_each_other() {
    for (folder, mut uses) in uses() {
        // Whatever uses nothing is in no cycle, and neither is a use of it.
        while let Some(free) = uses.iter().find(|(_, used)| uses.iter().all(|(user, _)| user != used)).cloned() {
            uses.remove(&free);
        }
        assert!(uses.is_empty(), "a cycle in {folder:?} among {uses:?}");
    }
}

#[test]
fn nothing_writes_to_a_terminal() {
    for (module, code) in sources() {
        assert!(!["println!", "print!", "io::stdout", "io::stderr"].iter().any(|it| code.contains(it)), "{module:?}");
    }
}
