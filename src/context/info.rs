//! A context that has begun, and is recorded when it ends.

use core::fmt;
use core::sync::atomic::Ordering::Relaxed;

use super::document::{OWN_KEYS, Record};
use super::storage::Storage;
use super::streamer::Recorder;
use super::{Context, Location, MAX_PATH, NameAndId, PATH_TOO_LONG, ToValue, joined, streamer, value};
use crate::value::{Cause, Error, Origin};

/// What a dump carries in place of a path name that is over the limit.
const NO_PATH: &str = "<path too long>";

/// A context with an id, a layer and values. Its record is written when it is dropped.
///
/// While no streamer is open, an info only takes an id and copies its path name: it takes no lock and makes no system
/// call.
///
/// An info takes about 1.2 KB, of which 512 bytes are for values. With `std` they move to the heap beyond that, up to
/// 16 MiB. Each key and each value takes 5 bytes plus its content, and a number's content is 8 bytes.
#[must_use = "an info ends, and is recorded, as soon as it is dropped"]
pub struct Info<'a> {
    /// `None` once the record is written.
    recorder: Option<&'a dyn Recorder>,
    id: u64,
    parent_id: u64,
    name: &'a str,
    layer: &'a str,
    location: Location<'a>,
    path_fits: bool,
    path: heapless::String<MAX_PATH>,
    values: Storage<'a>,
}

impl<'a> Info<'a> {
    /// Begins a context that the process's [`streamer()`] records, if it is open when the info ends.
    #[inline]
    pub fn new(context: Context<'a>, layer: &'a str) -> Self {
        Self::begin(streamer(), context, layer)
    }

    #[inline]
    pub(super) fn begin(recorder: &'a dyn Recorder, context: Context<'a>, layer: &'a str) -> Self {
        let mut info = Self {
            recorder: Some(recorder),
            id: next_id(),
            parent_id: context.parent_id(),
            name: context.name(),
            layer,
            location: context.location(),
            path_fits: false,
            path: heapless::String::new(),
            values: Storage::new(),
        };
        if let Some(parent) = context.parent_path {
            info.path_fits = joined(parent, info.name).iter().all(|piece| info.path.push_str(piece).is_ok());
        }
        info
    }

    /// Adds a value. It is copied at once, even while no streamer is open, so test
    /// [`is_open`](super::Streamer::is_open) before making a costly one.
    ///
    /// After an error the info is as it was. The cause is [`Cause::BadName`] if the key is taken, is repeated in a map,
    /// or is one of the record's own: `id`, `layer`, `name`, `location` and `parentId`. It is [`Cause::TooLong`] if the
    /// value is nested [too deeply](super::MAX_DEPTH), there are [too many keys](super::MAX_KEYS), or the values
    /// outgrow their storage.
    pub fn set(&mut self, key: &str, value: impl ToValue) -> Result<(), Error> {
        self.set_erased(key, &value)
    }

    fn set_erased(&mut self, key: &str, value: &dyn ToValue) -> Result<(), Error> {
        if OWN_KEYS.contains(&key) {
            return Err(Error::new(Cause::BadName, "the key is one of the record's own"));
        }
        value::append(&mut self.values, key, value)
    }

    /// Keeps the values in `storage` from now on, which never grows or moves to the heap. It is an error if those set
    /// so far do not fit.
    pub fn use_storage(&mut self, storage: &'a mut [u8]) -> Result<(), Error> {
        self.values.move_into(storage)
    }

    /// Ends the info as dropping it does, and says whether its record was written whole.
    /// It is no error if no stream is open.
    pub fn finish(mut self) -> Result<(), Error> {
        self.end()
    }

    #[inline]
    fn end(&mut self) -> Result<(), Error> {
        let Some(recorder) = self.recorder.take() else { return Ok(()) };
        let Self { id, parent_id, name, layer, location, .. } = *self;
        recorder.record(&Record { id, parent_id, name, layer, location, values: self.values.bytes() })
    }

    /// A context under this info, at the caller's file and line.
    #[inline]
    #[track_caller]
    pub fn context<'b>(&'b self, name: &'b str) -> Context<'b> {
        Context::under(self.id, self.path().ok(), name)
    }

    /// A handle with this info's id, and `name` added to its path name.
    pub fn name_and_id(&self, name: &str) -> Result<NameAndId, Error> {
        NameAndId::new(name, self.id, self.path()?)
    }

    /// A number from 1 that no other info in the process has.
    pub const fn id(&self) -> u64 {
        self.id
    }

    /// The parent's id, or 0 for a root.
    pub const fn parent_id(&self) -> u64 {
        self.parent_id
    }

    /// The context's own name.
    pub const fn name(&self) -> &'a str {
        self.name
    }

    /// The part of the software that made it, such as `"runtime"`.
    pub const fn layer(&self) -> &'a str {
        self.layer
    }

    /// Where the context was made.
    pub const fn location(&self) -> Location<'a> {
        self.location
    }

    /// The names from the root, joined by `/`. An error if that is over [`MAX_PATH`].
    #[inline]
    pub fn path(&self) -> Result<&str, Error> {
        if self.path_fits { Ok(&self.path) } else { Err(PATH_TOO_LONG) }
    }
}

impl Drop for Info<'_> {
    #[inline]
    fn drop(&mut self) {
        // The streamer logs a failure, and reports it when it is closed.
        let _ = self.end();
    }
}

impl fmt::Debug for Info<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Info").field("id", &self.id).field("path", &self.path()).finish_non_exhaustive()
    }
}

impl<'a> From<&'a Info<'_>> for Origin<'a> {
    #[inline]
    fn from(info: &'a Info<'_>) -> Self {
        let at = info.location;
        Self::new(info.id, info.path().unwrap_or(NO_PATH)).at(at.function(), at.file(), at.line())
    }
}

#[inline]
fn next_id() -> u64 {
    #[cfg(not(target_has_atomic = "64"))]
    use core::sync::atomic::AtomicU32 as Counter;
    #[cfg(target_has_atomic = "64")]
    use core::sync::atomic::AtomicU64 as Counter;

    static BEGUN: Counter = Counter::new(0);
    // Widened first, so that a 32-bit counter that wraps never gives 0.
    #[allow(clippy::useless_conversion)]
    let begun = u64::from(BEGUN.fetch_add(1, Relaxed));
    begun + 1
}
