//! Checks what C hands over. No other module reads through a caller's pointer unchecked.

use core::ffi::{CStr, c_char};
use core::mem::MaybeUninit;

use llmdump::{Cause, Error};

/// As a length: the text ends at its first NUL.
pub const LLMDUMP_NUL_TERMINATED: usize = !0;

pub(crate) const fn bad_argument(message: &'static str) -> Error {
    Error::new(Cause::BadArgument, message)
}

/// `count` elements. Null will do for none; otherwise it gives the error `null`.
///
/// # Safety
/// Unless it is null, `first` is readable for `count` elements, which nothing changes during `'a`.
pub(crate) unsafe fn slice<'a, T>(first: *const T, count: usize, null: &'static str) -> Result<&'a [T], Error> {
    if count == 0 {
        return Ok(&[]);
    }
    check_span(first.addr(), count.saturating_mul(size_of::<T>()), align_of::<T>(), null)?;
    // SAFETY: it is not null, is aligned and is not too long; the caller vouches for the memory.
    Ok(unsafe { core::slice::from_raw_parts(first, count) })
}

/// As [`slice`], for memory that the library fills.
///
/// # Safety
/// Unless it is null, `first` is writable for `count` elements, which nothing else uses during `'a`.
pub(crate) unsafe fn slice_mut<'a, T>(first: *mut T, count: usize, null: &'static str) -> Result<&'a mut [T], Error> {
    if count == 0 {
        return Ok(&mut []);
    }
    check_span(first.addr(), count.saturating_mul(size_of::<T>()), align_of::<T>(), null)?;
    // SAFETY: it is not null, is aligned and is not too long; the caller vouches for the memory.
    Ok(unsafe { core::slice::from_raw_parts_mut(first, count) })
}

/// Rust may not see memory that C has left uninitialised.
pub(crate) fn zeroed(bytes: &mut [MaybeUninit<u8>]) -> &mut [u8] {
    bytes.fill(MaybeUninit::new(0));
    // SAFETY: every byte has just been written.
    unsafe { bytes.assume_init_mut() }
}

/// Stores a result.
///
/// # Safety
/// `place` is null or writable.
pub(crate) unsafe fn write<T>(place: *mut T, value: T) -> Result<(), Error> {
    check_span(place.addr(), size_of::<T>(), align_of::<T>(), "the place for the result is null")?;
    // SAFETY: it is not null and is aligned; the caller vouches for the memory.
    unsafe { place.write(value) };
    Ok(())
}

#[inline(never)]
pub(crate) fn check_span(address: usize, bytes: usize, alignment: usize, null: &'static str) -> Result<(), Error> {
    if address == 0 {
        Err(bad_argument(null))
    } else if address & (alignment - 1) != 0 {
        Err(bad_argument("a pointer is not aligned for its type"))
    } else if bytes > isize::MAX as usize || address.checked_add(bytes).is_none() {
        Err(bad_argument("a length is negative, or larger than memory"))
    } else {
        Ok(())
    }
}

/// `length` bytes, or those before the NUL if `length` is [`LLMDUMP_NUL_TERMINATED`].
///
/// # Safety
/// `text` is null, or stays readable for that many bytes during `'a`.
pub(crate) unsafe fn bytes<'a>(text: *const c_char, length: usize, null: &'static str) -> Result<&'a [u8], Error> {
    if length == LLMDUMP_NUL_TERMINATED && !text.is_null() {
        // SAFETY: it is not null, and the caller says that it ends in a NUL.
        return Ok(unsafe { CStr::from_ptr(text) }.to_bytes());
    }
    // SAFETY: the caller vouches for `length` bytes.
    unsafe { slice(text.cast(), length, null) }
}

/// A C string that is UTF-8.
///
/// # Safety
/// `text` is null, or a string that lasts for `'a`.
pub(crate) unsafe fn string<'a>(text: *const c_char, null: &'static str) -> Result<&'a str, Error> {
    // SAFETY: the caller vouches for a C string.
    let bytes = unsafe { bytes(text, LLMDUMP_NUL_TERMINATED, null) }?;
    str::from_utf8(bytes).map_err(|_| bad_argument("a string is not UTF-8"))
}

/// A C string in any encoding, for which null means empty.
///
/// # Safety
/// `text` is null, or a string that lasts for `'a`.
pub(crate) unsafe fn optional<'a>(text: *const c_char) -> &'a [u8] {
    // SAFETY: it is not null, and the caller says that it ends in a NUL.
    if text.is_null() { &[] } else { unsafe { CStr::from_ptr(text) }.to_bytes() }
}

/// One value that the caller owns.
///
/// # Safety
/// `pointer` is null, or points to a `T` that nothing changes during `'a`.
pub(crate) unsafe fn reference<'a, T>(pointer: *const T, null: &'static str) -> Result<&'a T, Error> {
    check_span(pointer.addr(), size_of::<T>(), align_of::<T>(), null)?;
    // SAFETY: it is not null and is aligned; the caller vouches for the memory.
    Ok(unsafe { &*pointer })
}

/// The entry of `table` that a C enum's number selects.
pub(crate) fn choose<T: Copy>(table: &[(u32, T)], number: u32, unknown: &'static str) -> Result<T, Error> {
    table.iter().find(|entry| entry.0 == number).map(|entry| entry.1).ok_or(bad_argument(unknown))
}
