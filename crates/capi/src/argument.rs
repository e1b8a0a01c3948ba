//! Checks what C hands over. No other module reads through a caller's pointer unchecked.

use core::ffi::{CStr, c_char};
use core::mem::MaybeUninit;

use llmdump::{Cause, Error};

/// As a length: the text ends at its first NUL.
pub const LLMDUMP_NUL_TERMINATED: usize = !0;

/// More than any struct of ours will ever take, so a larger `struct_size` was never set.
const MAX_STRUCT_SIZE: usize = 4096;

pub(crate) const fn bad_argument(message: &'static str) -> Error {
    Error::new(Cause::BadArgument, message)
}

/// `count` elements. Null will do for none; otherwise it gives the error `null`.
pub(crate) unsafe fn slice<'a, T>(first: *const T, count: usize, null: &'static str) -> Result<&'a [T], Error> {
    if count == 0 {
        return Ok(&[]);
    }
    check_span(first.addr(), count.saturating_mul(size_of::<T>()), align_of::<T>(), null)?;
    // SAFETY: it is not null, is aligned and is not too long; the caller vouches for the memory.
    Ok(unsafe { core::slice::from_raw_parts(first, count) })
}

/// As [`slice`], for memory that the library fills.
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
pub(crate) unsafe fn bytes<'a>(text: *const c_char, length: usize, null: &'static str) -> Result<&'a [u8], Error> {
    if length == LLMDUMP_NUL_TERMINATED && !text.is_null() {
        // SAFETY: it is not null, and the caller says that it ends in a NUL.
        return Ok(unsafe { CStr::from_ptr(text) }.to_bytes());
    }
    // SAFETY: the caller vouches for `length` bytes.
    unsafe { slice(text.cast(), length, null) }
}

/// A C string that is UTF-8.
pub(crate) unsafe fn string<'a>(text: *const c_char, null: &'static str) -> Result<&'a str, Error> {
    // SAFETY: the caller vouches for a C string.
    let bytes = unsafe { bytes(text, LLMDUMP_NUL_TERMINATED, null) }?;
    str::from_utf8(bytes).map_err(|_| bad_argument("a string is not UTF-8"))
}

/// A C string in any encoding, for which null means empty.
pub(crate) unsafe fn optional<'a>(text: *const c_char) -> &'a [u8] {
    // SAFETY: the caller vouches for a C string.
    unsafe { bytes(text, LLMDUMP_NUL_TERMINATED, "") }.unwrap_or_default()
}

/// One value that the caller owns.
pub(crate) unsafe fn reference<'a, T>(pointer: *const T, null: &'static str) -> Result<&'a T, Error> {
    check_span(pointer.addr(), size_of::<T>(), align_of::<T>(), null)?;
    // SAFETY: it is not null and is aligned; the caller vouches for the memory.
    Ok(unsafe { &*pointer })
}

/// A `repr(C)` struct whose first field is its size, so that later versions can add fields.
///
/// # Safety
/// The first field is a `usize`, and any bytes make a valid value.
pub(crate) unsafe trait SizePrefixed: Copy {}

/// Reads a struct. One from a later header is accepted as long as it uses nothing new.
pub(crate) unsafe fn read_struct<'a, T: SizePrefixed>(pointer: *const T, null: &'static str) -> Result<&'a T, Error> {
    // SAFETY: the caller vouches for the struct.
    let size = unsafe { struct_size(pointer, null) }?;
    // SAFETY: the struct says that it has `size` bytes, which is at least one `T`.
    let (known, newer) = unsafe { (&*pointer, slice(pointer.add(1).cast::<u8>(), size - size_of::<T>(), null)?) };
    if newer.iter().any(|&byte| byte != 0) {
        return Err(Error::new(Cause::Unsupported, "a struct sets fields that this version does not have"));
    }
    Ok(known)
}

/// Fills a struct with `make(struct_size)`, and zeroes the fields that only a later header has.
pub(crate) unsafe fn write_struct<T: SizePrefixed>(
    pointer: *mut T,
    null: &'static str,
    make: impl FnOnce(usize) -> T,
) -> Result<(), Error> {
    // SAFETY: the caller vouches for the struct, which says that it has `size` bytes, at least one `T`.
    unsafe {
        let size = struct_size(pointer, null)?;
        pointer.cast::<u8>().write_bytes(0, size);
        pointer.write(make(size));
    }
    Ok(())
}

unsafe fn struct_size<T: SizePrefixed>(pointer: *const T, null: &'static str) -> Result<usize, Error> {
    check_span(pointer.addr(), size_of::<T>(), align_of::<T>(), null)?;
    // SAFETY: it is not null and is aligned, and every version of the struct starts with its size.
    let size = unsafe { pointer.cast::<usize>().read() };
    if !(size_of::<T>()..=MAX_STRUCT_SIZE).contains(&size) {
        return Err(bad_argument("struct_size is not the size of its struct"));
    }
    Ok(size)
}

/// The entry of `table` that a C enum's number selects.
pub(crate) fn choose<T: Copy>(table: &[(u32, T)], number: u32, unknown: &'static str) -> Result<T, Error> {
    table.iter().find(|entry| entry.0 == number).map(|entry| entry.1).ok_or(bad_argument(unknown))
}
