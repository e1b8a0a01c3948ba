//! Carries the library's log to a callback, logcat or stderr.

use core::ffi::{c_char, c_void};
use core::fmt::{self, Write};
use core::ptr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicUsize, fence};

use llmdump::__private::Uncancellable;
use llmdump::{Cause, Error};
use log::{Level, LevelFilter, Log, Metadata, Record};

use crate::entry::enter;
use crate::output::Clipped;
use crate::platform::{IN_CALLBACK, write_logcat, write_stderr};
use crate::result::llmdump_result;

/// How serious a message is: one of `LLMDUMP_LOG_*`.
pub type llmdump_log_level = u32;

pub const LLMDUMP_LOG_ERROR: llmdump_log_level = 1;
pub const LLMDUMP_LOG_WARNING: llmdump_log_level = 2;
pub const LLMDUMP_LOG_INFO: llmdump_log_level = 3;

/// Takes one message, which has no final newline and is valid during the call. It runs on the thread
/// that caused the message, with no lock held, and must not throw or `longjmp`.
pub type llmdump_log_callback =
    Option<unsafe extern "C" fn(user: *mut c_void, level: llmdump_log_level, message: *const c_char)>;

/// Sends the log to `callback`; null sends it back to logcat or stderr. The callback may call the
/// library, whose messages then go to logcat or stderr. The previous callback may still be running on
/// another thread when this returns.
///
/// By default the log goes to stderr, or on Android to logcat with the tag `llmdump`. If stderr is a closed pipe,
/// logging to it raises `SIGPIPE`, as `fprintf` would.
///
/// # Safety
/// Any thread may call `callback` with `user` until it is replaced, even as the process exits. A plug-in that is
/// unloaded before the library must replace its callback first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn llmdump_set_log_callback(callback: llmdump_log_callback, user: *mut c_void) -> llmdump_result {
    enter(|| Ok(CALLBACK.set(callback, user)?))
}

/// Installs our logger, unless Rust code that shares the `log` crate has its own.
pub(crate) fn install() {
    if log::set_logger(&Logger).is_ok() {
        log::set_max_level(LevelFilter::Info);
    }
}

/// A callback and its argument, read as a pair without a lock: a log call must never wait.
struct SharedCallback {
    /// Odd while the pair is being replaced.
    version: AtomicUsize,
    function: AtomicPtr<c_void>,
    user: AtomicPtr<c_void>,
}

static CALLBACK: SharedCallback = SharedCallback {
    version: AtomicUsize::new(0),
    function: AtomicPtr::new(ptr::null_mut()),
    user: AtomicPtr::new(ptr::null_mut()),
};

impl SharedCallback {
    fn set(&self, callback: llmdump_log_callback, user: *mut c_void) -> Result<(), Error> {
        let version = self.version.fetch_or(1, Acquire);
        if version & 1 != 0 {
            return Err(Error::new(Cause::Reentered, "another call is setting the log callback"));
        }
        // A reader that sees either store below then sees the odd version too.
        fence(Release);
        self.function.store(callback.map_or(ptr::null_mut(), |function| function as *mut c_void), Relaxed);
        self.user.store(user, Relaxed);
        self.version.store(version.wrapping_add(2), Release);
        Ok(())
    }

    /// No callback while it is being replaced.
    fn get(&self) -> (llmdump_log_callback, *mut c_void) {
        let version = self.version.load(Acquire);
        let (function, user) = (self.function.load(Relaxed), self.user.load(Relaxed));
        fence(Acquire);
        let steady = version & 1 == 0 && version == self.version.load(Relaxed);
        // SAFETY: `set` stored null or a function of this type.
        let callback = unsafe { core::mem::transmute::<*mut c_void, llmdump_log_callback>(function) };
        (callback.filter(|_| steady), user)
    }
}

struct Logger;

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.level() <= Level::Info
    }

    fn log(&self, record: &Record<'_>) {
        let _uncancellable = Uncancellable::begin();
        let (level, prefix) = match record.level() {
            Level::Error => (LLMDUMP_LOG_ERROR, "llmdump: error: "),
            Level::Warn => (LLMDUMP_LOG_WARNING, "llmdump: warning: "),
            _ => (LLMDUMP_LOG_INFO, "llmdump: "),
        };
        if let (Some(callback), user) = CALLBACK.get()
            && IN_CALLBACK.get().is_null()
            && IN_CALLBACK.set(ptr::dangling())
        {
            // SAFETY: whoever set the callback vouched for it, and each line ends in a NUL.
            Lines::send(record, "", "\0", &|line| unsafe { callback(user, level, line.as_ptr().cast()) });
            IN_CALLBACK.set(ptr::null());
        } else if !write_logcat(record) {
            Lines::send(record, prefix, "\n", &|line| write_stderr(line.as_bytes()));
        }
    }

    fn flush(&self) {}
}

/// logcat keeps 4,068 bytes of an entry, its priority and tag included.
const LINE_BYTES: usize = 4000;

/// Delivers a message in one piece, or in several if it is longer than [`LINE_BYTES`].
pub(crate) struct Lines<'a> {
    line: &'a mut Clipped<LINE_BYTES>,
    prefix: &'a str,
    ending: &'a str,
    deliver: &'a dyn Fn(&str),
}

impl Lines<'_> {
    // Out of line, so that the buffer is on the stack once.
    #[inline(never)]
    pub fn send(record: &Record<'_>, prefix: &str, ending: &str, deliver: &dyn Fn(&str)) {
        let mut lines = Lines { line: &mut Clipped::new(), prefix, ending, deliver };
        lines.line.push(prefix, 0);
        let _ = lines.write_fmt(*record.args());
        lines.end_line();
    }

    fn end_line(&mut self) {
        self.line.push(self.ending, 0);
        (self.deliver)(self.line.as_str());
        self.line.clear();
        self.line.push(self.prefix, 0);
    }
}

impl Write for Lines<'_> {
    fn write_str(&mut self, mut text: &str) -> fmt::Result {
        loop {
            text = self.line.push(text, self.ending.len());
            if text.is_empty() {
                return Ok(());
            }
            self.end_line();
        }
    }
}

#[cfg(test)]
mod tests {
    use core::cell::RefCell;
    use std::string::String;
    use std::vec::Vec;

    use super::*;

    #[test]
    fn a_long_message_comes_whole_in_several_lines() {
        let (message, lines) = ("é".repeat(5000), RefCell::new(String::new()));
        let deliver = |line: &str| lines.borrow_mut().push_str(line);
        Lines::send(&Record::builder().args(format_args!("{message}")).build(), "> ", "\n", &deliver);
        let lines = lines.into_inner();
        assert_eq!(Vec::from_iter(lines.lines().map(str::len)), [3998, 3998, 2010]);
        assert_eq!(String::from_iter(lines.lines().filter_map(|line| line.strip_prefix("> "))), message);
    }
}
