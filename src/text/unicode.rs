//! Text files as people save them. Windows editors add a byte order mark, and PowerShell's `>` writes UTF-16.

/// Hands `put` the text as UTF-8, if a byte order mark says that it is UTF-16, and otherwise as it is.
pub(crate) fn put_utf8(mut bytes: impl Iterator<Item = u8>, mut put: impl FnMut(u8)) {
    match [bytes.next(), bytes.next()] {
        [Some(first @ 0xff), Some(0xfe)] | [Some(first @ 0xfe), Some(0xff)] => {
            let unit = if first == 0xff { u16::from_le_bytes } else { u16::from_be_bytes };
            let units = core::iter::from_fn(|| Some(unit([bytes.next()?, bytes.next()?])));
            for character in char::decode_utf16(units) {
                character.unwrap_or(char::REPLACEMENT_CHARACTER).encode_utf8(&mut [0; 4]).bytes().for_each(&mut put);
            }
        }
        start => start.into_iter().flatten().chain(bytes).for_each(put),
    }
}

/// A file's text as UTF-8, without a byte order mark. Bytes that are not text are kept.
#[cfg(feature = "std")]
pub fn to_utf8(file: &[u8]) -> std::vec::Vec<u8> {
    let mut text = std::vec::Vec::with_capacity(file.len());
    put_utf8(file.strip_prefix("\u{feff}".as_bytes()).unwrap_or(file).iter().copied(), |byte| text.push(byte));
    text
}
