//! How far a long task has come, for whoever wants to show it.

use std::sync::OnceLock;

/// What a task counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// Dumps.
    Items,
    /// Bytes.
    Bytes,
}

/// Is told each amount that gets done, and dropped when the task ends.
pub type Progress = Box<dyn Fn(u64) + Send + Sync>;

/// Is told of each task's label and total.
pub type Watcher = fn(&'static str, u64, Unit) -> Progress;

static WATCHER: OnceLock<Watcher> = OnceLock::new();

/// Sets the process's watcher. As with a logger, only the first counts.
pub fn watch(watcher: Watcher) {
    WATCHER.get_or_init(|| watcher);
}

/// Begins a task.
pub fn start(label: &'static str, total: u64, unit: Unit) -> Progress {
    WATCHER.get().map_or_else(unseen, |watcher| watcher(label, total, unit))
}

/// Begins a task over that many dumps.
pub fn items(label: &'static str, count: usize) -> Progress {
    start(label, count as u64, Unit::Items)
}

/// For a task whose own output shows how far it is.
pub fn unseen() -> Progress {
    Box::new(|_| ())
}

/// Counts items as they are taken.
pub(crate) fn over<I: ExactSizeIterator>(label: &'static str, all: I) -> impl Iterator<Item = I::Item> {
    let progress = items(label, all.len());
    all.inspect(move |_| progress(1))
}
