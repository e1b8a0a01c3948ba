use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use llmdump::{Kind, Tensor, Value};
use serde_json::json;

use crate::support::{Desk, FORMATS, dumper, files, paths};

#[test]
fn a_recording_exports_to_the_tree_that_the_library_would_write() {
    let (tree, recording) = (Desk::with_sample("tree"), Desk::with_sample("recording"));
    recording.run("export run --to tree --out copy").prints(&["13 dumps"]);
    let [mut written, mut exported] = [files(&tree.path("run")), files(&recording.path("copy"))];
    for files in [&mut written, &mut exported] {
        // Only the first line, with the run's id, differs.
        let index = files.get_mut(Path::new("meta/index.jsonl")).unwrap();
        index.drain(..index.iter().position(|&byte| byte == b'\n').unwrap());
    }
    assert_eq!(exported, written);
}

#[test]
fn safetensors_read_back_as_the_run_that_they_came_from() {
    let desk = Desk::with_sample("recording");
    desk.run("export run --to safetensors --out raw.safetensors --raw").prints(&[]);
    desk.run("export run --to safetensors --out real.safetensors").prints(&[]);
    let original = desk.json("ls run -l");
    for file in ["raw.safetensors", "real.safetensors"] {
        let copy = desk.json(&format!("ls {file} -l"));
        assert_eq!(paths(&copy), paths(&original));
        for key in ["id", "facts", "ending", "first_nan"] {
            assert_eq!(copy[key], original[key]);
        }
        for path in paths(&original) {
            let [before, after] = ["run", file].map(|run| desk.json(&format!("show {run} {path}")));
            for key in ["values", "shape", "tokens", "context", "form"] {
                assert_eq!(before[key], after[key], "{file} {path} {key}");
            }
        }
    }
    let dtypes =
        ["raw", "real"].map(|file| desk.json(&format!("show {file}.safetensors keys --step 0"))["dtype"].clone());
    assert_eq!(dtypes, ["i16", "f32"]);
}

#[test]
fn npy_is_a_plain_tree_of_real_values_or_one_file() {
    let desk = Desk::with_sample("recording");
    desk.run("export run --to npy --out arrays --steps 1").prints(&["6 dumps"]);
    assert_eq!(desk.json("show arrays keys[0,2]")["values"], json!([0.0, 1.0, 2.0, 3.0]));
    desk.run("export run 1/chunk_0/output --to npy --out one.npy").prints(&["1 dump "]);
    assert_eq!(
        fs::read(desk.path("one.npy")).unwrap(),
        fs::read(desk.path("arrays/inference/1/chunk_0/output.npy")).unwrap()
    );
    desk.run("export run output --to npy --out four.npy").fails(&["4 match"]);
}

#[test]
fn one_name_in_two_forms_stays_two_dumps() {
    for format in FORMATS {
        let desk = Desk::new();
        let dumper = dumper(&desk.path("run"), format);
        dumper.dump(Kind::Inputs, "x", Tensor::new(&[1.5f32], &[1])).unwrap();
        dumper.dump(Kind::Inputs, "x", Value::bytes(&[7])).unwrap();
        desk.run("show run x").fails(&["add .npy, .bin or .txt"]);
        assert_eq!(desk.json("show run x.bin")["values"], json!([7]));
        for target in ["tree", "npy", "safetensors"] {
            desk.run(&format!("export run --to {target} --out {target}")).prints(&["2 dumps"]);
            assert_eq!(desk.json(&format!("verify {target}"))["readable_count"], 2);
        }
    }
}

#[test]
fn a_replaced_dump_is_counted_once_and_not_as_damage() {
    let desk = Desk::new();
    let dumper = dumper(&desk.path("run"), "tree");
    dumper.dump(Kind::Inputs, "kept", 1).unwrap();
    dumper.dump(Kind::Inputs, "x", 2).unwrap();
    dumper.next_sequence();
    dumper.dump(Kind::Inputs, "x", 3).unwrap();
    let report = desk.json("export run --sequence 0 --to tree --out copy");
    assert_eq!([&report["exported_count"], &report["replaced_count"], &report["problems"]["count"]], [1, 1, 0]);
    assert_eq!(desk.json("verify copy")["drops"], json!({"replaced": 1}));
}

#[test]
fn an_export_is_private_and_overwrites_nothing() {
    let desk = Desk::with_sample("tree");
    desk.write("taken/notes", "mine");
    for target in ["tree", "npy", "safetensors"] {
        desk.run(&format!("export run --to {target} --out taken")).fails(&["never overwrites"]);
        desk.run(&format!("export run --to {target} --out taken/notes")).fails(&["never overwrites"]);
        desk.run(&format!("export run --to {target} --out new/{target}")).prints(&[]);
        assert_eq!(desk.path("new").join(target).metadata().unwrap().permissions().mode() & 0o077, 0);
    }
    assert_eq!(files(&desk.path("taken")).into_values().collect::<Vec<_>>(), [b"mine"]);
    assert_eq!(fs::read_dir(desk.path("new")).unwrap().count(), 3);
    fs::create_dir(desk.path("empty")).unwrap();
    desk.run("export run --to tree --out empty").prints(&[]);
    desk.run("verify empty").prints(&["13 dumps"]);
}

#[test]
fn no_name_in_a_run_leads_out_of_it_or_out_of_the_export() {
    let desk = Desk::new();
    desk.write("secret.bin", "secret");
    desk.write("run/prompt/fine.bin", "public");
    std::os::unix::fs::symlink(desk.path("secret.bin"), desk.path("run/prompt/link.bin")).unwrap();
    desk.write("private/secret.bin", "secret");
    std::os::unix::fs::symlink(desk.path("private"), desk.path("run/outside")).unwrap();
    let absolute = desk.path("secret.bin").display().to_string();
    let lines = [
        ("fine", "prompt/fine.bin"),
        ("up", "../secret.bin"),
        ("root", &absolute),
        ("link", "prompt/link.bin"),
        ("folder", "outside/secret.bin"),
        ("../../../escaped", "prompt/other.bin"),
    ];
    desk.write("run/prompt/other.bin", "public");
    let lines = lines.map(|(name, file)| {
        json!({"dump": name, "kind": "prompt", "form": "bytes", "dtype": "u8", "shape": [6], "file": file, "bytes": 6}).to_string()
    });
    desk.write("run/meta/index.jsonl", format!("{{\"llmdump\":\"tree\",\"version\":1}}\n{}\n", lines.join("\n")));
    for target in ["tree", "npy"] {
        desk.run(&format!("export run --to {target} --out out/{target}")).prints(&["1 dump "]).warns("would leave");
    }
    let everything = files(&desk.path(""));
    assert!(!everything.keys().any(|path| path.to_str().unwrap().contains("escaped")));
    assert!(!files(&desk.path("out")).values().any(|content| content.ends_with(b"secret")));
}

#[test]
fn an_export_says_its_size_first_and_refuses_what_the_disk_cannot_hold() {
    let desk = Desk::new();
    let dumper = dumper(&desk.path("run"), "recording");
    dumper.dump(Kind::Inputs, "x", Tensor::from_bytes(llmdump::DType::BF16, &vec![0; 2 << 20], &[1 << 20])).unwrap();
    dumper.close().unwrap();
    desk.run("export run --to npy --out npy").warns("1 dump will take about 4.0 MiB");
    desk.run("export run --to safetensors --out file").warns("1 dump will take about 2.0 MiB");

    // Only an index is needed to claim 32,000 dumps of 16 GiB.
    let line = |step| {
        let (file, shape) = (format!("{step}.bin"), [16u64 << 30]);
        let dump = serde_json::json!({"dump": "x", "kind": "inputs", "step": step, "form": "bytes", "dtype": "u8", "shape": shape, "file": file});
        format!("{dump}\n")
    };
    desk.write(
        "huge/meta/index.jsonl",
        "{\"llmdump\":\"tree\",\"version\":1}\n".to_owned() + &(0..32_000).map(line).collect::<String>(),
    );
    desk.run("export huge --to tree --out copy").fails(&["will take about 500.0 TiB, and the disk has", "--steps"]);
    assert!(!desk.path("copy").exists());
}
