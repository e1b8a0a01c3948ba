//! Files whose offsets need more than 32 bits. They only prove something in a 32-bit build.

use std::{env, fs};

use llmdump::settings::Key;
use llmdump::{Cause, Dumper, Kind, Tensor, Value};

use crate::script::{Ledger, PER_STEP, dumper_in};
use crate::support::{Fixture, in_child, noise};

/// A dumper into `LLMDUMP_LARGE_RUNS` that stores a hash beside all data, for `llmdump verify` to check.
fn hashing_dumper(format: &str) -> Dumper {
    let dumper = dumper_in(&format!("{}/{format}", env::var("LLMDUMP_LARGE_RUNS").unwrap()), format);
    dumper.pin(Key::Budget, "0").unwrap();
    dumper.pin(Key::Data, "nan").unwrap();
    // The window stays open for all steps up to this one.
    dumper.set_step(u64::MAX);
    dumper.dump(Kind::Inputs, "nan", Tensor::new(&[f32::NAN], &[1])).unwrap();
    dumper
}

#[test]
#[ignore = "writes 4 GiB, for .ci/full.d/26-stress-32-bit.sh to read"]
fn a_recording_passes_4_gib_and_stops_at_a_limit_beyond_that() {
    const LIMIT: u64 = (4 << 30) + (100 << 20);
    in_child(|| {
        // SAFETY: the pointer is to a whole `rlimit64`.
        let result =
            unsafe { libc::setrlimit64(libc::RLIMIT_FSIZE, &libc::rlimit64 { rlim_cur: LIMIT, rlim_max: LIMIT }) };
        assert_eq!(result, 0);
        let (dumper, ledger, large) =
            (hashing_dumper("recording"), Ledger::new(200 * PER_STEP), noise(1, 1 << 20).repeat(32));
        let mut step = 0;
        // Between the large dumps are the script's, whose cache points back across 2 and 4 GiB.
        let error = loop {
            ledger.play(&dumper, step * PER_STEP..(step + 1) * PER_STEP);
            step += 1;
            if let Err(error) = dumper.dump(Kind::Inputs, "large", Value::bytes(&large)) {
                break error;
            }
        };
        ledger.play(&dumper, step * PER_STEP..(step + 1) * PER_STEP);
        ledger.assert_only_bad_names_failed();
        assert!(error.to_string().contains("limit on file size"), "{error}");
        assert!(dumper.status().bytes > 4 << 30 && dumper.status().drops.get(Cause::Io) == 1);
        fs::write(env::var("LLMDUMP_LARGE_RUNS").unwrap() + "/recording.count", dumper.status().dumps.to_string())
            .unwrap();
        // As if it died: the last records are in the tail.
        std::mem::forget(dumper);
    });
}

#[test]
#[ignore = "writes 2 GiB, for .ci/full.d/26-stress-32-bit.sh to read"]
fn a_file_of_a_tree_passes_2_gib() {
    // The most that a 32-bit slice holds. The header takes the file past 2 GiB.
    let mut values = vec![0f64; i32::MAX as usize / 8];
    let last = values.len() - 1;
    (0..last).step_by(100_003).chain([last]).for_each(|index| values[index] = index as f64);
    let dumper = hashing_dumper("tree");
    dumper.dump(Kind::Inputs, "large", Tensor::new(&values, &[values.len()])).unwrap();
    fs::write(env::var("LLMDUMP_LARGE_RUNS").unwrap() + "/tree.count", dumper.status().dumps.to_string()).unwrap();
}

#[test]
fn deleting_a_live_recording_of_over_4_gib_starts_a_new_run() {
    let fixture = Fixture::new("recording");
    fixture.dumper.dump(Kind::Inputs, "x", 1).unwrap();
    let file = fs::File::options().write(true).open(fixture.folder.join("recording.llmdump")).unwrap();
    file.set_len(5 << 30).unwrap();
    fs::remove_dir_all(&fixture.folder).unwrap();
    fixture.dumper.set_step(1);
    fixture.dumper.dump(Kind::Inputs, "x", 1).unwrap();
    assert_eq!(fixture.run().paths(), ["inference/1/x"]);
}
