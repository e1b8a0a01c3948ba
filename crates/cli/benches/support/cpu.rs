//! CPU time, which other work on the machine disturbs far less than it does the clock.

use std::time::Duration;

/// What `work` costs `libc::RUSAGE_SELF`, or the `libc::RUSAGE_CHILDREN` that it waits for, on all cores together.
pub fn cpu_time(whose: i32, work: impl FnOnce()) -> Duration {
    let so_far = || {
        // SAFETY: zeros are a valid `rusage`, and the pointer is to a whole one.
        let usage = unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            libc::getrusage(whose, &mut usage);
            usage
        };
        [usage.ru_utime, usage.ru_stime]
            .iter()
            .map(|time| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000))
            .sum::<Duration>()
    };
    let before = so_far();
    work();
    so_far() - before
}
