//! A recording of a cache's changes, against a recording of the whole cache at every step.

#[path = "support/cache_patterns.rs"]
mod patterns;
mod support;

use std::time::Duration;

use llmdump::settings::Key;
use llmdump::{Dumper, Kind, Value};
use patterns::{Cache, Pattern};
use support::{race, time};

/// 8 heads of 128, as in Llama 3: 1 MiB a dump.
const HEADS: usize = 8;
const HEAD_DIM: usize = 128;

/// The time inside the dump calls, and the recording's length.
fn record(pattern: Pattern, whole: bool, length: &mut u64) -> Duration {
    let (folder, dumper) = (tempfile::tempdir().unwrap(), Dumper::new());
    for (key, value) in [(Key::Level, "2"), (Key::Format, "recording"), (Key::Dir, folder.path().to_str().unwrap())] {
        dumper.pin(key, value).unwrap();
    }
    let (mut cache, mut spent) = (Cache::new(pattern, HEADS, HEAD_DIM), Duration::ZERO);
    for step in 0..patterns::STEPS as u64 {
        cache.advance();
        dumper.set_step(step);
        let tensor = cache.tensor();
        spent += time(|| match tensor.dense_bytes() {
            Some(bytes) if whole => dumper.dump(Kind::Cache, "k", Value::bytes(bytes)).unwrap(),
            _ => dumper.dump(Kind::Cache, "k", tensor).unwrap(),
        });
    }
    dumper.close().unwrap();
    *length = folder.path().join("recording.llmdump").metadata().unwrap().len();
    spent
}

fn main() {
    println!("256 steps of a 512-position cache (targets: 100x fewer bytes; for row layouts 2x less time)");
    for pattern in patterns::ALL {
        let (mut whole_bytes, mut changed_bytes) = (0, 0);
        let [whole, changes] = race(
            7,
            [&mut || record(pattern, true, &mut whole_bytes), &mut || record(pattern, false, &mut changed_bytes)],
        );
        println!(
            "{:<11} {:4.0}x fewer bytes, {:.1}x less time ({:.0} µs a dump)",
            format!("{pattern:?}"),
            whole_bytes as f64 / changed_bytes as f64,
            whole / changes,
            changes * 1e6 / patterns::STEPS as f64,
        );
    }
}
