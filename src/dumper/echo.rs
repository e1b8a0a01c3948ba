//! `dumpecho`: prints each dump to the log.

use core::fmt::{self, Write};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use crate::platform;
use crate::store::Entry;
use crate::text::json::Quoted;
use crate::value::Value;

/// Older liblog formats a message in 1024 bytes, and logd takes about 4000.
const LINE_BYTES: usize = 1000;

/// The threads that are echoing. A logger that dumps would otherwise echo without end.
static ECHOING: [AtomicUsize; 64] = [const { AtomicUsize::new(0) }; 64];

struct Turn(&'static AtomicUsize);

impl Turn {
    /// Only a thread itself writes its id, so no ordering is needed.
    fn take() -> Option<Self> {
        let me = platform::thread_id();
        if ECHOING.iter().any(|slot| slot.load(Relaxed) == me) {
            return None;
        }
        ECHOING.iter().find(|slot| slot.compare_exchange(0, me, Relaxed, Relaxed).is_ok()).map(Self)
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.0.store(0, Relaxed);
    }
}

#[cold]
pub(super) fn echo(entry: &Entry<'_>, value: &Value<'_>, edge_items: usize) {
    let Some(_turn) = Turn::take() else { return };
    let mut lines = Lines(heapless::String::new());
    let _ = writeln!(lines, "{} = {}", Quoted(entry.path()), crate::print::echo(value, edge_items));
}

/// Logs each line by itself, and a long one in parts.
struct Lines(heapless::String<LINE_BYTES>);

impl Write for Lines {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for character in text.chars() {
            // Parts end between items where they can.
            let is_good_break = character == ' ' && self.0.len() > LINE_BYTES - 40;
            if character == '\n' || is_good_break || self.0.len() + character.len_utf8() > LINE_BYTES {
                platform::log(log::Level::Info, &self.0);
                self.0.clear();
            }
            if character != '\n' {
                let _ = self.0.push(character);
            }
        }
        Ok(())
    }
}
