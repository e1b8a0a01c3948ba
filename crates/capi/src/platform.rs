//! All that this crate asks of the system itself: threads' own storage and somewhere to log.

use backend::ThreadSlot;
pub(crate) use backend::write_stderr;

/// The thread's innermost scope. Only a dump that is being taken reads it.
pub(crate) static SCOPE: ThreadSlot = ThreadSlot::new();

/// Not null while this thread is inside the log callback.
pub(crate) static IN_CALLBACK: ThreadSlot = ThreadSlot::new();

#[cfg(unix)]
mod backend {
    use core::ffi::c_void;
    use core::sync::atomic::AtomicUsize;
    use core::sync::atomic::Ordering::{AcqRel, Acquire};

    use llmdump::__private::{Holder, at_unload};

    // Without `std`, nothing else names the C library to the linker.
    #[link(name = "c")]
    unsafe extern "C" {}

    pub(crate) fn write_stderr(bytes: &[u8]) {
        // SAFETY: the pointer and the length are a slice's.
        unsafe { libc::write(libc::STDERR_FILENO, bytes.as_ptr().cast(), bytes.len()) };
    }

    /// One pointer for each thread, null at first. Unlike `thread_local!` it needs no `std` or heap.
    pub(crate) struct ThreadSlot {
        /// 1 more than the pthread key, or 0 until a thread first sets a value.
        key: AtomicUsize,
    }

    impl ThreadSlot {
        pub const fn new() -> Self {
            Self { key: AtomicUsize::new(0) }
        }

        pub fn get(&self) -> *const c_void {
            let Some(key) = self.key.load(Acquire).checked_sub(1) else { return core::ptr::null() };
            // SAFETY: the key was created, and is only deleted once no thread can call the library.
            unsafe { libc::pthread_getspecific(key as libc::pthread_key_t) }
        }

        /// `false` if the process has run out of keys.
        pub fn set(&self, value: *const c_void) -> bool {
            let Some(key) = self.key.load(Acquire).checked_sub(1).or_else(|| self.create()) else { return false };
            // SAFETY: the key was created, and is only deleted once no thread can call the library.
            unsafe { libc::pthread_setspecific(key as libc::pthread_key_t, value) == 0 }
        }

        fn create(&self) -> Option<usize> {
            let mut key = 0;
            // SAFETY: the pointer is to a whole key.
            if unsafe { libc::pthread_key_create(&mut key, None) } != 0 {
                return None;
            }
            at_unload(Holder::CLibrary, delete_keys);
            // Bionic's keys are negative, and sign extension could make the sum overflow.
            #[allow(clippy::unnecessary_cast)]
            let index = key as u32 as usize;
            let Err(winner) = self.key.compare_exchange(0, index + 1, AcqRel, Acquire) else { return Some(index) };
            // SAFETY: no other thread has seen this key.
            unsafe { libc::pthread_key_delete(key) };
            Some(winner - 1)
        }
    }

    /// A process has few keys: bionic's are gone after 128.
    extern "C" fn delete_keys() {
        for slot in [&super::SCOPE, &super::IN_CALLBACK] {
            if let Some(key) = slot.key.swap(0, AcqRel).checked_sub(1) {
                // SAFETY: the key was created, and the slot has just forgotten it.
                unsafe { libc::pthread_key_delete(key as libc::pthread_key_t) };
            }
        }
    }
}

#[cfg(not(unix))]
mod backend {
    use core::cell::RefCell;
    use core::ffi::c_void;
    use std::collections::BTreeMap;
    use std::io::Write;

    std::thread_local! {
        static SLOTS: RefCell<BTreeMap<*const ThreadSlot, *const c_void>> = const { RefCell::new(BTreeMap::new()) };
    }

    pub(crate) fn write_stderr(bytes: &[u8]) {
        let _ = std::io::stderr().write_all(bytes);
    }

    pub(crate) struct ThreadSlot {
        /// Gives each slot an address of its own.
        _size: u8,
    }

    impl ThreadSlot {
        pub const fn new() -> Self {
            Self { _size: 0 }
        }

        pub fn get(&self) -> *const c_void {
            let value = SLOTS.try_with(|slots| slots.borrow().get(&core::ptr::from_ref(self)).copied());
            value.ok().flatten().unwrap_or(core::ptr::null())
        }

        pub fn set(&self, value: *const c_void) -> bool {
            SLOTS.try_with(|slots| slots.borrow_mut().insert(self, value)).is_ok()
        }
    }
}

/// Sends a message straight to liblog, which vendor processes may load. `false` where there is no logcat.
#[cfg(target_os = "android")]
pub(crate) fn write_logcat(record: &log::Record<'_>) -> bool {
    use core::ffi::{c_char, c_int};

    #[link(name = "log")]
    unsafe extern "C" {
        fn __android_log_write(priority: c_int, tag: *const c_char, text: *const c_char) -> c_int;
    }

    // Android's priorities fall from 6 for an error, and the `log` crate's levels rise from 1.
    let priority = 7 - record.level() as c_int;
    crate::logging::Lines::send(record, "", "\0", &|line| {
        // SAFETY: the tag and the line end in a NUL.
        unsafe { __android_log_write(priority, c"llmdump".as_ptr(), line.as_ptr().cast()) };
    });
    true
}

#[cfg(not(target_os = "android"))]
pub(crate) fn write_logcat(_record: &log::Record<'_>) -> bool {
    false
}

/// A panic is a bug in llmdump, and without `std` there is no way back to the caller.
#[cfg(not(any(feature = "full", panic = "unwind")))]
#[panic_handler]
fn panic(_info: &core::panic::PanicInfo<'_>) -> ! {
    // Reading `_info` would keep every panic's message and location in the library.
    log::error!("llmdump has a bug: it panicked");
    // SAFETY: `abort` has no preconditions.
    unsafe { libc::abort() }
}
