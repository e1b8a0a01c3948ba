//! What outlasts any one run: which run the settings ask for, the program's facts, and the counts.

mod lifecycle;
mod stopping;
mod writing;

use xxhash_rust::xxh3::xxh3_64;

use super::brake::Brake;
use super::destination::Path;
use super::facts::Facts;
use super::home::Home;
use super::nan_window::NanWindow;
use super::notes::Notes;
use super::progress::Progress;
use super::run::{Run, RunSlot};
use crate::settings::{Data, Format, Settings, Until};
use crate::store::Drops;
use crate::value::{Error, Level};

const SCRATCH_BYTES: usize = 4096;

/// Warnings that are given once, beside one for each [`Cause`](crate::Cause), which uses its number.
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

pub(super) struct RunKeeper {
    run: RunSlot,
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

impl RunKeeper {
    pub const fn new() -> Self {
        const NO_TARGET: Target = Target { dir_hash: 0, format: Format::Tree, keeps_last: false, confined: false };
        Self {
            run: RunSlot::Empty,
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
        if let RunSlot::Open(run) = &self.run { Some(run) } else { None }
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

    fn first_time(&mut self, warning: u8) -> bool {
        let before = self.warned;
        self.warned |= 1 << warning;
        self.warned != before
    }
}
