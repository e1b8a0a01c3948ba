//! What users write about tensors: descriptions of folders and raw dumps, slices, mappings and a model's metadata.

#![no_main]

use std::collections::BTreeSet;
use std::fs;

use libfuzzer_sys::fuzz_target;
use llmdump::model::Metadata;
use llmdump::{DType, Scalar, TensorInfo};
use llmdump_fuzz::folder::Folder;
use llmdump_fuzz::script::noise;
use llmdump_fuzz::{reading, split};
use llmdump_host::compare::Mapping;
use llmdump_host::inspect::Slice;
use llmdump_host::run::values::Values;
use llmdump_host::run::{Dump, Reading, Run};

fuzz_target!(|input: &[u8]| {
    if let Some(slice) = input.strip_prefix(b"slice ") {
        check_slice(&String::from_utf8_lossy(slice));
    } else if let Some(patterns) = input.strip_prefix(b"patterns ") {
        check_patterns(patterns);
    } else if let Some(mapping) = input.strip_prefix(b"mapping ") {
        _ = Mapping::read(&Folder::default().write("mapping.toml", mapping));
    } else if let Some(metadata) = input.strip_prefix(b"metadata ") {
        let metadata = Metadata::read(Folder::default().write("model.meta", metadata));
        _ = metadata.map(|metadata| (metadata.device(), metadata.inputs()));
    } else {
        check_description(input);
    }
});

/// The description, the text of the first step's tokens, and the raw files' length.
fn check_description(input: &[u8]) {
    let [description, tokens, length] = split(input);
    let length = length.first_chunk().map_or(144, |length| usize::from(u16::from_le_bytes(*length)) % 1000);
    let folder = Folder::default();
    folder.write("describe.toml", description);
    // Most inputs are no description, and need no run to show that.
    if reading::open(folder.path()).is_err_and(|error| error.to_string().contains("describe.toml")) {
        return;
    }
    folder.write("inference/0/input_tokens.txt", tokens);
    for name in ["1/input_tokens", "0/chunk_0/output", "1/chunk_0/cache_outputs/k", "1/response/logits"] {
        folder.write(&format!("inference/{name}.bin"), &noise(0, length));
    }
    match reading::open(folder.path()) {
        Ok(run) => check_run(&run),
        Err(error) => assert!(format!("{error:#}").contains("file"), "only a pattern can refuse it: {error:#}"),
    }
}

/// The description, the files' names on a line each, and what `--tokens` is given.
fn check_patterns(input: &[u8]) {
    let [description, names, tokens] = split(input);
    let (folder, names) = (Folder::default(), String::from_utf8_lossy(names));
    let is_plain = |part: &str| (1..100).contains(&part.len()) && !part.contains('\0') && !part.starts_with('.');
    let mut files = 0;
    for name in names.lines().filter(|name| name.split('/').all(is_plain)).take(8) {
        let path = folder.path().join("run").join(name);
        // One name may be the folder of another.
        let written = fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, noise(0, 8 << files)));
        files += usize::from(written.is_ok());
    }
    let (description, tokens_file) = (folder.write("describe.toml", description), folder.write("tokens", tokens));
    let tokens = tokens_file.to_str().filter(|_| !tokens.is_empty());
    let reading = Reading { description: Some(&description), tokens, ..Reading::default() };
    let Ok(run) = Run::open_with(&folder.path().join("run"), reading) else { return };
    let of_files = run.dumps().iter().filter(|dump| tokens.is_none() || run.name(dump) != "input_tokens");
    assert!(of_files.count() <= files, "a file is at most one dump");
    let slots: BTreeSet<_> = run.dumps().iter().map(Dump::slot).collect();
    assert_eq!(slots.len(), run.dumps().len(), "no dump has two files");
    reading::check(&run);
}

fn check_run(run: &Run) {
    for dump in run.dumps() {
        assert_eq!(run.describe(dump).is_ok(), run.load(dump).is_ok(), "what fits also loads");
    }
    reading::check(run);
}

/// Each element holds its own index, so a view shows where it took its values from.
fn check_slice(text: &str) {
    for shape in [&[][..], &[7], &[3, 0, 2], &[2, 5, 1, 4]] {
        let Ok(slice) = Slice::parse(text, shape) else { continue };
        let info = TensorInfo::new(DType::U8, shape).unwrap();
        let values = Values { info, bytes: Vec::from_iter(0..info.elements() as u8).into() };
        let view = slice.view(&values).unwrap();
        for position in 0..view.info().elements() {
            let index = slice.locate(position).iter().zip(shape).fold(0, |index, (along, size)| index * size + along);
            assert_eq!(view.get(position), Some(Scalar::UInt(index as u64)));
        }
    }
}
