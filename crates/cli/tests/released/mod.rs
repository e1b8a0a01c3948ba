//! The lists of what the tool has promised, one `name: what it is` a line.

use std::collections::BTreeMap;

pub type List = BTreeMap<String, String>;

pub fn parse(text: &str) -> List {
    let lines = text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let split = |line: &str| line.split_once(": ").map(|(name, what)| (name.into(), what.into()));
    lines.map(|line| split(line).unwrap_or_else(|| panic!("`{line}` is not `name: what it is`"))).collect()
}

/// Fails unless the tool offers exactly what `file` lists.
#[track_caller]
pub fn assert_kept(file: &str, released: &List, found: &List) {
    let mut complaint = String::new();
    for (name, was) in released {
        match found.get(name) {
            None => complaint += &format!("  `{name}` is gone\n"),
            Some(now) if now != was => complaint += &format!("  `{name}` was `{was}`, and is now `{now}`\n"),
            Some(_) => {}
        }
    }
    if !complaint.is_empty() {
        complaint.insert_str(0, "This breaks scripts that rely on a released llmdump. Keep what they use:\n");
    }
    let new = found.iter().filter(|(name, _)| !released.contains_key(*name));
    let new: String = new.map(|(name, what)| format!("{name}: {what}\n")).collect();
    if !new.is_empty() {
        complaint +=
            &format!("These are new. Document them, and promise them in crates/cli/tests/released/{file}:\n{new}");
    }
    assert!(complaint.is_empty(), "\n{complaint}");
}
