//! Paths as text. Both separators count on every platform, since a model may come from another.

const SEPARATORS: [char; 2] = ['/', '\\'];

/// The last name in `path`, after one trailing separator is dropped. A lone separator is its own name.
///
/// ```
/// assert_eq!(llmdump::model::base_name("a/b/"), "b");
/// ```
pub fn base_name(path: &str) -> &str {
    match path.strip_suffix(SEPARATORS) {
        Some("") => path,
        trimmed => trimmed.unwrap_or(path).rsplit(SEPARATORS).next().unwrap_or_default(),
    }
}

/// What comes before the last separator, or `""` if there is none.
///
/// ```
/// assert_eq!(llmdump::model::parent_folder("a/b"), "a");
/// ```
pub fn parent_folder(path: &str) -> &str {
    path.rsplit_once(SEPARATORS).map_or("", |(parent, _)| parent)
}

/// The drive, such as `C:` or `""`, and the rest of `path`.
///
/// ```
/// assert_eq!(llmdump::model::split_drive(r"C:\m"), ("C:", r"\m"));
/// ```
pub fn split_drive(path: &str) -> (&str, &str) {
    let has_drive = matches!(path.as_bytes(), [letter, b':', ..] if letter.is_ascii_alphabetic());
    path.split_at(if has_drive { 2 } else { 0 })
}

/// The entries of a list that `:` separates, without the empty ones.
///
/// An entry that starts like `C:\` keeps its colon. `C:/` could be the two entries `C` and `/`, so it
/// keeps its colon only in a list that starts with a drive.
///
/// ```
/// assert_eq!(llmdump::model::split_paths(r"lib::C:\m").collect::<Vec<_>>(), ["lib", r"C:\m"]);
/// ```
pub fn split_paths(list: &str) -> impl Iterator<Item = &str> + Clone {
    let starts_with_drive = |path: &str, separators: &[char]| {
        let (drive, rest) = split_drive(path);
        !drive.is_empty() && rest.starts_with(separators)
    };
    let after_drive: &[char] = if starts_with_drive(list, &SEPARATORS) { &SEPARATORS } else { &['\\'] };
    let mut rest = list;
    core::iter::from_fn(move || {
        rest = rest.trim_start_matches(':');
        let drive = if starts_with_drive(rest, after_drive) { 2 } else { 0 };
        let entry;
        (entry, rest) = rest.split_at(rest[drive..].find(':').map_or(rest.len(), |colon| drive + colon));
        (!entry.is_empty()).then_some(entry)
    })
}
