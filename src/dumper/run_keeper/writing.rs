//! Writes to the open run: dumps, facts, and the count of what was lost.

use super::{RunKeeper, WHOLE_CACHE};
use crate::dumper::brake::Brake;
use crate::dumper::run::Run;
use crate::platform::MAX_PATH;
use crate::settings::{Data, Settings, Until};
use crate::store::{Begins, Entry, Resources, Stored, outlives_step};
use crate::text::json::Quoted;
use crate::value::{Cause, Error, Form, Summary, Tensor};

impl RunKeeper {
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

    pub(super) fn report_facts(&mut self, stored: Result<(), Error>) {
        if let Err(error) = stored {
            self.notes.warn(format_args!("the run lacks some of its facts: {error}"));
        }
    }
}
