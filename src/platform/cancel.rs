//! `pthread_cancel` unwinds a thread out of a call such as `write`, and unwinding so through Rust aborts the process.

/// While it lives, a request to cancel this thread waits for the program's own next cancellation point.
#[derive(Debug)]
pub struct Uncancellable {
    _before: state::State,
}

impl Uncancellable {
    /// It makes no system call.
    #[inline]
    #[must_use]
    pub fn begin() -> Self {
        Self { _before: state::State::disable() }
    }
}

#[cfg(all(unix, feature = "os", not(target_os = "android")))]
mod state {
    use core::ffi::c_int;

    const DISABLE: c_int = if cfg!(target_vendor = "apple") { 0 } else { 1 };

    unsafe extern "C" {
        fn pthread_setcancelstate(state: c_int, before: *mut c_int) -> c_int;
    }

    #[derive(Debug)]
    pub struct State(c_int);

    fn replace(state: c_int) -> c_int {
        let mut before = state;
        // SAFETY: the pointer is to an integer.
        unsafe { pthread_setcancelstate(state, &mut before) };
        before
    }

    impl State {
        pub fn disable() -> Self {
            Self(replace(DISABLE))
        }
    }

    impl Drop for State {
        fn drop(&mut self) {
            replace(self.0);
        }
    }
}

/// Bionic cannot cancel a thread, nor can Windows or bare metal.
#[cfg(not(all(unix, feature = "os", not(target_os = "android"))))]
mod state {
    #[derive(Debug)]
    pub struct State;

    impl State {
        pub fn disable() -> Self {
            Self
        }
    }
}
