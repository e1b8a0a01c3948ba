//! The way in from C: sets the library up once, and turns errors and panics into result codes.

use core::fmt::Display;
use core::sync::atomic::Ordering::{Acquire, Release};
use core::sync::atomic::{AtomicBool, AtomicU8};

use llmdump::Error;

use crate::result::{LLMDUMP_OK, llmdump_result};
use crate::{last_error, logging};

/// The level, or 255 until the settings have been read. Only `llmdump_may_dump` should read it.
#[unsafe(no_mangle)]
pub static llmdump_gate: AtomicU8 = AtomicU8::new(UNREAD);

pub(crate) const UNREAD: u8 = u8::MAX;

/// A failure whose message has been kept for `llmdump_last_error`.
pub(crate) struct Failure(llmdump_result);

impl Failure {
    #[cold]
    pub fn new(code: llmdump_result, message: &dyn Display) -> Self {
        last_error::keep(message);
        Self(code)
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
    match contain(body) {
        Some(Ok(())) => LLMDUMP_OK,
        Some(Err(failure)) => failure.0,
        None => Failure::new(crate::result::LLMDUMP_INTERNAL, &"llmdump has a bug: it panicked").0,
    }
}

/// Runs the body of any function. `None` if it panicked.
#[inline]
pub(crate) fn contain<T>(body: impl FnOnce() -> T) -> Option<T> {
    let run = || {
        if !STARTED.load(Acquire) {
            start();
        }
        body()
    };
    #[cfg(any(feature = "full", panic = "unwind"))]
    return std::panic::catch_unwind(core::panic::AssertUnwindSafe(run)).ok();
    #[cfg(not(any(feature = "full", panic = "unwind")))]
    Some(run())
}

static STARTED: AtomicBool = AtomicBool::new(false);

/// Both steps can be repeated, so racing threads need not wait for each other.
#[cold]
#[inline(never)]
fn start() {
    logging::install();
    llmdump::__private::mirror_gate(&llmdump_gate);
    STARTED.store(true, Release);
}
