//! Debug contexts: infos in the caller's memory, handles, and each thread's scopes.

use core::ffi::c_char;
use core::mem::{MaybeUninit, offset_of};
use core::ptr::null;

use llmdump::context::{Context, Info, Location, NameAndId, streamer};
use llmdump::{Cause, Error, Origin};

use crate::argument::{bad_argument, check_span, optional, reference, write};
use crate::entry::{contain, enter};
use crate::output::Output;
use crate::platform::SCOPE;
use crate::result::llmdump_result;
use crate::size_prefixed::{self, SizePrefixed};

/// A context that has begun, and is recorded when it ends. It must not be moved or copied meanwhile.
/// Several threads may use one at once, but only while none is changing it.
#[repr(C)]
pub struct llmdump_info {
    pub opaque: [u64; 256],
}

/// An id and a path name. It borrows nothing, so it can be copied into work that outlives its info.
#[repr(C)]
pub struct llmdump_name_and_id {
    pub opaque: [u64; 64],
}

/// A name, a source location and perhaps a parent. `LLMDUMP_CONTEXT` fills one. Null strings are empty.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct llmdump_context {
    /// `sizeof(llmdump_context)`.
    pub struct_size: usize,
    pub name: *const c_char,
    /// An info borrows the function and the file until it ends.
    pub function: *const c_char,
    pub file: *const c_char,
    pub line: u32,
    /// At most one parent.
    pub parent_info: *const llmdump_info,
    pub parent_name_and_id: *const llmdump_name_and_id,
}

// SAFETY: it starts with its size, and holds only integers and raw pointers.
unsafe impl SizePrefixed for llmdump_context {
    const FIRST_SIZE: usize = offset_of!(Self, parent_name_and_id) + size_of::<usize>();
}

/// A buffer of this many bytes holds any context's path name.
pub const LLMDUMP_MAX_CONTEXT_PATH: usize = 501;
const _: () = assert!(LLMDUMP_MAX_CONTEXT_PATH == MAX_NAME + 1);

const MAX_NAME: usize = llmdump::context::MAX_PATH;
const MAX_LAYER: usize = 128;

const NOT_UTF8: Error = Error::new(Cause::BadName, "a context's text is not UTF-8");

/// What a `llmdump_info` holds. `info` borrows the two copies, so no reference to the whole is ever made.
#[repr(C)]
struct Live {
    /// [`seal`] of its own address while it is live, which gives away one that has ended or been moved.
    seal: usize,
    is_scope: bool,
    /// The scope that was the thread's innermost before this one.
    outer: *mut Live,
    info: Info<'static>,
    // Copies, since C++ callers build names in temporaries.
    name: [MaybeUninit<u8>; MAX_NAME],
    layer: [MaybeUninit<u8>; MAX_LAYER],
}

const _: () =
    assert!(size_of::<Live>() <= size_of::<llmdump_info>() && align_of::<Live>() <= align_of::<llmdump_info>());
const _: () = assert!(size_of::<NameAndId>() == size_of::<llmdump_name_and_id>());

fn innermost_scope() -> *mut Live {
    SCOPE.get().cast_mut().cast()
}

fn seal(live: *const Live) -> usize {
    live.addr() ^ 0x6c6c_6d64
}

/// Checks that an info has begun and not ended.
unsafe fn live(info: *const llmdump_info) -> Result<*mut Live, Error> {
    let live = info.cast::<Live>().cast_mut();
    // SAFETY: the caller vouches for the memory, which starts with the seal.
    if *unsafe { reference(live.cast::<usize>(), "the info is null") }? != seal(live) {
        return Err(bad_argument("the info has not begun, has ended, or has been moved"));
    }
    Ok(live)
}

unsafe fn read_info<'a>(info: *const llmdump_info) -> Result<&'a Info<'static>, Error> {
    // SAFETY: it is live, and the caller says that no other thread is changing it.
    unsafe { Ok(&(*live(info)?).info) }
}

/// # Safety
/// `info` is null or writable, and nothing else uses it during `'a`.
pub(crate) unsafe fn change_info<'a>(info: *mut llmdump_info) -> Result<&'a mut Info<'static>, Error> {
    // SAFETY: it is live, and the caller says that no other thread is using it.
    unsafe { Ok(&mut (*live(info)?).info) }
}

unsafe fn read_handle<'a>(handle: *const llmdump_name_and_id) -> Result<&'a NameAndId, Error> {
    // SAFETY: the two have one size, and any bytes are safe to read as a `NameAndId`.
    unsafe { reference(handle.cast(), "the name-and-id is null") }
}

enum Parent<'a> {
    None,
    Info(&'a Info<'static>),
    Handle(&'a NameAndId),
}

impl<'a> Parent<'a> {
    unsafe fn read(info: *const llmdump_info, handle: *const llmdump_name_and_id) -> Result<Self, Error> {
        // SAFETY: the caller vouches for both.
        unsafe {
            match (info.is_null(), handle.is_null()) {
                (true, true) => Ok(Self::None),
                (false, true) => read_info(info).map(Self::Info),
                (true, false) => read_handle(handle).map(Self::Handle),
                (false, false) => Err(bad_argument("both an info and a name-and-id are given")),
            }
        }
    }

    /// `scope` is the thread's innermost.
    unsafe fn or_scope(self, scope: *mut Live) -> Self {
        match self {
            // SAFETY: a scope lasts until it is ended, which takes it off the thread.
            Self::None => unsafe { read_info(scope.cast()) }.map_or(Self::None, Self::Info),
            given => given,
        }
    }

    fn context(&self, name: &'a str) -> Context<'a> {
        match self {
            Self::None => Context::new(name),
            Self::Info(info) => info.context(name),
            Self::Handle(handle) => handle.context(name),
        }
    }
}

/// What a dump is made under: the context that its site gives, else the thread's innermost scope.
///
/// # Safety
/// Each pointer is null or readable, and neither they nor the thread's scope change during `'a`.
pub(crate) unsafe fn origin<'a>(
    info: *const llmdump_info,
    handle: *const llmdump_name_and_id,
) -> Result<Option<Origin<'a>>, Error> {
    // SAFETY: the caller vouches for both.
    Ok(match unsafe { Parent::read(info, handle)?.or_scope(innermost_scope()) } {
        Parent::None => None,
        Parent::Info(info) => Some(info.into()),
        Parent::Handle(handle) => Some(handle.into()),
    })
}

unsafe fn text<'a>(text: *const c_char) -> Result<&'a str, Error> {
    // SAFETY: the caller vouches for a C string.
    str::from_utf8(unsafe { optional(text) }).map_err(|_| NOT_UTF8)
}

/// Reads the texts of an info that begins whatever they are, and keeps the first error.
struct Texts(Result<(), Error>);

impl Texts {
    unsafe fn borrow<'a>(&mut self, given: *const c_char) -> &'a str {
        // SAFETY: the caller vouches for a C string.
        str::from_utf8(unsafe { optional(given) }).unwrap_or_else(|_| self.invalid(NOT_UTF8))
    }

    unsafe fn copy<'a>(&mut self, given: *const c_char, room: &'a mut [MaybeUninit<u8>]) -> &'a str {
        const TOO_LONG: Error = Error::new(Cause::TooLong, "a context's name is over 500 bytes, or its layer over 128");
        // SAFETY: the caller vouches for a C string.
        let text = unsafe { self.borrow(given) };
        let Some(room) = room.get_mut(..text.len()) else { return self.invalid(TOO_LONG) };
        // SAFETY: they are the bytes of a `str`.
        unsafe { str::from_utf8_unchecked(room.write_copy_of_slice(text.as_bytes())) }
    }

    #[cold]
    fn invalid(&mut self, error: Error) -> &'static str {
        self.0 = self.0.and(Err(error));
        "<invalid>"
    }
}

unsafe fn begin(
    info: *mut llmdump_info,
    context: *const llmdump_context,
    layer: *const c_char,
    is_scope: bool,
) -> Result<(), Error> {
    check_span(info.addr(), size_of::<llmdump_info>(), align_of::<llmdump_info>(), "the info is null")?;
    let live = info.cast::<Live>();
    // SAFETY: the caller vouches for every pointer. Each field is written before the seal says that it is there,
    // and `Info` keeps nothing of its parent, so it borrows only the copies and the location.
    unsafe {
        (&raw mut (*live).seal).write(0);
        let given = size_prefixed::read(context, "the context is null")?;
        let parent = Parent::read(given.parent_info, given.parent_name_and_id)?;
        let outer = innermost_scope();
        let parent = if is_scope { parent.or_scope(outer) } else { parent };
        let mut texts = Texts(Ok(()));
        let (name, layer) = (texts.copy(given.name, &mut (*live).name), texts.copy(layer, &mut (*live).layer));
        let location = Location::new(texts.borrow(given.function), texts.borrow(given.file), given.line);
        let on_thread = is_scope && SCOPE.set(live.cast());
        (&raw mut (*live).info).write(Info::new(parent.context(name).at(location), layer));
        (&raw mut (*live).outer).write(outer);
        (&raw mut (*live).is_scope).write(on_thread);
        (&raw mut (*live).seal).write(seal(live));
        if is_scope && !on_thread {
            return Err(Error::new(Cause::Unsupported, "the process has no thread-local key left for scopes"));
        }
        texts.0
    }
}

/// Takes a scope off the thread, even if scopes that began later have not ended.
unsafe fn leave_scope(scope: *mut Live) -> Result<(), Error> {
    let mut inner = innermost_scope();
    // SAFETY: `scope` is live, and so is each scope on this thread, which no other thread links to.
    unsafe {
        if inner == scope {
            SCOPE.set((*scope).outer.cast());
            return Ok(());
        }
        while live(inner.cast()).is_ok() {
            if (*inner).outer == scope {
                (*inner).outer = (*scope).outer;
                return Ok(());
            }
            inner = (*inner).outer;
        }
    }
    Err(bad_argument("a scope must end on the thread that began it"))
}

/// Begins an info in `layer`, such as "runtime"; the name and the layer are copied. If one of the
/// texts is not UTF-8 or is too long, that is an error, but the info begins, with `<invalid>` in its place.
///
/// The name may have 500 bytes, and the layer 128. Dumps under an info with an invalid one are still taken.
///
/// # Safety
/// `info` is writable and not live, `context` is a struct and `layer` a string. Until the info ends it stays in
/// place, and the context's function and file stay readable.
/// cbindgen:postfix=LLMDUMP_STUB_BEGIN
#[unsafe(no_mangle)]
pub unsafe extern "C" fn llmdump_info_begin(
    info: *mut llmdump_info,
    context: *const llmdump_context,
    layer: *const c_char,
) -> llmdump_result {
    // SAFETY: the caller vouches for every pointer.
    enter(|| Ok(unsafe { begin(info, context, layer, false) }?))
}

/// As `llmdump_info_begin`, and until it ends this thread's dumps and scopes are under it, unless they
/// name another context. It must be ended, on this thread, before its memory is given up.
///
/// Keep a scope out of coroutines that change threads. Dumps look for it only when they are taken, so it adds nothing
/// to the cost of a site that is off.
///
/// # Safety
/// As for `llmdump_info_begin`. The thread keeps a pointer to `info` until it ends, so no `longjmp` may pass it.
/// cbindgen:postfix=LLMDUMP_STUB_BEGIN
#[unsafe(no_mangle)]
pub unsafe extern "C" fn llmdump_scope_begin(
    info: *mut llmdump_info,
    context: *const llmdump_context,
    layer: *const c_char,
) -> llmdump_result {
    // SAFETY: the caller vouches for every pointer.
    enter(|| Ok(unsafe { begin(info, context, layer, true) }?))
}

/// Ends an info or a scope, and writes its record if the streamer is open.
///
/// # Safety
/// No other thread is using `info`, which is writable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn llmdump_info_end(info: *mut llmdump_info) -> llmdump_result {
    // SAFETY: the caller vouches for the info. It is dropped once, since its seal is broken first.
    enter(|| unsafe {
        let live = live(info)?;
        let left = if (*live).is_scope { leave_scope(live) } else { Ok(()) };
        (*live).seal = 0;
        if !streamer().is_open() {
            // `finish` would first copy the whole info.
            (&raw mut (*live).info).drop_in_place();
            return Ok(left?);
        }
        Ok((&raw const (*live).info).read().finish().and(left)?)
    })
}

/// The thread's innermost scope, or null.
/// cbindgen:postfix=LLMDUMP_STUB_NULL
#[unsafe(no_mangle)]
pub extern "C" fn llmdump_current_scope() -> *const llmdump_info {
    contain(|| innermost_scope().cast_const().cast()).unwrap_or(null())
}

/// An info's id, from 1, or 0 if it is not live.
///
/// # Safety
/// `info` is readable, and no other thread is changing it.
/// cbindgen:postfix=LLMDUMP_STUB(0)
#[unsafe(no_mangle)]
pub unsafe extern "C" fn llmdump_info_id(info: *const llmdump_info) -> u64 {
    // SAFETY: the caller vouches for the info.
    unsafe { read_info(info) }.map_or(0, Info::id)
}

/// The id of the info that a name-and-id stands for, or 0.
///
/// # Safety
/// `name_and_id` is readable. Any bytes will do.
/// cbindgen:postfix=LLMDUMP_STUB(0)
#[unsafe(no_mangle)]
pub unsafe extern "C" fn llmdump_name_and_id_id(name_and_id: *const llmdump_name_and_id) -> u64 {
    // SAFETY: the caller vouches for the handle.
    unsafe { read_handle(name_and_id) }.map_or(0, NameAndId::id)
}

/// Makes a name-and-id from its three parts, of which any may be null or 0.
///
/// # Safety
/// `name` and `parent_path` are strings, and `result` is writable.
/// cbindgen:postfix=LLMDUMP_STUB_ZEROED(result)
#[unsafe(no_mangle)]
pub unsafe extern "C" fn llmdump_name_and_id_make(
    name: *const c_char,
    id: u64,
    parent_path: *const c_char,
    result: *mut llmdump_name_and_id,
) -> llmdump_result {
    // SAFETY: the caller vouches for every pointer, and the two types have one size.
    enter(|| unsafe { Ok(write(result.cast(), NameAndId::new(text(name)?, id, text(parent_path)?)?)?) })
}

/// Makes a name-and-id from a context's name, and its parent's id and path name.
///
/// # Safety
/// `context` is a struct, and `result` is writable.
/// cbindgen:postfix=LLMDUMP_STUB_ZEROED(result)
#[unsafe(no_mangle)]
pub unsafe extern "C" fn llmdump_name_and_id_from_context(
    context: *const llmdump_context,
    result: *mut llmdump_name_and_id,
) -> llmdump_result {
    // SAFETY: the caller vouches for every pointer, and the two types have one size.
    enter(|| unsafe { Ok(write(result.cast(), handle_of(context)?)?) })
}

/// Writes a context's path name: the names from the root, joined by `/`. For that of an info or a
/// name-and-id, make it the parent of a context with no name.
///
/// # Safety
/// `context` is a struct, and `buffer, capacity, length` is an output.
/// cbindgen:postfix=LLMDUMP_STUB_OUTPUT
#[unsafe(no_mangle)]
pub unsafe extern "C" fn llmdump_context_path(
    context: *const llmdump_context,
    buffer: *mut c_char,
    capacity: usize,
    length: *mut usize,
) -> llmdump_result {
    // SAFETY: the caller vouches for every pointer.
    enter(|| unsafe { Ok(Output::new(buffer, capacity, length)?.give(&handle_of(context)?.path())?) })
}

unsafe fn handle_of(context: *const llmdump_context) -> Result<NameAndId, Error> {
    // SAFETY: the caller vouches for the struct, and for what it points to.
    let (name, parent) = unsafe {
        let given = size_prefixed::read(context, "the context is null")?;
        (text(given.name)?, Parent::read(given.parent_info, given.parent_name_and_id)?)
    };
    match parent {
        Parent::None => NameAndId::from_name(name),
        Parent::Info(info) => info.name_and_id(name),
        Parent::Handle(handle) => handle.name_and_id(name),
    }
}
