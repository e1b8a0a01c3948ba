//! Somewhere to put an input's files.

use std::fs;
use std::path::{Path, PathBuf};

use llmdump::Dumper;
use llmdump::settings::Key;
use tempfile::TempDir;

/// A temporary folder, which is removed when dropped.
pub struct Folder(TempDir);

impl Default for Folder {
    fn default() -> Self {
        Self(TempDir::new().unwrap())
    }
}

impl Folder {
    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn write(&self, name: &str, content: &[u8]) -> PathBuf {
        let path = self.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path().join(name)).unwrap()
    }

    pub fn dumper(&self, format: &str) -> Dumper {
        let dumper = Dumper::new();
        for (key, value) in [(Key::Dir, self.path().to_str().unwrap()), (Key::Format, format), (Key::Level, "2")] {
            dumper.pin(key, value).unwrap();
        }
        dumper
    }

    /// Starts a run here, for which the library reads what is in the way. That may move, but must not be lost.
    /// Only an empty file may go, since a process that dies as its run opens leaves those.
    pub fn check_next_run_keeps_everything(&self, format: &str) {
        let before = contents(self.path());
        self.dumper(format).dump(llmdump::Kind::Prompt, "next", "").unwrap();
        let mut after = contents(self.path());
        for content in before.into_iter().filter(|content| !content.is_empty()) {
            after.swap_remove(after.iter().position(|kept| *kept == content).expect("a file was lost or changed"));
        }
    }
}

fn contents(path: &Path) -> Vec<Vec<u8>> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| contents(&entry.unwrap().path())).collect(),
        Err(_) => vec![fs::read(path).unwrap()],
    }
}
