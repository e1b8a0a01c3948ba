//! Each thread's last error message.
//!
//! Thread-local text would need `std` or a heap, so threads share a table instead. A thread that has
//! no slot takes the one that was written longest ago.

use core::cell::UnsafeCell;
use core::fmt::{Display, Write};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicUsize};

use llmdump::__private::thread_id;

use crate::output::Clipped;
use crate::result::LLMDUMP_MAX_ERROR;

static SLOTS: [Slot; 32] = [const { Slot::new() }; 32];
static CLOCK: AtomicUsize = AtomicUsize::new(1);

type Message = Clipped<{ LLMDUMP_MAX_ERROR - 1 }>;

struct Slot {
    busy: AtomicBool,
    thread: AtomicUsize,
    written_at: AtomicUsize,
    message: UnsafeCell<Message>,
}

// SAFETY: `message` is only reached through `try_with`, which admits one thread at a time.
unsafe impl Sync for Slot {}

impl Slot {
    const fn new() -> Self {
        Self {
            busy: AtomicBool::new(false),
            thread: AtomicUsize::new(0),
            written_at: AtomicUsize::new(0),
            message: UnsafeCell::new(Clipped::new()),
        }
    }

    /// Never waits, so that a signal handler or a forked child cannot hang here.
    fn try_with(&self, work: &mut dyn FnMut(&mut Message)) -> bool {
        if self.busy.swap(true, Acquire) {
            return false;
        }
        // SAFETY: this thread set `busy`, so no other reaches the message.
        work(unsafe { &mut *self.message.get() });
        self.busy.store(false, Release);
        true
    }
}

fn slot_of(thread: usize) -> Option<&'static Slot> {
    SLOTS.iter().find(|slot| slot.thread.load(Relaxed) == thread)
}

pub(crate) fn keep(text: &dyn Display) {
    let me = thread_id();
    // Another thread may choose the same slot and get there first, so there are several attempts.
    for _ in &SLOTS {
        let own = slot_of(me).map(|slot| (slot.written_at.load(Relaxed), slot));
        let idle = SLOTS.iter().filter(|slot| !slot.busy.load(Relaxed));
        let oldest = || idle.map(|slot| (slot.written_at.load(Relaxed), slot)).min_by_key(|found| found.0);
        let Some((seen, slot)) = own.or_else(oldest) else { return };
        let mut kept = false;
        slot.try_with(&mut |message| {
            kept = slot.written_at.load(Relaxed) == seen;
            if kept {
                slot.thread.store(me, Relaxed);
                slot.written_at.store(CLOCK.fetch_add(1, Relaxed), Relaxed);
                message.clear();
                let _ = write!(message, "{text}");
            }
        });
        if kept {
            return;
        }
    }
}

/// Hands `read` this thread's message, if it has one.
pub(crate) fn read(read: &mut dyn FnMut(&str)) {
    let me = thread_id();
    let Some(slot) = slot_of(me) else { return };
    slot.try_with(&mut |message| {
        if slot.thread.load(Relaxed) == me {
            read(message.as_str());
        }
    });
}
