//! One run: its store, and the folder and budget that go with it.

use core::fmt::Write;

use super::destination::{Destination, PATH_TOO_LONG, Path};
use super::nan_window::NanWindow;
use crate::platform::{self, Dir};
use crate::settings::Settings;
use crate::store::recording::Recording;
use crate::store::{
    Begins, Drops, Files, Flight, Room, RunId, RunInfo, Store, Version, claim_folder, holds_run, release_folder,
};
use crate::text::Warn;
use crate::value::{Cause, Error, Sink};

#[allow(clippy::large_enum_variant)] // There is one in a dumper, and no heap.
enum AnyStore {
    Files(Files),
    Flight(Flight),
    /// On the program's sink, and whether its first record has been written.
    Stream(Recording, bool),
}

impl AnyStore {
    fn as_mut(&mut self) -> &mut dyn Store {
        match self {
            Self::Files(files) => files.store(),
            Self::Flight(flight) => flight,
            Self::Stream(recording, _) => recording,
        }
    }
}

pub(super) struct Run {
    store: AnyStore,
    /// `None` on a sink.
    id: Option<RunId>,
    pub room: Room,
    pub nan_window: NanWindow,
    /// Whether nothing has been written since it was last marked as ended.
    has_ended: bool,
}

/// An `Option` whose empty form is zeros.
#[repr(u8)]
#[allow(clippy::large_enum_variant)]
pub(super) enum RunSlot {
    Empty,
    Open(Run),
}

impl RunSlot {
    pub fn as_mut(&mut self) -> Option<&mut Run> {
        if let Self::Open(run) = self { Some(run) } else { None }
    }
}

/// Calls `start` with what describes a run that begins now.
fn beginning<T>(start: impl FnOnce(&RunId, &RunInfo<'_>) -> T) -> T {
    let (started_ms, pid) = (platform::now_ms(), platform::process_id());
    let id = RunId::new(started_ms, pid);
    start(&id, &RunInfo { id: id.as_str(), started_ms, pid, process: &platform::process_name() })
}

impl Run {
    /// Leaves the run in `slot`, as it is too large to be passed back through every frame. `path` is left naming its
    /// folder, or the one that failed.
    #[cold]
    #[inline(never)] // Keeps its buffers off the stack of every other dump.
    pub fn in_folder(
        destination: &Destination<'_>,
        settings: &Settings,
        path: &mut Path,
        scratch: &mut [u8],
        warn: Warn<'_>,
        slot: &mut RunSlot,
    ) -> Result<(), Error> {
        let opened = destination.open(path, warn).and_then(|dump_dir| {
            beginning(|id, info| {
                let (folder, name) = claim_folder(dump_dir.reopen()?, id, scratch)?;
                let named =
                    name.as_ref().map_or(Ok(()), |name| write!(path, "/runs/{name}")).map_err(|_| PATH_TOO_LONG);
                // Opening is tried again at every step, so a failure must leave no folder behind.
                named.and_then(|()| Self::start_in(folder, info, settings, scratch, slot)).inspect_err(|_| {
                    name.inspect(|name| release_folder(&dump_dir, name));
                })
            })
        });
        opened.map_err(|error| if error.cause() == Cause::Io { error.because(Cause::BadFolder) } else { error })
    }

    fn start_in(
        folder: Dir,
        info: &RunInfo<'_>,
        settings: &Settings,
        scratch: &mut [u8],
        slot: &mut RunSlot,
    ) -> Result<(), Error> {
        let root = folder.reopen()?;
        let mut room = Room::new(Some(folder), settings.budget());
        room.check_file_length(0)?;
        let files = if settings.keeps_last {
            Flight::create_root(settings.format, root, info, &mut room)
        } else {
            Files::create(settings.format, root, info, Version::Whole, &mut room, scratch)
        };
        // Without optimisation, `?` would copy the store twice more.
        match files {
            Ok(files) => Self::assemble(files, room, info, settings, slot),
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// One expression, since without optimisation each step would take a run's size in stack.
    #[inline(never)]
    fn assemble(files: Files, room: Room, info: &RunInfo<'_>, settings: &Settings, slot: &mut RunSlot) {
        *slot = RunSlot::Open(Self {
            store: if settings.keeps_last {
                AnyStore::Flight(Flight::new(files, info))
            } else {
                AnyStore::Files(files)
            },
            id: Some(RunId::new(info.started_ms, info.pid)),
            room,
            nan_window: NanWindow::Waiting,
            has_ended: false,
        });
    }

    /// Whether the host has closed the folder's descriptor, and so most likely the others.
    pub fn is_cut_off(&mut self) -> bool {
        self.room.folder().is_some_and(|folder| folder.is_closed())
    }

    /// Goes on in the folder at `path`, with new descriptors.
    pub fn reopen(&mut self, path: &str, scratch: &mut [u8]) -> Result<(), Error> {
        let (Some(folder), Some(id)) = (self.room.folder(), &self.id) else { return Ok(()) };
        if folder.is_closed() {
            let mut found = Dir::open(path)?;
            // No other run would take a folder that is named after this one, and some volumes have no locks.
            let is_ours = found.try_lock() || path.contains(id.as_str());
            if !is_ours || !holds_run(&found, id, scratch) {
                return Err(Error::new(
                    Cause::BadFolder,
                    "another run has taken its folder, or a child holds its lock",
                ));
            }
            *folder = found;
        }
        let root = folder.reopen()?;
        self.store.as_mut().reopen(root)
    }

    /// Says what the next dump begins.
    pub fn note(&mut self, begins: Begins) {
        if let AnyStore::Flight(flight) = &mut self.store {
            flight.begins = flight.begins.max(begins);
        }
    }

    /// Writes nothing until [`start`](Self::start).
    pub fn on_sink(sink: &'static mut (dyn Sink + Send), cache_memory: &'static mut [u8]) -> Self {
        let store = AnyStore::Stream(Recording::over_sink(sink, cache_memory), false);
        Self { store, id: None, room: Room::new(None, u64::MAX), nan_window: NanWindow::Waiting, has_ended: false }
    }

    pub fn is_on_sink(&self) -> bool {
        matches!(self.store, AnyStore::Stream(..))
    }

    pub fn start(&mut self) -> Result<(), Error> {
        if let AnyStore::Stream(recording, started @ false) = &mut self.store {
            beginning(|_, info| recording.start(info, &mut self.room))?;
            *started = true;
        }
        Ok(())
    }

    pub fn has_started(&self) -> bool {
        !matches!(self.store, AnyStore::Stream(_, false))
    }

    pub fn is_deleted(&self) -> bool {
        match &self.store {
            AnyStore::Files(files) => files.is_deleted(),
            AnyStore::Flight(flight) => flight.is_deleted(),
            AnyStore::Stream(..) => false,
        }
    }

    /// The store, to write to, once the run has started.
    pub fn writer(&mut self) -> Option<(&mut dyn Store, &mut Room)> {
        self.has_ended = false;
        self.has_started().then(|| (self.store.as_mut(), &mut self.room))
    }

    pub fn end(&mut self, drops: &Drops) -> Result<(), Error> {
        if !self.has_ended
            && let Some((store, room)) = self.writer()
        {
            // In case the last count could not be written at the time.
            let counted = if drops.total() > 0 { store.drops(drops, room) } else { Ok(()) };
            counted.and(store.end()).and(room.finish_deleting())?;
            self.has_ended = true;
        }
        Ok(())
    }

    /// Lets another run have the folder.
    pub fn unlock(&mut self) {
        if let Some(folder) = self.room.folder() {
            folder.unlock();
        }
    }
}
