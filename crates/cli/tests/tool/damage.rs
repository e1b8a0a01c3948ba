//! Runs that are torn or damaged.

use std::fs;

use llmdump::store::Record;
use llmdump::store::recording::Reader;
use llmdump::{Kind, Tensor};
use serde_json::Value;

use crate::support::{Desk, dumper, paths, sample};

/// What `verify` finds, which must be damage.
#[track_caller]
fn damage(desk: &Desk, run: &str) -> Value {
    let outcome = desk.run(&format!("verify {run} --json"));
    assert_eq!(outcome.code, 1, "{outcome:?}");
    serde_json::from_str(&outcome.stdout).unwrap()
}

#[test]
fn a_torn_tree_exports_what_is_whole_and_says_what_is_not() {
    let desk = Desk::with_sample("tree");
    desk.run("verify run").prints(&["whole: 13 dumps"]);
    let index = fs::read_to_string(desk.path("run/meta/index.jsonl")).unwrap();
    desk.write("run/meta/index.jsonl", &index[..index.rfind("\"token\"").unwrap()]);
    desk.write("run/inference/0/chunk_0/output.npy", "short");
    fs::remove_file(desk.path("run/prompt/text.txt")).unwrap();

    let found = damage(&desk, "run");
    let places: Vec<_> =
        found["problems"]["listed"].as_array().unwrap().iter().map(|problem| &problem["place"]).collect();
    assert_eq!(
        places,
        ["meta/index.jsonl", "inference/1/response/token.txt", "prompt/text", "inference/0/chunk_0/output"]
    );
    for target in ["tree", "npy", "safetensors"] {
        let exported = desk.run(&format!("export run --to {target} --out {target}"));
        exported.prints(&["10 dumps"]).warns("not exported: inference/0/chunk_0/output: its file has 5 bytes");
    }
    desk.run("verify tree").prints(&["whole: 10 dumps", "dropped 4 dumps: damaged"]);
}

#[test]
fn a_recording_cut_anywhere_is_torn_and_gives_its_earlier_dumps() {
    let desk = Desk::with_sample("recording");
    let whole = fs::read(desk.path("run/recording.llmdump")).unwrap();
    let mut readable = 0;
    for length in (0..whole.len()).step_by(37).chain([whole.len() - 1]) {
        desk.write("cut", &whole[..length]);
        let now = damage(&desk, "cut")["readable_count"].as_u64().unwrap();
        assert!(now >= readable);
        readable = now;
    }
    assert_eq!(readable, 13);
}

#[test]
fn a_flipped_bit_in_a_recording_costs_its_dump_and_is_never_shown() {
    let desk = Desk::with_sample("recording");
    let mut bytes = fs::read(desk.path("run/recording.llmdump")).unwrap();
    let at = bytes.windows(4).position(|bytes| bytes == 103f32.to_le_bytes()).unwrap();
    bytes[at..at + 4].copy_from_slice(&f32::NAN.to_le_bytes());
    desk.write("run/recording.llmdump", bytes);
    assert_eq!(damage(&desk, "run")["readable_count"], 12);
    desk.run("show run 1/chunk_0/output").fails(&["checksum"]);
    desk.run("ls run").prints(&["1 dump cannot be read", "inference/1/chunk_1/output (1 of 6"]);
}

#[test]
fn an_unclosed_recording_needs_its_tail() {
    let desk = Desk::new();
    let _live = sample(&desk.path("run"), "recording");
    desk.run("verify run/recording.llmdump").prints(&["13 dumps"]);
    fs::copy(desk.path("run/recording.llmdump"), desk.path("alone")).unwrap();
    desk.run("ls alone").prints(&["has no alone.tail"]);
    desk.run("show alone text").warns("has no alone.tail");
    desk.write("alone.tail", [0xff; 100]);
    assert_eq!(damage(&desk, "alone")["problems"]["listed"][0]["place"], "the tail");
}

#[test]
fn safetensors_that_are_cut_or_foreign() {
    let desk = Desk::with_sample("tree");
    desk.run("export run --to safetensors --out whole").prints(&[]);
    let bytes = fs::read(desk.path("whole")).unwrap();
    desk.write("cut", &bytes[..bytes.len() - 1]);
    assert_eq!(damage(&desk, "cut")["readable_count"], 12);
    desk.write("foreign", b"\x02\0\0\0\0\0\0\0{}");
    desk.run("ls foreign").fails(&["did not write it"]);
}

#[test]
fn a_recording_that_threads_share_reads_as_one() {
    let desk = Desk::new();
    let dumper = dumper(&desk.path("run"), "recording");
    dumper.set_fact("phase", "early").unwrap();
    let mut values = vec![1.0f32; 8000];
    for step in 0..600 {
        dumper.set_step(step);
        values[7999] = if step >= 450 { f32::NAN } else { 0.0 };
        dumper.dump(Kind::Inputs, &format!("x{}", step / 70), Tensor::new(&values, &[8000])).unwrap();
    }
    dumper.set_fact("phase", "late").unwrap();
    dumper.close().unwrap();
    let mut bytes = fs::read(desk.path("run/recording.llmdump")).unwrap();
    let quarter = bytes.len() / 4;
    // Where the second of four shares would start.
    bytes[quarter - 20_000..][..40_000].fill(0);
    desk.write("run/recording.llmdump", &bytes);

    let (mut expected, mut damaged) = (Vec::new(), 0);
    for found in Reader::new(&bytes, None).unwrap().records() {
        match found {
            Ok((_, Record::Dump(entry))) => expected.push(entry.path().to_string().replace(".npy", "")),
            other => damaged += usize::from(other.is_err()),
        }
    }
    let listing = desk.json("ls run -l");
    assert_eq!(paths(&listing), expected);
    assert!(damaged > 0 && listing["problems"]["count"] == damaged);
    assert_eq!(
        [&listing["first_nan"]["path"], &listing["facts"]["phase"], &listing["ending"]],
        ["inference/450/x6", "late", "clean"]
    );
}
