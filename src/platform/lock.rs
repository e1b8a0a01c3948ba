//! A lock that cannot deadlock its own thread or a forked child, which a system mutex would.

use core::cell::UnsafeCell;
use core::ops::{Deref, DerefMut};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use super::backend::{back_off, fork_generation, thread_id};

const FREE: usize = 0;

pub(crate) struct Lock<T> {
    /// The holder's thread id, or [`FREE`]. One word, so a signal handler never finds it half taken.
    holder: AtomicUsize,
    /// The fork generation of the process in which `holder` was last known to be alive.
    generation: AtomicUsize,
    value: UnsafeCell<T>,
}

// SAFETY: `value` is only reached through a `Guard`, and `holder` allows one of those at a time.
unsafe impl<T: Send> Sync for Lock<T> {}

impl<T> Lock<T> {
    pub const fn new(value: T) -> Self {
        Self { holder: AtomicUsize::new(FREE), generation: AtomicUsize::new(0), value: UnsafeCell::new(value) }
    }

    /// Waits for the lock. `None` if this thread holds it, as when a signal handler or a sink
    /// calls back in.
    ///
    /// If the process forked while another thread held the lock, that thread is gone and the
    /// value may be half updated. It is then overwritten with `fresh()`, without being dropped.
    pub fn lock(&self, fresh: fn() -> T) -> Option<Guard<'_, T>> {
        self.lock_or_repair(&|orphaned| core::mem::forget(core::mem::replace(orphaned, fresh())))
    }

    /// As [`lock`](Self::lock), but a half-updated value is handed to `repair`.
    pub fn lock_or_repair(&self, repair: &dyn Fn(&mut T)) -> Option<Guard<'_, T>> {
        let (me, generation, known) = (thread_id(), fork_generation(), self.generation.load(Acquire));
        if known != generation {
            // No thread of this process takes the lock before the exchange, so whoever wins it saw the parent's holder.
            let is_orphaned = self.holder.load(Acquire) != FREE;
            if self.generation.compare_exchange(known, generation, AcqRel, Acquire).is_ok() && is_orphaned {
                self.holder.store(me, Relaxed);
                let mut guard = Guard(self);
                repair(&mut guard);
                return Some(guard);
            }
        }
        let mut attempts = 0u32;
        while let Err(holder) = self.holder.compare_exchange(FREE, me, Acquire, Relaxed) {
            if holder == me || !back_off(attempts) {
                return None;
            }
            attempts = attempts.saturating_add(1);
        }
        Some(Guard(self))
    }
}

pub(crate) struct Guard<'a, T>(&'a Lock<T>);

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: this guard holds the lock.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this guard holds the lock, and is borrowed exclusively.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T> Drop for Guard<'_, T> {
    fn drop(&mut self) {
        self.0.holder.store(FREE, Release);
    }
}
