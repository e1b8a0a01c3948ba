//! The values that an info takes.

use core::ffi::{c_char, c_void};

use llmdump::context::{Slot, ToValue, Value};
use llmdump::{Error, Scalar};

use crate::argument::{LLMDUMP_NUL_TERMINATED, bad_argument, bytes, reference, slice, slice_mut, string, zeroed};
use crate::context::{change_info, llmdump_info};
use crate::entry::enter;
use crate::result::llmdump_result;
use crate::tensor::{self, llmdump_dtype};

/// What a `llmdump_context_value` holds: one of `LLMDUMP_CONTEXT_VALUE_*`.
pub type llmdump_context_value_type = u32;

/// `count` bytes, or `LLMDUMP_NUL_TERMINATED`. What is not UTF-8 becomes U+FFFD.
pub const LLMDUMP_CONTEXT_VALUE_TEXT: llmdump_context_value_type = 1;
/// A list of `count` numbers or booleans of `dtype`.
pub const LLMDUMP_CONTEXT_VALUE_NUMBERS: llmdump_context_value_type = 2;
/// A list of `count` of `llmdump_context_value`.
pub const LLMDUMP_CONTEXT_VALUE_LIST: llmdump_context_value_type = 3;
/// A map of `count` of `llmdump_context_value`, each with its `key`.
pub const LLMDUMP_CONTEXT_VALUE_MAP: llmdump_context_value_type = 4;
/// `integer`.
pub const LLMDUMP_CONTEXT_VALUE_INT: llmdump_context_value_type = 5;
/// `integer`, cast back to `uint64_t`.
pub const LLMDUMP_CONTEXT_VALUE_UINT: llmdump_context_value_type = 6;
/// Whether `integer` is not 0.
pub const LLMDUMP_CONTEXT_VALUE_BOOL: llmdump_context_value_type = 7;
/// `real`.
pub const LLMDUMP_CONTEXT_VALUE_DOUBLE: llmdump_context_value_type = 8;

/// A value for an info. Zero it, then set the fields that its type uses. Lists and maps may be nested 32 deep.
#[repr(C)]
pub struct llmdump_context_value {
    pub value_type: llmdump_context_value_type,
    /// Only for `LLMDUMP_CONTEXT_VALUE_NUMBERS`.
    pub dtype: llmdump_dtype,
    pub integer: i64,
    pub real: f64,
    /// The text, the numbers or the items.
    pub data: *const c_void,
    pub count: usize,
    /// Only for an entry of a map.
    pub key: *const c_char,
}

/// A value whose pointers the caller has vouched for.
struct Vouched<'a>(&'a llmdump_context_value);

impl ToValue for Vouched<'_> {
    fn write(&self, slot: Slot<'_>) {
        let llmdump_context_value { value_type, dtype, integer, real, data, count, .. } = *self.0;
        // SAFETY: the caller has vouched for as much data as the type says, and for each key.
        unsafe {
            let items = || slice(data.cast::<llmdump_context_value>(), count, "the items are null");
            match value_type {
                LLMDUMP_CONTEXT_VALUE_TEXT => {
                    fill(slot, bytes(data.cast(), count, "the text is null"), |slot, text| {
                        slot.value(Value::Lossy(text))
                    });
                }
                LLMDUMP_CONTEXT_VALUE_INT => slot.value(Value::Int(integer)),
                LLMDUMP_CONTEXT_VALUE_UINT => slot.value(Value::UInt(integer.cast_unsigned())),
                LLMDUMP_CONTEXT_VALUE_BOOL => slot.value(Value::Bool(integer != 0)),
                LLMDUMP_CONTEXT_VALUE_DOUBLE => slot.value(Value::Float(real)),
                LLMDUMP_CONTEXT_VALUE_NUMBERS => fill(slot, tensor::flat(dtype, data, count), |slot, numbers| {
                    slot.list((0..count).map(|index| number(numbers.get(index))));
                }),
                LLMDUMP_CONTEXT_VALUE_LIST => fill(slot, items(), |slot, items| slot.list(items.iter().map(Vouched))),
                LLMDUMP_CONTEXT_VALUE_MAP => {
                    let key = |entry: &llmdump_context_value| string(entry.key, "a key is null");
                    let checked =
                        items().and_then(|items| items.iter().try_for_each(|item| key(item).map(drop)).and(Ok(items)));
                    fill(slot, checked, |slot, items| {
                        slot.map(items.iter().map(|item| (key(item).unwrap_or_default(), Vouched(item))));
                    });
                }
                _ => slot.fail(bad_argument("the value's type is unknown")),
            }
        }
    }
}

fn fill<T>(slot: Slot<'_>, content: Result<T, Error>, write: impl FnOnce(Slot<'_>, T)) {
    match content {
        Ok(content) => write(slot, content),
        Err(error) => slot.fail(error),
    }
}

fn number(scalar: Option<Scalar>) -> Value<'static> {
    match scalar {
        Some(Scalar::Bool(truth)) => Value::Bool(truth),
        Some(Scalar::Int(number)) => Value::Int(number),
        Some(Scalar::UInt(number)) => Value::UInt(number),
        float => Value::Float(float.map_or(f64::NAN, Scalar::to_f64)),
    }
}

unsafe fn set(info: *mut llmdump_info, key: *const c_char, value: Result<impl ToValue, Error>) -> llmdump_result {
    // SAFETY: the caller vouches for the info and the key.
    enter(|| Ok(unsafe { change_info(info)?.set(string(key, "the key is null")?, value?) }?))
}

/// Copies a value into an info. A key that is taken, or is one of the record's own, gives
/// `LLMDUMP_BAD_NAME`. After any error the info is as it was.
///
/// # Safety
/// No other thread is using `info`, which is writable. `key` is a string, and `value` a struct, as is each of its
/// items.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn llmdump_info_set(
    info: *mut llmdump_info,
    key: *const c_char,
    value: *const llmdump_context_value,
) -> llmdump_result {
    // SAFETY: the caller vouches for every pointer.
    unsafe { set(info, key, reference(value, "the value is null").map(Vouched)) }
}

/// As `llmdump_info_set`, for a string.
///
/// # Safety
/// No other thread is using `info`, which is writable. `key` and `text` are strings.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn llmdump_info_set_text(
    info: *mut llmdump_info,
    key: *const c_char,
    text: *const c_char,
) -> llmdump_result {
    // SAFETY: the caller vouches for every pointer.
    unsafe { set(info, key, bytes(text, LLMDUMP_NUL_TERMINATED, "the text is null").map(Value::Lossy)) }
}

/// As `llmdump_info_set`, for an integer.
///
/// # Safety
/// No other thread is using `info`, which is writable. `key` is a string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn llmdump_info_set_int(
    info: *mut llmdump_info,
    key: *const c_char,
    value: i64,
) -> llmdump_result {
    // SAFETY: the caller vouches for the info and the key.
    unsafe { set(info, key, Ok(Value::Int(value))) }
}

/// Has an info keep its values in `storage` until it ends. Without this it has 512 bytes for them, and
/// beyond that the heap, in the full build.
///
/// # Safety
/// No other thread is using `info`, which is writable. `storage` is writable for `bytes`, and is left alone until
/// the info ends.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn llmdump_info_use_storage(
    info: *mut llmdump_info,
    storage: *mut c_void,
    bytes: usize,
) -> llmdump_result {
    // SAFETY: the caller vouches for the info, and gives up the storage until that ends.
    enter(|| unsafe {
        let storage = slice_mut(storage.cast(), bytes, "the storage is null")?;
        Ok(change_info(info)?.use_storage(zeroed(storage))?)
    })
}
