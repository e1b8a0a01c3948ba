//! Android's services, on top of the Unix backend.

mod app;
mod properties;

use core::ffi::CStr;

pub(crate) use app::{app_cache_dir, is_app, may_be_emptied};
pub(crate) use properties::Properties;

pub(crate) const DEFAULT_DUMP_DIR: &str = "/data/local/tmp/llm_sdk/dump";

/// A device has real properties, so no file stands in for them.
pub(crate) const PROPERTY_FILE_VARIABLE: Option<&str> = None;

/// Logs through the program's logger, or straight to logcat while it has none. Installing a
/// logger would stop the program from installing its own later.
pub(crate) fn log(level: log::Level, message: &str) {
    #[cfg(feature = "logcat")]
    if log::max_level() == log::LevelFilter::Off {
        let config = android_logger::Config::default().with_max_level(log::LevelFilter::Info);
        // The module's path becomes the tag. A tag in the configuration would be on the heap.
        let mut record = log::Record::builder();
        record.level(level).module_path_static(Some("llmdump"));
        let logcat = android_logger::AndroidLogger::new(config);
        return log::Log::log(&logcat, &record.args(format_args!("{message}")).build());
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
