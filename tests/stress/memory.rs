//! A recording takes at most 8 MiB, and 32 bytes for each position of its caches.

use llmdump::settings::Key;
use llmdump::{Kind, Site, Value};

use crate::harness::{isolated, resident, size};
use crate::script::{Ledger, dumper_in};
use crate::support::noise;

/// The most memory that the process has had since it had `before`. Fails if `positions` do not allow that much.
fn peak_within_bound(before: usize, positions: usize) -> usize {
    // The kernel counts pages in batches, so the peak can be a little under an earlier reading.
    let used = resident().1.saturating_sub(before);
    assert!(used <= (8 << 20) + 32 * positions, "{used} bytes for {positions} positions");
    used
}

#[test]
fn a_long_recording_with_large_dumps_stays_within_the_bound() {
    isolated(|| {
        let (dumps, large) = (size(2000, 1_000_000), vec![1; size(10 << 20, 256 << 20)]);
        let (dumper, ledger) = (dumper_in("dump", "recording"), Ledger::new(dumps));
        // An emulator takes memory for the code that it sees first.
        ledger.play(&dumper_in("warm", "recording"), 0..32);
        let (before, _) = resident();
        ledger.play(&dumper, 0..dumps);
        dumper.dump(Kind::Inputs, "large", Value::bytes(&large)).unwrap();
        let used = peak_within_bound(before, 16);
        eprintln!("memory: {} KiB for {dumps} calls and a dump of {} MiB", used >> 10, large.len() >> 20);
        ledger.assert_only_bad_names_failed();
    });
}

#[test]
fn many_growing_caches_stay_within_the_bound() {
    isolated(|| {
        let (caches, longest) = size((8, 4096), (128, 1 << 17));
        let (dumper, rows) = (dumper_in("dump", "recording"), noise(1, longest * 4));
        dumper.pin(Key::Kv, "1x4").unwrap();
        let dump = |cache, positions: usize| {
            dumper.dump(Site::from(Kind::Cache).chunk(cache), "k", Value::bytes(&rows[..positions * 4])).unwrap();
        };
        dump(caches, 8);
        let ((before, _), bytes_before) = (resident(), dumper.status().bytes);
        // The bound must hold at each moment, not only for the final size.
        let mut positions = 0;
        for length in [longest / 4, longest / 2, longest * 3 / 4, longest] {
            for cache in 0..caches {
                dump(cache, length);
                positions += longest / 4;
                peak_within_bound(before, positions);
            }
        }
        let bytes = dumper.status().bytes - bytes_before;
        assert!(bytes < positions as u64 * 8, "each position is stored once, but that took {bytes} bytes");
        let used = peak_within_bound(before, positions);
        eprintln!("memory: {} KiB for {positions} positions, {} bytes each", used >> 10, used / positions);
    });
}
