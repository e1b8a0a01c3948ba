//! A function's bare name.

const QUALIFIERS: [&str; 6] = ["const", "volatile", "restrict", "__restrict", "noexcept", "&"];

/// Cuts a demangled signature down to the function's name, without a heap. It is empty if a closing bracket has no
/// opening one.
///
/// ```
/// assert_eq!(llmdump::template::function_name("void nn::Layer<float>::run(int) const"), "run");
/// ```
pub fn function_name(signature: &str) -> &str {
    let mut rest = signature;
    loop {
        rest = without_qualifiers(rest.trim_end_matches(' '));
        let (open, close) = match rest.as_bytes().last() {
            Some(b')') => (b'(', b')'),
            Some(b'>') => (b'<', b'>'),
            Some(b']') => (b'[', b']'),
            _ => break,
        };
        let mut depth = 0usize;
        let group_start = rest.bytes().rposition(|byte| {
            depth = depth + usize::from(byte == close) - usize::from(byte == open);
            depth == 0
        });
        rest = rest.get(..group_start.unwrap_or(0)).unwrap_or_default();
    }
    let start = rest.bytes().rposition(|byte| matches!(byte, b' ' | b':')).map_or(0, |before| before + 1);
    rest.get(start..).unwrap_or_default()
}

/// Drops the qualifiers after a parameter list. Anywhere else, such a word is a name or ends one.
fn without_qualifiers(signature: &str) -> &str {
    let mut rest = signature;
    while let Some(shorter) = QUALIFIERS.iter().rev().find_map(|qualifier| rest.strip_suffix(qualifier)) {
        rest = shorter.trim_end_matches(' ');
    }
    if rest.ends_with(')') { rest } else { signature }
}
