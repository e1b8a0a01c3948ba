//! The way in from C: sets the library up once, and turns errors and panics into result codes.

use core::ffi::c_char;
use core::fmt::Display;
use core::num::NonZero;
use core::sync::atomic::Ordering::{Acquire, Release};
use core::sync::atomic::{AtomicBool, AtomicU8};

use llmdump::__private::Uncancellable;
use llmdump::{Cause, Error};

use crate::output::Output;
use crate::result::{LLMDUMP_INTERNAL, LLMDUMP_OK, llmdump_result};
use crate::{last_error, logging};

/// The level, or 255 until the settings have been read. Only `llmdump_may_dump` should read it.
#[unsafe(no_mangle)]
pub static llmdump_gate: AtomicU8 = AtomicU8::new(UNREAD);

pub(crate) const UNREAD: u8 = u8::MAX;

/// A failure whose message has been kept for `llmdump_last_error`. Never 0, so that a
/// `Result<(), Failure>` is the result code itself.
pub(crate) struct Failure(NonZero<llmdump_result>);

impl Failure {
    #[cold]
    #[inline(never)]
    pub fn new(code: llmdump_result, message: &dyn Display) -> Self {
        last_error::keep(message);
        Self(NonZero::new(code).unwrap_or(NonZero::<llmdump_result>::MAX))
    }
}

impl From<Error> for Failure {
    #[cold]
    #[inline(never)]
    fn from(error: Error) -> Self {
        Self::new(error.cause() as llmdump_result, &error)
    }
}

/// Runs the body of a function that returns a result code.
#[inline]
pub(crate) fn enter(body: impl FnOnce() -> Result<(), Failure>) -> llmdump_result {
    let result =
        contain(body).unwrap_or_else(|| Err(Failure::new(LLMDUMP_INTERNAL, &"llmdump has a bug: it panicked")));
    result.map_or_else(|failure| failure.0.get(), |()| LLMDUMP_OK)
}

pub(crate) const NOT_IN_MINIMAL: Error = Error::new(Cause::Unsupported, "the minimal build leaves this out");

/// As [`enter`], for a function that the minimal build has no room for. These read files through `std`, and call back.
#[inline]
pub(crate) fn enter_full(body: impl FnOnce() -> Result<(), Failure>) -> llmdump_result {
    let _uncancellable = Uncancellable::begin();
    enter(|| if cfg!(feature = "full") { body() } else { Err(NOT_IN_MINIMAL.into()) })
}

/// As [`enter_full`], for a function that takes `buffer, capacity, length`. The minimal build empties the buffer.
///
/// # Safety
/// `buffer, capacity, length` is an output.
#[inline]
pub(crate) unsafe fn enter_full_with_output(
    (buffer, capacity, length): (*mut c_char, usize, *mut usize),
    body: impl FnOnce(Output<'_>) -> Result<(), Failure>,
) -> llmdump_result {
    #[inline(never)]
    unsafe fn unsupported(buffer: *mut c_char, capacity: usize, length: *mut usize) -> Failure {
        // SAFETY: the caller vouches for the buffer and the length.
        unsafe { Output::new(buffer, capacity, length) }.err().unwrap_or(NOT_IN_MINIMAL).into()
    }

    let _uncancellable = Uncancellable::begin();
    // SAFETY: the caller vouches for the buffer and the length.
    enter(|| unsafe {
        if cfg!(feature = "full") {
            body(Output::new(buffer, capacity, length)?)
        } else {
            Err(unsupported(buffer, capacity, length))
        }
    })
}

/// Runs the body of any function. `None` if it panicked.
#[inline]
pub(crate) fn contain<T>(body: impl FnOnce() -> T) -> Option<T> {
    let run = || {
        start();
        body()
    };
    #[cfg(any(feature = "full", panic = "unwind"))]
    return std::panic::catch_unwind(core::panic::AssertUnwindSafe(run)).ok();
    #[cfg(not(any(feature = "full", panic = "unwind")))]
    Some(run())
}

#[inline(never)]
fn start() {
    static STARTED: AtomicBool = AtomicBool::new(false);

    // Both steps can be repeated, so racing threads need not wait for each other.
    if !STARTED.load(Acquire) {
        logging::install();
        llmdump::__private::mirror_gate(&llmdump_gate);
        STARTED.store(true, Release);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[allow(clippy::panic)]
    fn a_panic_becomes_a_result_code() {
        assert_eq!(enter(|| panic!("a planted bug")), LLMDUMP_INTERNAL);
        let mut message = std::string::String::new();
        last_error::read(&mut |text| message = text.into());
        assert!(message.contains("panicked"));
    }
}
