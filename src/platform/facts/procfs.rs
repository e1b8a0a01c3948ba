//! The facts that Linux and Android keep in `/proc`. A file that cannot be read counts as empty.

use core::fmt::Write;
use core::ops::Range;

use super::VisitArgument;
use crate::platform::{Dir, File};

/// Hands `take` the file in pieces, for as long as it returns `true`.
fn read(path: &str, take: &mut dyn FnMut(&[u8]) -> bool) {
    let Ok(file) = File::open(path) else { return };
    let (mut buffer, mut offset) = ([0; 1024], 0);
    while let Ok(length @ 1..) = file.read_at(offset, &mut buffer)
        && take(&buffer[..length])
    {
        offset += length as u64;
    }
}

pub(super) fn arguments(indices: Range<usize>, visit: VisitArgument<'_>) {
    // An app's name is written over the zygote's longer command line, and the rest is filled with
    // NULs. So on Android an empty argument counts only once something follows it.
    let padded = cfg!(target_os = "android");
    let (mut index, mut unvisited) = (0, indices.start);
    read("/proc/self/cmdline", &mut |bytes| {
        for piece in bytes.split_inclusive(|&byte| byte == 0) {
            let text = piece.strip_suffix(b"\0").unwrap_or(piece);
            if !(padded && text.is_empty()) {
                (unvisited..index.min(indices.end)).for_each(|empty| visit(empty, b""));
                unvisited = unvisited.max(index + 1);
                if indices.contains(&index) {
                    visit(index, text);
                }
            }
            index += usize::from(text.len() < piece.len());
        }
        index < indices.end || unvisited < indices.end
    });
}

/// How long ago the process started.
pub(super) fn age_ms() -> Option<u64> {
    /// `USER_HZ` is 100 on every architecture that Rust supports.
    const MS_PER_TICK: u64 = 10;
    /// `starttime` is field 22, and the name is field 2.
    const FIELDS_AFTER_NAME: usize = 20;
    let (mut field, mut ticks) = (0, 0u64);
    read("/proc/self/stat", &mut |bytes| {
        for &byte in bytes {
            match byte {
                // The name may hold spaces and brackets, but no later field has a bracket.
                b')' => (field, ticks) = (0, 0),
                b' ' => field += 1,
                b'0'..=b'9' if field == FIELDS_AFTER_NAME => {
                    ticks = ticks.saturating_mul(10).saturating_add((byte - b'0').into());
                }
                _ => {}
            }
        }
        true
    });
    // SAFETY: a `timespec` holds only integers, and the pointer is to a whole one.
    let uptime = unsafe {
        let mut uptime: libc::timespec = core::mem::zeroed();
        libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut uptime);
        uptime
    };
    let uptime_ms = uptime.tv_sec as u64 * 1000 + uptime.tv_nsec as u64 / 1_000_000;
    // Emulators and sandboxes leave the field at 0.
    uptime_ms.checked_sub(ticks.checked_mul(MS_PER_TICK).filter(|&start| start > 0)?)
}

/// How many children the parent has. The kernel lists each under the thread that started it.
pub(crate) fn siblings() -> u32 {
    let mut path = heapless::String::<64>::new();
    let _ = write!(path, "/proc/{}/task/", super::parent_id());
    let mut children = 0;
    let mut count = |thread: Option<&str>| {
        let mut list = path.clone();
        if write!(list, "{}/children", thread.unwrap_or_default()).is_ok() {
            read(&list, &mut |ids| {
                children += ids.iter().filter(|&&byte| byte == b' ').count() as u32;
                true
            });
        }
        Ok(())
    };
    let _ = Dir::open(&path).and_then(|threads| threads.for_each_entry(&mut count));
    children
}
