//! Result codes and their messages.

use core::ffi::c_char;

use llmdump::Cause;

use crate::entry::contain;
use crate::last_error;
use crate::output::Output;

/// `LLMDUMP_OK`, or why a call failed. The numbers never change, and later versions may add more.
pub type llmdump_result = i32;

/// Success. A dump that is off or filtered out is a success too.
pub const LLMDUMP_OK: llmdump_result = 0;
pub const LLMDUMP_BAD_NAME: llmdump_result = 1;
pub const LLMDUMP_TOO_LONG: llmdump_result = 2;
pub const LLMDUMP_BAD_TENSOR: llmdump_result = 3;
pub const LLMDUMP_BAD_ARGUMENT: llmdump_result = 4;
pub const LLMDUMP_BAD_SETTING: llmdump_result = 5;
pub const LLMDUMP_BAD_FOLDER: llmdump_result = 6;
pub const LLMDUMP_DISK_FULL: llmdump_result = 7;
pub const LLMDUMP_BUDGET_SPENT: llmdump_result = 8;
pub const LLMDUMP_IO: llmdump_result = 9;
pub const LLMDUMP_REENTERED: llmdump_result = 10;
pub const LLMDUMP_REPLACED: llmdump_result = 11;
pub const LLMDUMP_UNSUPPORTED: llmdump_result = 12;
pub const LLMDUMP_DAMAGED: llmdump_result = 13;
pub const LLMDUMP_NEWER_VERSION: llmdump_result = 14;
pub const LLMDUMP_NOT_FOUND: llmdump_result = 100;
pub const LLMDUMP_BAD_MODEL: llmdump_result = 101;
pub const LLMDUMP_BAD_METADATA: llmdump_result = 102;
pub const LLMDUMP_DEVICE_MISMATCH: llmdump_result = 103;
pub const LLMDUMP_INTERNAL: llmdump_result = 255;

/// A buffer of this many bytes holds any message of `llmdump_last_error`.
pub const LLMDUMP_MAX_ERROR: usize = 1024;

// A cause's number is its result code.
const _: () = {
    let codes = [
        (Cause::BadName, LLMDUMP_BAD_NAME),
        (Cause::TooLong, LLMDUMP_TOO_LONG),
        (Cause::BadTensor, LLMDUMP_BAD_TENSOR),
        (Cause::BadArgument, LLMDUMP_BAD_ARGUMENT),
        (Cause::BadSetting, LLMDUMP_BAD_SETTING),
        (Cause::BadFolder, LLMDUMP_BAD_FOLDER),
        (Cause::DiskFull, LLMDUMP_DISK_FULL),
        (Cause::BudgetSpent, LLMDUMP_BUDGET_SPENT),
        (Cause::Io, LLMDUMP_IO),
        (Cause::Reentered, LLMDUMP_REENTERED),
        (Cause::Replaced, LLMDUMP_REPLACED),
        (Cause::Unsupported, LLMDUMP_UNSUPPORTED),
        (Cause::Damaged, LLMDUMP_DAMAGED),
        (Cause::NewerVersion, LLMDUMP_NEWER_VERSION),
    ];
    assert!(codes.len() == Cause::ALL.len(), "a cause has no result code");
    let mut index = 0;
    while index < codes.len() {
        assert!(codes[index].0 as llmdump_result == codes[index].1);
        index += 1;
    }
};

/// What a result code means, as a string that lives for ever. Never null.
/// cbindgen:postfix=LLMDUMP_STUB("llmdump is compiled out")
#[unsafe(no_mangle)]
pub extern "C" fn llmdump_result_message(result: llmdump_result) -> *const c_char {
    let message = match result {
        LLMDUMP_OK => c"success",
        LLMDUMP_BAD_NAME => c"the name or key is not allowed, or is taken",
        LLMDUMP_TOO_LONG => c"a text is over its limit, or does not fit its buffer",
        LLMDUMP_BAD_TENSOR => c"the shape, strides, scales or token axis do not fit the tensor",
        LLMDUMP_BAD_ARGUMENT => c"a null pointer, an unknown enum or another bad argument",
        LLMDUMP_BAD_SETTING => c"the setting's value is not understood",
        LLMDUMP_BAD_FOLDER => c"the folder cannot be used",
        LLMDUMP_DISK_FULL => c"the disk is full, or nearly so",
        LLMDUMP_BUDGET_SPENT => c"the run's budget is spent",
        LLMDUMP_IO => c"reading or writing failed",
        LLMDUMP_REENTERED => c"the call interrupted another on the same thread",
        LLMDUMP_REPLACED => c"a later dump of the same name replaced this one",
        LLMDUMP_UNSUPPORTED => c"unsupported in this build or on this platform",
        LLMDUMP_DAMAGED => c"stored data is damaged",
        LLMDUMP_NEWER_VERSION => c"the data is in a newer format",
        LLMDUMP_NOT_FOUND => c"what was asked for does not exist",
        LLMDUMP_BAD_MODEL => c"a model file is empty, or two are in one role",
        LLMDUMP_BAD_METADATA => c"the model's metadata is broken",
        LLMDUMP_DEVICE_MISMATCH => c"the model was compiled for another device",
        LLMDUMP_INTERNAL => c"a bug in llmdump",
        _ => c"unknown result code",
    };
    message.as_ptr()
}

/// Copies the message of this thread's last failed call, which names the rule that was broken, and
/// returns its length. Unlike any other result, it is shortened to fit. Read it soon: messages are
/// kept for the last 32 threads that had a failure.
///
/// # Safety
/// `buffer` is writable for `capacity` bytes.
/// cbindgen:postfix=LLMDUMP_STUB_MESSAGE
#[unsafe(no_mangle)]
pub unsafe extern "C" fn llmdump_last_error(buffer: *mut c_char, capacity: usize) -> usize {
    let copy = || {
        // SAFETY: the caller vouches for `capacity` bytes.
        let Ok(mut output) = (unsafe { Output::new(buffer, capacity, core::ptr::null_mut()) }) else { return 0 };
        let mut length = 0;
        last_error::read(&mut |message| {
            length = message.floor_char_boundary(capacity.saturating_sub(1));
            output.push(&message.as_bytes()[..length]);
        });
        output.finish().map_or(0, |()| length)
    };
    contain(copy).unwrap_or(0)
}
