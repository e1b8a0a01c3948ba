//! Runs that are torn, damaged, or from a later version.

use std::fs;

use llmdump::store::Record;
use llmdump::store::recording::Reader;
use llmdump::{Kind, Tensor, TokenAxis};
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use crate::support::{Desk, Outcome, dumper, paths, sample};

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

/// Changes the head of the sample recording's first dump, and makes its checksum right again.
fn forge_first_dump(desk: &Desk, change: impl FnOnce(&mut [u8])) {
    let mut bytes = fs::read(desk.path("run/recording.llmdump")).unwrap();
    let mut records = Reader::new(&bytes, None).unwrap().records().flatten();
    let offset = records.find(|found| matches!(found.1, Record::Dump(_))).unwrap().0 as usize;
    let length = usize::from(bytes[offset + 4]);
    let (head, checksum) = bytes[offset + 20..].split_at_mut(length);
    change(head);
    checksum[..8].copy_from_slice(&xxh3_64(head).to_le_bytes());
    desk.write("run/recording.llmdump", bytes);
}

fn edit_index(desk: &Desk, edit: impl FnOnce(String) -> String) {
    desk.write("run/meta/index.jsonl", edit(fs::read_to_string(desk.path("run/meta/index.jsonl")).unwrap()));
}

#[test]
fn a_dump_that_only_a_later_version_knows_is_named_and_costs_no_other() {
    let check = |desk: &Desk| {
        let found = damage(desk, "run");
        assert_eq!([&found["readable_count"], &found["problems"]["count"]], [12, 1], "{found}");
        assert!(found["problems"]["listed"][0]["what"].as_str().unwrap().contains("update llmdump"), "{found}");
    };
    for (known, later) in
        [("kind\":\"prompt", "kind\":\"draft"), ("\"text\",\"dtype", "\"image\",\"dtype"), ("u8", "f4")]
    {
        let desk = Desk::with_sample("tree");
        edit_index(&desk, |index| index.replacen(known, later, 1));
        check(&desk);
    }
    // The kind, the form and the storage.
    for at in [0, 1, usize::MAX] {
        let desk = Desk::with_sample("recording");
        forge_first_dump(&desk, |head| head[at.min(head.len() - 1)] = 99);
        check(&desk);
    }
}

#[test]
fn later_keys_lines_and_flags_are_passed_over() {
    let desk = Desk::with_sample("tree");
    let before = desk.json("ls run -l")["dumps"].take();
    let later = "{\"mark\":\"x\",\"value\":3,\"end\":[1]}\n{\"fact\":\"k\",\"value\":{}}\n";
    edit_index(&desk, |index| index.replace('}', ",\"later\":[{}]}") + later);
    assert_eq!(desk.json("ls run -l")["dumps"], before);
    desk.run("verify run").prints(&["whole: 13 dumps"]);
    assert_eq!(desk.json("ls run")["ending"], "clean");

    let desk = Desk::with_sample("recording");
    forge_first_dump(&desk, |head| head[2] |= 0xf0);
    desk.run("verify run").prints(&["whole: 13 dumps"]);
}

#[test]
fn a_later_version_is_refused_whatever_else_its_start_says() {
    let desk = Desk::new();
    desk.write("tree/meta/index.jsonl", "{\"llmdump\":\"tree\",\"version\":3,\"pid\":[1,2]}\n");
    desk.write("recording", [&b"\x89LLMDUMP"[..], &3u32.to_le_bytes(), &(!3u32).to_le_bytes(), b"anything"].concat());
    for run in ["tree", "recording"] {
        desk.run(&format!("verify {run}")).fails(&["format version 3", "up to 2", "update"]);
    }
}

#[test]
fn a_cache_too_large_for_the_heap_is_rebuilt_in_a_temporary_file() {
    let desk = Desk::new();
    let dumper = dumper(&desk.path("run"), "recording");
    let mut bytes = vec![0u8; 17 << 20];
    bytes[(9 << 20) + 1] = 7;
    dumper
        .dump(Kind::Cache, "k", Tensor::new(&bytes, &[17, 1 << 20]).unwrap().with_tokens(TokenAxis::new(0, 0)))
        .unwrap();
    dumper.close().unwrap();
    desk.run("export run --to tree --out copy").prints(&["1 dump"]);
    assert!(fs::read(desk.path("copy/inference/0/chunk_0/cache_outputs/k.npy")).unwrap().ends_with(&bytes));
    if cfg!(unix) {
        Outcome::of(desk.command("show run k").env("TMPDIR", desk.path("missing"))).fails(&["temporary file"]);
    }
}
