//! Follows the file that stands in for system properties on a host.

use core::cell::Cell;

use xxhash_rust::xxh3::xxh3_64;

use super::Key;
use super::key::KEY_COUNT;
use super::properties_file::read_lines;
use crate::platform::{self, Anchor, File, MAX_PATH};
use crate::text::Warn;
use crate::text::json::Quoted;
use crate::value::{Cause, Error};

/// The error number of a missing file, on Unix and on Windows.
const NOT_FOUND: i32 = 2;

/// Takes a setting's text, which is empty if the file does not have it.
type Offer<'a> = &'a mut dyn FnMut(Key, &[u8], Warn<'_>);

pub(super) struct WatchedFile {
    path: heapless::String<MAX_PATH>,
    anchor: Anchor,
    /// What was last complained of, so that it is logged once.
    error: Option<Error>,
    misspelling_hash: Option<u64>,
}

impl WatchedFile {
    pub const fn new() -> Self {
        Self { path: heapless::String::new(), anchor: Anchor::new(), error: None, misspelling_hash: None }
    }

    /// Takes the path from the environment.
    pub fn find(&mut self, warn: Warn<'_>) {
        self.path.clear();
        let Some(variable) = platform::PROPERTY_FILE_VARIABLE else { return };
        let keep = |path: &[u8]| str::from_utf8(path).is_ok_and(|path| self.path.push_str(path).is_ok());
        if platform::env(variable, keep) == Some(false) {
            warn(format_args!("{variable} is ignored: it is not UTF-8, or is longer than {MAX_PATH} bytes"));
        }
        if self.is_named() {
            self.anchor.fix();
        }
    }

    #[inline]
    pub fn is_named(&self) -> bool {
        platform::PROPERTY_FILE_VARIABLE.is_some() && !self.path.is_empty()
    }

    /// Reads the file every time, because its timestamp misses edits made within one clock tick.
    #[inline(never)]
    pub fn poll(&mut self, warn: Warn<'_>, offer: Offer<'_>) {
        let error = self.read(warn, offer).err();
        if let Some(error) = error {
            // After a failure that may pass, such as a lack of descriptors, the settings stay as they are.
            if error.os_code() == Some(NOT_FOUND) || error.cause() == Cause::BadSetting {
                Key::ALL.iter().for_each(|&key| offer(key, b"", warn));
            }
            if self.error != Some(error) {
                warn(format_args!("cannot read the settings in {}: {error}", Quoted(&self.path)));
            }
        }
        self.error = error;
    }

    fn read(&mut self, warn: Warn<'_>, offer: Offer<'_>) -> Result<(), Error> {
        let file = File::open(self.anchor.resolve(&self.path, &mut [0; MAX_PATH]))?;
        // The last line for a key wins. The first pass finds it, and the second applies it.
        let (mut last_line, mut misspelling_hash) = ([None; KEY_COUNT], None);
        for_each_line(&file, &mut |line, name, _| match Key::from_name(name) {
            Some(key) => last_line[key as usize] = Some(line),
            None if misspelling_hash.is_none() && looks_like_ours(name) => {
                misspelling_hash = Some(xxh3_64(name.as_bytes()));
                if misspelling_hash != self.misspelling_hash {
                    warn(format_args!("{} is no setting, and is passed over", Quoted(name)));
                }
            }
            None => {}
        })?;
        self.misspelling_hash = misspelling_hash;
        for_each_line(&file, &mut |line, name, text| {
            if let Some(key) = Key::from_name(name).filter(|&key| last_line[key as usize] == Some(line)) {
                offer(key, text, warn);
            }
        })?;
        Key::ALL.iter().filter(|&&key| last_line[key as usize].is_none()).for_each(|&key| offer(key, b"", warn));
        Ok(())
    }
}

fn looks_like_ours(name: &str) -> bool {
    let starts_with = |start: &str| name.get(..start.len()).is_some_and(|own| own.eq_ignore_ascii_case(start));
    starts_with("debug.llm.dump") || starts_with("LLMDUMP_")
}

/// Calls `found` with the number, name and value of each line, but not of one that a failed read has cut short.
fn for_each_line(file: &File, found: &mut dyn FnMut(usize, &str, &[u8])) -> Result<(), Error> {
    let (mut buffer, mut unread, mut offset, result) = ([0; 512], 0..0, 0, Cell::new(Ok(())));
    let mut bytes = core::iter::from_fn(|| {
        if unread.is_empty() {
            unread = 0..file.read_at(offset, &mut buffer).map_err(|error| result.set(Err(error))).ok()?;
            offset += unread.end as u64;
        }
        unread.next().map(|index| buffer[index])
    })
    .fuse();
    let mut line = 0;
    read_lines(&mut bytes, &mut |name, text| {
        line += 1;
        if result.get().is_ok() {
            found(line, name, text);
        }
    })?;
    result.get()
}
