//! Opens a run at the first dump, stores into it, counts what it cannot store, and ends it.

use core::fmt::{self, Write};

use xxhash_rust::xxh3::xxh3_64;

use super::brake::{Brake, STOPPED_FACT, holds_nan};
use super::destination::{Destination, Path};
use super::facts::Facts;
use super::home::Home;
use super::nan_window::NanWindow;
use super::notes::Notes;
use super::progress::Progress;
use super::run::{Run, Slot};
use crate::platform::{self, MAX_PATH};
use crate::settings::{Data, Format, Settings, Until};
use crate::store::{Begins, Drops, Entry, Resources, Stored, outlives_step};
use crate::text::json::Quoted;
use crate::value::{Cause, Error, Form, Level, Position, Sink, Summary, Tensor};

const SCRATCH_BYTES: usize = 4096;

/// Warnings that are given once, beside one for each [`Cause`], which uses its number.
const WHOLE_CACHE: u8 = 0;
const CACHE_AT_RISK: u8 = 29;
const ODD_FOLDER: u8 = 31;

/// The settings whose change starts a new run.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Target {
    dir_hash: u64,
    format: Format,
    keeps_last: bool,
    confined: bool,
}

pub(super) struct Session {
    run: Slot,
    pub path: Path,
    pub home: Home,
    pub facts: Facts,
    pub notes: Notes,
    /// What the settings ask for, and what the run or the failure to open one was for.
    wanted: Target,
    opened: Target,
    data: Data,
    until: Until,
    brake: Brake,
    progress: Progress,
    /// Why no run could be opened. It is tried again at the next step, not at each dump.
    failure: Option<Error>,
    is_new_step: bool,
    /// The program gave a sink, so no run may go to files.
    has_sink: bool,
    /// The process is exiting and nothing will close the run, so each dump ends it again.
    is_exiting: bool,
    /// The library is being unloaded, so nothing would close another run.
    is_unloaded: bool,
    /// Since the dumper was made.
    pub dumps: u64,
    pub drops: Drops,
    /// Of this run, or waiting for one to open.
    run_drops: Drops,
    /// A bit for each warning that has been given for this target.
    warned: u32,
    scratch: [u8; SCRATCH_BYTES],
}

impl Session {
    pub const fn new() -> Self {
        const NO_TARGET: Target = Target { dir_hash: 0, format: Format::Tree, keeps_last: false, confined: false };
        Self {
            run: Slot::Empty,
            path: Path::new(),
            home: Home::new(),
            facts: Facts::new(),
            notes: Notes::new(),
            wanted: NO_TARGET,
            opened: NO_TARGET,
            data: Data::Full,
            until: Until::NONE,
            brake: Brake::Released,
            progress: Progress::new(),
            failure: None,
            is_new_step: false,
            has_sink: false,
            is_exiting: false,
            is_unloaded: false,
            dumps: 0,
            drops: Drops::new(),
            run_drops: Drops::new(),
            warned: 0,
            scratch: [0; SCRATCH_BYTES],
        }
    }

    pub fn run(&self) -> Option<&Run> {
        if let Slot::Open(run) = &self.run { Some(run) } else { None }
    }

    /// Lets go of the run without writing to it or unlocking it, as a forked child does with its parent's.
    #[inline(never)]
    pub fn disown_run(&mut self) {
        self.run = Slot::Empty;
        self.run_drops = Drops::new();
    }

    /// After a fork that caught another thread in the middle of a call.
    pub fn abandon(&mut self) {
        core::mem::forget(core::mem::replace(&mut self.run, Slot::Empty));
        self.disown_run();
        self.notes = Notes::new();
        self.path.clear();
    }

    pub fn note_step(&mut self) {
        (self.is_new_step, self.failure) = (true, None);
    }

    /// The run goes on until a dump finds that its folder or format is no longer wanted, so that
    /// clearing the settings and setting them again does not split it.
    pub fn note_settings(&mut self, settings: &Settings, confined: bool) {
        let &Settings { format, keeps_last, until, .. } = settings;
        let wanted = Target { dir_hash: xxh3_64(settings.dir.as_bytes()), format, keeps_last, confined };
        if settings.level == Level::Off || (wanted, until) != (self.wanted, self.until) {
            self.release_brake();
        }
        (self.wanted, self.until) = (wanted, until);
        self.failure = None;
        let rearm = core::mem::replace(&mut self.data, settings.data) != settings.data;
        if let Some(run) = self.run.as_mut().filter(|_| rearm) {
            run.nan_window = NanWindow::Waiting;
        }
    }

    pub fn is_stopped(&self) -> bool {
        self.brake == Brake::Stopped
    }

    /// Returns whether it had stopped.
    pub fn release_brake(&mut self) -> bool {
        core::mem::replace(&mut self.brake, Brake::Released) == Brake::Stopped
    }

    /// At the program's wish.
    pub fn stop(&mut self) -> Result<(), Error> {
        if !self.run().is_some_and(Run::has_started) || self.is_stopped() {
            return Ok(());
        }
        self.apply_brake(Brake::AfterThisStep, format_args!("by the program"));
        if self.progress.is_in_step { Ok(()) } else { self.halt() }
    }

    #[cold]
    #[inline(never)]
    fn apply_brake(&mut self, brake: Brake, why: fmt::Arguments<'_>) {
        if core::mem::replace(&mut self.brake, brake) == Brake::Released {
            let mut text = heapless::String::<80>::new();
            let _ = text.write_fmt(why);
            let _ = self.write_fact(STOPPED_FACT, &text);
            self.notes.info(format_args!("dumping is being stopped {text}"));
        }
    }

    fn halt(&mut self) -> Result<(), Error> {
        self.brake = Brake::Stopped;
        self.close()
    }

    /// Looks for what `dumpuntil` names.
    fn watch(&mut self, entry: &Entry<'_>, tensor: &Tensor<'_>) {
        let event = if self.until.token_loop && self.progress.loops_after(entry, tensor) {
            "loop"
        } else if self.until.nan && holds_nan(entry, tensor, &mut self.scratch) {
            "NaN"
        } else {
            return;
        };
        let Position { sequence, step, .. } = entry.position;
        self.apply_brake(Brake::AfterNextStep, format_args!("after a {event} in step {step} of sequence {sequence}"));
    }

    pub fn set_sink(&mut self, sink: &'static mut (dyn Sink + Send), cache_memory: &'static mut [u8]) {
        let _ = self.close();
        self.has_sink = true;
        (self.run, self.run_drops, self.failure) = (Slot::Open(Run::on_sink(sink, cache_memory)), Drops::new(), None);
        self.path.clear();
    }

    /// Makes sure that there is a run to write to.
    pub fn open(&mut self, settings: &Settings) -> Result<(), Error> {
        let (is_new_step, is_moved) = (core::mem::take(&mut self.is_new_step), self.opened != self.wanted);
        if is_new_step {
            self.reopen_if_cut_off();
        }
        if self.run().is_some_and(|run| !run.is_on_sink() && (is_moved || is_new_step && run.is_deleted())) {
            let _ = self.close();
        }
        if is_moved {
            (self.opened, self.warned) = (self.wanted, 0);
        }
        match self.run.as_mut() {
            Some(run) if run.has_started() => run.room.set_budget(settings.budget()),
            _ => {
                self.failure
                    .map_or_else(|| self.begin(settings), Err)
                    .inspect_err(|&error| self.failure = Some(error))?;
            }
        }
        if is_new_step || is_moved {
            self.watch_cache_folder();
        }
        Ok(())
    }

    fn watch_cache_folder(&mut self) {
        let Some(folder) = self.run.as_mut().and_then(|run| run.room.folder()) else { return };
        if platform::may_be_emptied(&self.path, folder) && self.first_time(CACHE_AT_RISK) {
            self.notes.warn(format_args!(
                "less than a fifth of the storage is free, so Android may empty the cache folder: pull {} soon, or free some space",
                self.path
            ));
        }
    }

    fn reopen_if_cut_off(&mut self) {
        if self.run.as_mut().is_some_and(Run::is_cut_off) {
            self.reopen();
        }
    }

    /// After the host has closed descriptors of the run. If it cannot go on, the next dump starts another.
    #[cold]
    #[inline(never)]
    fn reopen(&mut self) {
        let Some(run) = self.run.as_mut() else { return };
        if let Err(error) = run.reopen(self.home.anchor().resolve(&self.path, &mut [0; MAX_PATH]), &mut self.scratch) {
            let path = &self.path;
            self.notes
                .warn(format_args!("the program closed the files of the run in {path}, which ends there: {error}"));
            self.disown_run();
        }
    }

    /// Does `write`, and once more if it finds that the host has closed a descriptor.
    pub fn retrying(&mut self, write: &mut dyn FnMut(&mut Self) -> Result<(), Error>) -> Result<(), Error> {
        match write(self) {
            Err(error) if platform::is_closed(&error) && self.run().is_some_and(|run| !run.is_on_sink()) => {
                self.reopen();
                write(self)
            }
            result => result,
        }
    }

    #[cold]
    fn begin(&mut self, settings: &Settings) -> Result<(), Error> {
        (self.progress, self.brake) = (Progress::new(), Brake::Released);
        if let Some(on_sink) = self.run.as_mut() {
            if settings.keeps_last {
                self.notes.warn(format_args!("debug.llm.dumpkeep is ignored: a sink can take nothing back"));
            }
            on_sink.room.set_budget(settings.budget());
            on_sink.start()?;
        } else if self.has_sink {
            return Err(Error::new(Cause::Unsupported, "the sink is the parent process's"));
        } else if self.is_unloaded {
            return Err(Error::new(Cause::Unsupported, "the library is being unloaded"));
        } else {
            let (may_warn, anchor) = (self.first_time(ODD_FOLDER), self.home.for_new_run());
            let destination = Destination { template: &settings.dir, confined: self.wanted.confined, anchor };
            let mut warn = |message: fmt::Arguments<'_>| {
                if may_warn {
                    self.notes.warn(message);
                }
            };
            Run::in_folder(&destination, settings, &mut self.path, &mut self.scratch, &mut warn, &mut self.run)?;
            self.home.note_opened();
            self.notes.info(format_args!("dumping to {}", self.home.anchor().resolve(&self.path, &mut self.scratch)));
        }
        if let Some((store, room)) = self.run.as_mut().and_then(Run::writer) {
            let stored = self.facts.iter().try_for_each(|(key, value)| store.fact(key, value, room));
            if self.run_drops.total() > 0 {
                let _ = store.drops(&self.run_drops, room);
            }
            self.report_facts(stored);
        }
        self.write_model();
        Ok(())
    }

    fn report_facts(&mut self, stored: Result<(), Error>) {
        if let Err(error) = stored {
            self.notes.warn(format_args!("the run lacks some of its facts: {error}"));
        }
    }

    /// Adds a fact to the run, if one is open.
    pub fn write_fact(&mut self, key: &str, value: &str) -> Result<(), Error> {
        self.retrying(&mut |this| {
            this.run.as_mut().and_then(Run::writer).map_or(Ok(()), |(store, room)| store.fact(key, value, room))
        })
    }

    /// Adds the model's facts to the run, if one is open.
    pub fn write_model(&mut self) {
        let Some(describe) = self.facts.describe_model else { return };
        self.reopen_if_cut_off();
        let Some((store, room)) = self.run.as_mut().and_then(Run::writer) else { return };
        let mut stored = Ok(());
        let mut fact = |key: &str, value: &str| stored = stored.and_then(|()| store.fact(key, value, room));
        let mut buffer = [0; MAX_PATH];
        let model = self.facts.model_anchor.resolve(&self.facts.model, &mut buffer);
        if let Err(error) = describe(model, &mut self.scratch, &mut fact) {
            self.notes.warn(format_args!("cannot describe the model {}: {error}", Quoted(&self.facts.model)));
        }
        self.report_facts(stored);
    }

    /// Stores a dump in the run that [`open`](Self::open) made sure of.
    pub fn store(
        &mut self,
        entry: &mut Entry<'_>,
        tensor: &Tensor<'_>,
        settings: &Settings,
        is_queued: bool,
        is_retry: bool,
    ) -> Result<(), Error> {
        const NOT_OPEN: Error = Error::new(Cause::BadFolder, "no run is open");
        let begins = if is_retry { Begins::Nothing } else { self.progress.note(entry, is_queued) };
        self.brake.advance(begins);
        if self.is_stopped() {
            // The dump is left out, not lost, and a failure to end the run has been logged.
            let _ = self.halt();
            return Ok(());
        }
        let run = self.run.as_mut().ok_or(NOT_OPEN)?;
        let is_braking = self.brake != Brake::Released;
        // The part with the evidence stays open, so it cannot be given up for the step that follows.
        run.note(if is_braking { Begins::Nothing } else { begins });
        run.room.check_open()?;
        // No later step would find a stray write.
        let unhinted = is_braking.then(|| tensor.without_written());
        let mut data = unhinted.as_ref().or(Some(tensor));
        let is_kept = settings.keeps_last && outlives_step(entry.kind, entry.name);
        if settings.data != Data::Full && entry.is_bulk() && !is_kept {
            let summary = match tensor.dense_bytes() {
                Some(bytes) if entry.form == Form::Bytes => Summary::of_bytes(bytes),
                _ => Summary::with_scratch(tensor, &mut self.scratch),
            };
            data = data.filter(|_| settings.data == Data::AroundFirstNan && run.nan_window.admits(entry, &summary));
            entry.summary = Some(summary);
        }
        if self.until != Until::NONE && !is_braking && !is_retry {
            self.watch(entry, tensor);
        }
        let (store, room) = self.run.as_mut().and_then(Run::writer).ok_or(NOT_OPEN)?;
        let stored =
            store.dump(entry, data, Resources { room, scratch: &mut self.scratch, raw_caches: settings.kv })?;
        self.dumps += 1;
        match stored {
            Stored::Replacing => {
                let replaced =
                    Error::new(Cause::Replaced, "a later dump of that name replaced it (a recording keeps both)");
                self.count_drops(entry.name, replaced, 1);
            }
            Stored::AsWholeCache if self.first_time(WHOLE_CACHE) => self.notes.warn(format_args!(
                "the cache {} is stored whole: it does not fit debug.llm.dumpkv or its token axis, or is over a limit",
                Quoted(entry.name)
            )),
            Stored::Plainly | Stored::AsWholeCache => {}
        }
        Ok(())
    }

    fn first_time(&mut self, warning: u8) -> bool {
        let before = self.warned;
        self.warned |= 1 << warning;
        self.warned != before
    }

    #[cold]
    pub fn count_drops(&mut self, name: &str, error: Error, count: u64) {
        self.reopen_if_cut_off();
        self.drops.add(error.cause(), count);
        self.run_drops.add(error.cause(), count);
        if let Some((store, room)) = self.run.as_mut().and_then(Run::writer) {
            // If even this fails, the next drop or the end of the run carries the count.
            let _ = store.drops(&self.run_drops, room);
        }
        if self.first_time(error.cause() as u8) {
            let name = Quoted(&name[..name.floor_char_boundary(80)]);
            let (path, cause) = (&self.path, error.cause().name());
            let place = if path.is_empty() { "" } else { " in " };
            self.notes
                .warn(format_args!("lost the dump {name}{place}{path}: {error}; more are only counted, as {cause}"));
        }
    }

    /// Called after every dump.
    pub fn end_if_exiting(&mut self) {
        if self.is_exiting {
            let _ = self.end();
        }
    }

    /// Other threads and later destructors may still dump, so the run stays open.
    pub fn exit(&mut self) {
        self.is_exiting = true;
        self.end_if_exiting();
    }

    /// Gives back the run's descriptors, lock and memory, for good.
    pub fn unload(&mut self) {
        let _ = self.close();
        self.is_unloaded = true;
    }

    fn end(&mut self) -> Result<(), Error> {
        self.reopen_if_cut_off();
        self.retrying(&mut |this| {
            this.run.as_mut().filter(|run| !run.is_deleted()).map_or(Ok(()), |run| run.end(&this.run_drops))
        })
        .inspect_err(|error| self.notes.warn(format_args!("cannot end the run in {}: {error}", self.path)))
    }

    /// Ends the run. A sink holds only one recording, so that one stays open for more.
    pub fn close(&mut self) -> Result<(), Error> {
        let ended = self.end();
        if let Some(run) = self.run.as_mut().filter(|run| !run.is_on_sink()) {
            run.unlock();
            self.disown_run();
        }
        ended
    }
}
