//! Bad input and full storage: an error that names the cause, counted, logged once, and no harm.

use llmdump::settings::Key;
use llmdump::{Cause, DType, Kind, Tensor, Value};

use crate::support::*;

#[test]
fn bad_names_and_tensors_are_counted_in_the_run_and_logged_once() {
    for format in FORMATS {
        let fixture = Fixture::new(format);
        let dumper = &fixture.dumper;
        for name in ["../x", "/x", "a/../../x", "a//b", "a\0"] {
            assert_eq!(dumper.dump(Kind::Inputs, name, 1).unwrap_err().cause(), Cause::BadName, "{name}");
        }
        assert!(dumper.dump(Kind::Inputs, &"é".repeat(126), 1).unwrap_err().to_string().contains("251 bytes"));
        for (shape, reason) in
            [(&[5][..], "more bytes than the buffer"), (&[usize::MAX, 2], "overflows"), (&[1; 9], "8 axes")]
        {
            let error = dumper.dump(Kind::Inputs, "x", Tensor::from_bytes(DType::F32, &[0; 16], shape)).unwrap_err();
            assert!(error.to_string().contains(reason), "{error}");
        }
        let expected = [(Cause::BadName, 5), (Cause::TooLong, 1), (Cause::BadTensor, 3)];
        assert_eq!(fixture.run().drops(), expected, "while the run is live");
        dumper.dump(Kind::Inputs, "good", 1).unwrap();
        assert_eq!((fixture.run().drops(), fixture.run().paths()), (expected.into(), vec!["inference/0/good"]));
        assert_eq!((take_warnings().len(), dumper.status().drops.total()), (3, 9));
    }
}

#[test]
fn an_unusable_folder_is_named_once_and_its_drops_reach_the_run_that_opens_later() {
    for format in FORMATS {
        let fixture = Fixture::new(format);
        std::fs::write(&fixture.folder, "in the way").unwrap();
        for step in 0..3 {
            fixture.dumper.set_step(step);
            assert_eq!(fixture.dumper.dump(Kind::Inputs, "x", 1).unwrap_err().cause(), Cause::BadFolder);
        }
        let warnings = take_warnings();
        assert!(matches!(&warnings[..], [only] if only.contains(fixture.folder.to_str().unwrap())), "{warnings:?}");
        std::fs::remove_file(&fixture.folder).unwrap();
        fixture.dumper.set_step(3);
        fixture.dumper.dump(Kind::Inputs, "x", 1).unwrap();
        assert_eq!(fixture.run().drops(), [(Cause::BadFolder, 3)]);
    }
}

#[test]
fn a_long_run_stays_under_its_budget_and_says_what_it_dropped() {
    for format in FORMATS {
        let fixture = Fixture::new(format).with(Key::Budget, "1M");
        let data = noise(1, 2304);
        let stored = (0..4800)
            .filter(|&step| {
                fixture.dumper.set_step(step);
                fixture.dumper.dump(Kind::ChunkOutput, "output", Value::bytes(&data)).is_ok()
            })
            .count();
        assert_eq!(fixture.dumper.dump(Kind::Inputs, "small", 1).unwrap_err().cause(), Cause::BudgetSpent);
        for closed in [false, true] {
            let (run, size) = (fixture.run(), size_of_files(&fixture.folder));
            // In a tree each dump takes three blocks, with its folders.
            let least = if format == "tree" { 1 << 17 } else { 800 << 10 };
            assert!((least..=1 << 20).contains(&size), "{size}");
            assert_eq!(
                (run.dumps.len(), run.drops(), run.ended),
                (stored, vec![(Cause::BudgetSpent, 4801 - stored as u64)], closed)
            );
            fixture.dumper.close().unwrap();
        }
        assert_eq!(take_warnings().len(), 1);
    }
}

#[test]
fn raising_the_budget_resumes_the_run() {
    let fixture = Fixture::new("recording").with(Key::Budget, "4K");
    assert!(fixture.dumper.dump(Kind::Inputs, "x", Value::bytes(&[0; 5000])).is_err());
    fixture.dumper.pin(Key::Budget, "0").unwrap();
    fixture.dumper.dump(Kind::Inputs, "y", Value::bytes(&[0; 5000])).unwrap();
    assert_eq!((fixture.run().paths(), fixture.run().drops()), (vec!["inference/0/y"], vec![(Cause::BudgetSpent, 1)]));
}

#[test]
fn a_limit_on_file_size_gives_an_error_and_no_signal() {
    for format in FORMATS {
        let fixture = Fixture::new(format);
        in_child(|| {
            set_limit(libc::RLIMIT_FSIZE, 100_000);
            let error = fixture.dumper.dump(Kind::Inputs, "large", Value::bytes(&[0; 100_001])).unwrap_err();
            assert!(error.to_string().contains("limit on file size"), "{error}");
            fixture.dumper.dump(Kind::Inputs, "small", 1).unwrap();
        });
        assert_eq!((fixture.run().paths(), fixture.run().drops()), (vec!["inference/0/small"], vec![(Cause::Io, 1)]));
    }
}

#[test]
fn a_write_that_fails_halfway_leaves_nothing_behind() {
    for format in FORMATS {
        let fixture = Fixture::new(format);
        in_child(|| {
            fixture.dumper.dump(Kind::Inputs, "x", Value::bytes(b"old")).unwrap();
            // Lowered once the run is open, the limit is only met by the write itself.
            // SAFETY: ignoring a signal has no preconditions.
            unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
            set_limit(libc::RLIMIT_FSIZE, 100_000);
            for name in ["new", "x"] {
                assert_eq!(
                    fixture.dumper.dump(Kind::Inputs, name, Value::bytes(&[1; 200_000])).unwrap_err().cause(),
                    Cause::Io
                );
            }
            fixture.dumper.close().unwrap();
        });
        let run = fixture.run();
        assert_eq!(
            (run.paths(), run.dumps[0].bytes(), run.drops()),
            (vec!["inference/0/x"], &b"old"[..], vec![(Cause::Io, 2)])
        );
        assert!(run.ended && run.damage.is_empty() && size_of_files(&fixture.folder) < 2000);
    }
}

#[test]
fn setting_blocks_aside_never_passes_the_limit_on_file_size() {
    // tmpfs, like f2fs, holds `fallocate` to the limit.
    let outer = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
    in_child(|| {
        set_limit(libc::RLIMIT_CORE, 0);
        set_limit(libc::RLIMIT_FSIZE, 4 << 20);
        let dumper = dumper_in(outer.path(), "recording");
        while dumper.dump(Kind::Inputs, "x", Value::bytes(&[1; 70_000])).is_ok() {}
    });
    assert_eq!(Run::open(outer.path()).drops(), [(Cause::Io, 1)]);
}

#[test]
fn a_recording_without_a_tail_counts_every_drop_though_it_is_never_closed() {
    let fixture = Fixture::new("recording").with(Key::Budget, "4K");
    for dropped in 1..300 {
        fixture.dumper.dump(Kind::Inputs, "x", Value::bytes(&[0; 5000])).unwrap_err();
        let run = fixture.run();
        assert_eq!((run.drops(), run.damage), (vec![(Cause::BudgetSpent, dropped)], vec![]));
    }
    assert!(files(&fixture.folder) == ["recording.llmdump"] && size_of_files(&fixture.folder) < 300);
}

#[test]
fn a_sink_hears_of_every_drop_within_the_budget_and_of_at_least_half_past_it() {
    let (dumper, bytes) = on_sink(0, Ok);
    let counted = |cause| Run::of_recording(&bytes.lock().unwrap(), None).drops.get(cause);
    dumper.pin(Key::Budget, "4K").unwrap();
    (0..15).for_each(|_| _ = dumper.dump(Kind::Inputs, "../x", 1));
    assert_eq!(counted(Cause::BadName), 15);
    (0..1000).for_each(|_| _ = dumper.dump(Kind::Inputs, "x", Value::bytes(&[0; 5000])));
    assert!(2 * (15 + counted(Cause::BudgetSpent)) >= 1015 && bytes.lock().unwrap().len() <= 4096);
}

#[test]
fn a_run_that_cannot_start_leaves_no_folder() {
    let fixture = Fixture::new("tree");
    fixture.dumper.dump(Kind::Inputs, "x", 1).unwrap();
    in_child(|| {
        set_limit(libc::RLIMIT_FSIZE, 1000);
        for step in 0..50 {
            fixture.dumper.set_step(step);
            fixture.dumper.dump(Kind::Inputs, "x", 1).unwrap_err();
        }
    });
    assert_eq!(fixture.folder.join("runs").read_dir().unwrap().count(), 0);
}
