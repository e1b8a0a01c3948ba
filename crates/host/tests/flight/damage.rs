//! What is missing from a run in parts is named, and costs no other part.

use std::fs;

use llmdump_host::inspect::verify;
use llmdump_host::run::Run;

use crate::model::*;

fn closed_run(format: &str) -> (Model, Vec<std::path::PathBuf>) {
    let model = Model::new(format, "1M");
    model.generate(0, 0..200);
    model.dumper.close().unwrap();
    let number = |path: &std::path::PathBuf| path.to_str().unwrap().rsplit_once("steps-")?.1.parse::<u64>().ok();
    let mut parts: Vec<_> =
        model.folder.join("kept.llmdump").read_dir().unwrap().map(|it| it.unwrap().path()).collect();
    parts.retain(|part| number(part).is_some());
    parts.sort_by_key(number);
    (model, parts)
}

fn problems(model: &Model) -> Vec<String> {
    let listed = verify(&model.open(), None).unwrap().problems.listed;
    listed.iter().map(|problem| format!("{}: {}", problem.place, problem.what)).collect()
}

#[test]
fn a_part_is_a_run_by_itself() {
    for format in FORMATS {
        let (model, parts) = closed_run(format);
        let alone = model.audit(&Run::open(&parts[0], None).unwrap(), 0);
        assert!(alone.outputs == alone.inputs && model.audit(&model.open(), 0).outputs.starts_with(&alone.outputs));
    }
}

#[test]
fn parts_that_are_missing_are_named() {
    for format in FORMATS {
        let (model, parts) = closed_run(format);
        fs::remove_dir_all(&parts[2]).unwrap();
        let name = parts[2].file_name().unwrap().display();
        assert_eq!(problems(&model), [format!("kept.llmdump/{name}: it is missing")]);
        fs::remove_dir_all(model.folder.join("kept.llmdump/tokens-0")).unwrap();
        assert!(problems(&model)[1].ends_with("the tokens of the steps that were given up are missing"));
        fs::remove_dir_all(model.folder.join("kept.llmdump")).unwrap();
        let error = Run::open(&model.folder, None).err().unwrap();
        assert!(format!("{error:#}").contains("version 2, and its steps are in the folder kept.llmdump"));
    }
}

#[test]
fn a_closed_run_that_lacks_its_newest_part_is_not_whole() {
    let (model, parts) = closed_run("recording");
    fs::remove_dir_all(parts.last().unwrap()).unwrap();
    assert_eq!(problems(&model).len(), 1);
}

#[test]
fn a_flipped_bit_among_the_tokens_is_never_read_as_a_token() {
    let (model, _) = closed_run("recording");
    let path = model.folder.join("kept.llmdump/tokens-0/recording.llmdump");
    let mut bytes = fs::read(&path).unwrap();
    let second_pack = memchr::memmem::find_iter(&bytes, "packed").nth(1).unwrap();
    bytes[second_pack + 60] ^= 4;
    fs::write(&path, bytes).unwrap();
    assert!(model.audit(&model.open(), 0).inputs.len() < 200 && problems(&model)[0].contains("checksum"));
}
