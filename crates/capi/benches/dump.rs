//! The MediaTek-style header against a C++ baseline: off, then a tree and a recording at each size.
//!
//! `cargo bench -p llmdump-capi -- off 4096` runs only those rows. Files go under `TMPDIR`.
//! `LLMDUMP_BENCH_PER_CHUNK` (1 to 4, default 1) is how many dumps share a chunk's folder.

#[allow(dead_code)]
#[path = "../../../benches/support/mod.rs"]
mod support;
#[allow(dead_code)]
#[path = "../tests/abi/toolchain.rs"]
mod toolchain;

use std::io::Write;
use std::path::Path;
use std::time::Duration;

use support::race;
use toolchain::{CRATE, Link, Program, succeed};

/// The size of a dump, how many a round makes, and how many times faster a recording should be.
const SIZES: [(usize, usize, Option<f64>); 5] = [
    (256, 2048, Some(50.0)),
    (4 << 10, 2048, Some(15.0)),
    (64 << 10, 1024, None),
    (1 << 20, 128, Some(2.0)),
    (16 << 20, 16, Some(1.0)),
];

/// A recording gets at least this many bytes a round, so that its staging area is drained many times.
const SUSTAINED_BYTES: usize = 64 << 20;

struct Workload {
    program: Program,
    per_chunk: String,
}

impl Workload {
    /// The time of a million dumps, from a process that makes `dumps` of them. `way` is `baseline` or a format.
    fn round(&self, way: &str, bytes: usize, dumps: usize) -> Duration {
        let folder = tempfile::tempdir().unwrap();
        let library = if way == "baseline" { way } else { "llmdump" };
        let arguments = [library, &bytes.to_string(), &dumps.to_string(), &self.per_chunk];
        let mut command = self.program.command(folder.path(), arguments);
        command.env("LLMDUMP_LEVEL", if bytes == 0 { "0" } else { "1" }).env("LLMDUMP_FORMAT", way);
        let nanoseconds: f64 = str::from_utf8(&succeed(&mut command).stdout).unwrap().trim().parse().unwrap();
        Duration::from_secs_f64(nanoseconds / dumps as f64 / 1e3)
    }

    fn off(&self) {
        let [baseline, ours] =
            race(9, [&mut || self.round("baseline", 0, 4_000_000), &mut || self.round("tree", 0, 40_000_000)]);
        let ratio = verdict(baseline / ours, Some(10.0));
        println!("off       baseline {:9.2} ns | llmdump {:6.2} ns {ratio}", baseline * 1e3, ours * 1e3);
    }

    fn on(&self, bytes: usize, dumps: usize, target: Option<f64>) {
        let [baseline, tree, recording] = race(
            7,
            [&mut || self.round("baseline", bytes, dumps), &mut || self.round("tree", bytes, dumps), &mut || {
                self.round("recording", bytes, dumps.max(SUSTAINED_BYTES / bytes))
            }],
        );
        println!(
            "{bytes:8}B baseline {baseline:9.2} µs | tree {tree:9.2} µs {} | recording {recording:9.2} µs {}",
            verdict(baseline / tree, Some(1.0)),
            verdict(baseline / recording, target),
        );
    }
}

fn verdict(ratio: f64, target: Option<f64>) -> String {
    match target {
        Some(target) => format!("{ratio:6.2}× (target {target}×: {})", if ratio >= target { "met" } else { "MISSED" }),
        None => format!("{ratio:6.2}×"),
    }
}

/// On a virtual machine the first touch of a page is slow, and would be charged to whoever ran first.
fn warm_page_cache() {
    let mut file = tempfile::tempfile().unwrap();
    let block = vec![1; 1 << 20];
    (0..1024).for_each(|_| file.write_all(&block).unwrap());
}

fn main() {
    let rows: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let wanted = |row: &str| rows.is_empty() || rows.iter().any(|wanted| wanted == row);
    let benches = Path::new(CRATE).join("benches");
    let baseline = benches.join("baseline.cpp");
    let flags = ["-O2", baseline.to_str().unwrap()];
    let workload = Workload {
        program: Program::compile(&benches.join("workload.cpp"), "c++17", Link::Static, &flags),
        per_chunk: std::env::var("LLMDUMP_BENCH_PER_CHUNK").unwrap_or("1".into()),
    };
    println!(
        "The caller's time for a dump, and the baseline's over it. 32 chunks a step, {} a chunk.",
        workload.per_chunk
    );
    if wanted("off") {
        workload.off();
    }
    let sizes: Vec<_> = SIZES.into_iter().filter(|size| wanted(&size.0.to_string())).collect();
    if !sizes.is_empty() {
        warm_page_cache();
    }
    for (bytes, dumps, target) in sizes {
        workload.on(bytes, dumps, target);
    }
}
