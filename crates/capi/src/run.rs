//! The run as a whole: its position, settings, facts and status.

use core::ffi::c_char;
use core::mem::offset_of;

use llmdump::settings::Key;
use llmdump::{Cause, Position, global};

use crate::argument::{choose, string, write};
use crate::dump::llmdump_position;
use crate::entry::{Failure, contain, enter, enter_full};
use crate::output::Output;
use crate::result::{LLMDUMP_NOT_FOUND, llmdump_result};
use crate::size_prefixed::{self, SizePrefixed};

/// A setting: one of `LLMDUMP_SETTING_*`, each named after its environment variable.
pub type llmdump_setting = u32;

pub const LLMDUMP_SETTING_LEVEL: llmdump_setting = 0;
pub const LLMDUMP_SETTING_DIR: llmdump_setting = 1;
pub const LLMDUMP_SETTING_FORMAT: llmdump_setting = 2;
pub const LLMDUMP_SETTING_DATA: llmdump_setting = 3;
pub const LLMDUMP_SETTING_STEPS: llmdump_setting = 4;
pub const LLMDUMP_SETTING_CHUNKS: llmdump_setting = 5;
pub const LLMDUMP_SETTING_NAMES: llmdump_setting = 6;
pub const LLMDUMP_SETTING_KV: llmdump_setting = 7;
pub const LLMDUMP_SETTING_BUDGET: llmdump_setting = 8;
pub const LLMDUMP_SETTING_ECHO: llmdump_setting = 9;
pub const LLMDUMP_SETTING_APP: llmdump_setting = 10;
pub const LLMDUMP_SETTING_KEEP: llmdump_setting = 11;
pub const LLMDUMP_SETTING_UNTIL: llmdump_setting = 12;

/// A buffer of this many bytes holds any dump folder's path.
pub const LLMDUMP_MAX_PATH: usize = 1025;

/// How the run is going. Set `struct_size`, and `llmdump_get_status` fills the rest.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct llmdump_status {
    /// `sizeof(llmdump_status)`.
    pub struct_size: usize,
    /// 0: off. 1: all but caches. 2: caches too.
    pub level: u32,
    /// How many dumps were stored, in all runs.
    pub dumps: u64,
    /// How much of its budget the open run has used.
    pub bytes: u64,
    /// How many dumps were lost, in all runs; `llmdump_get_drops` tells why.
    pub drops: u64,
}

// SAFETY: it starts with its size, and holds only integers.
unsafe impl SizePrefixed for llmdump_status {
    const FIRST_SIZE: usize = offset_of!(Self, drops) + size_of::<u64>();
}

const SETTINGS: &[(llmdump_setting, Key)] = &[
    (LLMDUMP_SETTING_LEVEL, Key::Level),
    (LLMDUMP_SETTING_DIR, Key::Dir),
    (LLMDUMP_SETTING_FORMAT, Key::Format),
    (LLMDUMP_SETTING_DATA, Key::Data),
    (LLMDUMP_SETTING_STEPS, Key::Steps),
    (LLMDUMP_SETTING_CHUNKS, Key::Chunks),
    (LLMDUMP_SETTING_NAMES, Key::Names),
    (LLMDUMP_SETTING_KV, Key::Kv),
    (LLMDUMP_SETTING_BUDGET, Key::Budget),
    (LLMDUMP_SETTING_ECHO, Key::Echo),
    (LLMDUMP_SETTING_APP, Key::App),
    (LLMDUMP_SETTING_KEEP, Key::Keep),
    (LLMDUMP_SETTING_UNTIL, Key::Until),
];
const _: () = assert!(SETTINGS.len() == Key::ALL.len(), "a setting has no number");

/// Starts a step, and reads the properties again. Call it while dumping is off too.
/// cbindgen:postfix=LLMDUMP_STUB_VOID
#[unsafe(no_mangle)]
pub extern "C" fn llmdump_set_step(step: u64) {
    contain(|| global().set_step(step));
}

/// Sets the chunk (the layer, or group of layers) for every thread.
/// cbindgen:postfix=LLMDUMP_STUB_VOID
#[unsafe(no_mangle)]
pub extern "C" fn llmdump_set_chunk(chunk: u64) {
    contain(|| global().set_chunk(chunk));
}

/// Starts a step and sets the chunk, so that no thread sees one without the other.
/// cbindgen:postfix=LLMDUMP_STUB_VOID
#[unsafe(no_mangle)]
pub extern "C" fn llmdump_set_position(step: u64, chunk: u64) {
    contain(|| global().set_position(step, chunk));
}

/// Says that another prompt begins, whose steps may start again.
/// cbindgen:postfix=LLMDUMP_STUB_VOID
#[unsafe(no_mangle)]
pub extern "C" fn llmdump_next_sequence() {
    contain(|| global().next_sequence());
}

/// Reads the current sequence, step and chunk.
///
/// # Safety
/// `position` is writable.
/// cbindgen:postfix=LLMDUMP_STUB_ZEROED(position)
#[unsafe(no_mangle)]
pub unsafe extern "C" fn llmdump_get_position(position: *mut llmdump_position) -> llmdump_result {
    enter(|| {
        let Position { sequence, step, chunk } = global().position();
        // SAFETY: the caller vouches for the struct.
        Ok(unsafe { write(position, llmdump_position { sequence, step, chunk }) }?)
    })
}

/// Gives a setting the program's own value, which wins over the environment and the properties.
///
/// # Safety
/// `value` is a string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn llmdump_pin(setting: llmdump_setting, value: *const c_char) -> llmdump_result {
    enter(|| {
        // SAFETY: the caller vouches for a C string.
        let value = unsafe { string(value, "the value is null") }?;
        Ok(global().pin(choose(SETTINGS, setting, "the setting is unknown")?, value)?)
    })
}

/// Hands a setting back to the environment and the properties.
#[unsafe(no_mangle)]
pub extern "C" fn llmdump_unpin(setting: llmdump_setting) -> llmdump_result {
    enter(|| {
        global().unpin(choose(SETTINGS, setting, "the setting is unknown")?);
        Ok(())
    })
}

/// In an Android app, lets properties send dumps out of the app's cache folder and into the log.
/// cbindgen:postfix=LLMDUMP_STUB_VOID
#[unsafe(no_mangle)]
pub extern "C" fn llmdump_allow_properties_outside_app(allow: bool) {
    contain(|| global().allow_properties_outside_app(allow));
}

/// Records something about the whole run, such as "runtime" and "llama.cpp".
///
/// # Safety
/// `key` and `value` are strings.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn llmdump_set_fact(key: *const c_char, value: *const c_char) -> llmdump_result {
    // SAFETY: the caller vouches for two C strings.
    enter(|| Ok(unsafe { global().set_fact(string(key, "the key is null")?, string(value, "the value is null")?) }?))
}

/// Records which model makes the run, from the path of its file or folder. It needs the full build.
///
/// # Safety
/// `path` is a string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn llmdump_set_model(path: *const c_char) -> llmdump_result {
    // SAFETY: the caller vouches for a C string.
    enter_full(|| Ok(global().set_model(unsafe { string(path, "the path is null") }?)?))
}

/// Reads the level and the counts of dumps, bytes and drops.
///
/// # Safety
/// `status` is writable for the `struct_size` that it holds.
/// cbindgen:postfix=LLMDUMP_STUB_ZEROED(status)
#[unsafe(no_mangle)]
pub unsafe extern "C" fn llmdump_get_status(status: *mut llmdump_status) -> llmdump_result {
    enter(|| {
        let now = global().status();
        let (level, dumps, bytes, drops) = (now.level as u32, now.dumps, now.bytes, now.drops.total());
        let fill = |struct_size| llmdump_status { struct_size, level, dumps, bytes, drops };
        // SAFETY: the caller vouches for the struct.
        Ok(unsafe { size_prefixed::write(status, "the status is null", fill) }?)
    })
}

/// How many dumps were lost with this result code.
/// cbindgen:postfix=LLMDUMP_STUB(0)
#[unsafe(no_mangle)]
pub extern "C" fn llmdump_get_drops(cause: llmdump_result) -> u64 {
    let cause = Cause::ALL.iter().find(|known| **known as llmdump_result == cause);
    cause.and_then(|&cause| contain(|| global().status().drops.get(cause))).unwrap_or(0)
}

/// Writes the path of the run's folder. `LLMDUMP_NOT_FOUND` while no run is open.
///
/// # Safety
/// `buffer, capacity, length` is an output.
/// cbindgen:postfix=LLMDUMP_STUB_OUTPUT
#[unsafe(no_mangle)]
pub unsafe extern "C" fn llmdump_get_folder(
    buffer: *mut c_char,
    capacity: usize,
    length: *mut usize,
) -> llmdump_result {
    enter(|| {
        // SAFETY: the caller vouches for the buffer and the length.
        let output = unsafe { Output::new(buffer, capacity, length) }?;
        let mut path = [0; LLMDUMP_MAX_PATH];
        let folder = global().folder(&mut path).ok_or_else(|| Failure::new(LLMDUMP_NOT_FOUND, &"no run is open"))?;
        Ok(output.give(&folder)?)
    })
}

/// Stops dumping so that the run keeps what it has, as for a "report this answer" button. A step that is under way is
/// finished first. Dumping goes on, in a new run, after `llmdump_close` or once it is switched off and on.
#[unsafe(no_mangle)]
pub extern "C" fn llmdump_stop() -> llmdump_result {
    enter(|| Ok(global().stop()?))
}

/// Ends the run, as a normal exit does, and as unloading the library does. A later dump starts another.
#[unsafe(no_mangle)]
pub extern "C" fn llmdump_close() -> llmdump_result {
    enter(|| Ok(global().close()?))
}
