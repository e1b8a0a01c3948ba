//! A death or a failure at any moment, also while old steps are being given up.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use llmdump_host::run::Run;

use crate::model::*;
use crate::system_calls::{Fault, with_plan};

/// With caches, and so small that a part holds a step or two.
fn cramped(format: &str) -> Model {
    let model = Model::new(format, if format == "tree" { "256K" } else { "96K" });
    model.sized(900, 16)
}

/// `done` steps had been dumped.
fn assert_has_newest(model: &Model, run: &Run, done: u64) {
    let (kept, all) = (model.audit(run, 0), Vec::from_iter(0..done));
    assert!(kept.has_prompt && kept.inputs.starts_with(&all) && kept.sampled.starts_with(&all), "{done}: {kept:?}");
    assert!(kept.inputs == Vec::from_iter(0..kept.inputs.len() as u64), "{kept:?}");
    let whole = Vec::from_iter(kept.begun[0]..done);
    assert!(!whole.is_empty() && kept.outputs.starts_with(&whole) && kept.caches.starts_with(&whole), "{kept:?}");
    assert!(run.catalog().problems.listed.iter().all(|it| it.what.contains("torn")), "{:?}", run.catalog().problems);
}

/// What a process leaves when it dies before a call is what a reader finds there at that moment.
#[test]
fn the_run_opens_and_has_its_newest_dumps_before_every_system_call() {
    for format in FORMATS {
        let (model, done, seen) = (cramped(format), Cell::new(1), RefCell::new(BTreeSet::new()));
        model.generate(0, 0..1);
        let look = |call| {
            if matches!(call, "openat" | "mkdirat" | "renameat" | "unlinkat" | "pwrite64") {
                assert_has_newest(&model, &model.open(), done.get());
                assert!(on_disk(&model.folder) <= if format == "tree" { 256 << 10 } else { 96 << 10 });
                seen.borrow_mut().insert(call);
            }
            None
        };
        for step in 1..if format == "tree" { 7 } else { 14 } {
            with_plan(&look, || model.generate(0, step..step + 1));
            done.set(step + 1);
        }
        assert_eq!(seen.borrow().len(), 5, "{format}: steps were given up");
    }
}

#[test]
fn a_call_that_fails_costs_at_most_its_dump() {
    for format in FORMATS {
        for failing in (0..).step_by(11) {
            let (model, calls) = (cramped(format), Cell::new(0));
            model.generate(0, 0..9);
            let plan = |_| (calls.replace(calls.get() + 1) == failing).then_some(Fault::Error(libc::EIO));
            with_plan(&plan, || model.generate(0, 9..11));
            model.generate(0, 11..20);
            let (kept, lost) = (model.audit(&model.open(), 0), model.dumper.status().drops.total() as usize);
            assert!(lost <= 1 && kept.inputs.len() + kept.sampled.len() + lost >= 40, "{format}, {failing}: {kept:?}");
            assert!(kept.caches.ends_with(&[18, 19]) && on_disk(&model.folder) <= model.dumper.status().bytes);
            if calls.get() <= failing {
                break;
            }
        }
    }
}

#[test]
fn a_killed_run_has_its_newest_dumps_and_the_next_moves_it_aside() {
    const VICTIM: &str = "LLMDUMP_TEST_VICTIM";
    let model = |folder: &std::path::Path, format| Model::in_folder(folder, format, "300K").sized(900, 16);
    if let Ok((format, folder)) = std::env::var(VICTIM).as_deref().map(|both| both.split_once(' ').unwrap()) {
        let model = model(folder.as_ref(), if format == "tree" { "tree" } else { "recording" });
        return (0..1000).for_each(|step| (model.generate(0, step..step + 1), println!("done")).0);
    }
    for (round, format) in (0..6).zip(FORMATS.into_iter().cycle()) {
        let folder = tempfile::tempdir().unwrap();
        let mut victim = Command::new(std::env::current_exe().unwrap())
            .args(["a_killed_run", "--nocapture"])
            .env(VICTIM, format!("{format} {}", folder.path().display()))
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut steps = BufReader::new(victim.stdout.take().unwrap())
            .lines()
            .filter(|line| line.as_ref().unwrap().ends_with("done"));
        let seen = steps.by_ref().take(30 + round).count();
        victim.kill().unwrap();
        victim.wait().unwrap();
        let (next, done) = (model(folder.path(), format), (seen + steps.count()) as u64);
        assert_has_newest(&next, &next.open(), done);
        next.generate(0, 0..1);
        let moved = folder.path().join("runs").read_dir().unwrap().next().unwrap().unwrap().path();
        assert_has_newest(&next, &Run::open(&moved, None).unwrap(), done);
    }
}

#[test]
fn the_run_goes_on_when_the_host_closes_its_descriptors() {
    for format in FORMATS {
        let model = cramped(format);
        for step in 0..30 {
            let calls = Cell::new(0);
            let plan = |_| (calls.replace(calls.get() + 1) == step).then_some(Fault::Error(libc::EBADF));
            with_plan(&plan, || model.generate(0, step..step + 1));
        }
        let kept = model.audit(&model.open(), 0);
        assert_eq!((BTreeSet::from_iter(&kept.inputs).len(), model.dumper.status().drops.total()), (30, 0));
    }
}
