//! The runs in tests/stored, which every version of the tool must open whole.

mod version_1;
mod version_2;

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use xxhash_rust::xxh3::Xxh3;

use crate::support::{Desk, Outcome, files, paths};

fn folder(version: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/stored").join(version)
}

/// With the stored runs in `v1` and `v2`.
fn desk() -> Desk {
    let desk = Desk::new();
    for version in ["v1", "v2"] {
        symlink(folder(version), desk.path(version)).unwrap();
    }
    desk
}

/// An object may have more keys than were expected, since later versions add some.
#[track_caller]
fn assert_holds(found: &Value, expected: &Value, place: &str) {
    match expected.as_object() {
        Some(expected) => {
            for (key, expected) in expected {
                let found = found.get(key).unwrap_or_else(|| panic!("{place} has no {key}: {found}"));
                assert_holds(found, expected, &format!("{place} {key}"));
            }
        }
        // The library does not promise how it is rounded.
        None if place.ends_with(" rms") && expected.is_f64() => {
            assert!((found.as_f64().unwrap() / expected.as_f64().unwrap() - 1.0).abs() < 1e-9, "{place}: {found}")
        }
        None => assert_eq!(found, expected, "{place}"),
    }
}

/// Checks that `run` lists just these dumps in this order, and shows each as it is expected.
fn assert_dumps(desk: &Desk, run: &str, expected: &[Value]) {
    for dumps in expected.chunk_by(|a, b| a["sequence"] == b["sequence"]) {
        let sequence = &dumps[0]["sequence"];
        let listing = desk.json(&format!("ls {run} -l --sequence {sequence}"));
        assert_eq!(paths(&listing), paths(&json!({"dumps": dumps})), "{run}");
        for (index, dump) in dumps.iter().enumerate() {
            let (mut dump, path) = (dump.as_object().unwrap().clone(), dump["path"].as_str().unwrap());
            let repeat = dumps[..index].iter().filter(|earlier| earlier["path"] == path).count();
            let raw = dump.remove("raw").map(|_| "--raw");
            let found = if dump["stored"] == "replaced" {
                dump.remove("values");
                listing["dumps"][index].clone()
            } else {
                let mut show = desk.command(&format!("show {run} --json --sequence {sequence} --repeat {repeat}"));
                serde_json::from_str(&Outcome::of(show.arg(path).args(raw)).prints(&[]).stdout).unwrap()
            };
            assert_holds(&found, &dump.into(), &format!("{run} {path}"));
        }
    }
}

fn assert_whole(run: &str, format: &str, ending: &str, expected: &[Value]) {
    let desk = desk();
    let replaced = expected.iter().filter(|dump| dump["stored"] == "replaced").count();
    let mut drops = json!({"bad_name": 1, "bad_tensor": 2, "budget_spent": 300});
    // An export carries on the drops of its tree.
    if format != "recording" {
        drops["replaced"] = 2.into();
    }
    let verified = desk.json(&format!("verify {run}"));
    let whole = json!({"whole": true, "format": format, "ending": ending, "readable_count": expected.len() - replaced});
    assert_holds(&verified, &whole, run);
    assert_eq!(verified["drops"], drops);

    let overview = desk.json(&format!("ls {run} --sequence 0"));
    assert_holds(&overview, &json!({"process": "store_runs", "pid": 1, "first_nan": {"name": "floats"}}), run);
    // The runs were made on one day, and an id is the time in UTC and the process.
    let second = overview["started_ms"].as_u64().unwrap() / 1000 - 20_812 * 86_400;
    assert_eq!(overview["id"], format!("20261225-{:02}{:02}{:02}-1", second / 3600, second / 60 % 60, second % 60));
    let facts = json!({
        "phase": "late \"größe\"\n", "model.path": "tiny.gguf", "model.file.tiny.gguf": "27", "model.backend": "gguf",
        "model.fingerprint": desk.json("model v1/tiny.gguf")["fingerprint"],
    });
    assert_eq!(overview["facts"], facts);
    assert_dumps(&desk, run, expected);
}

/// A tree has one file for each path.
fn tree_dumps() -> Vec<Value> {
    let mut dumps = version_1::dumps(false);
    for index in 0..dumps.len() {
        if dumps[index + 1..].iter().any(|later| later["path"] == dumps[index]["path"]) {
            dumps[index]["stored"] = "replaced".into();
        }
    }
    dumps
}

#[test]
fn the_tree_of_version_1_is_whole() {
    assert_whole("v1/tree", "tree", "clean", &tree_dumps());
}

#[test]
fn the_recording_of_version_1_is_whole() {
    assert_whole("v1/recording", "recording", "clean", &version_1::dumps(true));
}

#[test]
fn the_unclosed_recording_of_version_1_is_whole_with_its_tail() {
    assert_whole("v1/unclosed", "recording", "unclosed", &version_1::dumps(false));
    let desk = Desk::new();
    std::fs::copy(folder("v1").join("unclosed/recording.llmdump"), desk.path("alone")).unwrap();
    assert!(!paths(&desk.json("ls alone -l")).contains(&"inference/5000000000/response/token"));
}

#[test]
fn the_export_of_version_1_is_whole() {
    let mut dumps = tree_dumps();
    dumps.retain(|dump| dump["sequence"] == 0 && dump["stored"] == "data");
    for dump in &mut dumps {
        match dump["dtype"].as_str().unwrap() {
            "i4" | "i2" => dump["dtype"] = "i8".into(),
            "u4" | "u2" => dump["dtype"] = "u8".into(),
            _ => {}
        }
    }
    assert_whole("v1/export.safetensors", "safetensors", "clean", &dumps);
}

fn hash_of(version: &str) -> u64 {
    let mut hash = Xxh3::new();
    for (path, content) in files(&folder(version)).into_iter().filter(|(path, _)| !path.ends_with(".DS_Store")) {
        hash.update(format!("{} {}\n", path.display(), content.len()).as_bytes());
        hash.update(&content);
    }
    hash.digest()
}

#[test]
fn the_files_of_version_1_are_unchanged() {
    assert_eq!(
        hash_of("v1"),
        0x8d96_37ee_7edb_bb71,
        "tests/stored/v1 stands for runs that users keep: restore it, and mend the reader"
    );
}
