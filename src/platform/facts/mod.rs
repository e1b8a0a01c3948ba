//! What path templates ask about the real process. Nothing is read until it is asked for.

use core::ops::Range;

use super::{Lock, fork_generation};

cfg_if::cfg_if! {
    if #[cfg(all(unix, feature = "os"))] {
        mod unix;
        pub(crate) use unix::{current_dir, group_id, parent_id, session_id};
        use unix::local_time;
    } else {
        mod no_unix;
        pub(crate) use no_unix::{current_dir, group_id, parent_id, session_id};
        use no_unix::local_time;
    }
}

cfg_if::cfg_if! {
    if #[cfg(all(any(target_os = "linux", target_os = "android"), feature = "os"))] {
        mod procfs;
        use procfs as process;
    } else {
        mod no_procfs;
        use no_procfs as process;
    }
}

pub(crate) use process::siblings;

/// Takes an argument's index and its next piece.
pub(crate) type VisitArgument<'a> = &'a mut dyn FnMut(usize, &[u8]);

/// A moment, and the time zone that was in force then.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ZonedTime {
    pub unix_seconds: i64,
    /// Seconds east of Greenwich.
    pub utc_offset: i32,
    /// An abbreviation such as `CET`, padded with NULs.
    pub zone: [u8; 8],
}

impl ZonedTime {
    pub fn new(unix_seconds: i64, utc_offset: i32, abbreviation: &[u8]) -> Self {
        Self { unix_seconds, utc_offset, zone: core::array::from_fn(|at| abbreviation.get(at).copied().unwrap_or(0)) }
    }
}

/// Whether `path` leaves out the folder that it is joined to.
pub(crate) fn is_absolute(path: &[u8]) -> bool {
    matches!(path, [b'/', ..]) || cfg!(windows) && matches!(path, [b'\\', ..] | [_, b':', b'/' | b'\\', ..])
}

pub(crate) fn is_separator(byte: u8) -> bool {
    byte == b'/' || cfg!(windows) && byte == b'\\'
}

/// A fact that is gathered once in each process, and so again in a forked child.
struct Once<T>(Lock<Option<(usize, T)>>);

impl<T: Copy> Once<T> {
    const fn new() -> Self {
        Self(Lock::new(None))
    }

    fn get(&self, gather: fn() -> T) -> T {
        let generation = fork_generation();
        let Some(mut kept) = self.0.lock(|| None) else { return gather() };
        match &*kept {
            Some((gathered_in, fact)) if *gathered_in == generation => *fact,
            _ => kept.insert((generation, gather())).1,
        }
    }
}

/// Kept, because the system call alone can take longer than the rest of an expansion.
pub(crate) fn process_id() -> u32 {
    static ID: Once<u32> = Once::new();
    ID.get(super::process_id)
}

/// When the process started or, where the system does not say, when this was first called.
pub(crate) fn launch_time() -> ZonedTime {
    static LAUNCH: Once<ZonedTime> = Once::new();
    LAUNCH.get(|| local_time((super::now_ms().saturating_sub(process::age_ms().unwrap_or(0)) / 1000) as i64))
}

/// Visits the arguments in `indices` that exist, in order, each in one or more pieces.
pub(crate) fn arguments(indices: Range<usize>, visit: VisitArgument<'_>) {
    // Most templates want only the program's name, which is worth keeping: a read takes microseconds.
    static PROGRAM: Once<([u8; 192], Option<usize>)> = Once::new();
    let gather = || {
        let (mut bytes, mut length) = ([0; 192], None);
        process::arguments(0..1, &mut |_, piece| {
            let start = length.unwrap_or(0);
            bytes.iter_mut().skip(start).zip(piece).for_each(|(slot, &byte)| *slot = byte);
            length = Some(start + piece.len());
        });
        (bytes, length)
    };
    if indices == (0..1)
        && let (bytes, Some(length)) = &PROGRAM.get(gather)
        && let Some(program) = bytes.get(..*length)
    {
        return visit(0, program);
    }
    process::arguments(indices, visit);
}
