//! Decides by the settings whether a dump is taken and at which position, and hands it to the [`RunKeeper`].

use core::sync::atomic::AtomicU8;

use super::Site;
use super::run_keeper::RunKeeper;
use crate::platform::{self, TraceSection};
use crate::settings::{Key, Live};
use crate::store::{Entry, check_name};
use crate::value::{Error, Kind, Level, Position, Value};

pub(super) struct Dispatcher {
    pub live: Live,
    pub keeper: RunKeeper,
    /// The level, after the process filter.
    pub level: Level,
    /// `dumpecho`, after the privacy rule.
    echo: usize,
    pub properties_may_leave_app: bool,
    pub position: Position,
    /// Whether a step has dumped in this sequence.
    has_stepped: bool,
    fork_generation: usize,
    /// A copy of the gate, under a name that C can see.
    pub gate_mirror: Option<&'static AtomicU8>,
}

/// A dump that is to be printed once the lock is released.
pub(super) struct Echo {
    pub position: Position,
    pub edge_items: usize,
}

impl Dispatcher {
    pub const fn new() -> Self {
        Self {
            live: Live::new(),
            keeper: RunKeeper::new(),
            level: Level::Off,
            echo: 0,
            properties_may_leave_app: false,
            position: Position { sequence: 0, step: 0, chunk: 0 },
            has_stepped: false,
            fork_generation: 0,
            gate_mirror: None,
        }
    }

    /// A forked child needs a run of its own, and may have another name or be an app by now.
    pub fn notice_fork(&mut self) {
        let generation = platform::fork_generation();
        if core::mem::replace(&mut self.fork_generation, generation) != generation {
            self.keeper.disown_run();
            self.apply_settings();
        }
    }

    /// Reads the settings again.
    pub fn refresh(&mut self) {
        self.keeper.note_step();
        if self.live.poll(&mut |message| self.keeper.notes.warn(message)) {
            self.apply_settings();
        }
    }

    /// Works out what the settings come to in this process.
    #[cold]
    pub fn apply_settings(&mut self) {
        let settings = self.live.get();
        let is_on = settings.level != Level::Off && settings.app.contains(&platform::process_name());
        self.level = if is_on { settings.level } else { Level::Off };

        // Anyone with adb can set a property, but only the app may decide who sees its prompts.
        let is_private = is_on && !self.properties_may_leave_app && platform::is_app();
        let is_untrusted = |key| is_private && self.live.is_from_property(key);
        self.echo = if is_untrusted(Key::Echo) { 0 } else { settings.echo };
        if self.echo != settings.echo {
            self.keeper
                .notes
                .warn(format_args!("debug.llm.dumpecho is ignored: in an app, only the program can allow it"));
        }
        self.keeper.note_settings(settings, is_untrusted(Key::Dir));
        self.notice_stop();
    }

    /// A dumper that has stopped costs no more than one that is off.
    pub fn notice_stop(&mut self) {
        if self.keeper.is_stopped() {
            self.level = Level::Off;
        }
    }

    pub fn next_sequence(&mut self) {
        self.position.sequence = self.position.sequence.wrapping_add(1);
        self.has_stepped = false;
    }

    /// Where a dump at `site` goes, if the level and the step and chunk filters let it.
    fn place(&self, site: &Site<'_>) -> Option<Position> {
        let position = site.position.unwrap_or(self.position);
        let position = Position { chunk: site.chunk.unwrap_or(position.chunk), ..position };
        let (kind, settings) = (site.kind, self.live.get());
        let passes = self.level >= kind.level()
            && (!kind.has_step() || settings.steps.contains(position.step))
            && (!kind.has_chunk() || settings.chunks.contains(position.chunk));
        passes.then_some(position)
    }

    /// Whether the settings let a dump at `site` through, and under `name` if that is known yet.
    pub fn passes(&mut self, site: &Site<'_>, name: Option<&str>) -> bool {
        let passes = self.place(site).is_some() && name.is_none_or(|name| self.live.get().names.contains(name));
        if !passes {
            self.note_prompt(site);
        }
        passes
    }

    /// A prompt that is left out starts a sequence too, or its steps would pass for the last one's.
    fn note_prompt(&mut self, site: &Site<'_>) {
        if site.kind == Kind::Prompt && site.position.is_none() && self.has_stepped {
            self.next_sequence();
        }
    }

    /// Stores a dump, or counts why not.
    pub fn dump(
        &mut self,
        site: &Site<'_>,
        name: &str,
        value: &Result<Value<'_>, Error>,
    ) -> (Result<(), Error>, Option<Echo>) {
        self.note_prompt(site);
        let settings = self.live.get();
        let Some(position) = self.place(site).filter(|_| settings.names.contains(name)) else { return (Ok(()), None) };
        let _section = TraceSection::begin(c"llmdump");
        self.has_stepped |= site.kind.has_step() && position.sequence == self.position.sequence;

        let value = check_name(name).and(value.as_ref().map_err(|&error| error));
        let mut has_tried = false;
        let result = self.keeper.retrying(&mut |keeper| {
            let opened = keeper.open(settings);
            let value = value?;
            opened?;
            let tensor = value.tensor();
            let mut entry = Entry::new(site.kind, position, name, value.form(), *tensor.info());
            entry.origin = site.origin;
            keeper.store(
                &mut entry,
                &tensor,
                settings,
                site.position.is_some(),
                core::mem::replace(&mut has_tried, true),
            )
        });
        if let Err(error) = result {
            self.keeper.count_drops(name, error, 1);
        }
        self.keeper.end_if_exiting();
        self.notice_stop();
        (result, (self.echo > 0 && value.is_ok()).then_some(Echo { position, edge_items: self.echo }))
    }
}
