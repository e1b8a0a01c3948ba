//! Trees as scripts and people leave them.

use llmdump::Kind;
use serde_json::json;

use crate::support::{Desk, dumper, paths};

#[test]
fn layers_in_other_folders_and_files_are_read_and_the_rest_are_named() {
    let desk = Desk::new();
    desk.write("run/inference/0/layer_0/output.raw", [1, 2]);
    desk.write("run/inference/0/layers_1/output.bin", [3, 4]);
    for unread in ["inference/0/layers_1/output.raw", "inference/0/layer_2/output.pt", "inference/x.npy", "layer_3/x"] {
        desk.write(&format!("run/{unread}"), [9]);
    }
    desk.write("run/README.md", "notes");
    let listing = desk.json("ls run -l");
    assert_eq!(paths(&listing), ["inference/0/chunk_0/output", "inference/0/chunk_1/output"]);
    let listed = ["inference/0/layer_2/output.pt", "inference/0/layers_1/output.raw", "inference/x.npy", "layer_3"];
    assert_eq!(listing["unread_files"], json!({"count": 4, "listed": listed}));
    assert_eq!(desk.json("show run chunk_1/output")["values"], json!([3, 4]));
    for command in ["ls", "verify"] {
        desk.run(&format!("{command} run")).prints(&["4 files (inference/0/layer_2/output.pt, "]);
    }

    desk.write("grouped/inference/0/chunk_0/output.bin", [1]);
    desk.write("grouped/inference/0/layer_1/output.bin", [2]);
    assert_eq!(paths(&desk.json("ls grouped -l")), ["inference/0/layer_1/output", "inference/0/chunk_0/output"]);
    desk.write("pickled/inference/0/chunk_0/output.pt", [1]);
    desk.run("verify pickled").fails(&["holds no dumps, only 1 file (inference/0/chunk_0/output.pt)"]);
}

#[test]
fn what_macos_leaves_is_no_damage_and_no_dump() {
    let desk = Desk::with_sample("tree");
    desk.write("plain/prompt/text.txt", "Hello");
    for run in ["run", "plain"] {
        for litter in [".DS_Store", "._prompt", "prompt/.DS_Store", "prompt/._text.txt", "inference/0/._x.npy"] {
            desk.write(&format!("{run}/{litter}"), "\0\x05\x16\x07");
        }
    }
    for (run, count) in [("run", 13), ("plain", 1)] {
        let found = desk.json(&format!("verify {run}"));
        assert_eq!([&found["readable_count"], &found["unread_files"]["count"]], [count, 0]);
    }
    desk.write("out/.DS_Store", "");
    desk.run("export run --to tree --out out").prints(&["13 dumps"]);
}

#[test]
fn tokens_read_as_a_list_however_they_were_printed_and_other_text_stays_text() {
    let desk = Desk::new();
    desk.write("reference/inference/0/input_tokens.txt", "{1, 2}");
    for text in ["1 3", "{1.0, 3.}", "1,3", "1\n3\n", "1.000000e+00\n3.000000e+00\n", "[1, 3]", "tensor([[1, 3]])"] {
        for name in ["inference/0/input_tokens", "inference/0/earlier_tokens", "prompt/text"] {
            desk.write(&format!("run/{name}.txt"), text);
        }
        for name in ["input_tokens", "earlier_tokens"] {
            let shown = desk.json(&format!("show run {name}"));
            assert_eq!([&shown["form"], &shown["values"]], [&json!("list"), &json!([1, 3])], "{text:?}");
        }
        // Numbers in braces are how the library writes any list.
        assert_eq!(desk.json("show run text")["text"], json!(Some(text).filter(|text| !text.starts_with('{'))));
        assert!(desk.run("diff run reference").stdout.contains("prompts"), "{text:?}");
    }
    desk.write("run/prompt/tokens.txt", "Hello world");
    assert_eq!(desk.json("show run prompt/tokens")["form"], "text");

    let own = dumper(&desk.path("own"), "recording");
    own.dump(Kind::Inputs, "input_tokens", "[1, 3]").unwrap();
    own.close().unwrap();
    assert_eq!(desk.json("show own input_tokens")["values"], json!([1, 3]));
}

#[test]
fn a_list_of_tokens_that_cannot_be_read_is_an_error_that_names_the_file() {
    let desk = Desk::new();
    desk.write("reference/inference/0/input_tokens.txt", "{1, 2}");
    for (text, cause) in [("1\ntwo", "line 2: `two` is not a whole number"), ("{1, 2.5}", "`2.5`"), ("", "empty")] {
        desk.write("run/inference/0/input_tokens.txt", text);
        for line in ["diff run reference", "diff reference run"] {
            desk.run(line).fails(&["run/inference/0/input_tokens.txt", cause]);
        }
        let verified = desk.run("verify run");
        assert!(verified.code == 1 && verified.stdout.contains(cause), "{verified:?}");
        desk.run("ls run").prints(&["1 dump cannot be read"]);
    }
}
