//! Android's services, on top of the Unix backend.

mod properties;

use core::ffi::CStr;
use core::fmt::Write;

pub(crate) use properties::Properties;

pub(crate) const DEFAULT_DUMP_DIR: &str = "/data/local/tmp/llm_sdk/dump";

/// A device has real properties, so no file stands in for them.
pub(crate) const PROPERTY_FILE_VARIABLE: Option<&str> = None;

/// Each Android user owns this many uids, and apps' start at `FIRST_APP_ID` within them.
const UIDS_PER_USER: u32 = 100_000;
const FIRST_APP_ID: u32 = 10_000;

fn uid() -> u32 {
    // SAFETY: `getuid` has no preconditions.
    unsafe { libc::getuid() }
}

/// Whether this process runs in an app's sandbox.
pub(crate) fn is_app() -> bool {
    uid() % UIDS_PER_USER >= FIRST_APP_ID
}

/// The cache folder of the app that this process belongs to.
pub(crate) fn app_cache_dir() -> Option<heapless::String<320>> {
    let process = super::process_name();
    let package = process.split(':').next().filter(|package| is_app() && package.contains('.'))?;
    let mut path = heapless::String::new();
    write!(path, "/data/user/{}/{package}/cache", uid() / UIDS_PER_USER).ok()?;
    Some(path)
}

/// Logs through the program's logger, or straight to logcat while it has none. Installing a
/// logger would stop the program from installing its own later.
pub(crate) fn log(level: log::Level, message: &str) {
    #[cfg(feature = "logcat")]
    if log::max_level() == log::LevelFilter::Off {
        let config = android_logger::Config::default().with_tag("llmdump").with_max_level(log::LevelFilter::Info);
        let logcat = android_logger::AndroidLogger::new(config.format(|out, record| write!(out, "{}", record.args())));
        return log::Log::log(&logcat, &log::Record::builder().level(level).args(format_args!("{message}")).build());
    }
    log::log!(target: "llmdump", level, "{message}");
}

/// A section in a system trace, which ends when this is dropped.
pub(crate) struct TraceSection;

impl TraceSection {
    pub fn begin(_name: &CStr) -> Self {
        #[cfg(feature = "atrace")]
        // SAFETY: the name ends in a NUL.
        unsafe {
            ndk_sys::ATrace_beginSection(_name.as_ptr());
        }
        Self
    }
}

#[cfg(feature = "atrace")]
impl Drop for TraceSection {
    fn drop(&mut self) {
        // SAFETY: it has no preconditions.
        unsafe { ndk_sys::ATrace_endSection() }
    }
}
