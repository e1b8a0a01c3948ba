//! Path templates with rocprofiler's keys, file-name composition, and symbol names.
//!
//! ```
//! use llmdump::template::{Expander, Process};
//!
//! let mut buffer = [0; 64];
//! let path = Expander::new(&Process).tag("llama").expand("out/%tag%-%pid%", &mut buffer)?;
//! assert_eq!(path, format!("out/llama-{}", std::process::id()).as_bytes());
//! # Ok::<(), llmdump::Error>(())
//! ```

mod arguments;
mod compose;
#[cfg(feature = "demangle")]
mod demangle;
mod dump_dir;
mod expander;
mod facts;
mod key;
mod mpi;
mod output;
mod strftime;
mod symbol;

pub use compose::FileName;
#[cfg(feature = "demangle")]
pub use demangle::demangle;
pub(crate) use dump_dir::{expand_dump_dir, reads_private_facts};
pub use expander::{Expander, KeyInfo};
pub use facts::{Facts, Given, LocalTime, Number, Process};
pub use mpi::Mpi;
pub(crate) use strftime::write_utc;
pub use symbol::function_name;

#[cfg(doctest)]
#[doc = include_str!("../../docs/templates.md")]
struct Manual;

/// Takes the next piece of a text.
type Put<'a> = &'a mut dyn FnMut(&[u8]);

/// C's `isspace`, which unlike Rust's counts the vertical tab.
fn is_space(byte: &u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

/// Splits `text` after the bytes at its start that are `wanted`.
fn split_run(text: &[u8], wanted: impl Fn(&u8) -> bool) -> (&[u8], &[u8]) {
    text.split_at(text.iter().position(|byte| !wanted(byte)).unwrap_or(text.len()))
}

/// The number that ASCII `digits` spell, or the greatest if it is too large.
fn parse_digits(digits: &[u8]) -> u64 {
    digits.iter().fold(0, |number: u64, digit| number.saturating_mul(10).saturating_add((digit - b'0').into()))
}

/// Spells `number` at the end of `buffer`, several times faster than `core::fmt` would.
fn decimal(mut number: u64, buffer: &mut [u8; 20]) -> &[u8] {
    let mut start = buffer.len();
    loop {
        start -= 1;
        buffer[start] = b'0' + (number % 10) as u8;
        number /= 10;
        if number == 0 {
            return &buffer[start..];
        }
    }
}
