//! Makes the library's system calls fail, with no hook in the library: this program defines the libc functions
//! itself, and the linker prefers its definitions.
//!
//! Add each call that the platform layer gains, unless the library ignores its result, as it does that of `close`.

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_long, c_uint, c_void};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// What happens in place of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Error(c_int),
    /// A read or a write does half of its bytes. Other calls succeed.
    Short,
    /// The process dies.
    Kill,
}

/// Takes the name of the call that is about to be made.
type Plan<'a> = &'a dyn Fn(&'static str) -> Option<Fault>;

thread_local!(static PLAN: Cell<Option<Plan<'static>>> = const { Cell::new(None) });

/// Runs `work`, and asks `plan` before each call that this thread makes meanwhile.
pub fn with_plan<T>(plan: Plan<'_>, work: impl FnOnce() -> T) -> T {
    struct Disarm;
    impl Drop for Disarm {
        fn drop(&mut self) {
            PLAN.set(None);
        }
    }
    let _disarm = Disarm;
    // SAFETY: only the lifetime changes, and the plan is taken away before that ends.
    PLAN.set(Some(unsafe { std::mem::transmute::<Plan<'_>, Plan<'static>>(plan) }));
    work()
}

fn fault_for(name: &'static str) -> Option<Fault> {
    let plan = PLAN.take()?; // Its own calls go through.
    let fault = plan(name);
    PLAN.set(Some(plan));
    match fault {
        // SAFETY: it ends this process, which a test has forked for that.
        Some(Fault::Kill) => _ = unsafe { libc::raise(libc::SIGKILL) },
        // SAFETY: libc returns the address of this thread's `errno`.
        Some(Fault::Error(code)) => unsafe { *libc::__errno_location() = code },
        _ => {}
    }
    fault
}

/// Defines each function, and [`CALLS`]. `halving` names the argument that [`Fault::Short`] cuts.
macro_rules! intercept {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty $(, halving $length:ident)?;)*) => {
        /// Every function that can be made to fail.
        pub const CALLS: &[&str] = &[$(stringify!($name)),*];

        $(#[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            static REAL: AtomicUsize = AtomicUsize::new(0);
            let fault = fault_for(stringify!($name));
            if matches!(fault, Some(Fault::Error(_))) {
                return -1;
            }
            $(let $length = if fault == Some(Fault::Short) { $length.div_ceil(2) } else { $length };)?
            // SAFETY: libc's function of this name has this signature, and the caller keeps its contract.
            unsafe {
                if REAL.load(Relaxed) == 0 {
                    let name = concat!(stringify!($name), "\0");
                    REAL.store(libc::dlsym(libc::RTLD_NEXT, name.as_ptr().cast()) as usize, Relaxed);
                }
                std::mem::transmute::<usize, unsafe extern "C" fn($($type),*) -> $result>(REAL.load(Relaxed))($($argument),*)
            }
        })*
    };
}

// On Linux, a variadic function's integers arrive where a fixed one's do. `syscall` is how folders are listed.
intercept! {
    fn openat(parent: c_int, name: *const c_char, flags: c_int, mode: c_uint) -> c_int;
    fn fcntl(fd: c_int, command: c_int, argument: c_long) -> c_int;
    fn faccessat(parent: c_int, name: *const c_char, mode: c_int, flags: c_int) -> c_int;
    fn mkdirat(parent: c_int, name: *const c_char, mode: c_uint) -> c_int;
    fn renameat(from: c_int, name: *const c_char, to: c_int, new_name: *const c_char) -> c_int;
    fn unlinkat(parent: c_int, name: *const c_char, flags: c_int) -> c_int;
    fn flock(fd: c_int, operation: c_int) -> c_int;
    fn fstat64(fd: c_int, stats: *mut c_void) -> c_int;
    fn fstatvfs64(fd: c_int, stats: *mut c_void) -> c_int;
    fn pread64(fd: c_int, buffer: *mut c_void, length: usize, offset: i64) -> isize, halving length;
    fn pwrite64(fd: c_int, bytes: *const c_void, length: usize, offset: i64) -> isize, halving length;
    fn ftruncate64(fd: c_int, length: i64) -> c_int;
    fn fallocate64(fd: c_int, mode: c_int, offset: i64, length: i64) -> c_int;
    fn mmap(at: *mut c_void, length: usize, access: c_int, flags: c_int, fd: c_int, offset: c_long) -> isize;
    fn syscall(number: c_long, a: c_long, b: c_long, c: c_long, d: c_long, e: c_long, f: c_long) -> c_long;
}
