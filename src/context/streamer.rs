//! Where records go, from any thread.

use core::fmt::{self, Write};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicUsize};

use super::document::{Format, Record, Writer};
use super::table::Table;
use super::{Context, Info};
use crate::platform::{self, File, Guard, Holder, Lock, fork_generation};
use crate::value::{Cause, Error, Sink};

const CLOSED: usize = 0;
const REENTERED: Error =
    Error::new(Cause::Reentered, "a call interrupted the context streamer, and was left out of the stream");

static GLOBAL: Streamer<'static> = Streamer::new();

/// The process's streamer, which records each [`Info::new`]. A normal exit closes it.
#[inline]
pub fn streamer() -> &'static Streamer<'static> {
    &GLOBAL
}

/// Writes the records of infos as one document. Dropping it closes it.
///
/// Any thread may end an info, and its record reaches the file before the drop returns. An info that ends while its
/// streamer is closed is not recorded. The dump budget does not cover the stream.
///
/// Memory grows only with the distinct names, files and functions, up to 1 GiB, and comes from the kernel, not the
/// heap.
///
/// In a forked child the streamer is closed, without touching the parent's file, and may be opened on another. A stream
/// whose descriptor the program closes ends there.
pub struct Streamer<'a> {
    /// [`CLOSED`], or 1 more than the fork generation of the process that opened the stream, which
    /// alone may write to it. It changes under the lock; a read without the lock is only a hint.
    opener: AtomicUsize,
    /// Whether a record was lost because the lock could not be had.
    missed: AtomicBool,
    /// Whether this stream has logged a failure.
    warned: AtomicBool,
    stream: Lock<Option<Stream<'a>>>,
}

impl<'a> Streamer<'a> {
    /// A streamer that is not open.
    pub const fn new() -> Self {
        Self {
            opener: AtomicUsize::new(CLOSED),
            missed: AtomicBool::new(false),
            warned: AtomicBool::new(false),
            stream: Lock::new(None),
        }
    }

    /// Opens it on a file for its owner alone, which is made or emptied. It returns `false`, and does nothing, if it is
    /// open already.
    ///
    /// It needs the `os` feature.
    pub fn open_file(&self, path: &str, format: Format) -> Result<bool, Error> {
        self.open_with(format, || {
            let table = Table::growing()?;
            let file = File::create(path)?;
            Ok((Output::File { file, length: 0, limit: File::size_limit() }, table))
        })
    }

    /// Opens it on a sink. `false`, with nothing done, if it is open already.
    ///
    /// The string table stays within `storage`, which must have 64 bytes or more. With `None` it
    /// grows as needed, which needs the `os` feature.
    ///
    /// The table takes an eighth of `storage` for itself, and each string takes 12 bytes plus its text.
    pub fn open_sink(
        &self,
        sink: &'a mut (dyn Sink + Send),
        format: Format,
        storage: Option<&'a mut [u8]>,
    ) -> Result<bool, Error> {
        self.open_with(format, || Ok((Output::Sink(sink), storage.map_or_else(Table::growing, Table::within)?)))
    }

    fn open_with(
        &self,
        format: Format,
        parts: impl FnOnce() -> Result<(Output<'a>, Table<'a>), Error>,
    ) -> Result<bool, Error> {
        let mut slot = self.lock()?;
        if self.is_open() {
            return Ok(false);
        }
        let (output, table) = parts()?;
        let mut stream = Stream { format, output, table, is_empty: true, broken: Ok(()), overflow: Ok(()) };
        stream.write(&mut |writer, _| writer.start())?;
        *slot = Some(stream);
        self.missed.store(false, Relaxed);
        self.warned.store(false, Relaxed);
        self.opener.store(fork_generation() + 1, Relaxed);
        drop(slot);
        if core::ptr::addr_eq(self, &GLOBAL) {
            close_global_at_exit();
        }
        Ok(true)
    }

    /// Whether an info that ended now would be recorded. Use it to skip values that are costly to make.
    #[inline]
    pub fn is_open(&self) -> bool {
        let opener = self.opener.load(Relaxed);
        opener != CLOSED && opener == fork_generation() + 1
    }

    /// Begins a context that this streamer records, if it is open when the info ends.
    #[inline]
    pub fn info<'i>(&'i self, context: Context<'i>, layer: &'i str) -> Info<'i> {
        Info::begin(self, context, layer)
    }

    /// Ends the document, after which the streamer can be opened anew. It does nothing if it is not open.
    ///
    /// An error says that something is missing:
    ///
    /// - [`Cause::TooLong`] means that the string table was full. Every record was written and the document is valid,
    ///   but a string that found no room reads `<string table full>`.
    /// - [`Cause::Reentered`] means that a record was lost, because its info ended inside the streamer's own sink or,
    ///   without `os`, while another was being written. The document is valid.
    /// - Any other is that of a failed write, after which nothing more was written.
    ///
    /// A stream's first failed write or full table is also logged, and [`Info::finish`] returns one record's error.
    pub fn close(&self) -> Result<(), Error> {
        let mut slot = self.lock()?;
        self.opener.store(CLOSED, Relaxed);
        let Some(mut stream) = slot.take() else { return Ok(()) };
        stream.write(&mut |writer, table| writer.end(table))?;
        stream.overflow?;
        if self.missed.load(Relaxed) { Err(REENTERED) } else { Ok(()) }
    }

    fn lock(&self) -> Result<Guard<'_, Option<Stream<'a>>>, Error> {
        let mut slot = self.stream.lock(|| None).ok_or(REENTERED)?;
        if !self.is_open() {
            *slot = None; // It can only be a parent's, and dropping it writes nothing.
        }
        Ok(slot)
    }

    #[inline(never)]
    fn write(&self, record: &Record<'_>) -> Result<(), Error> {
        // No log here: this thread may hold the lock.
        let mut slot = self.lock().inspect_err(|_| self.missed.store(true, Relaxed))?;
        let result = slot.as_mut().map_or(Ok(()), |stream| stream.record(record));
        drop(slot);
        self.warn_once(result);
        result
    }

    #[inline(never)]
    fn warn_once(&self, result: Result<(), Error>) {
        if let Err(error) = result
            && !self.warned.swap(true, Relaxed)
        {
            let mut message = heapless::String::<200>::new();
            let _ = write!(message, "the stream of debug contexts is incomplete: {error}"); // The start is enough.
            platform::log(log::Level::Warn, &message);
        }
    }
}

impl fmt::Debug for Streamer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Streamer").field("is_open", &self.is_open()).finish_non_exhaustive()
    }
}

impl Default for Streamer<'_> {
    fn default() -> Self {
        Self::new()
    }
}

impl Drop for Streamer<'_> {
    fn drop(&mut self) {
        self.warn_once(self.close());
    }
}

fn close_global_at_exit() {
    static REGISTERED: AtomicBool = AtomicBool::new(false);

    extern "C" fn close() {
        // No log: the logger's thread-local state may be gone by now.
        let _ = GLOBAL.close();
    }

    if !REGISTERED.swap(true, Relaxed) {
        platform::at_exit(close);
        platform::at_unload(Holder::Streamer, close);
    }
}

/// A [`Streamer`] without its lifetime, which would otherwise show in [`Info`].
pub(super) trait Recorder: Sync {
    fn record(&self, record: &Record<'_>) -> Result<(), Error>;
}

impl Recorder for Streamer<'_> {
    #[inline]
    fn record(&self, record: &Record<'_>) -> Result<(), Error> {
        if self.is_open() { self.write(record) } else { Ok(()) }
    }
}

struct Stream<'a> {
    format: Format,
    output: Output<'a>,
    table: Table<'a>,
    is_empty: bool,
    /// A write that failed left half a record, so nothing may follow it.
    broken: Result<(), Error>,
    overflow: Result<(), Error>,
}

impl<'a> Stream<'a> {
    fn record(&mut self, record: &Record<'_>) -> Result<(), Error> {
        let is_first = core::mem::take(&mut self.is_empty);
        self.write(&mut |writer, table| writer.record(record, table, is_first))?;
        self.table.take_overflow().inspect_err(|&error| self.overflow = Err(error))
    }

    fn write(&mut self, part: &mut dyn FnMut(&mut Writer<'_>, &mut Table<'a>)) -> Result<(), Error> {
        self.broken?;
        // If the sink panics, the infos that end while that unwinds must not call it again.
        self.broken = Err(Error::new(Cause::Io, "the sink panicked"));
        let mut writer = Writer::new(self.format, &mut self.output);
        part(&mut writer, &mut self.table);
        self.broken = writer.flush();
        self.broken
    }
}

enum Output<'a> {
    Sink(&'a mut (dyn Sink + Send)),
    File { file: File, length: u64, limit: u64 },
}

impl Sink for Output<'_> {
    fn write(&mut self, bytes: &[u8]) -> Result<usize, Error> {
        match self {
            Self::Sink(sink) => sink.write(bytes),
            Self::File { file, length, limit } => {
                let end = *length + bytes.len() as u64;
                if end > *limit {
                    return Err(Error::new(Cause::Io, "the stream is over the file size limit of the process"));
                }
                file.write_at(*length, bytes)?;
                *length = end;
                Ok(bytes.len())
            }
        }
    }
}
