//! Raw dumps with a TOML description.

use llmdump::settings::Key;
use llmdump::{Kind, Value};
use serde_json::json;

use crate::support::{Desk, dumper};

const DESCRIPTION: &str = r#"[[tensor]]
name = "output"
dtype = "i16"
shape = [1, -1, 2]
scale = 0.5
zero_point = 1
token_axis = 1
padding = "left"

[[tensor]]
name = "cache_*"
kind = "cache"
dtype = "u8"
shape = [6, 2]
scale = [1, 2]
scale_axis = 1
token_axis = 0
padding = "left"
"#;

/// A prompt of three tokens, left-padded to four, and one step of decoding.
fn npu_run() -> Desk {
    let desk = Desk::new();
    let int16 = |values: &[i16]| values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<_>>();
    desk.write("run/inference/0/input_tokens.txt", "{4, 5, 6}");
    desk.write("run/inference/0/chunk_0/output.bin", int16(&[1, 1, 3, 5, 7, 9, 11, -13]));
    desk.write("run/inference/1/input_tokens.txt", "{7}");
    desk.write("run/inference/1/chunk_0/output.bin", int16(&[21, 23]));
    desk.write("run/inference/1/chunk_0/cache_outputs/cache_k.bin", [3; 12]);
    desk
}

#[test]
fn it_gives_dtype_shape_scale_and_padding() {
    let desk = npu_run();
    desk.write("run/describe.toml", DESCRIPTION);
    let tokens = |axis, first, before| json!({"axis": axis, "first_position": first, "padding_before": before, "padding_after": 0});
    let prompt = desk.json("show run 0/chunk_0/output[0,-1]");
    assert_eq!((&prompt["values"], &prompt["tokens"]), (&json!([5.0, -7.0]), &tokens(1, 0, 1)));
    let decode = desk.json("show run 1/chunk_0/output");
    assert_eq!((&decode["shape"], &decode["tokens"]), (&json!([1, 1, 2]), &tokens(1, 3, 0)));
    let cache = desk.json("show run cache_k[-1]");
    assert_eq!((&cache["values"], &cache["tokens"]), (&json!([3.0, 6.0]), &tokens(0, 0, 2)));

    desk.run("export run --to tree --out typed").prints(&[]);
    assert_eq!(desk.json("show typed 0/chunk_0/output[0,-1]"), prompt);
}

#[test]
fn the_start_of_a_sequence_leaves_out_padding() {
    let desk = Desk::new();
    desk.write("run/inference/0/input_tokens.bin", [0, 0, 4, 5, 0]);
    let rule = "[[tensor]]\nname = '*'\ndtype = 'u8'\ntoken_axis = 0\npadding_before = 2\npadding_after = 1";
    desk.write("run/describe.toml", rule);
    assert_eq!(desk.json("ls run")["sequences"][0]["token_ids"], json!([4, 5]));
}

#[test]
fn it_reads_the_same_however_it_was_saved() {
    let desk = npu_run();
    let listing = |bytes: &[u8]| {
        desk.write("d.toml", bytes);
        desk.json("ls run -l --describe d.toml")
    };
    let clean = listing(DESCRIPTION.as_bytes());
    let windows = format!("\u{feff}{}", DESCRIPTION.replace('\n', "  \r\n"));
    let typed = DESCRIPTION.replace("tensor]", "Tensor]").replace("dtype", "  DType").replace("i16", " INT16 ");
    let typed =
        typed.replace("left", "Left").replace("\"output\"", "\"output.bin \"").replace("zero_point", "zero-point");
    assert_eq!(listing(windows.as_bytes()), clean);
    assert_eq!(listing(&windows.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()), clean);
    assert_eq!(listing(typed.as_bytes()), clean);
}

#[test]
fn one_that_does_not_fit_a_file_is_an_error_in_every_command() {
    let desk = npu_run();
    desk.write("d.toml", DESCRIPTION.replace("[1, -1, 2]", "[1, 5, 2]"));
    for command in ["ls run", "show run 0/chunk_0/output", "verify run", "export run --to npy --out out"] {
        let outcome = desk.run(&format!("{command} --describe d.toml"));
        outcome.fails(&["inference/0/chunk_0/output", "[[tensor]] 1 of d.toml", "takes 20 bytes, but the file has 16"]);
    }
    assert!(!desk.path("out").exists());
}

#[test]
fn the_hash_of_raw_bytes_never_passes_for_statistics() {
    let desk = Desk::new();
    let dumper = dumper(&desk.path("run"), "recording");
    dumper.pin(Key::Data, "summary").unwrap();
    dumper.dump(Kind::Inputs, "x", Value::bytes(&[f32::NAN, 0.0].map(f32::to_le_bytes).concat())).unwrap();
    desk.write("run/describe.toml", "[[tensor]]\nname = 'x'\ndtype = 'f32'\n");
    desk.run("export run --to tree --out copy").prints(&[]);
    for run in ["run", "copy"] {
        assert_eq!(desk.json(&format!("show {run} x"))["statistics"], json!(null));
        assert_eq!(desk.json(&format!("ls {run}"))["undecoded_count"], 1);
    }
}

#[test]
fn a_mistake_in_it_is_named() {
    let desk = npu_run();
    for (right, wrong, complaint) in [
        ("scale = 0.5", "scael = 0.5", "scael"),
        ("scale = 0.5", "scale = 0,5", "line 5"),
        ("scale = 0.5", "scale = \"0.5\"", "without quotes"),
        ("i16", "i17", "dtype `i17`"),
        ("[1, -1, 2]", "[-1, -1, 2]", "only one negative"),
        ("token_axis = 1", "token_axis = 3", "not an axis"),
        ("token_axis = 1", "", "need a token_axis"),
        ("scale_axis = 1", "", "[[tensor]] 2: a list of scales"),
        ("[[tensor]]", "[[tensors]]", "`[[tensor]]`"),
    ] {
        desk.write("d.toml", DESCRIPTION.replace(right, wrong));
        desk.run("ls run --describe d.toml").fails(&["d.toml", complaint]);
    }
    desk.write("d.toml", DESCRIPTION.replace("name = \"", "name = \"x"));
    desk.run("ls run --describe d.toml").prints(&[]).warns("covers no raw dump");
}
