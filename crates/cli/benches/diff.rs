//! `llmdump diff` against a NumPy script that computes the same figures, and its heap on large runs.
//!
//! `PYTHON` names a Python with NumPy. `LLMDUMP_BENCH_MIB=5120` gives the full size, and needs 11 GiB of disk.

#[path = "support/cpu.rs"]
mod cpu;
#[path = "../../../benches/support/mod.rs"]
mod support;

use std::env;
use std::path::Path;
use std::process::{Command, Stdio};

use llmdump::settings::Key;
use llmdump::{Dumper, Kind, Tensor, TokenAxis};
use serde_json::Value;
use support::{race, time};

const TOOL: &str = env!("CARGO_BIN_EXE_llmdump");
const LAYERS: usize = 30;

#[derive(Clone, Copy)]
struct Shape {
    steps: usize,
    tokens_a_step: usize,
    width: usize,
}

fn main() {
    against_numpy("a long prompt", Shape { steps: 1, tokens_a_step: 512, width: 2048 });
    against_numpy("decoding", Shape { steps: 256, tokens_a_step: 1, width: 2048 });

    let values = env::var("LLMDUMP_BENCH_MIB").map_or(256, |size| size.parse::<usize>().unwrap()) << 18;
    let rows = |width: usize| values / width / (LAYERS + 1);
    heap("a dump a token", Shape { steps: rows(1280), tokens_a_step: 1, width: 1280 });
    heap("a dump a layer", Shape { steps: 1, tokens_a_step: rows(4096), width: 4096 });
}

fn against_numpy(label: &str, shape: Shape) {
    let folder = write_runs("tree", shape);
    let mut ours = Command::new(TOOL);
    ours.args(["diff", "run", "reference", "--json"]).current_dir(&folder);
    let mut numpy = Command::new(env::var_os("PYTHON").unwrap_or("python3".into()));
    numpy
        .args([concat!(env!("CARGO_MANIFEST_DIR"), "/benches/diff_numpy.py"), "run", "reference"])
        .current_dir(&folder);

    let report = |command: &mut Command| -> Value {
        let output = command.stderr(Stdio::inherit()).output().unwrap();
        assert!(output.status.success(), "{command:?} failed; does PYTHON name a Python with NumPy?");
        serde_json::from_slice(&output.stdout).unwrap()
    };
    assert_same_figures(&report(&mut ours), &report(&mut numpy));
    let cost = |command: &mut Command| cpu::cpu_time(libc::RUSAGE_CHILDREN, || drop(report(command)));
    let [ours, numpy] = race(5, [&mut || cost(&mut ours), &mut || cost(&mut numpy)]);
    println!("{label:15} {ours:.3} s of CPU, NumPy {numpy:.3} s: {:.1}x as fast (target: at least 3)", numpy / ours);
}

fn assert_same_figures(ours: &Value, numpy: &Value) {
    let (ours, numpy) = (ours["pairs"].as_array().unwrap(), numpy["pairs"].as_array().unwrap());
    assert_eq!(ours.len(), numpy.len());
    for (ours, numpy) in ours.iter().zip(numpy) {
        for key in ["cosine", "sqnr_db", "max_error"] {
            let ratio = ours[key].as_f64().unwrap() / numpy[key].as_f64().unwrap();
            assert!((ratio - 1.0).abs() < 1e-3, "{key}: {ours} against {numpy}");
        }
    }
}

/// Finds the lowest limit on private memory, stacks included, under which the comparison still finishes.
fn heap(label: &str, shape: Shape) {
    let folder = write_runs("recording", shape);
    let size = folder.path().join("run/recording.llmdump").metadata().unwrap().len() >> 20;
    for limit in [32, 64, 128, 256, 384, 512, 1024, 4096] {
        let mut command = Command::new("sh");
        let script =
            format!("ulimit -c 0; ulimit -d {}; exec \"$0\" diff run reference --json --html page.html", limit << 10);
        command.args(["-c", &script, TOOL]).current_dir(&folder).stdout(Stdio::null()).stderr(Stdio::null());
        let mut finished = false;
        let seconds = time(|| finished = command.status().unwrap().success()).as_secs_f64();
        if finished {
            return println!("{label:15} two runs of {size} MiB in {seconds:.1} s, within {limit} MiB (target: 512)");
        }
    }
    panic!("{label}: the comparison failed under every limit");
}

fn write_runs(format: &str, shape: Shape) -> tempfile::TempDir {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    write_run(&folder.path().join("reference"), format, shape, 0.0);
    write_run(&folder.path().join("run"), format, shape, 0.01);
    folder
}

/// Each layer adds a random update, and `noise` times another.
fn write_run(folder: &Path, format: &str, Shape { steps, tokens_a_step, width }: Shape, noise: f32) {
    let dumper = Dumper::new();
    for (key, value) in
        [(Key::Dir, folder.to_str().unwrap()), (Key::Format, format), (Key::Budget, "0"), (Key::Level, "1")]
    {
        dumper.pin(key, value).unwrap();
    }
    let mut counter = 0;
    for step in 0..steps {
        let first = (step * tokens_a_step) as u64;
        let mut hidden = vec![0f32; tokens_a_step * width];
        dumper.set_step(step as u64);
        dumper.dump(Kind::Inputs, "input_tokens", &(first..).take(tokens_a_step).collect::<Vec<_>>()).unwrap();
        for stage in 0..=LAYERS as u64 {
            for value in &mut hidden {
                counter += 1;
                let bits = xxhash_rust::xxh3::xxh3_64(&u64::to_le_bytes(counter));
                *value += (bits as i32 as f32 + noise * (bits >> 32) as i32 as f32) / i32::MAX as f32;
            }
            let tensor = Tensor::new(&hidden, &[tokens_a_step, width]).unwrap().with_tokens(TokenAxis::new(0, first));
            dumper.set_chunk(stage.saturating_sub(1));
            let (kind, name) = if stage == 0 { (Kind::Inputs, "embeddings") } else { (Kind::ChunkOutput, "output") };
            dumper.dump(kind, name, tensor).unwrap();
        }
    }
    dumper.close().unwrap();
}
