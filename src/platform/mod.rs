//! The only place that knows which system it runs on.
//!
//! Each backend has the same items. Where there are no files, [`Dir`] and [`File`] cannot be made,
//! so the code that uses them compiles away.

mod anchor;
mod cancel;
pub(crate) mod facts;
mod lock;
mod unload;

cfg_if::cfg_if! {
    if #[cfg(all(unix, feature = "os"))] {
        mod unix;
        use unix as backend;
    } else if #[cfg(feature = "std")] {
        mod portable;
        use portable as backend;
    } else {
        mod bare;
        use bare as backend;
    }
}

cfg_if::cfg_if! {
    if #[cfg(all(target_os = "android", feature = "os"))] {
        mod android;
        use android as device;
    } else {
        mod host;
        use host as device;
    }
}

pub(crate) use anchor::Anchor;
pub use backend::thread_id;
pub(crate) use backend::{Dir, File, Memory, env, fork_generation, now_ms, process_id, process_name};
pub use cancel::Uncancellable;
pub(crate) use device::{
    DEFAULT_DUMP_DIR, PROPERTY_FILE_VARIABLE, Properties, TraceSection, app_cache_dir, is_app, log, may_be_emptied,
};
pub(crate) use lock::{Guard, Lock};
pub(crate) use unload::at_exit;
pub use unload::{Holder, at_unload};

use crate::value::Error;

/// The longest path, in bytes.
pub(crate) const MAX_PATH: usize = 1024;

/// How the names of shared libraries end.
pub(crate) const LIBRARY_SUFFIX: &str = if cfg!(windows) {
    ".dll"
} else if cfg!(target_vendor = "apple") {
    ".dylib"
} else {
    ".so"
};

/// Whether a call failed because the host has closed the descriptor of its [`Dir`] or [`File`].
pub(crate) fn is_closed(error: &Error) -> bool {
    const EBADF: i32 = 9;
    cfg!(all(unix, feature = "os")) && error.os_code() == Some(EBADF)
}

/// Who may open a new folder.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Owner,
    Umask,
}

/// What a name in a folder stands for.
#[derive(Clone, Copy, PartialEq, Eq)]
#[cfg_attr(not(feature = "os"), allow(dead_code))] // Bare metal has no folders to look in.
pub(crate) enum Named {
    Nothing,
    Folder,
    /// A file, a symlink or anything else.
    Other,
}

/// The size of a volume, and how much of it an ordinary process may still use.
#[derive(Clone, Copy)]
pub(crate) struct Space {
    pub total: u64,
    pub free: u64,
    /// What files and folders take whole multiples of.
    pub block: u64,
}
