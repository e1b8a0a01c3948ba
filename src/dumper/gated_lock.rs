//! How threads share a dumper: a gate that any can read, in front of the lock that holds the [`Dispatcher`].

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU8, AtomicUsize};

use super::dispatcher::Dispatcher;
use crate::platform::{self, Guard, Lock};
use crate::value::{Cause, Error, Kind, Level};

pub(super) const COMPILED_IN: bool = !cfg!(feature = "disable");

/// The gate until the settings are first read. It lets every caller in.
const UNREAD: u8 = 0;

/// The gate falls as the level rises, so that [`UNREAD`] can be 0.
const fn gate_for(level: Level) -> u8 {
    u8::MAX - level as u8
}

/// What C sees for a gate: the level, or 255 while it is unread.
const fn mirrored(gate: u8) -> u8 {
    u8::MAX - gate
}

/// The chunk is too large for the atomic, and is in the dispatcher.
const WIDE_CHUNK: usize = usize::MAX;

const REENTERED: Error = Error::new(Cause::Reentered, "the call interrupted another call of the same dumper");

/// A new one is all zeros, which keeps a static dumper out of the binary and out of flash.
pub(super) struct GatedLock {
    /// Only a hint, so `Relaxed`: what counts is checked under the lock.
    gate: AtomicU8,
    /// Outside the lock because it is set for every layer, on or off. The step only changes under
    /// the lock, so whoever holds that reads a pair that was current together.
    chunk: AtomicUsize,
    /// One more than a step whose caller could not take the lock, for the next holder to start; or 0.
    deferred_step: AtomicUsize,
    /// Dumps that could not take the lock, for its holder to count.
    reentries: AtomicUsize,
    dispatcher: Lock<Dispatcher>,
}

impl GatedLock {
    pub const fn new() -> Self {
        Self {
            gate: AtomicU8::new(UNREAD),
            chunk: AtomicUsize::new(0),
            deferred_step: AtomicUsize::new(0),
            reentries: AtomicUsize::new(0),
            dispatcher: Lock::new(Dispatcher::new()),
        }
    }

    #[inline(always)]
    pub fn is_open_for(&self, kind: Kind) -> bool {
        COMPILED_IN && self.gate.load(Relaxed) <= gate_for(kind.level())
    }

    pub fn was_used(&self) -> bool {
        self.gate.load(Relaxed) != UNREAD
    }

    #[inline]
    pub fn set_chunk(&self, chunk: u64) {
        match usize::try_from(chunk) {
            _ if !COMPILED_IN => {}
            Ok(chunk) if chunk != WIDE_CHUNK => self.chunk.store(chunk, Relaxed),
            _ => drop(self.with(|dispatcher| self.set_chunk_locked(dispatcher, chunk))),
        }
    }

    /// Starts a step, and a chunk with it if one is given.
    #[inline]
    pub fn set_step(&self, step: u64, chunk: Option<u64>) {
        let set = |dispatcher: &mut Dispatcher| {
            dispatcher.position.step = step;
            chunk.inspect(|&chunk| self.set_chunk_locked(dispatcher, chunk));
        };
        if self.at(true, set).is_err() && COMPILED_IN {
            if let Ok(deferred @ 1..) = usize::try_from(step.wrapping_add(1)) {
                self.deferred_step.store(deferred, Relaxed);
            }
            chunk.inspect(|&chunk| self.set_chunk(chunk));
        }
    }

    fn set_chunk_locked(&self, dispatcher: &mut Dispatcher, chunk: u64) {
        dispatcher.position.chunk = chunk;
        self.chunk.store(chunk.try_into().unwrap_or(WIDE_CHUNK), Relaxed);
    }

    pub fn count_reentry(&self) {
        self.reentries.fetch_add(1, Relaxed);
    }

    pub fn mirror_gate(&self, mirror: &'static AtomicU8) {
        if !COMPILED_IN {
            mirror.store(Level::Off as u8, Relaxed);
        } else if let Some(mut dispatcher) = self.lock() {
            dispatcher.gate_mirror = Some(mirror);
            mirror.store(mirrored(self.gate.load(Relaxed)), Relaxed);
        }
    }

    /// Runs `work` under the lock. Fails if this thread holds it, or dumping is compiled out.
    #[inline]
    pub fn with<T>(&self, work: impl FnOnce(&mut Dispatcher) -> T) -> Result<T, Error> {
        self.at(false, work)
    }

    /// As [`with`](Self::with), after reading the properties again if this is a boundary.
    #[inline]
    pub fn at<T>(&self, is_boundary: bool, work: impl FnOnce(&mut Dispatcher) -> T) -> Result<T, Error> {
        if !COMPILED_IN {
            return Err(Error::new(Cause::Unsupported, "dumping is compiled out"));
        }
        let mut dispatcher = self.enter(is_boundary).ok_or(REENTERED)?;
        let result = work(&mut dispatcher);
        self.leave(dispatcher);
        Ok(result)
    }

    fn lock(&self) -> Option<Guard<'_, Dispatcher>> {
        self.dispatcher.lock_or_repair(&|dispatcher| {
            dispatcher.keeper.abandon();
            dispatcher.live.reset();
            self.gate.store(UNREAD, Relaxed);
        })
    }

    fn enter(&self, mut is_boundary: bool) -> Option<Guard<'_, Dispatcher>> {
        let mut dispatcher = self.lock()?;
        dispatcher.notice_fork();
        if self.deferred_step.load(Relaxed) != 0 {
            (dispatcher.position.step, is_boundary) =
                (self.deferred_step.swap(0, Relaxed).wrapping_sub(1) as u64, true);
        }
        if !self.was_used() {
            dispatcher.keeper.home.note_environment();
            is_boundary = true;
        }
        if is_boundary {
            dispatcher.refresh();
        }
        match self.chunk.load(Relaxed) {
            WIDE_CHUNK => {}
            chunk => dispatcher.position.chunk = chunk as u64,
        }
        Some(dispatcher)
    }

    fn leave(&self, mut dispatcher: Guard<'_, Dispatcher>) {
        let gate = gate_for(dispatcher.level);
        if self.gate.load(Relaxed) != gate {
            self.gate.store(gate, Relaxed);
            dispatcher.gate_mirror.inspect(|mirror| mirror.store(mirrored(gate), Relaxed));
        }
        if self.reentries.load(Relaxed) > 0 {
            dispatcher.keeper.count_drops("?", REENTERED, self.reentries.swap(0, Relaxed) as u64);
        }
        if !dispatcher.keeper.notes.is_empty() {
            self.log_notes(dispatcher);
        }
    }

    #[cold]
    fn log_notes<'a>(&'a self, mut dispatcher: Guard<'a, Dispatcher>) {
        while let Some((level, note)) = dispatcher.keeper.notes.pop() {
            drop(dispatcher);
            platform::log(level, &note);
            let Some(again) = self.lock() else { return };
            dispatcher = again;
        }
    }
}
