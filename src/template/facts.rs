//! Where a template's values come from.

use core::ops::Range;

use super::output::Buffer;
use crate::platform;
use crate::platform::facts::ZonedTime;
use crate::value::{Cause, Error};

/// What a template can ask about a process. A method is called only when a key needs its answer.
///
/// [`Process`] answers for the real process, and [`Given`] from fixed values.
pub trait Facts {
    /// Hands `visit` the index and the bytes of each argument in `indices` that exists, in order.
    /// The program is argument 0. A long argument may come in several pieces, and an empty one
    /// comes as an empty piece.
    fn arguments(&self, indices: Range<usize>, visit: &mut dyn FnMut(usize, &[u8]));

    /// Hands `read` the whole value of an environment variable, if it is set.
    fn variable(&self, name: &str, read: &mut dyn FnMut(&[u8]));

    /// One of the process's numbers, or 0 if it is not known.
    fn number(&self, which: Number) -> u32;

    /// When the process started.
    fn launch_time(&self) -> LocalTime;

    /// Writes the current folder's absolute path at the start of `buffer`, and returns its length.
    fn current_dir(&self, buffer: &mut [u8]) -> Result<usize, Error>;
}

/// A number that describes a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Number {
    /// Its id.
    Pid,
    /// Its parent's id.
    Parent,
    /// Its process group's id.
    Group,
    /// Its session's id.
    Session,
    /// How many children its parent has.
    Siblings,
}

/// A moment, and the time zone to show it in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LocalTime(pub(super) ZonedTime);

impl LocalTime {
    /// Seconds since 1970, shown in UTC.
    pub fn utc(unix_seconds: i64) -> Self {
        Self::new(unix_seconds, 0, "UTC")
    }

    /// Seconds since 1970, shown in the zone that is `utc_offset` seconds east of Greenwich.
    /// `%Z` shows the first 8 bytes of its abbreviation.
    pub fn new(unix_seconds: i64, utc_offset: i32, abbreviation: &str) -> Self {
        Self(ZonedTime::new(unix_seconds, utc_offset, abbreviation.as_bytes()))
    }
}

impl Default for LocalTime {
    fn default() -> Self {
        Self::utc(0)
    }
}

/// The facts of this process. What the platform cannot tell is 0 or empty.
///
/// A fact is read only when a key needs it. The process id, the program's name and the launch time are then kept, and a
/// forked child reads its own. The C library may allocate, once, to load the time zone.
///
/// | Platform | Arguments | Launch time | Parent, group, session | `%psize%` |
/// |---|---|---|---|---|
/// | Linux, Android | from `/proc` | the kernel's, which `exec` does not reset | yes | from `/proc`, else 0 |
/// | other Unix | with `std`; else only the program | first use | yes | 0 |
/// | other systems with `std` | yes | first use, in UTC | 0 | 0 |
/// | bare metal | none | 1970 | 0 | 0 |
///
/// In an Android app the program is the process's name, such as `com.example.chat`. Android pads that name with empty
/// arguments, so empty arguments at the end do not count there.
#[derive(Clone, Copy, Debug, Default)]
pub struct Process;

impl Facts for Process {
    fn arguments(&self, indices: Range<usize>, visit: &mut dyn FnMut(usize, &[u8])) {
        platform::facts::arguments(indices, visit);
    }

    fn variable(&self, name: &str, read: &mut dyn FnMut(&[u8])) {
        platform::env(name, read);
    }

    fn number(&self, which: Number) -> u32 {
        match which {
            Number::Pid => platform::facts::process_id(),
            Number::Parent => platform::facts::parent_id(),
            Number::Group => platform::facts::group_id(),
            Number::Session => platform::facts::session_id(),
            Number::Siblings => platform::facts::siblings(),
        }
    }

    fn launch_time(&self) -> LocalTime {
        LocalTime(platform::facts::launch_time())
    }

    fn current_dir(&self, buffer: &mut [u8]) -> Result<usize, Error> {
        platform::facts::current_dir(buffer)
    }
}

/// Fixed facts, for tests and for bare metal. Start from [`Given::new`] and set the fields.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Given<'a, Text = &'a str> {
    /// The command line, the program first.
    pub arguments: &'a [Text],
    /// The whole environment, as names and values.
    pub variables: &'a [(Text, Text)],
    /// The process's id.
    pub pid: u32,
    /// Its parent's id.
    pub parent: u32,
    /// Its process group's id.
    pub group: u32,
    /// Its session's id.
    pub session: u32,
    /// How many children its parent has.
    pub siblings: u32,
    /// When it started.
    pub launch_time: LocalTime,
    /// Its current folder, which composing a relative file name needs.
    pub current_dir: Option<Text>,
}

impl<'a, Text> Given<'a, Text> {
    /// A process with this command line, no environment, and 0 for every number.
    pub fn new(arguments: &'a [Text]) -> Self {
        Self {
            arguments,
            variables: &[],
            pid: 0,
            parent: 0,
            group: 0,
            session: 0,
            siblings: 0,
            launch_time: LocalTime::default(),
            current_dir: None,
        }
    }
}

impl<Text: AsRef<[u8]>> Facts for Given<'_, Text> {
    fn arguments(&self, indices: Range<usize>, visit: &mut dyn FnMut(usize, &[u8])) {
        let from_first = self.arguments.get(indices.start..).unwrap_or_default();
        indices.zip(from_first).for_each(|(index, argument)| visit(index, argument.as_ref()));
    }

    fn variable(&self, name: &str, read: &mut dyn FnMut(&[u8])) {
        if let Some((_, value)) = self.variables.iter().find(|variable| variable.0.as_ref() == name.as_bytes()) {
            read(value.as_ref());
        }
    }

    fn number(&self, which: Number) -> u32 {
        match which {
            Number::Pid => self.pid,
            Number::Parent => self.parent,
            Number::Group => self.group,
            Number::Session => self.session,
            Number::Siblings => self.siblings,
        }
    }

    fn launch_time(&self) -> LocalTime {
        self.launch_time
    }

    fn current_dir(&self, buffer: &mut [u8]) -> Result<usize, Error> {
        let path = self.current_dir.as_ref().ok_or(Error::new(Cause::BadArgument, "no current folder was given"))?;
        let mut buffer = Buffer::new(buffer);
        buffer.put(path.as_ref());
        Ok(buffer.finish()?.len())
    }
}

/// Hands `read` a variable's value, and returns whether it is set.
pub(super) fn read_variable(facts: &dyn Facts, name: &str, read: super::Put<'_>) -> bool {
    let mut set = false;
    facts.variable(name, &mut |value| {
        set = true;
        read(value);
    });
    set
}
