//! Dump calls.

use core::ffi::{c_char, c_void};
use core::mem::offset_of;
use core::ptr::null;
use core::sync::atomic::Ordering::Relaxed;

use llmdump::{Cause, Error, Form, IntoValue, Kind, Position, Site, Value, global};

use crate::argument::{self, LLMDUMP_NUL_TERMINATED, bad_argument, choose};
use crate::context::{self, llmdump_info, llmdump_name_and_id};
use crate::entry::{UNREAD, contain, enter, llmdump_gate};
use crate::result::llmdump_result;
use crate::size_prefixed::{self, SizePrefixed};
use crate::tensor::{self, llmdump_dtype, llmdump_tensor};

/// What a dump is of, which decides its level and its folder: one of `LLMDUMP_KIND_*`.
pub type llmdump_kind = u32;

/// The prompt, in `prompt/`.
pub const LLMDUMP_KIND_PROMPT: llmdump_kind = 0;
/// A step's inputs, in `inference/<step>/`.
pub const LLMDUMP_KIND_INPUTS: llmdump_kind = 1;
/// The output of a layer or a group of layers, in `inference/<step>/chunk_<chunk>/`.
pub const LLMDUMP_KIND_CHUNK_OUTPUT: llmdump_kind = 2;
/// A chunk's cache, in `inference/<step>/chunk_<chunk>/cache_outputs/`. It needs level 2.
pub const LLMDUMP_KIND_CACHE: llmdump_kind = 3;
/// A step's result, in `inference/<step>/response/`.
pub const LLMDUMP_KIND_RESPONSE: llmdump_kind = 4;

/// How a value is meant, which decides the file that it becomes in a tree: one of `LLMDUMP_FORM_*`.
pub type llmdump_form = u32;

/// `u8` elements, as they are, in a `.txt` file.
pub const LLMDUMP_FORM_TEXT: llmdump_form = 0;
/// One element, in a `.txt` file.
pub const LLMDUMP_FORM_NUMBER: llmdump_form = 1;
/// Elements as `{1, 2, 3}`, in a `.txt` file.
pub const LLMDUMP_FORM_LIST: llmdump_form = 2;
/// `u8` elements, in a `.bin` file.
pub const LLMDUMP_FORM_BYTES: llmdump_form = 3;
/// A `.npy` file where NumPy has the dtype, else a `.bin` file.
pub const LLMDUMP_FORM_TENSOR: llmdump_form = 4;

/// In `llmdump_site.flags`: use the site's sequence, step and chunk, not the current ones.
pub const LLMDUMP_SITE_POSITION: u32 = 1;
/// In `llmdump_site.flags`: use the site's chunk, in the current step.
pub const LLMDUMP_SITE_CHUNK: u32 = 2;

/// Where a run has got to. Copy it into queued work, so that its dumps land where it was made.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct llmdump_position {
    /// Which prompt of the process this is, from 0.
    pub sequence: u32,
    pub step: u64,
    /// The layer, or group of layers.
    pub chunk: u64,
}

/// Where a dump belongs. Zero it, then set `struct_size` and the fields that apply.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct llmdump_site {
    /// `sizeof(llmdump_site)`.
    pub struct_size: usize,
    pub kind: llmdump_kind,
    /// 0, `LLMDUMP_SITE_POSITION` or `LLMDUMP_SITE_CHUNK`.
    pub flags: u32,
    pub position: llmdump_position,
    /// The debug context that the dump is made under. With neither, it is the thread's innermost scope.
    pub info: *const llmdump_info,
    pub name_and_id: *const llmdump_name_and_id,
}

// SAFETY: it starts with its size, and holds only integers and raw pointers.
unsafe impl SizePrefixed for llmdump_site {
    const FIRST_SIZE: usize = offset_of!(Self, name_and_id) + size_of::<usize>();
}

const KINDS: &[(llmdump_kind, Kind)] = &[
    (LLMDUMP_KIND_PROMPT, Kind::Prompt),
    (LLMDUMP_KIND_INPUTS, Kind::Inputs),
    (LLMDUMP_KIND_CHUNK_OUTPUT, Kind::ChunkOutput),
    (LLMDUMP_KIND_CACHE, Kind::Cache),
    (LLMDUMP_KIND_RESPONSE, Kind::Response),
];

pub(crate) const FORMS: &[(llmdump_form, Form)] = &[
    (LLMDUMP_FORM_TEXT, Form::Text),
    (LLMDUMP_FORM_NUMBER, Form::Number),
    (LLMDUMP_FORM_LIST, Form::List),
    (LLMDUMP_FORM_BYTES, Form::Bytes),
    (LLMDUMP_FORM_TENSOR, Form::Tensor),
];

/// Stands for a name that could not be read.
const UNNAMED: &str = "unnamed";

impl llmdump_site {
    const fn of(kind: llmdump_kind) -> Self {
        let position = llmdump_position { sequence: 0, step: 0, chunk: 0 };
        Self { struct_size: size_of::<Self>(), kind, flags: 0, position, info: null(), name_and_id: null() }
    }

    fn to_site(self) -> Result<Site<'static>, Error> {
        let site = Site::from(choose(KINDS, self.kind, "the kind is unknown")?);
        let llmdump_position { sequence, step, chunk } = self.position;
        if self.flags & !(LLMDUMP_SITE_POSITION | LLMDUMP_SITE_CHUNK) != 0 {
            Err(bad_argument("the site has an unknown flag"))
        } else if self.flags & LLMDUMP_SITE_POSITION != 0 {
            Ok(site.at(Position { sequence, step, chunk }))
        } else if self.flags & LLMDUMP_SITE_CHUNK != 0 {
            Ok(site.chunk(chunk))
        } else {
            Ok(site)
        }
    }
}

/// Checks a caller's site. A bad one loses its dump, so it is counted as a drop.
unsafe fn read_site<'a>(site: *const llmdump_site) -> Result<(Site<'a>, llmdump_site), Error> {
    // SAFETY: the caller vouches for the struct.
    let site = unsafe { size_prefixed::read(site, "the site is null") }.and_then(|given| Ok((given.to_site()?, given)));
    site.inspect_err(|&error| _ = global().dump(Kind::Inputs, UNNAMED, Err::<Value, _>(error)))
}

unsafe fn read_name<'a>(name: *const c_char, length: usize) -> Result<&'a str, Error> {
    // SAFETY: the caller vouches for the name.
    let name = unsafe { argument::bytes(name, length, "the name is null") }?;
    str::from_utf8(name).map_err(|_| Error::new(Cause::BadName, "the name is not UTF-8"))
}

/// Every dump call ends here. Neither the name nor the value is looked at while the site is off.
unsafe fn dump<'a>(
    site: *const llmdump_site,
    (name, name_length): (*const c_char, usize),
    value: &dyn Fn() -> Result<Value<'a>, Error>,
) -> llmdump_result {
    enter(|| {
        // SAFETY: the caller vouches for the site.
        let (site, given) = unsafe { read_site(site) }?;
        // The gate can answer without the dumper's lock, unless the settings have to be read.
        let is_on = match (llmdump_gate.load(Relaxed), given.kind) {
            (UNREAD, _) | (_, LLMDUMP_KIND_PROMPT) => global().enabled(site),
            (level, kind) => level > u8::from(kind == LLMDUMP_KIND_CACHE),
        };
        if !is_on {
            return Ok(());
        }
        // SAFETY: the caller vouches for the name and the context.
        let (name, origin) = unsafe { (read_name(name, name_length), context::origin(given.info, given.name_and_id)) };
        let (site, value) = match (name, origin) {
            (Ok(_), Ok(origin)) => (origin.map_or(site, |origin| site.under(origin)), value()),
            (Err(error), _) | (_, Err(error)) => (site, Err(error)),
        };
        global().dump(site, name.unwrap_or(UNNAMED), value)?;
        // The name filter may have left `UNNAMED` out, which says nothing about the name that was meant.
        Ok(name.map(drop)?)
    })
}

/// A dump of `kind` at the current position.
unsafe fn dump_here<'a>(
    kind: llmdump_kind,
    name: *const c_char,
    value: &dyn Fn() -> Result<Value<'a>, Error>,
) -> llmdump_result {
    // SAFETY: the site is ours, and the caller vouches for the name.
    unsafe { dump(&llmdump_site::of(kind), (name, LLMDUMP_NUL_TERMINATED), value) }
}

/// Whether a dump of `kind` would be taken at the current position. `LLMDUMP_ENABLED` answers the
/// same without a call while dumping is off.
/// cbindgen:postfix=LLMDUMP_STUB(false)
#[unsafe(no_mangle)]
pub extern "C" fn llmdump_enabled(kind: llmdump_kind) -> bool {
    // SAFETY: the site is ours, and there is no name.
    unsafe { llmdump_wants(&llmdump_site::of(kind), null(), 0) }
}

/// Whether a dump at `site` would be taken; unless `name` is null, the name filter counts too. Ask
/// before fetching a tensor from an accelerator. `name_length` may be `LLMDUMP_NUL_TERMINATED`.
///
/// # Safety
/// `site` is a struct. `name` is readable for `name_length` bytes, or is a string if that says so.
/// cbindgen:postfix=LLMDUMP_STUB(false)
#[unsafe(no_mangle)]
pub unsafe extern "C" fn llmdump_wants(site: *const llmdump_site, name: *const c_char, name_length: usize) -> bool {
    let wants = || {
        // SAFETY: the caller vouches for the site.
        let Ok((site, _)) = (unsafe { read_site(site) }) else { return false };
        // SAFETY: the caller vouches for the name.
        match unsafe { read_name(name, name_length) } {
            Ok(text) if !name.is_null() => global().wants(site, text),
            // A bad name is for the dump call to report.
            _ => global().enabled(site),
        }
    };
    contain(wants).unwrap_or(false)
}

/// Dumps text, which need not be whole UTF-8. `length` may be `LLMDUMP_NUL_TERMINATED`.
///
/// # Safety
/// `name` is a string. `text` is readable for `length` bytes, or is a string if that says so.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn llmdump_dump_text(
    kind: llmdump_kind,
    name: *const c_char,
    text: *const c_char,
    length: usize,
) -> llmdump_result {
    // SAFETY: the caller vouches for the name and the text.
    unsafe { dump_here(kind, name, &|| argument::bytes(text, length, "the text is null").map(Value::text)) }
}

/// Dumps an integer.
///
/// # Safety
/// `name` is a string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn llmdump_dump_int(kind: llmdump_kind, name: *const c_char, value: i64) -> llmdump_result {
    // SAFETY: the caller vouches for the name.
    unsafe { dump_here(kind, name, &|| value.into_value()) }
}

/// Dumps a floating-point number, in the fewest digits that read back exactly.
///
/// # Safety
/// `name` is a string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn llmdump_dump_double(kind: llmdump_kind, name: *const c_char, value: f64) -> llmdump_result {
    // SAFETY: the caller vouches for the name.
    unsafe { dump_here(kind, name, &|| value.into_value()) }
}

/// Dumps `count` numbers as a list, such as `{1, 2, 3}`.
///
/// # Safety
/// `name` is a string, and `elements` is readable for `count` elements of `dtype`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn llmdump_dump_list(
    kind: llmdump_kind,
    name: *const c_char,
    dtype: llmdump_dtype,
    elements: *const c_void,
    count: usize,
) -> llmdump_result {
    // SAFETY: the caller vouches for the name and the elements.
    unsafe { dump_here(kind, name, &|| Value::with_form(Form::List, tensor::flat(dtype, elements, count)?)) }
}

/// Dumps raw bytes.
///
/// # Safety
/// `name` is a string, and `data` is readable for `bytes`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn llmdump_dump_bytes(
    kind: llmdump_kind,
    name: *const c_char,
    data: *const c_void,
    bytes: usize,
) -> llmdump_result {
    // SAFETY: the caller vouches for the name and the data.
    unsafe { dump_here(kind, name, &|| argument::slice(data.cast(), bytes, "the data is null").map(Value::bytes)) }
}

/// Dumps a tensor.
///
/// # Safety
/// `name` is a string, and `tensor` a struct.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn llmdump_dump_tensor(
    kind: llmdump_kind,
    name: *const c_char,
    tensor: *const llmdump_tensor,
) -> llmdump_result {
    // SAFETY: the caller vouches for the name and the tensor.
    unsafe { dump_here(kind, name, &|| tensor::view(tensor).into_value()) }
}

/// Dumps a tensor's elements in any form, at any site. `name_length` may be `LLMDUMP_NUL_TERMINATED`.
///
/// # Safety
/// `site` and `tensor` are structs. `name` is readable for `name_length` bytes, or is a string if that says so.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn llmdump_dump(
    site: *const llmdump_site,
    name: *const c_char,
    name_length: usize,
    form: llmdump_form,
    tensor: *const llmdump_tensor,
) -> llmdump_result {
    let form = choose(FORMS, form, "the form is unknown");
    // SAFETY: the caller vouches for the site, the name and the tensor.
    unsafe { dump(site, (name, name_length), &|| Value::with_form(form?, tensor::view(tensor)?)) }
}
