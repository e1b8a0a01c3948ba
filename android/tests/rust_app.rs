//! Another Rust library in the same process as libllmdump.a, with its own `std`, logger and copy of the crate.

use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use llmdump::{Dumper, settings::Key};

static MESSAGES: AtomicI32 = AtomicI32::new(0);

struct Counter;

impl log::Log for Counter {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, _: &log::Record<'_>) {
        MESSAGES.fetch_add(1, Relaxed);
    }

    fn flush(&self) {}
}

fn start_a_run(folder: &str) {
    let dumper = Dumper::new();
    dumper.pin(Key::Level, "1").unwrap();
    dumper.pin(Key::Dir, folder).unwrap();
    dumper.dump(llmdump::Kind::Prompt, "text", "Hello").unwrap();
}

/// Starts a run before it has a logger, and one after. Returns how many messages its logger got.
#[unsafe(no_mangle)]
pub extern "C" fn rust_app_run() -> i32 {
    start_a_run("/data/local/tmp/before");
    log::set_logger(&Counter).expect("llmdump has installed a logger");
    log::set_max_level(log::LevelFilter::Info);
    start_a_run("/data/local/tmp/after");
    assert!(std::panic::catch_unwind(|| std::panic::resume_unwind(Box::new(()))).is_err());
    MESSAGES.load(Relaxed)
}
