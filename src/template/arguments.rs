//! The command line, made fit for a path. Arguments come in pieces, so none is ever held whole.

use core::ops::Range;

use super::{Facts, Put, is_space, split_run};
use crate::platform::facts::is_separator;

/// What [`visit`] finds, in order.
pub(super) enum Event<'a> {
    /// The argument with this index begins.
    Start(usize),
    Text(&'a [u8]),
}

/// How far into an argument the cleaning has got.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Dots,
    Underscores,
    Body,
}

/// Visits the cleaned arguments in `indices`. A `--` straight after the program does not count.
pub(super) fn visit(facts: &dyn Facts, indices: Range<usize>, event: &mut dyn FnMut(Event<'_>)) {
    let skips_first = indices.end > 1 && first_is_dashes(facts);
    let raw = |index: usize| index.saturating_add((skips_first && index > 0).into());
    let (mut current, mut phase) = (None, Phase::Dots);
    facts.arguments(raw(indices.start)..raw(indices.end), &mut |index, piece| {
        if skips_first && index == 1 {
            return;
        }
        if current.replace(index) != Some(index) {
            phase = Phase::Dots;
            event(Event::Start(index - usize::from(skips_first && index > 0)));
        }
        for mut word in piece.split(is_space) {
            if phase == Phase::Dots {
                word = split_run(word, |&byte| byte == b'.').1;
                phase = if word.is_empty() { phase } else { Phase::Underscores };
            }
            if phase == Phase::Underscores {
                word = split_run(word, |&byte| byte == b'_' || is_separator(byte)).1;
                phase = if word.is_empty() { phase } else { Phase::Body };
            }
            for (place, part) in word.split(|&byte| is_separator(byte)).enumerate() {
                if place > 0 {
                    event(Event::Text(b"_"));
                }
                event(Event::Text(part));
            }
        }
    });
}

/// Writes the arguments in `indices` with `_` between them, and returns whether there were any.
pub(super) fn write_joined(facts: &dyn Facts, indices: Range<usize>, put: Put<'_>) -> bool {
    let mut any = false;
    visit(facts, indices, &mut |event| match event {
        Event::Start(_) if any => put(b"_"),
        Event::Start(_) => any = true,
        Event::Text(text) => put(text),
    });
    any
}

/// Writes the program's base name, without whitespace.
pub(super) fn write_program_name(facts: &dyn Facts, put: Put<'_>) {
    let (mut seen, mut folder_bytes) = (0, 0);
    let mut short_name = heapless::Vec::<u8, 64>::new();
    facts.arguments(0..1, &mut |_, piece| {
        let start = piece.iter().rposition(|&byte| is_separator(byte)).map_or(0, |last| last + 1);
        if start > 0 {
            folder_bytes = seen + start;
            short_name.clear();
        }
        let _ = short_name.extend_from_slice(&piece[start..]);
        seen += piece.len();
    });
    let mut write = |name: &[u8]| name.split(is_space).for_each(&mut *put);
    if short_name.len() == seen - folder_bytes {
        return write(&short_name);
    }
    // A name that did not fit is read again, now that its start is known.
    facts.arguments(0..1, &mut |_, piece| {
        write(piece.get(folder_bytes..).unwrap_or_default());
        folder_bytes = folder_bytes.saturating_sub(piece.len());
    });
}

fn first_is_dashes(facts: &dyn Facts) -> bool {
    let mut start = heapless::Vec::<u8, 3>::new();
    facts.arguments(1..2, &mut |_, piece| {
        let _ = piece.iter().filter(|byte| !is_space(byte)).try_for_each(|&byte| start.push(byte));
    });
    start == b"--"
}
