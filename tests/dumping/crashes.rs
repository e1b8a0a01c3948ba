//! Death, exit and fork.

use std::io::Write;

use llmdump::settings::Key;
use llmdump::{Kind, Value};

use crate::support::*;

/// Mostly small, with some that bypass a recording's tail.
fn payload(step: u64) -> Vec<u8> {
    vec![step as u8; [40, 3000, 9000, 300, 20_000, 70_000, 1][step as usize % 7]]
}

fn assert_has_steps(run: &Run, acknowledged: usize) {
    assert_eq!(run.dumps.len(), acknowledged);
    for (step, dump) in run.dumps.iter().enumerate() {
        assert!(dump.path == format!("inference/{step}/x") && dump.bytes() == payload(step as u64), "step {step}");
    }
    assert!(!run.ended && run.damage.is_empty(), "{:?}", run.damage);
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
fn a_forked_child_that_only_closes_leaves_its_parents_run_alone() {
    for format in FORMATS {
        let fixture = Fixture::new(format);
        fixture.dumper.dump(Kind::Inputs, "x", 1).unwrap();
        in_child(|| fixture.dumper.close().unwrap());
        assert!(!fixture.run().ended && !fixture.folder.join("runs").exists());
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

#[test]
fn a_child_that_closed_its_descriptors_keeps_the_ones_it_opens_next() {
    let fixture = Fixture::new("tree");
    fixture.dumper.dump(Kind::Inputs, "x", 1).unwrap();
    in_child(|| {
        // SAFETY: nothing in this child uses them.
        (3..256).for_each(|fd| _ = unsafe { libc::close(fd) });
        let open =
            |n| std::mem::ManuallyDrop::new(std::fs::File::create(fixture.outer.path().join(format!("{n}"))).unwrap());
        let mut own: Vec<_> = (0..100).map(open).collect();
        fixture.dumper.set_step(1); // `exit` does the same, through the library's handler.
        assert_eq!(own.iter_mut().filter_map(|file| file.write(b"x").err()).count(), 0, "closed under the host");
    });
}

#[test]
fn a_forked_child_of_a_dumper_with_a_sink_writes_no_files() {
    let ((dumper, _), outer) = (on_sink(0, Ok), tempfile::tempdir().unwrap());
    dumper.pin(Key::Dir, outer.path().to_str().unwrap()).unwrap();
    in_child(|| _ = dumper.dump(Kind::Prompt, "text", "private"));
    assert_eq!(files(outer.path()), [""; 0]);
}

#[test]
fn a_replacement_whose_index_line_is_not_written_never_passes_for_the_old_dump() {
    let mut seen = Vec::new();
    for dies in [false, true] {
        let fixture = Fixture::new("tree");
        let child = Child::start(|| {
            (0..20).for_each(|n| fixture.dumper.dump(Kind::Prompt, &format!("{n}"), 1).unwrap());
            fixture.dumper.dump(Kind::Inputs, "x", Value::bytes(b"old")).unwrap();
            // The index cannot grow: a full disk, or with the signal, death at that moment.
            // SAFETY: it sets no handler.
            unsafe { libc::signal(libc::SIGXFSZ, if dies { libc::SIG_DFL } else { libc::SIG_IGN }) };
            set_limit(libc::RLIMIT_CORE, 0);
            set_limit(libc::RLIMIT_FSIZE, fixture.read("meta/index.jsonl").len() as u64);
            fixture.dumper.dump(Kind::Inputs, "x", Value::bytes(b"new")).unwrap_err();
        });
        assert_eq!(child.wait().is_err(), dies);
        seen.push(fixture.run().dumps.pop().unwrap().data.map(|data| String::from_utf8(data.unwrap()).unwrap()));
    }
    assert_eq!(seen, [Ok("old".into()), Err(llmdump::Cause::Io)]);
}
