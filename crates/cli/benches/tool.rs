//! The tool on a large recording: its CPU time against `cat`, how that grows, and its heap.
//!
//! `LLMDUMP_BENCH_DUMPS=1000000` gives the full size of 5 GiB, and needs about 8 GiB of disk. Linux only.

#[path = "support/cpu.rs"]
mod cpu;
#[path = "../../../benches/support/mod.rs"]
mod support;

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use llmdump::settings::Key;
use llmdump::{Dumper, Kind, Tensor, TokenAxis};
use support::{race, time};

const CHUNKS: u64 = 100;
/// With its record's head, a millionth of 5 GiB.
const ELEMENTS: usize = 1327;
const FULL_RECORDING: [(Key, &str); 2] = [(Key::Format, "recording"), (Key::Data, "full")];

fn main() {
    let dumps: u64 = std::env::var("LLMDUMP_BENCH_DUMPS").map_or(100_000, |count| count.parse().unwrap());
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let folder = folder.path();
    let steps = dumps / CHUNKS;
    record(&folder.join("large"), steps, FULL_RECORDING);
    record(&folder.join("small"), steps / 10, FULL_RECORDING);
    let file = folder.join("large/recording.llmdump");
    // Writing back would otherwise compete with the first rounds.
    fs::File::open(&file).unwrap().sync_all().unwrap();
    println!("{dumps} dumps, {:.2} GiB, in the page cache", file.metadata().unwrap().len() as f64 / f64::from(1 << 30));

    let show = |run: &str, steps: u64| format!("show {run} inference/{}/chunk_7/output", steps - 1);
    let run = |command: &mut Command| {
        cpu::cpu_time(libc::RUSAGE_CHILDREN, || assert!(command.stdout(Stdio::null()).status().unwrap().success()))
    };
    let [cat, ls, show_large, ls_small, show_small] = race(
        7,
        [
            &mut || run(Command::new("cat").arg(&file)),
            &mut || run(&mut tool(folder, "ls large")),
            &mut || run(&mut tool(folder, &show("large", steps))),
            &mut || run(&mut tool(folder, "ls small")),
            &mut || run(&mut tool(folder, &show("small", steps / 10))),
        ],
    );
    println!("cat   {cat:.3} s");
    for (name, large, small) in [("ls", ls, ls_small), ("show", show_large, show_small)] {
        let (to_cat, growth) = (large / cat, large / small);
        println!(
            "{name:5} {large:.3} s, {to_cat:.2}x cat (target: under 1); {growth:.1}x a tenth of the dumps (at most 12)"
        );
    }

    println!("Peak heap (target: at most 256 MiB)");
    record(&folder.join("tree"), steps, [(Key::Format, "tree"), (Key::Data, "summary")]);
    // An export holds the whole catalog however few files it writes, and files are slow to delete.
    for line in [
        "ls large",
        "ls large -l",
        "ls large -l --json",
        "ls large --largest",
        &show("large", steps),
        "verify large",
        "export large --to npy --out npy --steps 0-4",
        "export large --to tree --out copy --steps 0-4",
        "export large --to safetensors --out safetensors --steps 0-2499",
        "verify safetensors",
        "ls tree",
    ] {
        let mut heap = 0;
        let seconds = time(|| heap = peak_heap(&mut tool(folder, line))).as_secs_f64();
        println!("{:6} MiB {seconds:7.2} s  {line}", heap >> 10);
    }
}

/// No NaN anywhere, so the overview has to look at every value.
fn record(folder: &Path, steps: u64, settings: [(Key, &str); 2]) {
    let dumper = Dumper::new();
    for (key, value) in
        [(Key::Dir, folder.to_str().unwrap()), (Key::Budget, "0"), (Key::Level, "1")].into_iter().chain(settings)
    {
        dumper.pin(key, value).unwrap();
    }
    let mut values: Vec<_> = (0..ELEMENTS).map(|index| (index as f32).sin()).collect();
    for step in 0..steps {
        for chunk in 0..CHUNKS {
            dumper.set_position(step, chunk);
            values[chunk as usize] = step as f32;
            let tensor = Tensor::new(&values, &[1, 1, ELEMENTS]).unwrap().with_tokens(TokenAxis::new(1, step));
            dumper.dump(Kind::ChunkOutput, "output", tensor).unwrap();
        }
    }
    dumper.close().unwrap();
}

fn tool(folder: &Path, line: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_llmdump"));
    command.current_dir(folder).args(line.split(' ')).stdout(Stdio::null());
    command
}

/// The most KiB of private, writable memory, touched or not, sampled every millisecond. It counts stacks too.
fn peak_heap(command: &mut Command) -> u64 {
    let (mut child, mut peak) = (command.spawn().unwrap(), 0);
    while child.try_wait().unwrap().is_none() {
        let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
        let data =
            status.lines().find_map(|line| line.strip_prefix("VmData:")?.split_whitespace().next()?.parse().ok());
        peak = peak.max(data.unwrap_or(0));
        std::thread::sleep(Duration::from_millis(1));
    }
    assert!(child.wait().unwrap().success());
    peak
}
