//! Text in quotes. It is read a byte at a time, since it may be strided or broken UTF-8.

use core::fmt::{self, Write};
use core::ops::Range;

/// Gives the byte that has this index.
type ByteAt<'a> = &'a dyn Fn(usize) -> u8;

/// The most bytes that follow the first of one character.
const MAX_CONTINUATION: usize = 3;

pub(super) fn write(out: &mut dyn Write, length: usize, byte: ByteAt<'_>) -> fmt::Result {
    quote(out, 0..length, byte, false)
}

/// Shows at most `edge_bytes` at each end, in whole characters, with control characters escaped.
pub(super) fn write_for_log(out: &mut dyn Write, length: usize, byte: ByteAt<'_>, edge_bytes: usize) -> fmt::Result {
    let [head, tail] = super::list::shown(length, edge_bytes);
    if tail.is_empty() {
        return quote(out, head, byte, true);
    }
    let starts_character = |&index: &usize| byte(index) & 0xc0 != 0x80;
    let head_end = (0..=head.end).rev().take(1 + MAX_CONTINUATION).find(starts_character).unwrap_or(head.end);
    let tail_start = tail.clone().take(1 + MAX_CONTINUATION).find(starts_character).unwrap_or(tail.start);
    write!(out, "(len={length})")?;
    quote(out, 0..head_end, byte, true)?;
    out.write_str("...")?;
    quote(out, tail_start..length, byte, true)
}

fn quote(out: &mut dyn Write, mut range: Range<usize>, byte: ByteAt<'_>, escape_controls: bool) -> fmt::Result {
    out.write_char('"')?;
    while !range.is_empty() {
        let character = first_character(range.clone(), byte);
        match character {
            None => write!(out, "\\x{:02x}", byte(range.start)),
            Some(literal @ ('"' | '\\')) => write!(out, "\\{literal}"),
            Some('\n') if escape_controls => out.write_str("\\n"),
            Some('\r') if escape_controls => out.write_str("\\r"),
            Some('\t') if escape_controls => out.write_str("\\t"),
            Some(control) if escape_controls && disturbs_display(control) => {
                write!(out, "\\u{{{:x}}}", u32::from(control))
            }
            Some(plain) => out.write_char(plain),
        }?;
        range.start += character.map_or(1, char::len_utf8);
    }
    out.write_char('"')
}

fn first_character(range: Range<usize>, byte: ByteAt<'_>) -> Option<char> {
    let length = (byte(range.start).leading_ones() as usize).max(1);
    let mut bytes = [0; 1 + MAX_CONTINUATION];
    let bytes = bytes.get_mut(..length.min(range.len()))?;
    bytes.iter_mut().zip(range).for_each(|(slot, index)| *slot = byte(index));
    str::from_utf8(bytes).ok()?.chars().next()
}

/// Control characters, Unicode's line breaks, and the marks that reorder what follows them.
fn disturbs_display(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}
