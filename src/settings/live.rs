//! Keeps the settings in step with the program, the environment and the properties.

use core::fmt::{self, Write};

use xxhash_rust::xxh3::xxh3_64;

use super::key::{KEY_COUNT, PROPERTIES};
use super::watched_file::WatchedFile;
use super::{Key, Settings, bad_setting};
use crate::platform::{self, MAX_PATH, Properties};
use crate::text::Warn;
use crate::text::json::Quoted;
use crate::value::Error;

/// Settings from somewhere of the program's own, in place of system properties.
///
/// It is asked with the dumper's lock held, so a dump made from inside it is refused.
pub trait Source: Sync {
    /// A number that changes whenever any value does. It is read at each step boundary.
    fn serial(&self) -> u32;

    /// Writes the value of `key`, or nothing if it is not set.
    fn get(&self, key: Key, value: &mut dyn fmt::Write) -> fmt::Result;
}

/// Who set a value. A later one wins over an earlier.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Setter {
    Property,
    Environment,
    Program,
}

/// The settings, with enough of their past to notice a change and to complain only once.
struct Resolved {
    settings: Settings,
    setters: [Setter; KEY_COUNT],
    /// A hash of each setting's text, or `None` for no text.
    texts: [Option<u64>; KEY_COUNT],
    changed: bool,
}

impl Resolved {
    fn offer(&mut self, setter: Setter, key: Key, text: &[u8], warn: Warn<'_>) {
        let text = text.trim_ascii();
        if setter < self.setters[key as usize] || setter == Setter::Environment && text.is_empty() {
            return;
        }
        self.setters[key as usize] = setter;
        let hash = (!text.is_empty()).then(|| xxh3_64(text));
        if core::mem::replace(&mut self.texts[key as usize], hash) == hash {
            return;
        }
        self.changed = true;
        let utf8 = str::from_utf8(text).map_err(|_| bad_setting("it is not UTF-8"));
        if let Err(error) = utf8.and_then(|text| self.settings.set(key, text)) {
            let _ = self.settings.set(key, "");
            let name = if setter == Setter::Environment { key.variable() } else { key.property() };
            let start = text[..text.len().min(91)].utf8_chunks().next().map_or("", |chunk| chunk.valid());
            warn(format_args!("{name} is {}, so it keeps its default: {error}", Quoted(start)));
        }
    }
}

pub(crate) struct Live {
    resolved: Resolved,
    environment_is_read: bool,
    properties: Properties<KEY_COUNT>,
    file: WatchedFile,
    source: Option<&'static dyn Source>,
    source_serial: Option<u32>,
}

impl Live {
    pub const fn new() -> Self {
        Self {
            resolved: Resolved {
                settings: Settings::new(),
                setters: [Setter::Property; KEY_COUNT],
                texts: [None; KEY_COUNT],
                changed: false,
            },
            environment_is_read: false,
            properties: Properties::new(),
            file: WatchedFile::new(),
            source: None,
            source_serial: None,
        }
    }

    pub fn get(&self) -> &Settings {
        &self.resolved.settings
    }

    /// Whether anyone with adb could have chosen this setting's value.
    pub fn is_from_property(&self, key: Key) -> bool {
        self.resolved.setters[key as usize] == Setter::Property && self.source.is_none()
    }

    pub fn pin(&mut self, key: Key, text: &str) -> Result<(), Error> {
        self.resolved.settings.set(key, text)?;
        self.resolved.setters[key as usize] = Setter::Program;
        self.resolved.changed = true;
        Ok(())
    }

    pub fn unpin(&mut self, key: Key) {
        let _ = self.resolved.settings.set(key, "");
        self.resolved.setters[key as usize] = Setter::Property;
        self.resolved.texts[key as usize] = None;
        self.resolved.changed = true;
        (self.environment_is_read, self.properties, self.source_serial) = (false, Properties::new(), None);
    }

    /// Forgets all but the program's own values, so that the next poll reads the rest again.
    pub fn reset(&mut self) {
        for &key in Key::ALL {
            if self.resolved.setters[key as usize] != Setter::Program {
                self.unpin(key);
            }
        }
    }

    pub fn set_source(&mut self, source: &'static dyn Source) {
        (self.source, self.source_serial) = (Some(source), None);
    }

    /// Reads what may have changed. `true` if anything has since the last poll.
    pub fn poll(&mut self, warn: Warn<'_>) -> bool {
        if !core::mem::replace(&mut self.environment_is_read, true) {
            self.read_environment(warn);
        }
        if let Some(source) = self.source {
            self.poll_source(source, warn);
        } else if self.file.is_named() {
            self.file.poll(warn, &mut |key, text, warn| self.resolved.offer(Setter::Property, key, text, warn));
        } else {
            let resolved = &mut self.resolved;
            self.properties
                .poll(&PROPERTIES, &mut |index, text| resolved.offer(Setter::Property, Key::ALL[index], text, warn));
        }
        core::mem::take(&mut self.resolved.changed)
    }

    #[cold]
    fn read_environment(&mut self, warn: Warn<'_>) {
        for &key in Key::ALL {
            platform::env(key.variable(), |text| self.resolved.offer(Setter::Environment, key, text, warn));
        }
        self.file.find(warn);
    }

    #[inline(never)] // Keeps its buffer off the stack of callers that have no source.
    fn poll_source(&mut self, source: &dyn Source, warn: Warn<'_>) {
        let serial = Some(source.serial());
        if core::mem::replace(&mut self.source_serial, serial) == serial {
            return;
        }
        let mut text = heapless::String::<MAX_PATH>::new();
        for &key in Key::ALL {
            text.clear();
            if source.get(key, &mut text as &mut dyn Write).is_err() {
                text.clear();
                warn(format_args!(
                    "{} keeps its default: the source failed, or gave over {MAX_PATH} bytes",
                    key.property()
                ));
            }
            self.resolved.offer(Setter::Property, key, text.as_bytes(), warn);
        }
    }
}
