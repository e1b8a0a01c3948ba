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
    if is_app() {
        from_process_name().or_else(|| from_variable("TMPDIR")).or_else(|| from_variable("HOME"))
    } else {
        None
    }
}

/// A process is named `com.example.app`, `com.example.app:worker` or, by convention, `com.example.app.worker`.
fn from_process_name() -> Option<Path> {
    let process = process_name();
    let mut package = process.split(':').next()?;
    loop {
        let shorter = package.get(..package.bytes().rposition(|byte| byte == b'.')?)?;
        let mut path = Path::new();
        write!(path, "/data/user/{}/{package}", uid() / UIDS_PER_USER).ok()?;
        if let Some(cache) = cache_in(path) {
            return Some(cache);
        }
        package = shorter;
    }
}

/// Recent versions of Android put the cache folder in `TMPDIR`. That serves an app on adopted storage, a
/// process with a name of its own, and a program that an app has started. A terminal such as Termux
/// sets it, and `HOME`, to other folders of its own.
fn from_variable(name: &str) -> Option<Path> {
    let mut path = env(name, |path| Path::try_from(str::from_utf8(path).ok()?).ok())??;
    if !["/data/user/", "/data/data/", "/mnt/expand/"].iter().any(|root| path.starts_with(root)) {
        return None;
    }
    if path.ends_with("/cache") {
        return Some(path);
    }
    // The first name with a dot in it is the package's.
    let mut has_dot = false;
    let end = path.bytes().position(|byte| {
        has_dot |= byte == b'.';
        has_dot && byte == b'/'
    });
    path.truncate(end.unwrap_or(path.len()));
    cache_in(path)
}

fn cache_in(mut data_folder: Path) -> Option<Path> {
    let is_ours = Dir::open(&data_folder).is_ok_and(|data| data.is_writable());
    (is_ours && data_folder.push_str("/cache").is_ok()).then_some(data_folder)
}

/// Android empties apps' cache folders once less than a fifth of their volume is free.
pub(crate) fn may_be_emptied(path: &str, folder: &Dir) -> bool {
    path.split('/').any(|part| part == "cache")
        && folder.space().is_some_and(|space| space.free < space.total / 5)
        && is_app()
}
