//! JSON's leaves, as values that display.

use core::fmt::{self, Display, Write};

use crate::value::Scalar;

/// Text in quotes, with escapes.
pub(crate) struct Quoted<T>(pub T);

impl<T: Display> Display for Quoted<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_char('"')?;
        write!(Escaping(f), "{}", self.0)?;
        f.write_char('"')
    }
}

struct Escaping<'a>(&'a mut dyn Write);

impl Write for Escaping<'_> {
    fn write_str(&mut self, mut text: &str) -> fmt::Result {
        while let Some(at) = text.bytes().position(|byte| matches!(byte, b'"' | b'\\' | ..0x20)) {
            self.0.write_str(&text[..at])?;
            match text.as_bytes()[at] {
                control @ ..0x20 => write!(self.0, "\\u{control:04x}")?,
                literal => write!(self.0, "\\{}", char::from(literal))?,
            }
            text = &text[at + 1..];
        }
        self.0.write_str(text)
    }
}

/// A float that reads back exactly, or `null` for NaN and the infinities, which JSON lacks.
pub(crate) struct Float(pub f64);

impl Display for Float {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_finite() { Scalar::F64(self.0).fmt(f) } else { f.write_str("null") }
    }
}
