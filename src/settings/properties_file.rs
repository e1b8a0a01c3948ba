//! The file of `key=value` lines that stands in for system properties on a host.

use super::{Key, bad_setting};
use crate::text::unicode::put_utf8;
use crate::value::Error;

/// Longer than any key with its longest value.
const MAX_LINE: usize = 1100;
const MAX_FILE: usize = 1 << 20;

/// Reads lines as in `build.prop`, and calls `found` for each that names a [`Key`], in order.
///
/// The text is UTF-8, or UTF-16 with a byte order mark, with any line endings. A line may also be typed as for
/// `export` or `setprop`, or with a colon. Spaces and quotes around a value, `#` comments and other programs' keys are
/// passed over. The limit is 1 MiB.
pub fn read_properties(bytes: &mut dyn Iterator<Item = u8>, found: &mut dyn FnMut(Key, &[u8])) -> Result<(), Error> {
    read_lines(bytes, &mut |name, value| Key::from_name(name).into_iter().for_each(|key| found(key, value)))
}

/// Calls `found` with the name and the value of every line.
pub(super) fn read_lines(bytes: &mut dyn Iterator<Item = u8>, found: &mut dyn FnMut(&str, &[u8])) -> Result<(), Error> {
    let mut lines = Lines { line: heapless::Vec::new(), found };
    put_utf8(bytes.take(MAX_FILE), |byte| lines.push(byte));
    lines.push(b'\n');
    bytes.next().map_or(Ok(()), |_| Err(bad_setting("the file is longer than 1 MiB")))
}

struct Lines<'a> {
    line: heapless::Vec<u8, MAX_LINE>,
    found: &'a mut dyn FnMut(&str, &[u8]),
}

impl Lines<'_> {
    fn push(&mut self, byte: u8) {
        if !matches!(byte, b'\n' | b'\r' | 0x1a) {
            // A line that is cut here is still too long for its setting, which says so.
            let _ = self.line.push(byte);
            return;
        }
        if let Some((name, value)) = parse_line(&self.line) {
            (self.found)(name, value);
        }
        self.line.clear();
    }
}

fn parse_line(line: &[u8]) -> Option<(&str, &[u8])> {
    // Only the value may be anything but UTF-8.
    let text = line.utf8_chunks().next()?.valid();
    let start = text.trim_start_matches('\u{feff}').trim_start();
    let start = ["export ", "setprop "].iter().find_map(|verb| start.strip_prefix(verb)).unwrap_or(start).trim_start();
    let (name, rest) = start.split_at(start.find(|next: char| next.is_whitespace() || matches!(next, '=' | ':'))?);
    let rest = rest.trim_start();
    let value = line[text.len() - rest.strip_prefix(['=', ':']).unwrap_or(rest).trim_start().len()..].trim_ascii();
    if let [quote @ (b'"' | b'\''), rest @ ..] = value
        && let Some(end) = rest.iter().position(|byte| byte == quote)
    {
        return Some((name, &rest[..end]));
    }
    let comment = value.windows(2).position(|pair| pair[0].is_ascii_whitespace() && pair[1] == b'#');
    Some((name, value[..comment.unwrap_or(value.len())].trim_ascii()))
}
