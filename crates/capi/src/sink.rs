//! A caller's function that takes bytes.

use core::ffi::{c_char, c_void};
use core::fmt::{self, Display, Write};

use llmdump::__private::Uncancellable;
use llmdump::{Cause, Error, Sink};

use crate::argument::{bad_argument, reference};

/// Somewhere to send bytes. Calls arrive in order and one at a time.
#[repr(C)]
pub struct llmdump_sink {
    /// Takes all `count` bytes, which end in no NUL, or returns false. It must not throw or `longjmp`.
    pub write: Option<unsafe extern "C" fn(user: *mut c_void, bytes: *const c_char, count: usize) -> bool>,
    pub user: *mut c_void,
}

// SAFETY: the functions that keep a sink say that any thread may call it.
unsafe impl Send for llmdump_sink {}

const REFUSED: Error = Error::new(Cause::Io, "the sink refused the bytes");

impl llmdump_sink {
    /// A copy of a caller's sink, which has a function.
    ///
    /// # Safety
    /// `sink` is null or a struct, whose function can be called for as long as the copy is used.
    pub(crate) unsafe fn read(sink: *const Self) -> Result<Self, Error> {
        // SAFETY: the caller vouches for the struct.
        let Self { write, user } = *unsafe { reference(sink, "the sink is null") }?;
        write.map(|_| Self { write, user }).ok_or(bad_argument("the sink's function is null"))
    }

    pub(crate) fn give(&mut self, text: &dyn Display) -> Result<(), Error> {
        self.write_fmt(format_args!("{text}")).map_err(|_| REFUSED)
    }
}

impl Sink for llmdump_sink {
    fn write(&mut self, bytes: &[u8]) -> Result<usize, Error> {
        let _uncancellable = Uncancellable::begin();
        // SAFETY: whoever gave the sink vouched for its function.
        let taken = self.write.is_some_and(|write| unsafe { write(self.user, bytes.as_ptr().cast(), bytes.len()) });
        if taken { Ok(bytes.len()) } else { Err(REFUSED) }
    }
}

impl Write for llmdump_sink {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        Sink::write(self, text.as_bytes()).map(drop).map_err(|_| fmt::Error)
    }
}
