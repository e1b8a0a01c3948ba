//! Path templates, file names and symbols.

use core::ffi::{c_char, c_void};
use core::mem::offset_of;

use llmdump::template::{Expander, FileName, Mpi, Process, function_name};

use crate::argument::{LLMDUMP_NUL_TERMINATED, bad_argument, bytes, optional, slice_mut, string, zeroed};
use crate::entry::{enter, enter_full_with_output};
use crate::output::{Clipped, Output};
use crate::result::llmdump_result;
use crate::size_prefixed::{self, SizePrefixed};

/// The parts of an output file's path. Zero it, then set `struct_size` and the fields that apply.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct llmdump_file_name {
    /// `sizeof(llmdump_file_name)`.
    pub struct_size: usize,
    /// Not 0 to use `mpi_size` and `mpi_rank`, in place of those of the environment.
    pub has_mpi: u32,
    pub mpi_size: i32,
    pub mpi_rank: i32,
    /// Like the next two, it may hold keys and be in any encoding. Null is empty.
    pub folder: *const c_char,
    pub name: *const c_char,
    pub extension: *const c_char,
    /// `%tag%`, in place of the program's base name.
    pub tag: *const c_char,
}

// SAFETY: it starts with its size, and holds only integers and raw pointers.
unsafe impl SizePrefixed for llmdump_file_name {
    const FIRST_SIZE: usize = offset_of!(Self, tag) + size_of::<usize>();
}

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
///
/// # Safety
/// `pattern` and `tag` are strings, and `buffer, capacity, length` is an output.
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

unsafe fn compose(
    file: *const llmdump_file_name,
    (buffer, capacity, length): (*mut c_char, usize, *mut usize),
    creates_folder: bool,
) -> llmdump_result {
    enter(|| {
        // SAFETY: the caller vouches for every pointer.
        let (output, given) =
            unsafe { (Output::new(buffer, capacity, length)?, size_prefixed::read(file, "the file is null")?) };
        // SAFETY: the caller vouches for the struct's strings.
        let (mut file, expander) = unsafe {
            let file = FileName::new(optional(given.name)).folder(optional(given.folder));
            (file.extension(optional(given.extension)), expander(given.tag))
        };
        if given.has_mpi != 0 {
            file = file.mpi(Mpi { size: given.mpi_size, rank: given.mpi_rank });
        }
        Ok(output.give_with(&mut |room| {
            let path = if creates_folder { expander.compose(&file, room) } else { expander.compose_path(&file, room) };
            path.map(<[u8]>::len)
        })?)
    })
}

/// Adds the MPI rank and the extension to the name, joins the folder, expands the whole and makes it absolute.
///
/// After `LLMDUMP_TOO_LONG` it cannot tell the length needed, and gives 0.
///
/// # Safety
/// `file` is a struct, and `buffer, capacity, length` is an output.
/// cbindgen:postfix=LLMDUMP_STUB_OUTPUT
#[unsafe(no_mangle)]
pub unsafe extern "C" fn llmdump_compose_path(
    file: *const llmdump_file_name,
    buffer: *mut c_char,
    capacity: usize,
    length: *mut usize,
) -> llmdump_result {
    // SAFETY: the caller vouches for every pointer.
    unsafe { compose(file, (buffer, capacity, length), false) }
}

/// As `llmdump_compose_path`, and creates the file's folder.
///
/// # Safety
/// `file` is a struct, and `buffer, capacity, length` is an output.
/// cbindgen:postfix=LLMDUMP_STUB_OUTPUT
#[unsafe(no_mangle)]
pub unsafe extern "C" fn llmdump_compose(
    file: *const llmdump_file_name,
    buffer: *mut c_char,
    capacity: usize,
    length: *mut usize,
) -> llmdump_result {
    // SAFETY: the caller vouches for every pointer.
    unsafe { compose(file, (buffer, capacity, length), true) }
}

/// Lists the keys of templates with their values, each of which must fit `scratch`. `tag` may be null.
///
/// # Safety
/// `tag` is a string, and `scratch` is writable for `scratch_bytes`. `callback` can be called with `user`, and
/// does not throw or `longjmp`.
/// cbindgen:postfix=LLMDUMP_STUB_UNSUPPORTED
#[unsafe(no_mangle)]
pub unsafe extern "C" fn llmdump_for_each_key(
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
            let _uncancellable = llmdump::__private::Uncancellable::begin();
            // SAFETY: the caller vouches for the callback, and the strings last while it runs.
            unsafe { callback(user, key, description, info.value.as_ptr().cast(), info.value.len()) };
        })?)
    })
}

/// Demangles a C++ symbol. What is not mangled is kept. It needs the full build. A deeply nested symbol
/// takes up to 400 KiB of stack, so keep it off small threads.
///
/// # Safety
/// `symbol` is a string, and `buffer, capacity, length` is an output.
/// cbindgen:postfix=LLMDUMP_STUB_OUTPUT
#[unsafe(no_mangle)]
pub unsafe extern "C" fn llmdump_demangle(
    symbol: *const c_char,
    buffer: *mut c_char,
    capacity: usize,
    length: *mut usize,
) -> llmdump_result {
    #[cfg(feature = "full")]
    use llmdump::template::demangle;
    // Never called, as the minimal build leaves the body out.
    #[cfg(not(feature = "full"))]
    use core::convert::identity as demangle;

    // SAFETY: the caller vouches for every pointer.
    unsafe {
        enter_full_with_output((buffer, capacity, length), |output| {
            Ok(output.give(&demangle(string(symbol, "the symbol is null")?))?)
        })
    }
}

/// Cuts a demangled signature down to the function's name.
///
/// # Safety
/// `signature` is a string, and `buffer, capacity, length` is an output.
/// cbindgen:postfix=LLMDUMP_STUB_OUTPUT
#[unsafe(no_mangle)]
pub unsafe extern "C" fn llmdump_function_name(
    signature: *const c_char,
    buffer: *mut c_char,
    capacity: usize,
    length: *mut usize,
) -> llmdump_result {
    // SAFETY: the caller vouches for every pointer.
    enter(|| unsafe {
        Ok(Output::new(buffer, capacity, length)?.give(&function_name(string(signature, "the signature is null")?))?)
    })
}
