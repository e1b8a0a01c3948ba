//! Trees with and without an index, and exported safetensors files. The first byte chooses which.

#![no_main]

use std::fs;

use libfuzzer_sys::fuzz_target;
use llmdump::{DType, Form, Kind, Tensor, Value};
use llmdump_fuzz::folder::Folder;
use llmdump_fuzz::script::{self, Script, noise};
use llmdump_fuzz::{join, reading, seed, split};
use llmdump_host::export::{Format, Request, export};
use serde_json::json;

const AS_CALLS: u8 = b'c';
const TREE: u8 = b't';
const BEFORE_ANOTHER_RUN: u8 = b'n';
const PLAIN_TREE: u8 = b'p';
const SAFETENSORS: u8 = b's';

// As in docs/formats.md.
const INDEX: &str = "meta/index.jsonl";
const DROPS: &str = "meta/drops.json";

/// The files that the parts of a tree's input go to.
const FILES: [&str; 5] = [INDEX, DROPS, "inference/0/x.npy", "inference/0/x.txt", "inference/0/x.bin"];

fuzz_target!(init: seed(seeds), |input: &[u8]| {
    match input {
        [AS_CALLS, calls @ ..] => script::check_round_trip(calls, "tree"),
        [mode @ (TREE | BEFORE_ANOTHER_RUN), files @ ..] => read_tree(*mode, files),
        [PLAIN_TREE, rest @ ..] => read_plain_tree(rest),
        [SAFETENSORS, rest @ ..] => read_safetensors(rest),
        _ => {}
    }
});

fn read_tree(mode: u8, files: &[u8]) {
    let folder = Folder::default();
    FILES.iter().zip(split::<5>(files)).for_each(|(name, content)| drop(folder.write(name, content)));
    if mode == BEFORE_ANOTHER_RUN {
        folder.check_next_run_keeps_everything("tree");
    } else if let Ok(run) = reading::open(folder.path()) {
        reading::check(&run);
    }
}

/// One file, after its name.
fn read_plain_tree(input: &[u8]) {
    let [name, content] = split(input);
    let is_plain = |name: &&str| !name.contains('\0') && name.split('/').all(|part| !matches!(part, "" | "." | ".."));
    let Some(name) = str::from_utf8(name).ok().filter(|name| name.len() < 200).filter(is_plain) else { return };
    let folder = Folder::default();
    folder.write(&format!("inference/{name}"), content);
    let run = reading::open(folder.path()).unwrap();
    reading::check(&run);
    let [dump] = run.dumps() else { return };
    let Some(loaded) = run.load(dump).ok().filter(|_| dump.form == Form::Tensor) else { return };
    let out = folder.path().join("copy/prompt/x.npy");
    export(
        &run,
        &Request { sequence: None, filter: Default::default(), dump: None, format: Format::Npy, out, raw: false },
    )
    .unwrap();
    let copy = reading::open(&folder.path().join("copy")).unwrap();
    let copied = copy.load(&copy.dumps()[0]).unwrap();
    assert_eq!((copied.details().info(), copied.bytes()), (loaded.details().info(), loaded.bytes()));
}

/// The header's length comes first in the file, and is kept right unless the input says otherwise.
fn read_safetensors(input: &[u8]) {
    let [header, data, length] = split(input);
    let length = length.first_chunk().copied().unwrap_or((header.len() as u64).to_le_bytes());
    let folder = Folder::default();
    if let Ok(run) = reading::open(&folder.write("run", &[&length, header, data].concat())) {
        reading::check(&run);
    }
}

fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    let mut add = |mode: u8, parts: &[&[u8]]| seeds.push([vec![mode], join(parts)].concat());
    let dtypes = ["f32", "f16", "bf16", "f64", "f8e4m3", "i64", "u8", "i4", "bool", "u16"];
    for (number, dtype) in (0..).zip(dtypes.map(|name| name.parse::<DType>().unwrap())) {
        let [index, drops, npy, text, raw] = small_tree(dtype);
        add(if number == 0 { BEFORE_ANOTHER_RUN } else { TREE }, &[&index, &drops, &npy, &text, &raw]);
        add(PLAIN_TREE, &[b"0/chunk_1/cache_outputs/x.npy", &npy]);
        add(PLAIN_TREE, &[b"0/response/x.txt", &text]);
        let metadata = json!({"llmdump.index": String::from_utf8(index).unwrap(), "llmdump.drops": r#"{"io":1}"#});
        let header = json!({"__metadata__": metadata, FILES[4]: {"dtype": "U8", "shape": [raw.len()], "data_offsets": [0, raw.len()]}});
        add(SAFETENSORS, &[header.to_string().as_bytes(), &raw]);
    }
    for number in 0..30 {
        let (calls, folder) = (noise(number, 20), Folder::default());
        Script::play(&calls, &folder, "tree").close();
        add(TREE, &[&folder.read(INDEX), folder.read(DROPS).trim_ascii()]);
        add(AS_CALLS, &[&calls]);
    }
    seeds
}

/// The [`FILES`] of a run that has a tensor and a list of `dtype`.
fn small_tree(dtype: DType) -> [Vec<u8>; 5] {
    let (folder, data) = (Folder::default(), noise(1, dtype.block().unwrap().1));
    let (dumper, tensor) = (folder.dumper("tree"), Tensor::from_bytes(dtype, &data, &[2, 4]).unwrap());
    dumper.dump(Kind::Inputs, "x", Value::bytes(&data)).unwrap();
    dumper.dump(Kind::Inputs, "x", tensor).unwrap();
    dumper.dump(Kind::Inputs, "x", Value::with_form(Form::List, tensor)).unwrap();
    dumper.close().unwrap();
    let mut files = FILES.map(|name| fs::read(folder.path().join(name)).unwrap_or_default());
    files[1] = files[1].trim_ascii().to_vec();
    files
}
