//! The file of `key=value` lines that stands in for system properties on a host.

use super::{Key, bad_setting};
use crate::value::Error;

/// Longer than any key with its longest value.
const MAX_LINE: usize = 1100;
const MAX_FILE: usize = 1 << 20;

/// Reads lines as in `build.prop`, and calls `found` for each that names a [`Key`], in order.
///
/// The text is UTF-8, or UTF-16 with a byte order mark, with any line endings. Spaces and quotes
/// around a value, `#` comments and other programs' keys are passed over. The limit is 1 MiB.
pub fn read_properties(bytes: &mut dyn Iterator<Item = u8>, found: &mut dyn FnMut(Key, &[u8])) -> Result<(), Error> {
    let mut limited = bytes.take(MAX_FILE);
    let mut lines = Lines { line: heapless::Vec::new(), found };
    match [limited.next(), limited.next()] {
        [Some(first @ 0xff), Some(0xfe)] | [Some(first @ 0xfe), Some(0xff)] => {
            let unit = if first == 0xff { u16::from_le_bytes } else { u16::from_be_bytes };
            let units = core::iter::from_fn(|| Some(unit([limited.next()?, limited.next()?])));
            for character in char::decode_utf16(units) {
                let character = character.unwrap_or(char::REPLACEMENT_CHARACTER);
                character.encode_utf8(&mut [0; 4]).bytes().for_each(|byte| lines.push(byte));
            }
        }
        start => start.into_iter().flatten().chain(limited).for_each(|byte| lines.push(byte)),
    }
    lines.push(b'\n');
    bytes.next().map_or(Ok(()), |_| Err(bad_setting("the file is longer than 1 MiB")))
}

struct Lines<'a> {
    line: heapless::Vec<u8, MAX_LINE>,
    found: &'a mut dyn FnMut(Key, &[u8]),
}

impl Lines<'_> {
    fn push(&mut self, byte: u8) {
        if !matches!(byte, b'\n' | b'\r' | 0x1a) {
            // A line that is cut here is still too long for its setting, which says so.
            let _ = self.line.push(byte);
            return;
        }
        if let Some((key, value)) = parse_line(&self.line) {
            (self.found)(key, value);
        }
        self.line.clear();
    }
}

fn parse_line(line: &[u8]) -> Option<(Key, &[u8])> {
    let (name, value) = line.split_at(line.iter().position(|&byte| byte == b'=')?);
    let name = str::from_utf8(name).ok()?.trim_start_matches('\u{feff}').trim();
    let key = Key::from_name(name)?;
    let value = value[1..].trim_ascii();
    if let [quote @ (b'"' | b'\''), rest @ ..] = value
        && let Some(end) = rest.iter().position(|byte| byte == quote)
    {
        return Some((key, &rest[..end]));
    }
    let comment = value.windows(2).position(|pair| pair[0].is_ascii_whitespace() && pair[1] == b'#');
    Some((key, value[..comment.unwrap_or(value.len())].trim_ascii()))
}
