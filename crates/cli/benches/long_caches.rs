//! `verify`, `ls` and `diff` on a long decode whose cache is dumped at every step, against the time to write it.
//!
//! The times are CPU times. The cache is narrow, which makes it cheap to write and so the targets harder. Unix only.

#[path = "support/cpu.rs"]
mod cpu;
#[path = "../../../benches/support/mod.rs"]
#[allow(dead_code)]
mod support;

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use cpu::cpu_time;
use llmdump::settings::Key;
use llmdump::{DType, Dumper, Kind, Tensor, TokenAxis};
use support::race;
use xxhash_rust::xxh3::xxh3_64;

const HEADS: usize = 2;
const HEAD_DIM: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Layout {
    Growing,
    Preallocated,
    Transposed,
    /// With room for half of the positions, as is the next.
    Ring,
    Sliding,
}

fn main() {
    let positions = std::env::var("LLMDUMP_BENCH_POSITIONS").map_or(8192, |count| count.parse().unwrap());
    println!(
        "{positions} positions: seconds; times the writing (at most 3); times a tenth of the positions (at most 15)"
    );
    for layout in [Layout::Growing, Layout::Preallocated, Layout::Transposed, Layout::Ring, Layout::Sliding] {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let [_, writing] = [("short", positions / 10), ("long", positions)].map(|(name, positions)| {
            record(&folder.path().join(name).join("run"), layout, positions, true);
            record(&folder.path().join(name).join("reference"), layout, positions, false).as_secs_f64()
        });
        print!("{:13} write {writing:.2}", format!("{layout:?}"));
        for line in ["verify run", "ls run", "diff run reference"] {
            let run = |name| tool(&folder.path().join(name), line);
            let [short, long] = race(5, [&mut || run("short"), &mut || run("long")]);
            print!("   {} {long:.3} {:.3}x {:.1}x", line.split(' ').next().unwrap(), long / writing, long / short);
        }
        println!();
    }
}

fn tool(folder: &Path, line: &str) -> Duration {
    let mut command = Command::new(env!("CARGO_BIN_EXE_llmdump"));
    command.current_dir(folder).args(line.split(' ')).stdout(Stdio::null());
    // A diff of caches alone may not be able to tell, but it must not fail or find a fault.
    cpu_time(libc::RUSAGE_CHILDREN, || assert!(matches!(command.status().unwrap().code(), Some(0 | 3)), "{line}"))
}

/// Gives the time inside the dump calls. With `noise`, the last bit of each value may differ.
fn record(folder: &Path, layout: Layout, positions: usize, noise: bool) -> Duration {
    let dumper = Dumper::new();
    for (key, value) in [(Key::Dir, folder.to_str().unwrap()), (Key::Format, "recording"), (Key::Level, "2")] {
        dumper.pin(key, value).unwrap();
    }
    let room = if matches!(layout, Layout::Ring | Layout::Sliding) { positions / 2 } else { positions };
    let (outer, row) = if layout == Layout::Transposed { (HEADS * HEAD_DIM, 2) } else { (HEADS, 2 * HEAD_DIM) };
    let (mut cache, mut writing) = (vec![0u8; outer * room * row], Duration::ZERO);
    for step in 0..positions {
        let mut values = (0..HEADS * HEAD_DIM).flat_map(|channel| {
            let random = xxh3_64(&(step * HEADS * HEAD_DIM + channel).to_le_bytes());
            ((random as u16 & 0x87ff | 0x3800) ^ u16::from(noise && random >> 63 == 1)).to_le_bytes()
        });
        let slides = layout == Layout::Sliding && step >= room;
        for plane in cache.chunks_mut(room * row) {
            if slides {
                plane.copy_within(row.., 0);
            }
            plane[if slides { room - 1 } else { step % room } * row..][..row].fill_with(|| values.next().unwrap());
        }
        let (held, grown) = (
            room.min(step + 1),
            (layout == Layout::Growing)
                .then(|| cache.chunks(room * row).map(|plane| &plane[..(step + 1) * row]).collect::<Vec<_>>().concat()),
        );
        let (bytes, length) = grown.as_ref().map_or((&cache, room), |grown| (grown, held));
        let (shape, axis) = if layout == Layout::Transposed {
            ([1, HEADS, HEAD_DIM, length], 3)
        } else {
            ([1, HEADS, length, HEAD_DIM], 2)
        };
        let tokens = TokenAxis::new(axis, if slides { step + 1 - room } else { 0 } as u64).padded(0, length - held);
        writing += cpu_time(libc::RUSAGE_SELF, || {
            dumper.set_step(step as u64);
            dumper.dump(Kind::Inputs, "input_tokens", &[step as u32]).unwrap();
            dumper
                .dump(Kind::Cache, "k", Tensor::from_bytes(DType::F16, bytes, &shape).unwrap().with_tokens(tokens))
                .unwrap();
        });
    }
    dumper.close().unwrap();
    writing
}
