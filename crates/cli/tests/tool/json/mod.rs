//! Holds every command's JSON and exit codes to what was released. The cases give each key a value at least once.

mod diff;
#[path = "../../released/mod.rs"]
mod released;
mod shapes;

use std::fs;

use llmdump::settings::Key;
use llmdump::{Kind, Quantization, Tensor};
use serde_json::Value;

use crate::support::{Desk, Outcome, dumper, sample};
use shapes::Shapes;

struct Session {
    desk: Desk,
    shapes: Shapes,
}

impl Session {
    /// The stand-in for adb runs the device's scripts in the desk's folder.
    #[track_caller]
    fn run(&mut self, line: &str, code: i32) -> Value {
        let path = format!("{}/tests/tool/json/bin:{}", env!("CARGO_MANIFEST_DIR"), std::env::var("PATH").unwrap());
        let outcome = Outcome::of(self.desk.command(line).arg("--json").env("PATH", path));
        assert_eq!((outcome.code, outcome.stdout.lines().count()), (code, 1), "{line}: {outcome:#?}");
        let document = serde_json::from_str(&outcome.stdout).unwrap();
        // The two give one kind of verdict.
        self.shapes.add(&line.split(' ').next().unwrap().replace("diagnose", "diff"), &document);
        document
    }
}

#[test]
fn the_json_is_the_released_one() {
    let mut session = Session { desk: Desk::new(), shapes: Shapes::default() };
    for cases in [reading, settings, device, diff::cases, model] {
        cases(&mut session);
    }
    let listed = released::parse(include_str!("../../released/json.txt"));
    released::assert_kept("json.txt", &listed, &session.shapes.into_list(&listed));
}

fn reading(session: &mut Session) {
    let long = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/stored/v2/recording");
    std::os::unix::fs::symlink(long, session.desk.path("long")).unwrap();
    session.run("ls long", 0);
    let desk = &session.desk;
    let run = sample(&desk.path("run"), "tree");
    run.dump(Kind::Inputs, "../dropped", 1).unwrap_err();
    run.dump(Kind::Inputs, "flags", Tensor::new(&[true, false], &[2])).unwrap();
    run.close().unwrap();

    let odd = dumper(&desk.path("odd"), "recording");
    odd.pin(Key::Data, "nan").unwrap();
    odd.dump(Kind::Inputs, "early", Tensor::new(&[1.0f32, 2.0], &[2])).unwrap();
    odd.dump(Kind::Cache, "infinite", Tensor::new(&[f32::INFINITY], &[1])).unwrap();
    let ids = Tensor::new(&[7i32], &[1]).unwrap().with_tokens(llmdump::TokenAxis::new(0, 3)).unwrap();
    odd.dump(Kind::Inputs, "input_tokens", ids).unwrap();
    let scales = Quantization::per_axis(0, &[0.5, f32::NAN], &[0, 1]);
    odd.dump(Kind::Cache, "scaled", Tensor::new(&[1i8, 2], &[2]).unwrap().with_quantization(scales)).unwrap();
    odd.close().unwrap();

    desk.write("plain/prompt/fine.txt", "Hello");
    desk.write("plain/prompt/torn.npy", "not an array");
    desk.write("plain/prompt/pickled.pt", "");
    sample(&desk.path("torn"), "tree").close().unwrap();
    desk.write("torn/meta/index.jsonl", fs::read_to_string(desk.path("torn/meta/index.jsonl")).unwrap() + "{");

    for line in ["ls run", "ls run -l", "ls odd -l", "ls torn", "verify run", "export torn --to npy --out arrays"] {
        session.run(line, 0);
    }
    let plain = session.run("ls plain -l", 0);
    assert_eq!([&plain["format"], &plain["ending"]], ["plain_tree", "unknown"]);
    session.run("verify torn", 1);
    session.run("verify plain", 1);
    for dump in [
        "run text",
        "run flags",
        "run 1/response/token",
        "run 1/chunk_1/output",
        "odd early",
        "odd infinite",
        "odd scaled",
    ] {
        session.run(&format!("show {dump}"), 0);
    }
}

fn settings(session: &mut Session) {
    let all = "--level 1 --dir d --format tree --data nan --steps 0 --chunks 0 --names a --kv 1x1 --budget 1M --echo 3";
    for line in [&format!("set {all} --app a --keep last --until nan"), "status", "set --off", "status"] {
        session.run(&format!("{line} --props file"), 0);
    }
}

fn device(session: &mut Session) {
    for folder in ["phone/a", "phone/b"] {
        sample(&session.desk.path(folder), "recording").close().unwrap();
    }
    session.desk.write("phone/c/prompt/text.txt", "Hello");
    for line in ["status", "pull --run ./phone/a --out a", "pull --run ./phone/c --out c"] {
        session.run(&format!("{line} --dir ./phone"), 0);
    }
}

fn model(session: &mut Session) {
    let inputs = r#"[{"name": "ids", "dtype": "int32", "shape": [1, -1]}, {"shape": []}]"#;
    let metadata = format!(r#"{{"Requirements": {{"TargetDeviceType": "cpu"}}, "Model": {{"Inputs": {inputs}}}}}"#);
    session.desk.write("net/net.meta", metadata);
    session.desk.write("net/net.params", "weights");
    session.desk.write("net.gguf", "weights");
    for line in ["model net", "model net.gguf"] {
        session.run(line, 0);
    }
}
