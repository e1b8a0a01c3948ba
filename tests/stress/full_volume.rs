//! A volume that fills up. `LLMDUMP_SMALL_VOLUME` names an empty one of a few MiB, which the tests need one at a time.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use std::{env, fs, io, thread};

use llmdump::Cause;

use crate::audit::Audit;
use crate::harness::{isolated, size};
use crate::script::{Ledger, Nth, PER_STEP, dumper_in};
use crate::support::{FORMATS, size_of_files};

const FOLDER: &str = "dump";
const FILLER: &str = "filler";

/// Runs `test` for each format, in an empty folder on the volume.
fn on_the_volume(test: impl Fn(&str)) {
    for format in FORMATS {
        let folder = tempfile::tempdir_in(env::var_os("LLMDUMP_SMALL_VOLUME").unwrap()).unwrap();
        env::set_current_dir(&folder).unwrap();
        test(format);
    }
}

/// Takes all that is left, as another program might, and returns how much that was.
fn fill() -> u64 {
    let mut filler = fs::File::create(FILLER).unwrap();
    let error = io::copy(&mut io::Read::take(io::repeat(1), 256 << 20), &mut filler).expect_err("the volume is small");
    assert_eq!(error.kind(), io::ErrorKind::StorageFull);
    filler.metadata().unwrap().len()
}

fn audit(ledger: &Ledger) -> Audit {
    let audit = Audit::of(&[FOLDER], ledger);
    audit.assert_complete(ledger).assert_drops_counted(ledger);
    audit
}

#[test]
#[ignore = "needs a volume of its own"]
fn dumping_stops_with_a_tenth_of_the_volume_free() {
    isolated(|| {
        on_the_volume(|format| {
            let (dumper, ledger) = (dumper_in(FOLDER, format), Ledger::new(4000 * PER_STEP));
            ledger.play(&dumper, 0..4000 * PER_STEP);
            assert!(dumper.status().drops.get(Cause::DiskFull) > 1000);
            audit(&ledger);
            dumper.close().unwrap();
            audit(&ledger).assert_clean();
            let (ours, left) = (size_of_files(FOLDER.as_ref()), fill());
            assert!(left * 10 > ours, "{ours} written, {left} left");
        });
    });
}

#[test]
#[ignore = "needs a volume of its own"]
fn a_volume_that_someone_else_fills_costs_only_the_dumps_made_meanwhile() {
    isolated(|| {
        // Before the run opens, and after.
        for first in [0, PER_STEP] {
            on_the_volume(|format| {
                let (dumper, ledger) = (dumper_in(FOLDER, format), Ledger::new(301 * PER_STEP));
                ledger.play(&dumper, 0..first);
                fill();
                ledger.play(&dumper, first..300 * PER_STEP);
                let drops = dumper.status().drops;
                assert!(drops.get(Cause::DiskFull) > 1000 && drops.get(Cause::Io) == 0, "{drops:?}");
                if first > 0 {
                    audit(&ledger);
                }
                fs::remove_file(FILLER).unwrap();
                let mut last_step = (300 * PER_STEP..301 * PER_STEP).map(Nth);
                assert!(last_step.all(|dump| ledger.dump(&dumper, dump) != dump.is_bad()));
                dumper.close().unwrap();
                audit(&ledger).assert_clean();
            });
        }
    });
}

#[test]
#[ignore = "needs a volume of its own"]
fn the_volume_may_fill_in_the_middle_of_any_dump() {
    isolated(|| {
        for _ in 0..size(2, 50) {
            on_the_volume(|format| {
                let (dumper, ledger) = (dumper_in(FOLDER, format), Ledger::new(200 * PER_STEP));
                let (next, fills) = (AtomicUsize::new(1), AtomicUsize::new(0));
                let work = || {
                    while let Some(dump) = ledger.get(next.fetch_add(1, SeqCst)) {
                        // The dumps must not be over before the volume has been full a few times.
                        while fills.load(SeqCst) < dump.step() / 50 {
                            thread::yield_now();
                        }
                        ledger.dump(&dumper, dump);
                    }
                };
                assert!(ledger.dump(&dumper, Nth(0)));
                thread::scope(|scope| {
                    (0..4).for_each(|_| _ = scope.spawn(work));
                    while fills.load(SeqCst) < 4 || ledger.get(next.load(SeqCst)).is_some() {
                        fill();
                        fills.fetch_add(1, SeqCst);
                        thread::sleep(Duration::from_millis(1));
                        fs::remove_file(FILLER).unwrap();
                    }
                });
                dumper.close().unwrap();
                audit(&ledger).assert_clean();
            });
        }
    });
}
