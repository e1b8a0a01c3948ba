//! The dumper: an ordinary value that a test or a second model can own.
//!
//! A call passes through four private types, each of which holds the next:
//!
//! 1. `GatedLock` turns it away if dumping is off, and else lets one thread in at a time.
//! 2. `Dispatcher` decides by the settings whether the dump is taken, and at which position.
//! 3. `RunKeeper` opens and ends one run after another, stores the dump, and counts it if it is lost.
//! 4. `Run` is the one that is open: its store, its folder and its budget.

mod brake;
mod destination;
mod dispatcher;
mod echo;
mod facts;
mod gated_lock;
mod home;
mod nan_window;
mod notes;
mod process;
mod progress;
mod run;
mod run_keeper;
mod site;
mod token_loop;

use core::fmt;
use core::sync::atomic::AtomicU8;

use dispatcher::{Dispatcher, Echo};
use gated_lock::{COMPILED_IN, GatedLock};
pub(crate) use process::PROCESS_DUMPER;
pub use site::Site;

use crate::platform::MAX_PATH;
use crate::settings::{Key, Source};
use crate::store::{Drops, Entry};
use crate::value::{Cause, Error, IntoValue, Kind, Level, Position, Sink, Value};

/// What a dumper has done so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// The level in force in this process.
    pub level: Level,
    /// How many dumps it has stored, in all its runs.
    pub dumps: u64,
    /// How much of its budget the open run has used.
    pub bytes: u64,
    /// How many dumps it has lost, in all its runs.
    pub drops: Drops,
}

/// Writes dumps as the settings say. Most programs use the [`global`](crate::global) one through
/// [`dump!`](crate::dump); a test or a second model can own another.
///
/// Any thread may call any method. No call panics or uses the heap. A run opens at the first dump,
/// and ends when the dumper is closed or dropped.
///
/// ```
/// use llmdump::{Dumper, Kind, Tensor, settings::Key};
///
/// # let folder = tempfile::tempdir()?;
/// let dumper = Dumper::new();
/// dumper.pin(Key::Level, "1")?;
/// dumper.pin(Key::Dir, folder.path().to_str().unwrap())?;
/// dumper.set_position(3, 7);
/// dumper.dump(Kind::ChunkOutput, "output", Tensor::new(&[0.5f32, -1.0], &[1, 2]))?;
/// assert!(folder.path().join("inference/3/chunk_7/output.npy").exists());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Dumper {
    lock: GatedLock,
}

impl Dumper {
    /// A dumper that reads its settings at first use.
    pub const fn new() -> Self {
        Self { lock: GatedLock::new() }
    }

    /// All that a site costs when off. A prompt site always goes on, to read the properties.
    #[inline(always)]
    fn may_dump(&self, kind: Kind) -> bool {
        COMPILED_IN && matches!(kind, Kind::Prompt) || self.lock.is_open_for(kind)
    }

    /// Whether the level and the step and chunk filters let a dump at `site` through. Ask before
    /// work that only a dump needs, such as copying a tensor from an accelerator.
    #[inline]
    pub fn enabled<'a>(&self, site: impl Into<Site<'a>>) -> bool {
        let Site { kind, position, chunk, .. } = site.into();
        self.may_dump(kind) && self.passes(&Site { kind, position, chunk, origin: None }, None)
    }

    /// As [`enabled`](Self::enabled), and the name filter too.
    #[inline]
    pub fn wants<'a>(&self, site: impl Into<Site<'a>>, name: &str) -> bool {
        // Passing the caller's site on would have it built in memory before the gate is read.
        let Site { kind, position, chunk, .. } = site.into();
        self.may_dump(kind) && self.passes(&Site { kind, position, chunk, origin: None }, Some(name))
    }

    #[cold]
    fn passes(&self, site: &Site<'_>, name: Option<&str>) -> bool {
        let passes = |dispatcher: &mut Dispatcher| dispatcher.passes(site, name);
        // An interrupting call is told yes, so that the dump which follows is counted as lost.
        self.lock.at(site.kind == Kind::Prompt, passes).unwrap_or(self.lock.is_open_for(site.kind))
    }

    /// Stores `value`, unless the settings leave it out, which is no error.
    ///
    /// When it returns, the buffer may be reused, and the dump survives the death of the process.
    /// An error has been counted in the run and logged once, so it is safe to ignore.
    #[inline]
    pub fn dump<'a, 'v>(&self, site: impl Into<Site<'a>>, name: &str, value: impl IntoValue<'v>) -> Result<(), Error> {
        let site = site.into();
        if self.may_dump(site.kind) { self.dump_value(&site, name, &value.into_value()) } else { Ok(()) }
    }

    fn dump_value(&self, site: &Site<'_>, name: &str, value: &Result<Value<'_>, Error>) -> Result<(), Error> {
        let dump = |dispatcher: &mut Dispatcher| {
            let outcome = dispatcher.dump(site, name, value);
            if dispatcher.keeper.run().is_some() {
                process::arrange_exit(self);
            }
            outcome
        };
        match (self.lock.at(site.kind == Kind::Prompt, dump), value) {
            (Ok((result, Some(Echo { position, edge_items }))), Ok(value)) => {
                echo::echo(
                    &Entry::new(site.kind, position, name, value.form(), *value.tensor().info()),
                    value,
                    edge_items,
                );
                result
            }
            (Ok((result, _)), _) => result,
            (Err(reentered), _) if self.lock.is_open_for(site.kind) => {
                self.lock.count_reentry();
                Err(reentered)
            }
            (Err(_), _) => Ok(()),
        }
    }

    /// Starts a step, and reads the properties again.
    #[inline]
    pub fn set_step(&self, step: u64) {
        self.lock.set_step(step, None);
    }

    /// Moves to a chunk of the current step.
    #[inline]
    pub fn set_chunk(&self, chunk: u64) {
        self.lock.set_chunk(chunk);
    }

    /// Starts a step at a chunk, so that no other thread sees one without the other.
    #[inline]
    pub fn set_position(&self, step: u64, chunk: u64) {
        self.lock.set_step(step, Some(chunk));
    }

    /// Starts the next prompt. The first prompt site after a step has dumped does so by itself.
    pub fn next_sequence(&self) {
        let _ = self.lock.with(Dispatcher::next_sequence);
    }

    /// The current position, to hand to queued work with [`Site::at`].
    pub fn position(&self) -> Position {
        self.lock.with(|dispatcher| dispatcher.position).unwrap_or_default()
    }

    /// Fixes a setting at once, whatever the environment and the properties say.
    pub fn pin(&self, key: Key, value: &str) -> Result<(), Error> {
        self.configure(|dispatcher| {
            dispatcher.live.pin(key, value)?;
            if key == Key::Dir {
                dispatcher.keeper.home.note_pinned();
            }
            dispatcher.apply_settings();
            Ok(())
        })
    }

    /// Lets the environment and the properties decide a setting again.
    pub fn unpin(&self, key: Key) {
        let _ = self.lock.with(|dispatcher| {
            dispatcher.live.unpin(key);
            dispatcher.refresh();
        });
    }

    /// In an app, lets properties send dumps outside its cache folder and into the log. Anyone with
    /// adb can then read its users' prompts, so this is for debug builds.
    pub fn allow_properties_outside_app(&self, allow: bool) {
        let _ = self.lock.with(|dispatcher| {
            dispatcher.properties_may_leave_app = allow;
            dispatcher.apply_settings();
        });
    }

    /// Takes the settings from `source` in place of system properties.
    ///
    /// At each step and each prompt it reads [`Source::serial`] and, if that has changed, [`Source::get`] for each
    /// setting.
    pub fn set_source(&self, source: &'static dyn Source) {
        let _ = self.lock.with(|dispatcher| {
            dispatcher.live.set_source(source);
            dispatcher.refresh();
        });
    }

    /// Sends a recording to `sink` from now on, in place of files.
    ///
    /// `cache_memory` lets caches be stored by their changes. Each takes 40 bytes and 25 a position,
    /// and the longest another 32 a position. A cache that does not fit is stored whole, as all are
    /// with `&mut []`.
    ///
    /// A dump has reached the sink when its call returns, so a recording that a reset cuts short keeps every whole
    /// dump. One whose budget is spent, and that is never closed, may have dropped up to twice what it says.
    pub fn set_sink(&self, sink: &'static mut (dyn Sink + Send), cache_memory: &'static mut [u8]) {
        let _ = self.lock.with(|dispatcher| dispatcher.keeper.set_sink(sink, cache_memory));
    }

    /// Records something about the program, such as `runtime`, in this run and every later one.
    /// All keys and values together may take 1024 bytes.
    pub fn set_fact(&self, key: &str, value: &str) -> Result<(), Error> {
        self.configure(|dispatcher| {
            if dispatcher.keeper.facts.set(key, value)? { dispatcher.keeper.write_fact(key, value) } else { Ok(()) }
        })
    }

    /// Names the model's file or folder. Each run records its backend, files and fingerprint; it is
    /// not read until one opens.
    pub fn set_model(&self, path: &str) -> Result<(), Error> {
        self.configure(|dispatcher| {
            dispatcher.keeper.facts.model_anchor.clear();
            dispatcher.keeper.facts.model_anchor.fix();
            if dispatcher.keeper.facts.model != path {
                let too_long = Error::new(Cause::TooLong, "the model's path is longer than 1024 bytes");
                dispatcher.keeper.facts.model = path.try_into().map_err(|_| too_long)?;
                dispatcher.keeper.facts.describe_model = (!path.is_empty()).then_some(crate::model::describe);
                dispatcher.keeper.write_model();
            }
            Ok(())
        })
    }

    /// What has been stored and lost so far.
    pub fn status(&self) -> Status {
        let status = |dispatcher: &mut Dispatcher| {
            let bytes = dispatcher.keeper.run().map_or(0, |run| run.room.used());
            Status { level: dispatcher.level, dumps: dispatcher.keeper.dumps, bytes, drops: dispatcher.keeper.drops }
        };
        self.lock.with(status).unwrap_or_default()
    }

    /// The folder of the open run, copied into `buffer`. `None` if there is no such run, or the
    /// path does not fit; 1024 bytes always do.
    pub fn folder<'b>(&self, buffer: &'b mut [u8]) -> Option<&'b str> {
        let copy = |dispatcher: &mut Dispatcher| {
            dispatcher.keeper.run().filter(|run| !run.is_on_sink())?;
            let mut resolved = [0; MAX_PATH];
            let path = dispatcher.keeper.home.anchor().resolve(&dispatcher.keeper.path, &mut resolved).as_bytes();
            buffer.get_mut(..path.len())?.copy_from_slice(path);
            Some(path.len())
        };
        let length = self.lock.with(copy).ok()??;
        str::from_utf8(&buffer[..length]).ok()
    }

    /// Ends the run. A later dump starts another, or on a sink continues this one.
    pub fn close(&self) -> Result<(), Error> {
        self.configure(|dispatcher| {
            dispatcher.keeper.home.note_closed();
            let closed = dispatcher.keeper.close();
            if dispatcher.keeper.release_brake() {
                dispatcher.apply_settings();
            }
            closed
        })
    }

    /// Stops dumping so that the run keeps what it has, as for a "report this answer" button. A step that is under way
    /// is finished first. Dumping goes on, in a new run, after [`close`](Self::close) or once it is switched off and on.
    pub fn stop(&self) -> Result<(), Error> {
        self.configure(|dispatcher| {
            let stopped = dispatcher.keeper.stop();
            dispatcher.notice_stop();
            stopped
        })
    }

    pub(crate) fn mirror_gate(&self, mirror: &'static AtomicU8) {
        self.lock.mirror_gate(mirror);
    }

    fn configure(&self, change: impl FnOnce(&mut Dispatcher) -> Result<(), Error>) -> Result<(), Error> {
        if COMPILED_IN { self.lock.with(change)? } else { Ok(()) }
    }
}

impl fmt::Debug for Dumper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dumper").finish_non_exhaustive()
    }
}

impl Default for Dumper {
    fn default() -> Self {
        Self::new()
    }
}

impl Drop for Dumper {
    fn drop(&mut self) {
        if self.lock.was_used() {
            let _ = self.close();
        }
    }
}
