//! Names that could be taken for each other, and those that a mapping leaves out.

use llmdump::{Kind, Tensor};
use serde_json::json;

use crate::model::*;
use crate::support::{Desk, dumper};
use crate::{diff, first};

#[test]
fn logits_in_every_chunk_and_a_name_in_two_forms_stay_apart() {
    let desk = Desk::new();
    for (name, faulty) in [("reference", LAYERS), ("run", 2)] {
        healthy(EXACT).dump(&dumper(&desk.path(name), "tree"), &STEPS, |dumper, layer, _| {
            let router = Random(layer as u64 + if layer == faulty { 100 } else { 0 }).values(8);
            dumper.dump(Kind::ChunkOutput, "logits", Tensor::new(&router, &[8])).unwrap();
            dumper.dump(Kind::ChunkOutput, "state", "ready").unwrap();
            dumper.dump(Kind::ChunkOutput, "state", llmdump::Value::bytes(&[1, 2])).unwrap();
        });
    }
    diff(&desk, "reference reference --exact", "match");
    assert_eq!(first(&diff(&desk, "run reference --exact", "diverged")), (0, Some(2), "logits"));
}

#[test]
fn a_name_is_given_to_one_dump_only() {
    let (desk, right) = (with_reference(), healthy(EXACT));
    trace(EXACT, 0, scale(3.0)).dump(&dumper(&desk.path("run"), "tree"), &STEPS, |dumper, layer, span| {
        dumper.dump(Kind::ChunkOutput, "hidden", right.tensor(layer + 1, span)).unwrap();
    });
    desk.write("map.toml", "[names]\nhidden = 'output'");
    desk.run("diff run reference --map map.toml").fails(&["chunk_0/hidden", "rename or ignore"]);
    desk.write("map.toml", "ignore = ['output']\n[names]\nhidden = 'output'");
    assert_eq!(diff(&desk, "run reference --map map.toml --exact", "match")["compared"]["layer_count"], LAYERS);
}

#[test]
fn every_released_key_of_a_mapping_keeps_its_meaning() {
    let desk = Desk::new();
    desk.write("reference/inference/0/chunk_0/output.npy", npy(&[9.0; 8], &[8]));
    desk.write("reference/inference/0/chunk_1/output.npy", npy(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0], &[8]));
    desk.write("run/inference/0/chunk_0/hidden.npy", npy(&[1.0, 3.0, 2.0, 4.0, 5.0, 7.0, 6.0, 8.0], &[8]));
    desk.write("reference/inference/0/debug_note.txt", "one");
    desk.write("run/inference/0/debug_note.txt", "another");
    desk.write("map.toml", include_str!("../released/map.toml"));
    assert_eq!(diff(&desk, "run reference --map map.toml --exact", "match")["compared"]["dump_count"], 1);
}

#[test]
fn ignore_takes_the_globs_of_the_other_commands() {
    let desk = Desk::new();
    for (run, value) in [("a", 1.0), ("b", 2.0)] {
        desk.write(&format!("{run}/inference/0/chunk_0/output.npy"), npy(&[1.0], &[1]));
        desk.write(&format!("{run}/inference/0/chunk_0/debug_1_x.npy"), npy(&[value], &[1]));
    }
    for (ignore, verdict) in
        [("['*_x']", "match"), ("'debug_?_x, y'", "match"), ("['d*', '-*x']", "diverged"), ("[]", "diverged")]
    {
        desk.write("map.toml", format!("ignore = {ignore}"));
        assert_eq!(diff(&desk, "a b --exact --map map.toml", verdict)["unmatched"], json!([]));
    }
}
