//! Path templates, file names and symbols.

use core::ffi::{c_char, c_void};

use llmdump::Error;
use llmdump::template::{Expander, FileName, Mpi, Process, function_name};

use crate::argument::{
    LLMDUMP_NUL_TERMINATED, SizePrefixed, bad_argument, bytes, optional, read_struct, slice_mut, string, zeroed,
};
use crate::entry::enter;
use crate::output::{Clipped, Output};
use crate::result::llmdump_result;

/// In `llmdump_file_name.flags`: create the file's folder.
pub const LLMDUMP_COMPOSE_CREATE_FOLDER: u64 = 1;
/// Use `mpi_size` and `mpi_rank`, not those of the environment.
pub const LLMDUMP_COMPOSE_GIVEN_MPI: u64 = 2;

/// In `llmdump_format_symbol`'s flags: demangle a C++ symbol. The minimal build cannot.
pub const LLMDUMP_SYMBOL_DEMANGLE: u32 = 1;
/// Cut a signature down to the function's name.
pub const LLMDUMP_SYMBOL_TRUNCATE: u32 = 2;

/// The parts of an output file's path, in any encoding. Each may hold keys, and null means empty.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct llmdump_file_name {
    /// `sizeof(llmdump_file_name)`.
    pub struct_size: usize,
    pub folder: *const c_char,
    pub name: *const c_char,
    pub extension: *const c_char,
    /// `%tag%`, in place of the program's base name.
    pub tag: *const c_char,
    /// Any of `LLMDUMP_COMPOSE_*`.
    pub flags: u64,
    pub mpi_size: i32,
    pub mpi_rank: i32,
}

// SAFETY: it starts with its size, and holds only integers and raw pointers.
unsafe impl SizePrefixed for llmdump_file_name {}

/// Takes one key of a template. `value` ends in no NUL.
pub type llmdump_key_callback = Option<
    unsafe extern "C" fn(
        user: *mut c_void,
        key: *const c_char,
        description: *const c_char,
        value: *const c_char,
        value_length: usize,
    ),
>;

unsafe fn expander<'a>(tag: *const c_char) -> Expander<'a> {
    // SAFETY: the caller vouches for a C string.
    Expander::new(&Process).tag(unsafe { optional(tag) })
}

/// Expands a path template, in any encoding, for this process. `tag` may be null.
/// cbindgen:postfix=LLMDUMP_STUB_OUTPUT
#[unsafe(no_mangle)]
pub unsafe extern "C" fn llmdump_expand(
    pattern: *const c_char,
    tag: *const c_char,
    buffer: *mut c_char,
    capacity: usize,
    length: *mut usize,
) -> llmdump_result {
    enter(|| {
        // SAFETY: the caller vouches for every pointer.
        let (mut output, pattern, expander) = unsafe {
            let output = Output::new(buffer, capacity, length)?;
            (output, bytes(pattern, LLMDUMP_NUL_TERMINATED, "the template is null")?, expander(tag))
        };
        expander.expand_with(pattern, &mut |piece| output.push(piece))?;
        Ok(output.finish()?)
    })
}

/// Adds the MPI rank and the extension to the name, joins the folder, expands the whole and makes it absolute.
/// cbindgen:postfix=LLMDUMP_STUB_OUTPUT
#[unsafe(no_mangle)]
pub unsafe extern "C" fn llmdump_compose(
    file: *const llmdump_file_name,
    buffer: *mut c_char,
    capacity: usize,
    length: *mut usize,
) -> llmdump_result {
    enter(|| {
        // SAFETY: the caller vouches for every pointer.
        let (output, given) =
            unsafe { (Output::new(buffer, capacity, length)?, read_struct(file, "the file is null")?) };
        if given.flags & !(LLMDUMP_COMPOSE_CREATE_FOLDER | LLMDUMP_COMPOSE_GIVEN_MPI) != 0 {
            return Err(bad_argument("the file has an unknown flag").into());
        }
        // SAFETY: the caller vouches for the struct's strings.
        let (mut file, expander) = unsafe {
            let file = FileName::new(optional(given.name)).folder(optional(given.folder));
            (file.extension(optional(given.extension)), expander(given.tag))
        };
        if given.flags & LLMDUMP_COMPOSE_GIVEN_MPI != 0 {
            file = file.mpi(Mpi { size: given.mpi_size, rank: given.mpi_rank });
        }
        let create = given.flags & LLMDUMP_COMPOSE_CREATE_FOLDER != 0;
        Ok(output.give_with(&mut |room| {
            if create { expander.compose(&file, room) } else { expander.compose_path(&file, room) }.map(<[u8]>::len)
        })?)
    })
}

/// Lists the keys of templates with their values, each of which must fit `scratch`. `tag` may be null.
/// cbindgen:postfix=LLMDUMP_STUB_UNSUPPORTED
#[unsafe(no_mangle)]
pub unsafe extern "C" fn llmdump_list_keys(
    tag: *const c_char,
    scratch: *mut c_char,
    scratch_bytes: usize,
    callback: llmdump_key_callback,
    user: *mut c_void,
) -> llmdump_result {
    enter(|| {
        let callback = callback.ok_or(bad_argument("the callback is null"))?;
        // SAFETY: the caller vouches for the scratch space and the tag.
        let (scratch, expander) =
            unsafe { (zeroed(slice_mut(scratch.cast(), scratch_bytes, "the scratch space is null")?), expander(tag)) };
        let (mut key, mut description) = (Clipped::<32>::new(), Clipped::<256>::new());
        Ok(expander.for_each_key(scratch, &mut |info| {
            let (key, description) = (key.c_string(info.key), description.c_string(info.description));
            // SAFETY: the caller vouches for the callback, and the strings last while it runs.
            unsafe { callback(user, key, description, info.value.as_ptr().cast(), info.value.len()) };
        })?)
    })
}

/// Demangles a symbol, cuts it down to the function's name, or both. What is not mangled is kept.
/// cbindgen:postfix=LLMDUMP_STUB_OUTPUT
#[unsafe(no_mangle)]
pub unsafe extern "C" fn llmdump_format_symbol(
    symbol: *const c_char,
    flags: u32,
    buffer: *mut c_char,
    capacity: usize,
    length: *mut usize,
) -> llmdump_result {
    enter(|| {
        // SAFETY: the caller vouches for every pointer.
        let (output, symbol) =
            unsafe { (Output::new(buffer, capacity, length)?, string(symbol, "the symbol is null")?) };
        if flags & !(LLMDUMP_SYMBOL_DEMANGLE | LLMDUMP_SYMBOL_TRUNCATE) != 0 {
            return Err(bad_argument("there is an unknown flag").into());
        }
        let demangled = (flags & LLMDUMP_SYMBOL_DEMANGLE != 0).then(|| demangle(symbol)).transpose()?;
        let signature = demangled.as_ref().map_or(symbol, AsRef::as_ref);
        Ok(output.give(&if flags & LLMDUMP_SYMBOL_TRUNCATE != 0 { function_name(signature) } else { signature })?)
    })
}

#[cfg(feature = "full")]
fn demangle(symbol: &str) -> Result<impl AsRef<str>, Error> {
    Ok(llmdump::template::demangle(symbol))
}

#[cfg(not(feature = "full"))]
fn demangle(_symbol: &str) -> Result<&str, Error> {
    Err(crate::entry::NOT_IN_MINIMAL)
}
