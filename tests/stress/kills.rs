//! `SIGKILL` at random moments.

use std::time::Duration;
use std::{fs, thread};

use llmdump::settings::Key;

use crate::audit::{Audit, Held};
use crate::harness::{Random, isolated, limit_time, size};
use crate::script::{Ledger, Nth, Outcome, PER_STEP, dumper_in};
use crate::support::{Child, FORMATS};

const FOLDER: &str = "dump";

fn kill(child: Child) {
    // SAFETY: it is this test's own child, not yet waited for.
    unsafe { libc::kill(child.0, libc::SIGKILL) };
    assert_eq!(child.wait(), Err(libc::SIGKILL));
}

/// Starts a run after one that died or failed. It must get the folder itself, with every earlier run whole under `runs/`.
pub fn assert_next_run_takes_over(folder: &str, format: &str, ledger: &Ledger) -> Audit {
    let (dumper, last) = (dumper_in(folder, format), ledger.all().last().unwrap());
    assert!(ledger.dump(&dumper, last));
    assert_eq!(dumper.folder(&mut [0; 1024]), Some(folder));
    dumper.close().unwrap();
    let audit = Audit::of(&[folder], ledger);
    audit.assert_complete(ledger);
    audit
}

#[test]
fn nothing_acknowledged_is_lost_to_a_kill_at_any_moment() {
    isolated(|| {
        let mut random = Random::new();
        for format in FORMATS {
            // A recording needs more dumps to fill its tail, and is quicker.
            let longest_run = PER_STEP * if format == "tree" { 6 } else { size(20, 120) };
            let (kills, mut inside_a_call, mut acknowledged) = (size(15, 1000), 0, 0);
            for _ in 0..kills {
                let per_run = 1 + random.below(longest_run);
                let dumps = (3 * per_run).max(longest_run);
                let ledger = Ledger::new((dumps + 1).next_multiple_of(PER_STEP));
                // With the small ones, many kills come while drops are being counted.
                let budget = ["0", "0", "0", "0", "40K", "8K"][random.below(6)];
                let child = Child::start(|| {
                    limit_time();
                    let dumper = dumper_in(FOLDER, format);
                    dumper.pin(Key::Budget, budget).unwrap();
                    for dump in 0..dumps {
                        ledger.dump(&dumper, Nth(dump));
                        if dump % per_run == per_run - 1 {
                            dumper.close().unwrap();
                        }
                    }
                    loop {
                        thread::park();
                    }
                });
                let (signal_after, pause) = (Nth(random.below(dumps / 2)), 1 + random.below(100));
                while ledger.outcome(signal_after) == Outcome::NotCalled {
                    thread::sleep(Duration::from_micros(pause as u64));
                }
                kill(child);
                if budget == "0" {
                    ledger.assert_only_bad_names_failed();
                }

                // A run that was being moved aside is in two places until the next run finishes that.
                let in_flight = ledger.all().find(|&dump| ledger.outcome(dump) == Outcome::InFlight);
                if in_flight.is_none_or(|dump| dump.0 % per_run != 0) {
                    Audit::of(&[FOLDER], &ledger).assert_complete(&ledger);
                }
                let audit = assert_next_run_takes_over(FOLDER, FORMATS[random.below(2)], &ledger);
                assert_eq!(audit.assert_drops_counted(&ledger).count(Held::Interrupted(false)), 0);
                inside_a_call += usize::from(in_flight.is_some());
                acknowledged += ledger.count(Outcome::Acknowledged);
                fs::remove_dir_all(FOLDER).unwrap();
            }
            eprintln!("kills: {kills} of a {format}, {inside_a_call} inside a dump call; {acknowledged} dumps found");
        }
    });
}
