//! How Python calls the host library: without the GIL, and with its errors and notes handed back.

use std::process;
use std::sync::{Arc, Mutex, PoisonError};

use llmdump_host::words::Escaped;
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

pyo3::import_exception!(llmdump._errors, LlmdumpError);

/// Does `work` while other Python threads run.
pub fn host<T: Send>(py: Python<'_>, work: impl FnOnce() -> anyhow::Result<T> + Send) -> PyResult<T> {
    let done = workers().and_then(|workers| py.detach(|| workers.install(work)));
    done.map_err(|error| LlmdumpError::new_err(Escaped(format_args!("{error:#}")).to_string()))
}

/// This process's threads. A child that `multiprocessing` forks has none of its parent's, and would wait for ever on
/// Rayon's global pool. The GIL is held here, so no fork finds the lock taken.
fn workers() -> anyhow::Result<Arc<ThreadPool>> {
    static WORKERS: Mutex<Option<(u32, Arc<ThreadPool>)>> = Mutex::new(None);
    let mut slot = WORKERS.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, workers)) = slot.as_ref().filter(|(owner, _)| *owner == process::id()) {
        return Ok(workers.clone());
    }
    // Not on import, since the tool has a logger of its own.
    if log::set_logger(&ToLogging).is_ok() {
        log::set_max_level(log::LevelFilter::Info);
    }
    let workers = Arc::new(ThreadPoolBuilder::new().build()?);
    // Dropping the parent's would signal threads that do not exist.
    std::mem::forget(slot.replace((process::id(), workers.clone())));
    Ok(workers)
}

struct ToLogging;

impl log::Log for ToLogging {
    fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
        ["llmdump_host", "llmdump_python"].iter().any(|ours| metadata.target().starts_with(ours))
    }

    /// Notes are warnings too: the tool shows them, and Python hides what is less than a warning.
    fn log(&self, record: &log::Record<'_>) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let message = Escaped(record.args()).to_string();
        Python::try_attach(|py| {
            let logger = py.import("logging").and_then(|logging| logging.call_method1("getLogger", ("llmdump",)));
            if let Err(error) = logger.and_then(|logger| logger.call_method1("warning", (message,))) {
                error.write_unraisable(py, None);
            }
        });
    }

    fn flush(&self) {}
}
