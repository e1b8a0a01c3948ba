//! A failure at every system call in turn.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};

use llmdump::settings::Key;

use crate::audit::{Audit, Held};
use crate::harness::{Random, isolated, open_descriptors, size};
use crate::kills::assert_next_run_takes_over;
use crate::script::{Ledger, Nth, Outcome, PER_STEP, dumper_in};
use crate::support::{Child, FORMATS, files, set_env};
use crate::system_calls::{CALLS, Fault, with_plan};

/// The default, so that the calls which choose it are made too.
const FOLDER: &str = "llm_dump";
const MODEL: &str = "model.gguf";

/// The dumps of the earlier run end here, then those of the run that meets the faults, then the next run's.
const ENDS: [usize; 3] = [PER_STEP, 4 * PER_STEP, 5 * PER_STEP];
const BUDGET_SPENT_FROM: usize = ENDS[1] - 4;

/// What happens from the chosen call on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Trouble {
    Interrupted,
    Short,
    Once(i32),
    /// A write does half of its bytes, and the next call finds the disk full.
    ShortThenFull,
    /// This many calls in a row fail, so the clean-up after the first does too.
    Outage(usize),
    ForGood,
    Death,
}

const TROUBLES: [Trouble; 10] = [
    Trouble::Interrupted,
    Trouble::Short,
    Trouble::Once(libc::EIO),
    Trouble::Once(libc::ENOSPC),
    Trouble::ShortThenFull,
    Trouble::Outage(2),
    Trouble::Outage(3),
    Trouble::Outage(8),
    Trouble::ForGood,
    Trouble::Death,
];

impl Trouble {
    fn fault(self, calls_since: usize) -> Option<Fault> {
        match (self, calls_since) {
            (Self::Interrupted, 0..3) => Some(Fault::Error(libc::EINTR)),
            (Self::Short, 0..3) | (Self::ShortThenFull, 0) => Some(Fault::Short),
            (Self::Once(code), 0) => Some(Fault::Error(code)),
            (Self::ShortThenFull, 1) => Some(Fault::Error(libc::ENOSPC)),
            (Self::Outage(length), since) if since < length => Some(Fault::Error(libc::EIO)),
            (Self::ForGood, _) => Some(Fault::Error(libc::EIO)),
            (Self::Death, _) => Some(Fault::Kill),
            _ => None,
        }
    }
}

/// Leaves a run that never closed, with the script's first step.
fn leave_earlier_run(format: &str, ledger: &Ledger) {
    let earlier = dumper_in("earlier", format);
    ledger.play(&earlier, 0..ENDS[0]);
    let files = files("earlier".as_ref());
    for (from, to) in files.iter().map(|file| (format!("earlier/{file}"), format!("{FOLDER}/{file}"))) {
        fs::create_dir_all(to.rsplit_once('/').unwrap().0).unwrap();
        fs::write(to, fs::read(from).unwrap()).unwrap();
    }
    drop(earlier);
    fs::remove_dir_all("earlier").unwrap();
}

/// A whole run: moving the earlier one aside, facts, each kind of dump, and the end. `true` if it closed.
fn play_run(format: &str, ledger: &Ledger) -> bool {
    let dumper = dumper_in("", format);
    // It makes the tail small enough to fill. A tree's files and folders take a block each.
    dumper.pin(Key::Budget, if format == "tree" { "1M" } else { "160K" }).unwrap();
    dumper.set_model(MODEL).unwrap();
    ledger.play(&dumper, ENDS[0]..BUDGET_SPENT_FROM);
    dumper.pin(Key::Budget, "1K").unwrap();
    ledger.play(&dumper, BUDGET_SPENT_FROM..ENDS[1]);
    dumper.close().is_ok()
}

/// Returns how many dumps were refused that should have been stored, and adds the calls that failed to `hit`.
fn check(format: &str, trouble: Trouble, at: usize, hit: &RefCell<BTreeSet<&str>>) -> u64 {
    let (ledger, calls, descriptors) = (Ledger::new(ENDS[2]), Cell::new(0usize), open_descriptors());
    leave_earlier_run(format, &ledger);
    let plan = |call| {
        let fault = trouble.fault(calls.replace(calls.get() + 1).checked_sub(at)?)?;
        hit.borrow_mut().extend((fault == Fault::Error(libc::EIO)).then_some(call));
        Some(fault)
    };
    let play = || with_plan(&plan, || play_run(format, &ledger));
    let has_closed = if trouble == Trouble::Death {
        assert_eq!(Child::start(|| _ = play()).wait(), Err(libc::SIGKILL));
        false
    } else {
        play()
    };
    assert!(calls.get() > at || trouble == Trouble::Death, "the call was never made");
    assert_eq!(open_descriptors(), descriptors);

    let is_due = |dump: &Nth| !dump.is_bad() && dump.0 < BUDGET_SPENT_FROM;
    let refused = ledger.all().filter(is_due).filter(|&dump| ledger.outcome(dump) == Outcome::Refused).count();
    if matches!(trouble, Trouble::Interrupted | Trouble::Short) {
        assert!(refused == 0 && has_closed);
    }
    if matches!(trouble, Trouble::Interrupted | Trouble::Short | Trouble::Once(_) | Trouble::ShortThenFull) {
        let audit = Audit::of(&[FOLDER], &ledger);
        audit.assert_complete(&ledger).assert_drops_counted(&ledger);
        assert_eq!(audit.count(Held::Interrupted(true)) + audit.count(Held::Interrupted(false)), 0);
        assert!(!has_closed || audit.runs.iter().any(|run| run.ended && !run.is_torn));
    }
    let audit = assert_next_run_takes_over(FOLDER, format, &ledger);
    // With a disk that never works again, there is nowhere to count.
    if trouble != Trouble::ForGood && (has_closed || trouble == Trouble::Death) {
        audit.assert_drops_counted(&ledger);
    }
    assert!(trouble != Trouble::Death || audit.count(Held::Interrupted(false)) == 0);
    fs::remove_dir_all(FOLDER).unwrap();
    refused as u64
}

/// The calls of a run that meets no trouble.
fn trace(format: &str) -> Vec<&'static str> {
    let (ledger, calls) = (Ledger::new(ENDS[2]), RefCell::new(Vec::new()));
    leave_earlier_run(format, &ledger);
    let note = |call| {
        calls.borrow_mut().push(call);
        None
    };
    assert!(with_plan(&note, || play_run(format, &ledger)));
    fs::remove_dir_all(FOLDER).unwrap();
    calls.into_inner()
}

#[test]
fn a_failure_at_any_call_costs_only_the_dumps_that_report_it() {
    isolated(|| {
        fs::write(MODEL, "GGUF1234").unwrap();
        fs::write("properties", "debug.llm.dumpdata=full\n").unwrap();
        set_env("LLMDUMP_PROPS", "properties");
        let (mut random, hit, mut failures) = (Random::new(), RefCell::default(), 0);
        for format in FORMATS {
            if format == "recording" {
                // SAFETY: nothing reads it. The library has to move each descriptor that takes its place.
                unsafe { libc::close(libc::STDIN_FILENO) };
            }
            trace(format); // Some facts are only gathered once in a process.
            let (calls, mut cases, mut refused) = (trace(format), 0, 0);
            for (at, call) in calls.iter().enumerate() {
                // The quick size tries a random trouble at a third of the calls, and an outage at the first of each kind.
                let quick = match calls[..at].contains(call) {
                    true => TROUBLES.get(random.below(3 * TROUBLES.len())),
                    false => Some(&Trouble::Outage(2)),
                };
                for &trouble in size(quick.map_or(&[][..], std::slice::from_ref), &TROUBLES) {
                    match catch_unwind(AssertUnwindSafe(|| check(format, trouble, at, &hit))) {
                        Ok(count) => refused += count,
                        Err(_) => {
                            eprintln!("  in a {format}, {trouble:?} at call {at}, {call}");
                            failures += 1;
                            let _ = fs::remove_dir_all(FOLDER);
                        }
                    }
                    cases += 1;
                }
            }
            eprintln!("faults: {cases} cases over the {} calls of a {format}; {refused} dumps refused", calls.len());
            assert!(refused > 0);
        }
        assert_eq!(failures, 0);
        assert_eq!(hit.into_inner(), CALLS.iter().copied().collect());
    });
}

#[test]
fn no_failure_lets_a_dump_take_the_place_of_a_subfolder() {
    isolated(|| {
        for at in 0.. {
            let (dumper, calls) = (dumper_in(&format!("{at}"), "tree"), Cell::new(0));
            dumper.dump(llmdump::Kind::Prompt, "x.txt/inner", 1).unwrap();
            let plan = |_| (calls.replace(calls.get() + 1) == at).then_some(Fault::Error(libc::EMFILE));
            with_plan(&plan, || dumper.dump(llmdump::Kind::Prompt, "x", 2)).unwrap_err();
            assert_eq!(fs::read(format!("{at}/prompt/x.txt/inner.txt")).unwrap(), b"1");
            if calls.get() <= at {
                break;
            }
        }
    });
}
