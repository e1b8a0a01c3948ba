//! Sizes, seeds, and a process for each test.

use std::process::Command;
use std::{env, fs};

/// `quick`, or `full` under `LLMDUMP_STRESS=full`.
pub fn size<T>(quick: T, full: T) -> T {
    match env::var("LLMDUMP_STRESS").as_deref() {
        Ok("full") => full,
        Ok("quick") | Err(_) => quick,
        Ok(other) => panic!("LLMDUMP_STRESS is {other:?}: expected quick or full"),
    }
}

/// SplitMix64, from `LLMDUMP_STRESS_SEED` or else 1.
pub struct Random(u64);

impl Random {
    pub fn new() -> Self {
        Self(env::var("LLMDUMP_STRESS_SEED").map_or(1, |seed| seed.parse().expect("the seed is a number")))
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ mixed >> 31) % bound as u64) as usize
    }
}

/// Turns a deadlock into death by `SIGALRM`. A forked child has to ask again.
pub fn limit_time() {
    // SAFETY: `alarm` has no preconditions.
    unsafe { libc::alarm(size(600, 1800)) };
}

/// Runs the calling test by itself in a new process, whose current folder is empty. It may then fork, change the
/// environment and measure the process, with no other test's threads in the way.
pub fn isolated<F: FnOnce()>(test: F) {
    const MARK: &str = "LLMDUMP_STRESS_ISOLATED";
    if env::var_os(MARK).is_some() {
        limit_time();
        return test();
    }
    let name = std::any::type_name::<F>().trim_start_matches("stress::").trim_end_matches("::{{closure}}");
    let folder = tempfile::tempdir().unwrap();
    let output = Command::new(env::current_exe().unwrap())
        .args([name, "--exact", "--include-ignored", "--nocapture", "--quiet"])
        .current_dir(&folder)
        .env(MARK, "1")
        // qemu before 8.0 can hang in glib's own allocator after a fork.
        .env("G_SLICE", "always-malloc")
        .output()
        .unwrap();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    eprint!("{stderr}");
    assert!(output.status.success() && stdout.contains(" 1 passed"), "{}\n{stdout}", output.status);
}

pub fn open_descriptors() -> usize {
    fs::read_dir("/proc/self/fd").unwrap().count()
}

/// The resident memory of the process in bytes: now, and at its highest so far.
pub fn resident() -> (usize, usize) {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let field = |name| status.split_once(name).unwrap().1.split_whitespace().next().unwrap().parse::<usize>().unwrap();
    (field("VmRSS:") << 10, field("VmHWM:") << 10)
}
