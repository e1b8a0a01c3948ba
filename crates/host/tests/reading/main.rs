//! Reading runs through the library, where a test must act between opening a run and reading it.

mod caches;
mod changing;

use std::path::Path;

use llmdump::Dumper;
use llmdump::settings::Key;

fn dumper(folder: &Path, format: &str) -> Dumper {
    let dumper = Dumper::new();
    for (key, value) in [(Key::Dir, folder.to_str().unwrap()), (Key::Format, format), (Key::Level, "2")] {
        dumper.pin(key, value).unwrap();
    }
    dumper
}
