//! Model folders: the checks and the `.meta` file.

use core::ffi::c_char;

use crate::argument::{slice_mut, string, write};
use crate::entry::enter_full;
use crate::model::llmdump_device;
use crate::result::llmdump_result;

#[cfg(feature = "full")]
mod reader {
    use llmdump::model::{Device, Metadata, Model, ModelError};

    use crate::entry::Failure;
    use crate::result::{
        LLMDUMP_BAD_METADATA, LLMDUMP_BAD_MODEL, LLMDUMP_DEVICE_MISMATCH, LLMDUMP_IO, LLMDUMP_NOT_FOUND,
    };

    impl From<ModelError> for Failure {
        fn from(error: ModelError) -> Self {
            let code = match error {
                ModelError::NotFound(_) | ModelError::NoMetadata | ModelError::NoDeviceType => LLMDUMP_NOT_FOUND,
                ModelError::Unreadable { .. } => LLMDUMP_IO,
                ModelError::BadMetadata { .. } => LLMDUMP_BAD_METADATA,
                ModelError::DeviceMismatch { .. } => LLMDUMP_DEVICE_MISMATCH,
                _ => LLMDUMP_BAD_MODEL,
            };
            Self::new(code, &error)
        }
    }

    pub(super) fn check(path: &str, device: i32) -> Result<(), Failure> {
        let model = Model::open(path)?;
        model.check()?;
        Ok(model.metadata()?.check_device(Device(device))?)
    }

    pub(super) fn device(path: &str) -> Result<i32, Failure> {
        Ok(Metadata::find([path])?.device()?.0)
    }

    pub(super) fn input_shape(path: &str, index: usize) -> Result<impl AsRef<[i64]>, Failure> {
        let input = Metadata::find([path])?.inputs()?.into_iter().nth(index);
        input.ok_or_else(|| Failure::new(LLMDUMP_NOT_FOUND, &"the model has no such input"))
    }
}

#[cfg(not(feature = "full"))]
mod reader {
    use llmdump::Error;

    use crate::entry::{Failure, NOT_IN_MINIMAL};

    pub(super) fn check(_path: &str, _device: i32) -> Result<(), Failure> {
        Err(NOT_IN_MINIMAL.into())
    }

    pub(super) fn device(_path: &str) -> Result<i32, Error> {
        Err(NOT_IN_MINIMAL)
    }

    pub(super) fn input_shape(_path: &str, _index: usize) -> Result<[i64; 0], Error> {
        Err(NOT_IN_MINIMAL)
    }
}

/// Checks that no file of a model is empty, that no two are in one role, and that its metadata names
/// no device but `device`.
///
/// # Safety
/// `path` is a string.
/// cbindgen:postfix=LLMDUMP_STUB_UNSUPPORTED
#[unsafe(no_mangle)]
pub unsafe extern "C" fn llmdump_model_check(path: *const c_char, device: llmdump_device) -> llmdump_result {
    // SAFETY: the caller vouches for a C string.
    enter_full(|| reader::check(unsafe { string(path, "the path is null") }?, device))
}

/// Reads the device that a model was compiled for. `LLMDUMP_NOT_FOUND` if its metadata names none.
///
/// # Safety
/// `path` is a string, and `device` is writable.
/// cbindgen:postfix=LLMDUMP_STUB_UNSUPPORTED
#[unsafe(no_mangle)]
pub unsafe extern "C" fn llmdump_model_device(path: *const c_char, device: *mut llmdump_device) -> llmdump_result {
    // SAFETY: the caller vouches for every pointer.
    enter_full(|| unsafe { Ok(write(device, reader::device(string(path, "the path is null")?)?)?) })
}

/// Reads the shape of a model's input, in which a negative size is dynamic. `LLMDUMP_NOT_FOUND` past
/// the last input. `rank` is set even if the shape has more than `capacity` sizes, which is `LLMDUMP_TOO_LONG`.
///
/// # Safety
/// `path` is a string, `sizes` is writable for `capacity` of them, and `rank` is writable.
/// cbindgen:postfix=LLMDUMP_STUB_UNSUPPORTED
#[unsafe(no_mangle)]
pub unsafe extern "C" fn llmdump_model_input_shape(
    path: *const c_char,
    index: usize,
    sizes: *mut i64,
    capacity: usize,
    rank: *mut usize,
) -> llmdump_result {
    const TOO_MANY: llmdump::Error = llmdump::Error::new(llmdump::Cause::TooLong, "the shape does not fit the buffer");
    // SAFETY: the caller vouches for every pointer.
    enter_full(|| unsafe {
        let shape = reader::input_shape(string(path, "the path is null")?, index)?;
        let shape: &[i64] = shape.as_ref();
        write(rank, shape.len())?;
        let room = slice_mut(sizes.cast::<core::mem::MaybeUninit<i64>>(), capacity, "the sizes are null")?;
        room.get_mut(..shape.len()).ok_or(TOO_MANY)?.write_copy_of_slice(shape);
        Ok(())
    })
}
