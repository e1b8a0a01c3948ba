//! Numbers and untrusted text, put into words.

use std::fmt::{self, Display, Write as _};

/// Controls, and the marks that reorder or break a line.
pub fn steers_terminal(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Displays text from a run or a device on one line, with its control characters spelled out. Honours a width.
pub struct Escaped<T>(pub T);

impl<T: Display> Display for Escaped<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = self.0.to_string();
        if !text.contains(steers_terminal) {
            return f.pad(&text);
        }
        let mut escaped = String::new();
        for c in text.chars() {
            if steers_terminal(c) { write!(escaped, "{}", c.escape_default())? } else { escaped.push(c) }
        }
        f.pad(&escaped)
    }
}

/// `1 dump`, `2 dumps`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Two significant digits, or whole numbers above that.
pub fn figure(value: f32) -> String {
    match value.abs() {
        0.0 => "0".to_owned(),
        size @ 1e-3..1e6 => format!("{value:.*}", (1.0 - size.log10().floor()).max(0.0) as usize),
        _ => format!("{value:.1e}"),
    }
}

/// A share as `12%`.
pub fn percent(share: f32) -> String {
    format!("{}%", figure(share * 100.0))
}

/// `0-3, 7`.
pub fn ranges(sorted: impl IntoIterator<Item = u64>) -> String {
    const MAX_SHOWN: usize = 12;
    let sorted: Vec<u64> = sorted.into_iter().collect();
    let stretches = sorted.chunk_by(|a, b| a.checked_add(1) == Some(*b)).map(|stretch| match stretch {
        [first, .., last] => format!("{first}-{last}"),
        _ => stretch[0].to_string(),
    });
    let mut shown: Vec<String> = stretches.take(MAX_SHOWN + 1).collect();
    if let Some(beyond) = shown.get_mut(MAX_SHOWN) {
        *beyond = format!("... ({} in all)", sorted.len());
    }
    shown.join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn controls_are_spelled_out_and_other_text_is_kept() {
        assert_eq!(Escaped("a\x1b[2J\n\u{9b}\u{202e}größe").to_string(), r"a\u{1b}[2J\n\u{9b}\u{202e}größe");
        assert_eq!(format!("{:4}|", Escaped("\t")), r"\t  |");
    }
}
