//! C++ symbols, as GCC spells them.

extern crate alloc;

use alloc::borrow::Cow;
use alloc::string::String;
use core::fmt;

use cpp_demangle::{DemangleOptions, Symbol};

/// The longest symbol, and the longest text: back-references let a short symbol spell a huge one.
const MAX_BYTES: usize = 256 << 10;

/// Demangles a C++ symbol. Anything else comes back as it is, and so does a symbol that is broken,
/// nested too deeply, or over 256 KiB in either form.
///
/// ```
/// use llmdump::template::{demangle, function_name};
///
/// assert_eq!(demangle("_ZN2nn5Layer7forwardEv"), "nn::Layer::forward()");
/// assert_eq!(function_name(&demangle("_ZN2nn5Layer7forwardEv")), "forward");
/// ```
pub fn demangle(symbol: &str) -> Cow<'_, str> {
    // Without its prefix, a plain name such as `f` would be read as the code of a type.
    let mangled = symbol.starts_with("_Z") || symbol.starts_with("_GLOBAL_");
    let mut text = Bounded(String::new());
    if mangled
        && symbol.len() <= MAX_BYTES
        && let Ok(parsed) = Symbol::new(symbol)
        && parsed.structured_demangle(&mut text, &DemangleOptions::new()).is_ok()
    {
        return text.0.into();
    }
    symbol.into()
}

struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() + text.len() > MAX_BYTES {
            return Err(fmt::Error);
        }
        self.0.write_str(text)
    }
}
