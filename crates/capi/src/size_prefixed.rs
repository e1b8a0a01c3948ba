//! Structs that start with their size, so that a program and the library may come from different releases.
//!
//! A release may only add fields at the end. Zero must mean what leaving the field out meant, and there may be no
//! padding before or after a new field, since an earlier library cannot tell padding from a field that is set.

use core::mem::MaybeUninit;

use llmdump::{Cause, Error};

use crate::argument::{bad_argument, reference, slice};

/// More than any struct of ours will ever take, so a larger `struct_size` was never set.
const MAX_SIZE: usize = 4096;

/// # Safety
/// It is `repr(C)`, its first field is a `usize`, and any bytes make a valid value.
pub(crate) unsafe trait SizePrefixed: Copy {
    /// Its size in the first release that had it. This never changes.
    const FIRST_SIZE: usize;
}

/// Copies a caller's struct. Fields that an earlier header lacks are zero, and those of a later one must be.
///
/// # Safety
/// `given` is null, or readable for the `struct_size` that it holds.
pub(crate) unsafe fn read<T: SizePrefixed>(given: *const T, null: &'static str) -> Result<T, Error> {
    let mut copy = MaybeUninit::<T>::zeroed();
    // SAFETY: the caller vouches for the struct. `copy` has room for a `T`, and any bytes make one.
    unsafe {
        let size = stated_size(given.cast(), T::FIRST_SIZE, null)?;
        copy_known(given.cast(), size, copy.as_mut_ptr().cast(), size_of::<T>())?;
        Ok(copy.assume_init())
    }
}

/// Fills as much of a caller's struct as it has with `make(struct_size)`, and zeroes the fields of a later header.
///
/// # Safety
/// The struct is null, or writable for the `struct_size` that it holds.
pub(crate) unsafe fn write<T: SizePrefixed>(
    given: *mut T,
    null: &'static str,
    make: impl FnOnce(usize) -> T,
) -> Result<(), Error> {
    // SAFETY: the caller vouches for the struct, and no more is written than the `size` bytes that it says it has.
    unsafe {
        let size = stated_size(given.cast(), T::FIRST_SIZE, null)?;
        let (value, given) = (make(size), given.cast::<u8>());
        given.write_bytes(0, size);
        given.copy_from_nonoverlapping((&raw const value).cast(), size.min(size_of::<T>()));
    }
    Ok(())
}

unsafe fn stated_size(given: *const usize, first_size: usize, null: &'static str) -> Result<usize, Error> {
    // SAFETY: the caller vouches for the struct, and every version of it starts with its size.
    let size = *unsafe { reference(given, null) }?;
    if !(first_size..=MAX_SIZE).contains(&size) {
        return Err(bad_argument("struct_size is not the size of its struct"));
    }
    Ok(size)
}

unsafe fn copy_known(given: *const u8, size: usize, copy: *mut u8, our_size: usize) -> Result<(), Error> {
    let known = size.min(our_size);
    // SAFETY: the caller vouches for `size` bytes at `given`, and `our_size` at `copy`.
    let newer = unsafe {
        copy.copy_from_nonoverlapping(given, known);
        slice(given.add(known), size - known, "")?
    };
    if newer.iter().any(|&byte| byte != 0) {
        return Err(Error::new(Cause::Unsupported, "a struct sets fields that this version does not have"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const WORD: usize = size_of::<usize>();

    /// A struct of two words that has since gained a third.
    #[repr(C)]
    #[derive(Clone, Copy)]
    struct Grown([usize; 3]);

    // SAFETY: it holds only `usize`.
    unsafe impl SizePrefixed for Grown {
        const FIRST_SIZE: usize = 2 * WORD;
    }

    fn read_words(memory: [usize; 4]) -> Result<[usize; 3], Cause> {
        // SAFETY: no test states a size that is accepted and is over four words.
        unsafe { read::<Grown>(memory.as_ptr().cast(), "") }.map(|grown| grown.0).map_err(|error| error.cause())
    }

    fn write_words(mut memory: [usize; 4]) -> [usize; 4] {
        // SAFETY: no test states a size of over four words.
        assert_eq!(unsafe { write(memory.as_mut_ptr().cast(), "", |size| Grown([size, 1, 2])) }, Ok(()));
        memory
    }

    #[test]
    fn an_earlier_program_is_neither_read_nor_written_past_its_struct() {
        assert_eq!(read_words([2 * WORD, 7, 99, 99]), Ok([2 * WORD, 7, 0]));
        assert_eq!(write_words([2 * WORD, 99, 99, 99]), [2 * WORD, 1, 99, 99]);
    }

    #[test]
    fn a_later_program_may_not_set_its_new_fields_and_gets_zeros_in_them() {
        assert_eq!(read_words([4 * WORD, 7, 8, 0]), Ok([4 * WORD, 7, 8]));
        assert_eq!(read_words([4 * WORD, 7, 8, 9]), Err(Cause::Unsupported));
        assert_eq!(write_words([4 * WORD, 99, 99, 99]), [4 * WORD, 1, 2, 0]);
    }

    #[test]
    fn a_size_that_no_release_had_is_refused() {
        for size in [0, 2 * WORD - 1, MAX_SIZE + 1] {
            assert_eq!(read_words([size, 0, 0, 0]), Err(Cause::BadArgument));
        }
    }
}
