//! Whether this process is an app's, and where that app's cache folder is. No JNI is at hand to ask.

use core::fmt::Write;

use crate::platform::{Dir, env, process_name};

type Path = heapless::String<320>;

/// Each Android user owns this many uids, and apps' start at `FIRST_APP_ID` within them.
const UIDS_PER_USER: u32 = 100_000;
const FIRST_APP_ID: u32 = 10_000;
const ROOT: u32 = 0;
const SHELL: u32 = 2000;

fn uid() -> u32 {
    // SAFETY: `getuid` has no preconditions.
    unsafe { libc::getuid() }
}

/// Whether this process belongs to an app. One that the device's maker ships may have a system uid.
pub(crate) fn is_app() -> bool {
    let uid = uid();
    uid % UIDS_PER_USER >= FIRST_APP_ID || uid != ROOT && uid != SHELL && runs_the_zygotes_program()
}

fn runs_the_zygotes_program() -> bool {
    let mut program = [0u8; 32];
    // SAFETY: the path ends in a NUL, and the pointer and length are the buffer's.
    unsafe { libc::readlink(c"/proc/self/exe".as_ptr(), program.as_mut_ptr().cast(), program.len()) };
    program.starts_with(b"/system/bin/app_process")
}

/// The cache folder of the app that this process belongs to. It may have been deleted.
pub(crate) fn app_cache_dir() -> Option<Path> {
    if is_app() { from_process_name().or_else(from_environment) } else { None }
}

/// A process is named `com.example.app`, `com.example.app:worker` or, by convention, `com.example.app.worker`.
fn from_process_name() -> Option<Path> {
    let process = process_name();
    let mut package = process.split(':').next()?;
    loop {
        let shorter = package.get(..package.bytes().rposition(|byte| byte == b'.')?)?;
        let mut path = Path::new();
        write!(path, "/data/user/{}/{package}", uid() / UIDS_PER_USER).ok()?;
        if Dir::open(&path).is_ok_and(|data| data.is_writable()) {
            return path.push_str("/cache").ok().map(|()| path);
        }
        package = shorter;
    }
}

/// Recent versions of Android put the cache folder in `TMPDIR`. That serves an app on adopted storage, a
/// process with a name of its own, and a program that an app has started.
fn from_environment() -> Option<Path> {
    let path = env("TMPDIR", |path| Path::try_from(str::from_utf8(path).ok()?).ok())??;
    let is_private = ["/data/user/", "/data/data/", "/mnt/expand/"].iter().any(|root| path.starts_with(root));
    (is_private && path.ends_with("/cache")).then_some(path)
}
