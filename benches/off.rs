//! What a dump site costs when dumping is off, against a `log::trace!` that is off.

mod support;

use std::hint::black_box;

use llmdump::settings::Key;
use llmdump::{Kind, Tensor, dump};
use support::{race, time};

const LOOPS: usize = 200_000;
const SITES: usize = 16;

/// Sixteen copies, so that the loop around them and where it falls in memory count for little.
macro_rules! sites {
    ($site:expr) => {
        sites!(@twice sites!(@twice sites!(@twice sites!(@twice $site))))
    };
    (@twice $site:expr) => {{
        $site;
        $site;
    }};
}

#[inline(never)]
fn with_dumps(values: &[f32]) {
    for _ in 0..LOOPS {
        sites!(dump!(Kind::ChunkOutput, "output", Tensor::new(values, &[values.len()])));
    }
}

#[inline(never)]
fn with_traces(values: &[f32]) {
    for _ in 0..LOOPS {
        sites!(log::trace!("output {values:?}"));
    }
}

fn main() {
    llmdump::global().pin(Key::Level, "0").unwrap();
    log::set_max_level(black_box(log::LevelFilter::Info));
    let values = [0.0; 64];
    let [ours, theirs, step] = race(
        201,
        [
            &mut || time(|| with_dumps(black_box(&values))),
            &mut || time(|| with_traces(black_box(&values))),
            &mut || time(|| (0..LOOPS as u64).for_each(|step| llmdump::global().set_step(step))),
        ],
    );
    let each = |seconds: f64| seconds * 1e9 / (LOOPS * SITES) as f64;
    println!(
        "dump! when off: {:.2} ns, log::trace!: {:.2} ns: {:.2}x (target: at most 1.2x)",
        each(ours),
        each(theirs),
        ours / theirs
    );
    println!("a step boundary when off: {:.1} ns", each(step) * SITES as f64);
}
