//! The folder that a relative `dumpdir` starts from, which the host's `chdir` must not move.

use crate::platform::{self, Anchor};
use crate::settings::Key;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Held {
    /// The next run takes the current folder.
    No,
    UntilClosed,
    /// Whoever started the process named a path, and meant it from there.
    ByEnvironment,
}

pub(super) struct Home {
    anchor: Anchor,
    held: Held,
}

impl Home {
    pub const fn new() -> Self {
        Self { anchor: Anchor::new(), held: Held::No }
    }

    pub fn anchor(&self) -> &Anchor {
        &self.anchor
    }

    /// When the settings are first read.
    #[cold]
    pub fn note_environment(&mut self) {
        let is_set = |name| platform::env(name, |path| !path.is_empty()) == Some(true);
        if is_set(Key::Dir.variable()) || platform::PROPERTY_FILE_VARIABLE.is_some_and(is_set) {
            self.anchor.fix();
            self.held = Held::ByEnvironment;
        }
    }

    pub fn for_new_run(&mut self) -> &Anchor {
        if self.held == Held::No {
            self.anchor.clear();
            self.anchor.fix();
        }
        &self.anchor
    }

    pub fn note_opened(&mut self) {
        if self.held == Held::No {
            self.held = Held::UntilClosed;
        }
    }

    /// The program has ended the run itself, and may have moved on purpose.
    pub fn note_closed(&mut self) {
        if self.held == Held::UntilClosed {
            self.held = Held::No;
        }
    }

    /// The program has named the folder itself.
    pub fn note_pinned(&mut self) {
        self.held = Held::No;
    }
}
