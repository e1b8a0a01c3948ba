//! Model folders: backends, roles, fingerprints, devices and paths.

use core::ffi::{c_char, c_void};
use core::mem::offset_of;

use llmdump::Error;
use llmdump::model::{self, Backend, Device, Element, Role, Roles};

use crate::argument::{bad_argument, choose, slice, string, write};
use crate::entry::{Failure, enter_full, enter_full_with_output};
use crate::output::Clipped;
use crate::result::{LLMDUMP_BAD_MODEL, LLMDUMP_NOT_FOUND, llmdump_result};
use crate::size_prefixed::{self, SizePrefixed};

/// A model's runtime or format: one of `LLMDUMP_BACKEND_*`. 0 to 6 are DLR's codes.
pub type llmdump_backend = u32;

pub const LLMDUMP_BACKEND_TVM: llmdump_backend = 0;
pub const LLMDUMP_BACKEND_TREELITE: llmdump_backend = 1;
pub const LLMDUMP_BACKEND_HEXAGON: llmdump_backend = 2;
pub const LLMDUMP_BACKEND_RELAYVM: llmdump_backend = 3;
pub const LLMDUMP_BACKEND_PIPELINE: llmdump_backend = 4;
pub const LLMDUMP_BACKEND_UNKNOWN: llmdump_backend = 5;
pub const LLMDUMP_BACKEND_TENSORFLOW: llmdump_backend = 6;
pub const LLMDUMP_BACKEND_GGUF: llmdump_backend = 7;
pub const LLMDUMP_BACKEND_EXECUTORCH: llmdump_backend = 8;
pub const LLMDUMP_BACKEND_TFLITE: llmdump_backend = 9;
pub const LLMDUMP_BACKEND_LITERTLM: llmdump_backend = 10;
pub const LLMDUMP_BACKEND_ONNX: llmdump_backend = 11;
pub const LLMDUMP_BACKEND_DLA: llmdump_backend = 12;
pub const LLMDUMP_BACKEND_MNN: llmdump_backend = 13;
pub const LLMDUMP_BACKEND_SAFETENSORS: llmdump_backend = 14;

/// A part of a model that is in memory: one of `LLMDUMP_MODEL_ELEMENT_*`.
pub type llmdump_model_element = u32;

pub const LLMDUMP_MODEL_ELEMENT_HEXAGON_LIBRARY: llmdump_model_element = 0;
pub const LLMDUMP_MODEL_ELEMENT_METADATA: llmdump_model_element = 1;
pub const LLMDUMP_MODEL_ELEMENT_TVM_GRAPH: llmdump_model_element = 2;
pub const LLMDUMP_MODEL_ELEMENT_TVM_LIBRARY: llmdump_model_element = 3;
pub const LLMDUMP_MODEL_ELEMENT_TVM_PARAMETERS: llmdump_model_element = 4;
pub const LLMDUMP_MODEL_ELEMENT_RELAY_EXECUTABLE: llmdump_model_element = 5;
pub const LLMDUMP_MODEL_ELEMENT_SAVED_MODEL: llmdump_model_element = 6;

/// A kind of device, by its DLPack code, such as `LLMDUMP_DEVICE_CPU`.
pub type llmdump_device = i32;

pub const LLMDUMP_DEVICE_CPU: llmdump_device = 1;
pub const LLMDUMP_DEVICE_GPU: llmdump_device = 2;
pub const LLMDUMP_DEVICE_OPENCL: llmdump_device = 4;
/// Any other name. It matches only itself.
pub const LLMDUMP_DEVICE_OTHER: llmdump_device = 12;

/// The file that has each role, or null. Set `struct_size`, and `llmdump_roles_of_files` fills the rest.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct llmdump_model_roles {
    /// `sizeof(llmdump_model_roles)`.
    pub struct_size: usize,
    pub graph: *const c_char,
    pub library: *const c_char,
    pub parameters: *const c_char,
    pub metadata: *const c_char,
    pub relay_executable: *const c_char,
}

// SAFETY: it starts with its size, and holds only raw pointers.
unsafe impl SizePrefixed for llmdump_model_roles {
    const FIRST_SIZE: usize = offset_of!(Self, relay_executable) + size_of::<usize>();
}

/// What a run records about its model. Set `struct_size`, and `llmdump_model_identify` fills the rest.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct llmdump_model_identity {
    /// `sizeof(llmdump_model_identity)`.
    pub struct_size: usize,
    pub backend: llmdump_backend,
    /// The same wherever the model lies.
    pub fingerprint: u64,
}

// SAFETY: it starts with its size, and holds only integers.
unsafe impl SizePrefixed for llmdump_model_identity {
    const FIRST_SIZE: usize = offset_of!(Self, fingerprint) + size_of::<u64>();
}

/// Takes the name and the size of one of a model's files.
pub type llmdump_model_file_callback = Option<unsafe extern "C" fn(user: *mut c_void, name: *const c_char, bytes: u64)>;

const ELEMENTS: &[(llmdump_model_element, Element)] = &[
    (LLMDUMP_MODEL_ELEMENT_HEXAGON_LIBRARY, Element::HexagonLibrary),
    (LLMDUMP_MODEL_ELEMENT_METADATA, Element::Metadata),
    (LLMDUMP_MODEL_ELEMENT_TVM_GRAPH, Element::TvmGraph),
    (LLMDUMP_MODEL_ELEMENT_TVM_LIBRARY, Element::TvmLibrary),
    (LLMDUMP_MODEL_ELEMENT_TVM_PARAMETERS, Element::TvmParameters),
    (LLMDUMP_MODEL_ELEMENT_RELAY_EXECUTABLE, Element::RelayExecutable),
    (LLMDUMP_MODEL_ELEMENT_SAVED_MODEL, Element::SavedModel),
];

/// Checks every item before any is used.
fn all_of<T: Clone>(
    items: impl Iterator<Item = Result<T, Error>> + Clone,
) -> Result<impl Iterator<Item = T> + Clone, Error> {
    items.clone().try_for_each(|item| item.map(drop))?;
    Ok(items.flatten())
}

unsafe fn names<'a>(files: *const *const c_char, count: usize) -> Result<impl Iterator<Item = &'a str> + Clone, Error> {
    // SAFETY: the caller vouches for `count` C strings.
    unsafe { all_of(slice(files, count, "the files are null")?.iter().map(|&file| string(file, "a file is null"))) }
}

/// Writes the part of a C string that `part` picks.
unsafe fn give_part(
    text: *const c_char,
    output: (*mut c_char, usize, *mut usize),
    part: &dyn Fn(&str) -> Option<&str>,
) -> llmdump_result {
    // SAFETY: the caller vouches for every pointer.
    unsafe {
        enter_full_with_output(output, |output| {
            let part = part(string(text, "the path is null")?);
            Ok(output.give(&part.ok_or_else(|| Failure::new(LLMDUMP_NOT_FOUND, &"the list has no such entry"))?)?)
        })
    }
}

/// Tells the backend from file names or paths alone. Like all that follows, it needs the full build.
///
/// # Safety
/// `files` holds `count` strings, and `backend` is writable.
/// cbindgen:postfix=LLMDUMP_STUB_UNSUPPORTED
#[unsafe(no_mangle)]
pub unsafe extern "C" fn llmdump_backend_of_files(
    files: *const *const c_char,
    count: usize,
    backend: *mut llmdump_backend,
) -> llmdump_result {
    // SAFETY: the caller vouches for every pointer.
    enter_full(|| unsafe { Ok(write(backend, Backend::of_files(names(files, count)?).code())?) })
}

/// Tells the backend from the parts of a model that is in memory.
///
/// # Safety
/// `elements` is readable for `count` of them, and `backend` is writable.
/// cbindgen:postfix=LLMDUMP_STUB_UNSUPPORTED
#[unsafe(no_mangle)]
pub unsafe extern "C" fn llmdump_backend_of_elements(
    elements: *const llmdump_model_element,
    count: usize,
    backend: *mut llmdump_backend,
) -> llmdump_result {
    // SAFETY: the caller vouches for every pointer.
    enter_full(|| unsafe {
        let elements = slice(elements, count, "the elements are null")?.iter();
        let elements = all_of(elements.map(|&element| choose(ELEMENTS, element, "an element is unknown")))?;
        Ok(write(backend, Backend::of_elements(elements).code())?)
    })
}

/// Writes a backend's name, such as "gguf".
///
/// # Safety
/// `buffer, capacity, length` is an output.
/// cbindgen:postfix=LLMDUMP_STUB_OUTPUT
#[unsafe(no_mangle)]
pub unsafe extern "C" fn llmdump_backend_name(
    backend: llmdump_backend,
    buffer: *mut c_char,
    capacity: usize,
    length: *mut usize,
) -> llmdump_result {
    let backend = Backend::from_code(backend).ok_or(bad_argument("the backend is unknown"));
    // SAFETY: the caller vouches for the buffer and the length.
    unsafe { enter_full_with_output((buffer, capacity, length), |output| Ok(output.give(&backend?.name())?)) }
}

/// Gives each file its role, as a pointer to one of `files`. Two in one role are `LLMDUMP_BAD_MODEL`.
///
/// # Safety
/// `files` holds `count` strings, and `roles` is writable for the `struct_size` that it holds.
/// cbindgen:postfix=LLMDUMP_STUB_UNSUPPORTED
#[unsafe(no_mangle)]
pub unsafe extern "C" fn llmdump_roles_of_files(
    files: *const *const c_char,
    count: usize,
    roles: *mut llmdump_model_roles,
) -> llmdump_result {
    enter_full(|| {
        // SAFETY: the caller vouches for `count` C strings.
        let found =
            Roles::of(unsafe { names(files, count) }?).map_err(|both| Failure::new(LLMDUMP_BAD_MODEL, &both))?;
        let file = |role| found.get(role).map_or(core::ptr::null(), |file| file.as_ptr().cast());
        let fill = |struct_size| llmdump_model_roles {
            struct_size,
            graph: file(Role::Graph),
            library: file(Role::Library),
            parameters: file(Role::Parameters),
            metadata: file(Role::Metadata),
            relay_executable: file(Role::RelayExecutable),
        };
        // SAFETY: the caller vouches for the struct.
        Ok(unsafe { size_prefixed::write(roles, "the roles are null", fill) }?)
    })
}

/// Identifies the model in a file or folder, reading at most 2 MiB. `callback` may be null.
///
/// # Safety
/// `path` is a string, and `identity` is writable for the `struct_size` that it holds. `callback` can be called
/// with `user`, and does not throw or `longjmp`.
/// cbindgen:postfix=LLMDUMP_STUB_UNSUPPORTED
#[unsafe(no_mangle)]
pub unsafe extern "C" fn llmdump_model_identify(
    path: *const c_char,
    callback: llmdump_model_file_callback,
    user: *mut c_void,
    identity: *mut llmdump_model_identity,
) -> llmdump_result {
    enter_full(|| {
        // SAFETY: the caller vouches for a C string.
        let path = unsafe { string(path, "the path is null") }?;
        let (mut name, mut unreadable) = (Clipped::<1024>::new(), None);
        let found = model::identify(path, &mut [0; model::SCRATCH_BYTES], &mut |file, size| match (size, callback) {
            // SAFETY: the caller vouches for the callback, and the name lasts while it runs.
            (Ok(size), Some(callback)) => unsafe { callback(user, name.c_string(file), size) },
            (Ok(_), None) => {}
            (Err(error), _) => unreadable = Some(about(file, error)),
        });
        let found = found.map_err(|error| unreadable.unwrap_or_else(|| about(path, error)))?;
        let (backend, fingerprint) = (found.backend.code(), found.fingerprint.0);
        let fill = |struct_size| llmdump_model_identity { struct_size, backend, fingerprint };
        // SAFETY: the caller vouches for the struct.
        Ok(unsafe { size_prefixed::write(identity, "the identity is null", fill) }?)
    })
}

fn about(file: &str, error: Error) -> Failure {
    Failure::new(error.cause() as llmdump_result, &format_args!("{file}: {error}"))
}

/// Finds the device with exactly this name, or `LLMDUMP_DEVICE_OTHER`.
///
/// # Safety
/// `name` is a string, and `device` is writable.
/// cbindgen:postfix=LLMDUMP_STUB_UNSUPPORTED
#[unsafe(no_mangle)]
pub unsafe extern "C" fn llmdump_device_from_name(name: *const c_char, device: *mut llmdump_device) -> llmdump_result {
    // SAFETY: the caller vouches for every pointer.
    enter_full(|| unsafe { Ok(write(device, Device::from_name(string(name, "the name is null")?).0)?) })
}

/// Writes a device's name, which is empty if it has none.
///
/// # Safety
/// `buffer, capacity, length` is an output.
/// cbindgen:postfix=LLMDUMP_STUB_OUTPUT
#[unsafe(no_mangle)]
pub unsafe extern "C" fn llmdump_device_name(
    device: llmdump_device,
    buffer: *mut c_char,
    capacity: usize,
    length: *mut usize,
) -> llmdump_result {
    // SAFETY: the caller vouches for the buffer and the length.
    unsafe {
        enter_full_with_output((buffer, capacity, length), |output| {
            Ok(output.give(&Device(device).name().unwrap_or_default())?)
        })
    }
}

/// Writes the last name in a path. Like the next three, it takes both separators and drive letters.
///
/// # Safety
/// `path` is a string, and `buffer, capacity, length` is an output.
/// cbindgen:postfix=LLMDUMP_STUB_OUTPUT
#[unsafe(no_mangle)]
pub unsafe extern "C" fn llmdump_path_base_name(
    path: *const c_char,
    buffer: *mut c_char,
    capacity: usize,
    length: *mut usize,
) -> llmdump_result {
    // SAFETY: the caller vouches for every pointer.
    unsafe { give_part(path, (buffer, capacity, length), &|path| Some(model::base_name(path))) }
}

/// Writes what comes before a path's last separator.
///
/// # Safety
/// `path` is a string, and `buffer, capacity, length` is an output.
/// cbindgen:postfix=LLMDUMP_STUB_OUTPUT
#[unsafe(no_mangle)]
pub unsafe extern "C" fn llmdump_path_parent_folder(
    path: *const c_char,
    buffer: *mut c_char,
    capacity: usize,
    length: *mut usize,
) -> llmdump_result {
    // SAFETY: the caller vouches for every pointer.
    unsafe { give_part(path, (buffer, capacity, length), &|path| Some(model::parent_folder(path))) }
}

/// Writes a path without its drive.
///
/// # Safety
/// `path` is a string, and `buffer, capacity, length` is an output.
/// cbindgen:postfix=LLMDUMP_STUB_OUTPUT
#[unsafe(no_mangle)]
pub unsafe extern "C" fn llmdump_path_without_drive(
    path: *const c_char,
    buffer: *mut c_char,
    capacity: usize,
    length: *mut usize,
) -> llmdump_result {
    // SAFETY: the caller vouches for every pointer.
    unsafe { give_part(path, (buffer, capacity, length), &|path| Some(model::split_drive(path).1)) }
}

/// Writes one entry of a list of paths that `:` separates. `LLMDUMP_NOT_FOUND` past the last.
///
/// # Safety
/// `list` is a string, and `buffer, capacity, length` is an output.
/// cbindgen:postfix=LLMDUMP_STUB_OUTPUT
#[unsafe(no_mangle)]
pub unsafe extern "C" fn llmdump_path_list_entry(
    list: *const c_char,
    index: usize,
    buffer: *mut c_char,
    capacity: usize,
    length: *mut usize,
) -> llmdump_result {
    // SAFETY: the caller vouches for every pointer.
    unsafe { give_part(list, (buffer, capacity, length), &|list| model::split_paths(list).nth(index)) }
}
