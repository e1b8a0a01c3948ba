//! Death, exit and fork.

use std::io::{Read, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use llmdump::settings::Key;
use llmdump::{Kind, Value};

use crate::support::*;

/// Mostly small, with some that bypass a recording's tail.
fn payload(step: u64) -> Vec<u8> {
    vec![step as u8; [40, 3000, 9000, 300, 20_000, 70_000, 1][step as usize % 7]]
}

fn assert_has_steps(run: &Run, acknowledged: usize) {
    assert!((acknowledged..=acknowledged + 1).contains(&run.dumps.len()), "{} of {acknowledged}", run.dumps.len());
    for (step, dump) in run.dumps.iter().enumerate() {
        assert!(dump.path == format!("inference/{step}/x") && dump.bytes() == payload(step as u64), "step {step}");
    }
    assert!(!run.ended && run.damage.iter().all(|damage| damage.torn), "{:?}", run.damage);
}

#[test]
fn every_dump_whose_call_returned_survives_a_kill_at_any_moment() {
    for (format, round) in FORMATS.into_iter().flat_map(|format| (0..12).map(move |round| (format, round))) {
        let fixture = Fixture::new(format);
        // A file and not a pipe, whose end other tests' children would inherit and hold open.
        let mut acknowledgements = tempfile::NamedTempFile::new().unwrap();
        let mut reader = acknowledgements.reopen().unwrap();
        let child = Child::start(|| {
            for step in 0..20_000 {
                fixture.dumper.set_step(step);
                fixture.dumper.dump(Kind::Inputs, "x", Value::bytes(&payload(step))).unwrap();
                acknowledgements.write_all(b".").unwrap();
            }
            std::thread::sleep(std::time::Duration::from_secs(600));
        });
        let mut seen = Vec::new();
        while seen.len() <= round * 13 {
            reader.read_to_end(&mut seen).unwrap();
            std::thread::yield_now();
        }
        child.kill();
        reader.read_to_end(&mut seen).unwrap();
        assert_has_steps(&fixture.run(), seen.len());
    }
}

#[test]
fn a_segfault_or_an_abort_loses_nothing() {
    for signal in [libc::SIGSEGV, libc::SIGABRT] {
        let fixture = Fixture::new("recording");
        let child = Child::start(|| {
            set_limit(libc::RLIMIT_CORE, 0);
            for step in 0..10 {
                fixture.dumper.set_step(step);
                fixture.dumper.dump(Kind::Inputs, "x", Value::bytes(&payload(step))).unwrap();
            }
            // SAFETY: it ends this child.
            unsafe {
                libc::signal(signal, libc::SIG_DFL);
                libc::raise(signal);
            }
        });
        assert_eq!(child.wait(), Err(signal));
        assert_has_steps(&fixture.run(), 10);
        let without_tail = Run::of_recording(&fixture.read("recording.llmdump"), None);
        assert_eq!(without_tail.dumps.len(), 6, "the rest is in the tail");
    }
}

#[test]
fn a_normal_exit_leaves_one_file_with_no_slack_even_if_a_destructor_dumps() {
    extern "C" fn late() {
        llmdump::dump!(Kind::Response, "late", 1);
    }
    let fixture = Fixture::new("recording");
    in_child(|| {
        for (key, value) in
            [(Key::Level, "1"), (Key::Format, "recording"), (Key::Dir, fixture.folder.to_str().unwrap())]
        {
            llmdump::global().pin(key, value).unwrap();
        }
        // SAFETY: `late` lives as long as the program. Registered first, it runs after the library's own.
        unsafe { libc::atexit(late) };
        (0..20).for_each(|_| llmdump::dump!(Kind::Inputs, "x", Value::bytes(&[0; 1 << 20])));
        // SAFETY: this child has one thread.
        unsafe { libc::exit(0) };
    });
    let run = fixture.run();
    assert_eq!((files(&fixture.folder), run.dumps.len(), run.ended), (vec!["recording.llmdump".into()], 21, true));
    let metadata = fixture.folder.join("recording.llmdump").metadata().unwrap();
    assert!(
        std::os::unix::fs::MetadataExt::blocks(&metadata) * 512 < metadata.len() + (128 << 10),
        "no blocks stay set aside"
    );
}

#[test]
fn a_forked_child_gets_a_run_of_its_own_even_while_another_thread_dumps() {
    for format in FORMATS {
        let (fixture, done) = (Fixture::new(format), AtomicBool::new(false));
        let dumper = &fixture.dumper;
        dumper.dump(Kind::Prompt, "parent", 1).unwrap();
        let by_thread = std::thread::scope(|scope| {
            let thread = scope.spawn(|| {
                let steps = (0..3000).take_while(|_| !done.load(Ordering::Relaxed));
                steps
                    .map(|step| dumper.dump(Kind::Inputs, &format!("{step}"), Value::bytes(&[7; 9000])).unwrap())
                    .count()
            });
            let children = (0..8).map(|child| {
                Child::start(|| {
                    if child % 2 == 0 {
                        dumper.dump(Kind::Inputs, "child", 1).unwrap();
                    }
                    dumper.close().unwrap();
                })
            });
            let exits: Vec<_> = children.map(Child::wait).collect();
            done.store(true, Ordering::Relaxed);
            assert_eq!(exits, [Ok(0); 8]);
            thread.join().unwrap()
        });
        let run = fixture.run();
        assert_eq!((run.dumps.len(), run.ended, run.damage.len()), (1 + by_thread, false, 0));
        assert!(run.dumps[1..].iter().all(|dump| dump.bytes() == [7; 9000]));
        let children: Vec<_> =
            fixture.folder.join("runs").read_dir().unwrap().map(|run| Run::open(&run.unwrap().path())).collect();
        assert!(children.len() == 4 && children.iter().all(|run| run.paths() == ["inference/0/child"] && run.ended));
    }
}

#[test]
fn a_tail_that_is_stale_or_from_another_run_adds_nothing() {
    let fixtures = [0, 1].map(|_| Fixture::new("recording"));
    in_child(|| fixtures[1].dumper.dump(Kind::Inputs, "foreign", 1).unwrap());
    let fixture = &fixtures[0];
    fixture.dumper.dump(Kind::Inputs, "a", 1).unwrap();
    let (tail, early_file) = (fixture.read("recording.llmdump.tail"), fixture.read("recording.llmdump"));
    assert_eq!(Run::of_recording(&early_file, Some(&fixtures[1].read("recording.llmdump.tail"))).dumps, []);
    fixture.dumper.dump(Kind::Inputs, "b", 1).unwrap();
    fixture.dumper.close().unwrap();
    let file = fixture.read("recording.llmdump");
    // As when the process dies, or the file is copied, at any point of a drain.
    for length in early_file.len()..=file.len() {
        let run = Run::of_recording(&file[..length], Some(&tail));
        assert!(["inference/0/a", "inference/0/b"].starts_with(&run.paths()) && !run.dumps.is_empty(), "{length}");
    }
}
