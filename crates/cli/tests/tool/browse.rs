//! `ls`, `show` and `model`, and how the tool treats a terminal.

use std::process::Stdio;

use llmdump::settings::Key;
use llmdump::{DType, Kind, Quantization, Tensor, TokenAxis};
use serde_json::json;

use crate::support::{Desk, FORMATS, Outcome, dumper, paths, sample};

#[test]
fn the_overview_names_the_model_the_ending_and_the_first_nan() {
    for format in FORMATS {
        let desk = Desk::with_sample(format);
        desk.run("ls run").prints(&[format, "tiny.gguf", "2 (0-1)", "clean", "inference/1/chunk_1/output (1 of 6"]);
        let overview = desk.json("ls run");
        assert_eq!((&overview["dump_count"], &overview["ending"]), (&json!(13), &json!("clean")));
        assert_eq!(overview["pid"], std::process::id());
    }
}

#[test]
fn a_live_run_shows_its_drops_and_its_last_dump() {
    for format in FORMATS {
        let desk = Desk::new();
        let live = sample(&desk.path("run"), format);
        live.dump(Kind::Inputs, "../out", 1).unwrap_err();
        desk.run("ls run").prints(&["1 bad_name", "still running; the last dump is inference/1/response/token"]);
        desk.run("verify run").prints(&["whole: 13 dumps", "did not end cleanly"]);
    }
}

#[test]
fn a_mask_is_no_fault_but_an_overflow_before_the_nan_is_named() {
    for (format, data) in [("tree", "full"), ("recording", "full"), ("tree", "summary"), ("recording", "nan")] {
        let desk = Desk::new();
        let dumper = dumper(&desk.path("run"), format);
        dumper.pin(Key::Data, data).unwrap();
        for (name, value) in
            [("mask", f32::NEG_INFINITY), ("sum", f32::INFINITY), ("ratio", f32::NAN), ("next", f32::NAN)]
        {
            dumper.dump(Kind::Inputs, name, Tensor::new(&[1.0, value], &[2])).unwrap();
        }
        let overview = desk.json("ls run");
        assert_eq!([&overview["first_positive_infinity"]["name"], &overview["first_nan"]["name"]], ["sum", "ratio"]);
    }
}

#[test]
fn a_nan_that_a_cache_keeps_from_an_earlier_prompt_is_found() {
    for format in FORMATS {
        let desk = Desk::new();
        let dumper = dumper(&desk.path("run"), format);
        for first in [1.0, 2.0] {
            let mut cache = [first; 64];
            cache[32..].fill(f32::NAN);
            dumper
                .dump(Kind::Cache, "keys", Tensor::new(&cache, &[2, 32]).unwrap().with_tokens(TokenAxis::new(0, 0)))
                .unwrap();
            dumper.next_sequence();
        }
        desk.run("ls run").prints(&["one of 2", "cache_outputs/keys (32 of 64"]);
    }
}

#[test]
fn a_scale_that_is_nan_makes_the_first_nan() {
    for format in FORMATS {
        let desk = Desk::new();
        let dumper = dumper(&desk.path("run"), format);
        let scales = Quantization::per_axis(0, &[0.5, f32::NAN], &[0, 0]);
        dumper
            .dump(Kind::Inputs, "x", Tensor::new(&[1i8, 2, 3, 4], &[2, 2]).unwrap().with_quantization(scales))
            .unwrap();
        desk.run("ls run").prints(&["inference/0/x (2 of 4"]);
    }
}

#[test]
fn filters_mean_what_the_settings_mean() {
    let desk = Desk::with_sample("recording");
    let listing = desk.json("ls run --steps 1- --chunks 1 --names -k*");
    assert_eq!(paths(&listing), ["inference/1/chunk_1/output"]);
    assert_eq!(listing["dumps"][0]["statistics"]["max"], 115.0);
    assert_eq!(
        paths(&desk.json("ls run --largest 2")),
        ["inference/0/chunk_1/cache_outputs/keys", "inference/1/chunk_1/cache_outputs/keys"]
    );
    desk.run("ls run -l").prints(&["Hello\\nworld", "[5, 7]", "1 NaN", "2 saturated"]);
    desk.run("ls run --steps 3-1").fails(&["--steps", "rising ranges"]);
}

#[test]
fn show_gives_values_statistics_and_context() {
    for format in FORMATS {
        let desk = Desk::with_sample(format);
        desk.run("show run output --step 1 --chunk 1").prints(&[
            "f32 [1, 2, 3]",
            "115 at [0, 1, 2]",
            "the first NaN is at [0, 1, 1]",
            "decode/layer (id 3), in forward at model.cc:42",
            "█",
        ]);
        let sliced = desk.json("show run 1/chunk_1/output.npy[0,-1,::-1]");
        assert_eq!((&sliced["values"], &sliced["min_at"]), (&json!([115.0, "NaN", 113.0]), &json!([0, 1, 0])));
        assert_eq!(desk.json("show run keys --step 1 --slice 0,2")["values"], json!([0.0, 1.0, 2.0, 3.0]));
        assert_eq!(desk.json("show run keys --step 1 --slice 0,2 --raw")["values"], json!([2, 4, 6, 8]));
        assert_eq!(desk.json("show run packed --step 0")["values"], json!([1, -1, -8]));
        desk.run("show run text").prints(&["Hello\nworld"]);
    }
}

#[test]
fn show_and_ls_give_one_hash_for_blocks() {
    let desk = Desk::new();
    let mut block = [0xff; 34];
    block[..2].copy_from_slice(&[0x00, 0x3c]);
    let dumper = dumper(&desk.path("run"), "tree");
    dumper.dump(Kind::Inputs, "x", Tensor::from_bytes(DType::from_ggml(8), &block, &[32])).unwrap();
    let hash = format!("{:016x}", xxhash_rust::xxh3::xxh3_64(&block));
    for shown in [&desk.json("ls run -l")["dumps"][0], &desk.json("show run x"), &desk.json("show run x --raw")] {
        assert_eq!((&shown["statistics"]["hash"], &shown["statistics"]["saturated"]), (&json!(hash), &json!(0)));
    }
}

#[test]
fn show_says_why_it_cannot() {
    let desk = Desk::with_sample("tree");
    desk.run("show run output").fails(&["matches 4 dumps", "--step"]);
    desk.run("show run put").fails(&["no dump `put`"]);
    for (slice, why) in [("0,2", "axis 1: index 2"), ("0,0,0,0", "4 axes"), ("::0", "cannot be 0"), ("x", "`x`")] {
        desk.run(&format!("show run 0/chunk_0/output --slice {slice}")).fails(&[why]);
    }
}

#[test]
fn a_summary_is_scaled_as_its_data_would_be() {
    let [full, summary] = ["full", "summary"].map(|data| {
        let desk = Desk::new();
        let dumper = dumper(&desk.path("run"), "recording");
        dumper.pin(Key::Data, data).unwrap();
        let tensor =
            Tensor::new(&[3u8, 9, 17, 11], &[4]).unwrap().with_quantization(Quantization::per_tensor(-0.5, 10));
        dumper.dump(Kind::Inputs, "x", tensor).unwrap();
        desk.json("show run x")
    });
    assert_eq!((&summary["stored"], &summary["statistics"]["min"]), (&json!("summary"), &json!(-3.5)));
    for key in ["min", "max", "mean", "rms"] {
        let [full, summary] = [&full, &summary].map(|shown| shown["statistics"][key].as_f64().unwrap());
        assert!((full - summary).abs() < 1e-12, "{key}");
    }
}

#[test]
fn the_last_sequence_and_the_last_repeat_are_the_default() {
    for format in FORMATS {
        let desk = Desk::new();
        let dumper = dumper(&desk.path("run"), format);
        dumper.dump(Kind::Inputs, "x", 1).unwrap();
        dumper.next_sequence();
        [2, 3].into_iter().for_each(|value| dumper.dump(Kind::Inputs, "x", value).unwrap());
        desk.run("show run x").prints(&["\n3\n"]).warns("2 sequences").warns("2 times");
        desk.run("show run x --sequence 2").fails(&["from 0 to 1"]);
        if format == "tree" {
            desk.run("show run x --sequence 0").fails(&["replaced"]);
        } else {
            desk.run("show run x --sequence 0").prints(&["\n1\n"]);
            desk.run("show run x --repeat 0").prints(&["\n2\n"]);
        }
    }
}

#[test]
fn ls_lists_the_sequences_with_the_start_of_each() {
    let desk = Desk::new();
    let dumper = dumper(&desk.path("run"), "recording");
    let system = "You are a helpful assistant, and brief. User: ";
    for question in ["Why\x1b?", "How?"] {
        dumper.dump(Kind::Prompt, "text", format!("{system}{question}").as_str()).unwrap();
        dumper.dump(Kind::Inputs, "x", 1).unwrap();
    }
    dumper.next_sequence();
    let ids = Tensor::new(&[7i32, 8], &[2]).unwrap().with_tokens(llmdump::TokenAxis::new(0, 5)).unwrap();
    dumper.dump(Kind::Inputs, "input_tokens", ids).unwrap();
    desk.run("ls run").prints(&[
        "  0         1                     ...\"rief. User: Why",
        "  1         1                     ...\"rief. User: How?\"\n",
        "  2         1      5              tokens 7 8\n",
    ]);
    assert_eq!(desk.json("ls run")["sequences"][1]["text"], format!("{system}How?"));
}

#[test]
fn a_plain_tree_is_read_in_the_order_of_decoding() {
    let desk = Desk::new();
    let order = [
        "prompt/text.txt",
        "inference/2/input_tokens.txt",
        "inference/2/embeddings.bin",
        "inference/2/chunk_9/output.bin",
        "inference/2/chunk_9/cache_outputs/k.bin",
        "inference/2/chunk_10/output.bin",
        "inference/2/response/token.txt",
        "inference/10/input_tokens.txt",
    ];
    order.iter().for_each(|file| desk.write(&format!("run/{file}"), "{1, 2}"));
    desk.write("run/inference/2/._embeddings.bin", "left by macOS");
    assert_eq!(paths(&desk.json("ls run -l")), order.map(|file| &file[..file.len() - 4]));
    desk.run("ls run").prints(&["plain tree", "4 raw dumps unread"]);
    desk.run("show run embeddings").prints(&["7b 31 2c 20 32 7d"]);
}

#[test]
fn every_released_key_of_a_description_keeps_its_meaning() {
    let desk = Desk::new();
    desk.write("run/describe.toml", include_str!("../released/describe.toml"));
    (0..2).for_each(|step| desk.write(&format!("run/inference/{step}/input_tokens.txt"), "{4}"));
    for place in ["0/chunk_3", "1/chunk_2", "1/chunk_3", "1/chunk_3/cache_outputs"] {
        desk.write(&format!("run/inference/{place}/x.bin"), [3; 8]);
    }
    let narrow = desk.json("show run 1/chunk_3/x[1]");
    assert_eq!(narrow["values"], json!([1.0, 4.0]));
    assert_eq!(narrow["tokens"], json!({"axis": 0, "first_position": 9, "padding_before": 1, "padding_after": 2}));
    for place in ["0/chunk_3", "1/chunk_2", "cache_outputs"] {
        assert_eq!(desk.json(&format!("show run {place}/x"))["dtype"], "i16", "{place}");
    }
    assert_eq!(desk.json("show run 0/chunk_3/x")["tokens"]["padding_after"], 3);
}

#[test]
fn what_is_not_a_run_is_named_as_such() {
    let desk = Desk::with_sample("tree");
    desk.write("notes/a.txt", "Some notes, of which none is a dump.");
    desk.run("ls notes").fails(&["not a run", "llmdump pull"]);
    desk.run("ls .").fails(&["did you mean ./run?"]);
    desk.run("verify notes/a.txt").fails(&["not an llmdump recording"]);
    desk.run("ls nowhere").fails(&["nowhere", "no such file"]);
    desk.write("new/meta/index.jsonl", "{\"llmdump\":\"tree\",\"version\":7}\n");
    desk.run("ls new").fails(&["version 7"]);
}

#[test]
fn a_newer_run_under_runs_is_pointed_out() {
    let desk = Desk::new();
    let _holder = sample(&desk.path("run"), "tree");
    std::thread::sleep(std::time::Duration::from_millis(5));
    sample(&desk.path("run"), "recording").close().unwrap();
    desk.run("ls run").prints(&["tree"]).warns("newer run than this one in run/runs/");
}

#[test]
fn no_text_of_a_run_reaches_the_terminal_as_an_escape() {
    const HOSTILE: &str = "x\x1b[2J\u{9b}\r\x07";
    let desk = Desk::new();
    let dumper = dumper(&desk.path("run"), "recording");
    dumper.set_fact(HOSTILE, HOSTILE).unwrap();
    dumper.dump(Kind::Prompt, HOSTILE, HOSTILE).unwrap();
    for line in ["ls run -l", "ls run -l --json", &format!("show run {HOSTILE}"), &format!("show run {HOSTILE}y")] {
        let Outcome { stdout, stderr, .. } = Outcome::of(desk.command(line).env("CLICOLOR_FORCE", "1"));
        let printed = stdout + &stderr;
        assert!(printed.contains("[2J") && !printed.contains("\x1b[2J"), "{printed:?}");
        assert!(!printed.contains(['\u{9b}', '\r', '\x07']), "{printed:?}");
    }
}

#[test]
fn colour_is_off_in_a_pipe_and_under_no_color() {
    let desk = Desk::with_sample("tree");
    let is_coloured = |variables: &[&str]| {
        Outcome::of(desk.command("ls run").envs(variables.iter().map(|name| (name, "1")))).stdout.contains('\x1b')
    };
    assert!(is_coloured(&["CLICOLOR_FORCE"]) && !is_coloured(&[]) && !is_coloured(&["CLICOLOR_FORCE", "NO_COLOR"]));
}

#[test]
fn a_closed_pipe_ends_the_tool_quietly_and_keeps_a_verdict() {
    let desk = Desk::with_sample("tree");
    desk.write("run/inference/0/stray.bin", "");
    for (line, code) in [("ls run -l", 0), ("ls run -l --json", 0), ("completions bash", 0), ("verify run", 1)] {
        let closed = std::io::pipe().unwrap().1;
        let outcome = Outcome::of(desk.command(line).stdout(Stdio::from(closed)));
        assert_eq!((outcome.code, outcome.stderr.as_str()), (code, ""), "{line}");
    }
}

#[test]
fn every_command_has_examples_and_completions() {
    let desk = Desk::new();
    for command in ["set", "status", "pull", "ls", "show", "export", "verify", "diff", "diagnose", "model"] {
        desk.run(&format!("{command} --help")).prints(&["Examples:", "--json"]);
        desk.run("completions zsh").prints(&[&format!("({command})")]);
    }
}

#[test]
fn model_describes_a_folder_and_its_faults() {
    let desk = Desk::new();
    desk.write("m/net.params", "weights");
    desk.write(
        "m/net.meta",
        r#"{"Requirements": {"TargetDeviceType": "cpu"}, "Model": {"Inputs": [{"name": "ids", "shape": [1, -1]}]}}"#,
    );
    desk.run("model m").prints(&["tvm", "cpu", "net.params", "ids", "[1, -1]"]);
    assert_eq!(
        desk.json("model m")["fingerprint"],
        llmdump::model::Model::open(desk.path("m")).unwrap().fingerprint().to_string()
    );
    desk.write("m/old.params", "weights");
    desk.run("model m").fails(&["net.params", "old.params"]);
}
