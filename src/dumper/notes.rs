//! What the dumper has to say. It waits here until the lock is released, because the program's
//! logger may take locks of its own, or dump.

use core::fmt::{self, Write};

use log::Level;

/// A note is cut here. It holds a path of any usual length.
pub(super) type Note = heapless::String<600>;

pub(super) struct Notes {
    /// Each note is a letter for its level, its text and a NUL.
    queue: heapless::String<2560>,
}

impl Notes {
    pub const fn new() -> Self {
        Self { queue: heapless::String::new() }
    }

    pub fn info(&mut self, message: fmt::Arguments<'_>) {
        self.push('I', message);
    }

    pub fn warn(&mut self, message: fmt::Arguments<'_>) {
        self.push('W', message);
    }

    fn push(&mut self, level: char, message: fmt::Arguments<'_>) {
        let mut note = Printable(Note::new());
        let _ = note.write_fmt(message);
        if self.queue.len() + note.0.len() + 2 <= self.queue.capacity() {
            let _ = write!(self.queue, "{level}{}\0", note.0);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub fn pop(&mut self) -> Option<(Level, Note)> {
        let (note, _) = self.queue.split_once('\0')?;
        let (level, text) = note.split_at_checked(1)?;
        let popped = (if level == "I" { Level::Info } else { Level::Warn }, text.try_into().unwrap_or_default());
        self.queue.drain(..=note.len());
        Some(popped)
    }
}

/// Keeps what fits, and keeps users' text from steering a terminal.
struct Printable(Note);

impl Write for Printable {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        text.chars().try_for_each(|c| self.0.push(if c.is_control() { '?' } else { c }).map_err(|_| fmt::Error))
    }
}
