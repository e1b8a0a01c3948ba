//! The stream that records debug contexts.

use core::ffi::{c_char, c_void};

use llmdump::Error;
use llmdump::context::{Format, streamer};

use crate::argument::{choose, slice_mut, string, zeroed};
use crate::entry::{contain, enter};
use crate::result::llmdump_result;
use crate::sink::llmdump_sink;

/// The encoding of a stream of debug contexts: one of `LLMDUMP_STREAM_*`.
pub type llmdump_stream_format = u32;

pub const LLMDUMP_STREAM_CBOR: llmdump_stream_format = 0;
pub const LLMDUMP_STREAM_JSON: llmdump_stream_format = 1;

fn read_format(format: llmdump_stream_format) -> Result<Format, Error> {
    choose(&[(LLMDUMP_STREAM_CBOR, Format::Cbor), (LLMDUMP_STREAM_JSON, Format::Json)], format, "the format is unknown")
}

/// Records each info that ends from now on in a file. If the streamer is open already, it does nothing.
///
/// # Safety
/// `path` is a string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn llmdump_streamer_open_file(
    path: *const c_char,
    format: llmdump_stream_format,
) -> llmdump_result {
    enter(|| {
        // SAFETY: the caller vouches for a C string.
        streamer().open_file(unsafe { string(path, "the path is null") }?, read_format(format)?)?;
        Ok(())
    })
}

/// As `llmdump_streamer_open_file`, on a sink, which any thread may call. The string table stays within
/// `storage`, or grows if that is null. The struct and the storage must last, untouched, until the
/// streamer is closed, which may be as the process exits.
///
/// # Safety
/// `sink` is a struct, and `storage` is writable for `storage_bytes`. Both last as said above. No other thread is
/// opening the streamer on the same storage.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn llmdump_streamer_open_sink(
    sink: *mut llmdump_sink,
    format: llmdump_stream_format,
    storage: *mut c_void,
    storage_bytes: usize,
) -> llmdump_result {
    enter(|| {
        // An open streamer may be using this very storage.
        if streamer().is_open() {
            return Ok(());
        }
        // SAFETY: `read` checks the sink. The caller gives it up, and the storage, until the streamer is closed.
        let (sink, table) = unsafe {
            llmdump_sink::read(sink)?;
            (&mut *sink, slice_mut(storage.cast(), storage_bytes, "the storage is null")?)
        };
        streamer().open_sink(sink, read_format(format)?, (!storage.is_null()).then(|| zeroed(table)))?;
        Ok(())
    })
}

/// Whether an info that ended now would be recorded. Ask before making a costly value.
/// cbindgen:postfix=LLMDUMP_STUB(false)
#[unsafe(no_mangle)]
pub extern "C" fn llmdump_streamer_is_open() -> bool {
    contain(|| streamer().is_open()).unwrap_or(false)
}

/// Ends the document, as a normal exit does. An error says that something is missing from it.
#[unsafe(no_mangle)]
pub extern "C" fn llmdump_streamer_close() -> llmdump_result {
    enter(|| Ok(streamer().close()?))
}
