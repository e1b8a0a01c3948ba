//! Printing values as ExecuTorch does.

use core::ffi::c_char;
use core::fmt::Display;
use core::mem::offset_of;

use llmdump::print::{Printer, tensor_list};
use llmdump::{Error, Value};

use crate::argument::{bad_argument, choose, slice};
use crate::dump::{FORMS, LLMDUMP_FORM_TENSOR, llmdump_form};
use crate::entry::{enter_full, enter_full_with_output};
use crate::result::llmdump_result;
use crate::sink::llmdump_sink;
use crate::size_prefixed::{self, SizePrefixed};
use crate::tensor::{self, llmdump_tensor};

/// In `llmdump_print_options.flags`: show every item.
pub const LLMDUMP_PRINT_UNELIDED: u32 = 1;
/// Lay a tensor out as NumPy does.
pub const LLMDUMP_PRINT_NESTED: u32 = 2;
/// Apply a tensor's scale and zero point.
pub const LLMDUMP_PRINT_DEQUANTIZED: u32 = 4;
/// Escape the control characters of text, and elide long text.
pub const LLMDUMP_PRINT_FOR_LOG: u32 = 8;

/// How to print. Zero it, then set `struct_size` and the fields that apply. Null stands for all zeros.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct llmdump_print_options {
    /// `sizeof(llmdump_print_options)`.
    pub struct_size: usize,
    /// How many items to show at each end of a list. 0 or less means 3.
    pub edge_items: i32,
    /// Any of `LLMDUMP_PRINT_*`.
    pub flags: u32,
}

// SAFETY: it starts with its size, and holds only integers.
unsafe impl SizePrefixed for llmdump_print_options {
    const FIRST_SIZE: usize = offset_of!(Self, flags) + size_of::<u32>();
}

impl llmdump_print_options {
    unsafe fn read(options: *const Self) -> Result<Self, Error> {
        const KNOWN: u32 =
            LLMDUMP_PRINT_UNELIDED | LLMDUMP_PRINT_NESTED | LLMDUMP_PRINT_DEQUANTIZED | LLMDUMP_PRINT_FOR_LOG;
        // SAFETY: the caller vouches for the struct.
        let options = if options.is_null() { Self::default() } else { unsafe { size_prefixed::read(options, "") }? };
        if options.flags & !KNOWN == 0 { Ok(options) } else { Err(bad_argument("the options have an unknown flag")) }
    }

    unsafe fn printer<'a>(self, form: llmdump_form, tensor: *const llmdump_tensor) -> Result<Printer<'a>, Error> {
        let form = choose(FORMS, form, "the form is unknown")?;
        if tensor.is_null() {
            return Ok(Printer::none());
        }
        // SAFETY: the caller vouches for the tensor.
        let value = Value::with_form(form, unsafe { tensor::view(tensor) }?)?;
        let mut printer = Printer::new(value).edge_items(self.edge_items.into());
        let styles: [(u32, fn(_) -> _); 4] = [
            (LLMDUMP_PRINT_UNELIDED, Printer::unelided),
            (LLMDUMP_PRINT_NESTED, Printer::nested),
            (LLMDUMP_PRINT_DEQUANTIZED, Printer::dequantized),
            (LLMDUMP_PRINT_FOR_LOG, Printer::for_log),
        ];
        for (_, apply) in styles.into_iter().filter(|style| self.flags & style.0 != 0) {
            printer = apply(printer);
        }
        Ok(printer)
    }
}

/// Checks every tensor first, so that a bad one is an error and not part of the text.
unsafe fn printable_list<'a>(
    tensors: *const *const llmdump_tensor,
    count: usize,
    options: *const llmdump_print_options,
) -> Result<impl Display + 'a, Error> {
    // SAFETY: the caller vouches for the options and the list.
    let (options, tensors) =
        unsafe { (llmdump_print_options::read(options)?, slice(tensors, count, "the list is null")?) };
    // SAFETY: the caller vouches for each tensor.
    let printers = tensors.iter().map(move |&tensor| unsafe { options.printer(LLMDUMP_FORM_TENSOR, tensor) });
    printers.clone().try_for_each(|printer| printer.map(drop))?;
    Ok(tensor_list(printers.map(|printer| printer.unwrap_or(Printer::none()))))
}

/// Prints a tensor's elements in any form, as ExecuTorch does. A null tensor prints as `None`.
/// Printing needs the full build.
///
/// # Safety
/// `tensor` and `options` are structs, and `buffer, capacity, length` is an output.
/// cbindgen:postfix=LLMDUMP_STUB_OUTPUT
#[unsafe(no_mangle)]
pub unsafe extern "C" fn llmdump_print(
    form: llmdump_form,
    tensor: *const llmdump_tensor,
    options: *const llmdump_print_options,
    buffer: *mut c_char,
    capacity: usize,
    length: *mut usize,
) -> llmdump_result {
    // SAFETY: the caller vouches for every pointer.
    unsafe {
        enter_full_with_output((buffer, capacity, length), |output| {
            Ok(output.give(&llmdump_print_options::read(options)?.printer(form, tensor)?)?)
        })
    }
}

/// As `llmdump_print`, to a sink.
///
/// # Safety
/// `tensor`, `options` and `sink` are structs.
/// cbindgen:postfix=LLMDUMP_STUB_UNSUPPORTED
#[unsafe(no_mangle)]
pub unsafe extern "C" fn llmdump_print_to(
    form: llmdump_form,
    tensor: *const llmdump_tensor,
    options: *const llmdump_print_options,
    sink: *const llmdump_sink,
) -> llmdump_result {
    // SAFETY: the caller vouches for every pointer.
    enter_full(|| unsafe {
        Ok(llmdump_sink::read(sink)?.give(&llmdump_print_options::read(options)?.printer(form, tensor)?)?)
    })
}

/// Prints a list of tensors, of which any may be null.
///
/// # Safety
/// `tensors` holds `count` pointers to structs, `options` is a struct, and `buffer, capacity, length` is an
/// output.
/// cbindgen:postfix=LLMDUMP_STUB_OUTPUT
#[unsafe(no_mangle)]
pub unsafe extern "C" fn llmdump_print_tensors(
    tensors: *const *const llmdump_tensor,
    count: usize,
    options: *const llmdump_print_options,
    buffer: *mut c_char,
    capacity: usize,
    length: *mut usize,
) -> llmdump_result {
    // SAFETY: the caller vouches for every pointer.
    unsafe {
        enter_full_with_output((buffer, capacity, length), |output| {
            Ok(output.give(&printable_list(tensors, count, options)?)?)
        })
    }
}

/// As `llmdump_print_tensors`, to a sink.
///
/// # Safety
/// `tensors` holds `count` pointers to structs, and `options` and `sink` are structs.
/// cbindgen:postfix=LLMDUMP_STUB_UNSUPPORTED
#[unsafe(no_mangle)]
pub unsafe extern "C" fn llmdump_print_tensors_to(
    tensors: *const *const llmdump_tensor,
    count: usize,
    options: *const llmdump_print_options,
    sink: *const llmdump_sink,
) -> llmdump_result {
    // SAFETY: the caller vouches for every pointer.
    enter_full(|| unsafe { Ok(llmdump_sink::read(sink)?.give(&printable_list(tensors, count, options)?)?) })
}
