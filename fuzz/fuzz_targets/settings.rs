//! Each setting's values, the filters, and the settings file as the library reads it and the tool edits it.

#![no_main]

use libfuzzer_sys::fuzz_target;
use llmdump::__private::{Names, Ranges, read_properties};
use llmdump::settings::Key;
use llmdump_fuzz::folder::Folder;
use llmdump_fuzz::split;
use llmdump_host::device::{Changes, Settings};

fuzz_target!(|input: &[u8]| {
    let [file, value, name] = split(input);
    let settings = read(file);
    if let Ok(text) = str::from_utf8(file) {
        check_encodings(text, &settings);
    }
    for (key, value) in &settings {
        _ = str::from_utf8(value).map(|value| key.check(value));
    }
    let (Ok(value), Ok(name)) = (str::from_utf8(value), str::from_utf8(name)) else { return };
    for &key in Key::ALL {
        let dressed = format!(" {}\t", value.to_ascii_uppercase());
        assert_eq!(key.check(value).is_ok(), key.check(&dressed).is_ok(), "{key:?}");
    }
    check_names(value, name);
    check_ranges(value, name.parse().unwrap_or(name.len() as u64));
    if let Some(key) = Key::from_name(name).or(settings.first().map(|setting| setting.0)) {
        check_edit(file, key, value);
    }
});

fn read(file: &[u8]) -> Vec<(Key, Vec<u8>)> {
    let mut found = Vec::new();
    read_properties(&mut file.iter().copied(), &mut |key, value| found.push((key, value.to_vec()))).unwrap();
    found
}

/// A file reads the same however it was saved.
fn check_encodings(text: &str, settings: &[(Key, Vec<u8>)]) {
    let units = || [0xfeff].into_iter().chain(text.encode_utf16());
    assert_eq!(read(&units().flat_map(u16::to_le_bytes).collect::<Vec<_>>()), settings);
    assert_eq!(read(&units().flat_map(u16::to_be_bytes).collect::<Vec<_>>()), settings);
    assert_eq!(read(text.replace('\n', "\r\n").as_bytes()), settings);
}

fn items(list: &str) -> impl DoubleEndedIterator<Item = &str> {
    list.split(',').map(str::trim_ascii).filter(|item| !item.is_empty())
}

fn check_names(list: &str, name: &str) {
    let Ok(names) = Names::parse(list) else { return };
    let deciding = items(list).rfind(|item| glob_matches(item.strip_prefix('-').unwrap_or(item), name));
    let expected = match deciding {
        Some(item) => !item.starts_with('-'),
        None => items(list).next().is_none_or(|first| first.starts_with('-')),
    };
    assert_eq!(names.contains(name), expected);
}

/// By a table of which beginnings of `text` match, where the library backtracks.
fn glob_matches(pattern: &str, text: &str) -> bool {
    let text: Vec<_> = text.chars().collect();
    let mut matched: Vec<_> = (0..=text.len()).map(|length| length == 0).collect();
    for wanted in pattern.chars() {
        if wanted == '*' {
            (1..=text.len()).for_each(|length| matched[length] |= matched[length - 1]);
        } else {
            for (at, &found) in text.iter().enumerate().rev() {
                matched[at + 1] = matched[at] && (wanted == '?' || wanted == found);
            }
            matched[0] = false;
        }
    }
    matched[text.len()]
}

/// A list lets through what any of its items does, and an item its own first number.
fn check_ranges(list: &str, number: u64) {
    let Ok(ranges) = Ranges::parse(list) else { return };
    let any = items(list).any(|item| Ranges::parse(item).unwrap().contains(number));
    assert_eq!(ranges.contains(number), any || list.is_empty());
    let mut firsts = items(list).filter_map(|item| item.split('-').next()?.parse().ok());
    assert!(firsts.all(|first| ranges.contains(first)));
}

/// `llmdump set` changes the one setting and no other, or fails and changes nothing.
fn check_edit(file: &[u8], key: Key, value: &str) {
    let folder = Folder::default();
    let settings = Settings::in_file(folder.write("settings", file));
    let mut expected = settings.read().unwrap();
    if Changes::new(vec![(key, value.into())]).and_then(|changes| settings.write(&changes)).is_err() {
        return assert_eq!(folder.read("settings"), file);
    }
    expected.iter_mut().filter(|setting| setting.0 == key).for_each(|setting| setting.1 = value.into());
    assert_eq!(settings.read().unwrap(), expected);
}
