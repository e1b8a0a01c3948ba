//! Lists of token ids in text.

#![no_main]

use libfuzzer_sys::fuzz_target;
use llmdump_fuzz::folder::Folder;
use llmdump_fuzz::reading;

fuzz_target!(|input: &[u8]| {
    let Some(ids) = read(input) else { return };
    // No id comes from nowhere: each takes a digit.
    assert!(ids.len() <= input.iter().filter(|byte| byte.is_ascii_digit()).count());
    if let Ok(text) = str::from_utf8(input) {
        let saved = format!("\u{feff}{}", text.trim_start_matches('\u{feff}').replace('\n', "\r\n"));
        let utf16: Vec<_> = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(read(&utf16).as_ref(), Some(&ids));
    }
    assert_eq!(read(format!("tensor([{ids:?}])").as_bytes()), Some(ids));
});

/// The ids, or `None` after an error that names the file. They never stay text.
fn read(file: &[u8]) -> Option<Vec<i64>> {
    let folder = Folder::default();
    folder.write("inference/0/input_tokens.txt", file);
    let run = reading::open(folder.path()).unwrap();
    let loaded = run.load(&run.dumps()[0]);
    assert_eq!(run.sequence(None).is_err_and(|error| error.to_string().contains("input_tokens.txt")), loaded.is_err());
    let loaded = loaded.ok()?;
    assert_eq!(loaded.details().info().dtype(), llmdump::DType::I64);
    Some(loaded.bytes().as_chunks().0.iter().copied().map(i64::from_le_bytes).collect())
}
