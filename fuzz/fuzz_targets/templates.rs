//! Path templates with their arguments, variables and time formats, and C++ symbols.

#![no_main]

use std::ops::Range;

use libfuzzer_sys::fuzz_target;
use llmdump::settings::Key;
use llmdump::template::{Expander, Facts, FileName, Given, LocalTime, Number, demangle, function_name};
use llmdump::{Cause, Error, Kind};
use llmdump_fuzz::folder::Folder;
use llmdump_fuzz::split;

fuzz_target!(|input: &[u8]| {
    let [template, arguments, variables, numbers] = split(input);
    if let Some(symbol) = template.strip_prefix(b"symbol ") {
        return check_symbol(&String::from_utf8_lossy(symbol));
    }
    if let Some(template) = template.strip_prefix(b"dumpdir ") {
        return check_dump_dir(&String::from_utf8_lossy(template));
    }
    let arguments: Vec<_> = lines(arguments).collect();
    let variables: Vec<_> = lines(variables).filter_map(name_and_value).collect();
    let numbers: [u8; 16] = std::array::from_fn(|index| numbers.get(index).copied().unwrap_or(0));
    let (seconds, offset) = (*numbers.first_chunk().unwrap(), *numbers[8..].first_chunk().unwrap());
    let mut facts = Given::new(&arguments);
    facts.variables = &variables;
    facts.launch_time = LocalTime::new(i64::from_le_bytes(seconds), i32::from_le_bytes(offset), "Zone");
    facts.current_dir = Some(b"/here");
    // Keys multiply the lengths, so a long input would spend its time on copying.
    if template.len() * input.len() < 1 << 18 {
        check_expansion(template, &facts, 1 + usize::from(numbers[12]));
    }
});

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|&byte| byte == b'\n').filter(|_| !text.is_empty())
}

fn name_and_value(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let (name, rest) = line.split_at(line.iter().position(|&byte| byte == b'=')?);
    Some((name, &rest[1..]))
}

fn expand(facts: &dyn Facts, template: &[u8]) -> Result<Vec<u8>, Error> {
    let mut text = Vec::new();
    Expander::new(facts).expand_with(template, &mut |piece| text.extend_from_slice(piece)).map(|()| text)
}

fn check_expansion(template: &[u8], facts: &Given<'_, &[u8]>, piece_bytes: usize) {
    let (expander, whole) = (Expander::new(facts), expand(facts, template));
    let mut buffer = [0xff; 200];
    match expander.expand(template, &mut buffer) {
        Ok(text) => assert_eq!(Ok(text), whole.as_deref()),
        Err(error) => {
            assert!(whole.as_ref().map_or(true, |whole| whole.len() > buffer.len()));
            assert!(error.cause() == Cause::TooLong && buffer == [0; 200], "no cut path is left");
        }
    }
    assert_eq!(expand(&InPieces(facts, piece_bytes), template), whole);
    if !template.iter().any(|byte| b"%$".contains(byte)) {
        assert_eq!(whole.as_deref(), Ok(template));
    }
    let arguments = expand(facts, b"%argv%").unwrap();
    assert!(!arguments.iter().any(|byte| b"/ \t\n".contains(byte)));

    let check_key =
        &mut |key: llmdump::template::KeyInfo<'_>| assert_eq!(expand(facts, key.key.as_bytes()).unwrap(), key.value);
    if template.is_empty() {
        _ = expander.for_each_key(&mut buffer, check_key);
    }
    let (folder, name) = template.split_at(piece_bytes.min(template.len()));
    let file = FileName::new(name).folder(folder).extension(facts.arguments.last().copied().unwrap_or_default());
    if let Ok(path) = expander.compose_path(&file, &mut buffer) {
        assert!(path.is_empty() || path.starts_with(b"/"));
    }
}

/// Hands arguments over a few bytes at a time, as a process's own come.
struct InPieces<'a>(&'a dyn Facts, usize);

impl Facts for InPieces<'_> {
    fn arguments(&self, indices: Range<usize>, visit: &mut dyn FnMut(usize, &[u8])) {
        self.0.arguments(indices, &mut |index, argument| match argument {
            [] => visit(index, argument),
            _ => argument.chunks(self.1).for_each(|piece| visit(index, piece)),
        });
    }

    fn variable(&self, name: &str, read: &mut dyn FnMut(&[u8])) {
        self.0.variable(name, read);
    }

    fn number(&self, which: Number) -> u32 {
        self.0.number(which)
    }

    fn launch_time(&self) -> LocalTime {
        self.0.launch_time()
    }

    fn current_dir(&self, buffer: &mut [u8]) -> Result<usize, Error> {
        self.0.current_dir(buffer)
    }
}

/// The template goes on from a regular file, so that no input can make a folder anywhere.
fn check_dump_dir(template: &str) {
    let folder = Folder::default();
    let (dumper, file) = (folder.dumper("tree"), folder.write("file", b""));
    if dumper.pin(Key::Dir, &format!("{}/{}", file.display(), template.replace('.', "_"))).is_ok() {
        assert!(dumper.dump(Kind::Prompt, "text", "").is_err());
        assert_eq!(dumper.status().drops.total(), 1);
    }
}

fn check_symbol(symbol: &str) {
    let text = demangle(symbol);
    // 256 KiB, and what respelling adds.
    assert!(text.len() < 2 << 20);
    for signature in [symbol, &text] {
        let name = function_name(signature);
        assert!(signature.contains(name) && !name.contains([' ', ':']));
    }
}
