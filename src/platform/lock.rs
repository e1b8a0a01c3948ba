//! A lock that cannot deadlock its own thread or a forked child, which a system mutex would.

use core::cell::UnsafeCell;
use core::ops::{Deref, DerefMut};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::backend::{back_off, fork_generation, thread_id};

const FREE: usize = 0;

pub(crate) struct Lock<T> {
    /// [`FREE`], or 1 more than the fork generation of the process that took the lock.
    state: AtomicUsize,
    /// The holder's thread id, or 0. A thread can only read its own id here if it wrote it.
    holder: AtomicUsize,
    value: UnsafeCell<T>,
}

// SAFETY: `value` is only reached through a `Guard`, and `state` allows one of those at a time.
unsafe impl<T: Send> Sync for Lock<T> {}

impl<T> Lock<T> {
    pub const fn new(value: T) -> Self {
        Self { state: AtomicUsize::new(FREE), holder: AtomicUsize::new(0), value: UnsafeCell::new(value) }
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
        let (me, held) = (thread_id(), fork_generation() + 1);
        let mut attempts = 0u32;
        while let Err(seen) = self.state.compare_exchange(FREE, held, Acquire, Relaxed) {
            if seen != held {
                if self.state.compare_exchange(seen, held, Acquire, Relaxed).is_ok() {
                    // SAFETY: this thread now has the lock, and its last holder is not in this process.
                    repair(unsafe { &mut *self.value.get() });
                    break;
                }
            } else if self.holder.load(Relaxed) == me || !back_off(attempts) {
                return None;
            }
            attempts = attempts.saturating_add(1);
        }
        self.holder.store(me, Relaxed);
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
        self.0.holder.store(0, Relaxed);
        self.0.state.store(FREE, Release);
    }
}
