//! The process, its threads and its clock.

use core::ffi::CStr;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicUsize};

use super::{Uncancellable, c_string};

/// Hands `read` the value of an environment variable, if it is set.
pub(crate) fn env<R>(name: &str, read: impl FnOnce(&[u8]) -> R) -> Option<R> {
    let name = c_string::<256>(name).ok()?;
    // SAFETY: the name ends in a NUL.
    let value = unsafe { libc::getenv(name.as_ptr()) };
    // SAFETY: it is a C string until the environment changes, which `setenv`'s callers must not
    // do while another thread may be reading it.
    (!value.is_null()).then(|| read(unsafe { CStr::from_ptr(value) }.to_bytes()))
}

pub(crate) fn process_id() -> u32 {
    // SAFETY: `getpid` has no preconditions.
    unsafe { libc::getpid() }.unsigned_abs()
}

/// The base name of the program, which for an app is its package and any `:process`.
pub(crate) fn process_name() -> heapless::String<255> {
    cfg_if::cfg_if! {
        if #[cfg(any(target_os = "linux", target_os = "android"))] {
            let mut buffer = [0; 1024];
            let length = super::File::open("/proc/self/cmdline").and_then(|file| file.read_at(0, &mut buffer));
            let program = buffer[..length.unwrap_or(0)].split(|&byte| byte == 0).next().unwrap_or_default();
        } else {
            // SAFETY: `getprogname` returns null or a C string that lives as long as the process.
            let program = unsafe { libc::getprogname().as_ref().map_or(&[][..], |name| CStr::from_ptr(name).to_bytes()) };
        }
    }
    let base = program.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    let text = base[..base.len().min(255)].utf8_chunks().next().map_or("", |chunk| chunk.valid());
    text.try_into().unwrap_or_default()
}

/// Milliseconds since 1970.
pub(crate) fn now_ms() -> u64 {
    // SAFETY: a `timespec` holds only integers, and the pointer is to a whole one.
    let now = unsafe {
        let mut now: libc::timespec = core::mem::zeroed();
        libc::clock_gettime(libc::CLOCK_REALTIME, &mut now);
        now
    };
    now.tv_sec.max(0) as u64 * 1000 + now.tv_nsec as u64 / 1_000_000
}

/// Has `hook` called when the process exits normally.
pub(crate) fn at_exit(hook: extern "C" fn()) {
    // SAFETY: the hook is a function of this library, and libc runs it before unloading that.
    unsafe { libc::atexit(hook) };
}

/// A number that is not 0, and that no other running thread has. In a forked child it differs from
/// that of the parent's threads, whose handles libc gives out again.
pub fn thread_id() -> usize {
    // SAFETY: `pthread_self` has no preconditions.
    (unsafe { libc::pthread_self() } as usize).wrapping_add(fork_generation())
}

/// A number that is higher in a forked child than in its parent. Unlike `getpid` it costs no
/// system call.
pub(crate) fn fork_generation() -> usize {
    static GENERATION: AtomicUsize = AtomicUsize::new(0);
    static WATCHING: AtomicBool = AtomicBool::new(false);

    extern "C" fn in_child() {
        GENERATION.fetch_add(1, Relaxed);
    }

    // Racing threads may each add a handler, which only makes the number rise by more.
    if !WATCHING.load(Relaxed) {
        // SAFETY: the handler only touches an atomic, which is allowed after a fork.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
        WATCHING.store(true, Relaxed);
    }
    GENERATION.load(Relaxed)
}

/// Lets a lock's holder get on. `true`: waiting can help.
pub(crate) fn back_off(attempts: u32) -> bool {
    if attempts < 200 {
        core::hint::spin_loop();
    } else {
        let _uncancellable = Uncancellable::begin();
        // Sleeping, not yielding, so that a holder of lower priority gets the core.
        // SAFETY: `usleep` has no preconditions.
        unsafe { libc::usleep(50) };
    }
    true
}
