//! Tells `dlclose` from `exit`. Both run `atexit`'s hooks, but only after `dlclose` is it certain that
//! no thread will call in again, and only then does anything that is left behind leak.
//!
//! `exit` runs those hooks before any entry of `.fini_array`. `dlclose` runs them, and C++'s destructors
//! with them, after the entries with no priority and before those that have one.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicPtr};

use super::backend;

/// Who has something to give back.
#[derive(Clone, Copy, Debug)]
pub enum Holder {
    /// The process's dumper.
    Dumper,
    /// The process's streamer of contexts.
    Streamer,
    /// The C library.
    CLibrary,
}

static HOOKS: [AtomicPtr<()>; 3] = [const { AtomicPtr::new(core::ptr::null_mut()) }; 3];
static HAS_RUN_EXIT_HOOKS: AtomicBool = AtomicBool::new(false);
static IS_UNLOADING: AtomicBool = AtomicBool::new(false);

#[cfg_attr(all(unix, feature = "os", not(target_vendor = "apple")), used, unsafe(link_section = ".fini_array"))]
static FIRST: extern "C" fn() = {
    extern "C" fn note_unloading() {
        IS_UNLOADING.store(!HAS_RUN_EXIT_HOOKS.load(Relaxed), Relaxed);
    }
    note_unloading
};

/// A program's own priorities start at 101, and run before this one.
#[cfg_attr(all(unix, feature = "os", not(target_vendor = "apple")), used, unsafe(link_section = ".fini_array.00100"))]
static LAST: extern "C" fn() = {
    extern "C" fn run_hooks() {
        for hook in HOOKS.iter().filter(|_| IS_UNLOADING.load(Relaxed)) {
            // SAFETY: it is null, or `at_unload` stored a function of this type.
            if let Some(hook) = unsafe { core::mem::transmute::<*mut (), Option<extern "C" fn()>>(hook.load(Relaxed)) }
            {
                hook();
            }
        }
    }
    run_hooks
};

/// Has `hook` called when the process exits normally, or the library is unloaded.
pub(crate) fn at_exit(hook: extern "C" fn()) {
    // By now libc may have run this library's hooks, and would call a new one after its code has gone.
    if !IS_UNLOADING.load(Relaxed) {
        backend::at_exit(hook);
    }
}

/// Has `hook` called when the library, or the plug-in that it is linked into, is unloaded: after the
/// plug-in's own destructors, which may still dump.
pub fn at_unload(holder: Holder, hook: extern "C" fn()) {
    extern "C" fn note_exit_hooks() {
        HAS_RUN_EXIT_HOOKS.store(true, Relaxed);
    }

    // A linker takes from an archive only what is referred to.
    core::hint::black_box((&FIRST, &LAST));
    if HOOKS[holder as usize].load(Relaxed).is_null() {
        HOOKS[holder as usize].store(hook as *mut (), Relaxed);
        at_exit(note_exit_hooks);
    }
}
