//! Input that cannot be compared is said to be so, and is never a match.

use std::fs;

use llmdump::{Kind, Tensor, TokenAxis};

use crate::model::*;
use crate::support::dumper;
use crate::{codes, diff, first, mentions};

#[test]
fn runs_with_nothing_in_common() {
    let desk = with_reference();
    desk.write("other/inference/0/input_tokens.txt", "{100, 101}");
    desk.write("other/inference/0/chunk_0/hidden.npy", npy(&[1.0; 4], &[2, 2]));
    fs::create_dir_all(desk.path("empty/inference")).unwrap();
    for flags in ["", " --exact"] {
        let report = diff(&desk, &format!("other reference{flags}"), "inconclusive");
        mentions(&report["reasons"], "nothing was compared");
        mentions(&report["unmatched"], "hidden");
        mentions(&diff(&desk, &format!("empty reference{flags}"), "inconclusive")["reasons"], "the run is empty");
    }
    desk.run("diff missing reference").fails(&["missing"]);
}

#[test]
fn other_prompts() {
    let mut run = healthy(EXACT);
    run.tokens[3] = 7;
    let desk = desk_with(&run);
    mentions(&diff(&desk, "run reference", "inconclusive")["reasons"], "different prompts, from position 3");
    mentions(&diff(&desk, "reference reference --baseline run", "match")["warnings"], "the baseline covers 21 of 70");
}

#[test]
fn shapes_that_cannot_be_aligned() {
    let desk = with_reference();
    healthy(EXACT).save_plain(&desk, "run", &STEPS);
    desk.write("run/inference/0/chunk_2/output.npy", npy(&[1.0; 8 * 64], &[8, 64]));
    mentions(&diff(&desk, "run reference", "inconclusive")["reasons"], "[8, 64] and [1, 8, 128] cannot be aligned");
}

#[test]
fn a_torn_run_is_no_match_but_still_shows_its_fault() {
    let desk = with_reference();
    healthy(EXACT).save_plain(&desk, "run", &STEPS);
    trace(EXACT, 1, scale(2.0)).save_plain(&desk, "faulty", &STEPS);
    for run in ["run", "faulty"] {
        let file = desk.path(&format!("{run}/inference/2/chunk_3/output.npy"));
        fs::write(&file, &fs::read(&file).unwrap()[..200]).unwrap();
    }
    mentions(&diff(&desk, "run reference", "inconclusive")["reasons"], "inference/2/chunk_3/output");
    let report = diff(&desk, "faulty reference", "diverged");
    assert_eq!(first(&report).1, Some(1));
    mentions(&report["warnings"], "torn");
}

#[test]
fn a_reference_that_holds_nan() {
    let desk = desk_with(&healthy(EXACT));
    trace(EXACT, 2, |_, update| update[0] = f32::NAN).save(&desk, "nan");
    for arguments in ["run nan", "nan nan"] {
        mentions(
            &diff(&desk, arguments, "inconclusive")["reasons"],
            "reference itself holds NaN, first in step 0, chunk 2",
        );
    }
}

#[test]
fn extreme_values_positions_and_chunks() {
    let desk = with_reference();
    trace(EXACT, 2, |_, update| update.fill(f32::MAX)).save(&desk, "huge");
    assert_eq!(first(&diff(&desk, "huge reference --html huge.html", "diverged")).1, Some(2));

    let dumper = dumper(&desk.path("far"), "tree");
    for (chunk, position) in [(0, 0), (u64::MAX >> 1, u64::MAX - 1), (u64::MAX, 9)] {
        dumper.set_position(chunk, chunk);
        let tensor = Tensor::new(&[1.0f32; 8], &[4, 2]).unwrap().with_tokens(TokenAxis::new(0, position));
        dumper.dump(Kind::ChunkOutput, "output", tensor).unwrap();
        dumper.dump(Kind::Cache, "k", Tensor::new(&[0f32; 0], &[2, 0])).unwrap();
    }
    dumper.close().unwrap();
    diff(&desk, "far far --html far.html", "match");
    desk.write("map.toml", "layers_per_chunk = 1");
    diff(&desk, "far far --map map.toml", "match");
    diff(&desk, "far reference", "inconclusive");
}

#[test]
fn a_mapping_with_a_mistake_says_where() {
    let desk = desk_with(&healthy(EXACT));
    for (text, part) in
        [("layers = 5", "layers_per_chunk"), ("layers_per_chunk = 0", "above 0"), ("\n[names\n", "line 2")]
    {
        desk.write("map.toml", text);
        desk.run("diff run reference --map map.toml").fails(&["map.toml", part]);
    }
    desk.write("map.toml", "interleaved = ['hiden']\n[names]\nhiden = 'output'\nembeddings = 'Embeddings'");
    let warnings = &diff(&desk, "run reference --map map.toml", "match")["warnings"];
    assert_eq!(codes(warnings), ["unknown_name"; 2]);
    mentions(warnings, "`hiden`, which the run");
    mentions(warnings, "`Embeddings`, which the reference");
}
