//! Other tools' folders: `[[file]]` patterns, and tokens on the command line.

use serde_json::json;

use crate::support::{Desk, paths};

const DESCRIPTION: &str = r#"[[file]]
path = "Result_{step}/layer_{chunk}_out.raw"
kind = "chunk_output"
name = "output"

[[file]]
path = "Result_{step}/{name}.raw"
kind = "response"

[[tensor]]
name = "output"
dtype = "f32"
shape = [1, -1, 2]
token_axis = 1
"#;

/// Two layers over steps of `rows` rows. Each value is `100 * step + 10 * layer` plus its index.
fn folder(rows: &[usize]) -> Desk {
    let desk = Desk::new();
    for (step, rows) in rows.iter().enumerate() {
        for layer in 0..2 {
            let values = (0..2 * rows).flat_map(|index| ((100 * step + 10 * layer + index) as f32).to_le_bytes());
            desk.write(&format!("out/Result_{step}/layer_{layer}_out.raw"), values.collect::<Vec<_>>());
        }
        desk.write(&format!("out/Result_{step}/logits.raw"), [0; 8]);
    }
    desk.write("out/execution_metadata.yaml", "");
    desk.write("d.toml", DESCRIPTION);
    desk
}

#[test]
fn the_first_pattern_that_matches_names_a_file() {
    let desk = folder(&[3, 1]);
    let step =
        |step| ["chunk_0/output", "chunk_1/output", "response/logits"].map(|it| format!("inference/{step}/{it}"));
    assert_eq!(
        paths(&desk.json("ls out -l --describe d.toml --tokens 4,5,6,7 --names -input*")),
        [step(0), step(1)].concat()
    );
    let shown = desk.json("show out 1/chunk_1/output[0,0] --describe d.toml --tokens 4,5,6,7");
    assert_eq!((&shown["values"], &shown["tokens"]["first_position"]), (&json!([110.0, 111.0]), &json!(3)));
}

#[test]
fn wildcards_offsets_and_fixed_numbers_place_files() {
    let desk = Desk::new();
    for file in ["prefill/op7_h0.bin", "prefill/op8_h12.bin", "decode_000/h1_000.dat", "decode_000/h1_001.dat"] {
        desk.write(&format!("out/{file}"), [1, 2]);
    }
    let description = r#"
        file = [
          { path = '.\prefill\*_h{chunk}.bin', chunk_offset = -1, name = "output" },
          { path = "prefill/*_h0.bin", kind = "inputs", name = "embeddings" },
          { path = "decode_{step}/h1_{step}.dat", step_offset = 1, chunk = 0, name = "output" },
          { path = "logits.bin", kind = "response", name = "logits", optional = true },
        ]"#;
    desk.write("out/describe.toml", description);
    let wanted = ["inference/0/embeddings", "inference/0/chunk_11/output", "inference/1/chunk_0/output"];
    assert_eq!(paths(&desk.json("ls out -l")), wanted);
}

#[test]
fn every_released_key_for_other_folders_keeps_its_meaning() {
    let desk = Desk::new();
    for file in ["call_1/a_1.out", "call_1/b_2.out", "call_2/a_1.out", "call_2/b_2.out", "extra.raw"] {
        desk.write(&format!("out/{file}"), [2, 4, 6, 8]);
    }
    desk.write("out/describe.toml", include_str!("../released/describe-files.toml"));
    let show = |dump: &str| desk.json(&format!("show out {dump} --tokens 4/5"));
    assert_eq!(show("0/chunk_0/output")["tokens"]["padding_before"], 1);
    assert_eq!(show("1/chunk_0/output")["tokens"]["padding_after"], 1);
    assert_eq!(show("1/chunk_1/output")["values"], json!([1.0, 2.0, 3.0, 4.0]));
    assert_eq!(show("extra")["path"], "inference/1/chunk_7/extra");
    let verdict = desk.json("diff out out --tokens 4/5 --exact");
    assert_eq!(verdict["logits"]["top1_agreement"], 1.0);
    assert_eq!([&verdict["notes"][0]["code"], &verdict["warnings"][0]["code"]], ["chunks_grouped", "scales_fitted"]);
}

#[test]
fn a_pattern_that_matches_nothing_shows_the_nearest_names() {
    let desk = folder(&[3, 1]);
    desk.write("d.toml", DESCRIPTION.replace("layer_{chunk}_out", "layers_{chunk}_output"));
    let nearest = "matches no file; the nearest names are Result_0/layer_0_out.raw, Result_0/logits.raw";
    desk.run("ls out --describe d.toml").fails(&["[[file]] 1, `Result_{step}/layers_{chunk}_output.raw`", nearest]);
    desk.write("d.toml", DESCRIPTION);
    desk.run("ls . --describe d.toml").fails(&["the nearest names are out/Result_0/layer_0_out.raw"]);
}

#[test]
fn two_files_for_one_dump_are_both_named() {
    let desk = folder(&[3]);
    desk.write("out/Result_00/layer_1_out.raw", [0; 8]);
    desk.run("ls out --describe d.toml")
        .fails(&["Result_0/layer_1_out.raw and Result_00/layer_1_out.raw would both be inference/0/chunk_1/output"]);
}

#[test]
fn a_number_that_is_too_large_is_named_with_its_file() {
    for number in ["9223372036854775808", "20261231180000123456789"] {
        let desk = folder(&[3]);
        desk.write(&format!("out/Result_0/layer_{number}_out.raw"), [0; 8]);
        desk.run("ls out --describe d.toml").fails(&["[[file]] 1", &format!("layer_{number}_out.raw"), "too large"]);
    }
}

#[test]
fn a_folder_with_the_name_of_the_tokens_is_not_taken_for_them() {
    let desk = folder(&[1, 1]);
    desk.write("4/5/notes.txt", "");
    assert_eq!(desk.json("show out 1/input_tokens --describe d.toml --tokens 4/5")["values"], json!([5]));
}

#[test]
fn a_mistake_in_a_pattern_is_named() {
    let desk = folder(&[3]);
    for (right, wrong, complaint) in [
        ("{chunk}", "{layer}", "`{layer}` is not"),
        ("{chunk}", "{chunk", "never closed"),
        ("{chunk}", "{step}{chunk}", "where `{step}` ends"),
        ("Result_{step}/l", "../l", "down to a file"),
        ("Result_{step}/l", "/l", "down to a file"),
        ("Result_{step}/l", "**/l", "`**`"),
        ("name = \"output\"\n\n", "", "[[file]] 1: it needs a name"),
        ("kind = \"response\"", "", "[[file]] 2: it needs a kind"),
        ("kind = \"response\"", "kind = \"response\"\nstep = 1", "either step"),
    ] {
        desk.write("d.toml", DESCRIPTION.replacen(right, wrong, 1));
        desk.run("ls out --describe d.toml").fails(&["d.toml", complaint]);
    }
}

#[test]
fn tokens_are_shared_out_by_the_rows_of_each_step() {
    let patterns = DESCRIPTION.split("[[tensor]]").next().unwrap();
    let padded = format!("{DESCRIPTION}padding = 'right'");
    for (description, rows, tokens, second) in [
        (DESCRIPTION, [2, 3, 1], "[1,2,3,4,5,6]", json!([3, 4, 5])),
        (patterns, [2, 3, 1], "1,2,3,4,5,6", json!([3, 4, 5])),
        (&padded, [8, 1, 1], "1,2,3/4/5", json!([4])),
        (patterns, [8, 1, 1], "1,2,3/4/5", json!([4])),
        (&padded, [4, 4, 4], "1/2,3/4", json!([2, 3])),
        (&padded, [4, 4, 4], "ids.txt", json!([2, 3])),
    ] {
        let desk = folder(&rows);
        desk.write("d.toml", description);
        desk.write("ids.txt", "\u{feff}# from a/b\r\n1 /\r\n2\r\n3 /\r\n4\r\n");
        desk.run(&format!("export out --describe d.toml --tokens {tokens} --to tree --out tree")).prints(&[]);
        assert_eq!(desk.json("show tree 1/input_tokens")["values"], second, "{tokens} for {rows:?}");
    }
}

#[test]
fn tokens_that_do_not_fit_are_refused() {
    let desk = folder(&[4, 4]);
    let refuses =
        |tokens, complaint| desk.run(&format!("ls out --describe d.toml --tokens {tokens}")).fails(&[complaint]);
    refuses("1,2,3", "there are 3, and the run has rows for 8");
    refuses("1/2/3", "for 3 steps, and the run has 2");
    refuses("1,2,3,4/5", "1 are for step 1");
    refuses("1,2/", "list 2: it is empty");
    refuses("//ids", "`//ids` is not a whole number");
    refuses("1,-2", "-2 is no token's id");
    refuses("missing.txt", "neither a file nor a list of ids");
    desk.write("d.toml", format!("{DESCRIPTION}padding = 'right'"));
    refuses("1,2,3", "put `/` between");
    desk.run("export out --describe d.toml --tokens 1,2/3 --to tree --out tree").prints(&[]);
    desk.run("ls tree --tokens 1,2/3").fails(&["input_tokens of its own"]);
}

#[test]
fn neither_padding_nor_a_missing_step_hides_a_miscount() {
    let desk = folder(&[8, 1, 1]);
    desk.write("d.toml", format!("{DESCRIPTION}padding = 'right'"));
    desk.run("ls out --describe d.toml --tokens 1,2,3,4,5").fails(&["put `/` between"]);
    std::fs::remove_dir_all(desk.path("out/Result_1")).unwrap();
    desk.run("ls out --describe d.toml --tokens 1,2,3/5").fails(&["lacks step 1"]);
}

#[test]
fn a_reference_takes_neither_patterns_nor_tokens_that_it_has_no_use_for() {
    let desk = folder(&[3, 1]);
    desk.run("export out --describe d.toml --tokens 4,5,6,7 --to npy --out plain --names output,input*").prints(&[]);
    let verdict = |tokens| desk.run(&format!("diff out plain --exact --describe d.toml --tokens {tokens}"));
    verdict("4,5,6,7").prints(&["Match"]);
    assert!(verdict("4,9,6,7").stdout.contains("position 1"));
}
