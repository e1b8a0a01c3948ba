//! Opens a run at the first dump, carries it through forks and closed descriptors, and ends it.

use core::fmt;

use super::{CACHE_AT_RISK, ODD_FOLDER, RunKeeper};
use crate::dumper::brake::Brake;
use crate::dumper::destination::Destination;
use crate::dumper::notes::Notes;
use crate::dumper::progress::Progress;
use crate::dumper::run::{Run, RunSlot};
use crate::platform::{self, MAX_PATH};
use crate::settings::Settings;
use crate::store::Drops;
use crate::value::{Cause, Error, Sink};

impl RunKeeper {
    pub fn set_sink(&mut self, sink: &'static mut (dyn Sink + Send), cache_memory: &'static mut [u8]) {
        let _ = self.close();
        self.has_sink = true;
        (self.run, self.run_drops, self.failure) =
            (RunSlot::Open(Run::on_sink(sink, cache_memory)), Drops::new(), None);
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

    fn watch_cache_folder(&mut self) {
        let Some(folder) = self.run.as_mut().and_then(|run| run.room.folder()) else { return };
        if platform::may_be_emptied(&self.path, folder) && self.first_time(CACHE_AT_RISK) {
            self.notes.warn(format_args!(
                "less than a fifth of the storage is free, so Android may empty the cache folder: pull {} soon, or free some space",
                self.path
            ));
        }
    }

    /// Lets go of the run without writing to it or unlocking it, as a forked child does with its parent's.
    #[inline(never)]
    pub fn disown_run(&mut self) {
        self.run = RunSlot::Empty;
        self.run_drops = Drops::new();
    }

    /// After a fork that caught another thread in the middle of a call.
    pub fn abandon(&mut self) {
        core::mem::forget(core::mem::replace(&mut self.run, RunSlot::Empty));
        self.disown_run();
        self.notes = Notes::new();
        self.path.clear();
    }

    pub(super) fn reopen_if_cut_off(&mut self) {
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
