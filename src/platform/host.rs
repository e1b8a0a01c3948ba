//! What stands in for Android's services everywhere else.

use core::ffi::CStr;

pub(crate) const DEFAULT_DUMP_DIR: &str = "llm_dump";

/// The environment variable that names a file of properties.
pub(crate) const PROPERTY_FILE_VARIABLE: Option<&str> = if cfg!(feature = "os") { Some("LLMDUMP_PROPS") } else { None };

/// A host has no system properties.
pub(crate) struct Properties<const N: usize>;

impl<const N: usize> Properties<N> {
    pub const fn new() -> Self {
        Self
    }

    pub fn poll(&mut self, _names: &[&CStr; N], _changed: &mut dyn FnMut(usize, &[u8])) {}
}

pub(crate) struct TraceSection;

impl TraceSection {
    pub fn begin(_name: &CStr) -> Self {
        Self
    }
}

pub(crate) fn is_app() -> bool {
    false
}

pub(crate) fn app_cache_dir() -> Option<heapless::String<320>> {
    None
}

pub(crate) fn may_be_emptied(_path: &str, _folder: &super::Dir) -> bool {
    false
}

pub(crate) fn log(level: log::Level, message: &str) {
    let _uncancellable = super::Uncancellable::begin();
    log::log!(target: "llmdump", level, "{message}");
}
