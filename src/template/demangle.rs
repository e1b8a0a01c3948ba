//! C++ symbols, as GCC spells them.

extern crate alloc;

use alloc::borrow::Cow;
use alloc::format;
use alloc::string::String;
use core::fmt;

use cpp_demangle::{DemangleOptions, Symbol};

/// The longest symbol, and the longest text: back-references let a short symbol spell a huge one.
const MAX_BYTES: usize = 256 << 10;

/// Demangles a C++ symbol. Anything else comes back as it is, and so does a symbol that is broken,
/// nested too deeply, or over 256 KiB in either form.
///
/// It follows GCC's style, but can differ for lambdas, parameter packs and expressions in templates, and it omits the
/// first parameter of a constructor that is a template.
///
/// It needs the feature `demangle`, a heap, and about 45 KiB of stack. A deeply nested symbol takes up to 400 KiB (on
/// x86-64, in a release build), so keep it off small stacks.
///
/// ```
/// use llmdump::template::{demangle, function_name};
///
/// assert_eq!(demangle("_ZN2nn5Layer7forwardEv"), "nn::Layer::forward()");
/// assert_eq!(function_name(&demangle("_ZN2nn5Layer7forwardEv")), "forward");
/// assert_eq!(demangle("_Z4gemmIfLi16EEvPKT_"), "void gemm<float, 16>(float const*)");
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
        return respell(text.0, symbol).into();
    }
    symbol.into()
}

/// Turns `cpp_demangle`'s spellings into GCC's, which are those that people search for.
fn respell(mut text: String, symbol: &str) -> String {
    for (opening, last_of_opening, words) in [
        ("{vtable(", "(", "vtable for "),
        ("{vtt(", "(", "VTT for "),
        ("{virtual override thunk({offset(", "}, ", "non-virtual thunk to "),
        ("{virtual override thunk({virtual offset(", "}, ", "virtual thunk to "),
    ] {
        if text.starts_with(opening)
            && let Some((_, subject)) = text.strip_suffix(")}").and_then(|text| text.split_once(last_of_opening))
        {
            text = format!("{words}{subject}");
        }
    }
    // GCC shortens these names where the symbol does, except in a constructor or destructor.
    for (code, name, allocator) in [
        ("Si", "istream", ""),
        ("So", "ostream", ""),
        ("Sd", "iostream", ""),
        ("Ss", "string", ", std::allocator<char>"),
    ] {
        if !symbol.contains(code) {
            continue;
        }
        let long = format!("std::basic_{name}<char, std::char_traits<char>{allocator} >");
        text = replace(&text, &long, &|after| {
            let structor = after.starts_with("::basic_") || after.starts_with("::~");
            (!structor).then(|| (format!("std::{name}"), after.starts_with(" >").into()))
        });
        for tilde in ["", "~"] {
            text = text.replace(&format!("std::{name}::{tilde}{name}"), &format!("{long}::{tilde}basic_{name}"));
        }
    }
    for (cast, suffix) in [
        ("(unsigned int)", "u"),
        ("(long)", "l"),
        ("(unsigned long)", "ul"),
        ("(long long)", "ll"),
        ("(unsigned long long)", "ull"),
    ] {
        text = replace(&text, cast, &|after| {
            let length = after.bytes().take_while(|&byte| byte.is_ascii_digit() || byte == b'-').count();
            let number = &after[..length];
            number.ends_with(|last| last != '-').then(|| (format!("{number}{suffix}"), length))
        });
    }
    text.replace("std::nullptr_t", "decltype(nullptr)")
}

/// Given the text after a match: what replaces the match, and how many more bytes that stands for.
type Replacement<'a> = &'a dyn Fn(&str) -> Option<(String, usize)>;

fn replace(mut text: &str, pattern: &str, replacement: Replacement<'_>) -> String {
    let mut result = String::with_capacity(text.len());
    while let Some((before, after)) = text.split_once(pattern) {
        let (new, taken) = replacement(after).unwrap_or_else(|| (pattern.into(), 0));
        result.extend([before, &new]);
        text = &after[taken..];
    }
    result + text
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
